from pathlib import Path

import numpy as np
import pytest
from robot.emulators.model import JOINTS, RANDOM, FakeModel, still_scene
from robot.rigs import arm_file, car_file

from actpred import control
from actpred.control import ControlLoop, DonkeyPilot
from actpred.data.episodes import load_episodes
from actpred.errors import ActpredError
from actpred.robot import health
from actpred.robot.description import load_robot

SEEN = [[50, 25], [130, 65]]  # the range of a two-joint arm's demonstrations


def run(model, state=None, ticks=3, **how):
    sent = []
    ControlLoop(model, hz=1000, stale_after=30, **how).run(still_scene, lambda a: sent.append(a.tolist()), state, ticks)
    return sent


def test_a_run_ends_with_the_throttle_off_or_asks_how_to_stop():
    assert run(FakeModel("ab", [1, 2], column_kinds=["position", "speed"]), ticks=1) == [[1, 2], [1, 0]]
    assert run(FakeModel("ab", [1, 2]), ticks=1, stop_action="hold") == [[1, 2]]
    with pytest.raises(ActpredError, match="how to stop a, b; give --stop-action"):
        run(FakeModel("ab", [1, 2]))


def test_an_arm_starts_where_it_stands_and_moves_as_fast_as_it_was_shown():
    model = FakeModel("ab", [90, 45], states=SEEN, state_columns=[0, 1], max_change=[2, 1])
    assert run(model, lambda: [40, 70]) == [[42, 69], [44, 68], [46, 67]]
    assert model.log[-1].tolist() == [44, 68]  # it is told what was really sent


def test_an_older_model_of_an_arm_is_guarded_too():
    sent = run(FakeModel("ab", [90, 45], states=SEEN), lambda: [40, 70], ticks=1)
    assert sent == [pytest.approx([40.08, 69.96])]  # its range in a second


def test_a_joint_that_never_moved_in_the_recordings_does_not_jump_either():
    model = FakeModel("ab", [90, 45], states=[[50, 45], [130, 45]], state_columns=[0, None], max_change=[2, 0])
    assert run(model, lambda: [90, 55], 2) == [[90, 53], [90, 51]]


def test_an_arm_glides_to_a_stop_pose():
    model = FakeModel("ab", [90, 45], states=SEEN, state_columns=[0, 1], max_change=[2, 1])
    assert run(model, lambda: [90, 45], 1, stop_action=[85, 46]) == [[90, 45], [88, 46], [86, 46], [85, 46]]


@pytest.mark.parametrize("state", [[2048, 2048], [1.57, 0.78], [90, -45]], ids=["counts", "radians", "sign"])
def test_a_state_in_another_unit_moves_nothing(state):
    sent, model = [], FakeModel("ab", [90, 45], states=SEEN, state_columns=[0, 1])
    with pytest.raises(ActpredError, match="check its unit"):
        ControlLoop(model, stop_action=[90, 45]).run(still_scene, sent.append, lambda: state)
    assert not sent


def test_columns_are_matched_by_name_and_what_was_sent_is_recorded(arm):
    arm.set(1, 56, 2048 + 455)  # 40 degrees
    model = FakeModel(JOINTS[::-1], [50, 0, 0, 0, 0, 0], states=[[-60] * 6, [60] * 6], max_change=[1] * 5 + [3])
    with load_robot(arm_file(arm)).robot as robot:
        ControlLoop(model, record="data", stale_after=30).drive(robot, dict.fromkeys(["main", "top"], still_scene), 3)
    [episode] = load_episodes(Path("data"))
    assert model.state[[0, 5]] == pytest.approx([50, 34], abs=0.1)
    assert episode.actions[:, 0] == pytest.approx([37, 34, 31], abs=0.01) and episode.by_policy.all()
    assert episode.states[:, 0] == pytest.approx([40, 37, 34], abs=0.1)
    assert (episode.columns, episode.column_kinds, [*episode.frames]) == (JOINTS, ["position"] * 6, ["main", "top"])


def test_a_model_of_another_robot_is_refused_unless_its_names_are_given(board):
    model = FakeModel(["gas", "angle"], [1, -1])
    with pytest.raises(ActpredError, match="the model drives gas, angle, but the robot has steer, throttle"):
        ControlLoop(model).run_robot(car_file())
    ControlLoop(model, stale_after=30).run_robot(car_file("", 'columns = ["angle", "gas"]'), 1)
    assert board.history(0) == [370, 500, 370] and board.history(1) == [460, 375]


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(health, "time", made := Clock())
    return made


FROZEN = [still_scene() for _ in range(40)]
CAMERAS = {
    "shows nothing": lambda tick: np.uint8(RANDOM.integers(0, 6, (48, 64, 3))),
    "shows nothing; uncover": lambda tick: np.uint8(RANDOM.normal((120, 30, 25), 5, (48, 64, 3))),  # a finger
    "is frozen": lambda tick: FROZEN[0],
    "gives .* frames a second": lambda tick: FROZEN[tick // 6],
}


@pytest.mark.parametrize("fault", CAMERAS)
def test_a_bad_camera_is_named_within_a_second(clock, fault):
    monitor = health.CameraMonitor("wrist", 0.5)
    for tick in range(100):  # a still scene, from a camera at half the loop's rate, is in order
        clock.now += 0.05
        monitor.check(FROZEN[tick // 2 % 40], 0, 0.05)
    with pytest.raises(ActpredError, match=f"the camera wrist {fault}"):
        for tick in range(19):
            clock.now += 0.05
            monitor.check(CAMERAS[fault](tick), 0, 0.05)


def test_a_camera_that_makes_the_loop_wait_is_blamed_and_a_slow_model_is_not_the_cameras_fault(clock):
    def watch(waited):
        camera, rate = health.CameraMonitor("main", 0.5), health.RateMonitor(2)
        for _ in range(10):
            clock.now += 0.3
            camera.check(still_scene(), waited, 0.05)
            rate.check(0.05, {"the camera main": waited, "the model": 0.3 - waited})

    with pytest.raises(ActpredError, match="the camera main gives 3.3 frames a second"):
        watch(0.29)
    with pytest.raises(ActpredError, match="runs at 3.3 Hz, not 20, and the model takes 290 ms"):
        watch(0.01)


def test_the_donkey_part_forgets_while_a_person_drives_and_stays_stopped_after_a_fault(monkeypatch, clock):
    model = FakeModel(["steer", "throttle"], [0.25, 0.5], rate=20)
    monkeypatch.setattr(control, "ActionPredictorInference", lambda _: model)
    part = DonkeyPilot("model.onnx")

    def drive(mode, frames):
        for frame in frames:
            clock.now += 0.05
            result = part.run(frame, mode)
        return result

    assert drive(None, [None]) == drive("user", FROZEN[:1]) == (0, 0)
    assert drive("local", FROZEN[:3]) == (0.25, 0.5) and model.log[-1].tolist() == [0.25, 0.5]
    assert drive("local", [np.zeros((48, 64, 3), np.uint8)] * 15 + FROZEN) == (0, 0)
    drive("user", FROZEN[:1])
    assert drive("local", FROZEN[:1]) == (0.25, 0.5) and model.log[-2:] == ["reset", None]
    part.shutdown()
