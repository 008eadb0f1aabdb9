"""Where frames and states come from. A recording gives every item in turn, a live source only its newest."""

import io
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np

from actpred.data.episodes import read_folder
from actpred.data.video import decode_video
from actpred.errors import ActpredError, first_line
from actpred.images import SUFFIXES, decode
from actpred.utils.arrays import parse_row
from actpred.utils.files import listing

MAX_FRAME_BYTES = 32 * 2**20
START, END, SCAN = b"\xff\xd8\xff", b"\xff\xd9", 0xDA  # JPEG markers
REPEAT = 0.15  # seconds for which a live item may be given again
SETTLE = 3.0  # seconds in which a camera's first frames may be black
DARK, FLAT = 12, 3  # of 255: the brightest part of a dark picture, and the contrast of a blank one
WEBCAM_FORMATS = {"darwin": ("avfoundation", "{}:none"), "win32": ("dshow", "video={}")}


class Newest:
    """Drains `items` in the background. A call returns the newest, or None once they have ended.

    It waits `wait` seconds for one that it has not given yet, since a repeated frame looks like standing still.
    An old item is never given again: the call then blocks, and the loop notices.
    """

    def __init__(self, items: Iterable[Any], wait: float = 0.02):
        self.wait, self._changed = wait, threading.Condition()
        self._item, self._arrived, self._fresh, self._ended = None, -np.inf, False, False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._drain, args=[items], daemon=True)
        self._thread.start()

    def _drain(self, items: Iterable[Any]) -> None:
        try:
            for item in items:
                with self._changed:
                    self._item, self._arrived, self._fresh = item, time.monotonic(), True
                    self._changed.notify()
                if self._ended:
                    break
        except Exception as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def __call__(self) -> Any:
        """The newest item."""
        with self._changed:
            recent = time.monotonic() - self._arrived < REPEAT
            self._changed.wait_for(lambda: self._fresh or self._ended, self.wait if recent else None)
            if self._error:
                raise self._error
            if self._ended and not self._fresh:
                return None
            self._fresh = False
            return self._item

    def close(self) -> None:
        """Stop draining, and give the source a moment to release its device."""
        self._ended = True
        self._thread.join(REPEAT)


class Source:
    """A function that gives the next frame or state, or None at the end. Only what is acted on is converted.

    A live source that has failed is opened again by the next call.
    """

    def __init__(self, start: Callable[[], Iterator[Any]], convert: Callable, live: bool, wait: float = 0.02):
        self.live, self._start, self._convert, self._wait = live, start, convert, wait
        self._take: Any = self._open()

    def _open(self) -> Callable[[], Any]:
        items = self._start()
        return Newest(items, self._wait) if self.live else lambda: next(items, None)

    def __call__(self) -> Any:
        """The next item."""
        take, self._take = self._take or self._open(), None
        item, self._take = take(), take
        return None if item is None else self._convert(item)

    def close(self) -> None:
        """Release the device."""
        if isinstance(self._take, Newest):
            self._take.close()


@dataclass
class Camera:
    """A source of frames, and how to set it up if it is a webcam or the Pi's camera."""

    source: str
    size: str = "640x480"
    rate: float = 30
    format: str | None = None  # a webcam's, such as "mjpeg"
    hflip: bool = False
    vflip: bool = False

    def __post_init__(self) -> None:
        sides = self.size.lower().split("x")
        if len(sides) != 2 or not all(side.isdecimal() and 16 <= int(side) <= 4096 for side in sides):
            raise ActpredError(f"a camera's size must be WIDTHxHEIGHT, such as 640x480, not {self.size!r}")
        if not 1 <= self.rate <= 240:
            raise ActpredError(f"a camera's rate must be from 1 to 240, not {self.rate}")
        self.width, self.height = map(int, sides)


