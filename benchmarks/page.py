"""How quick is the driving page? Three viewers in headless Chromium, while two 640x480 cameras are recorded."""

import argparse
import asyncio
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import aiohttp
import numpy as np
from PIL import Image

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
  if (first) strip.drawImage(picture, 0, -{BLOCK // 2}, 640, 480);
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


class Viewer:
    """A window, through the DevTools protocol. Playwright would copy every video frame to itself, on our cores."""

    def __init__(self, socket):
        self.socket = socket

    async def call(self, method, **params):
        await self.socket.send_json({"id": 1, "method": method, "params": params})
        while "id" not in (answer := await self.socket.receive_json()):
            pass
        return answer["result"]

    async def key(self, code, *events):
        for event in events:
            await self.call("Input.dispatchKeyEvent", type=event, code=code, key=code.removeprefix("Key"))

    async def read(self, name):
        return (await self.call("Runtime.evaluate", expression=name, returnByValue=True))["result"]["value"]


async def open_viewers(http, devtools: str, url: str, window: list[int]) -> list[Viewer]:
    browser, viewers = Viewer(await http.ws_connect(devtools)), []
    for _ in range(3):
        target = (await browser.call("Target.createTarget", url="about:blank", newWindow=True))["targetId"]
        viewers.append(viewer := Viewer(await http.ws_connect(f"{devtools.partition('/browser/')[0]}/page/{target}")))
        size = {"width": window[0], "height": window[1], "deviceScaleFactor": 1, "mobile": False}
        await viewer.call("Emulation.setDeviceMetricsOverride", **size)
        await viewer.call("Emulation.setFocusEmulationEnabled", enabled=True)
        await viewer.call("Page.enable")
        await viewer.call("Page.addScriptToEvaluateOnNewDocument", source=WATCH)
        await viewer.call("Page.navigate", url=url)
    return viewers


async def measure(served, devtools: str, options) -> None:
    random, loop = np.random.default_rng(0), served.station.loop
    async with aiohttp.ClientSession() as http:
        driver, *_ = viewers = await open_viewers(http, devtools, served.url, options.window)
        await asyncio.sleep(5)
        for code in "Enter", "KeyR":
            await driver.key(code, "keyDown", "keyUp")
        await asyncio.sleep(1)
        began, ticks, missed = time.time(), loop.ticks, loop.missed
        while time.time() < began + options.seconds:
            for event in "keyDown", "keyUp":
                await driver.key("KeyW", event)
                await asyncio.sleep(random.uniform(0.1, 0.2))
        ticks, missed, ended = loop.ticks - ticks, loop.missed - missed, time.time()
        if served.session.mode == "stopped":
            sys.exit(f"{served.session.notice['text']}, at a load average of {os.getloadavg()[0]:.1f}")
        keys, shown = await driver.read("keys"), [await viewer.read("shown") for viewer in viewers]
    print("key to command:", summary([sent - key for key, sent in zip(keys, CHANGED, strict=True)]))
    for frames_seen in shown:
        print("frame to screen:", summary([at - TAKEN[number] for number, at in frames_seen if began < at < ended]))
    print(f"{ticks} ticks, {missed} missed, and {served.station.recording.steps} recorded since the first key")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--window", type=int, nargs=2, default=[1280, 720], help="the width and height of each viewer")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        (file := Path(name, "robot.toml")).write_text('kind = "__main__:Car"')
        flags = ["--headless", "--remote-debugging-port=0", f"--user-data-dir={name}/profile", "--no-first-run"]
        flags += ["--no-startup-window", *QUIET]
        how = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | {"HOME": name}}
        if os.geteuid() == 0:  # root's Chromium would raise its own priority, which no user's can
            shutil.chown(name, "nobody")
            flags, how["user"] = [*flags, "--no-sandbox"], "nobody"
        # The viewers stand for other devices, so they get only the time that the robot's process leaves.
        with subprocess.Popen(["nice", "-n", "19", BROWSER, *flags], **how) as browser:
            try:
                devtools = next(line.split()[-1] for line in browser.stderr if "ws://" in line)
                with serve(str(file), data_dir=Path(name, "data")) as served:
                    asyncio.run(measure(served, devtools, options))
            finally:
                browser.terminate()


if __name__ == "__main__":
    main()
