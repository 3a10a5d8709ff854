// Reading by hand: the live picture with its rings, the count, the trail, hints and sounds.

import { BrowserCamera } from "./browser_camera.js";
import { $, all, attempt, call, make, values } from "./forms.js";
import { _ } from "./translate.js";

const API = "/api/by-hand";
const RING_COLOURS = { accepted: "#12c060", doubtful: "#ffb000" };
const TRAIL_COLOURS = { read: "#7fb2d9", unread: "#f0b060", found: "#e0144c" };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const [RING_UM, LIVE_POLL_MS, SLOW_POLL_MS, FRAMES_IN_FLIGHT] = [5, 30, 300, 2];
const TROUBLE_HZ = [330, 220]; // a person at the eyepiece would not see that the camera has stopped
const [during, form] = [$("#during"), $("#begin")];
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
let [socket, camera, audio, picture, state, ownProblem] = [];
let [trail, nudge, unanswered, task] = [[], [0, 0], 0, ""];

function show(selector, text) {
  const place = $(selector);
  if (place.textContent !== (text || "")) place.textContent = text || "";
  place.hidden = !text;
}

function beep(...pitchesHz) {
  if (!$("#sound").checked || !audio) return;
  for (const [index, frequency] of pitchesHz.entries()) {
    const tone = new OscillatorNode(audio, { frequency });
    tone.connect(new GainNode(audio, { gain: 0.2 })).connect(audio.destination);
    tone.start(audio.currentTime + 0.15 * index);
    tone.stop(audio.currentTime + 0.15 * index + 0.1);
  }
}

function drawPicture() {
  if (!picture || !state.frame_um) return;
  const canvas = Object.assign($("#picture"), { width: picture.width, height: picture.height });
  const [pen, scale] = [canvas.getContext("2d"), picture.width / state.frame_um[0]];
  pen.drawImage(picture, 0, 0);
  for (const [x, y, kind] of state.rings) {
    Object.assign(pen, { strokeStyle: RING_COLOURS[kind], lineWidth: picture.width / 320 });
    pen.beginPath();
    pen.arc(x * scale, y * scale, RING_UM * scale, 0, 7);
    pen.stroke();
  }
}

function drawTrail() {
  const canvas = $("#trail");
  Object.assign(canvas, { width: canvas.clientWidth * devicePixelRatio, height: canvas.clientHeight * devicePixelRatio });
  if (!trail.length || !state.frame_um) return;
  const [pen, [width, height]] = [canvas.getContext("2d"), state.frame_um];
  const places = state.here_um ? [...trail, state.here_um] : trail;
  const [[x0, x1], [y0, y1]] = [0, 1].map((axis) => [Math.min, Math.max].map((end) => end(...places.map((each) => each[axis]))));
  const scale = Math.min(canvas.width / Math.max(x1 - x0 + 2 * width, 8 * width), canvas.height / (y1 - y0 + 2 * height));
  const box = ([x, y]) => [(x - (x0 + x1 + width) / 2) * scale + canvas.width / 2, (y - (y0 + y1 + height) / 2) * scale + canvas.height / 2, width * scale, height * scale];
  for (const kind of ["unread", "read", "found"]) {
    pen.fillStyle = TRAIL_COLOURS[kind];
    for (const each of trail) if (each[2] === kind) pen.fillRect(...box(each));
  }
  Object.assign(pen, { strokeStyle: "#10202f", lineWidth: 2 * devicePixelRatio });
  if (state.here_um) pen.strokeRect(...box(state.here_um));
}

