// The Atlas page: searching with a picture, and deciding on entries.
import { $, all, attempt, call } from "./forms.js";
import { _ } from "./translate.js";
import { showSimilar } from "./similar.js";

function search() {
  const [file] = $("#picture").files;
  if (!file) return;
  showSimilar((by) => call("POST", `/api/atlas/search?${new URLSearchParams({ by, name: file.name, case: $("#own-case").value })}`, file));
}
$("#picture").onchange = $("#own-case").onchange = search;

for (const button of all("[data-approved]")) {
  button.onclick = () =>
    attempt(async () => {
      const ids = all("#entries :checked").map((box) => Number(box.value));
      if (!ids.length) throw new Error(_("Tick the cells first."));
      await call("PUT", "/api/atlas", { ids, approved: button.dataset.approved === "true" });
      location.reload();
    });
}
$("#tick-all")?.addEventListener("click", () => all("#entries input").forEach((box) => (box.checked = true)));
