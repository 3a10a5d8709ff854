// The Specimens page: a patient who has been here before need not be typed again.
import { $, attempt, call } from "./forms.js";

const box = (name) => $("#new").elements[`specimen.${name}`];
const filled = new Map();

box("patient_id").onchange = ({ target }) =>
  attempt(async () => {
    // What was filled in for another ID must not stay with this one.
    for (const [field, value] of filled) if (field.value === value) field.value = "";
    filled.clear();
    const id = target.value;
    const [latest] = id.trim() ? await call("GET", `/api/specimens?${new URLSearchParams({ patient_id: id, limit: 1 })}`) : [];
    for (const name of latest && id === target.value ? ["family_name", "given_name", "sex", "birth_date", "facility"] : []) {
      if (!box(name).value && latest.specimen[name]) filled.set(box(name), (box(name).value = latest.specimen[name]));
    }
    if ([...filled.keys()].includes(document.activeElement)) document.activeElement.select?.();
  });

// A barcode reader ends a patient's ID with Enter, which must not register a half-empty form.
box("patient_id").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  box("family_name").focus();
};
