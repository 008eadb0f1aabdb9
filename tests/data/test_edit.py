from pathlib import Path

import numpy as np
import pytest
from helpers import dot, write_dots, write_episode
from hypothesis import given
from hypothesis import strategies as st

from actpred.data import edits
from actpred.data.episodes import load_episodes


def snapshot():
    return {path: path.read_bytes() for path in Path("data").rglob("*") if path.is_file()}


def loaded():
    return [(e.name[-1], e.start, len(e)) for e in load_episodes(Path("data"))]


def test_what_is_left_out_is_not_loaded_and_comes_back_byte_for_byte(cli):
    write_dots(Path("data"))
    before, keys = snapshot(), [e.key for e in load_episodes(Path("data"))]
    cli("edit", "data", "--episodes", "2-3", "--leave-out")
    assert "left out steps 0-2,7,15-19" in cli("edit", "data/episode_001", "--leave-out", "--steps", "0-2, 7, 15-")
    assert loaded() == [("1", 3, 4), ("1", 8, 7), ("4", 0, 20)]
    assert before.items() < snapshot().items() and load_episodes(Path("data"))[1].key == keys[0]
    cli("edit", "data", "--episodes", "episode_001", "--restore", "--steps", "5-16")
    assert loaded()[0] == ("1", 3, 14)
    assert "No edits" in cli("edit", "data", "--restore") and snapshot() == before


def test_columns_get_names_and_kinds_until_reset(cli):
    (write_dots(Path("data"), 2) / "episode_001" / "columns.txt").write_text("x\ny\nz")
    before = snapshot()
    cli("edit", "data", "--columns", "转向，b, c", "--kinds", "speed")
    for episode in load_episodes(Path("data")):
        assert (episode.columns, episode.column_kinds) == (["转向", "b", "c"], ["speed"] * 3)
    cli("edit", "data", "--reset")
    assert snapshot() == before


def test_idle_ends_are_trimmed_once(cli):
    places = np.r_[[0.1] * 25, np.linspace(0.1, 0.9, 20), [0.9] * 59]
    write_episode(Path("data/episode_001"), [dot(x, 0.5) for x in places], 180 * places)
    cli("edit", "data", "--trim-idle")
    assert loaded() == [("1", 26, 48)]  # the hold at the goal keeps 1.5 seconds
    assert "Trimmed 0" in cli("edit", "data", "--trim-idle")


@pytest.mark.parametrize(
    "words, cause",
    [
        ("--leave-out", "--episodes"),
        ("--leave-out --episodes 1,9", "no '9'"),
        ("--leave-out --steps 20-30", "0-19"),
        ("--leave-out --steps 5-2", "5-2"),
        ("--leave-out --steps 1:4", "1:4"),
        ("--steps 3", "--leave-out"),
        ("--leave-out --restore", "not both"),
        ("--columns a,b", "3 columns"),
        ("--columns a,b,a", "name of its own"),
        ("--kinds fast", "speed or position"),
    ],
)
def test_a_slip_changes_nothing(refused, words, cause):
    write_dots(Path("data"), 2)
    before = snapshot()
    assert cause in refused("edit", "data", *words.split()) and snapshot() == before


def test_nothing_left_or_damaged_edits_name_the_remedy(cli, refused):
    edits.leave_out(write_dots(Path("data"), 1) / "episode_001")
    assert "edit data --restore" in refused("inspect", "data")
    Path("data/episode_001/edits.json").write_text('{"left_out_steps": [[1')
    assert "edits.json is damaged" in refused("inspect", "data")
    assert "No edits" in cli("edit", "data", "--reset")


@given(changes=st.lists(st.tuples(st.booleans(), st.integers(0, 15), st.integers(1, 8)), max_size=4))
def test_ranges_behave_as_a_set_of_steps(tmp_path_factory, changes):
    folder, gone = tmp_path_factory.mktemp("edits"), set()
    for leave, start, length in changes:
        (edits.leave_out if leave else edits.restore)(folder, [(start, start + length)])
        gone = (gone.union if leave else gone.difference)(range(start, start + length))
    assert set(np.flatnonzero(~edits.Edits.read(folder).kept(30))) == gone
    assert bool(gone) == any(folder.iterdir())
