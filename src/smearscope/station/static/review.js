// The review page: a gallery that is judged with the keyboard, and the result that the station works out.

import { $, all, attempt, call, make, toast } from "./forms.js";
import { _ } from "./translate.js";
import { ObjectViews, statusOf } from "./views.js";
import { showSimilar } from "./similar.js";
import { Viewer } from "./viewer.js";

const CARDS_AT_ONCE = 120;
const root = $("#case").dataset.apiRoot;
const judging = "judging" in $("#case").dataset;
const [slide, items, layout] = await Promise.all(["", "/objects", "/layout"].map((part) => call("GET", root + part)));
const [gallery, fields, cards, undoable] = [$("#gallery"), layout.fields, new Map(), []];
const viewer = new Viewer($("#view"), clickView);
const views = new ObjectViews(viewer, root, layout, items);
let [chosen, field, view, plane] = [undefined, fields[0], items.length ? "field" : "map", 0];
let version = Number($("[name=version]").value); // that of the page, which is the oldest part
let saving = Promise.resolve();
let [latest, unsaved, lost] = [slide, 0, false];
const byClass = slide.classes.length > 0;
const classOf = (item) => (["rejected", "dismissed"].includes(statusOf(item)) ? "not counted" : (item.label ?? item.kind));

// The classes that the machine suspects come first, and then the unclassified cells.
const suspect = slide.classes.filter((name) => items.some((each) => each.machine === "doubtful" && each.kind === name));
const order = [...new Set([...suspect, "unclassified", ...slide.classes, "not counted"])];

// A cell that is given another class moves there at once.
function regroup() {
  items.sort((a, b) => order.indexOf(classOf(a)) - order.indexOf(classOf(b)));
  gallery.replaceChildren(
    ...order.flatMap((name) => {
      const members = items.filter((each) => classOf(each) === name).map((each) => cards.get(each) ?? cardFor(each));
      return members.length ? [make("h2", { textContent: `${_(name)}: ${members.length}`, role: "presentation" }), ...members] : [];
    }),
  );
}

function showOutcome({ standing, wording, tally, interpretation }, within) {
  for (const place of all("[data-wording]", within)) {
    place.textContent = _(wording);
    place.classList.toggle("positive", ["positive", "abnormal"].includes(interpretation));
  }
  for (const place of all("[data-counts]", within)) place.textContent = _(tally);
  for (const place of all("[data-obstacle]", within)) place.textContent = _(standing.obstacle ?? standing.remark ?? "");
}

// The dialog shows the very result that it would sign, and cannot sign while a change is on its way.
function showResult() {
  showOutcome(latest, document);
  if ($("#more")) $("#more").hidden = !latest.standing.fields_needed;
  if (judging) $("#doubtful").disabled = !latest.standing.undecided;
  for (const button of all("form:has([name=version]) .primary")) button.disabled = unsaved > 0 || lost;
  const form = $("#sign form");
  if (!form) return;
  const outcome = form.unfit.checked === latest.unfit ? latest : latest.otherwise;
  showOutcome(unsaved ? { ...outcome, wording: _("Saving your last change…"), tally: "" } : outcome, form);
  form.wording.value = outcome.wording;
}

function updateCard(item) {
  const card = cards.get(item);
  const score = item.score?.toFixed(2) ?? _("Added");
  card.dataset.status = statusOf(item);
  card.ariaSelected = item === chosen;
  card.lastChild.textContent = byClass && statusOf(item) === "doubtful" ? score : `${score} ${_(statusOf(item))}`;
  if (item.count > 1) card.dataset.count = item.count;
}

function cardFor(item) {
  const card = make("div", { className: "object", role: "option", id: `object-${item.number}`, onclick: () => choose(item) });
  card.append(make("img", { loading: "lazy", alt: "", src: `${root}/objects/${item.number}/crop` }), make("span"));
  cards.set(item, card);
  updateCard(item);
  return card;
}

const growTo = (count) => gallery.append(...items.slice(cards.size, count).map(cardFor));

