"""Noticing that a part of the loop has failed: a call that hangs, a bad camera, a rate that is not kept."""

import queue
import threading
import time
import zlib
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

import numpy as np

from actpred.errors import ActpredError
from actpred.images import Picture, to_rgb
from actpred.sources import is_blank

START_UP = 10.0  # seconds that a camera or a model may take before the robot moves
ENOUGH = 30  # Hz; a faster loop may repeat frames and miss ticks
SLOW_CAMERA, SLOW_LOOP = 0.4, 0.5  # shares of the rate


class Deadline:
    """Makes calls in a thread that can be left behind, because broken hardware hangs more often than it fails."""

    def __init__(self, complaint: str):
        self._complaint, self._jobs = complaint, queue.SimpleQueue[Any]()
        self._last: Future | None = None
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        for work, result in iter(self._jobs.get, None):
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

    def call(self, work: Callable[[], Any], seconds: float) -> Any:
        """The result of `work`, unless it takes longer than `seconds`. The first call may take START_UP."""
        if self._last is None:
            seconds = max(seconds, START_UP)
        if self._last is None or wait([self._last], seconds).done:  # never two calls at once
            self._last = Future()
            self._jobs.put((work, self._last))
            if wait([self._last], seconds).done:
                return self._last.result()
        raise ActpredError(self._complaint.replace("{}", f"{seconds:g} s"))

    def close(self) -> None:
        """Let the thread end."""
        self._jobs.put(None)


class _Look(NamedTuple):
    seconds: float  # since the frame before
    covers: float  # seconds of the loop that this frame serves; 0 for a repeat
    lost: float  # seconds that the camera cost


class CameraMonitor:
    """Raises once a camera is covered, frozen or slow. A still scene differs from a frozen one by its noise."""

    def __init__(self, name: str, stale_after: float):
        self.name, self.stale_after = name, stale_after
        self._looks: deque[_Look] = deque()
        self._digest: int | None = None
        self._seen = self._changed = self._lit = time.monotonic()

    def check(self, frame: Picture, waited: float, period: float) -> None:
        """Look at this tick's frame, for which the loop waited `waited` seconds."""
        pixels, now, looks = to_rgb(frame), time.monotonic(), self._looks
        digest = zlib.crc32(np.ascontiguousarray(pixels[:: max(1, len(pixels) // 60)]).data)
        gap, fresh = now - self._seen, digest != self._digest
        if self._digest is not None:
            looks.append(_Look(gap, max(period, 1 / ENOUGH) * fresh, waited if fresh else gap))
        self._seen, self._digest, self._changed = now, digest, now if fresh else self._changed
        if not is_blank(pixels):
            self._lit = now
        elif now - self._lit > self.stale_after:
            raise ActpredError(f"the camera {self.name} shows nothing; uncover its lens or turn on a light")
        window = 1.6 * self.stale_after
        if now - self._changed > 0.8 * window:
            raise ActpredError(f"the camera {self.name} is frozen: it repeats one frame; plug it in again")
        seconds, covered, lost = np.sum(looks, 0) if looks else (0, 0, 0)
        if seconds < window or len(looks) < 3:
            return
        rate, excess = sum(look.covers > 0 for look in looks) / seconds, seconds - window
        while len(looks) > 3 and (excess := excess - looks[0].seconds) > 0:
            looks.popleft()
        if fresh and covered < SLOW_CAMERA * seconds and lost > seconds / 2:
            raise ActpredError(
                f"the camera {self.name} gives {rate:.1f} frames a second to a loop of {1 / period:.3g} Hz; "
                "give it more light, a smaller size or a higher rate"
            )


class RateMonitor:
    """Raises once the loop runs far below its rate, since a policy then steers too late."""

    def __init__(self, window: float):
        self.window = window
        self.reset()

    def reset(self) -> None:
        """Start a new window."""
        self._began, self._ticks, self._planned = time.monotonic(), 0, 0.0
        self._spent: Any = Counter()

    def check(self, period: float, spent: dict[str, float]) -> None:
        """Count a tick that should have lasted `period`, with the seconds that each part of it took."""
        self._ticks, self._planned = self._ticks + 1, self._planned + max(period, 1 / ENOUGH)
        self._spent.update(spent)
        seconds, ticks, planned = time.monotonic() - self._began, self._ticks, self._planned
        if seconds < self.window or ticks < 3:
            return
        [(part, taken)] = self._spent.most_common(1)
        self.reset()
        if planned < SLOW_LOOP * seconds:
            raise ActpredError(
                f"the loop runs at {ticks / seconds:.1f} Hz, not {1 / period:.3g}, and {part} takes "
                f"{1000 * taken / ticks:.0f} ms a tick; close other programs, or use a smaller model or frame"
            )
