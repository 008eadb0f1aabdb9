"""What a model remembers of the values that it was trained on."""

import numpy as np

from actpred.data.columns import parked_columns
from actpred.data.episodes import Episode
from actpred.errors import ActpredError
from actpred.metadata import ModelMetadata, Stats
from actpred.policies.normalizer import anchor_matrix

CALM = np.float32(20)


def measure(metadata: ModelMetadata, episodes: list[Episode]) -> None:
    """Set the scales and the limits from the steps that a person drove."""
    metadata.actions = Stats.of(np.concatenate([e.actions[e.demonstrated] for e in episodes]))
    # Scaled up to the size of a real movement, a parked joint's tremble would drown the columns that matter.
    calm = np.where(parked_columns(episodes), CALM, np.float32(1))
    metadata.actions.std *= calm
    changes = [abs(np.diff(e.actions, axis=0))[e.demonstrated[1:] & e.demonstrated[:-1]] for e in episodes]
    metadata.max_change = np.concatenate(changes).max(0, initial=0).tolist()
    if metadata.config.state_dim:
        metadata.states = Stats.of(np.concatenate([episode.states for episode in episodes]))
    if metadata.config.action_head == "offset":
        metadata.offsets = _offsets(metadata, episodes)
        metadata.offsets.std *= calm


def _offsets(metadata: ModelMetadata, episodes: list[Episode]) -> Stats:
    if not (anchors := anchor_matrix(metadata)).any():
        raise ActpredError("--action-head offset needs a state that measures the actions in the same unit")
    lags, offsets = np.linspace(-1, metadata.config.chunk - 1, 5).round().astype(int), []
    for episode in episodes:
        steps = np.flatnonzero(episode.demonstrated)
        chunks = episode.actions[np.add.outer(lags, steps).clip(0, len(episode) - 1)]
        offsets += list(chunks - episode.states[steps] @ anchors)  # type: ignore[index]
    return Stats.of(np.concatenate(offsets))
