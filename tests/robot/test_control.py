import io
import json
import signal
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import COMMAND, ENVIRONMENT, dot, shade
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from robot.emulators.model import FakeModel

from actpred import predict
from actpred.bot4cj.script import COLUMNS
from actpred.control import ControlLoop
from actpred.data.episodes import load_episodes
from actpred.dataset import DataRecorder
from actpred.errors import ActpredError
from actpred.images import jpeg
from actpred.predict import ActionPredictorInference
from actpred.sources import Camera, Newest, jpegs, open_camera

STOP = [90, 0, 0]


@pytest.fixture
def predictor(onnx_file):
    return ActionPredictorInference(onnx_file)


def test_a_folder_gives_one_action_per_frame_and_a_new_episode(onnx_file, predictor, data, cli, refused):
    words = ["run", "--model", onnx_file, "--source", data / "episode_001"]
    *lines, stop = cli(*words, "--hz", 2000, "--record", "seen", "--stop-action", "90,0,0").splitlines()
    assert json.loads(stop)["action"] == STOP
    expected = [predictor.step(path) for path in sorted((data / "episode_001" / "images").iterdir())]
    assert np.array_equal(np.float32([json.loads(line)["action"] for line in lines]), expected)
    assert np.array_equal(load_episodes(Path("seen"))[0].actions, expected)
    assert "--stop-action hold" in refused(*words, "--hz", 10)
    assert "--hz" in refused(*words)
    assert "bot4cj" in refused(*words, "--hz", 10, "--format", "mt")


def test_an_episode_replays_with_its_cameras_and_state(cli, monkeypatch):
    with DataRecorder("data") as recorder:
        for step in range(3):
            recorder.record({"main": shade(10 * step), "wrist": shade(99)}, [step], [step])
    seen, model = [], FakeModel("a", [1], states=[[0], [2]], cameras=["main", "wrist"])
    model.step = lambda frames, state, **_: seen.append([*(f.mean() for f in frames.values()), *state]) or [1]
    monkeypatch.setattr(predict, "ActionPredictorInference", lambda *_, **__: model)
    cli("run", "--model", "m", "--source", "data/episode_001")
    assert seen[2:] == [[0, 99, 0], [10, 99, 1], [20, 99, 2]]


def test_a_blind_model_needs_no_source_and_its_script_leaves_out_the_unnamed_servos(cli, monkeypatch):
    model = FakeModel(COLUMNS, [45, 30] + [0] * 9 + [20] + [0] * 6, rate=None, blind=True)
    monkeypatch.setattr(predict, "ActionPredictorInference", lambda *_, **__: model)
    text = cli("run", "--model", "m", "--format", "mt", "--ticks", 2)
    assert text == "@Action\ns1.A s2.A spk.F spk.delay;\n45 30 0 20;\n45 30 0 20;\n@\n"


def test_a_webcam_is_opened_with_a_size_and_a_rate(monkeypatch):
    asked, real = [], av.open
    monkeypatch.setattr(av, "open", lambda *words, **how: asked.append((words, how)) or real("testsrc", format="lavfi"))
    with closing(open_camera(Camera("webcam:2", "320x240", 15, "mjpeg"))) as camera:
        assert camera.live and camera().shape == (240, 320, 3)
    options = {"video_size": "320x240", "framerate": "15", "input_format": "mjpeg"}
    assert asked == [(("/dev/video2",), {"format": "v4l2", "options": options})]


def test_a_video_gives_every_frame():
    with av.open("clip.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, width=32, height=24)
        for value in 20, 90, 160:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(shade(value), "rgb24")))
        container.mux(stream.encode())
    camera = open_camera("clip.mp4")
    assert [camera().mean() for _ in range(3)] == pytest.approx([20, 90, 160], abs=4)
    assert camera() is None


