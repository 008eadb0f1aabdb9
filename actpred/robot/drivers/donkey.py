"""A Donkey Car: a steering servo and a speed controller on a PCA9685."""

import time
from functools import partial
from pathlib import Path

import numpy as np

from actpred.robot.base import Robot
from actpred.robot.drivers.donkey_config import CarConfig
from actpred.robot.drivers.pca9685 import Boards, write_once
from actpred.sources import Camera

HZ = 60  # of the pulses; the counts in myconfig.py hold only at this frequency
ARMING = 1.0  # seconds of neutral, after which a speed controller obeys


class Donkey(Robot):
    """Takes its pins, pulses, rate and camera from the car's myconfig.py."""

    columns, kinds = ["steer", "throttle"], ["speed", "speed"]  # so a stop also straightens the wheels
    low, high, rest, rate = -1, 1, 0, 20

    def __init__(self, config: Path = Path("~/mycar/myconfig.py")):
        car = CarConfig(config.expanduser())
        self._steering, self._throttle = car.output("STEERING"), car.output("THROTTLE")
        self._boards, self._armed = Boards(), False
        self.rate = car.number("DRIVE_LOOP_HZ", 1, 120)
        self.failsafe = partial(write_once, {one.pin: one.count(0) for one in (self._throttle, self._steering)}, HZ)
        source = "picamera" if car.get("CAMERA_TYPE", "PICAM") == "PICAM" else f"webcam:{car.get('CAMERA_INDEX', 0)}"
        size, flips = f"{car.get('IMAGE_W')}x{car.get('IMAGE_H')}", (car.get(f"CAMERA_{way}FLIP") for way in "HV")
        self.cameras = {"main": Camera(source, size, max(30, self.rate or 0), None, *map(bool, flips))}

    def open(self) -> None:
        """Find the board."""
        self._boards.open([self._steering.pin, self._throttle.pin], HZ)

    def engage(self) -> None:
        """Arm the speed controller with neutral alone, so that the wheels never turn."""
        started = [board.start() for board in self._boards.values()]
        if any(started) or not self._armed:
            self._boards.write(self._throttle.pin, self._throttle.count(0))
            time.sleep(ARMING)
            self._armed = True

    def send(self, action: np.ndarray) -> None:
        """The throttle goes first, since a stop depends on it."""
        self._boards.write(self._throttle.pin, self._throttle.count(float(action[1])))
        self._boards.write(self._steering.pin, self._steering.count(float(action[0])))

    def describe(self) -> str:
        """The board, the channels and the counts."""
        outputs = {"steering": self._steering, "throttle": self._throttle}
        return "; ".join(
            f"{name} on channel {one.pin.channel} of {self._boards[one.pin[:2]].name}, counts "
            + " / ".join(str(one.count(value)) for value in (-1, 0, 1))
            for name, one in outputs.items()
        )

    def close(self) -> None:
        """Let go of the bus."""
        self._boards.close()
