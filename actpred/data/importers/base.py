"""What the importers share: the episode-to-be, safe paths, and cutting a log into episodes."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actpred.errors import ActpredError
from actpred.images import decode, jpeg

PAUSE, MIN_PAUSE = 3, 0.1  # a gap of this many usual steps, and at least this many seconds, ends an episode


class Damaged(ActpredError):
    """One part of a source is unusable. The message is the heading under which such parts are counted."""


@dataclass
class ImportedEpisode:
    identity: bytes  # with the actions, tells this take from any other, so that it is imported once
    actions: np.ndarray
    frames: dict[str, Iterable[bytes]]  # JPEG or PNG files by camera, read only when they are written
    columns: list[str] | None
    timestamps: np.ndarray | None = None
    states: np.ndarray | None = None
    instruction: str | None = None


class Record(NamedTuple):
    """A line of a log. Records belong together if their numbers are consecutive and their sessions equal."""

    number: int
    session: object
    seconds: float | None
    image: Path
    action: list[float]


def inside(root: Path, relative: str | Path) -> Path:
    """The real path, links followed, provided that it stays under the resolved `root`."""
    try:
        path = (root / relative).resolve()
    except (ValueError, OSError, RuntimeError):
        raise Damaged("with an impossible path") from None
    if not path.is_relative_to(root):
        raise Damaged("with a path or link that leads out of the source folder")
    return path


def stored(data: bytes) -> bytes:
    """JPEG and PNG are copied as they are."""
    return data if data.startswith((b"\xff\xd8", b"\x89PNG")) else jpeg(decode(io.BytesIO(data), "a frame"))


def _fault(record: Record) -> str | None:
    if not record.image.is_file():
        return "records whose image is missing"
    try:
        decode(record.image)
    except ActpredError:
        return "records whose image is empty or damaged"
    return None


def cut(records: list[Record], columns: list[str] | None, dropped: Counter[str]) -> Iterator[ImportedEpisode]:
    """Episodes of the records whose images are sound. No window may span a hole, a pause or two sessions."""
    with ThreadPoolExecutor(4) as pool:
        faults = list(pool.map(_fault, records))
    dropped.update(filter(None, faults))
    sound = [record for record, fault in zip(records, faults, strict=True) if not fault]
    if not sound:
        return
    times = np.array([record.seconds for record in sound], np.float64)
    gaps = np.diff(times)
    known = gaps[gaps >= 0]
    pause = max(MIN_PAUSE, PAUSE * float(np.median(known))) if known.size else np.inf
    ends = (gaps > pause) | (gaps < 0)
    ends |= np.array([b.number != a.number + 1 or b.session != a.session for a, b in pairwise(sound)], bool)
    for indexes in np.split(np.arange(len(sound)), np.flatnonzero(ends) + 1):
        run, clock = [sound[i] for i in indexes], times[indexes] - times[indexes[0]]
        yield ImportedEpisode(
            identity=run[0].image.name.encode(errors="replace") + run[0].image.read_bytes(),
            actions=np.array([record.action for record in run], np.float32),
            frames={"main": (stored(record.image.read_bytes()) for record in run)},
            columns=columns,
            timestamps=clock if np.isfinite(clock).all() else None,
        )
