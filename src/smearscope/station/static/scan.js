// The Scan page. It keeps no state of its own: all that it shows comes from the daemon.

import { $, PROMPTS, all, attempt, call, make, values } from "./forms.js";
import { _ } from "./translate.js";

const api = (path, query) => `/api/microscope${path}?${new URLSearchParams({ instrument: $("#microscopes").dataset.instrument, ...query })}`;
const [BUSY_POLL_MS, IDLE_POLL_MS] = [400, 1000];
const BARCODE_GAP_MS = 200; // a barcode reader leaves less between its keys
const STARTING = "The microscope is starting.";
const QUESTIONS = {
  oil: [_("Is there oil on the slide?"), { [_("It has oil on it")]: { ask_about_oil: false }, [_("It is new or cleaned, and dry")]: { dry: true } }],
  worklist: [_("These IDs have been read before"), { [_("Resume: the same slides")]: { resume: true }, [_("Rescan: other slides")]: { rescan: true } }],
};
const form = $("#start");
const stamps = {};
let status = null;
let shown = "";
let lastKeyMs = -Infinity;
let confirming;

const setText = (selector, text) => ($(selector).textContent = text ?? "");
const show = (selector, visible) => ($(selector).hidden = !visible);
const controlJob = (command, body) => attempt(() => call("POST", api(`/${command}`), body)).then(refresh);
const assayOption = (name) => [...form.assay.options].find((each) => each.value === name) ?? form.assay.options[0];
const assayName = (name) => assayOption(name).textContent;
const localTime = (moment) => new Date(moment).toLocaleString("sv", { dateStyle: "short", timeStyle: "short" });

async function refresh() {
  const microscope = await call("GET", api("")).catch((error) => ({ trouble: error.message, notices: [], pictures: stamps }));
  if (shown === (shown = JSON.stringify(microscope))) return;
  const isSettingUp = Boolean(microscope.status?.setup);
  status = isSettingUp ? null : microscope.status;
  show("#no-microscope", !status && microscope.trouble !== STARTING);
  const isSteered = Boolean(status) && status.controller !== null && !status.step; // and so busy only for moments
  const busy = Boolean(status) && status.state !== "idle" && !isSteered;
  const owed = busy ? [] : [status?.wipe_owed && _("The last slide was positive. Wipe the oil objective; the next scan asks whether you have."), status?.unfinished_batch];
  const notices = [microscope.trouble, isSettingUp && _("The microscope is being set up."), isSteered && _("{0} has the microscope.", status.controller || _("A consultation")), status?.error, ...microscope.notices, ...owed].filter(Boolean);
  $("#notices").replaceChildren(...notices.map((text) => make("p", { className: "notice", textContent: _(text) })));
  const wasBusy = $("#idle").hidden;
  show("#idle", !busy);
  show("#busy", busy);
  show("#tray", status?.simulated && !busy);
  show("#slot", status?.slots);
  for (const button of all("#idle button")) button.disabled = !status;
  if (status) showAssay(sessionStorage.assay ?? status.assay);
  // The dialog cancels the job that it was opened for, and no later one.
  const job = $("#cancel [name=job_id]");
  if (!busy || job.value !== status.job_id) $("#cancel").close();
  job.value = status?.job_id ?? "";
  if (busy) showProgress();
  showJob();
  showPrompt(status?.prompt);
  if (wasBusy && !busy) form.slide_id.focus();
  for (const name of ["map", "frame"]) {
    const stamp = microscope.pictures[name];
    if (stamp && stamp !== stamps[name]) $(`#${name}`).src = api(`/${name}.jpg`, { stamp });
    show(`#${name}`, (stamps[name] = stamp));
  }
}

function showAssay(name) {
  const option = assayOption(name);
  option.selected = true;
  setText("#start-assay", option.textContent);
  form.control.parentElement.hidden = !("hasControls" in option.dataset);
  if (form.control.parentElement.hidden) form.control.value = "";
}

// The choice lasts as long as this tab, and the Start button always names it.
const chooseAssay = (name) => showAssay((sessionStorage.assay = name));

function showProgress() {
  const { done, total, left_s: left, state } = status;
  setText("#slide", status.slide_id);
  setText("#job-assay", status.controller === null && status.job_assay ? assayName(status.job_assay) : "");
  setText("#step", state === "paused" ? _("Paused") : _(status.step));
  setText("#count", total ? _("{0} of {1}", Math.floor(Math.min(done, total)), total) : "");
  setText("#note", _(status.note));
  const rounded = left > 90 ? `${Math.round(left / 60)} min` : `${Math.ceil(left / 5) * 5} s`;
  setText("#left", left && state === "busy" ? _("Up to {0} more for this step", rounded) : "");
  setText("#pause", state === "paused" ? _("Resume") : _("Pause"));
  if (total) $("#bar").value = done / total;
  else $("#bar").removeAttribute("value");
}

