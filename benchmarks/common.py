"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from actpred.policies import checkpoint


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def epoch_seconds(model: Path) -> float:
    """The mean of the run that wrote this model, validation included."""
    return statistics.mean(epoch["seconds"] for epoch in checkpoint.read(model)[0].training["curves"])


def interleaved(measures: dict[Any, Callable[[], float]], rounds: int) -> dict[Any, float]:
    """The median of each. They take turns, so a slow spell of the machine falls on all alike."""
    results = [[measure() for measure in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, np.median(results, 0).tolist(), strict=True))


def scene(width: int, height: int, seed: int) -> np.ndarray:
    """Smooth shapes with sensor noise."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(20, 235, (12, 16, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR))
    return smooth + random.integers(0, 10, (height, width, 1), np.uint8)


def write_episodes(root: Path, episodes: int, steps: int, width: int, height: int) -> Path:
    random = np.random.default_rng(0)
    pictures = [Image.fromarray(scene(width, height, seed)) for seed in range(32)]
    for number in range(episodes):
        (folder := root / f"episode_{number:03d}" / "images").mkdir(parents=True)
        for step in range(steps):
            pictures[(number + step) % 32].save(folder / f"{step:04d}.jpg", quality=85)
        np.save(folder.parent / "actions.npy", random.normal(size=(steps, 18)).astype(np.float32))
    return root
