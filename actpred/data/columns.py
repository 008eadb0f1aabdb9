"""What the recordings say of their action columns."""

from dataclasses import replace

import numpy as np

from actpred.data.episodes import Episode, declared

FOLLOWS = 0.5  # standard deviations of a command, within which a position must follow it
SMOOTH = 0.3  # standard deviations per step, on average; a gait moves further
PARKED = 0.02  # of the largest standard deviation among the joints
TREMBLE = 0.002  # of a column's own mean


def in_order(episode: Episode, columns: list[str]) -> Episode:
    """The episode with its columns in this order, if it has just these."""
    if not episode.columns or episode.columns == columns or sorted(episode.columns) != sorted(set(columns)):
        return episode
    order = [episode.columns.index(name) for name in columns]
    kinds = episode.column_kinds and [episode.column_kinds[i] for i in order]
    return replace(episode, actions=episode.actions[:, order], columns=columns, column_kinds=kinds)


def parked_columns(episodes: list[Episode]) -> np.ndarray:
    """Which columns do not really move: constants, and joints that only tremble while others work."""
    actions = np.concatenate([episode.actions for episode in episodes], dtype=float)
    spread, joints = actions.std(0), declared(episodes, "position")
    if episodes[0].states is not None and episodes[0].states.shape[1] == len(spread):  # a reading for each joint
        joints = ~declared(episodes, "speed")
    joints &= (abs(actions).max(0) > 1) | (np.ptp(actions, axis=0) < 0.5)  # a gripper may go from 0 to 1 beside degrees
    parked = (spread <= TREMBLE * abs(actions.mean(0))) | (joints & (spread < PARKED * spread[joints].max(initial=0)))
    return spread == 0 if parked.all() else parked


def follows_positions(episodes: list[Episode], measured: list[int | None] | None) -> bool:
    """Whether the actions are a smooth path of positions, such as an arm's, and not speeds or a gait."""
    spread = np.concatenate([episode.actions for episode in episodes]).std(0)
    moving = np.flatnonzero(~parked_columns(episodes))
    kinds = next((episode.column_kinds for episode in episodes if episode.column_kinds), None)
    if kinds:
        positions = all(kinds[i] == "position" for i in moving)
    else:
        positions = measured is not None and 2 * sum(measured[i] is not None for i in moving) > len(moving)
    changes = np.concatenate([abs(np.diff(episode.actions[:, moving], axis=0)) for episode in episodes])
    return bool(positions and changes.size and (changes.mean(0) / spread[moving]).mean() < SMOOTH)


def measured_columns(episodes: list[Episode]) -> list[int | None]:
    """For each action column, the value of the state that follows it in the same unit, as a joint follows its goal."""
    actions = np.concatenate([episode.actions for episode in episodes])
    states = np.concatenate([episode.states for episode in episodes if episode.states is not None])
    found: list[int | None] = []
    for column in actions.T:
        gaps = np.sqrt(((states - column[:, None]) ** 2).mean(0))
        found.append(int(gaps.argmin()) if gaps.min() < FOLLOWS * column.std() else None)
    return found
