"""How quick is the driving page? Three viewers in headless Chromium, while two 640x480 cameras are recorded."""

import argparse
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from actpred.drive import session, station
from actpred.robot.base import Robot
from actpred.sources import Newest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from drive.serving import BROWSER, QUIET, serve  # noqa: E402

HZ, BITS, BLOCK = 30, 16, 16
TAKEN: dict[int, float] = {}  # when each frame of the first camera was made
CHANGED: list[float] = []  # when each change of the throttle reached the robot
# Reads each frame's number as it is drawn. The animation frame after a drawing is the one that shows it.
WATCH = f"""
window.shown = []; window.keys = [];
const now = (at = performance.now()) => (performance.timeOrigin + at) / 1000;
const note = (event) => event.code === "KeyW" && keys.push(now(event.timeStamp));
for (const type of ["keydown", "keyup"]) addEventListener(type, note);
const draw = ImageBitmapRenderingContext.prototype.transferFromImageBitmap;
const strip = new OffscreenCanvas({BITS * BLOCK}, 1).getContext("2d", {{ willReadFrequently: true }});
ImageBitmapRenderingContext.prototype.transferFromImageBitmap = function (picture) {{
  const first = this.canvas === document.querySelector("#cameras canvas");
  if (first) strip.drawImage(picture, 0, -{BLOCK // 2});
  draw.call(this, picture);
  if (!first) return;
  const row = strip.getImageData(0, 0, {BITS * BLOCK}, 1).data;
  let number = 0;
  for (let bit = 0; bit < {BITS}; bit++) number |= (row[4 * {BLOCK} * (bit + 0.5)] > 127) << bit;
  requestAnimationFrame(() => setTimeout(() => shown.push([number, now()])));
}};
"""


def frames(taken: dict[int, float]) -> Iterator[np.ndarray]:
    """A scene with sensor noise, and the frame's number as a row of black and white squares."""
    random = np.random.default_rng(0)
    scene = np.asarray(Image.fromarray(random.integers(20, 235, (12, 16, 3), np.uint8)).resize((640, 480)))
    noisy = scene.clip(0, 245) + random.integers(0, 6, (7, 480, 640, 1), np.uint8)
    for number in itertools.count():
        time.sleep(1 / HZ - time.time() % (1 / HZ))
        taken[number], frame = time.time(), noisy[number % len(noisy)].copy()
        frame[:BLOCK, : BITS * BLOCK] = 255 * (number >> np.arange(BITS) & 1).repeat(BLOCK)[:, None]
        yield frame


class Car(Robot):
    columns, kinds, low, high, rate = ["steer", "throttle"], ["speed", "speed"], -1, 1, HZ
    throttle = 0.0

    def __init__(self) -> None:
        self.cameras = {"main": Newest(frames(TAKEN), 0.2 / HZ), "rear": Newest(frames({}), 0.2 / HZ)}

    def send(self, action: np.ndarray) -> None:
        if action[1] != self.throttle:
            CHANGED.append(time.time())
        self.throttle = action[1]


def summary(seconds: list[float]) -> str:
    return "p50 {:.0f} ms, p95 {:.0f} ms".format(*1000 * np.percentile(seconds, [50, 95])) + f", of {len(seconds)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    seconds, random = parser.parse_args().seconds, np.random.default_rng(0)
    session.SILENCE = station.LATE = 10  # so that a stall shows in the figures, and does not end the run
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        (file := Path(name, "robot.toml")).write_text('kind = "__main__:Car"')
        browser = playwright.chromium.launch(executable_path=BROWSER, args=QUIET)
        with serve(str(file), data_dir=Path(name, "data")) as served:
            pages = [browser.new_page(viewport={"width": 800, "height": 360}) for _ in range(3)]
            for page in pages:
                page.add_init_script(WATCH)
                page.goto(served.url)
            time.sleep(3)
            for key in "Enter", "r":
                pages[0].keyboard.press(key)
            time.sleep(1)
            loop, began = served.station.loop, time.time()
            ticks, missed = loop.ticks, loop.missed
            while time.time() < began + seconds:
                for act in pages[0].keyboard.down, pages[0].keyboard.up:
                    act("w")
                    time.sleep(random.uniform(0.1, 0.2))
            ticks, missed, ended = loop.ticks - ticks, loop.missed - missed, time.time()
            if served.session.mode == "stopped":
                sys.exit(f"{served.session.notice['text']}, at a load average of {os.getloadavg()[0]:.1f}")
            keys, shown = pages[0].evaluate("keys"), [pair for page in pages for pair in page.evaluate("shown")]
    print("key to command:", summary([sent - key for key, sent in zip(keys, CHANGED, strict=True)]))
    print("frame to screen:", summary([at - TAKEN[number] for number, at in shown if began < at < ended]))
    print(f"{ticks} ticks, {missed} missed; load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
