"""Turning overlapping chunks of predicted actions into one action per step."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from actpred.config import PolicyConfig
from actpred.errors import ActpredError

MODES = ("chunk", "steps", "ensemble")
LONG_STRIDE = 12  # steps; a chunk that is followed for so long is no worse for starting one step late


class ChunkScheduler:
    """Predicts every `stride` steps, and follows the newest chunk or, given `decay`, a mean of all."""

    def __init__(self, length: int = 1, stride: int = 1, decay: float | None = None):
        if not 1 <= stride <= length:
            raise ActpredError(f"--stride must be from 1 to the model's chunk of {length} actions")
        self.length, self.stride, self.decay = length, stride, decay
        self._thread = ThreadPoolExecutor(1)
        self.reset()

    @classmethod
    def choose(
        cls, config: PolicyConfig, mode: str | None, stride: int | None, decay: float | None
    ) -> "ChunkScheduler":
        """What is not given is as the model was configured."""
        mode = mode or ("ensemble" if config.use_temporal_ensembling else "steps")
        if mode not in MODES:
            raise ActpredError(f"--execution must be one of {', '.join(MODES)}, not {mode!r}")
        if (mode == "chunk" and stride is not None) or (mode != "ensemble" and decay is not None):
            raise ActpredError(f"--execution {mode} takes no {'--stride' if decay is None else '--ensemble-coeff'}")
        if stride is None:
            stride = {"chunk": config.chunk, "steps": config.n_action_steps, "ensemble": 1}[mode]
        decay = config.temporal_ensembling_coeff if decay is None else decay
        return cls(config.chunk, stride, decay if mode == "ensemble" else None)

    def reset(self) -> None:
        """Forget every chunk."""
        self.step, self.asked, self.lead = 0, -self.length, 0
        self.chunks: list[tuple[int, np.ndarray]] = []  # (first step, actions), oldest first
        self.pending: Future | None = None

    def steps_to_spare(self) -> int:
        """How many steps, from this one on, are sure to need no prediction."""
        return 0 if self.pending else self.asked + min(self.stride, self.length - self.lead) - self.step

    def next(self, predict: Callable[[], np.ndarray], patience: float | None = None) -> np.ndarray:
        """This step's action. With `patience`, a prediction that takes more seconds finishes in the background
        while older chunks carry on; the steps that passed meanwhile are skipped in it."""
        self.chunks = [(first, chunk) for first, chunk in self.chunks if first + self.length > self.step]
        if patience is None or self.length == 1:
            if self.step - self.asked >= self.stride:
                self.chunks.append((self.step, predict()))
                self.asked = self.step
        else:
            self._overlap(predict, patience)
        actions = [chunk[self.step - first] for first, chunk in self.chunks]
        self.step += 1
        if self.decay is None or len(actions) == 1:
            return actions[-1].copy()
        weights = np.exp(-self.decay * np.arange(len(actions)))
        return np.average(actions, 0, weights).astype(np.float32)

    def _overlap(self, predict: Callable[[], np.ndarray], patience: float) -> None:
        def timed() -> tuple[np.ndarray, float]:
            began = time.perf_counter()
            return predict(), time.perf_counter() - began

        if not self.pending and self.steps_to_spare() <= 0:
            self.pending, self.asked = self._thread.submit(timed), self.step
        unhurried = self.stride >= LONG_STRIDE and self.asked == self.step
        if self.pending and wait([self.pending], (0 if unhurried else patience) if self.chunks else None).done:
            (chunk, seconds), self.pending = self.pending.result(), None
            self.chunks.append((self.asked, chunk))
            # Ask this many steps before the chunk runs out. A step lasts at least two waits.
            self.lead = 0 if seconds < patience else min(self.length - 1, math.ceil(seconds / (2 * patience)) + 1)
