"""Telling corrupt readings from rare real moves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from actpred.data.episodes import Episode, by_layout, declared
from actpred.utils.arrays import runs

BRIEF = 8  # steps; a value that lasts longer is real, unless it is huge
HUGE = 9000  # above any angle, pulse width or 12-bit reading, and below the error codes of 16-bit ones
FAR, FAR_FOR_POSITIONS = 10, 3  # times a column's usual size
JITTER = 20  # in any unit, the most that a parked joint's reading wanders
SUDDEN = 4  # times a column's largest usual change in a step
RARE = 0.05  # share of steps


class Glitches(NamedTuple):
    """True at each corrupt reading of one episode."""

    actions: np.ndarray  # (steps, columns)
    states: np.ndarray  # (steps, values), with no values if there is no state

    @property
    def steps(self) -> np.ndarray:
        """True at each step that has one."""
        return np.logical_or(self.actions.any(1), self.states.any(1))


def find_glitches(episodes: Sequence[Episode]) -> list[Glitches]:
    """Each episode's corrupt readings, judged against all episodes with the same columns."""
    found: dict[int, Glitches] = {}
    for indices in by_layout(episodes):
        group = [episodes[index] for index in indices]
        ends = np.cumsum([len(episode) for episode in group])
        actions = np.concatenate([episode.actions for episode in group])
        states = np.concatenate([e.actions[:, :0] if e.states is None else e.states for e in group])
        measured = np.ones(states.shape[1], bool)
        masks = (
            _corrupt(actions, ends, declared(group, "position"), declared(group, "speed")),
            _corrupt(states, ends, measured, ~measured),
        )
        found |= dict(zip(indices, map(Glitches, *(np.split(mask, ends[:-1]) for mask in masks)), strict=True))
    return [found[index] for index in range(len(episodes))]


def mended(values: np.ndarray, corrupt: np.ndarray) -> np.ndarray:
    """A copy in which each corrupt reading lies on the line between its sound neighbours."""
    values = values.copy()
    for column, bad in zip(values.T, corrupt.T, strict=True):
        if bad.any() and not bad.all():
            column[bad] = np.interp(np.flatnonzero(bad), np.flatnonzero(~bad), column[~bad])
    return values


def _corrupt(values: np.ndarray, ends: np.ndarray, positions: np.ndarray, speeds: np.ndarray) -> np.ndarray:
    corrupt, edges = np.zeros(values.shape, bool), {0, *ends.tolist()}
    if len(values) <= 2 * BRIEF or not values.size:
        return corrupt
    for index, column in enumerate(np.array(values.T, np.float64, order="C")):
        wild = _wild(column, positions[index])
        corrupt[:, index] = wild if speeds[index] else wild | _dropouts(column, wild, edges, positions[index])
    lost = corrupt.any(1) & ~values.any(1)  # a lost packet zeroes the parked joints too
    corrupt[lost] = True
    return corrupt


def _wild(column: np.ndarray, position: bool) -> np.ndarray:
    """Readings far beyond anything that the column holds for long."""
    size = abs(column)
    wild = size > max(HUGE, FAR * np.quantile(size, 1 - RARE, method="lower"))
    sound, block = column[~wild], 2 * BRIEF + 1
    if len(sound) < block:
        return wild
    lasting = np.median(sound[: len(sound) // block * block].reshape(-1, block), 1)
    low, high = np.quantile(sound, [RARE, 1 - RARE])
    if high - low <= min(JITTER, 5 * np.median(abs(np.diff(sound)))):  # parked, so a real move may have any size
        return wild
    far = FAR_FOR_POSITIONS if position or low * high > 0 and high - low > JITTER else FAR
    beyond = size > far * max(1, abs(lasting).max(), abs(low), abs(high))
    for start, stop in runs(beyond):
        wild[start:stop] |= stop - start <= BRIEF
    return wild


def _dropouts(column: np.ndarray, wild: np.ndarray, edges: set[int], position: bool) -> np.ndarray:
    """Brief, exact zeros that a smoothly moving column jumps to and comes straight back from."""
    zero, found = column == 0, np.zeros(len(column), bool)
    sound = ~zero & ~wild
    changes = abs(np.diff(column))[sound[1:] & sound[:-1]]
    if not zero.any() or np.count_nonzero(changes) <= 0.1 * len(column):  # a switch or a key
        return found
    spans = runs(zero)
    if not position and max(stop - start for start, stop in spans) > BRIEF:  # it rests at zero, as a speed does
        return found
    jump = max(SUDDEN * np.quantile(changes, 0.98), 0.1 * np.ptp(column[sound]))
    for start, stop in spans:
        sides = column[[start - 1] * (start not in edges) + [stop] * (stop not in edges)]
        if stop - start <= BRIEF and len(sides) >= (1 if position else 2):
            found[start:stop] = abs(sides).min() > max(jump, np.ptp(sides))
    return found & (found.mean() < RARE)
