// The live view. This tab holds the microscope's token, and sends one order at a time.

import { $, all, attempt, call, make, values } from "./forms.js";
import { _ } from "./translate.js";

const [RENEW_MS, LEFT_ALONE_MS] = [4000, 10 * 60_000];
const FRESH_FRAME = { action: "lamp", by: 1 };
const url = (path) => `/api/microscope/live-view/${path}`;
let token = null;
let message = "";
let lastError, pastError; // the daemon keeps the error of the beginning, which a new objective mends
let queue = Promise.resolve();
let [orders, isLooking, isIdle, touchedMs] = [0, false, false, 0];
let refresh;

export const isHeld = () => token !== null;
export const notice = () => message;
export const send = (path, body) => call("POST", url(path), { token, ...body });

export async function end(why = "") {
  const ending = send("end");
  [token, message] = [null, why];
  await ending.catch(() => {}); // the microscope parks by itself when its token runs out
}

export function showLiveView(status, onChange) {
  refresh = onChange;
  $("#live").hidden = !isHeld();
  $("#live-frame").classList.toggle("steerable", isHeld());
  $("#begin-live button").disabled = status?.state !== "idle" || status.controller !== null;
  if (!isHeld() || !status) return;
  // The microscope is busy for a moment with each fresh frame, which need not stop the buttons.
  isIdle = status.state === "idle" || (!status.step && !status.prompt);
  $("#steering").disabled = !isIdle || orders > 0;
  [lastError, message] = [status.error, status.error === pastError ? "" : (status.error ?? "")];
  for (const button of all("[data-objective]")) {
    const label = status.objectives[button.dataset.objective];
    Object.assign(button, { textContent: label ?? "", hidden: !label, ariaPressed: String(label === status.objective) });
  }
  if (!isIdle || orders || isLooking || document.hidden) return;
  isLooking = true;
  queue = queue.then(() => isHeld() && send("steer", { how: FRESH_FRAME }).catch(endUnlessBusy)).then(() => (isLooking = false));
}

const endUnlessBusy = ({ message: cause }) => isHeld() && !cause.includes("is busy") && end(message || cause);

// Runs an order after any fresh frame under way. The buttons are disabled until it is done.
function order(action) {
  touchedMs = performance.now();
  if (orders || !isIdle || !isHeld()) return;
  orders++;
  $("#steering").disabled = true;
  queue = queue.then(() => attempt(action)).then(() => (orders = 0));
  queue.then(refresh);
}

const steer = (how) => order(() => send("steer", { how }).then(() => how.objective && (pastError = lastError)));

async function saveSnapshot() {
  const reply = await fetch(url("snapshot"), { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ token }) });
  if (!reply.ok) throw new Error((await reply.json()).detail);
  const href = URL.createObjectURL(await reply.blob());
  make("a", { href, download: `snapshot ${new Date().toLocaleString("sv").replaceAll(":", "-")}.png` }).click();
  URL.revokeObjectURL(href);
}

$("#begin-live").onsubmit = async (event) => {
  event.preventDefault();
  await attempt(async () => ({ token } = await call("POST", url("begin"), values(event.target))), event.target);
  [queue, orders, isLooking] = [Promise.resolve(), 0, false]; // an order to a daemon that died may still wait
  [touchedMs, message, isIdle, pastError] = [performance.now(), "", false, null];
  await refresh();
};
$("#end-live").onclick = () => end().then(refresh);
$("#live-autofocus").onclick = () => steer({ action: "autofocus" });
$("#snapshot").onclick = () => order(saveSnapshot);
for (const button of all("[data-objective]")) button.onclick = () => steer({ action: "objective", objective: button.dataset.objective });
for (const button of all("[data-centre]")) button.onclick = () => steer({ action: "centre", at: button.dataset.centre.split(",").map(Number) });
for (const button of all("[data-depths]")) button.onclick = () => steer({ action: "focus", by: Number(button.dataset.depths) });
$("#live-frame").onclick = ({ offsetX, offsetY, target }) => steer({ action: "centre", at: [offsetX / target.width, offsetY / target.height] });
document.addEventListener("keydown", (event) => {
  const button = isHeld() && !$("dialog[open]") && all("[data-key]").find(({ dataset }) => dataset.key === event.key);
  if (!button) return;
  event.preventDefault();
  if (!(event.repeat && button.dataset.depths > 0)) button.click(); // a held key never nears the slide
});
addEventListener("pagehide", () => {
  if (isHeld()) navigator.sendBeacon(url("end"), new Blob([JSON.stringify({ token })], { type: "application/json" }));
  token = null;
});
setInterval(() => {
  if (!isHeld()) return;
  if (performance.now() - touchedMs > LEFT_ALONE_MS) return end(_("The live view was left alone for ten minutes, so the microscope has parked."));
  send("renew").catch((error) => isHeld() && end(error.message));
}, RENEW_MS);