function showJob() {
  // Only a result of this run, and only beside its own slide's map.
  const result = status?.result?.slide_id === status?.slide_id && !status?.result?.resumed ? status?.result : null;
  show("#outcome", result);
  show("#job", status?.slides_total > 1 || status?.result?.resumed);
  if (result) {
    setText("#outcome-slide", `${result.slide_id} · ${_("provisional")}`);
    const [headline, detail = ""] = result.status === "complete" ? (result.headline?.split(/: (.*)/) ?? []) : [];
    const why = result.held ? _("not read") : _(result.status);
    const none = result.scale ? _("No grade: {0}", why) : _("No result: {0}", why);
    // Bacilli confirmed in the read that this one replaces may rule out the machine's grade.
    setText("#outcome-result", result.continues ? _("Read again: open it for the result") : result.grade ? `${_(result.grade)} (${_(result.scale)})` : (_(headline) ?? none));
    const counts = headline ? detail && `${_(detail)}.` : _("{0}. Doubtful objects: {1}.", _(result.tally), result.doubtful_objects);
    setText("#outcome-reason", [_(result.reason) ?? counts, ...[...result.flags, ...result.advice].map((each) => _(each))].join(" "));
    $("#outcome-result").classList.toggle("positive", result.is_positive);
    $("#outcome-link").href = `/slides/${result.scan_id}`;
  }
  setText("#job-title", status && _("Batch: {0} of {1}", status.slides_done, status.slides_total));
  $("#lines").replaceChildren(
    ...(status?.slides ?? []).map((line) => {
      const row = make("tr");
      const name = make(line.scan_id ? "a" : "span", { textContent: line.slide_id, href: `/slides/${line.scan_id}` });
      const underWay = !line.scan_id && line.slide_id === status.slide_id && status.state !== "idle";
      row.insertCell().append(name);
      row.insertCell().append(underWay ? _("under way") : _(line.grade ?? line.status.replace("held", "not read")));
      row.insertCell().append(make("span", { className: "quiet", textContent: line.read_earlier_at ? _("read earlier, {0}", localTime(line.read_earlier_at)) : "" }));
      return row;
    }),
  );
}

function showPrompt(prompt) {
  document.title = `${prompt ? "⚠ " + PROMPTS[prompt.kind] : _("Scan")} · Smearscope`;
  if (!prompt) return $("#prompt").close();
  setText("#prompt-slide", prompt.kind === "slide" ? "" : status.slide_id);
  setText("#prompt-title", PROMPTS[prompt.kind]);
  setText("#prompt-text", _(prompt.message));
  if (!$("#prompt").open) $("#prompt").showModal();
}

// Resolves to what the chosen answer adds to the request, or to nothing if none is chosen.
function ask({ question, message }) {
  const [[title, answers], dialog] = [QUESTIONS[question], $("#question")];
  setText("#question-title", title);
  setText("#question-text", _(message));
  $("#answers").replaceChildren(...[_("Back"), ...Object.keys(answers)].map((text) => make("button", { textContent: text, value: text })));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(answers[dialog.returnValue])));
}

// Sends a request again with each answer, until the station has no more questions.
async function begin(send, options) {
  try {
    await send({ ask_about_oil: true, ...options });
  } catch (error) {
    if (!error.question) throw error;
    const answer = await ask(error);
    return answer && begin(send, { ...options, ...answer });
  }
  form.reset();
  form.sample.value = "";
  showAssay(options.assay);
  await refresh();
}

form.onsubmit = async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await attempt(() => begin((options) => call("POST", api("/scan"), options), values(form)), form);
  form.ariaBusy = null;
};
form.assay.onchange = () => chooseAssay(form.assay.value);
$("#pause").onclick = () => controlJob(status.state === "paused" ? "resume" : "pause", { job_id: status.job_id });
$("#done").onclick = () => status.prompt && controlJob("answer", { prompt_id: status.prompt.prompt_id });
$("#prompt").onclose = () => showPrompt(status?.prompt);
// A barcode reader sends Enter, and may send spaces. Only a space that stands alone confirms.
$("#prompt").onkeydown = (event) => {
  const inBarcode = event.timeStamp - lastKeyMs < BARCODE_GAP_MS;
  if (event.key.length === 1) lastKeyMs = event.timeStamp;
  if (!event.repeat) clearTimeout(confirming);
  if (inBarcode || event.code === "Space") event.preventDefault();
  if (event.code !== "Space" || inBarcode) return;
  const [button, promptId] = [event.target.closest("button") ?? $("#done"), status.prompt?.prompt_id];
  confirming = setTimeout(() => promptId === status?.prompt?.prompt_id && button.click(), BARCODE_GAP_MS);
};
$("#upload").onclick = () => $("#worklist").click();
$("#worklist").onchange = async ({ target }) => {
  const [[file], { assay, oiled, control }] = [target.files, values(form)];
  const options = { name: file.name, assay, oiled, ...(control && { control }) };
  await attempt(() => begin((query) => call("POST", api("/batch", query), file), options), form);
  target.value = "";
};
for (const button of all("[data-sample]")) {
  button.onclick = () => {
    form.sample.value = button.dataset.sample;
    chooseAssay(button.dataset.assay);
    form.slide_id.value = `${button.dataset.sample} ${String(Date.now()).slice(-8, -3)}`;
    form.slide_id.focus();
  };
}

while (true) {
  await refresh();
  await new Promise((wake) => setTimeout(wake, $("#idle").hidden ? BUSY_POLL_MS : IDLE_POLL_MS));
}
