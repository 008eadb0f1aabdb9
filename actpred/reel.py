"""Frames of a video by their times, decoded once from front to back."""

from collections.abc import Generator, Iterable, Iterator
from math import inf
from pathlib import Path
from typing import Any

from actpred.dataset import jpeg
from actpred.takes import Damaged


def _decoded(path: Path) -> Generator[tuple[float, Any], None, None]:
    import av

    try:
        with av.open(str(path), format="mp4") as container:  # a playlist under this name could lead anywhere
            stream: Any = container.streams.video[0]
            origin = None
            stream.codec_context.thread_type = "AUTO"
            frame: Any
            for frame in container.decode(stream):
                origin = frame.time if origin is None else origin
                yield frame.time - origin, frame
    except (av.FFmpegError, IndexError):
        raise Damaged("whose video is missing or damaged") from None


class Reel:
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
