"""A log's clock in seconds, whatever its unit, spelling or resolution."""

import re
from datetime import UTC, datetime

import numpy as np

UNITS = {  # by the word in a column's name: how many make a second
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], 1e3),
    **dict.fromkeys(["us", "µs", "usec", "micros", "microsecond", "microseconds"], 1e6),
    **dict.fromkeys(["ns", "nsec", "nsecs", "nanos", "nanosec", "nanosecond", "nanoseconds"], 1e9),
    **dict.fromkeys(["min", "minutes"], 1 / 60),
}
SLOWEST = 2.0  # seconds a step; no robot is slower, so a larger step is in a smaller unit
DAY = 86400
TIME_OF_DAY = re.compile(r"(?<![\d:+])(\d{1,2}):(\d\d)(?::(\d\d))?(?:[.,:](\d+))?")


def seconds_in(text: str) -> float | None:
    """From an ISO date, or from the time of day in any other spelling. Only differences matter."""
    if not (match := TIME_OF_DAY.search(text)):
        return None
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        parts = [int(part) for part in match.groups()[:3] if part]
        parts += [0] * (len(parts) == 2 and not match[4])  # 12:30 is hours and minutes, and 12:30.5 is not
        return sum(part * 60**power for power, part in enumerate(parts[::-1])) + float(f"0.{match[4] or 0}")


def in_seconds(values: np.ndarray, per_second: float | None) -> np.ndarray | None:
    """Each row's time, or None for a clock that never moves. Without a unit, the size of a step tells it."""
    if not (np.diff(values) > 0).any():
        return None
    times = _spread(values - values[0])
    step = float(np.median((gaps := np.diff(times))[gaps > 0]))
    if per_second and step / per_second <= 30 * SLOWEST:
        return times / per_second
    if step < 1e-4 and values[0] < 1e5:  # a spreadsheet counts days
        return times * DAY
    if 1e17 <= values[0] < 1e18:  # Windows and .NET count tenths of a microsecond
        return times / 1e7
    return times / 1000.0 ** max(0, np.ceil(np.log(step / SLOWEST) / np.log(1000)))


def _spread(times: np.ndarray) -> np.ndarray:
    """Where rows share a reading, as with whole seconds, space them evenly. A skipped reading stays a pause."""
    gaps = np.diff(times)
    if np.mean(gaps == 0) < 0.25:
        return times
    tick = np.median(gaps[gaps > 0])
    breaks = (gaps > 1.5 * tick) | (gaps < 0)
    changes = np.flatnonzero(gaps)
    whole = np.diff(changes)[~breaks[changes[:-1]] & ~breaks[changes[1:]]]  # rows in the readings that were not cut
    rows = whole.mean() if len(whole) else np.diff([-1, *changes, len(gaps)]).max()
    return np.r_[0, np.cumsum(np.where(breaks, np.where(gaps > 0, 10 * gaps, gaps), tick / rows))]