function choose(item, inField = fields.find((each) => each.number === item?.field)) {
  const before = chosen;
  [chosen, field, plane] = [item, inField ?? field, Math.floor((item?.planes ?? 0) / 2)];
  if (before) updateCard(before);
  if (item) {
    growTo(items.indexOf(item) + CARDS_AT_ONCE);
    updateCard(item);
    cards.get(item).scrollIntoView({ block: "nearest" });
    gallery.setAttribute("aria-activedescendant", cards.get(item).id);
  }
  $("#no-objects").hidden = items.length > 0;
  $("#planes").replaceChildren(
    ...Array.from({ length: item?.planes ?? 0 }, (empty, index) =>
      make("img", { src: planeUrl(index), alt: _("Plane {0}", index + 1), onclick: () => ((plane = index), showView("focus")) }),
    ),
  );
  showView(view);
}

const planeUrl = (index) => `${root}/objects/${chosen.number}/${chosen.planes ? `planes/${index}` : "crop"}`;

function showView(wanted) {
  view = wanted === "focus" && !chosen ? "field" : wanted;
  if (!field || (view === "field" && !layout.has_field_images)) view = "map";
  for (const tab of all("[data-view]")) tab.ariaPressed = tab.dataset.view === view;
  if (view === "focus") views.focus(planeUrl(plane));
  else views[view](field, chosen);
  $("#about").textContent = [
    field ? `${_("Frame {0} of {1}", fields.indexOf(field) + 1, fields.length)}${field.fault ? `: ${_(field.fault)}` : ""}.` : _("No field was read."),
    view === "focus" && (chosen.planes ? _("Plane {0} of {1}.", plane + 1, chosen.planes) : _("Only one plane was taken.")),
    chosen?.graded === false && _("Outside the area read."),
    _(chosen?.note),
  ].filter(Boolean).join(" ");
  if (view !== "field") setAdding(false);
}

// Changes show at once and are saved in order. After a failure the page no longer matches the record.
function save(method, path, body) {
  unsaved += 1;
  showResult();
  return (saving = saving.then(async () => {
    if (lost) return;
    try {
      latest = await call(method, root + path, { version, ...body });
      for (const input of all("[name=version]")) input.value = version = latest.version;
      return latest;
    } catch (error) {
      lost = true;
      $("#lost p").textContent = _(error.message);
      $("#lost").showModal();
    } finally {
      unsaved -= 1;
      showResult();
    }
  }));
}

function judge(item, verdict, label) {
  item.verdict = verdict ?? (item.machine ? null : "rejected");
  item.label = label;
  updateCard(item);
  if (byClass) regroup();
  save("PUT", `/objects/${item.number}`, { verdict, label });
}

function decide(verdict, label = verdict === "accepted" ? chosen?.label : undefined) {
  if (!chosen) return;
  if (verdict === "accepted" && (label ?? chosen.kind) === "unclassified") return toast(_("Give it a class with a number key."));
  undoable.push([chosen, chosen.verdict, chosen.label]);
  const rest = items.slice(items.indexOf(chosen) + 1);
  judge(chosen, verdict, label);
  choose(rest.find((each) => !each.verdict && each.machine !== "rejected") ?? chosen);
}

function setAdding(adding) {
  if ($("#add")) $("#add").ariaPressed = $("#view").classList.toggle("adding", adding);
}

async function add(x_px, y_px) {
  const place = { field: field.number, x_px, y_px };
  setAdding(false);
  const progress = await save("POST", "/objects", place);
  if (!progress) return;
  let item = items.find((each) => each.number === progress.number);
  undoable.push([item ?? (item = { ...place, number: progress.number, count: 1 }), item.verdict ?? null]);
  item.verdict = "accepted";
  if (!items.includes(item)) {
    items.unshift(item);
    gallery.prepend(cardFor(item));
  }
  choose(item);
}

function clickView(x, y) {
  const [width, height] = views.size;
  if (view === "map") {
    const hit = fields.find((each) => Math.abs(each.x_um - x) < width / 2 && Math.abs(each.y_um - y) < height / 2);
    if (hit) (view = "field"), choose(undefined, hit);
  } else if (view === "field" && $("#view").classList.contains("adding")) {
    if (x > 0 && y > 0 && x < width && y < height) add(x / layout.um_per_px, y / layout.um_per_px);
  } else if (view === "field") {
    const near = (each) => Math.hypot(...views.placeInField(each).map((um, axis) => um - [x, y][axis])) < views.ringUm;
    const hit = items.find((each) => each.field === field.number && near(each));
    if (hit) choose(hit);
  }
}

