"""Which frame belongs to which row of actions.npy, after crashes and trimming by hand."""

import re
from pathlib import Path

import numpy as np

from actpred.errors import ActpredError
from actpred.images import SUFFIXES
from actpred.utils.files import listing


def frame_numbers(names: list[str]) -> np.ndarray:
    """The first number in the names that varies; empty if they are not numbered in order."""
    groups = zip(*(re.findall(r"\d+", name) for name in names), strict=False)
    digits = next((group for group in groups if len(set(group)) > 1 or len(names) == 1), ())
    numbers = np.array([int(text[-18:]) for text in digits], np.int64)
    return numbers if (np.diff(numbers) >= 0).all() else numbers[:0]


def was_trimmed(names: list[str]) -> bool:
    """Whether counted frames are missing from the front or the middle."""
    numbers = frame_numbers(names)
    return len(numbers) > 1 and np.diff(numbers).min() == 1 and numbers[-1] - min(1, numbers[0]) >= len(numbers)


def frame_rows(folder: Path, names: list[str], steps: int, clock: np.ndarray | None) -> np.ndarray:
    """The row of each frame, from the first frame for as long as it is certain. It may lie outside the rows."""
    in_order = np.arange(len(names))
    if len(names) == steps and not was_trimmed(names):
        return in_order
    numbers = frame_numbers(names)
    gaps = np.diff(numbers)
    holes = np.flatnonzero(gaps > 1.5 * np.median(gaps)) if len(gaps) else gaps
    before_hole = in_order[: holes[0] + 1] if len(holes) else in_order
    if len(names) == steps:  # rows were deleted with the frames, unless the clock shows no sign of it
        unbroken = clock is not None and steps > 2 and np.diff(clock).max() < 1.5 * np.median(np.diff(clock))
        return before_hole if unbroken and len(holes) <= 2 else in_order
    if (gaps == 0).any():
        twin = int(gaps.argmin())
        raise ActpredError(f"{folder}: {names[twin]} and {names[twin + 1]} share a number; delete one")
    if not len(numbers) or len(gaps) and gaps.min() > 1:  # names are times, so after a gap the row is unknown
        return before_hole
    first, last = int(numbers[0]), int(numbers[-1])
    if last - first + 1 == steps:
        return numbers - first
    starts = [0] if first == 0 else _starts(folder)
    origin = int(first > 0 and (last == steps or min(starts) == 1))
    cut = _rows_cut(clock)
    if cut and cut in (first - origin, last - origin + 1 - steps):
        return numbers - origin - cut
    if first <= 1:
        return numbers - origin if last - origin <= steps else before_hole
    if last - origin + 1 == steps or cut == 0 and last - origin <= steps:
        return numbers - origin
    if first >= steps and min(starts) > 1 and not cut:  # one counter runs through all episodes
        return before_hole
    raise ActpredError(
        f"{folder} has {len(names)} frames, {names[0]} to {names[-1]}, for {steps} actions, so their pairing is "
        "unknown; make the counts equal, or restore the files and trim with the edit command"
    )


def _starts(folder: Path) -> list[int]:
    """The first frame number of this episode and of its neighbours, which tell whether counting starts at 0 or 1."""
    starts: list[int] = []
    for other in [folder, *folder.parent.parent.glob(f"*/{folder.name}")]:
        starts += frame_numbers(listing(other, SUFFIXES)[:2])[:1].tolist() if other.is_dir() else []
        if 0 in starts:
            break
    return starts or [0]


def _rows_cut(clock: np.ndarray | None) -> int | None:
    """How many rows were cut from the front, where a clock that began at zero is regular enough to tell."""
    if clock is None or len(clock) < 2 or clock[-1] <= clock[0]:
        return None
    if clock[0] == 0:
        return 0
    ticks = clock * (len(clock) - 1) / (clock[-1] - clock[0]) - np.arange(len(clock))
    return round(ticks[0]) if abs(ticks - round(ticks[0])).max() < 0.1 else None
