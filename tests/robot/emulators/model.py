"""A predictor with no network, and a camera with no lens."""

from types import SimpleNamespace

import numpy as np

from actpred.metadata import Stats

RANDOM = np.random.default_rng(0)
JOINTS = [f"{j}.pos" for j in ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")]


def still_scene():
    """Always the same view, with a sensor's noise."""
    return (np.arange(64)[:, None] * 3 + RANDOM.integers(0, 4, (48, 64, 3))).astype(np.uint8)


class FakeModel:
    """Always wants `action`. `before` is called with the number of each step."""

    instruction, bgr = None, False

    def __init__(self, columns, action, *, rate=50, states=None, cameras=("main",), before=None, blind=False, **known):
        self.action, self.before, self.steps, self.log = np.float32(action), before, -2, []  # two steps warm it up
        self.columns, self.cameras, self.rate, self.action_dim = list(columns), list(cameras), rate, len(columns)
        self.state_dim = 0 if states is None else len(states[0])
        self.metadata = SimpleNamespace(
            **dict.fromkeys(["column_kinds", "max_change", "state_columns", "driven", "text"]),
            columns=self.columns,
            actions=Stats.of(np.array([self.action] if states is None else states)),
            states=None if states is None else Stats.of(np.array(states)),
            config=SimpleNamespace(image_size=(16, 16)),
            training={"named": True, "blind": blind},
        )
        vars(self.metadata).update(known)

    def reset(self, instruction=None):
        self.log.append("reset")

    def step(self, frames, state=None, *, executed=None, patience=None):
        self.steps += 1
        self.log.append(executed)
        self.state = state
        if self.before and self.steps > 0:
            self.before(self.steps)
        return self.action.copy()

    def close(self):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass
