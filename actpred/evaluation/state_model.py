"""How a state follows the commands, so that a free run can follow the model's own and not the recorded ones."""

import numpy as np

from actpred.data.episodes import Episode

ECHOES = 0.8  # correlation with a past command, or with its change


def _correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = ((x - x.mean(0)) / (x.std(0) + 1e-12) for x in (a, b))
    return abs(a.T @ b) / len(a)


class StateModel:
    """A linear model of each state value that echoes an action column, in whatever unit: a joint, or its speed.

    Other values, such as a distance sensor's, are left as they were recorded.
    """

    def __init__(self, episodes: list[Episode]):
        self.echoes: dict[int, tuple[int, np.ndarray]] = {}  # by state value: the column, and the coefficients
        parts = [
            (e.states[2:], e.states[1:-1], e.actions[2:], e.actions[1:-1], e.actions[:-2])
            for e in episodes
            if e.states is not None and len(e) > 2
        ]
        if not parts:
            return
        state, before, now, last, earlier = (np.concatenate(part, dtype=float) for part in zip(*parts, strict=True))
        level, change = _correlation(state, last), _correlation(state, last - earlier)
        # A sensor that the driver reacts to goes more closely with the coming action than with the last.
        causes = _correlation(state - before, now - last) > _correlation(state - before, last - earlier) + 0.05
        strength = np.maximum(level * ~causes, change)
        for value in np.flatnonzero(strength.max(1) > ECHOES):
            column = int(strength[value].argmax())
            inputs = np.c_[before[:, value], last[:, column], earlier[:, column], np.ones(len(state))]
            self.echoes[int(value)] = column, np.linalg.lstsq(inputs, state[:, value], rcond=1e-6)[0]

    def follow(self, recorded: np.ndarray, before: np.ndarray, last: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """The state after the commands `earlier` and `last`."""
        state = recorded.copy()
        for value, (column, coefficients) in self.echoes.items():
            state[value] = coefficients @ [before[value], last[column], earlier[column], 1]
        return state
