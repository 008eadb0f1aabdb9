"""What can be wrong with recorded episodes."""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actpred.data.episodes import Episode, camera_folder, episode_folders, read_folder
from actpred.errors import ActpredError
from actpred.images import decode, prepare
from actpred.utils.arrays import runs
from actpred.utils.console import progress
from actpred.utils.fields import Size

THUMB = Size(16, 16)
BLACK = 12  # of 255, in the brightest part of the picture
FROZEN = 5  # equal frames in a row; a camera slower than the loop gives two or three
IDLE = 10  # steps
STILL = 4  # of 255: the most that the picture differs, on average, while nothing moves
REPEATS = 0.9  # share of steps


class Fault(NamedTuple):
    kind: str
    detail: str


def read_all(root: Path) -> tuple[list[Episode], list[Fault]]:
    """Every episode that can be trained on together, and what is wrong with the folders."""
    found, faults = list[Episode](), list[Fault]()
    for folder in episode_folders(root):
        try:
            found += read_folder(folder, lambda message: faults.append(Fault("count mismatch", message)))
        except ActpredError as error:
            faults.append(Fault("unreadable episode", str(error)))
    widths = [episode.actions.shape[1] for episode in found]
    usual, first = max(set(widths), key=widths.count, default=0), dict[str, str]()
    for name, (episode, width) in {e.name: (e, w) for e, w in zip(found, widths, strict=True)}.items():
        if width != usual:
            faults.append(Fault("wrong width", f"{name} has {width} action columns, the others {usual}"))
        if first.setdefault(episode.key, name) != name:
            faults.append(Fault("duplicate episode", f"{name} is a copy of {first[episode.key]}"))
    return [episode for episode, width in zip(found, widths, strict=True) if width == usual], faults


def repeat_share(episodes: list[Episode]) -> float:
    same = np.concatenate([(e.actions[1:] == e.actions[:-1]).all(1) for e in episodes])
    return float(same.sum() / max(1, len(same)))


def _glance(path: str) -> tuple[np.ndarray, int] | None:
    try:
        pixels = decode(path)
    except ActpredError:
        return None
    return prepare(pixels, THUMB), zlib.crc32(np.ascontiguousarray(pixels).data)


def _idle_steps(episode: Episode, thumbs: np.ndarray, spread: np.ndarray) -> int:
    """A steady action is not idle while it moves the robot, so it must be zero or the picture still."""
    steady = (abs(episode.actions - episode.actions[0]) <= 0.01 * spread).all(1)
    if (abs(episode.actions[0]) > 0.01 * spread).any():
        steady &= abs(thumbs - thumbs[0]).mean((1, 2, 3)) < STILL
    return int(np.argmin(np.r_[steady, False]))


def _spans(episode: Episode, spans: list[tuple[int, int]]) -> str:
    texts = [f"{episode.start + a}" + (f" to {episode.start + b - 1}" if b > a + 1 else "") for a, b in spans]
    return f"steps {', '.join(texts[:5])}" + (f" and {len(texts) - 5} more places" if texts[5:] else "")


def find(episodes: list[Episode], spread: np.ndarray) -> Iterator[Fault]:
    """Faults in the frames and actions. `spread` is each column's range."""
    with ThreadPoolExecutor(4) as pool:
        for episode in progress(episodes, "inspecting", "episodes"):
            idle = -1
            for camera, paths in episode.frames.items():
                glances, where = list(pool.map(_glance, paths)), Path(episode.name, camera_folder(camera))
                sound = np.array([glance is not None for glance in glances])
                thumbs = np.array([glance[0] if glance else np.zeros((*THUMB, 3)) for glance in glances], np.int16)
                sums = np.array([glance[1] if glance else -step - 1 for step, glance in enumerate(glances)])
                if idle < 0 and (idle := _idle_steps(episode, thumbs, spread)) >= IDLE:
                    yield Fault("idle lead-in", f"{episode.name}: nothing happens for {idle} steps; trim them")
                if broken := [Path(path).name for path, good in zip(paths, sound, strict=True) if not good]:
                    yield Fault("corrupt frames", f"{where}: {len(broken)} cannot be read: {', '.join(broken[:5])}")
                black = sound & (thumbs.max((1, 2, 3)) < BLACK)
                if black.any():
                    yield Fault("black frames", f"{where}: {_spans(episode, runs(black))}")
                equal = runs((np.diff(sums) == 0) & ~black[1:])
                if frozen := [
                    (a, b + 1) for a, b in equal if b + 1 - a >= FROZEN and not IDLE <= b <= idle < len(paths)
                ]:
                    yield Fault("frozen frames", f"{where}: {_spans(episode, frozen)}")
    if (share := repeat_share(episodes)) > REPEATS:
        yield Fault("repeated actions", f"{share:.0%} of steps repeat the last action; record at a lower rate")
