"""Commands as lines of text, for a program of the user's: JSON, or the rows of a bot4cj script."""

import json
import os
import stat
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from actpred.bot4cj import script
from actpred.errors import ActpredError
from actpred.metadata import ModelMetadata
from actpred.robot.base import Robot
from actpred.utils.arrays import plain, spaced

FIRST_READ, STALLED = 3.0, 0.8  # seconds for which the first line, and any later one, may lie unread
ROOM = 12_000  # bytes that fit in any pipe


def _json_line(action: ArrayLike) -> str:
    return json.dumps({"action": plain(np.asarray(action, np.float32))})


def _print_stop(stop: list[float]) -> None:
    print(_json_line(stop), flush=True)


def _unread(pipe: IO[str]) -> int:
    """Bytes that wait in a pipe. Windows cannot say."""
    if sys.platform == "win32":
        return 0
    import fcntl
    import termios

    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


class JsonPipe(Robot):
    """Writes {"action": [...]} to standard output, or to `command`, which then runs where Ctrl-C cannot reach it."""

    folder = Path()  # where the command runs
    state: Callable[[], ArrayLike] | None = None

    def __init__(self, command: str | None = None, kinds: list | None = None):
        self._command, self.kinds = command, kinds or self.kinds
        self._reader: Any = None
        self._lines: deque[tuple[int, float]] = deque()  # where each unread line ends, and when it was written
        self._written, self._is_pipe, self._patience = 0, False, FIRST_READ

    def open(self) -> None:
        """Start the reader, if there is one to start."""
        if self._command:
            self._reader = subprocess.Popen(
                self._command, shell=True, cwd=self.folder, stdin=subprocess.PIPE, text=True, start_new_session=True
            )
        self.output = self._reader.stdin if self._reader else sys.stdout
        with suppress(OSError):  # standard output may be no file at all
            self._is_pipe = stat.S_ISFIFO(os.fstat(self.output.fileno()).st_mode)
        self.failsafe = _print_stop if self._is_pipe else None

    def read(self) -> ArrayLike | None:
        """The next state of --state-source."""
        return self.state() if self.state else None

    def send(self, action: np.ndarray) -> None:
        """Write one line."""
        self._write(_json_line(action))

    def _write(self, line: str) -> None:
        """A pipe would take minutes of commands in silence, and hand them over in a burst."""
        try:
            print(line + "\n", end="", file=self.output, flush=True)
        except BrokenPipeError:
            if self._reader:
                raise ActpredError(f"{self._command} has ended; it must read to the end of its input") from None
            raise
        if not self._is_pipe:
            return
        self._written += len(line) + 1
        self._lines.append((self._written, time.monotonic()))
        while self._backlog() > ROOM:  # a full pipe would block for ever
            time.sleep(0.001)

    def _backlog(self) -> int:
        unread = _unread(self.output)
        while self._lines and self._lines[0][0] <= self._written - unread:
            self._lines.popleft()
            self._patience = STALLED
        if self._lines and time.monotonic() - self._lines[0][1] > self._patience:
            self._is_pipe = False  # the stop command must still be written
            raise ActpredError(f"the program that reads the actions has left one unread for {self._patience:g} s")
        return unread

    def close(self) -> None:
        """Give the reader the end of its input, and a moment to act on the last line."""
        if self._reader:
            with suppress(subprocess.TimeoutExpired):
                self._reader.communicate(timeout=FIRST_READ)


class ScriptPipe(JsonPipe):
    """Writes an @Action block to standard output. Its header leaves out the servos that are not driven."""

    rate = 20

    def __init__(self, metadata: ModelMetadata):
        super().__init__()
        self.columns, width = metadata.columns, len(script.HEADER)
        if len(self.columns) < width or (metadata.training["named"] and self.columns[:width] != script.HEADER):
            raise ActpredError(f"--format mt needs a model of bot4cj's columns, not of {', '.join(self.columns)}")
        spare = len(self.columns) - width
        self.kinds, self.rest = script.KINDS[:width] + ["position"] * spare, np.pad(script.STANDING[:width], (0, spare))
        self._shown: np.ndarray | None = None

    def open(self) -> None:
        """A script is played only once it is whole, so it needs no failsafe."""
        super().open()
        self.failsafe = None

    def send_only(self, action: np.ndarray, driven: np.ndarray) -> None:
        """Write one row."""
        if self._shown is None:
            self._shown = np.flatnonzero(driven[: len(script.HEADER)])
            self._write(f"@Action\n{' '.join(script.HEADER[i] for i in self._shown)};")
        self._write(f"{spaced(action[self._shown])};")

    def close(self) -> None:
        """End the block."""
        if self._shown is not None:
            self._write("@")
