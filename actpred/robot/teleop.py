"""A person's controls: a stick, named gaits, sliders or a leader arm. Each turns what the page sends into an action."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from actpred.bot4cj import script
from actpred.bot4cj.blocks import ScriptError, read_text
from actpred.errors import ActpredError
from actpred.robot.base import Robot
from actpred.robot.description import RobotDescription
from actpred.robot.drivers.donkey import Donkey
from actpred.robot.drivers.sim import Simulator
from actpred.robot.loop import Order

HANDOVER = 0.25  # seconds in which a stick or a gait takes over from the last command
GENTLE = 0.25  # of its range a second, at which a joint closes the gap to a leader arm
SLIDER_SPEED = 0.6  # of its range a second, at the full speed limit
MOVED = 0.02  # of its range; a leader arm that moves further has been touched
WALKER_GAITS = {"forward": "trot", "left": "spin-left", "right": "spin-right"}
WALKER_GAITS |= {"forward-left": "curve-left", "forward-right": "curve-right"}


@dataclass(frozen=True)
class Input:
    """What the person is doing now. `targets` holds the sliders that are being moved, by column."""

    x: float = 0.0
    y: float = 0.0
    gait: str | None = None
    targets: dict[int, float] = field(default_factory=dict)


class Controls:
    """One way of driving. `speed` is the speed limit, from 0 to 1."""

    default_speed = 1.0

    def __init__(self, robot: Robot, hz: float):
        self.robot, self.hz = robot, hz
        self.low, self.high = (
            np.broadcast_to(one, len(robot.columns)).astype(float) for one in (robot.low, robot.high)
        )
        self.speeds = np.equal(robot.kinds or [], "speed")
        self._limited = self.speeds & ["steer" not in name for name in robot.columns]  # by the speed limit
        self._gap: np.ndarray | None = None
        self._pose, self._ticks = np.zeros(len(robot.columns)), 0

    def describe(self) -> dict[str, Any]:
        """What the page needs to draw these controls."""
        raise NotImplementedError

    def touched(self, given: Input) -> bool:
        """Whether the person is using them."""
        return bool(given.x or given.y or given.gait or given.targets)

    def let_go(self) -> None:
        """The policy drives from here on."""

    def take_over(self, pose: np.ndarray) -> None:
        """The person drives from here on, starting from the command `pose`."""
        self._pose, self._gap, self._ticks = pose.copy(), None, 0

    def order(self, given: Input, speed: float) -> Order | None:
        """This tick's order."""
        raise NotImplementedError

    def capped(self, action: np.ndarray, speed: float) -> np.ndarray:
        """A policy's action within the speed limit. It is not scaled, since it learned from scaled commands."""
        return np.where(self._limited, action.clip(speed * self.low, speed * self.high), action)

    def _eased(self, action: np.ndarray) -> np.ndarray:
        """Fade out the difference from the command at which the person took over."""
        if self._gap is None:
            self._gap = np.nan_to_num(self._pose - action)
        self._ticks += 1
        return action + self._gap * max(0, 1 - self._ticks / (HANDOVER * self.hz))


class Stick(Controls):
    """Steering and throttle, or whatever the robot's `from_stick` makes of two axes."""

    def __init__(self, robot: Robot, hz: float):
        super().__init__(robot, hz)
        self.default_speed, self._reversing = 1.0 if isinstance(robot, Simulator) else 0.5, 0

    def describe(self) -> dict[str, Any]:
        """One axis or two."""
        return {"kind": "stick", "axes": min(2, len(self.robot.columns))}

    def order(self, given: Input, speed: float) -> Order:
        """Speeds are scaled by the limit, and steering is not."""
        action = np.asarray(self.robot.from_stick(given.x, given.y), float) * np.where(self._limited, speed, 1)
        action = self._eased(action)
        if isinstance(self.robot, Donkey):  # its speed controller brakes at first, and reverses only after a neutral
            self._reversing = self._reversing + 1 if action[1] < 0 else 0
            action[1] *= self._reversing != 2
        return Order(action, np.inf, False)


def read_gait(path: Path, hz: float) -> np.ndarray:
    """A script as one row a tick. Servos that it has not commanded are NaN."""
    try:
        rows = script.commands(read_text(path))
        rows[rows[:, script.DELAY] <= 0, script.DELAY] = 1000 / hz
        # A gait is a cycle, so its first row follows its last.
        first = np.where(np.isnan(rows[0]), np.nan, rows[-1])
        steps = script.interpolate(np.r_[first[None], rows], 1000 / hz)[1:]
    except ScriptError as error:
        raise ActpredError(f"{path}, {error}") from None
    return steps


