// On the Scan page, names the registered patient whom a slide ID leads to.
import { $, call } from "./forms.js";
import { _ } from "./translate.js";

async function showPatient(place, slideId) {
  const id = slideId.trim();
  if (place.dataset.id === id) return;
  [place.dataset.id, place.textContent] = [id, ""];
  const found = id && (await call("GET", `/api/specimens/for-slide?${new URLSearchParams({ slide_id: id })}`).catch(() => null));
  if (found && place.dataset.id === id) place.textContent = _("Registered: {0}", [found.family_name, found.given_name, found.patient_id].filter(Boolean).join(", "));
}

const form = $("#start");
form.slide_id.addEventListener("input", () => showPatient($("#start-patient"), form.slide_id.value));
form.addEventListener("reset", () => showPatient($("#start-patient"), ""));
new MutationObserver(() => showPatient($("#job-patient"), $("#slide").textContent)).observe($("#slide"), { childList: true });
