"""The guard, which every command passes on its way to a motor."""

import threading
import time
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from actpred.errors import ActpredError
from actpred.robot.base import Robot
from actpred.robot.watchdog import Watchdog
from actpred.utils.arrays import finite

BUS_WAIT = 0.2  # seconds that a stop waits for a read that may have hung
MAX_GLIDE = 10.0  # seconds; a stop pose that is further away is not reached


class Guard:
    """Keeps commands within the robot's limits, starts positions from the measured pose, and stops the robot.

    A stop sends speeds to 0 and holds positions. A `stop_action` replaces that, and positions glide to it.
    The watchdog steps in a little after the loop itself should have. `halt` may be called from any thread.
    """

    def __init__(
        self,
        robot: Robot,
        *,
        stop_action: np.ndarray | None = None,
        start_action: np.ndarray | None = None,
        stale_after: float = 0.5,
    ):
        self.robot, self.stop_action, self.patience = robot, stop_action, max(0.5, stale_after) + 0.3
        kinds = np.array(robot.kinds or [""] * len(robot.columns))
        self.speeds, self.positions = kinds == "speed", kinds == "position"
        if stop_action is None and not (known := self.speeds | self.positions).all():
            raise ActpredError(
                f"nothing says how to stop {', '.join(np.array(robot.columns)[~known])}; give --stop-action with "
                'the values that stop the robot, such as "0,0", or --stop-action hold to keep its pose'
            )
        self._start = next((one for one in (start_action, stop_action) if one is not None), None)
        self._measures = {i: j for i, j in enumerate(robot.state_columns or ()) if j is not None and self.positions[i]}
        self.last = np.where(self.speeds, 0, np.nan).astype(np.float32)  # NaN where nobody knows
        self.measured = np.full_like(self.last, np.nan)
        self.sent: np.ndarray | None = None  # the latest command, while the robot is moving
        self.halted = False
        self._driven, self._limit, self._period = self.speeds.copy(), np.full(len(kinds), np.inf), 0.0
        self._owes_stop = stop_action is not None and not self._measures
        self._lock = threading.Lock()
        self._watchdog: Watchdog | None = None

    def __enter__(self) -> Self:
        for known in self._start, self.robot.last_command():
            if known is not None:
                self.last = np.where(np.isnan(known), self.last, known).astype(np.float32)
        self.robot.engage()
        if self.robot.failsafe and (self.speeds.any() or self._owes_stop):
            self._watchdog = Watchdog(self.robot.failsafe, self.robot.output)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            self.stop()
        except (OSError, ActpredError):
            if not isinstance(error, Exception):  # otherwise the first error is the one that names the cause
                raise
        finally:
            if self._watchdog:
                self._watchdog.close()

    def read(self) -> np.ndarray | None:
        """The robot's state."""
        with self._lock:
            values = self.robot.read()
        if values is None:
            return None
        state = finite(values, (np.size(values),), "the state")
        if max(self._measures.values(), default=0) >= len(state):
            raise ActpredError(f"the state has {len(state)} values, too few to hold the robot's pose")
        self.measured[list(self._measures)] = state[list(self._measures.values())]
        return state

    def pose(self) -> np.ndarray:
        """The command from which the next one counts: the last one, or after a stop the measured pose."""
        return self.last if self.sent is not None else np.where(np.isnan(self.measured), self.last, self.measured)

    def send(self, action: np.ndarray, limit: ArrayLike, period: float) -> np.ndarray | None:
        """Move towards `action`, by at most `limit`, and return the command. NaN leaves a column alone."""
        with self._lock:
            if self.halted:
                return None
            robot, last, idle = self.robot, self.pose(), np.isnan(action)
            if self.sent is None:
                robot.engage()
            self._limit, self._period = np.minimum(limit, np.multiply(robot.max_speed, period)), period
            wanted = np.where(idle, np.where(self.speeds, 0, last), np.clip(action, robot.low, robot.high))
            self._driven |= ~idle
            self.last = np.fmin(np.fmax(wanted, last - self._limit), last + self._limit).astype(np.float32)
            command = self._filled(self.last)
            if self._watchdog:
                stop = np.where(self.positions, command, self._stop_command())
                self._watchdog.feed(stop.tolist(), (robot.duration(command) or period) + self.patience)
            self._owes_stop, self.sent = True, None  # a command that fails may still have arrived
            robot.send_only(command.copy(), self._driven)
            self.sent = command
            return command

    def stop(self) -> None:
        """Stop the robot now. The next command starts it again, from the measured pose."""
        locked = self._lock.acquire(timeout=BUS_WAIT)
        try:
            sent, self.sent = self.sent, None
            if not self._owes_stop:
                return
            if self.stop_action is not None:
                self._glide(self.stop_action)
            elif self.speeds.any() and not np.array_equal(self._stop_command(), sent):  # type: ignore[arg-type]
                self.last = np.where(self.speeds, np.float32(0), self.last)
                self.robot.send_only(self._filled(self.last), self._driven)
            self._owes_stop = False
            if self._watchdog:
                self._watchdog.rest()
        finally:
            if locked:
                self._lock.release()

    def halt(self) -> None:
        """Stop the robot, and drop every command until `halted` is cleared."""
        self.halted = True
        self.stop()

    def _stop_command(self) -> np.ndarray:
        if self.stop_action is not None:
            return self.stop_action
        return self._filled(np.where(self.speeds, np.float32(0), self.last))

    def _glide(self, goal: np.ndarray) -> None:
        limit = np.where(self.positions & (self._limit > 0), self._limit, np.inf)
        ended = time.monotonic() + MAX_GLIDE
        while True:
            self.last = np.fmin(np.fmax(goal, self.last - limit), self.last + limit).astype(np.float32)
            self.robot.send_only(self.last.copy(), np.ones(len(goal), bool))
            if self._watchdog:
                self._watchdog.rest()
            if np.array_equal(self.last, goal) or time.monotonic() > ended:
                return
            time.sleep(self._period)

    def _filled(self, command: np.ndarray) -> np.ndarray:
        if not (unknown := np.isnan(command)).any():
            return command
        if self.robot.rest is None:
            raise ActpredError(f"nothing commands or measures {', '.join(np.array(self.robot.columns)[unknown])}")
        return np.where(unknown, self.robot.rest, command).astype(np.float32)