class Gaits(Controls):
    """Plays a script, over and over, while its button is held. A gait named for a direction is on the stick too."""

    def __init__(self, robot: Robot, hz: float, scripts: dict[str, Path]):
        super().__init__(robot, hz)
        if len(robot.columns) != len(script.COLUMNS):
            raise ActpredError("[gaits] is for a bot4cj robot")
        self._gaits, self._phase = {name: read_gait(path, hz) for name, path in scripts.items()}, 0.0
        self._playing: np.ndarray | None = None

    def describe(self) -> dict[str, Any]:
        """The gaits' names."""
        return {"kind": "gaits", "gaits": list(self._gaits)}

    def take_over(self, pose: np.ndarray) -> None:
        """The next gait joins in where it is nearest to `pose`."""
        super().take_over(pose)
        self._playing = None

    def order(self, given: Input, speed: float) -> Order:
        """The speed limit slows the gait down. With no gait, the robot stays as it is."""
        along = "forward" if given.y > 0.4 else "back" if given.y < -0.4 else ""
        across = "right" if given.x > 0.4 else "left" if given.x < -0.4 else ""
        name = next((name for name in (given.gait, f"{along}-{across}", across, along) if name in self._gaits), None)
        action = np.full(len(script.COLUMNS), np.nan)
        if name is not None:
            steps = self._gaits[name]
            if self._playing is None:
                self._phase = float(np.nansum(abs(steps - self._pose)[:, : script.SERVOS], 1).argmin())
            elif len(steps) != len(self._playing):
                self._phase = -speed  # gaits of one length are variants, and keep their phase
            self._playing, self._phase = steps, (self._phase + speed) % len(steps)
            before, share = steps[int(self._phase)], self._phase % 1
            action = self._eased(before + share * np.nan_to_num(steps[(int(self._phase) + 1) % len(steps)] - before))
        action[script.DELAY] = 1000 / self.hz
        return Order(action, np.inf, False)


class Sliders(Controls):
    """One slider a column. A position stays where it was put, and a speed springs back to 0."""

    default_speed = 0.5

    def __init__(self, robot: Robot, hz: float):
        super().__init__(robot, hz)
        if not np.isfinite(self.high - self.low).all():
            raise ActpredError("sliders need to know each column's range; give the robot's driver low and high")

    def describe(self) -> dict[str, Any]:
        """Each column's range."""
        return {"kind": "sliders", "low": self.low.tolist(), "high": self.high.tolist()}

    def order(self, given: Input, speed: float) -> Order | None:
        """Positions move towards their sliders, as fast as the limit allows."""
        self._pose = np.where(self.speeds, 0, self._pose)
        if self.robot.rest is None and np.isnan(self._pose).any():
            if not given.targets:  # nobody knows where it is, so it gets no command until a slider is moved
                return None
            self._pose = np.where(np.isnan(self._pose), (self.low + self.high) / 2, self._pose)
        for column, value in given.targets.items():
            self._pose[column] = value * (speed if self._limited[column] else 1)
        limit = np.where(self.speeds, np.inf, SLIDER_SPEED * speed * (self.high - self.low) / self.hz)
        return Order(self._pose.copy(), limit, False)


class Leader(Controls):
    """The robot copies a second arm, which the person moves by hand."""

    def __init__(self, robot: Robot, hz: float, leader: Any):
        super().__init__(robot, hz)
        self._leader, self._left_at = leader, None
        leader.release()

    def describe(self) -> dict[str, Any]:
        """Each column's range, to show the pose."""
        return {"kind": "leader", "low": self.low.tolist(), "high": self.high.tolist()}

    def let_go(self) -> None:
        """Note where the leader was left."""
        self._left_at = self._leader.read()

    def touched(self, given: Input) -> bool:
        """Whether the leader has moved since."""
        return bool((abs(self._leader.read() - self._left_at) > MOVED * (self.high - self.low)).any())

    def order(self, given: Input, speed: float) -> Order:
        """The robot follows the leader's motion at once, and closes any gap between their poses slowly."""
        pose, step = self._leader.read(), GENTLE * (self.high - self.low) / self.hz
        gap = self._pose - pose if self._gap is None else self._gap
        self._gap = gap - gap.clip(-step, step)
        return Order(pose + self._gap, np.multiply(self.robot.max_speed, speed / self.hz), False)


def controls_for(description: RobotDescription, hz: float) -> Controls:
    """The controls that fit an open robot."""
    robot, gaits = description.robot, description.gaits
    if not robot.columns:
        raise ActpredError("to drive a pipe by hand, give its columns and kinds in the robot file")
    if description.leader:
        return Leader(robot, hz, description.leader)
    if robot.columns == script.COLUMNS and not gaits:
        if not isinstance(robot, Simulator):
            raise ActpredError('name your scripts under [gaits] in the robot file, as in forward = "walk.mt"')
        gaits = {name: Path(__file__).parents[1] / "gaits" / f"{file}.mt" for name, file in WALKER_GAITS.items()}
    if gaits:
        return Gaits(robot, hz, gaits)
    own_stick = type(robot).from_stick is not Robot.from_stick
    return (
        Stick(robot, hz)
        if own_stick or (len(robot.columns) <= 2 and "speed" in (robot.kinds or []))
        else Sliders(robot, hz)
    )
