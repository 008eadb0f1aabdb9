"""The server and what stands behind it, without a browser."""

import asyncio
import errno
import re
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import ifaddr
import numpy as np
import pytest
from drive.serving import serve
from helpers import COMMAND, ENVIRONMENT, shade, write_episode
from robot.emulators.arm import Arm
from robot.emulators.model import JOINTS, FakeModel, still_scene
from robot.rigs import arm_file, car_file, until, walker_file

from actpred.cli.drive import announce
from actpred.data.episodes import load_episodes
from actpred.data.writer import EpisodeWriter
from actpred.drive import session, station
from actpred.drive.options import DriveOptions
from actpred.errors import ActpredError
from actpred.robot.description import load_robot

LIMITS = session.SILENCE, station.LATE
ROUTES = [
    "",
    "main.js",
    "control",
    "video",
    "models",
    "episodes",
    "episodes/e",
    "episodes/e/warnings",
    "episodes/e/0/0",
]


@pytest.fixture
def bench(monkeypatch):
    """Makes a station whose loop ticks only when the test says."""

    def make(robot, model=None, **flags):
        monkeypatch.setattr(station, "ActionPredictorInference", lambda *_, **__: model)
        description = load_robot(robot)
        description.cameras = {"main": still_scene}
        made = station.Station(
            description, DriveOptions(robot=robot, stale_after=30, model=model and "m", **flags), stack
        )
        stack.enter_context(made.loop)

        def say(verb, ticks=0, page="page", **fields):
            made.obey(page, {"do": verb, "seen": time.monotonic()} | fields)
            made._chores.submit(int).result()
            return [made.loop.tick().sent for _ in range(ticks)]

        return made, say

    with ExitStack() as stack:
        yield make


def test_every_route_wants_the_key_and_our_own_origin():
    async def statuses(base, method="GET", **headers):
        async with aiohttp.ClientSession(headers=headers) as client:
            upgrade = {
                "Upgrade": "websocket",
                "Connection": "Upgrade",
                "Sec-WebSocket-Version": "13",
                "Sec-WebSocket-Key": "A" * 22 + "==",
            }
            answers = [
                await client.request(method, base + route, headers=upgrade if route in ("control", "video") else {})
                for route in ROUTES
            ]
            return {answer.status for answer in answers if not answer.close()}

    write_episode(Path("data/e"), [shade(1)], [[0]])
    with serve("sim:catch") as served:
        assert asyncio.run(statuses(served.url, Origin=served.origin)) == {101, 200}
        for method in "GET", "POST":
            for base in served.origin + "/", served.url[:-2] + "/", served.origin + "/密钥/":
                assert asyncio.run(statuses(base, method)) == {401}
            for origin in "http://elsewhere.invalid", "http://127.0.0.1:1", "null":
                assert asyncio.run(statuses(served.url, method, Origin=origin)) == {403}


def test_bad_messages_are_refused_and_the_server_goes_on():
    async def talk(url):
        async with aiohttp.ClientSession() as client, client.ws_connect(url + "control") as socket:
            for text in [
                "{",
                "[" * 4000,
                "[]",
                '{"do": "input", "seen": 1, "x": NaN}',
                '{"do": "input", "seen": 1, "gait": []}',
            ]:
                await socket.send_str(text)
                while not (await socket.receive_json()).get("refusal"):
                    pass
            await socket.send_str(" " * 10_000)
            async for _ in socket:
                pass
            assert socket.close_code == aiohttp.WSCloseCode.MESSAGE_TOO_BIG
            for route, body in (
                ("e", {"do": "trim", "start": 1, "stop": 0}),
                ("..%2Fdata%2Fe", {"do": "leave-out"}),
                ("e", [1]),
            ):
                assert (await client.post(f"{url}episodes/{route}", json=body)).status == 400

    write_episode(Path("data/e"), [shade(1)], [[0]])
    with serve("sim:catch") as served:
        asyncio.run(asyncio.wait_for(talk(served.url), 30))
        assert not served.steps and not Path("data/e/edits.json").exists()


