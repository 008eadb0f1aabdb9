"""A task with a known answer: the action says where a dot is."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, "-m", "actpred"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
SMALL = {"image_size": 32, "attn_dim": 32}


def dot(x, y, width=48, height=36):
    rows, columns = np.mgrid[:height, :width]
    glow = np.exp(-((columns / width - x) ** 2 + (rows / height - y) ** 2) / 0.02)
    return (40 + glow[..., None] * [200, 120, 20]).astype(np.uint8)


def action_for(x, y):
    """A servo angle, a signed speed and a constant."""
    return [180 * x, 2 * y - 1, 7]


def write_episode(folder, frames, actions, name="{:04d}.png", first=0):
    (folder / "images").mkdir(parents=True)
    for step, frame in enumerate(frames, first):
        Image.fromarray(frame).save(folder / "images" / name.format(step))
    np.save(folder / "actions.npy", actions)
    return folder


def write_dots(root, episodes=4, steps=20, seed=0):
    random = np.random.default_rng(seed)
    for number in range(episodes):
        places = random.uniform(0.1, 0.9, (steps, 2))
        write_episode(root / f"episode_{number + 1:03d}", [dot(*p) for p in places], [action_for(*p) for p in places])
    return root


def shade(value):
    """A frame that shows its own number."""
    return np.full((24, 32, 3), value, np.uint8)


def shades(paths):
    return [round(np.asarray(Image.open(path)).mean()) for path in paths]


def python(code, **how):
    return subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True, text=True, **how)