function update(latest) {
  const isWatched = state && latest.video_share === null;
  if (isWatched && latest.problem && !state.problem) beep(...TROUBLE_HZ);
  else if (isWatched && latest.grade && !state.grade) beep(523, 659, 784);
  else if (isWatched && latest.accepted + latest.doubtful > state.accepted + state.doubtful) beep(880);
  [state, trail] = [latest, latest.trail ?? trail];
  show("#slide", state.slide_id);
  show("#fields", state.fields_wanted ? _("{0} of {1} fields", Math.floor(state.standard_fields), state.fields_wanted) : _("No new fields yet"));
  Object.assign($("#bar"), { max: state.fields_wanted || 1, value: state.standard_fields });
  show("#found", state.views && _("Bacilli: {0} counted, and {1} doubtful", state.accepted, state.doubtful));
  show("#enough", state.grade && _("That is enough: {0}, provisionally. You can finish.", _(state.grade)));
  show("#hint", _(state.hint));
  show("#problem", ownProblem || _(state.problem));
  show("#task", state.video_share === null ? task : _("Reading the video: {0}%", Math.round(100 * state.video_share)));
  $("#finish").classList.toggle("primary", Boolean(state.grade));
  $("#finish").disabled = Boolean(task);
  $("#camera").hidden = state.is_fed || Boolean(camera?.isOn || task);
  $("#add-files").hidden = state.is_fed || Boolean(task) || "practice" in during.dataset;
  $("#waiting").hidden = Boolean(picture);
  drawPicture();
  drawTrail();
}

// Each message that is sent gets one answer, so a slow station never builds up a queue.
async function watch() {
  const own = (socket = new WebSocket(`${location.origin.replace("http", "ws")}${API}/socket`));
  let drawn = Promise.resolve();
  unanswered = 0;
  own.onmessage = ({ data }) => {
    drawn = drawn.then(async () => {
      if (data instanceof Blob) {
        const latest = await createImageBitmap(data);
        picture?.close();
        picture = latest;
      } else if (own === socket) {
        unanswered--;
        update(JSON.parse(data));
      }
    });
  };
  await new Promise((resolve) => (own.onopen = own.onclose = resolve));
  while (own.readyState === WebSocket.OPEN) {
    // Each picture that is shown takes time from the reading of a video.
    const isLive = !state || (state.is_fed && state.video_share === null);
    const frame = camera?.isOn ? await camera.frame() : await sleep(isLive ? LIVE_POLL_MS : SLOW_POLL_MS);
    if (unanswered >= (frame ? FRAMES_IN_FLIGHT : 1) || own.readyState !== WebSocket.OPEN) continue;
    own.send(frame ?? JSON.stringify({ x: nudge[0], y: nudge[1] }));
    [nudge, unanswered] = [[0, 0], unanswered + 1];
  }
  if (own === socket) await reconnect();
}

async function reconnect() {
  show("#problem", _("The station does not answer. Stop moving the stage; what was read is kept."));
  await sleep(1000);
  const reply = await fetch(`${API}/reading`).catch(() => null);
  if (socket && reply && !reply.ok) location.reload();
  else if (socket) watch();
}

async function guarded(action) {
  ownProblem = null;
  await action().catch((error) => show("#problem", (ownProblem = _(error.message))));
}

async function startCamera() {
  if ("atStation" in during.dataset) return call("POST", `${API}/reading/camera`);
  camera?.close();
  camera = await BrowserCamera.open();
  camera.track.onended = () => {
    ownProblem = _("The camera has stopped. Check its cable, and start it again. What was read is kept.");
    beep(...TROUBLE_HZ);
  };
  const [choices, chosen] = [await camera.choices(), camera.track.getSettings().deviceId];
  $("#cameras select").replaceChildren(...choices.map((each) => make("option", { value: each.deviceId, text: each.label, selected: each.deviceId === chosen })));
  $("#cameras").hidden = choices.length < 2;
}

