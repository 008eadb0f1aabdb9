"""A trained model as the controller of a robot: its columns matched by name, and its limits from its training data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from actpred.bot4cj.script import HEADER, SERVOS
from actpred.errors import ActpredError
from actpred.images import Picture
from actpred.metadata import ModelMetadata
from actpred.predict import ActionPredictorInference
from actpred.robot.base import Robot
from actpred.robot.loop import Controller, Order, is_live
from actpred.utils.arrays import finite

FAR = 0.5  # of its recorded range, by which a state may lie outside that range
SWEEP = 1.0  # seconds in which a joint may cross its range, if the model does not say how fast it was moved


def state_columns(metadata: ModelMetadata) -> list[int | None]:
    """For each action column, the value of the state that measures it. Older models say so only by their statistics."""
    actions, states = metadata.actions, metadata.states
    found = metadata.state_columns or [None] * len(actions.mean)
    if states is None or len(states.mean) != len(actions.mean):
        return found
    if metadata.state_columns is None:
        alike = np.maximum(abs(states.mean - actions.mean), abs(states.std - actions.std)) < actions.std / 2
        found = [i if follows else None for i, follows in enumerate(alike)]
    if {i == j for i, j in enumerate(found) if j is not None} != {True}:
        return found
    # The state is in the order of the columns, so a joint that was parked is measured by the value that lies with it.
    parked = (abs(states.mean - actions.mean) < actions.std.max() / 10) & (actions.std <= abs(actions.mean) / 20)
    return [i if j is not None or parked[i] else None for i, j in enumerate(found)]


def driven_columns(metadata: ModelMetadata) -> np.ndarray:
    """False for the servos that the model never saw commanded. Older models hold a constant 0 for those."""
    if metadata.driven is not None:
        return np.array(metadata.driven)
    zero = (metadata.actions.low == 0) & (metadata.actions.high == 0)
    return ~(zero & np.isin(metadata.columns, HEADER[:SERVOS]))


def adopt(robot: Robot, metadata: ModelMetadata, hold: bool = False) -> None:
    """Let a robot that does not describe itself, such as a pipe, take its description from the model."""
    if robot.columns:
        return
    robot.columns, robot.state_columns = metadata.columns, state_columns(metadata)
    guessed = ["position" if hold or index is not None else "" for index in robot.state_columns]
    robot.kinds = robot.kinds or metadata.column_kinds or guessed


def _places(metadata: ModelMetadata, robot: Robot) -> list[int]:
    """The robot's column for each of the model's."""
    ours, theirs = metadata.columns, robot.columns
    if set(ours) <= set(theirs) and len(set(ours)) == len(ours):
        return [theirs.index(name) for name in ours]
    if ours == theirs or (not metadata.training["named"] and len(ours) == len(theirs)):
        return list(range(len(ours)))
    raise ActpredError(
        f"the model drives {', '.join(ours)}, but the robot has {', '.join(theirs)}; if these are the same, "
        "list the model's names, in the robot's order, as `columns` in the robot file"
    )


class Policy(Controller):
    """Asks the model for each action. `max_change`, in the model's columns, replaces the demonstrated limit."""

    def __init__(
        self,
        predictor: ActionPredictorInference,
        robot: Robot,
        cameras: Mapping[str, Any] | None,
        hz: float,
        max_change: np.ndarray | None = None,
    ):
        self.predictor, self.robot, self.hz = predictor, robot, hz
        # A slow prediction finishes in the background, except where time waits, as in a recording or a simulator.
        self.patience = 0.5 / hz if cameras is None or is_live(cameras) else None
        self.metadata = metadata = predictor.metadata
        self.places, self.blind = _places(metadata, robot), metadata.training["blind"]
        if cameras is not None and not self.blind and (missing := [c for c in predictor.cameras if c not in cameras]):
            raise ActpredError(
                f"the model needs the camera {', '.join(missing)}; add it to [cameras] in the robot file"
            )
        self.driven = driven_columns(metadata) | (robot.rest is None)
        self.limit = self.spread(self._demonstrated() if max_change is None else max_change, np.inf)
        self._blank = dict.fromkeys(predictor.cameras, np.zeros((*metadata.config.image_size, 3), np.uint8))
        for _ in range(2):  # the first predictions are slow
            predictor.step(self._blank, metadata.states.mean if metadata.states else None)
            predictor.reset()

    def spread(self, values: np.ndarray, other: float = np.nan) -> np.ndarray:
        """Values for the model's columns, put in the robot's."""
        result = np.full(len(self.robot.columns), other, np.float32)
        result[self.places] = values
        return result

    def decide(self, frames: dict[str, Picture], state: np.ndarray | None, sent: np.ndarray | None) -> Order:
        """The model's next action. A fresh start drops its history and the rest of its chunk."""
        if sent is None:
            self.predictor.reset()
        action = self.predictor.step(
            self._blank if self.blind else frames,
            self._checked(state),
            executed=None if sent is None else sent[self.places],
            patience=self.patience,
        )
        action = finite(action, (len(self.places),), "the model's action")
        return Order(self.spread(np.where(self.driven, action, np.nan)), self.limit, True)

    def _demonstrated(self) -> np.ndarray:
        metadata, robot = self.metadata, self.robot
        positions = np.equal(robot.kinds or [""] * len(robot.columns), "position")[self.places]
        if metadata.max_change is not None:
            limit = np.array(metadata.max_change, float)
        else:
            measured = [bool(robot.state_columns and robot.state_columns[i] is not None) for i in self.places]
            limit = np.where(measured, (metadata.actions.high - metadata.actions.low) / (SWEEP * self.hz), np.inf)
        slowest = limit[positions & (limit > 0)].min(initial=np.inf)  # a joint that never moved must still get there
        return np.where(positions, np.where(limit > 0, limit, slowest), np.inf)

    def _checked(self, state: np.ndarray | None) -> np.ndarray | None:
        if (seen := self.metadata.states) is None:
            return None
        if state is None or len(state) != len(seen.low):
            given = 0 if state is None else len(state)
            raise ActpredError(f"the model needs a state of {len(seen.low)} values, but the robot gives {given}")
        names = [f"value {n}" for n in range(1, len(state) + 1)]
        if len(state) == len(self.places) and self.robot.state_columns == list(range(len(state))):
            state, names = state[self.places], self.metadata.columns  # a pose is in the order of the columns
        spans = seen.high - seen.low
        margin = FAR * np.maximum(spans, spans.max() / 2) + 0.05 * abs(seen.mean)  # a parked joint has no range
        if (outside := np.maximum(seen.low - state, state - seen.high) - margin).max() > 0:
            i = int(outside.argmax())
            raise ActpredError(
                f"the state is far from any that was recorded: {names[i]} is {state[i]:.4g}, not {seen.low[i]:.4g} "
                f"to {seen.high[i]:.4g}; check its unit, or put the robot in a pose like those that you recorded"
            )
        return state
