"""Recording demonstrations as episodes."""

import os
import re
import shutil
import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from actpred.data.episodes import MAIN
from actpred.data.writer import EpisodeWriter, new_episode
from actpred.errors import ActpredError
from actpred.images import Picture, to_rgb
from actpred.utils.arrays import finite

MAX_WAITING = 64  # frames; beyond this `record` waits for the disk instead of dropping any


class DataRecorder:
    """Records demonstrations under `data_dir`, one folder per episode. Encoding runs in the background."""

    def __init__(
        self,
        data_dir: str | os.PathLike = "./data",
        action_dim: int | None = None,
        *,
        instruction: str | None = None,
        columns: Sequence[str] | None = None,
        kinds: Sequence[str] | None = None,
        bgr: bool = False,
    ):
        self.data_dir = Path(data_dir).expanduser().absolute()
        self.action_dim = action_dim or len(columns or kinds or ()) or None
        if columns and len(columns) != self.action_dim:
            raise ActpredError(f"{len(columns)} column names were given for action_dim={action_dim}")
        if kinds and (len(kinds) != self.action_dim or not set(kinds) <= {"speed", "position"}):
            raise ActpredError(f'kinds must be "speed" or "position" for each of the {self.action_dim} columns')
        self.instruction, self.columns, self.kinds, self.bgr = instruction, columns, kinds, bgr
        self._thread = ThreadPoolExecutor(1)  # joined at exit, so a forgotten flush() loses nothing
        self._waiting: deque[Future] = deque()
        self._writer: EpisodeWriter | None = None

    def record(
        self,
        image: Picture | Mapping[str, Picture],
        action: ArrayLike,
        state: ArrayLike | None = None,
        timestamp: float | None = None,
        *,
        by_policy: bool = False,
    ) -> None:
        """Add one step: what the camera saw (several as {name: image}) and the action taken on seeing it."""
        now = time.perf_counter() if timestamp is None else timestamp
        action = finite(action, (self.action_dim or np.size(action),), "the action")
        state = None if state is None else finite(state, (np.size(state),), "the state")
        images = image if isinstance(image, Mapping) else {MAIN: image}
        # A copy in the caller's own channel order is a plain memcpy; the thread reorders it.
        frames = {name: (to_rgb(one).copy(), isinstance(one, np.ndarray)) for name, one in images.items()}
        layout = sorted(frames), 0 if state is None else len(state)
        if self._writer is None:
            if not frames or not all(re.fullmatch(r"[\w.-]+", name) for name in frames):
                raise ActpredError(f"camera names may hold letters, digits, '_', '.' and '-': {layout[0]}")
            self._writer = EpisodeWriter(new_episode(self.data_dir), self.instruction, self.columns, self.kinds)
            self.action_dim, self._layout, self._began, self._count = len(action), layout, now, 0
        elif layout != self._layout:
            raise ActpredError(f"the episode has (cameras, state size) {self._layout}, this step {layout}")
        while self._waiting and (self._waiting[0].done() or len(self._waiting) >= MAX_WAITING):
            self._waiting[0].result()  # a failed write is raised here, and again until flush()
            self._waiting.popleft()
        job = self._writer, self._count, frames, action, state, now - self._began, by_policy
        self._waiting.append(self._thread.submit(self._write, *job))
        self._count += 1

    def _write(
        self,
        writer: EpisodeWriter,
        step: int,
        frames: dict[str, tuple[np.ndarray, bool]],
        action: np.ndarray,
        state: np.ndarray | None,
        timestamp: float,
        by_policy: bool,
    ) -> None:
        if step == writer.steps:  # after a failed step the later ones would close up the gap
            images = {name: to_rgb(pixels, self.bgr and raw) for name, (pixels, raw) in frames.items()}
            writer.append(images, action, state, timestamp, by_policy)

    def flush(self) -> Path | None:
        """End the episode and return its folder. The next `record` starts another."""
        writer, waiting, self._writer, self._waiting = self._writer, self._waiting, None, deque()
        for job in waiting:
            job.result()
        return writer.folder if writer else None

    def discard(self) -> None:
        """End the episode and delete it. Episodes that `flush` has ended are never touched."""
        writer, waiting, self._writer, self._waiting = self._writer, self._waiting, None, deque()
        wait(waiting)
        if writer:
            shutil.rmtree(writer.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()
