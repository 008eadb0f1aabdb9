"""Every kind of robot, ended in every way: what is last on its bus?"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import ROOT
from robot.emulators.model import JOINTS, FakeModel, still_scene
from robot.rigs import arm_file, car_file, robot_file, until, walker_file

from actpred.bot4cj.script import COLUMNS
from actpred.control import ControlLoop
from actpred.errors import ActpredError
from actpred.robot.description import load_robot
from actpred.robot.drivers import pipe
from actpred.robot.signals import Signals

OWN = """
from pathlib import Path
from actpred.robot.base import Robot

def note(action):
    with Path("sent.txt").open("a") as file:
        print(list(map(float, action)), file=file)

class Rover(Robot):
    columns, kinds, failsafe = ["steer", "throttle"], ["position", "speed"], staticmethod(note)

    def send(self, action):
        note(action)
"""
DRIVES = {"columns": ["steer", "throttle"], "action": [0.5, 1]}


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()] if Path(name).exists() else []


@pytest.fixture(params=["donkey", "bot4cj", "so101", "pipe", "own"])
def rig(request, board, arm):
    """A robot file, a model for it, what is on the bus, and what must be there while it drives and after."""
    if request.param == "donkey":
        return SimpleNamespace(
            file=car_file(), model=DRIVES, bus=board.pulses, driving={0: 500, 1: 332}, stopped={0: 370, 1: 375}
        )
    if request.param == "bot4cj":
        held, model = (
            {6: 204, 5: 409, 14: 307, 0: 307},
            {"columns": COLUMNS[:12], "action": [45, 45, 65] + [90] * 7 + [9, 20]},
        )
        return SimpleNamespace(file=walker_file(), model=model, bus=board.pulses, driving=held, stopped=held)
    if request.param == "so101":
        held, model = ([2070, 2070, 2070, 2070, 2070, 2068], [1] * 6), {"columns": JOINTS, "action": [2] * 5 + [51]}
        return SimpleNamespace(
            file=arm_file(arm), model=model, bus=lambda: (arm.get(42), arm.get(40, 1)), driving=held, stopped=held
        )
    if request.param == "pipe":
        file = robot_file(
            "pipe", 'command = "cat > sent.txt"', 'columns = ["steer", "throttle"]', 'kinds = ["position", "speed"]'
        )
        driving, stopped = [{"action": [0.5, 1]}], [{"action": [0.5, 0]}]
    else:
        Path("rover.py").write_text(OWN)
        file, driving, stopped = robot_file("rover:Rover"), [[0.5, 1]], [[0.5, 0]]
    return SimpleNamespace(
        file=file, model=DRIVES, bus=lambda: lines("sent.txt")[-1:], driving=driving, stopped=stopped
    )


SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGUSR1"]
ENDINGS = {"ticks": None, "exception": ZeroDivisionError, "hung model": ActpredError, "lost camera": ActpredError}


@pytest.fixture
def heeded():
    """A test run in the background inherits some signals ignored."""
    before = {name: signal.signal(getattr(signal, name), signal.SIG_DFL) for name in SIGNALS}
    yield
    for name, handler in before.items():
        signal.signal(getattr(signal, name), handler)


@pytest.mark.parametrize("ending", [*ENDINGS, *SIGNALS])
def test_speeds_go_to_neutral_and_positions_hold(rig, ending, heeded):
    released = threading.Event()

    def trouble(step):
        if step == 3 and ending == "hung model":
            released.wait()
        elif step == 3 and ending == "exception":
            raise ZeroDivisionError
        elif step == 3 and ending in SIGNALS:
            os.kill(os.getpid(), getattr(signal, ending))

    def camera():
        if model.steps == 3 and ending == "lost camera":
            raise ActpredError("the camera main failed")
        return still_scene()

    model, raised = FakeModel(**rig.model, before=trouble), None
    control = ControlLoop(model, stale_after=0.5 if ending == "hung model" else 30)
    try:
        with Signals(leave=True), load_robot(rig.file).robot as robot:
            control.drive(robot, {"main": camera}, 3 if ending == "ticks" else 500)
    except (Exception, SystemExit) as error:
        raised = error
    released.set()
    if ending in SIGNALS:
        assert raised.code == 128 + getattr(signal, ending)
    else:
        assert type(raised) is (ENDINGS[ending] or type(None))
    until(lambda: rig.bus() == rig.stopped, 5)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_the_robot_stops_when_the_process_is_killed_or_hangs(rig, ending):
    code = f"""
