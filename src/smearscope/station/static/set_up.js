// The steps of "Connect a microscope". The daemon keeps their state and all their rules.

import { $, all, attempt, call, make, values } from "./forms.js";
import { _ } from "./translate.js";

const [TYPED, PRACTICE] = ["typed", "practice"];
const LEAST_TEST_MOVE_UM = 20;
const setText = (selector, text) => ($(selector).textContent = text ?? "");
const show = (selector, visible) => ($(selector).hidden = !visible);
const stepButtons = all("[data-step]");
const steps = stepButtons.map(({ dataset }) => dataset.step);
const filledFrom = {};
let setup, refresh, chosenStep, pressed;
let answered = null; // the revision that this page has already acted on

export function showSetUp(state, isIdle, onChange) {
  if (state?.step !== setup?.step) chosenStep = null;
  [setup, refresh] = [state, onChange];
  show("#actions", setup);
  if (!setup) return;
  const step = chosenStep ?? setup.step;
  for (const [index, button] of stepButtons.entries()) {
    const reached = steps.indexOf(setup.step);
    Object.assign(button, { disabled: index > reached, className: index < reached ? "done" : "", ariaPressed: String(steps[index] === step) });
  }
  for (const part of all("[data-for]")) part.hidden = !part.dataset.for.split(" ").includes(step);
  const wasDisabled = $("#actions").disabled;
  $("#actions").disabled = !isIdle || answered === setup.revision;
  if (wasDisabled && !$("#actions").disabled && document.activeElement === document.body) pressed?.focus({ preventScroll: true });
  const { source, inventory, parts, optics } = setup.draft;
  whenChanged("devices", [setup.found, source], fillDevices);
  if (inventory) whenChanged("objectives", [inventory, parts, optics], fillObjectives);
  whenChanged("problem", [setup.problem, setup.revision, step], () => showProblem(step));
  showMotion();
  whenChanged("marks", setup.draft, showMarks);
}

// Forms are filled only when their source changes, so that typing is not undone.
function whenChanged(name, source, fill) {
  if (filledFrom[name] !== (filledFrom[name] = JSON.stringify(source))) fill();
}

async function act(action) {
  [answered, pressed] = [setup.revision, document.activeElement];
  $("#actions").disabled = true;
  const sent = await attempt(() => call("POST", "/api/microscope/set-up/actions", { action, revision: answered }));
  if (!sent) answered = null;
  await refresh();
}

function setOptions(list, options, chosen) {
  list.replaceChildren(...options.map((each) => (Array.isArray(each) ? each : [each, each])).map(([value, textContent]) => make("option", { value, textContent })));
  if (chosen !== undefined) list.value = chosen;
  if (list.selectedIndex < 0) list.selectedIndex = 0;
}

// A part of a form that is hidden is also disabled, so that it is neither checked nor sent.
const offer = (selector, isOffered) => Object.assign($(selector), { hidden: !isOffered, disabled: !isOffered });

function fillDevices() {
  const [{ found, draft: { source } }, fields] = [setup, $("#devices").elements];
  const before = source.config ?? source.simulator;
  const files = new Set([...found.configs, ...(before && before !== PRACTICE ? [before] : [])]);
  const others = [[TYPED, _("Another file…")], ["", _("None: a controller and a USB camera")], [PRACTICE, _("A simulated microscope, for practice")]];
  const byName = [...files].map((path) => [path, path.replace(/^(.*)[\\/](.*)$/, _("{0}, in {1}", "$2", "$1"))]);
  setOptions(fields.config, [...byName, ...others], before ?? (source.serial ? "" : undefined));
  const cameras = new Map([source.usb_camera, ...found.usb_cameras].filter(Boolean).map((each) => [JSON.stringify(each), `${_("USB camera")} ${each.index} (${each.frame_px.join(" × ")})`]));
  setOptions(fields.usb_camera, [["", _("From the configuration")], ...cameras], source.usb_camera ? JSON.stringify(source.usb_camera) : "");
  setOptions($("#ports"), Object.entries(found.ports));
  setOptions($("#rig-files"), found.rig_files);
  fields["serial.port"].value ||= Object.keys(found.ports)[0] ?? "";
  if (source.serial && !source.simulator) {
    for (const key of ["controller", "port", "axes", "baud"]) fields[`serial.${key}`].value = source.serial[key] ?? "";
    for (const [index, um] of (source.serial.um_per_step ?? []).entries()) fields[`step.${"xyz"[index]}`].value = um;
  }
  showDeviceFields();
}

