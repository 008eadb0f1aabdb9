import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scservo_sdk as sdk
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from robot.emulators.arm import Arm
from robot.emulators.model import JOINTS, FakeModel, still_scene
from robot.rigs import SERVOS, arm_file, car_file, robot_file, until, walker_file

from actpred.bot4cj.script import COLUMNS
from actpred.control import ControlLoop
from actpred.errors import ActpredError
from actpred.images import decode
from actpred.robot import check, loop
from actpred.robot.description import load_robot
from actpred.robot.drivers import feetech


def send(file, *actions):
    with load_robot(file).robot as robot:
        robot.engage()
        for action in actions:
            robot.send(np.float32(action))


def drive(file, model, ticks, **how):
    with load_robot(file).robot as robot:
        ControlLoop(model, stale_after=30, **how).drive(robot, {"main": still_scene}, ticks)


def test_a_car_gives_donkey_cars_counts_and_arms_with_neutral(board):
    send(car_file(), [-1, -1], [0, 0], [1, 1], [0.2, 0.1], [-0.5, -0.25])
    assert board.prescale() == 101
    assert board.history(1) == [460, 375, 290, 358, 417]
    assert board.history(0) == [370, 220, 370, 500, 383, 332]


NEW = """
import os
os.remove("myconfig.py")
# PWM_STEERING_THROTTLE = {"STEERING_LEFT_PWM": 1}
PWM_STEERING_THROTTLE = {
    "PWM_STEERING_PIN": "PCA9685.1:40.13", "PWM_THROTTLE_PIN": "PCA9685.1:40.2",  # 油门
    "STEERING_LEFT_PWM": 300, "STEERING_RIGHT_PWM": 400, "THROTTLE_FORWARD_PWM": 1,
    "PWM_STEERING_INVERTED": True, "PWM_THROTTLE_SCALE": 2.0,
}
PWM_STEERING_THROTTLE["THROTTLE_FORWARD_PWM"] = 410
STEERING_LEFT_PWM = 7
"""
OLD = 'DRIVE_TRAIN_TYPE = "I2C_SERVO"\nSTEERING_CHANNEL = 3\nSTEERING_LEFT_PWM = 420\nPCA9685_I2C_BUSNUM = None'


@pytest.mark.parametrize(
    ("config", "pulses"), [(NEW, {13: 3795, 2: 820}), (OLD, {3: 420, 0: 450}), ("", {1: 460, 0: 444})]
)
def test_myconfig_is_read_over_config_and_never_run(board, config, pulses):
    Path("config.py").write_text('THROTTLE_FORWARD_PWM = 450\nPWM_STEERING_THROTTLE = {"THROTTLE_FORWARD_PWM": 444}')
    send(car_file(config), [-1, 1])
    assert board.pulses() == pulses and Path("myconfig.py").exists()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("THROTTLE_STOPPED_PWM = 300 + trim", "line 1: THROTTLE_STOPPED_PWM is computed"),
        ("if wet:\n    THROTTLE_FORWARD_PWM = 400", "THROTTLE_FORWARD_PWM is computed"),
        ("PWM_STEERING_THROTTLE.update(STEERING_LEFT_PWM=3)", "is computed"),
        ("DRIVE_TRAIN_TYPE = 'DC_TWO_WHEEL'", "driver of your own"),
        ("PWM_STEERING_THROTTLE = {'PWM_STEERING_PIN': 'PIGPIO.BCM.13'}", "not on a PCA9685"),
        ("STEERING_LEFT_PWM = 5000", "from 0 to 4095"),
        (" oops = 1", "not valid Python"),
    ],
)
def test_a_myconfig_that_would_be_misread_is_refused(config, cause):
    with pytest.raises(ActpredError, match=cause):
        load_robot(car_file(config))


def test_a_walker_follows_its_own_servo_table(board):
    send(walker_file(), *([angle] * 18 for angle in (0, 45, 90, 135, -30)))
    assert board.prescale() == 121
    assert board.history(0) == [102, 204, 307, 409, 102]
    assert board.history(6) == [102, 204, 307, 307, 102]  # at most 90
    assert board.history(5) == [512, 409, 307, 204, 512]  # reversed
    assert board.history(14) == [159, 261, 364, 466, 147]  # 25 more, and at least 20


@pytest.mark.parametrize("known", [{"driven": [True] + [False] * 9 + [True] * 8}, {}], ids=["said", "older model"])
def test_a_servo_that_no_script_named_gets_no_pulse(board, known):
    drive(walker_file(), FakeModel(COLUMNS, [45] + [0] * 17, **known), 2)
    assert board.pulses() == {6: 204}


