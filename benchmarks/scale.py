"""Time per epoch and private memory as the data grows. Needs Linux, 3 GB of disk and about ten minutes."""

import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import epoch_seconds, interleaved, write_episodes

from actpred.train import train

STEPS, SIZES = 500, (20_000, 200_000)


def linked(data: Path, sample: Path, frames: int) -> None:
    """Links to the same frames, which are decoded and cached as if they were all different."""
    for number in range(frames // STEPS):
        (folder := data / f"episode_{number:04d}" / "images").mkdir(parents=True)
        for path in sample.iterdir():
            os.link(path, folder / path.name)
        np.save(folder.parent / "actions.npy", np.random.default_rng(number).normal(size=(STEPS, 18)))


def whole_command(folder: Path) -> str:
    began, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "actpred", "train", "--epochs", "1"]
    process = subprocess.Popen(command, cwd=folder, stdout=sys.stderr)
    while process.poll() is None:
        private = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(private[1]) if private else 0)
        time.sleep(0.05)
    return f"{time.perf_counter() - began:.0f} s | {peak / 1024:.0f} MiB"


def epoch(folder: Path, frames: int) -> float:
    """The smaller set runs more epochs, so that both are timed for equally long."""
    best = train(data_dir=folder / "data", checkpoint_dir=folder / "timed", epochs=max(SIZES) // frames)
    return epoch_seconds(best)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        sample = write_episodes(Path(scratch, "sample"), 1, STEPS, 160, 120) / "episode_000" / "images"
        folders = {frames: Path(scratch, str(frames)) for frames in SIZES}
        for frames, folder in folders.items():
            linked(folder / "data", sample, frames)
        whole = {frames: whole_command(folder) for frames, folder in folders.items()}
        epochs = interleaved({frames: partial(epoch, folder, frames) for frames, folder in folders.items()}, 3)
        print("| Frames | Epoch | Per frame | Whole command | Private memory |\n|---|---|---|---|---|")
        for frames, took in epochs.items():
            print(f"| {frames:,} | {took:.2f} s | {1000 * took / frames:.3f} ms | {whole[frames]} |")
