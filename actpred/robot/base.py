"""What every robot has. To add one, subclass `Robot` and give it a line in `description.DRIVERS`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


class Robot:
    """A driver. It needs `columns`, `kinds` and `send`; its constructor takes the settings of the robot file."""

    columns: list[str] = []
    kinds: list[str] | None = None  # "speed", which is 0 at rest, or "position", which holds
    low: ArrayLike = -np.inf
    high: ArrayLike = np.inf
    max_speed: ArrayLike = np.inf  # the most that a column may change in a second, whoever drives
    rest: ArrayLike | None = None  # stands for a position that nobody has commanded or measured
    state_columns: list[int | None] | None = None  # for each column, the value of `read` that measures it
    rate: float | None = None  # Hz, where no model says
    cameras: dict[str, Any] = {}  # used if the robot file names none
    # Called with the stop command by a separate process, if ours is killed or hangs. It must be picklable.
    failsafe: Callable[[list[float]], object] | None = None
    output: Any = None  # a file that is the standard output of that process
    instruction: str | None = None  # the task that a simulator's scene sets
    scene = 0  # a simulator counts its fresh starts here

    def open(self) -> None:
        """Find the hardware. This must move nothing."""

    def engage(self) -> None:
        """Make the motors ready, where they stand. This precedes the first command, and the first after each stop."""

    def read(self) -> ArrayLike | None:
        """The state, such as the joints' positions, or None if the robot has no sensors."""
        return None

    def send(self, action: np.ndarray) -> object:
        """Command every column."""
        raise NotImplementedError

    def send_only(self, action: np.ndarray, driven: np.ndarray) -> None:
        """Like `send`, for a robot that can leave alone the columns where `driven` is false."""
        self.send(action)

    def last_command(self) -> ArrayLike | None:
        """Where an earlier program left a robot that has no sensors; NaN where that is unknown."""
        return None

    def duration(self, action: np.ndarray) -> float | None:
        """Seconds until the next command, if the action itself says."""
        return None

    def from_stick(self, x: float, y: float) -> ArrayLike:
        """The action for a stick that is pushed right by `x` and forward by `y`, each from -1 to 1."""
        push = np.array([x, y])[: len(self.columns)]
        low, high = np.nan_to_num(self.low, neginf=-1), np.nan_to_num(self.high, posinf=1)
        origin = np.where(np.equal(self.kinds or [], "speed"), 0, (low + high) / 2)
        return origin + abs(push) * (np.where(push > 0, high, low) - origin)

    def describe(self) -> str:
        """A line about the open robot, for a person."""
        return ""

    def close(self) -> None:
        """Let go of the bus. Motors must keep holding."""

    def __enter__(self) -> Self:
        try:
            self.open()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class FunctionRobot(Robot):
    """A robot made of the caller's functions."""

    def __init__(self, actuator: Callable[[np.ndarray], object], state: Callable[[], ArrayLike] | None = None):
        self._actuator, self._state = actuator, state

    def read(self) -> ArrayLike | None:
        """The caller's state."""
        return self._state() if self._state else None

    def send(self, action: np.ndarray) -> None:
        """Call the actuator."""
        self._actuator(action)
