"""The time and the peak memory of each command, on small and large recordings. Needs Linux and pyarrow."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import parquet

from actpred.images import jpeg

STEPS, FPS = 300, 30  # of a LeRobot episode


def pictures(width: int, height: int) -> list[np.ndarray]:
    """A smooth scene with sensor noise, panning."""
    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(20, 235, (12, 16, 3), np.uint8))
    scene = np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR))
    return [np.roll(scene, 3 * n, 1) + random.integers(0, 10, (height, width, 1), np.uint8) for n in range(32)]


def tub(root: Path, frames: int) -> Path:
    """A tub of 160x120 frames, with the same records in log.csv."""
    (root / "images").mkdir(parents=True)
    files, records, rows = list(map(jpeg, pictures(160, 120))), [], ["image,time_ms,steer,throttle"]
    for n in range(frames):
        (root / "images" / f"{n}.jpg").write_bytes(files[n % 32])
        clock, steer = 50 * n + 5000 * (n // 1000), float(np.sin(n / 9))
        record = {"_index": n, "_timestamp_ms": clock, "cam/image_array": f"{n}.jpg", "user/angle": steer}
        records.append(json.dumps(record | {"user/throttle": 0.5}))
        rows.append(f"images/{n}.jpg,{clock},{steer},0.5")
    paths = [f"catalog_{n}.catalog" for n in range(frames // 1000)]
    for n, name in enumerate(paths):
        (root / name).write_text("\n".join(records[1000 * n : 1000 * (n + 1)]))
    (root / "manifest.json").write_text("[]\n[]\n{}\n{}\n" + json.dumps({"paths": paths, "deleted_indexes": []}))
    (root / "log.csv").write_text("\n".join(rows) + "\n")
    return root


def lerobot(root: Path, frames: int) -> Path:
    """A v2.1 data set with two 640x480 H.264 cameras."""
    (root / "meta").mkdir(parents=True)
    with av.open(root / "video.mp4", "w") as container:
        stream = container.add_stream(
            "libx264", FPS, {"preset": "veryfast", "g": "2", "crf": "30"}, width=640, height=480
        )
        scenes = pictures(640, 480)
        for n in range(STEPS):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scenes[n % 32], "rgb24")))
        container.mux(stream.encode())
    for n in range(frames // STEPS):
        actions = np.sin(np.arange(STEPS)[:, None] / 20 + np.arange(6) + n)
        rows = {"action": actions.tolist(), "state": np.r_[actions[:1], actions[:-1]].tolist()}
        parquet.write_table(pa.table(rows), root / f"{n}.parquet")
        for camera in "top", "wrist":
            os.link(root / "video.mp4", root / f"{camera}{n}.mp4")
    features = {"action": {"dtype": "float32"}, "top": {"dtype": "video"}, "wrist": {"dtype": "video"}}
    features["state"] = features["action"]
    info = {"codebase_version": "v2.1", "fps": FPS, "features": features}
    info |= {"data_path": "{episode_index}.parquet", "video_path": "{video_key}{episode_index}.mp4"}
    (root / "meta/info.json").write_text(json.dumps(info))
    episodes = (json.dumps({"episode_index": n, "length": STEPS}) for n in range(frames // STEPS))
    (root / "meta/episodes.jsonl").write_text("\n".join(episodes))
    return root


def cost(folder: Path, command: str) -> str:
    """A process reports its own peak, because a child's resource usage includes its parent's memory."""
    code = "import sys; from actpred.cli.main import main; assert not main(sys.argv[1:]); "
    code += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    words, began = [sys.executable, "-c", code, *command.split()], time.perf_counter()
    output = subprocess.check_output(words, cwd=folder, env=os.environ | {"XDG_CACHE_HOME": str(folder)})
    return f"{time.perf_counter() - began:.1f} s, {int(output.split()[-1]) / 1024:,.0f} MiB"


def measure(folder: Path, kind: str, frames: int) -> None:
    (lerobot if kind == "lerobot" else tub)(folder / "source", frames)
    commands = [f"import source{'/log.csv' * (kind == 'csv')} --output data", "inspect data"]
    if kind != "csv":  # whose episodes are the tub's
        model = "--model checkpoints/best_inference.pt"
        commands += ["train --epochs 1", f"eval {model} --data-dir data", f"export {model}", "edit data --trim-idle"]
    for command in commands:
        print(f"| {kind} | {frames:,} | {command.split()[0]} | {cost(folder, command)} |", flush=True)
    if kind != "csv":
        shutil.copytree(folder / "data" / "episode_001", folder / "data" / "episode_new")
        print(f"| {kind} | {frames:,} | train, with one more episode | {cost(folder, 'train --epochs 1')} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["tub", "csv", "lerobot"])
    parser.add_argument("frames", type=int, nargs="+", help="108000 is an hour of the arm, and takes 20 GB of disk")
    options = parser.parse_args()
    for frames in options.frames:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), options.kind, frames)
