// Live pictures. The next ones are asked for only once these are drawn, so they never queue up.

import { $, connect, element } from "./page.js";

const SMALL = 360; // pixels on the screen, up to which a half-size picture looks the same
const WATCHERS_WAIT = 40; // ms, which leaves the robot's processor and the Wi-Fi to the page that drives

let canvases = [];
let drawn = performance.now();
let send;

export const pictureAge = () => performance.now() - drawn;

const shownWidth = (canvas) => Math.min(canvas.clientWidth, (canvas.clientHeight * canvas.width) / canvas.height);

function askNext() {
  if (document.hidden || document.body.dataset.view !== "drive") {
    drawn = performance.now();
    setTimeout(askNext, 200);
  } else send(shownWidth(canvases[0]) * devicePixelRatio <= SMALL ? "small" : "large");
}

async function draw(data) {
  const number = new Uint8Array(data)[0];
  const picture = await createImageBitmap(new Blob([data.slice(1)]));
  const canvas = canvases[number];
  if (canvas.width !== picture.width || canvas.height !== picture.height) {
    Object.assign(canvas, { width: picture.width, height: picture.height });
  }
  canvas.getContext("bitmaprenderer", { alpha: false }).transferFromImageBitmap(picture);
  drawn = performance.now();
  if (number < canvases.length - 1) return;
  if (document.body.classList.contains("watching")) setTimeout(askNext, WATCHERS_WAIT);
  else askNext();
}

export function showCameras(names) {
  canvases = names.map(() => element("canvas"));
  $("cameras").replaceChildren(...names.map((name, n) => element("figure", {}, canvases[n], element("figcaption", {}, name))));
  if (names.length) send ??= connect("video", { opened: askNext, received: draw });
}
