// The Review view: the list of episodes, the player, and edits.

import { drawCurves, stepAt } from "./curves.js";
import { $, counted, element, notify, request } from "./page.js";

let episode = null;
let playing = null; // the step at which playing began, and when
let listing = 0;

const pathOf = (name) => `episodes/${encodeURIComponent(name)}`;
const step = () => $("position").valueAsNumber;
const complain = (error) => notify(error.message, true);
const markChosen = () => [...$("episodes").children].forEach((item) => item.classList.toggle("chosen", item.title === episode?.name));

function describe({ steps, kept, rate, leftOut, byPolicy, error }) {
  const share = byPolicy.reduce((sum, [start, stop]) => sum + stop - start, 0) / steps;
  const length = kept < steps && !leftOut ? `${(kept / rate).toFixed(1)} of ${(steps / rate).toFixed(1)} s` : `${(steps / rate).toFixed(1)} s`;
  return error ? "unreadable" : [length, leftOut && "left out", share && `${Math.round(100 * share)}% policy`].filter(Boolean).join(" · ");
}

function listItem(summary) {
  const thumbnail = element("img", { loading: "lazy", alt: "", src: `${pathOf(summary.name)}/0/${summary.steps >> 1}` });
  const lines = [element("b", {}, summary.name), element("small", {}, describe(summary)), element("small", { className: "warned" })];
  const button = element("button", { onclick: () => choose(summary.name).catch(complain) }, thumbnail, element("div", {}, ...lines));
  return element("li", { title: summary.name, className: summary.kept ? "" : "out" }, button);
}

/** List the episodes, newest first, and then find their warnings one by one. */
async function list() {
  const summaries = (await request("episodes")).reverse();
  const items = summaries.map(listItem);
  const turn = ++listing;
  $("episodes").replaceChildren(...items);
  $("no-episodes").hidden = items.length > 0;
  const shown = summaries.find(({ name }) => name === episode?.name) ?? summaries[0];
  if (shown) await choose(shown.name).catch(complain);
  else $("player").hidden = true;
  for (const item of items) {
    if (turn !== listing) return;
    const warnings = await request(`${pathOf(item.title)}/warnings`).catch(() => []);
    item.querySelector(".warned").textContent = warnings.length ? counted(warnings.length, "warning") : "";
  }
}

async function choose(name) {
  pause();
  const at = name === episode?.name ? step() : 0;
  episode = await request(pathOf(name));
  markChosen();
  $("player").hidden = false;
  $("title").textContent = name;
  $("about").textContent = [episode.instruction, describe(episode)].filter(Boolean).join(" · ");
  $("frames").replaceChildren(...episode.cameras.map((camera) => element("img", { alt: `No frame from ${camera}` })));
  Object.assign($("position"), { max: episode.steps - 1, value: at });
  $("trim-start").disabled = $("trim-end").disabled = $("leave-out").disabled = episode.leftOut;
  $("restore").disabled = episode.kept === episode.steps;
  showStep();
  const fine = (text) => [element("li", { className: "fine" }, text)];
  $("warnings").replaceChildren(...fine("Looking for faults…"));
  const lines = await request(`${pathOf(name)}/warnings`).then(
    (found) => (found.length ? found.map((text) => element("li", {}, text)) : fine("No faults found.")),
    (error) => fine(error.message),
  );
  if (episode?.name === name) $("warnings").replaceChildren(...lines);
}

function showStep() {
  [...$("frames").children].forEach((image, camera) => {
    if (!playing || image.complete) image.src = `${pathOf(episode.name)}/${camera}/${step()}`;
  });
  $("time").value = `${(step() / episode.rate).toFixed(1)} s · step ${step()}`;
  drawCurves($("curves"), episode, step());
}

function pause() {
  playing = null;
  $("play").textContent = "Play";
}

function advance() {
  if (!playing) return;
  const before = step();
  $("position").value = playing.from + Math.floor(((performance.now() - playing.at) / 1000) * episode.rate);
  if (step() === episode.steps - 1) pause();
  if (step() !== before) showStep();
  requestAnimationFrame(advance);
}

function seek(to) {
  pause();
  $("position").value = to;
  showStep();
}

const edit = (fields) => request(pathOf(episode.name), fields).then(list).catch(complain);

$("play").onclick = () => {
  if (playing) return pause();
  playing = { from: step() === episode.steps - 1 ? 0 : step(), at: performance.now() };
  $("play").textContent = "Pause";
  advance();
};
$("position").oninput = () => seek(step());
$("curves").onclick = (event) => seek(stepAt($("curves"), episode, event.offsetX));
$("trim-start").onclick = () => edit({ do: "trim", start: step(), stop: episode.steps });
$("trim-end").onclick = () => edit({ do: "trim", start: 0, stop: step() + 1 });
$("leave-out").onclick = () => edit({ do: "leave-out" });
$("restore").onclick = () => edit({ do: "restore" });
addEventListener("resize", () => episode && showStep());

export function openReview() {
  episode = null;
  list().catch(complain);
}

export function closeReview() {
  listing++;
  pause();
}
