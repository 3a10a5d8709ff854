// The dialog in which an administrator adds a microscope for reading by hand, and sets its scale.

import { BrowserCamera } from "./browser_camera.js";
import { $, all, attempt, call, make } from "./forms.js";
import { _ } from "./translate.js";

const API = "/api/by-hand";
const SETTLING_FRAMES = 15;
const form = $("#microscope form");
const fields = form.elements;
let measured = null;

function showMethod() {
  for (const part of all("[data-method]", form)) part.hidden = part.disabled = part.dataset.method !== fields.method.value;
}

function showMeasured(scale) {
  measured = scale;
  const across = scale && Math.round(scale.um_per_px * Math.max(...scale.frame_px));
  $("#measured").textContent = scale ? _("{0} µm per pixel, so the picture is {1} µm across. Check that against the lines that you see.", scale.um_per_px, across) : "";
}

function measure(request) {
  showMeasured(null);
  return attempt(async () => showMeasured(await request()), form);
}

const measureFile = (file, name) => call("POST", `${API}/uploads/micrometer?${new URLSearchParams({ name, line_um: fields.line_um.value })}`, file);

async function measureCamera() {
  if (fields.camera.value !== "{}") return call("POST", `${API}/micrometer?line_um=${fields.line_um.value}`, JSON.parse(fields.camera.value));
  const camera = await BrowserCamera.open();
  let frame;
  for (let count = 0; count < SETTLING_FRAMES && camera.isOn; count++) frame = await camera.frame();
  camera.close();
  return measureFile(frame ?? new Blob(), `${_("The camera's picture")}.jpg`);
}

function scale() {
  if (fields.method.value === "disc") return { disc_um: (1000 * fields.field_number.value) / fields.objective.value };
  if (fields.method.value === "known") return { um_per_px: fields.um_per_px.valueAsNumber, frame_px: [fields.width.valueAsNumber, fields.height.valueAsNumber] };
  if (!measured) throw new Error(_("Measure the micrometer first."));
  return measured;
}

$("[data-open=microscope]").onclick = () =>
  attempt(async () => {
    showMethod();
    showMeasured(null);
    const options = (await call("GET", `${API}/cameras`)).map((each) =>
      make("option", { value: JSON.stringify(each), text: each.usb ? `${_("USB camera")} ${each.usb.index}, ${each.usb.frame_px.join(" × ")}` : `Micro-Manager: ${each.config}` }),
    );
    fields.camera.replaceChildren(fields.camera.options[0], ...options);
  }, form);
fields.method.onchange = showMethod;
fields.camera.onchange = fields.line_um.oninput = () => showMeasured(null);
$("#measure-camera").onclick = () => measure(measureCamera);
$("#measure-file").onclick = () => $("#micrometer-file").click();
$("#micrometer-file").onchange = async ({ target }) => {
  await measure(() => measureFile(target.files[0], target.files[0].name));
  target.value = "";
};
form.onsubmit = (event) => {
  event.preventDefault();
  attempt(async () => {
    await call("PUT", `${API}/microscopes`, { name: fields.name.value, instrument: fields.instrument?.value, camera: JSON.parse(fields.camera.value), ...scale() });
    localStorage.handMicroscope = fields.name.value;
    location.reload();
  }, form);
};