def test_a_walker_starts_from_its_last_pulses_and_keeps_each_rows_delay(board, monkeypatch):
    send(walker_file(), [0] * 18)
    model = FakeModel(["s1.A", "spk.delay"], [90, 120], rate=None, max_change=[45, 500])
    periods, tick = [], loop.Loop.tick
    monkeypatch.setattr(loop.Loop, "tick", lambda self: (tick(self), periods.append(self.period))[0])
    model.before = lambda step: model.action.put(1, 40 * step)
    drive(walker_file(), model, 3)
    assert board.history(6)[:3] == [102, 204, 307] and periods == pytest.approx([0.04, 0.08, 0.12])


class Wire:
    """A port of Feetech's SDK that only listens."""

    is_using, written = False, b""
    clearPort = setPacketTimeout = lambda *_: None

    def writePort(self, packet):
        self.written = bytes(packet)
        return len(packet)


def test_packets_equal_those_of_the_sdk(arm):
    wire, protocol, goals = Wire(), sdk.PacketHandler(0), [2048, 1024, 3000, 1500, 255, 2047]
    reader, writer = sdk.GroupSyncRead(wire, protocol, 56, 2), sdk.GroupSyncWrite(wire, protocol, 42, 2)
    bus = feetech.FeetechBus(arm.port, dict.fromkeys(range(1, 7), "joint"))
    bus.write(feetech.GOAL, dict(enumerate(goals, 1)))
    bus.read(feetech.POSITION)
    bus.close()
    for id, goal in enumerate(goals, 1):
        reader.addParam(id)
        writer.addParam(id, [sdk.SCS_LOBYTE(goal), sdk.SCS_HIBYTE(goal)])
    expected = [(group.txPacket(), wire.written)[1] for group in (writer, reader)]
    assert arm.packets[:2] == expected and expected[1].hex() == "fffffe0a82380201020304050626"


def test_the_sdk_understands_the_emulator(arm):
    port = sdk.PortHandler(arm.port)
    port.setBaudRate(1_000_000)
    port.isPacketTimeout = lambda: False
    assert sdk.PacketHandler(0).read2ByteTxRx(port, 3, 56) == (2048, sdk.COMM_SUCCESS, 0)
    port.closePort()


@given(st.binary(max_size=12).filter(lambda noise: b"\xff\xff" not in noise), st.integers(2, 7), st.integers(1, 255))
def test_a_damaged_reply_is_dropped_and_its_neighbours_are_kept(noise, place, flip):
    first, second = bytearray.fromhex("ffff0104000008f2"), bytes.fromhex("ffff020420ffffdb")
    first[place] ^= flip
    assert feetech.replies(noise + first + noise + second, 2) == {2: (32, 65535)}


@pytest.mark.parametrize("fault", ["late", "corrupt", "missing", "noise"])
def test_a_bad_reply_is_asked_for_again(arm, fault):
    with load_robot(arm_file(arm)).robot as robot:
        arm.faults.append(fault)
        assert robot.read() == pytest.approx([0, 0, 0, 0, 0.044, 50], abs=0.001)
        arm.silent.add(4)
        with pytest.raises(ActpredError, match=r"wrist_flex \(ID 4\) does not answer"):
            robot.read()


def test_heat_stops_the_arm_but_a_gripper_may_strain(arm):
    with load_robot(arm_file(arm)).robot as robot:
        arm.alarms[6] = 32
        robot.read()
        arm.alarms[2] = 4
        with pytest.raises(ActpredError, match="shoulder_lift reports overheating"):
            robot.read()


@pytest.mark.parametrize(
    ("unit", "counts"),
    [("degrees", [2559, 1024, 3072, 2048, 1023, 1536]), ("percent", [2508, 1024, 3072, 2048, 204, 1536])],
)
def test_units_are_lerobots_and_the_torque_comes_on_where_the_arm_stands(arm, unit, counts):
    send(arm_file(arm, unit=unit), [45, -150, 150, 0, -90, 25])
    until(lambda: len(arm.moves) == 3)
    assert arm.moves == [[2048] * 6, [2048] * 6, counts]