function showDeviceFields() {
  const fields = $("#devices").elements;
  const controller = fields.config.value === PRACTICE ? "" : fields["serial.controller"].value;
  show("#typed-config", (fields.typed.required = fields.config.value === TYPED));
  show("#own-devices", fields.config.value !== PRACTICE);
  offer("#serial", controller);
  offer("#step-sizes", controller === "sangaboard");
  show("#may-home", controller === "grbl" || setup.problem?.question === "homing");
}

function connect(form) {
  const { config, typed, serial, step, usb_camera: camera, may_home: mayHome } = values(form);
  const stepSizes = $("#step-sizes").hidden ? {} : { um_per_step: [step.x, step.y, step.z] };
  form.elements.may_home.checked = false; // it holds for one connection
  return act({
    do: "connect",
    config: config === TYPED ? typed : config,
    serial: $("#serial").hidden ? null : { ...serial, ...stepSizes },
    usb_camera: camera ? JSON.parse(camera) : null,
    may_home: mayHome,
  });
}

function fillObjectives() {
  const [{ inventory, parts, optics }, fields] = [setup.draft, $("#objectives").elements];
  const choices = {
    camera: Object.keys(inventory.cameras),
    xy_stage: inventory.stages,
    focus: inventory.focus_drives,
    turret: [["", _("Turned by hand")], ...Object.keys(inventory.turrets)],
    lamp: [["", _("Switched by hand")], ...inventory.lamps],
  };
  for (const [part, options] of Object.entries(choices)) setOptions(fields[`parts.${part}`], options, parts[part] ?? "");
  const pilot = optics.pilot ?? { magnification: 10, na: 0.25 };
  for (const [key, engraving] of [["pilot", pilot], ["detail", optics.detail]]) {
    for (const name of ["magnification", "na"]) fields[`${key}.${name}`].value = engraving[name];
  }
  fields["detail.immersion"].value = optics.detail.immersion;
  fields.has_pilot.checked = optics.pilot !== null;
  fields.working_distance_um.value = optics.working_distance_um;
  showObjectiveFields();
}

function showObjectiveFields({ target } = {}) {
  const [{ inventory, optics }, fields] = [setup.draft, $("#objectives").elements];
  const positions = inventory.turrets[fields["parts.turret"].value] ?? [];
  offer("#pilot", fields.has_pilot.checked);
  for (const key of !target || target === fields["parts.turret"] ? ["pilot", "detail"] : []) {
    setOptions(fields[`${key}.position`], positions, optics[key]?.position ?? "");
    fields[`${key}.position`].parentElement.hidden = !positions.length;
  }
}

function chooseParts(form) {
  const { parts, pilot, detail, has_pilot: hasPilot, working_distance_um: workingUm } = values(form);
  return act({ do: "choose-parts", parts, optics: { pilot: hasPilot ? pilot : null, detail, working_distance_um: workingUm } });
}

function showProblem(shownStep) {
  const { problem } = setup;
  show("#problem", problem);
  show("#skip-calibration", problem);
  showDeviceFields();
  if (!problem) return;
  const title = stepButtons[steps.indexOf(problem.step)].textContent;
  setText("#problem-text", _("Step {0}: {1}", title, _(problem.message)));
  setText("#mend", _("Go to step {0}", title));
  show("#mend", problem.step !== shownStep && steps.indexOf(problem.step) <= steps.indexOf(setup.step));
  show("#check-again", setup.can_check_again);
  show("#problem-frame", problem.has_frame);
  if (problem.has_frame) $("#problem-frame").href = $("#problem-frame img").src = `/api/microscope/set-up/problem.jpg?${setup.revision}`;
  $("#problem").scrollIntoView({ block: "nearest" });
}

// +1 if a larger count is nearer to the slide, and also while that is not known.
const towardSlide = () => (setup.draft.larger_is_nearer === false ? -1 : 1);