def is_blank(pixels: np.ndarray) -> bool:
    """Whether a picture is dark or has no contrast, as behind a cap or a finger. Averaging hides the sensor's noise."""
    sampled = pixels[:: max(1, len(pixels) // 48), :: max(1, pixels.shape[1] // 64)]
    rows, columns = len(sampled) // 4, sampled.shape[1] // 4
    if not rows * columns:
        return False
    cells = sampled[: 4 * rows, : 4 * columns].reshape(rows, 4, columns, 4, 3).sum(1).sum(2).reshape(-1, 3) / 16
    return bool(cells.max() < DARK or cells.std(0).max() < FLAT)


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
        raise ActpredError("standard input gave no JPEG frame; start rpicam-vid with --codec mjpeg --flush -o -")


def _pi_frames(camera: Camera, number: str) -> Iterator[np.ndarray]:
    try:
        from picamera2 import Picamera2
    except ImportError as error:
        raise ActpredError(
            f"the Pi's camera needs picamera2 ({first_line(error)}); run "
            "sudo apt install python3-picamera2 --no-install-recommends, and then bash _set.sh --robot"
        ) from None
    main = {"size": (camera.width, camera.height), "format": "BGR888"}  # which gives R, G, B
    controls = {"FrameDurationLimits": (round(1e6 / camera.rate),) * 2}
    with closing(Picamera2(int(number or 0))) as device:
        device.configure(device.create_video_configuration(main=main, controls=controls, queue=False))
        device.start()
        while True:
            yield device.capture_array("main")


def _webcam_frames(camera: Camera, device: str) -> Iterator[np.ndarray]:
    import av

    driver, pattern = WEBCAM_FORMATS.get(sys.platform, ("v4l2", "/dev/video{}" if device.isdecimal() else "{}"))
    device = pattern.format(device)
    label = Path("/sys/class/video4linux", Path(device).resolve().name, "name")
    if label.is_file() and label.read_text().startswith(("unicam", "rp1-cfe")):
        raise ActpredError(f"{device} is only the receiver of the Pi's camera; use the source picamera")
    options = {"video_size": f"{camera.width}x{camera.height}", "framerate": f"{camera.rate:g}"}
    with av.open(
        device, format=driver, options=options | ({"input_format": camera.format} if camera.format else {})
    ) as video:
        for frame in video.decode(video=0):
            yield frame.to_ndarray(format="rgb24")


def _device_frames(camera: Camera, name: str) -> Iterator[np.ndarray]:
    kind, _, which = camera.source.partition(":")
    webcam = (which or "0") if kind == "webcam" else camera.source
    frames = _pi_frames(camera, which) if kind == "picamera" else _webcam_frames(camera, webcam)
    settled, cause = time.monotonic() + SETTLE, "its stream ended"
    try:
        yield from dropwhile(lambda frame: is_blank(frame) and time.monotonic() < settled, frames)
    except (ActpredError, ModuleNotFoundError):
        raise
    except Exception as error:  # neither library's errors share a base class
        cause = first_line(error)
    raise ActpredError(f"the camera {name} ({camera.source}) failed: {cause}; check its cable, size and rate")


def open_camera(camera: Camera | str, name: str = "main", wait: float = 0.02) -> Source:
    """Open anything that --source takes."""
    spec = Camera(camera) if isinstance(camera, str) else camera
    source, path = spec.source, Path(spec.source).expanduser()

    def opened(start: Callable[[], Iterator[Any]], convert: Callable, live: bool) -> Source:
        rows, columns = -1 if spec.vflip else 1, -1 if spec.hflip else 1
        return Source(start, lambda item: convert(item)[::rows, ::columns], live, wait)

    if source == "-":
        live, what = not stat.S_ISREG(os.fstat(0).st_mode), f"a frame of the camera {name} on standard input"
        return opened(lambda: jpegs(lambda: os.read(0, 2**20)), lambda data: decode(io.BytesIO(data), what), live)
    if path.is_dir():
        folder = path / "images" if (path / "images").is_dir() else path
        if not (files := listing(folder, SUFFIXES)):
            raise ActpredError(f"{folder} holds no images")
        return opened(lambda: (folder / file for file in files), decode, False)
    if path.is_file() or path.is_fifo():
        return opened(lambda: decode_video(path), lambda frame: frame.to_ndarray(format="rgb24"), path.is_fifo())
    if path.is_char_device() or source.partition(":")[0] in ("picamera", "webcam"):
        return opened(lambda: _device_frames(spec, name), np.asarray, True)
    raise ActpredError(
        f"{source}, the source of the camera {name}, does not exist; "
        "give picamera, a webcam such as /dev/video0 or webcam:0, a folder, a video or -"
    )


def open_episode(folder: Path, cameras: list[str]) -> tuple[dict[str, Source], Source | None]:
    """An episode's cameras and its states, if it has any, step by step."""
    runs = read_folder(folder)
    if not runs or not set(cameras) <= set(runs[0].frames):
        raise ActpredError(f"{folder} must be an episode with the cameras {', '.join(cameras)}")
    paths = {name: [path for run in runs for path in run.frames[name]] for name in cameras}
    states = [state for run in runs if run.states is not None for state in run.states]
    frames = {name: Source(files.__iter__, decode, False) for name, files in paths.items()}
    return frames, Source(states.__iter__, np.asarray, False) if states else None


def open_states(path: Path, width: int, wait: float = 0.02) -> Source:
    """A file or named pipe with one state a line."""

    def lines() -> Iterator[str]:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield from filter(str.strip, file)
        if path.is_file():
            raise ActpredError(f"{path} ended before the camera did")
        raise ActpredError(f"the program that wrote states to {path} has ended")

    return Source(lines, lambda line: parse_row(line, width, str(path)), not path.is_file(), wait)
