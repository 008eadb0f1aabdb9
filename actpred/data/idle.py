"""Finding the waits that teach a robot to stall: the command rests, and nothing in the picture says why."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from actpred.data.episodes import Episode, by_layout, declared, rate_of
from actpred.data.scene import Scene, set_apart
from actpred.utils.arrays import runs

USUAL_RATE = 20.0  # Hz, for episodes without timestamps
SETTLING = 2  # steps at the start whose readings may be anything
WINDOW = 8  # steps, the shortest wait
PAUSE, REACTION, HOLD = 1.0, 0.75, 1.5  # seconds: the shortest pause, a person's delay, and what is kept at a goal
STEADY, TREMBLE, NEUTRAL = 0.02, 0.3, 0.12  # shares of a column's range: a still hand, a shaking one, a stick's drift
START, MIDDLE, END = "idle lead-in", "pause", "idle end"


class Wait(NamedTuple):
    """Steps to leave out, from `start` up to `stop`."""

    kind: str
    start: int
    stop: int


class Rest(NamedTuple):
    """A stretch in which the command stays put."""

    start: int
    stop: int
    strays: np.ndarray  # true at its steps that are further from its centre than the hand trembles
    trembles: bool  # it is a pose that is not held exactly


class Columns:
    """What rest means for each action column that moves."""

    def __init__(self, episodes: Sequence[Episode]):
        actions = np.concatenate([episode.actions for episode in episodes]).astype(np.float64)
        low, high = actions.min(0), actions.max(0)
        span, size, speeds = high - low, np.maximum(-low, high), declared(episodes, "speed")
        change = abs(np.diff(actions, axis=0)).sum(0) / len(actions)
        parked = (span <= 12 * change) & (span <= 0.1 * np.maximum(span.max(), size))  # only its sensor's noise
        centred = speeds | ~declared(episodes, "position") & (low <= NEUTRAL * size) & (high >= -NEUTRAL * size)
        self.used = ~parked | speeds & (span < 0.5 * size)  # a fixed throttle counts
        self.span, self.speeds = span[self.used], speeds[self.used]
        self.neutral = np.where(centred, NEUTRAL * size, -1)[self.used]

    def rests(self, episode: Episode) -> Iterator[Rest]:
        """The stretches in which the command stays put."""
        actions = episode.actions[:, self.used].astype(np.float64)
        if len(actions) < WINDOW or not self.used.any():
            return
        shifted = [actions[shift : len(actions) - WINDOW + 1 + shift] for shift in range(WINDOW)]
        low, high = reduce(np.minimum, shifted), reduce(np.maximum, shifted)
        path = sum(abs(after - before) for before, after in zip(shifted, shifted[1:], strict=False))
        steady = high - low <= np.clip(
            0.7 * path, 2.5 * STEADY * self.span, TREMBLE * self.span
        )  # tremble goes nowhere
        calm = (steady & ~self.speeds | (np.maximum(-low, high) <= self.neutral)).all(1)
        pause = _steps(episode, PAUSE)
        for first, last in runs(np.convolve(calm, np.ones(WINDOW - 1)) > 0):
            if first > SETTLING and last + 1 - first < pause:
                continue
            stretch = actions[first : last + 1]
            centre, noise = np.median(stretch, 0), np.median(abs(np.diff(stretch, axis=0)), 0)
            neutral, away = abs(centre) <= self.neutral, abs(stretch - centre)
            sway = np.clip(6 * np.median(away, 0), STEADY * self.span, 2 * STEADY * self.span)
            near = (away <= np.maximum(sway, 5 * noise)) | neutral & (abs(stretch) <= self.neutral)
            near[1:-1] |= near[:-2] & near[2:]  # one twitch does not end a rest
            for start, stop in runs(near.all(1)):
                if stop - start < WINDOW:
                    continue
                early, late = np.array_split(stretch[start:stop], 2)
                scatter = np.maximum(0.6 * STEADY * self.span, 1.4 * (early.std(0) + late.std(0)))
                if (neutral | (abs(late.mean(0) - early.mean(0)) <= scatter)).all():  # not a slow, steady move
                    strays = (away[start:stop] > 3 * noise).max(1)
                    yield Rest(first + start, first + stop, strays, bool((noise[~neutral] > 0).any()))

    def stopped(self, action: np.ndarray) -> bool:
        """Whether this command is all zeros, give or take a stick's drift."""
        return bool((abs(action[self.used]) <= self.neutral).all())


