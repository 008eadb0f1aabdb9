"""Which rows of a recording make up the window around a step. Training and evaluation share this arithmetic."""

import numpy as np
from numpy.typing import ArrayLike


def frame_rows(steps: ArrayLike, length: int, first: ArrayLike = 0) -> np.ndarray:
    """(..., length) rows that end at each step, oldest first. Before the episode's `first` row, that row repeats."""
    return np.maximum(np.add.outer(steps, np.arange(1 - length, 1)), np.expand_dims(first, -1))


def past_actions(actions: np.ndarray, steps: ArrayLike, length: int, first: ArrayLike = 0) -> np.ndarray:
    """(..., length, columns) actions before each step, oldest first. Before the episode they are zeros."""
    rows = np.add.outer(steps, np.arange(-length, 0))
    return actions[rows.clip(0)] * (rows >= np.expand_dims(first, -1))[..., None]
