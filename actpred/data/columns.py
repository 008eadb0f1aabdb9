"""What the recordings say of their action columns."""

import numpy as np

from actpred.data.episodes import Episode

FOLLOWS = 0.5  # standard deviations of a command, within which a position must follow it


def measured_columns(episodes: list[Episode]) -> list[int | None]:
    """For each action column, the value of the state that follows it in the same unit, as a joint follows its goal."""
    actions = np.concatenate([episode.actions for episode in episodes])
    states = np.concatenate([episode.states for episode in episodes if episode.states is not None])
    found: list[int | None] = []
    for column in actions.T:
        gaps = np.sqrt(((states - column[:, None]) ** 2).mean(0))
        found.append(int(gaps.argmin()) if gaps.min() < FOLLOWS * column.std() else None)
    return found
