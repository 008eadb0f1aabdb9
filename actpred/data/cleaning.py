"""Turning recordings into what is fit to learn from. The files are never changed."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from actpred.data.episodes import Episode
from actpred.data.glitches import BRIEF, find_glitches, mended
from actpred.data.idle import END, MIDDLE, START, find_waits
from actpred.data.rates import common_rate, hertz, nominal_rates, resampled, same_rate
from actpred.data.scene import all_black
from actpred.errors import ActpredError
from actpred.utils.arrays import runs
from actpred.utils.console import counted

MAX_REPEATS = 4  # of a frame, to bring a slow episode up to the rate
WAITS = {START: "waiting to set off", MIDDLE: "in pauses", END: "standing at the end"}


def clean(episodes: Sequence[Episode], rate: float | None = None) -> tuple[list[Episode], str]:
    """The episodes as they should be learned, and one line that says what was changed and why.

    `rate` is a stored model's. Steps may be skipped or repeated, so `Episode.rows` says where each came from.
    """
    notes: list[str] = []
    kept = without_glitches(_without_black(episodes, notes), notes)
    kept = _at_one_rate(_without_waits(kept, notes), rate, notes)
    return kept, f"Cleaning: {'; '.join(notes)}." if notes else ""


def _named(episodes: Sequence[Episode]) -> str:
    names = list(dict.fromkeys(Path(episode.name).name for episode in episodes))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def _without_black(episodes: Sequence[Episode], notes: list[str]) -> list[Episode]:
    black = [all_black(episode) for episode in episodes]
    if black and all(black):  # a robot without a camera is recorded like this
        notes.append("every episode is black, so nothing can be learned from the pictures")
        return list(episodes)
    if dark := [episode for episode, flag in zip(episodes, black, strict=True) if flag]:
        notes.append(f"left out {counted(len(dark), 'black episode')} ({_named(dark)})")
    return [episode for episode, flag in zip(episodes, black, strict=True) if not flag]


def without_glitches(episodes: Sequence[Episode], notes: list[str]) -> list[Episode]:
    """Bridge brief corrupt readings and cut out long ones. What was done is added to `notes`."""
    kept, touched, bridged, dropped = [], [], 0, 0
    for episode, glitches in zip(episodes, find_glitches(episodes), strict=True):
        if not (corrupt := glitches.steps).any():
            kept.append(episode)
            continue
        touched.append(episode)
        lost = np.zeros(len(episode), bool)
        for start, stop in runs(corrupt):
            lost[start:stop] = stop - start > min(BRIEF, len(episode) - 1)
        states = None if episode.states is None else mended(episode.states, glitches.states)
        whole = dataclasses.replace(episode, actions=mended(episode.actions, glitches.actions), states=states)
        kept += [whole.cut(start, stop) for start, stop in runs(~lost)]
        bridged, dropped = bridged + int((corrupt & ~lost).sum()), dropped + int(lost.sum())
    counts = {"interpolated": bridged, "left out": dropped}
    if done := [f"{verb} {counted(count, 'step')}" for verb, count in counts.items() if count]:
        notes.append(f"{' and '.join(done)} with corrupt readings ({_named(touched)})")
    return kept


def _without_waits(episodes: list[Episode], notes: list[str]) -> list[Episode]:
    kept, counts = [], Counter[str]()
    for episode, waits in zip(episodes, find_waits(episodes), strict=True):
        moving = np.ones(len(episode), bool)
        for kind, start, stop in waits:
            moving[start:stop] = False
            counts[kind] += stop - start
        # Nothing moved during a pause, so its two sides join up. A cut would teach the robot to stop there.
        kept.append(episode.take(np.flatnonzero(moving)) if waits else episode)
    if counts:
        parts = ", ".join(f"{counts[kind]:,} {words}" for kind, words in WAITS.items() if counts[kind])
        notes.append(f"left out {counted(counts.total(), 'idle step')} ({parts})")
    return kept


def _at_one_rate(episodes: list[Episode], wanted: float | None, notes: list[str]) -> list[Episode]:
    rates = nominal_rates(episodes)
    if not (wanted := wanted or common_rate(episodes, rates)):
        return episodes
    kept, changed, slow = [], [], []
    for episode, rate in zip(episodes, rates, strict=True):
        if not rate or same_rate(rate, wanted):
            kept.append(episode)
        elif wanted > MAX_REPEATS * rate:
            slow.append(rate)
        else:
            kept.append(resampled(episode, rate, wanted))
            changed.append(rate)
    if slow and not kept:
        raise ActpredError(f"the episodes are at {hertz(slow)} but the model at {hertz([wanted])}; record at its rate")
    if changed:
        notes.append(f"resampled {counted(len(changed), 'episode')} from {hertz(changed)} to {hertz([wanted])}")
    if slow:
        notes.append(f"left out {counted(len(slow), 'episode')} at {hertz(slow)}, too slow for {hertz([wanted])}")
    return kept
