"""Running a model on a robot: one that actpred can drive, the caller's own functions, or a Donkey Car's manage.py."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from actpred.dataset import DataRecorder
from actpred.errors import ActpredError
from actpred.predict import ActionPredictorInference, CameraFrames
from actpred.robot.base import FunctionRobot, Robot
from actpred.robot.description import load_robot
from actpred.robot.drivers.donkey import Donkey
from actpred.robot.guard import Guard
from actpred.robot.loop import Loop, Step
from actpred.robot.policy import Policy, adopt
from actpred.utils.arrays import finite
from actpred.utils.console import warn

HOLD = "hold"


class ControlLoop:
    """Lets a model drive, behind the guard. The keywords are the flags of `run`; docs/run.md is the reference."""

    def __init__(
        self,
        predictor: ActionPredictorInference,
        *,
        hz: float | None = None,
        max_change: ArrayLike | None = None,
        start_action: ArrayLike | None = None,
        stop_action: ArrayLike | str | None = None,
        stale_after: float = 0.5,
        record: str | os.PathLike | None = None,
    ):
        if hz is not None and not hz > 0:
            raise ActpredError(f"--hz must be above 0, not {hz}")
        self.predictor, self.hz, self.stale_after, self.record = predictor, hz, stale_after, record
        self.hold = isinstance(stop_action, str) and stop_action == HOLD
        if max_change is not None and np.size(max_change) == 1:
            max_change = np.repeat(max_change, predictor.action_dim)
        given = {"--max-change": max_change, "--start-action": start_action}
        self.max_change, self.start_action, self.stop_action = (
            None if values is None else finite(values, (predictor.action_dim,), name)
            for name, values in (given | {"--stop-action": None if self.hold else stop_action}).items()
        )
        if self.max_change is not None and (self.max_change < 0).any():
            raise ActpredError("--max-change cannot be negative")
        self._loop: Loop | None = None

    def run(
        self,
        camera: Callable[[], CameraFrames | None] | None,
        actuator: Callable[[np.ndarray], object],
        state: Callable[[], ArrayLike] | None = None,
        ticks: int | None = None,
    ) -> dict[str, float]:
        """Drive the caller's functions until `ticks`, a signal, an error, or the camera returns None."""
        cameras = {self.predictor.cameras[0]: camera} if camera else {}
        return self.drive(FunctionRobot(actuator, state), cameras, ticks)

    def run_robot(self, robot: str | os.PathLike, ticks: int | None = None) -> dict[str, float]:
        """Drive the robot of a robot file, or "sim:NAME", with its cameras."""
        description = load_robot(robot)
        with ExitStack() as stack:
            stack.enter_context(description.robot)
            blind = self.predictor.metadata.training["blind"] and not self.record
            cameras = {} if blind else description.open_cameras(stack, self.rate_for(description.robot))
            return self.drive(description.robot, cameras, ticks)

    def drive(self, robot: Robot, cameras: Mapping[str, Any], ticks: int | None = None) -> dict[str, float]:
        """Drive an open robot, with a function for each camera. Returns `statistics()`."""
        loop = self.prepare(robot, cameras)
        if not self.record:
            loop.run(ticks)
            return self.statistics()
        if not cameras:
            raise ActpredError("--record needs a camera; give --source, or [cameras] in the robot file")
        predictor, kinds = self.predictor, robot.kinds if all(robot.kinds or [""]) else None
        named = predictor.metadata.training["named"] or robot.columns != predictor.columns
        how: dict[str, Any] = {"columns": robot.columns if named else None, "kinds": kinds, "bgr": predictor.bgr}
        with DataRecorder(self.record, instruction=predictor.instruction, **how) as recorder:

            def record(step: Step) -> None:
                if step.first:
                    recorder.flush()
                if step.sent is not None:
                    recorder.record(step.frames, step.sent, step.state, step.time, by_policy=True)

            loop.record = record
            loop.run(ticks)
        return self.statistics()

    def prepare(self, robot: Robot, cameras: Mapping[str, Any]) -> Loop:
        """Match the model to the robot, and build the loop. Nothing moves yet."""
        metadata, hz = self.predictor.metadata, self.rate_for(robot)
        adopt(robot, metadata, self.hold)
        if not cameras and not metadata.training["blind"]:
            raise ActpredError("this model needs a camera; give --source, or [cameras] in the robot file")
        policy = Policy(
            self.predictor, robot, None if isinstance(robot, FunctionRobot) else cameras, hz, self.max_change
        )
        if self.start_action is not None and np.isinf(policy.limit).all():
            raise ActpredError("--start-action has no effect without --max-change")
        if self.stop_action is not None and len(policy.places) < len(robot.columns):
            raise ActpredError("--stop-action needs a model of all the robot's columns; leave it out")
        start, stop = (None if one is None else policy.spread(one) for one in (self.start_action, self.stop_action))
        if stop is not None:
            stop = np.clip(stop, robot.low, robot.high).astype(np.float32)
        guard = Guard(robot, start_action=start, stop_action=stop, stale_after=self.stale_after)
        self._loop = Loop(guard, cameras, policy, hz, stale_after=self.stale_after, paced=self.hz is None)
        return self._loop

    def rate_for(self, robot: Robot) -> float:
        """Ticks per second: as given, as the model's episodes were recorded, or as the robot usually runs."""
        if rate := self.hz or self.predictor.rate or robot.rate:
            return rate
        raise ActpredError("give --hz, the rate at which you recorded; the model's episodes had no timestamps")

    def statistics(self) -> dict[str, float]:
        """The last run's ticks, missed ticks, rate, and latency from having a frame to having sent its action."""
        if self._loop is None:
            return dict.fromkeys(["ticks", "missed", "hz", "p50_ms", "p99_ms", "max_ms"], 0)
        return self._loop.statistics()


class DonkeyPilot:
    """A part for Donkey Car's manage.py: (cam/image_array, user/mode) in, (pilot/angle, pilot/throttle) out.

    After a fault the throttle stays at 0 until the mode has been `user` again.
    """

    def __init__(self, model: str | os.PathLike, **how: Any):
        self._control = ControlLoop(ActionPredictorInference(model, **how))
        self._robot = robot = FunctionRobot(lambda _: None)
        robot.columns, robot.kinds, robot.rate = Donkey.columns, Donkey.kinds, Donkey.rate
        robot.low, robot.high, robot.rest = Donkey.low, Donkey.high, Donkey.rest
        self._image: np.ndarray | None = None
        self._stack, self._failed = ExitStack(), False
        self._loop: Loop | None = None
        self._prepare()  # so that a wrong model is refused before the car starts

    def _prepare(self) -> Loop:
        return self._control.prepare(self._robot, {self._control.predictor.cameras[0]: lambda: self._image})

    def run(self, image: np.ndarray | None, mode: str | None) -> tuple[float, float]:
        """Steering and throttle for this frame. Add the part with no `run_condition`."""
        if mode in (None, "user") or image is None:
            self.shutdown()
            self._failed &= image is None
            return 0.0, 0.0
        self._image, self._loop = image, self._loop or self._stack.enter_context(self._prepare())
        try:
            if not self._failed:
                self._loop.tick()
        except ActpredError as error:
            self._failed = True
            self._loop.guard.stop()
            warn(f"{error}. The pilot has stopped the car; switch to user mode and back to go on")
        steer, throttle = np.nan_to_num(self._loop.guard.last).tolist()
        return steer, throttle

    def shutdown(self) -> None:
        """Forget the history. Donkey Car calls this at the end."""
        self._stack.close()
        self._loop = None
