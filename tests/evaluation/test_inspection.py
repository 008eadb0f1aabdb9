import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import dot, shade, write_dots
from PIL import Image

from actpred.data import checks
from actpred.data.episodes import load_episodes


def faults(root):
    episodes, found = checks.read_all(Path(root))
    return found + list(checks.find(episodes))


def frames(folder, steps, picture):
    for step in steps:
        Image.fromarray(picture).save(folder / "images" / f"{step:04d}.png")


def actions(folder, steps, value):
    values = np.load(folder / "actions.npy")
    values[steps] = value
    np.save(folder / "actions.npy", values)


PLANTED = {
    "black frames": lambda folder: frames(folder, [7], shade(2)),
    "frozen frames": lambda folder: frames(folder, range(9, 16), dot(0.5, 0.5)),
    "corrupt frames": lambda folder: (folder / "images" / "0004.png").write_bytes(b"\x89PNG"),
    "count mismatch": lambda folder: (folder / "images" / "0019.png").unlink(),
    "idle lead-in": lambda folder: (actions(folder, range(12), [90, 0, 7]), frames(folder, range(12), dot(0.5, 0.5))),
    "corrupt readings": lambda folder: actions(folder, (5, 1), 65535),
    "unreadable episode": lambda folder: actions(folder, 3, np.nan),
    "wrong width": lambda folder: np.save(folder / "actions.npy", np.ones((20, 2))),
    "duplicate episode": lambda folder: shutil.copytree(folder, folder.with_name("zz")),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_each_planted_fault_is_named_alone_and_its_command_mends_it(cli, kind):
    PLANTED[kind](write_dots(Path("my data")) / "episode_002")
    [fault] = faults("my data")
    assert fault.kind == kind and "episode_002" in fault.detail
    cli(*shlex.split(fault.command)[1:])
    assert faults("my data") == []
    lost = {"black frames": 1, "frozen frames": 7, "idle lead-in": 12, "wrong width": 20, "duplicate episode": 0}
    assert sum(map(len, load_episodes(Path("my data")))) == 80 - lost.get(kind, 1)


def test_pauses_and_mixed_rates_are_named(cli):
    for n, folder in enumerate(sorted(write_dots(Path("data"), steps=50).iterdir())):
        np.save(folder / "timestamps.npy", np.arange(50) / (10 if n else 30))
    actions(folder, range(20, 40), [90, 0, 7])
    frames(folder, range(20, 40), dot(0.5, 0.5))
    np.save(folder / "by_policy.npy", np.arange(49) < 15)
    text = cli("inspect", "data")
    assert f"actpred edit {shlex.quote(str(folder))} --leave-out --steps 20-39" in text
    assert "episode_001 is at 30 Hz, and training runs at 10 Hz" in text and "A policy drove 15 of the steps" in text
    assert "--steps 20-39" in Path("inspect.html").read_text()


def test_actions_that_merely_repeat_are_named(tmp_path, cli):
    for n, folder in enumerate(write_dots(tmp_path / "data").iterdir(), 1):
        actions(folder, np.s_[:], n)
    assert faults("data")[-1].detail.startswith("100% of steps repeat")


def test_a_clean_set_has_no_faults(data, cli):
    facts = json.loads(cli("inspect", data, "--json"))
    assert (facts["episodes"], facts["frames"], facts["faults"], facts["constant_columns"]) == (14, 1260, [], ["a2"])
    assert facts["max"] == pytest.approx([162, 0.8, 7], rel=0.01) and facts["verdict"].startswith("Worth training")


def test_a_model_says_what_it_expects(pt, onnx_file, cli):
    for model in pt, onnx_file:
        assert "3 frames from main, resized to 32x32; 5 past actions" in cli("inspect", model)
