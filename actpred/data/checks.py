"""What can be wrong with recorded episodes, and the command that mends each fault."""

import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actpred.data.cleaning import without_glitches
from actpred.data.edits import FILE, Span, spans_text
from actpred.data.episodes import Episode, NotFinite, camera_folder, episode_folders, read_folder
from actpred.data.glitches import find_glitches
from actpred.data.idle import END, MIDDLE, START, find_waits
from actpred.data.rates import common_rate, hertz, nominal_rates
from actpred.data.scene import glance
from actpred.errors import ActpredError
from actpred.utils.arrays import runs
from actpred.utils.console import command_line, counted, progress

FROZEN = 5  # equal frames in a row; a camera slower than the loop gives two or three
REPEATS = 0.9  # share of steps
BATCH = 64  # frames that a thread takes at once
CLEANED = {START, MIDDLE, END, "corrupt readings", "mixed rates"}  # the faults that training deals with


class Fault(NamedTuple):
    """Something wrong, and the command that leaves it out. Only new recordings mend a fault without one."""

    kind: str
    detail: str
    command: str | None = None


def _leave_out(folder: str | Path, spans: Sequence[Span] = ()) -> str:
    return command_line("edit", folder, "--leave-out", *(["--steps", spans_text(spans)] if spans else []))


def _at_steps(kind: str, episode: Episode, spans: Sequence[Span], what: str = "", folder: str = "") -> Fault:
    spans = [(episode.start + start, episode.start + stop) for start, stop in spans]
    more = f" and {counted(len(spans) - 5, 'more place')}" if spans[5:] else ""
    where = f"step{'s' * (sum(stop - start for start, stop in spans) > 1)} {spans_text(spans[:5])}{more}"
    return Fault(kind, f"{Path(episode.name, folder)}: {where}{what}", _leave_out(episode.name, spans))


def read_all(root: Path) -> tuple[list[Episode], list[Fault]]:
    """Every episode that can be trained on together, and what is wrong with the folders."""
    found, faults = list[Episode](), list[Fault]()

    def report(message: str, spans: list[Span]) -> None:
        faults.append(Fault("count mismatch", message, _leave_out(folder, spans)))

    for folder in episode_folders(root):
        try:
            found += read_folder(folder, report)
        except NotFinite as error:
            faults.append(Fault("unreadable episode", str(error).split("; run ")[0], _leave_out(folder, error.spans)))
        except ActpredError as error:
            command = command_line("edit", folder, "--reset") if FILE in str(error) else _leave_out(folder)
            faults.append(Fault("unreadable episode", str(error), command))
    widths = [episode.actions.shape[1] for episode in found]
    usual, first = max(set(widths), key=widths.count, default=0), dict[str, str]()
    for name, (episode, width) in {e.name: (e, w) for e, w in zip(found, widths, strict=True)}.items():
        if width != usual:
            detail = f"{name} has {width} action columns, the others {usual}"
            faults.append(Fault("wrong width", detail, _leave_out(name)))
        if first.setdefault(episode.key, name) != name:
            faults.append(Fault("duplicate episode", f"{name} is a copy of {first[episode.key]}", _leave_out(name)))
    return [episode for episode, width in zip(found, widths, strict=True) if width == usual], faults


def repeat_share(episodes: list[Episode]) -> float:
    """The share of steps whose action is exactly the one before."""
    same = np.concatenate([(e.actions[1:] == e.actions[:-1]).all(1) for e in episodes])
    return float(same.sum() / max(1, len(same)))


def find(episodes: list[Episode]) -> Iterator[Fault]:
    """Faults in the frames, the actions and the rates."""
    for episode, glitches in zip(episodes, find_glitches(episodes), strict=True):
        if spans := runs(glitches.steps):
            values, corrupt = (episode.actions, glitches.actions)
            if episode.states is not None and not corrupt.any():
                values, corrupt = episode.states, glitches.states
            yield _at_steps("corrupt readings", episode, spans, f", such as {values[corrupt][0]:g}")
    sound = without_glitches(episodes, [])
    with ThreadPoolExecutor(4) as pool:
        for episode, waits in zip(progress(sound, "inspecting", "episodes"), find_waits(sound), strict=True):
            for kind in dict.fromkeys(wait.kind for wait in waits):
                spans = [(wait.start, wait.stop) for wait in waits if wait.kind == kind]
                yield _at_steps(kind, episode, spans, ", in which nothing moves")
            yield from _in_frames(episode, pool)
    yield from _mixed_rates(episodes)
    if (share := repeat_share(episodes)) > REPEATS:
        yield Fault("repeated actions", f"{share:.0%} of steps repeat the last action; record at a lower rate")


def _glances(paths: list[str]) -> list[tuple[bool, bool, int]]:
    """Whether each frame is damaged, whether it is black, and a checksum of what it shows."""
    return [(pixels is None, black, zlib.crc32(pixels or b"")) for pixels, black in map(glance, paths)]


def _in_frames(episode: Episode, pool: ThreadPoolExecutor) -> Iterator[Fault]:
    for camera, paths in episode.frames.items():
        batches = pool.map(_glances, (paths[start : start + BATCH] for start in range(0, len(paths), BATCH)))
        damaged, black, sums = np.array([row for batch in batches for row in batch], np.int64).T
        folder = camera_folder(camera)
        if damaged.any():
            first = Path(paths[damaged.argmax()]).name
            yield _at_steps("corrupt frames", episode, runs(damaged), f" cannot be read, from {first}", folder)
        if black.all() and len(episode.frames) > 1:  # the other cameras may be sound, so leaving steps out is no cure
            yield Fault("black frames", f"{Path(episode.name, folder)}: every step", _leave_out(episode.name))
        elif black.any():
            yield _at_steps("black frames", episode, runs(black), "", folder)
        equal = runs((np.diff(sums) == 0) & (black + damaged == 0)[1:])
        # While the command stays the same, the robot may really be standing still.
        frozen = [(a, b + 1) for a, b in equal if b + 1 - a >= FROZEN and np.ptp(episode.actions[a:b], axis=0).any()]
        if frozen:
            yield _at_steps("frozen frames", episode, frozen, "", folder)


def _mixed_rates(episodes: list[Episode]) -> Iterator[Fault]:
    rates = nominal_rates(episodes)
    usual = common_rate(episodes, rates)
    for name, rate in {e.name: rate for e, rate in zip(episodes, rates, strict=True) if rate and rate != usual}.items():
        detail = f"{name} is at {hertz([rate])}, and training runs at {hertz([usual])}"
        yield Fault("mixed rates", detail, _leave_out(name))
