"""The SO-101 and SO-100 arms, in LeRobot's columns and units."""

import json
from pathlib import Path

import numpy as np

from actpred.errors import ActpredError, first_line
from actpred.robot.base import Robot
from actpred.robot.drivers import feetech
from actpred.robot.drivers.feetech import FeetechBus

JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
UNITS = ("degrees", "percent")
FIELDS = ("id", "drive_mode", "homing_offset", "range_min", "range_max")
STS3215, TURN, OVERLOAD = 777, 4095, 32
CALIBRATE = "calibrate the arm with lerobot-calibrate"


def _read_calibration(path: Path) -> np.ndarray:
    """A row for each of FIELDS, a column for each joint."""
    try:
        stored = json.loads(path.read_text("utf-8-sig"))
        return np.array([[int(stored[joint][field]) for joint in JOINTS] for field in FIELDS])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ActpredError(f"{path} is not LeRobot's calibration of an SO arm ({first_line(error)})") from None


class SO101(Robot):
    """`unit` is "degrees", or "percent" for -100 to 100. The gripper always goes from 0 to 100."""

    columns, kinds = [f"{joint}.pos" for joint in JOINTS], ["position"] * len(JOINTS)
    state_columns, rate = list(range(len(JOINTS))), 30
    max_speed = 300  # degrees a second, which is about all that these servos can do

    def __init__(self, port: str, unit: str = "", calibration: Path | None = None):
        if unit not in UNITS:
            raise ActpredError(
                'set unit to "degrees", or to "percent" if your data runs from -100 to 100, as LeRobot recorded '
                "up to 0.4.3"
            )
        self.port, self.unit, self._file = port, unit, calibration
        self._stored = None if calibration is None else _read_calibration(calibration)
        self._ids = list(range(1, len(JOINTS) + 1)) if self._stored is None else self._stored[0].tolist()

    def open(self) -> None:
        """Find the servos and read their calibration."""
        self._bus = bus = FeetechBus(self.port, dict(zip(self._ids, JOINTS, strict=True)))
        self._refuse(np.not_equal(bus.read(feetech.MODEL), STS3215), "is not an STS3215; check the port")
        self._refuse(np.not_equal(bus.read(feetech.MODE), 0), f"is not in position mode; {CALIBRATE}")
        offsets, least, greatest = (np.array(bus.read(r)) for r in (feetech.OFFSET, feetech.LEAST, feetech.GREATEST))
        flipped = np.zeros(len(JOINTS), bool)
        if self._stored is not None:
            # The servo subtracts its offset itself, so the file's ranges hold only if the two agree.
            self._refuse(offsets != self._stored[2], f"is not calibrated as {self._file} says; is it the other arm's?")
            flipped, least, greatest = self._stored[1] > 0, self._stored[3], self._stored[4]
        untouched = (least == 0) & (greatest == TURN) & np.not_equal(JOINTS, "wrist_roll")
        self._refuse(untouched | (least >= greatest), f"has no calibration; {CALIBRATE}")
        gripper, span = np.equal(JOINTS, "gripper"), np.where(flipped, least - greatest, greatest - least)
        # A count is `_zero + _scale * value`.
        self._scale = np.where(gripper, span / 100, TURN / 360 if self.unit == "degrees" else span / 200)
        self._zero = np.where(gripper, np.where(flipped, greatest, least), (least + greatest) / 2)
        self._range, self._clamped = (least, greatest), gripper | (self.unit == "percent")
        self.low, self.high = np.sort((np.array(self._range) - self._zero) / self._scale, 0)

    def _refuse(self, wrong: np.ndarray, reason: str) -> None:
        if wrong.any():
            raise ActpredError(f"{JOINTS[wrong.argmax()]} on {self.port} {reason}")

    def engage(self) -> None:
        """Turn the torque on, with each goal set to where the joint is. An old goal would make it jump."""
        bus = self._bus
        if limp := [id for id, on in zip(self._ids, bus.read(feetech.TORQUE), strict=True) if not on]:
            present = dict(zip(self._ids, bus.read(feetech.POSITION), strict=True))
            bus.write(feetech.GOAL, {id: present[id] for id in limp})
            # A write has no reply, and this one must have arrived.
            goals = dict(zip(self._ids, bus.read(feetech.GOAL), strict=True))
            self._refuse(
                np.array([id in limp and goals[id] != present[id] for id in self._ids]),
                "lost a command; check its cable",
            )
            bus.write(feetech.ACCELERATION, dict.fromkeys(limp, 254))  # as LeRobot records
            bus.write(feetech.TORQUE, dict.fromkeys(limp, 1))

    def release(self) -> None:
        """Turn the torque off, so that a leader arm can be moved by hand."""
        self._bus.write(feetech.TORQUE, dict.fromkeys(self._ids, 0))

    def read(self) -> np.ndarray:
        """The joints' positions."""
        counts = np.array(self._bus.read(feetech.POSITION))
        for joint, alarms in zip(JOINTS, self._bus.alarms.values(), strict=True):
            alarms &= ~OVERLOAD if joint == "gripper" else alarms  # a gripper stalls whenever it holds something
            if causes := [cause for bit, cause in feetech.ALARMS.items() if alarms & bit]:
                raise ActpredError(f"{joint} reports {' and '.join(causes)}; check its load and its power supply")
        return (np.where(self._clamped, counts.clip(*self._range), counts) - self._zero) / self._scale

    def send(self, action: np.ndarray) -> None:
        """Set the goals, within the calibrated range."""
        counts = (self._zero + self._scale * action + 1e-3).clip(*self._range)  # 1e-3 undoes float32's rounding
        self._bus.write(feetech.GOAL, dict(zip(self._ids, counts.astype(int).tolist(), strict=True)))

    def describe(self) -> str:
        """The supply and the warmest servo."""
        volts, heat = min(self._bus.read(feetech.VOLTAGE)) / 10, max(self._bus.read(feetech.TEMPERATURE))
        return f"six calibrated servos on {self.port}, at {volts:g} V and up to {heat} C"

    def close(self) -> None:
        """Close the port. The torque stays on, or the arm would fall."""
        if hasattr(self, "_bus"):
            self._bus.close()
