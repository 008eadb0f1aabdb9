"""Bringing episodes that were recorded at different rates to one."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from actpred.data.episodes import Episode, rate_of

SAME = 1.3  # rates within this factor are one rate with jitter
ENOUGH = 0.2  # share of the recorded time that a slower rate needs, for the rest to be slowed to it
MIN_STEPS = 8  # fewer do not tell a rate


def same_rate(one: float, other: float) -> bool:
    """Whether two rates differ by no more than a busy computer's jitter."""
    return max(one, other) <= SAME * min(one, other)


def nominal_rates(episodes: Sequence[Episode]) -> list[float | None]:
    """Each episode's rate, with one figure for all that differ only by jitter."""
    own = np.array([len(e) >= MIN_STEPS and rate_of([e.timestamps]) or np.nan for e in episodes])
    nominal: list[float | None] = [None] * len(episodes)
    while len(left := np.sort(own[own > 0])):
        middle = float(left[len(left) // 2])
        for index in np.flatnonzero((own <= middle * SAME) & (own >= middle / SAME)):
            nominal[index], own[index] = middle, np.nan
    return nominal


def common_rate(episodes: Sequence[Episode], rates: Sequence[float | None]) -> float | None:
    """The slowest rate with a fair share of the time, because dropping frames is better than repeating them."""
    seconds: dict[float, float] = {}
    for episode, rate in zip(episodes, rates, strict=True):
        if rate:
            seconds[rate] = seconds.get(rate, 0) + len(episode) / rate
    fair = min(ENOUGH * sum(seconds.values()), max(seconds.values(), default=0))
    return min((rate for rate in seconds if seconds[rate] >= fair), default=None)


def resampled(episode: Episode, rate: float, wanted: float) -> Episode:
    """The recorded step that was current at each tick of the wanted rate."""
    ticks = np.arange(np.ceil(len(episode) * wanted / rate)) / wanted
    steps = (ticks * rate + 0.01).astype(int)
    inside = steps < len(episode)
    return dataclasses.replace(episode.take(steps[inside]), timestamps=ticks[inside])


def hertz(rates: Sequence[float | None]) -> str:
    """As in "10 Hz and 30 Hz"."""
    return " and ".join(f"{rate:.3g} Hz" for rate in sorted({rate for rate in rates if rate}))
