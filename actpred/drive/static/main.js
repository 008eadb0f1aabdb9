// The link to the robot, and the Drive view.

import { readInput, showControls, showGoal } from "./controls.js";
import { $, clock, connect, counted, element, notify, request, setText } from "./page.js";
import { closeReview, openReview } from "./review.js";
import { pictureAge, showCameras } from "./video.js";

const SILENT = 1000; // ms without a status or a picture, after which the page says so
const REFRESH = 400; // ms between updates of the figures that always change
const WHO = { stopped: "Stopped", person: "You are driving", policy: "The policy is driving", offline: "Not connected" };

let hello = null;
let status = null;
let heard = performance.now();
let shown = 0;
let noticed = null;
let listed = null;

const send = connect("control", { received, lost: showOffline });

/** A command says which status it answers, so that the server can tell that it is late. */
function command(verb, fields = {}) {
  send(JSON.stringify({ do: verb, seen: status?.now ?? 0, ...fields }));
}

function sendInput() {
  const input = readInput();
  if (status && !document.hidden) command("input", input);
}

function received(text) {
  const message = JSON.parse(text);
  heard = performance.now();
  if (message.hello) {
    hello = message.hello;
    setText("robot", hello.robot);
    setText("train", hello.train);
    showCameras(hello.cameras);
    showControls(hello.controls, hello.columns, sendInput);
    return listModels();
  }
  const steady = ({ now, hz, delay, free, goal, recording, ...rest }) => JSON.stringify([rest, recording === null]);
  const changed = !status || steady(message) !== steady(status);
  status = message;
  showGoal(status.goal);
  sendInput(); // the robot drives only for as long as these answers come
  if (changed || heard - shown > REFRESH) showStatus();
}

function showTrouble(text) {
  $("trouble").hidden = !text;
  if ($("trouble").textContent !== text) $("trouble").replaceChildren(element("span", {}, text));
}

function showOffline() {
  status = null;
  document.body.dataset.mode = "offline";
  setText("who", WHO.offline);
  for (const id of ["rate", "delay", "free"]) setText(id, "–");
  for (const control of document.querySelectorAll("aside button, aside input")) control.disabled = true;
  $("clock").hidden = true;
  showTrouble("The link is down, so the robot has stopped. What was recorded is kept. If you restarted actpred drive, open its new address.");
}

function showStatus() {
  const { mode, watching, recording, totals, notice, loading } = status;
  shown = heard;
  const isRecording = recording !== null;
  document.body.dataset.mode = mode;
  document.body.classList.toggle("watching", watching);
  setText("who", watching ? (mode === "policy" ? "The policy is driving for another page" : "Another page is driving") : WHO[mode]);
  setText("rate", `${status.hz.toFixed(0)} Hz`);
  setText("delay", `${(1000 * status.delay).toFixed(0)} ms`);
  setText("free", `${(status.free / 1e9).toFixed(status.free < 1e10 ? 1 : 0)} GB`);
  setText("caption", status.caption);
  setText("totals", `${counted(totals.episodes, "episode")} · ${((totals.seconds + recording) / 60).toFixed(1)} min`);
  setText("model", loading ? "loading…" : status.model || "none loaded");
  setText("clock", `${mode === "stopped" ? "Paused" : "● Rec"} ${clock(recording)}`);
  setText("speed-text", `${Math.round(100 * status.speed)}%`);
  if (!$("speed").matches(":active")) $("speed").value = status.speed;
  if (document.activeElement !== $("instruction")) $("instruction").value = status.instruction;
  $("record").hidden = isRecording;
  $("keep").hidden = $("clock").hidden = !isRecording;
  const unusable = { start: loading, policy: !status.model, record: !hello.cameras.length, discard: !isRecording, instruction: isRecording, load: loading };
  for (const control of document.querySelectorAll("aside button, aside input")) control.disabled = watching || Boolean(unusable[control.id]);

  if (!hello.cameras.length) showTrouble(status.fault || "This robot has no camera. Add one to the robot file to see and to record.");
  else showTrouble(status.fault || (pictureAge() > SILENT ? "Waiting for a picture…" : ""));
  if (notice.number !== noticed && (noticed !== null || notice.bad)) notify(notice.text, notice.bad);
  noticed = notice.number;
  if (status.refusal) notify(status.refusal, true);
}

async function listModels() {
  const names = await request("models").catch(() => null);
  if (!names || `${names}` === listed) return;
  listed = `${names}`;
  $("models").replaceChildren(...names.map((name) => new Option(name, name)));
  $("chooser").hidden = !names.length;
  $("no-models").hidden = Boolean(names.length);
}

function show(view) {
  document.body.dataset.view = view;
  notify("");
  if (view === "drive") return closeReview();
  if (status && !status.watching) command("stop"); // nobody drives without seeing the picture
  openReview();
}

$("show-drive").onclick = () => show("drive");
$("show-review").onclick = () => show("review");
$("stop").onpointerdown = $("stop").onclick = () => command("stop");
$("start").onclick = () => command("start", { mode: "person" });
$("policy").onclick = () => command("start", { mode: "policy" });
$("speed").oninput = () => command("speed", { value: $("speed").valueAsNumber });
$("instruction").oninput = () => command("instruction", { text: $("instruction").value });
$("load").onclick = () => command("load", { model: $("models").value });
for (const verb of ["record", "keep", "discard", "drop"]) $(verb).onclick = () => command(verb);

// A second finger makes no click while the first is on the stick.
for (const button of document.querySelectorAll("aside button")) {
  button.onpointerup = (event) => event.isPrimary || button.click();
}

document.addEventListener("visibilitychange", () => document.hidden && command("leave"));
setInterval(() => status && performance.now() - heard > SILENT && showOffline(), 250);
setInterval(() => status?.mode === "stopped" && listModels(), 2000);
