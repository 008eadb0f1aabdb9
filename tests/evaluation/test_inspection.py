import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import dot, shade, write_dots
from PIL import Image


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
    "unreadable episode": lambda folder: actions(folder, 3, np.nan),
    "wrong width": lambda folder: np.save(folder / "actions.npy", np.ones((20, 2))),
    "duplicate episode": lambda folder: shutil.copytree(folder, folder.with_name("zz")),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_each_planted_fault_is_named_and_no_other(tmp_path, cli, kind):
    PLANTED[kind](write_dots(tmp_path / "data") / "episode_002")
    [fault] = json.loads(cli("inspect", "data", "--json"))["faults"]
    assert fault["kind"] == kind and "episode_002" in fault["detail"]
    assert kind in Path("inspect.html").read_text()


def test_actions_that_merely_repeat_are_named(tmp_path, cli):
    for n, folder in enumerate(write_dots(tmp_path / "data").iterdir(), 1):
        actions(folder, np.s_[:], n)
    assert "repeated actions: 100%" in cli("inspect", "data")


def test_a_clean_set_has_no_faults(data, cli):
    facts = json.loads(cli("inspect", data, "--json"))
    assert (facts["episodes"], facts["frames"], facts["faults"], facts["constant_columns"]) == (14, 1260, [], ["a2"])
    assert facts["max"] == pytest.approx([162, 0.8, 7], rel=0.01) and facts["verdict"].startswith("Worth training")


def test_a_model_says_what_it_expects(pt, onnx_file, cli):
    for model in pt, onnx_file:
        assert "3 frames from main, resized to 32x32; 5 past actions" in cli("inspect", model)
