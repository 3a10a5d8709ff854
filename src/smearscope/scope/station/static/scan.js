// The Scan page. It keeps no state of its own: all that it shows comes from the daemon.

import { $, PROMPTS, all, attempt, call, make } from "./forms.js";

const api = (path, query) => `/api/microscope${path}?${new URLSearchParams({ instrument: $("#microscopes").dataset.instrument, ...query })}`;
const [BUSY_POLL_MS, IDLE_POLL_MS] = [400, 1000];
const form = $("#start");
const stamps = {};
let status = null;
let shown = "";
let assay = null; // as last chosen here

const say = (selector, text) => ($(selector).textContent = text ?? "");
const show = (selector, visible) => ($(selector).hidden = !visible);
const steer = (command, body) => attempt(() => call("POST", api(`/${command}`), body)).then(refresh);

async function refresh() {
  const scene = await call("GET", api("")).catch((error) => ({ trouble: error.message, notices: [], pictures: stamps }));
  if (shown === (shown = JSON.stringify(scene))) return;
  status = scene.status;
  const notices = [scene.trouble, status?.error, ...scene.notices].filter(Boolean);
  $("#notices").replaceChildren(...notices.map((textContent) => make("p", { className: "notice", textContent })));
  const busy = Boolean(status) && status.state !== "idle";
  const wasBusy = $("#idle").hidden;
  show("#idle", !busy);
  show("#busy", busy);
  show("#tray", status?.simulated && !busy);
  show("#slot", status?.slots);
  for (const button of all("#idle button")) button.disabled = !status;
  if (status) chooseAssay(assay ?? status.assay);
  if (busy) showProgress();
  showJob();
  showPrompt(status?.prompt);
  if (wasBusy && !busy) form.slide_id.focus();
  for (const name of ["map", "frame"]) {
    const stamp = scene.pictures[name];
    if (stamp && stamp !== stamps[name]) $(`#${name}`).src = api(`/${name}.jpg`, { stamp });
    show(`#${name}`, (stamps[name] = stamp));
  }
}

function chooseAssay(name) {
  assay = form.assay.value = name;
  if (name !== "afb") form.control.value = "";
  form.control.parentElement.hidden = name !== "afb";
}

function showProgress() {
  const { done, total, left_s: left, state } = status;
  say("#slide", status.slide_id);
  say("#step", state === "paused" ? "Paused" : status.step);
  say("#count", total ? `${Math.floor(Math.min(done, total))} of ${total}` : "");
  say("#note", status.note);
  const rounded = left > 90 ? `${Math.round(left / 60)} min` : `${Math.ceil(left / 5) * 5} s`;
  say("#left", left && state === "busy" ? `Up to ${rounded} more for this step` : "");
  say("#pause", state === "paused" ? "Resume" : "Pause");
  if (total) $("#bar").value = done / total;
  else $("#bar").removeAttribute("value");
}

function showJob() {
  const result = status?.result;
  show("#outcome", result);
  show("#job", status?.slides_total > 1);
  if (result) {
    say("#outcome-slide", `${result.slide_id} · provisional`);
    const [headline, detail = ""] = result.status === "complete" ? (result.headline?.split(/: (.*)/) ?? []) : [];
    const none = `No ${result.scale ? "grade" : "result"}: ${result.held ? "held" : result.status}`;
    // Bacilli confirmed in the read that this one replaces may rule out the machine's grade.
    say("#outcome-result", result.continues ? "Read again: open it for the result" : result.grade ? `${result.grade} (${result.scale})` : (headline ?? none));
    const counts = headline ? `${detail}.` : `${result.afb_count} AFB and ${result.doubtful_objects} doubtful in ${Math.round(result.standard_fields)} fields.`;
    say("#outcome-reason", [result.reason ?? counts, ...result.flags, ...result.advice].join(" "));
    $("#outcome-result").classList.toggle("positive", result.afb_count > 0);
    $("#outcome-link").href = `/slides/${result.scan_id}`;
  }
  say("#job-title", status && `Batch: ${status.slides_done} of ${status.slides_total}`);
  $("#lines").replaceChildren(
    ...(status?.slides ?? []).map((line) => {
      const row = make("tr");
      const name = make(line.scan_id ? "a" : "span", { textContent: line.slide_id, href: `/slides/${line.scan_id}` });
      const underWay = !line.scan_id && line.slide_id === status.slide_id && status.state !== "idle";
      row.insertCell().append(name);
      row.insertCell().append(underWay ? "under way" : (line.grade ?? line.status));
      return row;
    }),
  );
}

function showPrompt(prompt) {
  document.title = `${prompt ? `⚠ ${PROMPTS[prompt.kind]}` : "Scan"} · Smearscope`;
  if (!prompt) return $("#prompt").close();
  say("#prompt-slide", prompt.kind === "slide" ? "" : status.slide_id);
  say("#prompt-title", PROMPTS[prompt.kind]);
  say("#prompt-text", prompt.message);
  if (!$("#prompt").open) $("#prompt").showModal();
}

form.addEventListener("done", () => {
  form.sample.value = "";
  chooseAssay(assay);
  refresh();
});
form.assay.onchange = () => chooseAssay(form.assay.value);
$("#pause").onclick = () => steer(status.state === "paused" ? "resume" : "pause");
$("#done").onclick = () => status.prompt && steer("answer", { prompt_id: status.prompt.prompt_id });
$("#prompt").onclose = () => showPrompt(status?.prompt);
// Not Enter, which a barcode reader sends.
$("#prompt").onkeydown = (event) => {
  if (event.code === "Space" && !event.repeat && event.target.tagName !== "BUTTON") {
    event.preventDefault();
    $("#done").click();
  }
};
$("#upload").onclick = () => $("#worklist").click();
$("#worklist").onchange = async ({ target }) => {
  const [file] = target.files;
  await attempt(() => call("POST", api("/batch", { assay, name: file.name }), file), form);
  target.value = "";
  refresh();
};
for (const button of all("[data-sample]")) {
  button.onclick = () => {
    form.sample.value = button.dataset.sample;
    chooseAssay(button.dataset.sample === "blood" ? "leukocytes" : "afb");
    form.slide_id.value = `${button.dataset.sample} ${String(Date.now()).slice(-8, -3)}`;
    form.slide_id.focus();
  };
}

while (true) {
  await refresh();
  await new Promise((wake) => setTimeout(wake, $("#idle").hidden ? BUSY_POLL_MS : IDLE_POLL_MS));
}
