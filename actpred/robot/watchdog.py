"""A separate process that stops the robot when ours is killed or hangs. A PCA9685 would repeat its last pulse."""

import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from actpred.errors import ActpredError
from actpred.robot.signals import ending_signals


class Watchdog:
    """Calls `failsafe` in a process of its own once it has gone unfed. `output` becomes its standard output."""

    def __init__(self, failsafe: Callable[[list[float]], object], output: Any = None):
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        self._process: Any = process
        self._due = float("inf")
        assert process.stdin and process.stderr
        process.stdin.write(pickle.dumps(failsafe))
        said = "no reason"
        for line in process.stderr:
            if (said := line.decode(errors="replace").strip()) == "ready":
                return
        self.close()
        raise ActpredError(f"the watchdog process did not start ({said})")

    def feed(self, stop: list[float], seconds: float) -> None:
        """Have `stop` sent unless this is called again within `seconds`."""
        if time.monotonic() > self._due:
            raise ActpredError("the loop hung, so the watchdog stopped the robot; close other programs")
        self._due = time.monotonic() + seconds
        try:
            self._tell(stop, seconds)
        except OSError:
            raise ActpredError("the watchdog process has ended; start again") from None

    def rest(self) -> None:
        """The robot has stopped, so silence is in order."""
        self._due = float("inf")
        with suppress(OSError):
            self._tell(None, None)

    def close(self) -> None:
        """End the process. If it is not resting, it first stops the robot."""
        with self._process:
            self._process.stdin.close()

    def _tell(self, stop: list[float] | None, seconds: float | None) -> None:
        self._process.stdin.write(json.dumps([stop, seconds]).encode() + b"\n")


def _watch() -> None:
    for number in ending_signals():
        signal.signal(number, signal.SIG_IGN)
    failsafe, lines = pickle.load(sys.stdin.buffer), queue.SimpleQueue[bytes]()

    def listen() -> None:
        for line in sys.stdin.buffer:
            lines.put(line)
        lines.put(b"")

    threading.Thread(target=listen).start()
    print("ready", file=sys.stderr, flush=True)
    stop, seconds, line = None, None, None
    while line != b"":
        try:
            line = lines.get(timeout=seconds)
        except queue.Empty:
            line = None
        if line:
            stop, seconds = json.loads(line)
            continue
        for _ in range(20 if stop else 0):  # a loose wire may make contact again
            with suppress(OSError, ActpredError):
                failsafe(stop)
                break
            time.sleep(0.05)
        stop, seconds = None, None


if __name__ == "__main__":
    _watch()
