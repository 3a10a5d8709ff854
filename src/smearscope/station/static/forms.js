// What every page shares: calls to the API, forms that make them, and dialogs.

import { _ } from "./translate.js";

export const $ = (selector) => document.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];
export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Gives the reply, or throws the error that the station names.
export async function request(method, url, body) {
  const raw = body instanceof Blob;
  const headers = { "Content-Type": raw ? "application/octet-stream" : "application/json" };
  const reply = await fetch(url, { method, headers, body: raw ? body : JSON.stringify(body) }).catch(() => {
    throw new Error(_("The station does not answer. Check that it is running; a scan goes on without it."));
  });
  if (reply.status === 401) location.assign(`/sign-in?then=${encodeURIComponent(location.pathname + location.search)}`);
  if (reply.ok) return reply;
  const value = await reply.json().catch(() => null);
  throw Object.assign(new Error(value?.detail ?? _("The station reported error {0}.", reply.status)), { question: value?.question });
}

export const call = async (method, url, body) => (await request(method, url, body)).json().catch(() => null);

let toastTimer;
export function toast(message) {
  Object.assign($("#toast"), { textContent: _(message), hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), 3000 + 60 * message.length);
}

// Runs an action, and shows its error within the element if that has a place for one.
export async function attempt(action, within) {
  const place = within?.querySelector(".problem");
  if (place) place.hidden = true;
  try {
    return await action();
  } catch (error) {
    if (place) Object.assign(place, { textContent: _(error.message), hidden: false });
    else toast(error.message);
  }
}

// A name with a dot is nested. Empty fields are left out, unless the form says to send them.
export function values(form) {
  const body = {};
  for (const field of all("[name]", form)) {
    const [key, inner] = field.name.split(".");
    let value = field.type === "checkbox" ? field.checked : field.value;
    if (value === "" && !("sendsEmpty" in form.dataset)) continue;
    if (value === "") value = ["text", "password", "hidden"].includes(field.type) ? "" : null;
    else if (field.type === "number" || "number" in field.dataset) value = Number(value);
    if (inner) (body[key] ??= {})[inner] = value;
    else body[key] = value;
  }
  return body;
}

async function submit(form) {
  for (const again of all("[data-repeats]", form)) {
    if (again.value !== form.elements[again.dataset.repeats].value) throw new Error(_("The two passwords differ. Type both again."));
  }
  const [method, url] = form.dataset.api.split(" ");
  const [body, then] = [values(form), form.dataset.then];
  const reply = await (method === "DELETE" ? call(method, `${url}?${new URLSearchParams(body)}`) : call(method, url, body));
  if (then === "reload") sessionStorage.toast = _("Saved.");
  if (!then || then === "reload") return location.reload();
  if (then.startsWith("/")) return location.assign(then.replace(/\{(\w+)\}/, (whole, key) => reply[key]));
  if (then === "saved") return toast(_("Saved."));
  form.reset();
  const places = all("[data-reply]", form);
  for (const place of places) [place.textContent, place.parentElement.hidden] = [reply[place.dataset.reply], false];
  if (!places.length) form.closest("dialog")?.close();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await attempt(() => submit(form), form);
  for (const field of all("[type=password]", form)) field.value = "";
  form.ariaBusy = null;
});

// In these two forms Enter saves from any box, as it does from a box of text.
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("#new select, #by-eye select")) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

// A dialog that is closed forgets what was typed in it, and what went wrong.
document.addEventListener(
  "close",
  ({ target }) => {
    for (const form of all("form", target)) form.reset();
    for (const place of all(".problem, :has(> [data-reply])", target)) place.hidden = true;
  },
  true,
);

// A page that shows work under way is read again, unless someone is typing in it.
if ($("[data-reload-soon]")) setInterval(() => $("input:focus, dialog[open]") || location.reload(), 3000);

if (sessionStorage.toast) toast(sessionStorage.toast);
sessionStorage.removeItem("toast");

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-open]");
  if (opener) document.getElementById(opener.dataset.open).showModal();
  target.closest("[data-close]")?.closest("dialog").close();
});

export const PROMPTS = {
  oil: _("Add oil"),
  wipe: _("Wipe the objective"),
  slide: _("Change the slide"),
  objective: _("Turn the turret"),
  lamp: _("Switch on the lamp"),
};

// The microscope may need a person while someone is reviewing.
if ($("#prompt-alert")) {
  setInterval(async () => {
    const microscope = await fetch("/api/microscope").then((reply) => reply.json()).catch(() => null);
    const prompt = microscope?.status?.prompt;
    Object.assign($("#prompt-alert"), { hidden: !prompt, textContent: _("Microscope: {0}", PROMPTS[prompt?.kind]) });
  }, 2000);
}
