// A canvas that pans and zooms over a scene measured in micrometres, with a scale bar.

const MOST_IMAGES = 200;
const [CLICK_PX, MOST_PX_PER_UM] = [5, 80];

export class Viewer {
  #images = new Map();
  #pointers = new Map();
  #queued = false;
  #dragged = 0;

  constructor(canvas, onClick) {
    Object.assign(this, { canvas, pen: canvas.getContext("2d"), x: 0, y: 0, scale: 1, paint() {} });
    new ResizeObserver(() => this.redraw()).observe(canvas);
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.25 : 0.8, this.#place(event));
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#dragged = this.#pointers.size ? Infinity : 0;
      this.#pointers.set(event.pointerId, event);
    };
    canvas.onpointermove = (event) => this.#drag(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      this.#pointers.delete(event.pointerId);
      if (event.type === "pointerup" && this.#dragged < CLICK_PX) onClick(...this.#place(event));
    };
  }

  // `area` is the scene's extent. `across` is how much of it to show around `centre`.
  show(paint, area, centre, across) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    Object.assign(this, { paint, area, whole: Math.min(width / (area[2] - area[0]), height / (area[3] - area[1])) });
    [this.x, this.y] = centre ?? [area[0], area[1]];
    this.scale = across ? width / across : this.whole;
    this.zoom(1);
  }

  zoom(factor, [x, y] = [this.x, this.y]) {
    const scale = Math.max(Math.min(this.scale * factor, MOST_PX_PER_UM), this.whole);
    const kept = this.scale / scale;
    const within = (at, low, high, px) => {
      const half = Math.min(px / scale, high - low) / 2;
      return Math.min(Math.max(at, low + half), high - half);
    };
    this.x = within(x + (this.x - x) * kept, this.area[0], this.area[2], this.canvas.clientWidth);
    this.y = within(y + (this.y - y) * kept, this.area[1], this.area[3], this.canvas.clientHeight);
    this.scale = scale;
    this.redraw();
  }

  get visible() {
    const [dx, dy] = [this.canvas.clientWidth / 2 / this.scale, this.canvas.clientHeight / 2 / this.scale];
    return [this.x - dx, this.y - dy, this.x + dx, this.y + dy];
  }

  // Draws nothing until the image has come. `share` crops it, for tiles at the map's edge.
  image(url, x, y, width, height, share = [1, 1]) {
    const image = this.#images.get(url) ?? Object.assign(new Image(), { fetchPriority: "high", src: url, onload: () => this.redraw() });
    this.#images.delete(url);
    this.#images.set(url, image);
    if (this.#images.size > MOST_IMAGES) this.#images.delete(this.#images.keys().next().value);
    if (image.complete && image.width) this.pen.drawImage(image, 0, 0, image.width * share[0], image.height * share[1], x, y, width, height);
  }

  outline(colour, widthPx, trace) {
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: widthPx / this.scale });
    this.pen.beginPath();
    trace(this.pen);
    this.pen.stroke();
  }

  redraw() {
    if (this.#queued) return;
    this.#queued = true;
    requestAnimationFrame(() => {
      const { canvas, pen } = this;
      this.#queued = false;
      [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
      pen.scale(devicePixelRatio, devicePixelRatio);
      pen.save();
      pen.scale(this.scale, this.scale);
      pen.translate(-this.visible[0], -this.visible[1]);
      this.paint();
      pen.restore();
      if (this.area) this.#scaleBar();
    });
  }

  #scaleBar() {
    const [pen, bottom, most] = [this.pen, this.canvas.clientHeight, 140 / this.scale];
    const decade = 10 ** Math.floor(Math.log10(most));
    const um = decade * [5, 2, 1].find((each) => each * decade <= most);
    pen.fillStyle = "#ffffffdd";
    pen.fillRect(8, bottom - 42, um * this.scale + 16, 34);
    Object.assign(pen, { fillStyle: "#1c2530", font: "13px system-ui" });
    pen.fillRect(16, bottom - 18, um * this.scale, 4);
    pen.fillText(um < 1000 ? `${um} µm` : `${um / 1000} mm`, 16, bottom - 24);
  }

  #place({ offsetX, offsetY }) {
    return [this.visible[0] + offsetX / this.scale, this.visible[1] + offsetY / this.scale];
  }

  #drag(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last || !this.area) return;
    this.#pointers.set(event.pointerId, event);
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;
    const other = [...this.#pointers.values()].find((each) => each !== event);
    this.#dragged += distance(event, last);
    this.x -= (event.clientX - last.clientX) / this.scale / this.#pointers.size;
    this.y -= (event.clientY - last.clientY) / this.scale / this.#pointers.size;
    this.zoom(other ? distance(event, other) / distance(last, other) : 1);
  }
}
