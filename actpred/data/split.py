"""Which steps train and which are held out."""

import random
from collections import Counter

from actpred.data.episodes import Episode
from actpred.errors import ActpredError
from actpred.metadata import ModelMetadata


def split(episodes: list[Episode], share: float, gap: int, seed: int) -> tuple[list[Episode], dict[str, int]]:
    """The training episodes, and for each of their keys the first step that validation may use."""
    sizes: Counter[str] = Counter()
    for episode in episodes:
        sizes[episode.key] += len(episode)
    keys = list(sizes)
    random.Random(seed).shuffle(keys)
    wanted, held, held_steps = share * sizes.total(), set[str](), 0
    for key in keys:
        if held_steps + sizes[key] / 2 < wanted and len(held) + 1 < len(keys):
            held.add(key)
            held_steps += sizes[key]
    if held_steps < wanted / 3:  # few episodes: take the smallest that says something, but never most of the data
        fitting = [key for key in keys if wanted / 3 <= sizes[key] <= sizes.total() / 2]
        held = {min(fitting, key=sizes.__getitem__)} if fitting else set()
    used = {e.key: e.start + len(e) for e in episodes if e.key not in held}
    if held:
        return [episode for episode in episodes if episode.key not in held], used

    # One episode holds nearly everything, so its end is held out, after a gap that no window crosses.
    key = max(keys, key=sizes.__getitem__)
    steps = sorted({step for e in episodes if e.key == key for step in range(e.start, e.start + len(e))})
    if len(steps) < 2:
        raise ActpredError("one step is too little to train on and to validate; record more")
    first_held = len(steps) - min(len(steps) - 1, max(1, round(share * len(steps))))
    stop, used[key] = steps[first_held - min(gap, first_held // 2)], steps[first_held]
    parts = (e.cut(0, max(0, stop - e.start)) if e.key == key else e for e in episodes)
    return [part for part in parts if len(part)], used


def held_out(episodes: list[Episode], metadata: ModelMetadata) -> list[Episode]:
    """What the model has not trained on. Episodes are known by content, so renaming them changes nothing."""
    used = metadata.training.get("used", {})
    parts = (e.cut(max(0, used.get(e.key, 0) - e.start), len(e)) for e in episodes)
    return [part for part in parts if len(part)]


def check_fit(episodes: list[Episode], metadata: ModelMetadata, remedy: str, instruction: str | None = None) -> None:
    """Refuse episodes that lack something that the model needs."""
    for episode in episodes:
        if (width := episode.actions.shape[1]) != metadata.config.action_dim:
            raise ActpredError(f"{episode.name}/actions.npy has {width} columns but {remedy.format(width=width)}")
        if episode.columns and metadata.training.get("named") and episode.columns != metadata.columns:
            raise ActpredError(f"{episode.name} has the columns {episode.columns}, not {metadata.columns}")
        if episode.frames and (missing := set(metadata.cameras) - set(episode.frames)):
            raise ActpredError(f"{episode.name} lacks the camera {min(missing)}, which the model needs")
        if metadata.states and (episode.states is None or episode.states.shape[1] != len(metadata.states.mean)):
            raise ActpredError(f"{episode.name} needs a states.npy of {len(metadata.states.mean)} columns")
        if metadata.policy == "vla" and not (instruction or episode.instruction):
            raise ActpredError(f"{episode.name} needs an instruction.txt that says what the task is")
