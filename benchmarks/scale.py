"""Time per epoch and private memory as the data grows. Needs Linux, 3 GB of disk and about four minutes."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import write_episodes

from actpred import checkpoint

STEPS = 500


def grow(data: Path, sample: Path, episodes: int) -> None:
    """Links to the same frames, which are decoded and cached as if they were all different."""
    for number in range(len(list(data.glob("*"))), episodes):
        (folder := data / f"episode_{number:04d}" / "images").mkdir(parents=True)
        for path in sample.iterdir():
            os.link(path, folder / path.name)
        np.save(folder.parent / "actions.npy", np.random.default_rng(number).normal(size=(STEPS, 18)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sample = write_episodes(folder / "sample", 1, STEPS, 160, 120) / "episode_000" / "images"
        print("| Frames | Epoch | Whole command | Private memory |\n|---|---|---|---|")
        for frames in 20_000, 200_000:
            grow(folder / "data", sample, frames // STEPS)
            command, peak = [sys.executable, "-m", "actpred", "train", "--epochs", "1"], 0
            began, environment = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": scratch}
            process = subprocess.Popen(command, cwd=folder, env=environment, stdout=sys.stderr)
            while process.poll() is None:
                private = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = max(peak, int(private[1]) if private else 0)
                time.sleep(0.05)
            whole = time.perf_counter() - began
            epoch = checkpoint.read(folder / "checkpoints" / "best_inference.pt")[0].training["curves"][0]["seconds"]
            print(f"| {frames:,} | {epoch:.1f} s | {whole:.0f} s | {peak / 1024:.0f} MiB |", flush=True)
