// What every page shares: calls to the API, forms that make them, and dialogs.

export const $ = (selector) => document.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];
export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

export async function call(method, url, body) {
  const raw = body instanceof Blob;
  const headers = { "Content-Type": raw ? "application/octet-stream" : "application/json" };
  const reply = await fetch(url, { method, headers, body: raw ? body : JSON.stringify(body) }).catch(() => {
    throw new Error("The station does not answer. Check that it is running; a scan goes on without it.");
  });
  if (reply.status === 401) location.assign(`/sign-in?then=${location.pathname}`);
  const value = await reply.json().catch(() => null);
  if (!reply.ok) throw new Error(value?.detail ?? `The station reported error ${reply.status}.`);
  return value;
}

let toastTimer;
export function toast(message) {
  Object.assign($("#toast"), { textContent: message, hidden: false });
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
    if (place) Object.assign(place, { textContent: error.message, hidden: false });
    else toast(error.message);
  }
}

// A name with a dot is nested. Empty fields are left out, unless they stand for null.
function values(form) {
  const body = {};
  for (const field of all("[name]", form)) {
    const [key, inner] = field.name.split(".");
    let value = field.type === "checkbox" ? field.checked : field.value;
    if (value === "") value = "nullable" in field.dataset ? null : undefined;
    else if (field.type === "number" || "number" in field.dataset) value = Number(value);
    if (inner) (body[key] ??= {})[inner] = value;
    else body[key] = value;
  }
  return body;
}

async function submit(form) {
  const [method, url] = form.dataset.api.split(" ");
  const [body, then] = [values(form), form.dataset.then];
  const reply = await (method === "DELETE" ? call(method, `${url}?${new URLSearchParams(body)}`) : call(method, url, body));
  if (!then) return location.reload();
  if (then.startsWith("/")) return location.assign(then);
  if (then === "saved") return toast("Saved.");
  for (const place of all("[data-reply]", form)) {
    place.textContent = reply[place.dataset.reply];
    place.parentElement.hidden = false;
  }
  form.closest("dialog")?.close();
  form.reset();
  form.dispatchEvent(new Event("done"));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await attempt(() => submit(form), form);
  form.ariaBusy = null;
});

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-open]");
  if (opener) document.getElementById(opener.dataset.open).showModal();
  target.closest("[data-close]")?.closest("dialog").close();
});

export const PROMPTS = {
  oil: "Add oil",
  wipe: "Wipe the objective",
  slide: "Change the slide",
  objective: "Turn the turret",
  lamp: "Switch on the lamp",
};

// The microscope may ask for a hand while someone is reviewing.
if ($("#calling")) {
  setInterval(async () => {
    const scene = await fetch("/api/microscope").then((reply) => reply.json()).catch(() => null);
    const prompt = scene?.status?.prompt;
    Object.assign($("#calling"), { hidden: !prompt, textContent: `Microscope: ${PROMPTS[prompt?.kind]}` });
  }, 2000);
}
