"""A bot4cj walker: hobby servos on a PCA9685, wired as its own @Servo table says."""

from pathlib import Path

import numpy as np

from actpred.bot4cj import script
from actpred.bot4cj.blocks import ScriptError, read_text
from actpred.bot4cj.servos import read_servos
from actpred.errors import ActpredError
from actpred.robot.base import Robot
from actpred.robot.drivers.pca9685 import COUNTS, Boards, Pin

HZ = 50
AT_ZERO, PER_DEGREE = 0.0005 * HZ * COUNTS, 0.002 / 180 * HZ * COUNTS  # 0.5 ms to 2.5 ms
SHORTEST, LONGEST = 0.01, 10.0  # seconds that a row may last


class Bot4cj(Robot):
    """`servos` is any script with the robot's @Servo table. The speaker is not driven."""

    columns, kinds, rest, rate = script.COLUMNS, script.KINDS, script.STANDING, 20

    def __init__(self, servos: Path):
        try:
            self._servos = read_servos(read_text(servos))
        except ScriptError as error:
            raise ActpredError(f"{servos}, {error}") from None
        self._pins, self._boards = {column: Pin(*servo[:3]) for column, servo in self._servos.items()}, Boards()
        self.low = low = np.full(len(self.columns), -np.inf)
        self.high = high = -low
        for column, servo in self._servos.items():
            low[column], high[column] = servo.low - servo.offset, servo.high - servo.offset

    def open(self) -> None:
        """Find the board."""
        self._boards.open(list(self._pins.values()), HZ)

    def engage(self) -> None:
        """Wake the board. A servo gets no pulse until it is commanded."""
        for board in self._boards.values():
            board.start()

    def last_command(self) -> np.ndarray:
        """The angles of the pulses that the board is still making."""
        angles = np.full(len(self.columns), np.nan)
        for column, pin in self._pins.items():
            if count := self._boards[pin[:2]].read(pin.channel):
                angles[column] = self._servos[column].angle((count + 0.5 - AT_ZERO) / PER_DEGREE)
        return angles

    def send(self, action: np.ndarray) -> None:
        """Command every servo in the table."""
        self.send_only(action, np.ones(len(action), bool))

    def send_only(self, action: np.ndarray, driven: np.ndarray) -> None:
        """Command the servos that are driven."""
        for column, servo in self._servos.items():
            if driven[column]:
                self._boards.write(self._pins[column], int(AT_ZERO + PER_DEGREE * servo.turn(float(action[column]))))

    def duration(self, action: np.ndarray) -> float | None:
        """The row's delay."""
        delay = float(action[script.DELAY]) / 1000
        return min(max(delay, SHORTEST), LONGEST) if delay > 0 else None

    def describe(self) -> str:
        """The board and each servo's channel."""
        wiring = ", ".join(f"s{column + 1} on {pin.channel}" for column, pin in self._pins.items())
        return f"{' and '.join(board.name for board in self._boards.values())}, with {wiring}"

    def close(self) -> None:
        """Let go of the bus. The servos keep their pulses, so the robot stays standing."""
        self._boards.close()
