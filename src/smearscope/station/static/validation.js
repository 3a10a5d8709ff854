// The Validation page: it sends a spreadsheet of results, and shows the report that comes back.
import { $, attempt, make, request } from "./forms.js";

let file;
const reportAs = (form) => request("POST", `/api/validation.${form}?${new URLSearchParams({ name: file.name })}`, file);

$("#results").onchange = async ({ target }) => {
  // A copy, so that the PDF is of what is shown, and the same file can be chosen again once corrected.
  file = new File([await target.files[0].arrayBuffer()], target.files[0].name);
  target.value = "";
  $("#report").replaceChildren();
  $("#pdf").hidden = true;
  await attempt(async () => {
    $("#report").innerHTML = await (await reportAs("html")).text(); // which the station has escaped
    $("#pdf").hidden = false;
  }, $("#upload"));
};
$("#pdf").onclick = () =>
  attempt(async () => make("a", { href: URL.createObjectURL(await (await reportAs("pdf")).blob()), download: "validation.pdf" }).click(), $("#upload"));
