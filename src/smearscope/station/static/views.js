// The three ways to see an object: in its field, on the map, and through focus.

const COLOURS = { accepted: "#12a150", counted: "#0b84e0", doubtful: "#ffb000", rejected: "#66717e", dismissed: "#66717e" };
const [AROUND_OBJECT_UM, AROUND_FIELD_UM] = [70, 2500];

export const statusOf = (item) => item.verdict ?? { accepted: "counted", rejected: "dismissed" }[item.machine] ?? item.machine;

export class ObjectViews {
  constructor(viewer, root, layout, items) {
    Object.assign(this, { viewer, root, layout, items, ringUm: layout.crop_um / 3, size: layout.frame_px.map((px) => px * layout.um_per_px) });
  }

  placeInField(item) {
    return [item.x_px * this.layout.um_per_px, item.y_px * this.layout.um_per_px];
  }

  field(field, chosen) {
    const { viewer, size } = this;
    const paint = () => {
      viewer.image(`${this.root}/fields/${field.number}`, 0, 0, ...size);
      if (field.by_hand) this.#dimUncounted(field.by_hand.counted_px);
      for (const item of this.items.filter((each) => each.field === field.number)) {
        viewer.outline(COLOURS[statusOf(item)], item === chosen ? 4 : 1.5, (pen) => pen.arc(...this.placeInField(item), this.ringUm, 0, 7));
      }
    };
    viewer.show(paint, [0, 0, ...size], chosen && this.placeInField(chosen), chosen && AROUND_OBJECT_UM);
  }

  map(field, chosen) {
    const { viewer, layout } = this;
    const [width, height] = this.size;
    const paint = () => {
      this.#slide();
      if (layout.screen) this.#search(layout.screen);
      const positive = new Set(this.items.filter((each) => ["accepted", "counted"].includes(statusOf(each))).map((each) => each.field));
      for (const each of layout.fields) {
        const colour = positive.has(each.number) ? "#e0144c" : each.fault ? "#f08c00" : "#10202f";
        viewer.outline(colour, each === field ? 3 : 1, (pen) => pen.rect(each.x_um - width / 2, each.y_um - height / 2, width, height));
      }
      if (!chosen) return;
      const [x, y] = this.placeInField(chosen);
      viewer.outline("#0b84e0", 3, (pen) => pen.arc(field.x_um - width / 2 + x, field.y_um - height / 2 + y, Math.max(this.ringUm, 7 / viewer.scale), 0, 7));
    };
    viewer.show(paint, layout.area_um, chosen && [field.x_um, field.y_um], chosen && AROUND_FIELD_UM);
  }

  focus(url) {
    const side = this.layout.crop_um;
    this.viewer.show(() => this.viewer.image(url, 0, 0, side, side), [0, 0, side, side]);
  }

  // Fields that were read by hand overlap. What another one counts is dimmed, and has no rings here.
  #dimUncounted(outlines) {
    const path = new Path2D();
    path.rect(0, 0, ...this.size);
    for (const outline of outlines) path.addPath(new Path2D(`M${outline.flat().map((px) => px * this.layout.um_per_px).join(" ")}Z`));
    this.viewer.pen.fillStyle = "#10202f55";
    this.viewer.pen.fill(path, "evenodd");
  }

  // What the dry objective searched, and a ring around each place that it picked.
  #search({ strips_um: strips, candidates }) {
    const { viewer } = this;
    viewer.outline("#12a15080", 1, (pen) => strips.forEach(([x0, y0, x1, y1]) => pen.rect(x0, y0, x1 - x0, y1 - y0)));
    for (const each of candidates ?? []) {
      viewer.outline(each.examined ? "#7a2fd0" : "#f08c00", 1.5, (pen) => pen.arc(each.x_um, each.y_um, Math.max(30, 5 / viewer.scale), 0, 7));
    }
  }

  // The overview, and over it the tiles of the coarsest level that is fine enough.
  #slide() {
    const { viewer, root } = this;
    const [x0, y0, x1, y1] = this.layout.area_um;
    const levels = this.layout.levels;
    if (this.layout.has_overview) viewer.image(`${root}/overview`, x0, y0, x1 - x0, y1 - y0);
    if (!levels.length) return;
    const index = Math.max(levels.findLastIndex((each) => each.width_px >= (x1 - x0) * viewer.scale), 0);
    const { width_px: width, height_px: height, tile_px: tile } = levels[index];
    const side = (tile * (x1 - x0)) / width;
    const [left, top, right, bottom] = viewer.visible.map((um, axis) => (um - (axis % 2 ? y0 : x0)) / side);
    for (let row = Math.max(Math.floor(top), 0); row < Math.min(bottom, height / tile); row++) {
      for (let column = Math.max(Math.floor(left), 0); column < Math.min(right, width / tile); column++) {
        const share = [Math.min(width / tile - column, 1), Math.min(height / tile - row, 1)];
        const [wide, high] = share.map((each) => each * side + 0.5 / viewer.scale); // no seams
        viewer.image(`${root}/tiles/${index}/${column}/${row}`, x0 + column * side, y0 + row * side, wide, high, share);
      }
    }
  }
}
