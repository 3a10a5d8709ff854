// A consultation. The station sends the latest state, and a picture whenever the last is acknowledged.
import { $, all, attempt, call, make, toast } from "./forms.js";
import { _ } from "./translate.js";
import { showSimilar } from "./similar.js";

const [POINT_MS, REJOIN_MS] = [50, 2000];
const picture = $("#picture");
let [socket, me, refused, pointer, pointed, listed] = [null, null, false, null, null, ""];
const send = (message) => socket?.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
const percent = (share) => `${100 * share}%`;

function join() {
  // A guest's forgotten tab must not open the consultation again once it is over.
  const place = location.search + (me && !me.host ? "&join_only=true" : "");
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/consultations/socket${place}`);
  socket.onopen = () => $("#chat").replaceChildren();
  socket.onmessage = ({ data }) => (data instanceof Blob ? showPicture(data) : showState(JSON.parse(data)));
  socket.onclose = () => {
    $("#steering").disabled = true;
    if (refused) return;
    $("#note").textContent = _("The connection is lost, and control with it. Trying again.");
    setTimeout(() => call("GET", "/api/microscope").finally(join).catch(() => {}), REJOIN_MS);
  };
}

function showPicture(jpeg) {
  URL.revokeObjectURL(picture.src);
  picture.src = URL.createObjectURL(jpeg);
  send({ do: "seen" });
}

function showState(state) {
  if ((refused = state.refused)) return ($("#note").textContent = _(refused));
  me = state.people.find((each) => each.number === state.you);
  if (state.error) toast(state.error);
  $("#note").textContent = _(state.note);
  $("#place").textContent = [_(state.place), state.width_um && _("{0} µm across", Math.round(state.width_um))].filter(Boolean).join(" · ");
  $("#prompt").hidden = !state.prompt;
  $("#prompt-text").textContent = [_(state.prompt), me.host ? (me.control ? "" : _("To decline, take control back.")) : _("This is for the person at the microscope.")].join(" ").trim();
  [$("#done").hidden, $("#ask").hidden, $("#take").hidden, $("#give-up").hidden] = [!me.host, me.control || me.host, me.control || !me.host, !me.control];
  $("#end").hidden = !me.host;
  $("#steering").disabled = !me.control || state.working;
  $("#shared-view").classList.toggle("mine", me.control);
  // Rebuilt only when it changes, or a moving pointer would take a button from under a click.
  if (listed !== (listed = JSON.stringify(state.people.map((each) => ({ ...each, pointer: 0 }))))) $("#people").replaceChildren(...state.people.map(personRow));
  $("#marks").replaceChildren(...(state.found ?? []).map(box), ...state.people.filter((each) => each.pointer && each !== me).map(arrow));
  if (state.found) $("#place").textContent += " · " + _("likely bacilli: {0}", state.found.filter((each) => each.accepted).length);
  for (const line of state.chat) {
    const at = new Date(line.at).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    const entry = make("p");
    entry.append(make("bdi", { className: "quiet", textContent: `${line.author}, ${at}` }), make("br"), make("bdi", { textContent: line.text }));
    $("#chat").append(entry);
    entry.scrollIntoView({ block: "nearest" });
  }
}

function personRow(person) {
  const row = make("div", { className: "row" });
  row.append(make("bdi", { textContent: person === me ? _("{0} (you)", person.name) : person.name }));
  for (const [shown, textContent, tone] of [[person.host, _("Host"), ""], [person.control, _("In control"), "good"], [person.asking, _("Asks for control"), "warn"]]) {
    if (shown) row.append(make("span", { className: `tag ${tone}`, textContent }));
  }
  if (me.control && person !== me) row.append(make("button", { textContent: _("Pass control"), onclick: () => send({ do: "pass", to: person.number }) }));
  return row;
}

function box({ box: [left, top, right, bottom], accepted }) {
  const mark = make("div", { className: accepted ? "box" : "box doubtful" });
  Object.assign(mark.style, { left: percent(left), top: percent(top), width: percent(right - left), height: percent(bottom - top) });
  return mark;
}

function arrow({ name, number, pointer: [x, y] }) {
  const mark = make("div", { className: "pointer", textContent: name });
  Object.assign(mark.style, { left: percent(x), top: percent(y), background: `hsl(${number * 137} 70% 32%)` });
  return mark;
}

const share = ({ offsetX, offsetY }) => [offsetX / picture.clientWidth, offsetY / picture.clientHeight].map((each) => Math.min(Math.max(each, 0), 1));
picture.onpointermove = (event) => (pointer = share(event));
picture.onpointerleave = () => (pointer = null);
picture.onclick = (event) => me?.control && send({ do: "steer", how: { action: "centre", at: share(event) } });
picture.onload = () => $("#shared-view").style.setProperty("--shape", picture.naturalWidth / picture.naturalHeight);
setInterval(() => pointed !== (pointed = pointer) && send({ do: "point", at: pointer }), POINT_MS);
for (const button of all("[data-steer]")) button.onclick = () => send({ do: "steer", how: JSON.parse(button.dataset.steer) });
for (const button of all("[data-do]")) button.onclick = () => send({ do: button.dataset.do });
for (const button of all("[data-like]")) {
  button.onclick = () => {
    $("#similar").showModal();
    showSimilar((by) => call("GET", `/api/consultations/similar${location.search}&kind=${button.dataset.like}&by=${by}`));
  };
}
$("#end").onclick = () => attempt(() => call("DELETE", `/api/consultations${location.search}`));
$("#say").onsubmit = (event) => {
  event.preventDefault();
  if (socket.readyState !== WebSocket.OPEN) return toast(_("There is no connection, so that was not sent."));
  send({ do: "say", text: event.target.text.value });
  event.target.reset();
};
join();