def test_silence_stops_the_car_between_ticks_and_late_commands_are_dropped(bench, board, monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    for module, name, limit in zip((session, station), ("SILENCE", "LATE"), LIMITS, strict=True):
        monkeypatch.setattr(module, name, limit)
        monkeypatch.setattr(module, "time", clock)
    made, say = bench(car_file())
    say("start", 1, mode="person", seen=100)
    say("input", 1, y=1, seen=100)
    clock.now += 0.2
    say("input", 1, y=-1, seen=99.8)
    assert board.pulses()[0] == 435
    clock.now += 0.07  # the server looks every 0.02 s
    made.session.check_link()
    assert board.pulses()[0] == 370
    with pytest.raises(ActpredError, match="dropped"):
        say("start", mode="person", seen=99.9)
    assert say("input", 1, y=1, seen=clock.now) == [None]


def test_a_car_reverses_with_a_neutral_between_and_the_limit_caps_the_policy(bench, board):
    made, say = bench(car_file(), FakeModel(["steer", "throttle"], [-1, 0.4], rate=20))
    say("start", 1, mode="person")
    assert [action[1] for action in say("input", 3, y=-1)] == [-0.5, 0, -0.5]
    say("input")
    assert say("start", 1, mode="policy")[0] == pytest.approx([-1, 0.4])
    assert say("speed", 1, value=0.25)[0] == pytest.approx([-1, 0.25])
    with pytest.raises(ActpredError, match="another page"):
        say("speed", page="other", value=1)
    assert [action[0] for action in say("input", 5, x=1)] == pytest.approx([-0.6, -0.2, 0.2, 0.6, 1])
    say("input")
    say("start", 1, mode="policy")
    assert made.session.policy.predictor.log[-2:] == ["reset", None]


def test_a_leader_arm_takes_over_without_a_jump(bench, arm):
    leader = Arm([2048 + 455] + [2048] * 5)  # 40 degrees from the follower
    leader.set(1, 40, 1)
    made, say = bench(arm_file(arm, "[leader]", f'port = "{leader.port}"'), FakeModel(JOINTS, [0] * 5 + [50], rate=30))
    say("start", 3, mode="policy")
    assert made.session.mode == "policy" and leader.get(40, 1) == [0] * 6
    leader.set(2, 56, 2048 + 114)
    sent = np.array(say("input", 30))
    assert made.session.mode == "person" and sent[-1][:2] == pytest.approx([40, 10], abs=0.1)
    assert abs(np.diff(sent[:, :5], axis=0, prepend=0)).max() < 2
    leader.unplug()


def test_a_gait_keeps_its_timing_and_leaves_other_servos_alone(bench, board):
    Path("wave.mt").write_text("@Action s1.A s2.A spk.delay; 0 - 50; 90 - 150; @")
    _, say = bench(walker_file("[gaits]", 'forward = "wave.mt"'))
    say("start", 2, mode="person")
    assert board.pulses() == {}
    assert [action[0] for action in say("input", 8, y=1)] == [30, 60, 90, 0] * 2
    assert board.pulses() == {6: 102}


def test_a_stop_cuts_the_episode_and_a_drop_reaches_back_over_it(bench, board):
    made, say = bench(car_file(), hz=4)
    say("record")
    for ticks in 20, 5:
        say("start", ticks, mode="person")
        say("stop", 2)
    say("drop")
    say("start", 3, mode="person")
    say("keep")
    assert [len(episode) for episode in load_episodes(Path("data"))] == [13, 3]
    assert [len(np.load(path)) for path in sorted(Path("data").glob("*/actions.npy"))] == [20, 5, 3]
    assert made.totals["episodes"] == 2


def test_a_full_disk_stops_the_robot_keeps_the_episode_and_says_so(monkeypatch):
    store = EpisodeWriter.frame

    def frame(writer, camera, step, data):
        if step == 5:
            raise OSError(errno.ENOSPC, "No space left on device")
        store(writer, camera, step, data)

    monkeypatch.setattr(EpisodeWriter, "frame", frame)
    with serve("sim:catch", hz=100) as served:
        served.station.recording.start("")
        served.session.start("page", "person")
        until(lambda: served.session.mode == "stopped")
        assert "No space left" in served.session.notice["text"] and not served.station.recording.on
    assert [len(episode) for episode in load_episodes(Path("data"))] == [5]


def test_another_robots_folder_and_a_port_in_use_are_refused(refused):
    write_episode(Path("car/e"), [shade(1)], [[0, 1]])
    assert "another robot's episodes" in refused("drive", "--robot", "sim:catch", "--data-dir", "car")
    with serve("sim:catch") as served:
        assert "another --port" in refused("drive", "--robot", "sim:catch", "--port", served.origin.rpartition(":")[2])


def test_only_an_address_on_the_network_gets_a_qr_code(capsys, monkeypatch):
    cards = [SimpleNamespace(ips=[SimpleNamespace(ip=ip)]) for ip in ("127.0.0.1", ("::1", 0, 0), "192.168.1.7")]
    monkeypatch.setattr(ifaddr, "get_adapters", lambda: cards)
    announce("127.0.0.1", 80, "key")
    assert capsys.readouterr().out == "http://127.0.0.1:80/key/\n"
    announce("0.0.0.0", 80, "key")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "http://192.168.1.7:80/key/" and len(lines) > 15


def test_the_command_needs_no_torch_and_no_posix_module_and_a_signal_keeps_the_recording():
    async def record(url):
        async with aiohttp.ClientSession() as client, client.ws_connect(url + "control") as socket:
            async for message in socket:
                if (status := message.json()).get("recording"):
                    return
                for command in {"do": "record"}, {"do": "start", "mode": "person"}:
                    await socket.send_json(command | {"seen": status.get("now", 0)})

    absent = ["torch", "matplotlib", "onnxruntime", "fcntl", "termios", "resource", "smbus2", "serial"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import actpred.__main__"
    words = [COMMAND[0], "-c", code, "drive", "--robot", "sim:catch", "--port", "0"]
    with subprocess.Popen(words, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{22}/", url)
            asyncio.run(asyncio.wait_for(record(url), 30))
        finally:
            process.terminate()
        errors = process.stderr.read()
    assert (
        process.returncode == 128 + signal.SIGTERM and "train --data-dir data" in errors and "Traceback" not in errors
    )
    assert load_episodes(Path("data"))