function stepField(by) {
  view = "field";
  choose(undefined, fields.at((fields.indexOf(field) + by) % fields.length));
}

let visited = false;
const actions = {
  accept: () => decide("accepted"),
  reject: () => decide("rejected"),
  undo() {
    if (!undoable.length) return toast(_("There is nothing to undo."));
    const [item, verdict, label] = undoable.pop();
    judge(item, verdict, label);
    choose(item);
  },
  doubtful: () => choose(items.find((each) => statusOf(each) === "doubtful") ?? chosen),
  add() {
    if (view !== "field") showView("field");
    setAdding(view === "field" && $("#add").ariaPressed !== "true");
    if ($("#add").ariaPressed === "true") toast(_("Click it in the field."));
  },
  async compare() {
    if (!chosen) return toast(_("Choose an object first."));
    const [item, form] = [chosen, $("#to-atlas")];
    $("#similar").showModal();
    if (form) form.hidden = true;
    const outlined = await showSimilar((by) => call("GET", `${root}/objects/${item.number}/similar?by=${by}`));
    if (!form || !outlined) return;
    form.dataset.api = `POST ${root}/objects/${item.number}/atlas`;
    form.elements.label.value = slide.classes.includes(classOf(item)) ? classOf(item) : "";
    form.hidden = false;
  },
  closer: () => viewer.zoom(1.6),
  further: () => viewer.zoom(1 / 1.6),
  earlier: () => stepField(-1),
  later: () => stepField(1),
  async go() {
    visited = $("#go").disabled = true;
    const place = chosen?.number;
    await attempt(async () => {
      if (place === undefined) throw new Error(_("Choose an object first."));
      await call("POST", `${root}/objects/${place}/visit`);
      Object.assign($("#go-view"), { src: `/api/microscope/frame.jpg?${$("#case").dataset.microscope}&${Date.now()}`, hidden: false });
    }, $("#go-there"));
    $("#go").disabled = false;
  },
};
for (const [id, action] of Object.entries(actions)) $(`#${id}`)?.addEventListener("click", action);
for (const button of all("[data-label]")) button.onclick = () => decide("accepted", button.dataset.label);
for (const tab of all("[data-view]")) {
  tab.onclick = () => {
    if (view === "focus" && tab.dataset.view === view) plane = (plane + 1) % (chosen.planes || 1);
    showView(tab.dataset.view);
  };
}
$("#go-there").onclose = () => {
  if (visited) attempt(() => call("POST", `/api/microscope/park?${$("#case").dataset.microscope}`));
  [visited, $("#go-view").hidden] = [false, true];
};
$("#lost").onclose = () => location.reload();
for (const event of ["change", "close"]) $("#sign")?.addEventListener(event, showResult);
window.onbeforeunload = (event) => (unsaved && !lost ? event.preventDefault() : undefined);
gallery.onscroll = () => gallery.scrollHeight - gallery.scrollTop < 3 * gallery.clientHeight && growTo(cards.size + CARDS_AT_ONCE);

document.addEventListener("keydown", (event) => {
  if ($("dialog[open]") || event.ctrlKey || event.altKey || event.metaKey) return;
  const columns = getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  // A key is known by its place if it is a letter of another script, or a French keyboard's digit.
  const isClassDigit = byClass && event.code.startsWith("Digit") && !event.shiftKey;
  const key = /^[ -~]+$/.test(event.key) && !isClassDigit ? event.key.replace("=", "+") : event.code.replace(/Key|Digit/, "");
  const button = all("[data-key]").find((each) => each.dataset.key.toLowerCase() === key.toLowerCase());
  if (step) choose(items[chosen ? items.indexOf(chosen) + step : 0] ?? chosen);
  else if (!button) return;
  else if (!(event.repeat && /[ar\d]/.test(button.dataset.key))) button.click(); // one press, one verdict
  event.preventDefault();
});

if (byClass) regroup();
showResult();
choose(items.find((each) => !each.verdict) ?? items[0]);
