"""Bringing episodes into the shape that one model takes."""

from dataclasses import replace

from actpred.data.episodes import Episode
from actpred.errors import ActpredError
from actpred.metadata import ModelMetadata


def conform(
    episodes: list[Episode], metadata: ModelMetadata, remedy: str, instruction: str | None = None
) -> list[Episode]:
    """The episodes with just the model's cameras and state, and its order of columns.

    `remedy` ends the error for another number of columns, and may hold {width}.
    """
    episodes = [_in_order(episode, metadata.columns) for episode in episodes]
    _check_fit(episodes, metadata, remedy, instruction)
    return [
        replace(
            episode,
            frames={camera: episode.frames[camera] for camera in metadata.cameras if episode.frames},
            states=episode.states if metadata.config.state_dim else None,
        )
        for episode in episodes
    ]


def _in_order(episode: Episode, columns: list[str]) -> Episode:
    if not episode.columns or episode.columns == columns or sorted(episode.columns) != sorted(set(columns)):
        return episode
    order, states = [episode.columns.index(name) for name in columns], episode.states
    actions, kinds = episode.actions[:, order], episode.column_kinds and [episode.column_kinds[i] for i in order]
    # A state has no names. If it is a pose in the episode's own order, it must move with the columns.
    if states is not None and states.shape == actions.shape:
        states = (
            states[:, order] if abs(states[:, order] - actions).mean() < abs(states - actions).mean() / 2 else states
        )
    return replace(episode, actions=actions, states=states, columns=columns, column_kinds=kinds)


def _check_fit(episodes: list[Episode], metadata: ModelMetadata, remedy: str, instruction: str | None = None) -> None:
    """Refuse episodes that lack something that the model needs."""
    for episode in episodes:
        if (width := episode.actions.shape[1]) != metadata.config.action_dim:
            raise ActpredError(f"{episode.name}/actions.npy has {width} columns but {remedy.format(width=width)}")
        if episode.columns and metadata.training.get("named") and episode.columns != metadata.columns:
            raise ActpredError(f"{episode.name} has the columns {episode.columns}, not {metadata.columns}")
        if episode.frames and (missing := set(metadata.cameras) - set(episode.frames)):
            raise ActpredError(f"{episode.name} lacks the camera {min(missing)}, which the model needs")
        if (size := metadata.config.state_dim) and (episode.states is None or episode.states.shape[1] != size):
            raise ActpredError(
                f"{episode.name} needs a states.npy of {size} columns; --state-dim 0 trains without a state"
            )
        if metadata.policy == "vla" and not (instruction or episode.instruction):
            raise ActpredError(f"{episode.name} needs an instruction.txt that says what the task is")
