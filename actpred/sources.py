"""Where `run` gets frames and states. A recording gives every item in turn, a live source only its newest."""

import io
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from actpred.data.video import decode_video
from actpred.errors import ActpredError
from actpred.images import SUFFIXES, decode
from actpred.utils.arrays import parse_row
from actpred.utils.files import listing

MAX_FRAME_BYTES = 32 * 2**20
START, END, SCAN = b"\xff\xd8\xff", b"\xff\xd9", 0xDA  # JPEG markers


class Newest:
    """Drains `items` in the background. A call returns the newest, or None once they have ended.

    It waits `wait` seconds for one that it has not given yet, since a repeated frame looks like standing still.
    """

    def __init__(self, items: Iterable[Any], wait: float = 0.02, stale_after: float = 0.5, name: str = "the camera"):
        self.wait, self.stale_after, self.name = wait, stale_after, name
        self._changed = threading.Condition()
        self._item, self._arrived, self._fresh, self._ended = None, 0.0, False, False
        self._error: Exception | None = None
        threading.Thread(target=self._drain, args=[items], daemon=True).start()

    def _drain(self, items: Iterable[Any]) -> None:
        try:
            for item in items:
                with self._changed:
                    self._item, self._arrived, self._fresh = item, time.monotonic(), True
                    self._changed.notify()
        except Exception as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def __call__(self) -> Any:
        with self._changed:
            self._changed.wait_for(lambda: self._fresh or self._ended, self.wait if self._arrived else None)
            if self._error:
                raise self._error
            if self._ended and not self._fresh:
                return None
            if time.monotonic() - self._arrived > self.stale_after:
                raise ActpredError(f"{self.name} is stale: it gave nothing for {self.stale_after:g} s")
            self._fresh = False
            return self._item


def jpegs(read: Callable[[], bytes]) -> Iterator[bytes]:
    """Cut an MJPEG stream into files. A demuxer would hold each back until the next began, a whole frame late."""
    data, found = b"", False
    while chunk := read():
        data += chunk
        while (start := data.find(START)) >= 0:
            at = start + 2
            while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != SCAN:  # a header may hold a thumbnail
                at += 1 if data[at + 1] == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
            if (end := data.find(END, at)) < 0:
                break
            yield data[start : end + 2]
            data, found = data[end + 2 :], True
        if len(data) > MAX_FRAME_BYTES:
            break
    if not found or len(data) > MAX_FRAME_BYTES:
        raise ActpredError("standard input gave no JPEG frame; start rpicam-vid with --codec mjpeg -o -")


def _reader(items: Iterator[Any], convert: Callable, live: bool, **how: Any) -> Callable[[], np.ndarray | None]:
    """Only what is acted on is converted."""
    take = Newest(items, **how) if live else lambda: next(items, None)
    return lambda: None if (item := take()) is None else convert(item)


def open_camera(source: str, **how: float) -> Callable[[], np.ndarray | None]:
    if source == "-":
        frames, live = jpegs(lambda: os.read(0, 2**20)), not stat.S_ISREG(os.fstat(0).st_mode)
        return _reader(frames, lambda data: decode(io.BytesIO(data), "a frame on standard input"), live, **how)
    path = Path(source).expanduser()
    if path.is_dir():
        folder = path / "images" if (path / "images").is_dir() else path
        if not (names := listing(folder, SUFFIXES)):
            raise ActpredError(f"{folder} holds no images")
        return _reader((folder / name for name in names), decode, False)
    if not path.exists():
        raise ActpredError(f"--source {source} does not exist; give a folder, a video, /dev/video0 or -")
    frames = decode_video(path, "v4l2" if path.is_char_device() else None)
    return _reader(frames, lambda frame: frame.to_ndarray(format="rgb24"), not path.is_file(), **how)


def open_states(path: Path, width: int, **how: float) -> Callable[[], np.ndarray]:
    def lines() -> Iterator[str]:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield from filter(str.strip, file)

    read = _reader(lines(), lambda line: parse_row(line, width, str(path)), not path.is_file(), name=str(path), **how)

    def state() -> np.ndarray:
        if (values := read()) is None:
            raise ActpredError(f"{path} ended before the camera did")
        return values

    return state
