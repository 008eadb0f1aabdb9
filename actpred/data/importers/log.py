"""A log of records, one a step, as in a tub or a CSV file, and cutting it into episodes."""

import functools
import io
import math
import os
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from actpred.data.importers.base import Damaged, ImportedEpisode, Summary, inside, stored
from actpred.errors import ActpredError
from actpred.images import decode
from actpred.utils.files import digest

PAUSE, MIN_PAUSE = 3, 0.1  # a gap of this many usual steps, and at least this many seconds, ends an episode


def fingerprint(*parts: bytes) -> int:
    """A digest that fits in an array."""
    return int(digest(*parts), 16)


class Log:
    """Records in the order in which they happened. They are kept in arrays, so a long log takes little memory."""

    def __init__(self, root: Path, summary: Summary, columns: list[str] | None, kinds: list[str] | None = None):
        self.root, self.summary, self.columns, self.kinds = root, summary, columns, kinds
        self.deletes_files = False  # whether a record that the user deleted is gone, and not merely marked
        self.images: list[str] = []
        self.pictures, self.records = array("Q"), array("Q")  # fingerprints of the image, and of the whole record
        self._live, self._runs, self._seconds, self._actions = array("q"), array("q"), array("d"), array("f")
        self._last: tuple[int, object] | None = None
        self._folder = functools.lru_cache(256)(lambda relative: str(inside(root, relative)))

    def add(self, number: int, session: object, seconds: float | None, image: str, action: Sequence[float]) -> None:
        """A record to import. Records belong together if their numbers are consecutive and their sessions equal."""
        try:
            data = self._read(image, session)
            _check(data, image)
        except Damaged as reason:
            return self.summary.drop("records", reason)
        self._live.append(len(self.images) - 1)
        self._runs.append((self._runs[-1] if self._runs else 0) + (self._last != (number - 1, session)))
        self._seconds.append(math.nan if seconds is None else seconds)
        self._actions.extend(action)
        self._last = number, session

    def skip(self, session: object, image: str, why: Damaged) -> None:
        """A record to leave out. It is remembered, because an earlier import may have taken it."""
        self.summary.drop("records", why)
        try:
            self._read(image, session)
        except Damaged:
            return

    def path(self, image: str) -> str:
        """Where an image really is. Resolving each folder once is several times faster than resolving each file."""
        folder, name = os.path.split(image)
        path = os.path.join(self._folder(folder), name)
        return str(inside(self.root, image)) if os.path.islink(path) else path

    def _read(self, image: str, session: object) -> bytes:
        if not os.path.isfile(path := self.path(image)):
            raise Damaged("whose image is missing", self.root / image)
        data = _contents(path)
        self.images.append(image)
        self.pictures.append(picture := fingerprint(data))
        self.records.append(fingerprint(ascii((os.path.basename(image), session, picture)).encode()))
        return data

    def identity(self, index: int) -> bytes:
        """What marks an episode that begins with this record."""
        path = self.path(self.images[index])
        return os.path.basename(path).encode(errors="replace") + _contents(path)

    def __iter__(self) -> Iterator[ImportedEpisode]:
        """The episodes. No window may span a hole, a pause or two sessions."""
        if not self._live:
            return
        live, times, records = np.asarray(self._live), np.asarray(self._seconds), np.asarray(self.records)
        actions, gaps = np.asarray(self._actions).reshape(len(live), -1), np.diff(times)
        known = gaps[gaps >= 0]
        pause = max(MIN_PAUSE, PAUSE * float(np.median(known))) if known.size else np.inf
        ends = (gaps > pause) | (gaps < 0) | (np.diff(self._runs) > 0)
        for steps in np.split(np.arange(len(live)), np.flatnonzero(ends) + 1):
            clock = times[steps] - times[steps[0]]
            yield ImportedEpisode(
                identity=self.identity(live[steps[0]]),
                actions=actions[steps],
                frames={"main": (stored(_contents(self.path(self.images[index]))) for index in live[steps])},
                columns=self.columns,
                kinds=self.kinds,
                timestamps=clock if np.isfinite(clock).all() else None,
                records=records[live[steps]],
            )


def _contents(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _check(data: bytes, image: str) -> None:
    """A power cut tears a file or leaves blocks of zeros. A JPEG with neither is not decoded, which saves most time."""
    if (
        data.startswith(b"\xff\xd8\xff")
        and data.endswith(b"\xff\xd9")
        and b"\xff\xda" in data
        and bytes(512) not in data
    ):
        return
    try:
        decode(io.BytesIO(data), image)
    except ActpredError:
        raise Damaged("whose image is empty or damaged", image) from None