async function addFiles(files) {
  const problems = [];
  camera?.close();
  for (const [index, file] of files.entries()) {
    task = _("Sending {0} ({1} of {2})…", file.name, index + 1, files.length);
    try {
      let latest = await call("POST", `${API}/uploads/reading?${new URLSearchParams({ name: file.name })}`, file);
      while (latest.is_fed) latest = await sleep(300).then(() => call("GET", `${API}/reading`));
      if (latest.problem) problems.push(latest.problem);
    } catch (error) {
      problems.push(error.message);
    }
  }
  task = "";
  if (problems.length) throw new Error([...problems.slice(0, 3), ...(problems.length > 3 ? [_("{0} more files could not be used.", problems.length - 3)] : [])].join("\n"));
}

function enter() {
  [$("#before").hidden, during.hidden, $("#arrows").hidden] = [true, false, !("practice" in during.dataset)];
  watch();
}

async function finish() {
  const own = socket;
  socket = null;
  own?.close();
  camera?.close();
  show("#task", _("Storing the scan…"));
  $("#finish").disabled = true;
  sessionStorage.handOutcome = JSON.stringify(await call("POST", `${API}/reading/finish`).catch((error) => ({ reason: error.message })));
  location.assign("/by-hand");
}

function showOutcome(result) {
  const wipe = result.is_positive ? _("Wipe the oil objective before the next slide.") : "";
  show("#outcome-slide", result.slide_id);
  show("#outcome-result", result.grade ? `${_(result.grade)} (${_(result.scale)}, ${_("provisional")})` : result.scan_id ? _("No grade yet") : _("Nothing was stored"));
  show("#outcome-reason", [result.reason ?? result.tally, ...(result.flags ?? []), wipe].filter(Boolean).map((each) => _(each)).join("\n"));
  Object.assign($("#outcome-link"), { href: `/slides/${result.scan_id}`, hidden: !result.scan_id });
  Object.assign($("#outcome-more"), { href: `/by-hand?continues=${result.scan_id}`, hidden: !result.scan_id });
  $("#outcome").hidden = false;
}

if (form) {
  const choice = form.elements.microscope;
  choice.onchange = () => {
    if ($("#sample")) [$("#sample").hidden, $("#begin-files").hidden] = [Boolean(choice.value), !choice.value];
  };
  if (all("option", choice).some((each) => each.value === localStorage.handMicroscope)) choice.value = localStorage.handMicroscope;
  choice.onchange();
  form.onsubmit = (event) => {
    event.preventDefault();
    if (event.submitter?.value === "files") $("#files").click();
    attempt(async () => {
      await call("POST", `${API}/reading`, values(form));
      localStorage.handMicroscope = choice.value;
      during.toggleAttribute("data-practice", !choice.value);
      during.toggleAttribute("data-at-station", !choice.value || "atStation" in choice.selectedOptions[0].dataset);
      enter();
      if (event.submitter?.value !== "files") await guarded(startCamera);
    }, form);
  };
}
$("#camera").onclick = () => guarded(startCamera);
$("#cameras select").onchange = ({ target }) => {
  localStorage.camera = target.value;
  guarded(startCamera);
};
$("#add-files").onclick = () => $("#files").click();
$("#files").onchange = async ({ target }) => {
  for (let tries = 0; !socket && tries < 50; tries++) await sleep(100); // the reading is still beginning
  await guarded(() => addFiles([...target.files]));
  target.value = "";
};
$("#finish").onclick = finish;
const push = (key) => (nudge = nudge.map((each, axis) => Math.sign(each + ARROWS[key][axis])));
for (const button of all("[data-arrow]")) button.onclick = () => push(button.dataset.arrow);
document.addEventListener("keydown", (event) => {
  if (!(event.key in ARROWS) || $("#arrows").hidden) return;
  event.preventDefault();
  push(event.key);
});
// A browser allows sound only once the person has done something on the page.
for (const name of ["click", "keydown"]) document.addEventListener(name, () => (audio ??= new AudioContext()));
if (sessionStorage.handOutcome) showOutcome(JSON.parse(sessionStorage.handOutcome));
sessionStorage.removeItem("handOutcome");
if ("openReading" in during.dataset) enter();
