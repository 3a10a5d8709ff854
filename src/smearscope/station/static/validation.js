// The Validation page: it sends a period or a spreadsheet of results, and shows the report that comes back.
import { $, attempt, make, request, values } from "./forms.js";

let reportAs;

async function show(method, query, file) {
  reportAs = (form) => request(method, `/api/validation.${form}?${new URLSearchParams(query)}`, file);
  $("#report").replaceChildren();
  $("#pdf").hidden = true;
  await attempt(async () => {
    $("#report").innerHTML = await (await reportAs("html")).text(); // which the station has escaped
    $("#pdf").hidden = false;
  }, $("#upload"));
}

$("#period").onsubmit = (event) => {
  event.preventDefault();
  show("GET", values(event.target));
};
$("#results").onchange = async ({ target }) => {
  // A copy, so that the PDF is of what is shown, and the same file can be chosen again once corrected.
  const [{ name }, copy] = [target.files[0], new Blob([await target.files[0].arrayBuffer()])];
  target.value = "";
  show("POST", { name }, copy);
};
$("#pdf").onclick = () =>
  attempt(async () => make("a", { href: URL.createObjectURL(await (await reportAs("pdf")).blob()), download: "validation.pdf" }).click(), $("#upload"));
