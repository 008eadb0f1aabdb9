"""A simulated robot: a built-in one, or any Gymnasium environment with continuous actions."""

import threading
from typing import Any

import numpy as np

from actpred.bot4cj import script
from actpred.errors import ActpredError
from actpred.robot.base import Robot


class Simulator(Robot):
    """Time passes only while it is driven. When a scene ends, the next one starts."""

    def __init__(self, name: str, seed: int | None = None):
        from actpred.sim.environments import make  # Gymnasium is slow to import

        try:
            self.env = make(name)
        except ActpredError as error:
            raise ActpredError(str(error).replace("--env ", "sim:", 1)) from None
        space, inner = self.env.action_space, self.env.unwrapped
        self.low, self.high = low, high = space.low.ravel(), space.high.ravel()
        self.columns = getattr(inner, "columns", [f"a{n}" for n in range(len(low))])
        speeds = (low <= 0) & (high > 0) & (high <= 1)
        self.kinds = getattr(inner, "column_kinds", np.where(speeds, "speed", "position").tolist())
        self.rest = script.STANDING if self.columns == script.COLUMNS else np.nan_to_num((low + high) / 2)
        self.rate, self.cameras = self.env.metadata.get("render_fps"), {"main": _View(self)}
        self._seed, self._lock, self._reward = seed, threading.Lock(), 0.0

    def open(self) -> None:
        """Start the first scene."""
        self._start(self._seed)

    def _start(self, seed: int | None) -> None:
        self._observation, info = self.env.reset(seed=seed)
        self.frame, self.instruction = self.env.render(), info.get("instruction")

    def read(self) -> Any:
        """The observation, if it is a vector."""
        return self._observation if np.ndim(self._observation) == 1 else None

    def send(self, action: np.ndarray) -> None:
        """Take one step."""
        with self._lock:
            self._observation, reward, ended, cut_off, _ = self.env.step(action.reshape(self.env.action_space.shape))
            self.frame, self._reward = self.env.render(), self._reward + float(reward)
            if ended or cut_off:
                self._start(None)
                self.scene += 1

    def describe(self) -> str:
        """The score so far, and the scene's instruction."""
        return f"scene {self.scene + 1}, score {self._reward:.4g}" + (
            f": {self.instruction}" if self.instruction else ""
        )

    def close(self) -> None:
        """End the simulation."""
        self.env.close()


class _View:
    live = False  # a rendered picture has no noise, so it may well stand still

    def __init__(self, simulator: Simulator):
        self._simulator = simulator

    def __call__(self) -> np.ndarray:
        return self._simulator.frame
