// The keyboard, the on-screen stick, gait buttons, sliders and a gamepad, read as one input.

import { $, element } from "./page.js";

const MOVES = { ArrowLeft: [-1, 0], KeyA: [-1, 0], ArrowRight: [1, 0], KeyD: [1, 0], ArrowUp: [0, 1], KeyW: [0, 1], ArrowDown: [0, -1], KeyS: [0, -1] };
const KEYS = { Space: "stop", Escape: "stop", Enter: "start", KeyP: "policy", KeyR: "record", KeyK: "keep", KeyX: "discard", KeyZ: "drop" };
const PAD = { 0: "record keep", 1: "stop", 2: "discard", 3: "policy", 8: "drop", 9: "start" };
const HINTS = {
  stick: "Drag the stick, or use the arrow keys or a gamepad.",
  gaits: "Hold a gait, or steer with the stick or the arrow keys.",
  sliders: "Drag a slider, or pick one with its number and use ← →.",
  leader: "Move the leader arm, and the robot follows.",
};
const DEAD_ZONE = 0.12;
const LINGER = 150; // ms for which a slider counts as touched after it last moved
const NUDGE = 0.015; // of a slider's range, for each status while a key is held

const keys = new Set();
let stick = [0, 0];
let pad = [0, 0];
let padButtons = [];
let heldGait = null;
let gaits = [];
let sliders = [];
let chosen = 0;
let changed = () => {};

const clamp = (value) => Math.max(-1, Math.min(1, value));
const digit = (code) => (/^Digit[1-9]$/.test(code) ? Number(code[5]) - 1 : -1);

/** Press the first of these buttons that is on offer. */
function press(ids) {
  ids.split(" ").map($).find((button) => !button.hidden && !button.disabled)?.click();
}

function axes() {
  const pushes = [stick, pad, ...[...keys].map((code) => MOVES[code] ?? [0, 0])];
  return [0, 1].map((axis) => clamp(pushes.reduce((sum, push) => sum + push[axis], 0)));
}

/** What the person is doing now. */
export function readInput() {
  const [x, y] = axes();
  const gait = heldGait ?? gaits[[...keys].map(digit).find((number) => number >= 0)] ?? null;
  $("knob").style.setProperty("--x", x / Math.max(1, Math.hypot(x, y)));
  $("knob").style.setProperty("--y", y / Math.max(1, Math.hypot(x, y)));
  [...$("gaits").children].forEach((button, n) => button.classList.toggle("held", gaits[n] === gait));
  if (!sliders.length) return { x, y, gait };
  const touched = sliders.filter((slider) => slider.held || performance.now() < slider.until);
  return { targets: Object.fromEntries(touched.map((slider) => [slider.column, slider.input.valueAsNumber])) };
}

/** Move the sliders that nobody is touching to where the robot is going. */
export function showGoal(goal) {
  const [push] = axes();
  for (const slider of sliders) {
    const { input, column } = slider;
    if (push && column === chosen && !input.disabled) {
      input.valueAsNumber += push * NUDGE * (input.max - input.min);
      slider.until = performance.now() + LINGER;
    }
    if (!slider.held && performance.now() >= slider.until && goal[column] !== null) input.value = goal[column];
    slider.output.value = input.valueAsNumber.toFixed(input.max - input.min > 10 ? 0 : 2);
    input.parentElement.classList.toggle("chosen", column === chosen);
  }
}

function holdable(target, down, up) {
  target.onpointerdown = down;
  target.onpointerup = target.onpointercancel = target.onlostpointercapture = () => {
    up();
    changed();
  };
  target.oncontextmenu = (event) => event.preventDefault();
}

function makeSlider(name, column, { kind, low, high }) {
  const input = element("input", { type: "range", min: low[column], max: high[column], step: "any", disabled: kind === "leader" });
  const slider = { input, column, output: element("output"), held: false, until: 0 };
  holdable(input, () => ([slider.held, chosen] = [true, column]), () => (slider.held = false));
  input.oninput = () => {
    slider.until = performance.now() + LINGER;
    changed();
  };
  $("sliders").append(element("label", { className: "range" }, element("span", {}, name.replace(/\.pos$/, "")), input, slider.output));
  return slider;
}

