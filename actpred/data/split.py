"""Which steps train and which are held out."""

import random
from collections import defaultdict

import numpy as np

from actpred.data.episodes import Episode
from actpred.errors import ActpredError
from actpred.metadata import ModelMetadata

ENOUGH = 0.75  # of the share asked for; where whole episodes give less, the end of another is added


def split(episodes: list[Episode], share: float, seed: int, seen: dict[str, int]) -> dict[str, int]:
    """For each episode to train on, by key, the first row that is held out. Those not listed are held out whole.

    `seen` is the same for a parent model, whose training steps can never be held out.
    """
    rows: dict[str, list[int]] = defaultdict(list)
    for episode in episodes:
        rows[episode.key] += episode.rows[episode.demonstrated].tolist()
    ends = sorted((int(episode.rows[-1]) + 1, episode.key) for episode in episodes)
    used = {key: end for end, key in ends} | seen
    new = [key for key in rows if key not in seen]
    random.Random(seed).shuffle(new)
    corrected = {episode.key for episode in episodes if not episode.demonstrated.all()}
    new = [key for key in new if key not in corrected] or new  # corrections are too scarce to hold out
    total, training = sum(map(len, rows.values())), len(rows)
    if total < 2 and share:
        raise ActpredError("one step is too little to train on and to validate; record more")
    missing = share * total - sum(row >= seen[key] for key in rows.keys() & seen for row in rows[key])
    for key in new:
        if len(rows[key]) / 2 < missing and training > 1:
            missing, training = missing - len(rows[key]), training - 1
            del used[key]
    if missing > (1 - ENOUGH) * share * total and (left := [key for key in new if key in used]):
        key = max(left, key=lambda key: len(rows[key]))
        if (steps := sorted(set(rows[key])))[1:]:
            used[key] = steps[-min(len(steps) - 1, max(1, round(missing)))]
        elif training > 1:
            del used[key]
    return used


def trained_on(episodes: list[Episode], used: dict[str, int], gap: int) -> list[Episode]:
    """The steps to train on. Before a held-out end, `gap` steps go to neither side, so that no window crosses."""
    parts = []
    for episode in episodes:
        stop = int(np.searchsorted(episode.rows, used.get(episode.key, 0)))
        parts.append(episode.cut(0, stop if stop == len(episode) else stop - min(gap, stop // 2)))
    if not (parts := [part for part in parts if part.demonstrated.any()]):
        raise ActpredError("too few steps were driven by a person to train on and to validate; record more")
    return parts


def held_out(episodes: list[Episode], metadata: ModelMetadata) -> list[Episode]:
    """What neither the model nor a parent trained on. Episodes are known by content, so renaming changes nothing."""
    used = metadata.training["used"]
    parts = (e.between(used.get(e.key, 0)) for e in episodes)
    return [part for part in parts if len(part)]