from robot.emulators.model import *
from actpred.control import ControlLoop, load_robot
from actpred.robot.drivers import donkey
donkey.ARMING = 0
with load_robot({rig.file!r}).robot as robot:
    ControlLoop(FakeModel(**{rig.model!r})).drive(robot, {{"main": still_scene}})
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, stderr=subprocess.PIPE) as process:
        try:
            until(lambda: rig.bus() == rig.driving)
            process.send_signal(ending)
            until(lambda: rig.bus() == rig.stopped)
            if ending == signal.SIGSTOP and rig.driving != rig.stopped:  # and on waking, it does not drive on
                process.send_signal(signal.SIGCONT)
                assert process.wait(20) == 1 and rig.bus() == rig.stopped
        finally:
            process.kill()


def drive(file, model):
    with load_robot(file).robot as robot:
        ControlLoop(model, stale_after=30).drive(robot, {"main": still_scene}, 2000)


def test_an_arm_that_loses_its_bus_keeps_its_goal_and_its_torque(arm):
    with pytest.raises(ActpredError, match="is lost"):
        drive(arm_file(arm), FakeModel(JOINTS, [2] * 5 + [51], before=lambda step: step == 3 and arm.unplug()))
    assert (arm.get(42)[0], arm.get(40, 1)) == (2070, [1] * 6)


@pytest.mark.parametrize("kind", ["donkey", "bot4cj"])
def test_a_lost_board_ends_the_run_and_a_car_stops_once_it_answers_again(board, kind):
    def loose_wire(step):
        if step == 3:
            board.unplug()
            threading.Timer(0.15, Path("i2c-1.unplugged").absolute().unlink).start()

    model = DRIVES if kind == "donkey" else {"columns": COLUMNS[:1], "action": [45]}
    with pytest.raises(ActpredError, match="PCA9685 at 0x40 on /dev/i2c-1 does not answer"):
        drive(car_file() if kind == "donkey" else walker_file(), FakeModel(**model, before=loose_wire))
    assert board.pulses() == ({0: 370, 1: 375} if kind == "donkey" else {6: 204})


def test_a_stalled_reader_ends_the_run_and_the_stop_is_its_last_line(monkeypatch):
    monkeypatch.setattr(pipe, "FIRST_READ", 0.2)
    file = robot_file("pipe", 'command = "until [ -e go ]; do sleep 0.02; done; cat > sent.txt"')
    with pytest.raises(ActpredError, match="unread"):
        drive(file, FakeModel(**DRIVES, column_kinds=["position", "speed"]))
    Path("go").touch()
    until(lambda: lines("sent.txt")[-1:] == [{"action": [0.5, 0]}])


def test_ctrl_c_at_a_terminal_does_not_reach_the_reader_before_the_stop(onnx_file):
    shutil.copy(ROOT / "tests/robot/emulators/modules/picamera2.py", ".")
    file = robot_file("pipe", 'command = "cat > sent.txt"', "[cameras]", 'main = "picamera"')
    words = [
        "run",
        "--model",
        onnx_file,
        "--robot",
        file,
        "--hz",
        "20",
        "--stop-action",
        "90,0,0",
        "--stale-after",
        "30",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "actpred", *words],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        until(lambda: len(lines("sent.txt")) > 1)
        os.killpg(process.pid, signal.SIGINT)  # the whole of the job that this test started, as a terminal does
        assert process.wait(20) == 130
    assert lines("sent.txt")[-1] == {"action": [90, 0, 0]}
