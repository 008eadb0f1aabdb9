"""Frames of a video by their times, decoded once from front to back."""

from collections.abc import Generator, Iterable, Iterator
from math import inf
from pathlib import Path
from typing import Any

from actpred.data.importers.base import Damaged
from actpred.data.video import decode_video
from actpred.errors import ActpredError
from actpred.images import jpeg


def _decoded(path: Path) -> Generator[tuple[float, Any], None, None]:
    origin = None
    try:
        for frame in decode_video(path, "mp4"):  # a playlist under this name could lead anywhere
            origin = frame.time if origin is None else origin
            yield frame.time - origin, frame
    except ActpredError:
        raise Damaged("whose video is missing or damaged") from None


class VideoReader:
    """One camera's place in its current file, kept from one episode to the next."""

    def __init__(self, fps: float):
        self.half = 0.5 / fps
        self.path: Path | None = None
        self.now = -inf
        self.frame: Any = None

    def frames(self, path: Path, times: Iterable[float]) -> Iterator[bytes]:
        """The nearest frame to each time, as JPEG."""
        for time in times:
            if path != self.path or time < self.now - self.half:
                self.path, self.rest, self.now = path, _decoded(path), -inf
            while self.now < time - self.half:
                self.now, self.frame = next(self.rest, (inf, None))
            if self.now > time + self.half:
                raise Damaged("whose video is missing or damaged")
            yield jpeg(self.frame.to_ndarray(format="rgb24"))
