"""A video's frames by their numbers, decoded once from front to back."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from actpred.data.importers.base import Damaged
from actpred.data.video import decode_video, frame_times
from actpred.errors import ActpredError

FORMAT = "mp4"  # a playlist under this name could lead anywhere


class VideoReader:
    """One video file, and the place in it, which is kept from one episode to the next."""

    def __init__(self, path: Path):
        from av.video.reformatter import VideoReformatter  # a data set of images needs no PyAV

        self.path, self._now = path, np.inf
        self._frame: Any = None
        self._reformatter = VideoReformatter()  # a new one for each frame would double the time
        if not path.is_file():
            raise Damaged("whose video is missing", path)
        try:
            self._stamps = np.array(frame_times(path, FORMAT))
        except ActpredError:
            raise Damaged("whose video is damaged", path) from None
        if not len(self._stamps):
            raise Damaged("whose video is damaged", path)
        self.times = self._stamps - self._stamps[0]  # of each frame, in seconds

    def nearest(self, times: np.ndarray | float) -> Any:
        """The number of the frame nearest to each time."""
        return np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)

    def frames(self, numbers: Iterable[int]) -> Iterator[np.ndarray]:
        """These frames, as RGB pixels. One that the decoder passes over is an error, so it cannot shift the rest."""
        for number in numbers:
            wanted = self._stamps[number]
            if wanted < self._now - 1e-6:
                self._rest, self._now = decode_video(self.path, FORMAT), -np.inf
            try:
                while self._now < wanted - 1e-6:
                    self._frame = next(self._rest)
                    self._now = self._frame.time
            except (ActpredError, StopIteration):
                self._now = np.inf
            if self._now > wanted + 1e-6:
                raise Damaged("whose video is damaged", self.path)
            yield self._reformatter.reformat(self._frame, format="rgb24").to_ndarray()
