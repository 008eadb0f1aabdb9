"""Quick looks at a few frames: is the picture black, does it stand still, did something happen in it?"""

from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image

from actpred.data.episodes import Episode
from actpred.errors import ActpredError
from actpred.images import MAX_PIXELS, decode

SIDE = 24  # cells; each is the mean of its pixels, which removes sensor noise
BLACK, SPARK = 12, 48  # of 255: the brightest cell and the brightest pixel of a black frame
CHANGE = 20  # of 255, in one cell
STILL = 3  # of 255, over all cells
SAMPLES = 24  # frames that must be black before an episode counts as black


def _picture(path: str) -> Image.Image | None:
    """The frame, perhaps smaller, or None if it cannot be read."""
    try:
        with Image.open(path, formats=["JPEG"]) as image:
            if image.width * image.height <= MAX_PIXELS:
                image.draft("RGB", (2 * SIDE, 2 * SIDE))  # decodes a large JPEG several times faster
                return image.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        pass  # another format, or damaged
    try:
        return Image.fromarray(decode(path))
    except ActpredError:
        return None


def _cells(image: Image.Image) -> np.ndarray:
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BOX), np.float32).reshape(-1, 3)


def thumbnail(path: str) -> np.ndarray:
    """(SIDE * SIDE, 3) colours, or NaN for a frame that cannot be read."""
    image = _picture(path)
    return np.full((SIDE * SIDE, 3), np.nan, np.float32) if image is None else _cells(image)


def glance(path: str) -> tuple[bytes | None, bool]:
    """A frame's pixels, or None if it cannot be read, and whether it shows nothing, not even a small light."""
    if (image := _picture(path)) is None:
        return None, False
    pixels = image.tobytes()
    dark = np.frombuffer(pixels, np.uint8).max() < SPARK
    return pixels, bool(dark and _cells(image).max() < BLACK and decode(path).max() < SPARK)


def all_black(episode: Episode) -> bool:
    """Whether no camera shows anything, in frames spread over the episode."""
    steps = np.unique(np.linspace(0, len(episode) - 1, SAMPLES).astype(int))
    paths = [paths[step] for step in steps for paths in episode.frames.values()]
    return bool(paths) and all(glance(path)[1] for path in paths)


def view(episode: Episode, step: int) -> np.ndarray:
    """The thumbnails of all cameras at one step, as (cameras, cells, 3)."""
    return np.stack([thumbnail(paths[step]) for paths in episode.frames.values()])


class Scene:
    """What the cameras showed over a few steps, with its flicker and tremble, to compare other steps with."""

    def __init__(self, episode: Episode, steps: Iterable[int]):
        first, *others = (view(episode, step) for step in steps)
        self.episode, self.light = episode, self._light(first)
        views = np.stack([first, *map(self._relit, others)])
        self.low, self.high = views.min(0), views.max(0)
        spread = self.high - self.low
        self.slack = np.where(spread > STILL, spread, 0)  # a few frames do not show the whole of a tremble

    @staticmethod
    def _light(cells: np.ndarray) -> np.ndarray:
        return cells.mean((1, 2), keepdims=True) + 1

    def _relit(self, cells: np.ndarray) -> np.ndarray:
        """Undo a small change of exposure."""
        return cells * np.clip(self.light / self._light(cells), 0.8, 1.25)

    def _difference(self, step: int) -> np.ndarray:
        cells = self._relit(view(self.episode, step))
        return cells - np.clip(cells, self.low - self.slack, self.high + self.slack)

    def is_still(self) -> bool:
        """Whether the steps themselves show no motion."""
        spread = self.high - self.low
        return bool(spread.mean((1, 2)).max() < 2 * STILL and spread.max() < 4 * CHANGE)

    def shows(self, step: int) -> bool:
        """Whether another step looks the same."""
        difference = abs(self._difference(step))
        return bool(difference.mean((1, 2)).max() < STILL and difference.max() < CHANGE)

    def gains_something(self, step: int) -> bool:
        """Whether something appears, goes or changes colour at this step. Motion only shifts colour, and goes on."""
        difference = self._difference(step)
        if abs(difference).max() < 2 * CHANGE:
            return False
        changed = abs(difference).max(2) >= CHANGE / 3
        net = difference[changed].sum(0)
        later = self._difference(min(step + 1, len(self.episode) - 1))[changed].sum(0)
        return bool(abs(net).sum() > 0.6 * abs(difference[changed]).sum() and later @ net < 1.3 * net @ net)


def set_apart(stops: Sequence[tuple[Episode, int]], others: Sequence[tuple[Episode, int]]) -> bool:
    """Whether most of the `stops` look like each other, or like none of the `others`, as a goal does."""
    moments = [*stops, *others]
    views = np.stack([view(*moment).ravel() for moment in moments])
    keys, count = np.array([episode.key for episode, _ in moments]), len(stops)
    gaps = np.stack([abs(views - cells).max(1) for cells in views])
    gaps[keys[:, None] == keys] = np.inf  # the same run shares its light and its background
    to_stop, to_other = gaps[:, :count].min(1), gaps[:, count:].min(1)
    unusual = np.quantile(to_other[count:], 0.9, method="lower")
    return bool(np.mean(to_other[:count] >= np.minimum(to_stop[:count], unusual + 1)) > 0.5)
