// The Microscope page: the live picture and its meters, around either a set-up or the live view.

import { $, PROMPTS, attempt, call, make } from "./forms.js";
import { _ } from "./translate.js";
import * as live from "./live_view.js";
import { showSetUp } from "./set_up.js";

const [LIVE_POLL_MS, IDLE_POLL_MS] = [120, 1000];
const NEW_PLACE_UM = 20; // the focus meter starts afresh after a longer move
const CLIPPED_SHARE = 0.05;
const FIRST_SCAN_MS = 30 * 60_000; // for so long after a set-up, a first scan is offered
const isAdministrator = Boolean($("#set-up"));
const setText = (selector, text) => ($(selector).textContent = text ?? "");
const show = (selector, visible) => ($(selector).hidden = !visible);
let panel = {};
let sharpest = { value: 0, place: [] };
let [asked, shownStamp] = [0, 0];

async function refresh() {
  const number = ++asked;
  const reply = await call("GET", "/api/microscope/panel").catch((error) => ({ trouble: error.message, notices: [], pictures: {} }));
  if (number !== asked) return; // a later request knows better
  panel = reply;
  const { status } = panel;
  const setup = isAdministrator && panel.is_setting_up ? status?.setup : null;
  const isLive = live.isHeld();
  const isReady = Boolean(status) && !panel.is_setting_up && !status.setup && !isLive;
  showNotices(isReady);
  await showPicture(isLive || (setup && setup.step !== "devices"));
  setText("#simulated-gap", setup?.simulated_gap_um == null ? "" : _("Simulator: you would see a gap of {0} mm", (setup.simulated_gap_um / 1000).toFixed(2)));
  show("#working", (setup || isLive) && status?.step);
  setText("#working-step", _(status?.step));
  show("#ready", isReady);
  show("#live-slot", status?.slots);
  live.showLiveView(status, refresh);
  showPrompt((setup || isLive) && status?.prompt);
  if (!isAdministrator) return;
  show("#set-up", panel.is_setting_up);
  showSetUp(setup, status?.state === "idle", refresh);
  showRig(isLive);
}

function showNotices(isReady) {
  const { status } = panel;
  const notices = [
    panel.trouble,
    status && panel.is_setting_up && !status.setup && _("The set-up begins as soon as the microscope is parked."),
    status?.setup && !panel.is_setting_up && _("The microscope is starting."),
    status?.setup && !isAdministrator && _("An administrator is setting up the microscope."),
    isReady && status.controller !== null && _("{0} has the microscope.", status.controller || _("A consultation")),
    isReady && status.controller === null && status.state !== "idle" && _("The microscope is busy with a scan."),
    live.notice(),
    ...panel.notices,
  ].filter(Boolean).map((each) => _(each));
  if (notices.join("") === $("#notices").textContent) return;
  $("#notices").replaceChildren(...notices.map((textContent) => make("p", { className: "notice", textContent })));
}

async function showPicture(isWanted) {
  const { meter, status } = panel;
  const stamp = isWanted && panel.pictures.frame;
  if (stamp && stamp !== shownStamp) {
    $("#live-frame").src = `/api/microscope/frame.jpg?stamp=${(shownStamp = stamp)}`;
    await $("#live-frame").decode().catch(() => {});
  }
  show("#camera", stamp);
  if (!stamp || !meter) return;
  const tallest = Math.max(...meter.histogram.flat());
  for (const [index, counts] of meter.histogram.entries()) {
    const outline = counts.map((count, bin) => `L${bin} ${20 - 20 * Math.sqrt(count / tallest)}`);
    $("#histogram").children[index].setAttribute("d", `M0 20${outline.join("")}V20z`);
  }
  const exposure = status?.setup ? _("Exposure {0} ms", Number(status.setup.draft.exposure_ms.toPrecision(2))) : _("Brightness");
  setText("#exposure", meter.clipped_share > CLIPPED_SHARE ? _("{0}: too bright", exposure) : exposure);
  const [x, y, z] = status?.setup?.draft.position_um ?? status?.position_um ?? [];
  const objective = status?.setup?.objective ?? status?.objective;
  const isSameView = Math.hypot(x - sharpest.place[0], y - sharpest.place[1]) < NEW_PLACE_UM && objective === sharpest.objective;
  if (!isSameView) sharpest = { value: 0, place: [x, y], objective };
  sharpest.value = Math.max(sharpest.value, meter.sharpness);
  $("#sharpness").value = meter.focus_level;
  setText("#focus-share", _("Focus: {0}% of the best so far", Math.round((100 * meter.sharpness) / sharpest.value)));
  setText("#position", z === undefined ? "" : `x ${x.toFixed(0)}, y ${y.toFixed(0)}, z ${z.toFixed(1)} µm`);
}

function showRig(isLive) {
  const { connected, status } = panel;
  show("#rig", panel.can_set_up && !panel.is_setting_up && !isLive);
  show("#rig-details", connected);
  show("#open-disconnect", connected);
  show("#first-scan", connected && !status?.job_id && !status?.slide_id && Date.now() - Date.parse(connected.connected_at) < FIRST_SCAN_MS);
  setText("#begin-set-up", connected ? _("Set up again") : _("Connect a microscope"));
  $("#begin-set-up").className = connected ? "" : "primary";
  if (!connected || $("#rig").dataset.since === connected.connected_at) return;
  $("#rig").dataset.since = connected.connected_at;
  const warnings = connected.findings.filter(({ state }) => state !== "ok").length;
  setText("#rig-path", connected.path);
  setText("#rig-checks summary", warnings ? _("When it was connected, its checks gave warnings: {0}", warnings) : _("When it was connected, it passed every check"));
  $("#rig-checks").open = warnings > 0;
  $("#rig-checks tbody").replaceChildren(
    ...connected.findings.map(({ topic, state, message }) => {
      const row = make("tr");
      Object.assign(row.insertCell(), { className: "tight" }).append(make("span", { className: `tag ${state === "ok" ? "good" : "warn"}`, textContent: _(topic) }));
      row.insertCell().append(_(message));
      return row;
    }),
  );
}

function showPrompt(prompt) {
  if (!prompt) return $("#prompt").close();
  setText("#prompt-title", PROMPTS[prompt.kind]);
  setText("#prompt-text", _(prompt.message));
  if (!$("#prompt").open) $("#prompt").showModal();
}

const stop = () => attempt(() => (live.isHeld() ? live.end() : call("POST", "/api/microscope/cancel", {}))).then(refresh);
$("#stop").onclick = $("#prompt-stop").onclick = stop;
$("#done").onclick = () => {
  const answer = { prompt_id: panel.status?.prompt?.prompt_id };
  attempt(() => (live.isHeld() ? live.send("answer", answer) : call("POST", "/api/microscope/answer", answer))).then(refresh);
};
// A key that is held down presses a button once.
document.addEventListener("keydown", (event) => event.repeat && event.target.closest("button") && event.preventDefault());

while (true) {
  await refresh();
  const isWatched = !document.hidden && (live.isHeld() || (isAdministrator && panel.is_setting_up));
  await new Promise((wake) => setTimeout(wake, isWatched ? LIVE_POLL_MS : IDLE_POLL_MS));
}
