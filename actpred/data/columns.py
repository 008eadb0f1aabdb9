"""What the recordings say of their action columns."""

import numpy as np

from actpred.data.episodes import Episode, declared

FOLLOWS = 0.5  # standard deviations of a command, within which a position must follow it
SMOOTH = 0.3  # standard deviations per step, on average; a gait moves further
PARKED = 0.02  # of the largest standard deviation among the joints
FEW_COUNTS = 24
TREMBLE = 0.002  # of a column's own mean


def parked_columns(episodes: list[Episode]) -> np.ndarray:
    """Which columns do not really move: constants, and joints that only tremble while others work."""
    actions = np.concatenate([episode.actions for episode in episodes], dtype=float)
    spread, joints = actions.std(0), declared(episodes, "position")
    if episodes[0].states is not None and episodes[0].states.shape[1] == len(spread):  # a reading for each joint
        joints = ~declared(episodes, "speed")
    # Units may differ, so a small column must also look like noise, or like a few counts of an encoder.
    levels = np.array([len(np.unique(column)) for column in actions.T])
    noisy = np.sqrt((np.diff(actions, axis=0) ** 2).sum(0) / len(actions)) > spread / 2
    small = joints & (spread < PARKED * spread[joints].max(initial=0))
    parked = (spread <= TREMBLE * abs(actions.mean(0))) | (small & (noisy | ((levels > 2) & (levels <= FEW_COUNTS))))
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