def test_lerobots_file_must_belong_to_the_arm():
    arm = Arm(offset=2048 + 70)  # sign and magnitude
    joint = {"drive_mode": 0, "homing_offset": -70, "range_min": 1500, "range_max": 2500}
    Path("arm.json").write_text(json.dumps({name[:-4]: joint | {"id": id} for id, name in enumerate(JOINTS, 1)}))
    file = arm_file(arm, 'calibration = "arm.json"', unit="percent")
    with load_robot(file).robot as robot:
        assert robot.read() == pytest.approx([9.6] * 5 + [54.8])  # the offset is not applied again
    arm.set(3, 31, 5)
    with pytest.raises(ActpredError, match="elbow_flex .* is not calibrated as"):
        send(file)
    arm.unplug()


def test_an_arm_with_no_calibration_is_not_moved(arm):
    arm.set(2, 9, 0), arm.set(2, 11, 4095)
    with pytest.raises(ActpredError, match="shoulder_lift .* has no calibration"):
        send(arm_file(arm), [0] * 6)
    assert not arm.moves


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('kind = "so101"\nport = "x"', 'set unit to "degrees"'),
        ('kind = "so101"\nprot = "x"', "did you mean port?"),
        ('kind = "so101"\n[cameras]\nport = "x"', "port is missing; put it above"),
        ('kind = "so101"\nport = 3', "port must be text in quotes"),
        ("kind = so101", "text needs quotes"),
        ('kind = "tank"', "one of donkey"),
        ('kind = "nowhere:Robot"', "no nowhere.py beside"),
        ('kind = "sim:catch"\n[cameras]\nmain = {source = "x", size = "big"}', "WIDTHxHEIGHT"),
        ('kind = "sim:catch"\n[leader]\nport = "x"', "for the so101"),
        ('kind = "bot4cj"\nservos = "robot.toml"', "outside any @ block"),
        ('kind = "bot4cj"\nservos = "std.mt"', "robot.toml names std.mt, which does not exist"),
    ],
)
def test_a_wrong_robot_file_gets_one_line(refused, text, cause):
    Path("robot.toml").write_text(text)
    assert cause in refused("robot", "check", "robot.toml")


def test_init_writes_files_that_load_and_overwrites_nothing(cli, refused, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("mycar").mkdir()
    Path("mycar/myconfig.py").touch()
    Path("std.mt").write_text(SERVOS)
    shutil.copy(ROOT / "examples/my_robot.py", ".")
    for kind in "donkey", "bot4cj", "so101", "sim", "pipe", "custom":
        cli("robot", "init", kind, "--output", file := Path(f"{kind}.toml"))
        file.write_text(file.read_text().replace('# unit = "degrees"', 'unit = "degrees"'))
        assert load_robot(file).robot.columns
    assert "exists already" in refused("robot", "init", "sim", "--output", "sim.toml")
    assert all(load_robot(file).cameras for file in (ROOT / "examples").glob("*.toml"))


def test_check_saves_a_picture_and_moves_nothing(board, cli):
    assert "counts 460 / 375 / 290" in cli("robot", "check", car_file("CAMERA_HFLIP = True"))
    picture = decode("camera-main.jpg")
    assert picture.shape == (120, 160, 3) and picture[60, 10].argmax() == 0 and picture[60, 150].min() > 200
    assert Path("i2c-1.log").read_text() == ""


def test_check_names_every_fault(board, capsys):
    from actpred.cli.main import main

    Path("i2c-1").unlink()
    assert main(["robot", "check", walker_file("[cameras]", 'main = "picamera:7"', "[gaits]", 'go = "none.mt"')]) == 2
    report = capsys.readouterr().out
    assert report.count("FAILED") == 3 and "raspi-config" in report and "camera main (picamera:7) failed" in report


def test_asked_to_move_it_moves_one_joint_a_little_and_back(arm, cli, monkeypatch):
    monkeypatch.setattr(check, "NUDGE_SECONDS", 0.5)
    cli("robot", "check", arm_file(arm))
    assert not arm.moves
    cli("robot", "check", arm_file(arm), "--move", "elbow_flex.pos")
    arm.unplug()
    away = abs(np.array(arm.moves) - 2048)
    assert 80 < away[:, 2].max() < 110 and not np.delete(away, 2, 1).any() and not away[-1].any()


def test_a_simulator_is_driven_scene_after_scene():
    model = FakeModel(["speed"], [1], rate=None)
    ControlLoop(model, hz=5000, record="data").run_robot(robot_file("sim", 'name = "catch"'), 130)
    assert [len(np.load(path)) for path in sorted(Path("data").glob("*/actions.npy"))] == [120, 10]
    assert [i for i, entry in enumerate(model.log[4:]) if isinstance(entry, str)] == [0, 121]