def find_waits(episodes: Sequence[Episode]) -> list[list[Wait]]:
    """Each episode's waits. A wait that ends when the scene changes is part of the task and is not among them."""
    found: dict[int, list[Wait]] = {}
    for indices in by_layout(episodes):
        group = [episodes[index] for index in indices]
        columns = Columns(group)
        rests = [list(columns.rests(episode)) if episode.frames else [] for episode in group]
        if not declared(group, "position").any() and _keeps_moving(group, rests, columns):
            for episode, stretches in zip(group, rests, strict=True):  # so these are speeds, and only zero is a pause
                stretches[:] = [r for r in stretches if not r.start or columns.stopped(episode.actions[r.start + 3])]
        waits = [list(_waits(episode, stretches)) for episode, stretches in zip(group, rests, strict=True)]
        at_goal = _ends_at_goal(group, waits, columns)
        for index, episode, own in zip(indices, group, waits, strict=True):
            if own and own[-1].kind == END:
                end = own.pop()
                start = end.start + (_steps(episode, HOLD) if at_goal else 2)
                own += [end._replace(start=start)] if end.stop - start >= WINDOW else []
            found[index] = own
    return [found[index] for index in range(len(episodes))]


def _steps(episode: Episode, seconds: float) -> int:
    return max(1, round(seconds * (rate_of([episode.timestamps]) or USUAL_RATE)))


def _keeps_moving(episodes: list[Episode], rests: list[list[Rest]], columns: Columns) -> bool:
    """Whether the picture mostly moves on under a steady command other than zero, as it does with a throttle."""
    middles = [
        (episode, middle)
        for episode, stretches in zip(episodes, rests, strict=True)
        for start, stop, *_ in stretches
        if stop - start >= _steps(episode, PAUSE)
        and not columns.stopped(episode.actions[middle := (start + stop) // 2])
    ]
    still = [Scene(episode, [step, step + 3]).is_still() for episode, step in middles[:: 1 + len(middles) // 16]]
    return sum(still) < len(still) / 2


def _waits(episode: Episode, rests: list[Rest]) -> Iterator[Wait]:
    pause, reaction = max(WINDOW, _steps(episode, PAUSE)), _steps(episode, REACTION)
    for start, stop, strays, trembles in rests:
        start = 0 if start <= SETTLING and stop < len(episode) else start
        if start and stop - start < pause:
            continue
        # A gentle start shows in the picture before the command has gone far.
        onset = stop - int(np.argmin(np.r_[strays[::-1][: min(reaction, len(strays) // 2)], False]))
        before = max(start + 3, onset - reaction)
        scene = Scene(episode, range(before - 3, before + 1))
        if not scene.is_still():
            continue
        if stop < len(episode):
            change = onset
            if not scene.shows(onset - 1):
                if not trembles:
                    continue
                # Tremble hides the start of a move, so this may be the robot itself.
                stop = change = bisect_left(range(onset), True, before, key=lambda step: not scene.shows(step))
            if scene.gains_something(change):
                continue
        if not scene.shows(start):  # the robot was still rolling, or the first part of the wait had a reason
            settled = bisect_left(range(before - 3), True, start, key=scene.shows)
            start = settled if start or settled > pause else 0
        if stop == len(episode):
            yield Wait(END, start, stop)
        elif stop - start >= (pause if start else WINDOW):
            yield Wait(MIDDLE if start else START, start, stop)


def _ends_at_goal(episodes: list[Episode], waits: list[list[Wait]], columns: Columns) -> bool:
    """Whether to learn the final stop. Zeros on an open road look like a cold start, so they would stall one."""
    stops, moving = [], []
    for episode, own in zip(episodes, waits, strict=True):
        stop = len(episode)
        if own and own[-1].kind == END and columns.stopped(episode.actions[-1]):
            stops.append((episode, len(episode) - 1))
            stop = own[-1].start - _steps(episode, PAUSE)
        moving.append((episode, own[0].stop if own and own[0].kind == START else 0, stop))
    others = [(episode, step) for episode, start, stop in moving for step in range(start, stop)] if stops else []
    return not others or set_apart(stops[:: 1 + len(stops) // 16], others[:: 1 + len(others) // 128])
