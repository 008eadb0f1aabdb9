"""The settings that are chosen from the data, each with its reason. A flag overrides any of them."""

from typing import Any, NamedTuple

import numpy as np

from actpred.data.columns import follows_positions, measured_columns
from actpred.data.episodes import Episode, rate_of

PLAN, EXECUTE = 1.6, 0.8  # seconds of an arm's movement
USUAL_RATE, MAX_CHUNK = 10, 48
MAX_EPOCHS, MIN_EPOCHS = 100, 5
# Samples after which more training gained little. A trajectory takes longer to learn than a reflex.
SAMPLES_TO_REACT, SAMPLES_TO_PLAN, SAMPLES_TO_RECITE = 300_000, 1_100_000, 150_000
FINE_TUNING_LR = 0.0005


class Choice(NamedTuple):
    """Values for some options, and why. One without a reason is too obvious to print."""

    values: dict[str, Any]
    reason: str = ""


def choose(episodes: list[Episode], settings: dict[str, Any], fine_tuning: bool) -> list[Choice]:
    """What suits these episodes. `settings` holds the values that are fixed already."""
    first, steps = episodes[0], sum(map(len, episodes))
    state_dim = settings.get("state_dim", 0 if first.states is None else first.states.shape[1])
    shape = {"action_dim": first.actions.shape[1], "state_dim": state_dim, "num_cameras": max(1, len(first.frames))}
    choices = [Choice(shape)]
    if settings.get("backbone") == "mobilenet":  # its feature map is too coarse for keypoints
        choices.append(Choice({"use_spatial_softmax": False}))
    if not first.frames:
        return [*choices, Choice({"epochs": max(MIN_EPOCHS, min(1000, SAMPLES_TO_RECITE // steps))})]

    measured = measured_columns(episodes) if state_dim else None
    plans = follows_positions(episodes, measured)
    if plans:
        choices += _for_an_arm(episodes, settings, measured)
    else:
        choices.append(Choice({"n_action_steps": 1}, "the actions are speeds or a gait, which must react at once"))
    epochs = int(np.clip(round((SAMPLES_TO_PLAN if plans else SAMPLES_TO_REACT) / steps), MIN_EPOCHS, MAX_EPOCHS))
    choices.append(Choice({"epochs": epochs}, f"there are {steps:,} steps"))
    if fine_tuning:
        choices.append(Choice({"lr": FINE_TUNING_LR}, "a higher rate would overwrite what the model knows"))
    return choices


def _for_an_arm(episodes: list[Episode], settings: dict[str, Any], measured: list[int | None] | None) -> list[Choice]:
    rate = rate_of(episode.timestamps for episode in episodes) or USUAL_RATE
    usual = max(settings.get("n_action_steps", 1), min(MAX_CHUNK, round(PLAN * rate)))
    chunk = settings.get("action_chunk_size", usual)
    executed = 1 if settings.get("use_temporal_ensembling") else max(1, round(chunk * EXECUTE / PLAN))
    choices = [Choice({"action_chunk_size": chunk, "n_action_steps": executed}, "the actions are smooth positions")]
    if measured and any(column is not None for column in measured):
        choices.append(Choice({"action_head": "offset"}, "the state measures them"))
    return choices