function makeGait(name, number) {
  const button = element("button", {}, name, number < 9 ? element("kbd", {}, `${number + 1}`) : "");
  const down = (event) => {
    button.setPointerCapture(event.pointerId);
    heldGait = name;
    changed();
  };
  holdable(button, down, () => (heldGait = null));
  return button;
}

/** Draw the controls that fit the robot. `onChange` is called whenever the input changes. */
export function showControls(controls, columns, onChange) {
  changed = onChange;
  gaits = controls.gaits ?? [];
  $("gaits").replaceChildren(...gaits.map(makeGait));
  $("sliders").replaceChildren();
  sliders = controls.low ? columns.map((name, column) => makeSlider(name, column, controls)) : [];
  $("stick").hidden = !(controls.kind === "stick" || gaits.some((name) => /^(forward|back|left|right)/.test(name)));
  $("gaits").hidden = !gaits.length;
  $("sliders").hidden = !sliders.length;
  $("hint").textContent = HINTS[controls.kind];
}

function drag(event) {
  if (event.type === "pointerdown") $("stick").setPointerCapture(event.pointerId);
  if (!$("stick").hasPointerCapture(event.pointerId)) return;
  const box = $("stick").getBoundingClientRect();
  const reach = 0.35 * box.width;
  stick = [clamp((event.clientX - box.x - box.width / 2) / reach), clamp((box.y + box.height / 2 - event.clientY) / reach)];
  changed();
}

holdable($("stick"), drag, () => (stick = [0, 0]));
$("stick").onpointermove = drag;

addEventListener("keydown", (event) => {
  const typing = event.target.type === "text";
  if (typing && ["Enter", "Escape"].includes(event.code)) event.target.blur();
  if ((typing && event.code !== "Escape") || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = KEYS[event.code];
  if (document.body.dataset.view !== "drive" && action !== "stop") return;
  if (!action && !MOVES[event.code] && digit(event.code) < 0) return;
  event.preventDefault(); // or Space would also press the button that has the focus
  if (event.repeat) return;
  if (action) return press(action);
  keys.add(event.code);
  if (sliders[digit(event.code)]) chosen = digit(event.code);
  changed();
});

addEventListener("keyup", (event) => {
  if (event.code === "Space" && event.target.type !== "text") event.preventDefault();
  if (event.key === "Meta") keys.clear(); // macOS reports no other key as released while it is down
  keys.delete(event.code);
  changed();
});

addEventListener("blur", () => {
  keys.clear(); // their release would go to another window
  changed();
});

/** A gamepad has no events for its sticks and buttons, so it is polled. */
function pollPad() {
  const gamepad = [...(navigator.getGamepads?.() ?? [])].find(Boolean);
  const live = (value = 0) => (Math.abs(value) < DEAD_ZONE ? 0 : (value - Math.sign(value) * DEAD_ZONE) / (1 - DEAD_ZONE));
  const [before, pressedBefore] = [pad, padButtons];
  const { axes = [], buttons = [], mapping } = gamepad ?? {};
  // Other mappings may put a trigger, which rests at -1, on any later axis.
  const extra = mapping === "standard" ? live(buttons[7]?.value) - live(buttons[6]?.value) - live(axes[3]) : 0;
  pad = [live(axes[0]), clamp(extra || -live(axes[1])) + 0];
  padButtons = buttons.map((button) => button.pressed);
  padButtons.forEach((pressed, number) => {
    if (!pressed || pressedBefore[number]) return;
    if (PAD[number] && (document.body.dataset.view === "drive" || PAD[number] === "stop")) press(PAD[number]);
    if (sliders.length && (number === 4 || number === 5)) chosen = (chosen + (number === 5 ? 1 : sliders.length - 1)) % sliders.length;
  });
  if (`${pad}` !== `${before}`) changed();
}

setInterval(pollPad, 16);
