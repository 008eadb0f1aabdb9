"""Checking a robot file against the hardware."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from actpred.errors import ActpredError
from actpred.images import jpeg, to_rgb
from actpred.robot.base import Robot
from actpred.robot.description import RobotDescription
from actpred.robot.guard import Guard
from actpred.robot.health import CameraMonitor, Deadline
from actpred.robot.loop import Controller, Loop, Order
from actpred.robot.teleop import read_gait
from actpred.utils.console import say
from actpred.utils.files import write_whole

HZ, WATCHED = 20, 1.2  # seconds for which each camera is watched
NUDGE, NUDGE_SECONDS = {"position": 0.05, "speed": 0.1}, 1.5  # of a column's range


def _hardware(robot: Robot) -> str:
    with robot:
        state, found = robot.read(), robot.describe() or "opened"
    return found if state is None else f"{found}; its state is {', '.join(f'{v:.1f}' for v in np.ravel(state))}"


def _camera(description: RobotDescription, name: str, folder: Path) -> str:
    hz, deadline = description.robot.rate or HZ, Deadline(f"the camera {name} gave nothing for {{}}; check its cable")
    with ExitStack() as stack:
        stack.callback(deadline.close)
        if (camera := description.cameras[name]) in description.robot.cameras.values() and callable(camera):
            stack.enter_context(description.robot)
        camera = replace(description, cameras={name: camera}).open_cameras(stack, hz)[name]
        frame, monitor = deadline.call(camera, 1), CameraMonitor(name, 0.5)
        ended, path = time.monotonic() + WATCHED * getattr(camera, "live", True), folder / f"camera-{name}.jpg"
        try:
            while (asked := time.monotonic()) < ended and (seen := deadline.call(camera, 1)) is not None:
                monitor.check(frame := seen, time.monotonic() - asked, 1 / hz)
                time.sleep(max(0, asked + 1 / hz - time.monotonic()))
        finally:
            write_whole(path, jpeg(np.ascontiguousarray(pixels := to_rgb(frame))))
    return f"{pixels.shape[1]}x{pixels.shape[0]}; see {path}"


def _gait(path: Path) -> str:
    return f"{path}, {len(read_gait(path, HZ)) / HZ:.1f} s"


def check(description: RobotDescription, folder: Path) -> Iterator[tuple[str, bool, str]]:
    """Try each part, moving nothing: its name, whether it works, and what was found. Pictures go in `folder`."""
    parts: dict[str, Callable[[], str]] = {"robot": partial(_hardware, description.robot)}
    parts |= {"leader": partial(_hardware, description.leader)} if description.leader else {}
    parts |= {f"camera {name}": partial(_camera, description, name, folder) for name in description.cameras}
    parts |= {f"gait {name}": partial(_gait, path) for name, path in description.gaits.items()}
    for name, attempt in parts.items():
        try:
            yield name, True, attempt()
        except (ActpredError, OSError) as error:
            yield name, False, str(error)


class _Nudge(Controller):
    """Moves one column out and back, smoothly."""

    def __init__(self, guard: Guard, column: int):
        self.guard, self.column, self.shares = guard, column, iter(np.hanning(round(NUDGE_SECONDS * HZ)))
        self.origin: float | None = None

    def decide(self, frames: object, state: object, sent: object) -> Order:
        robot, column, pose = self.guard.robot, self.column, self.guard.pose()
        low, high = (float(np.broadcast_to(one, pose.shape)[column]) for one in (robot.low, robot.high))
        if self.origin is None:
            unknown = (low + high) / 2 if robot.rest is None else np.broadcast_to(robot.rest, pose.shape)[column]
            self.origin = float(unknown if np.isnan(pose[column]) else pose[column])
        reach = NUDGE["speed" if self.guard.speeds[column] else "position"] * (high - low)
        action = np.full_like(pose, np.nan)
        action[column] = self.origin + next(self.shares) * (reach if self.origin + reach <= high else -reach)
        return Order(action, np.inf, False)


def nudge(robot: Robot, wanted: str) -> None:
    """Move the column `wanted`, or each in turn for "all", a little way and back."""
    with robot:
        bounded = np.isfinite(np.subtract(robot.high, robot.low) * np.ones(len(robot.columns)))
        if not (movable := [name for name, known in zip(robot.columns, bounded, strict=True) if known]):
            raise ActpredError("--move needs to know the robot's range; give its driver low and high")
        if wanted not in (*movable, "all"):
            raise ActpredError(f"--move takes all, or one of {', '.join(movable)}")
        for name in movable if wanted == "all" else [wanted]:
            say(f"Moving {name}")
            guard = Guard(robot)
            Loop(guard, {}, _Nudge(guard, robot.columns.index(name)), HZ).run(round(NUDGE_SECONDS * HZ))
