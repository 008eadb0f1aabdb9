"""The settings that are chosen from the data, each with its reason. A flag overrides any of them."""

from typing import Any, NamedTuple

import numpy as np

from actpred.data.columns import follows_positions, measured_columns
from actpred.data.episodes import Episode, rate_of
from actpred.data.scene import CHANGE, view

PLAN, EXECUTE, REACT = 1.6, 0.8, 0.2  # seconds: predicted, executed, and executed where the scene does not wait
USUAL_RATE, MAX_CHUNK = 10, 48
MAX_EPOCHS, MIN_EPOCHS = 100, 5
# Samples after which more training gained little. A trajectory takes longer to learn than a reflex.
SAMPLES_TO_REACT, SAMPLES_TO_PLAN, SAMPLES_TO_RECITE = 130_000, 520_000, 100_000
LARGE = 10_000  # steps, from which a batch of 128 still gives enough updates, and dropout only slows learning
FINE_TUNING_LR = 0.0005
GLANCES = 24


class Choice(NamedTuple):
    """Values for some options, and why. One without a reason is too obvious to print."""

    values: dict[str, Any]
    reason: str = ""


def choose(episodes: list[Episode], settings: dict[str, Any], fine_tuning: bool) -> list[Choice]:
    """What suits these episodes. `settings` holds the values that are fixed already."""
    first, steps = episodes[0], sum(map(len, episodes))
    choices = []
    if settings.get("backbone") == "mobilenet":  # its feature map is too coarse for keypoints
        choices.append(Choice({"use_spatial_softmax": False}))
    if not first.frames:
        return [*choices, Choice({"epochs": int(np.clip(SAMPLES_TO_RECITE // steps, MIN_EPOCHS, 5 * MAX_EPOCHS))})]

    measured = measured_columns(episodes) if first.states is not None else None
    if plans := follows_positions(episodes, measured):
        choices += _for_an_arm(episodes, settings, any(column is not None for column in measured or ()))
    else:
        choices.append(Choice({"n_action_steps": 1}, "the actions are speeds or a gait, which must react at once"))
    epochs = int(np.clip(round((SAMPLES_TO_PLAN if plans else SAMPLES_TO_REACT) / steps), MIN_EPOCHS, MAX_EPOCHS))
    larger = {"batch_size": 128, "dropout": 0.0} if plans and steps >= LARGE else {}
    choices.append(Choice({"epochs": epochs} | larger, f"there are {steps:,} steps"))
    if fine_tuning:
        choices.append(Choice({"lr": FINE_TUNING_LR}, "a higher rate would overwrite what the model knows"))
    return choices


def _for_an_arm(episodes: list[Episode], settings: dict[str, Any], measured: bool) -> list[Choice]:
    rate, waits = rate_of(episode.timestamps for episode in episodes) or USUAL_RATE, _scene_waits(episodes)
    usual = max(settings.get("n_action_steps", 1), min(MAX_CHUNK, round(PLAN * rate)))
    chunk = settings.get("action_chunk_size", usual)
    executed = max(1, round(chunk * (EXECUTE if waits else REACT) / PLAN))
    values = {"action_chunk_size": chunk, "n_action_steps": 1 if settings.get("use_temporal_ensembling") else executed}
    scene = "a scene that waits for the robot" if waits else "a scene that moves by itself"
    choices = [Choice(values, f"the actions are smooth positions in {scene}")]
    if measured:
        choices.append(Choice({"action_head": "offset"}, "the state measures them"))
    if measured and waits:
        choices.append(Choice({"frame_len": 1}, "older frames would show only the robot's own motion, to be copied"))
    return choices


def _scene_waits(episodes: list[Episode]) -> bool:
    """Whether the picture comes to rest when the robot does."""
    moments = [(episode, step) for episode in episodes for step in range(1, len(episode))]
    paths = [e.actions if e.states is None else e.states for e in episodes]
    unit = np.concatenate(paths).std(0) + 1e-9
    speeds = np.concatenate([(abs(np.diff(path, axis=0)) / unit).sum(1) for path in paths])
    order = np.argsort(speeds, kind="stable")

    def change(candidates: np.ndarray) -> float:
        picked = (moments[i] for i in candidates[:: -(-len(candidates) // GLANCES)])
        return float(np.median([np.nan_to_num(abs(view(e, step) - view(e, step - 1))).max() for e, step in picked]))

    return change(order[: 1 + len(order) // 20]) < max(CHANGE / 2, change(order) / 2)