def test_the_change_is_capped(predictor):
    sent, loop = [], ControlLoop(predictor, hz=2000, max_change=[5, 0.1, 1], start_action=[20, 0, 7], stop_action=STOP)
    assert loop.run(lambda: dot(0.9, 0.5), sent.append, ticks=6)["ticks"] == 6
    assert [action[0] for action in sent] == [25, 30, 35, 40, 45, 50, 90]


def test_late_ticks_are_counted(predictor):
    loop = ControlLoop(predictor, hz=100, stop_action="hold", stale_after=30)
    statistics = loop.run(lambda: dot(0.5, 0.5), lambda _: time.sleep(0.03), ticks=4)
    assert statistics["missed"] >= 5 and statistics["p50_ms"] >= 30


@pytest.mark.parametrize(
    ("trouble", "error"), [(threading.Event().wait, ActpredError), (lambda: 1 / 0, ZeroDivisionError)]
)
def test_a_camera_that_hangs_or_fails_stops_the_robot(predictor, trouble, error):
    sent, loop = [], ControlLoop(predictor, hz=500, stop_action=STOP, stale_after=0.3)
    with pytest.raises(error):
        loop.run(lambda: trouble() if len(sent) == 3 else dot(0.5, 0.5), sent.append)
    assert len(sent) == 4 and sent[-1].tolist() == STOP


def test_ctrl_c_lets_a_command_finish_first(predictor):
    sent = []

    def actuator(action):
        signal.raise_signal(signal.SIGINT)
        sent.append(action.tolist())

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        ControlLoop(predictor, hz=500, stop_action=STOP).run(lambda: dot(0.5, 0.5), actuator)
    signal.signal(signal.SIGINT, before)
    assert len(sent) == 2 and sent[1] == STOP


@pytest.mark.parametrize(
    ("ending", "status"),
    [("end", 0), ("silence", 2), ("garbage", 2), (signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)],
)
def test_every_way_of_stopping_sends_the_stop_action(onnx_file, ending, status):
    words = ["run", "--model", onnx_file, "--source", "-", "--hz", "50", "--stop-action", "90,0,0", "--stale-after"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | {"bufsize": 0}

    def heed_signals():  # a test run in the background inherits them ignored
        for number in signal.SIGINT, signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)

    command = [*COMMAND, *words, "0.2" if ending == "silence" else "30"]
    with subprocess.Popen(command, env=ENVIRONMENT, preexec_fn=heed_signals, **pipes) as process:
        process.stdin.write(jpeg(dot(0.8, 0.5)))
        assert json.loads(process.stdout.readline())["action"][0] > 120
        if ending == "end":
            process.stdin.close()
        elif ending == "garbage":
            process.stdin.write(b"\xff\xd8\xff\xda broken \xff\xd9")
        elif ending != "silence":
            process.send_signal(ending)
        assert json.loads(process.stdout.read().splitlines()[-1])["action"] == STOP
        assert process.wait(20) == status
        errors = process.stderr.read().decode()
    assert "missed" in errors and "Traceback" not in errors and ("stale" in errors) == (ending == "silence")


def test_a_live_source_gives_its_newest_item():
    drained = threading.Event()

    def items():
        yield from range(100)
        drained.set()

    newest = Newest(items(), wait=10)
    drained.wait()
    assert [newest(), newest()] == [99, None]


@given(st.integers(1, 3000), st.binary(max_size=20).filter(lambda noise: b"\xff" not in noise))
def test_mjpeg_is_cut_at_frames_however_it_arrives(piece, noise):
    with_thumbnail = io.BytesIO()
    Image.fromarray(dot(0.1, 0.2)).save(with_thumbnail, "JPEG", comment=jpeg(shade(1)), progressive=True)
    files = [jpeg(dot(0.5, 0.5)), with_thumbnail.getvalue(), jpeg(shade(3))]
    stream = io.BytesIO(noise + noise.join(files) + files[0][:99])
    assert list(jpegs(lambda: stream.read(piece))) == files