function showMotion() {
  const { draft, focus_range_um: range, focus_moved_um: movedUm } = setup;
  const isKnown = draft.larger_is_nearer !== null && (chosenStep ?? setup.step) !== "direction";
  const words = isKnown ? [_("further"), _("nearer")] : [_("down"), _("up")];
  setText("#focus-title", isKnown ? _("Focus, in µm: further from the slide, or nearer") : _("Focus, in µm: the drive counts down, or up"));
  for (const button of all("[data-focus-um]")) {
    const um = Number(button.dataset.focusUm);
    const text = isKnown ? (um < 0 ? `‹ ${-um}` : `${um} ›`) : um < 0 ? `−${-um}` : `+${um}`;
    if (button.textContent !== text) button.textContent = text;
    Object.assign(button, { ariaLabel: `${Math.abs(um)} µm ${words[Number(um > 0)]}`, disabled: !range, value: isKnown ? um * towardSlide() : um });
  }
  const z = draft.position_um?.[2];
  const room = range?.map((end) => Math.abs(end - z).toFixed(0));
  if (isKnown && towardSlide() < 0) room?.reverse();
  const past = (z - draft.focus_um) * towardSlide();
  const offFocus = _("It is {0} µm {1} than the marked focus.", Math.abs(past).toFixed(0), past > 0 ? _("nearer") : _("further"));
  const fromFocus = draft.focus_um === null ? "" : `${Math.abs(past) < 1 ? _("It is at the marked focus.") : offFocus} `;
  setText("#focus-range", fromFocus + (room ? _("It may go {0} µm {1} and {2} µm {3}.", room[0], words[0], room[1], words[1]) : _("It moves once you have stated the gap, and by half of that.")));
  const hasMoved = Math.abs(movedUm) >= LEAST_TEST_MOVE_UM;
  setText("#direction-question", hasMoved ? _("The drive has counted {0} by {1} µm. What did the gap do?", movedUm > 0 ? _("up") : _("down"), Math.abs(movedUm).toFixed(0)) : "");
  show("#direction-answers", hasMoved);
  const weakest = draft.optics.pilot ?? draft.optics.detail;
  show("#wrong-objective", draft.parts.turret && setup.objective !== weakest.position);
  show("#forget-focus", draft.focus_um !== null);
  show("#swap", draft.bayer);
}

function showMarks() {
  const { draft } = setup;
  const [x0, y0, x1, y1] = draft.corners_um ?? [];
  setText("#accept-nearest", _("Use {0} µm past focus", Math.abs(setup.deepest_um - draft.focus_um).toFixed(0)));
  setText("#mark-corner", draft.first_corner_um ? _("Mark the opposite corner") : _("Mark the first corner"));
  const marks = {
    [_("A larger z is")]: draft.larger_is_nearer ? _("nearer to the slide") : _("further from the slide"),
    [_("Focus")]: `z ${draft.focus_um} µm`,
    [_("Nearest height")]: `z ${draft.nearest_um} µm`,
    [_("Clearance")]: `z ${draft.clearance_um} µm`,
    [_("Smear area")]: `${((x1 - x0) / 1000).toFixed(1)} × ${((y1 - y0) / 1000).toFixed(1)} mm`,
  };
  $("#marked").replaceChildren(
    ...Object.entries(marks).map(([name, value]) => {
      const row = make("tr");
      row.append(make("th", { textContent: name }), make("td", { textContent: value }));
      return row;
    }),
  );
}

function goTo(step) {
  chosenStep = step === setup.step ? null : step;
  refresh();
}

if ($("#set-up")) {
  const submits = { devices: connect, objectives: chooseParts, "rig-file": (form) => act({ do: "use-rig-file", ...values(form) }) };
  for (const [id, submit] of Object.entries(submits)) {
    $(`#${id}`).onsubmit = (event) => {
      event.preventDefault();
      chosenStep = null;
      submit(event.target);
    };
  }
  $("#devices").onchange = showDeviceFields;
  $("#objectives").onchange = showObjectiveFields;
  $("#mend").onclick = () => goTo(setup.problem.step);
  for (const button of stepButtons) button.onclick = () => goTo(button.dataset.step);
  for (const button of all("[data-do]")) {
    const { do: name, gap, gapUm } = button.dataset;
    button.onclick = () => {
      if (/^(answer|mark|accept)/.test(name)) chosenStep = null;
      act({ do: name, gap, gap_um: gapUm && Number(gapUm) });
    };
  }
  for (const button of all("[data-focus-um]")) button.onclick = () => act({ do: "step-focus", by_um: Number(button.value) });
  for (const button of all("[data-stage]")) {
    button.onclick = () => act({ do: "step-stage", by_um: button.dataset.stage.split(",").map((sign) => sign * $("#stage-step").value) });
  }
}
