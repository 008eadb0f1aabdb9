"""Each kind of robot, wired to its emulator. These fixtures serve the tests of `drive` too."""

import sys
import time
from pathlib import Path

import pytest
from robot.emulators.arm import Arm

from actpred.robot.drivers import donkey

MODULES = Path(__file__).parent / "emulators" / "modules"
SERVOS = """@Servo
name  max min offset controller channel;
  s1   90   -      - pca9685-0        6;
  s2 -180   -      -         -        5;
  s3  180  20     25         -       14;
  s9  180   0      0         -        0;
@"""


def until(condition, seconds=20):
    ended = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < ended
        time.sleep(0.01)
    return result


def robot_file(kind, *lines):
    Path("robot.toml").write_text("\n".join([f'kind = "{kind}"', *lines]))
    return "robot.toml"


def car_file(config="", *lines):
    Path("myconfig.py").write_text(config)
    return robot_file("donkey", 'config = "myconfig.py"', *lines)


def walker_file(*lines):
    Path("std.mt").write_text(SERVOS)
    return robot_file("bot4cj", 'servos = "std.mt"', *lines)


def arm_file(arm, *lines, unit="degrees"):
    return robot_file("so101", f'port = "{arm.port}"', f'unit = "{unit}"', *lines)


@pytest.fixture
def board(tmp_path, monkeypatch):
    """The stand-in for smbus2, with a PCA9685 that has just been switched on. picamera2 is there too."""
    monkeypatch.setenv("I2C_FOLDER", str(tmp_path))
    monkeypatch.syspath_prepend(MODULES)
    monkeypatch.setattr(donkey, "ARMING", 0)
    sys.modules.pop("smbus2", None)
    import smbus2

    smbus2.power_on()
    return smbus2


@pytest.fixture
def arm():
    yield (made := Arm())
    made.unplug()
