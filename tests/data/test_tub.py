"""Donkey Car tubs, and importing them again. The shade of a frame and its steering both give its number."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import shade, shades

from actpred.data.episodes import load_episodes, rate_of
from actpred.images import jpeg


def tub(numbers, deleted=(), root="tub", version=2, keys=("user/angle", "user/throttle"), extra=lambda n: {}):
    shutil.rmtree(root, ignore_errors=True)
    Path(root, "images").mkdir(parents=True)
    lines = []
    for n in numbers:
        record = {"cam/image_array": f"{n}_cam.jpg", keys[0]: n, keys[1]: 0.5, "user/mode": "user"} | extra(n)
        if version == 2:
            Path(root, "images", f"{n}_cam.jpg").write_bytes(jpeg(shade(n)))
            lines.append(json.dumps(record | {"_index": n, "_timestamp_ms": 50 * n}) + "\n")
        elif n not in deleted:
            Path(root, f"{n}_cam.jpg").write_bytes(jpeg(shade(n)))
            Path(root, f"record_{n}.json").write_text(json.dumps(record | {"milliseconds": 50 * n}))
    if version == 2:
        Path(root, "catalog_0.catalog").write_text("".join(lines))
        index = {"paths": ["catalog_0.catalog"], "deleted_indexes": list(deleted), "max_len": 1000}
        Path(root, "manifest.json").write_text("[]\n[]\n{}\n{}\n" + json.dumps(index))


def steps(root="out"):
    episodes = load_episodes(Path(root))
    assert all(shades(e.frames["main"]) == e.actions[:, 0].tolist() for e in episodes)
    return sorted(int(n) for episode in episodes for n in episode.actions[:, 0])


@pytest.mark.parametrize("seed", range(10))
def test_after_any_growth_and_deletion_exactly_the_live_records_remain(cli, seed):
    rng, deleted, size = random.Random(seed), set(), 0
    keys = rng.choice([("user/angle", "user/throttle"), ("steering", "throttle"), ("user/steering", "user/throttle")])
    tub(range(100, 105), root="other")
    cli("import", "other", "--output", "out")
    for turn in range(4):
        size += rng.choice([0, 6]) if turn else 12
        start = rng.randrange(1, size)
        deleted |= set(range(start, min(size, start + rng.choice([0, 2, 5]))))
        tub(range(size), deleted, f"copy {turn}", 1 + seed % 2, keys)
        if rng.random() < 0.5:  # through Windows
            for path in Path(f"copy {turn}").glob("*.[jc][sa][ot]*"):
                path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        cli("import", f"copy {turn}", "--output", "out")
        assert steps() == [*(n for n in range(size) if n not in deleted), *range(100, 105)]
    episodes = load_episodes(Path("out"))
    assert rate_of(e.timestamps for e in episodes) == 20 and episodes[-1].column_kinds == ["speed", "speed"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_whole_run_deleted_goes_but_a_new_tub_in_the_same_place_removes_nothing(cli, version):
    for numbers, deleted in (range(9), [4]), (range(9), range(4, 9)), (range(20, 23), []), (range(20, 25), []):
        tub(numbers, deleted, version=version)
        cli("import", "tub", "--output", "out")
    assert steps() == [0, 1, 2, 3, 20, 21, 22, 23, 24]


@pytest.mark.parametrize("from_format_1", [False, True])
def test_the_users_edits_follow_their_records(cli, from_format_1):
    tub(range(12))
    cli("import", "tub", "--output", "out")
    if from_format_1:
        for name in "imported.npz", "kinds.txt":
            Path("out/episode_001", name).unlink()
    assert "was there already" in cli("import", "tub", "--output", "out")
    cli("edit", "out", "--leave-out", "--steps", "8-9", "--columns", "wheel,pedal")
    Path("out/episode_001/images/0002.jpg").unlink()
    Path("out/episode_001/instruction.txt").write_text("two laps")
    tub(range(15), [5])
    assert "Moved 1 outdated episode" in cli("import", "tub", "--output", "out")
    assert steps() == [0, 1, 3, 4, 6, 7, 10, 11, 12, 13, 14]
    assert {(e.instruction, *e.columns) for e in load_episodes(Path("out"))} == {("two laps", "wheel", "pedal")}
    assert len(steps("out/.replaced/001")) == 9
    cli("edit", "out", "--restore")
    assert len(steps()) == 14


def test_actions_mended_by_hand_and_an_episode_left_out_stay_so(cli):
    tub(range(9), [4])
    cli("import", "tub", "--output", "out")
    cli("edit", "out", "--episodes", 1, "--leave-out")
    np.save("out/episode_002/actions.npy", [[5, 0.5], [6, 0.25], [7, 0.5], [8, 0.5]])
    tub(range(10), [0, 4])
    cli("import", "tub", "--output", "out", "--hz", 10)
    [episode] = load_episodes(Path("out"))
    assert episode.actions[:, 1].tolist() == [0.5, 0.25, 0.5, 0.5, 0.5]
    cli("import", "tub", "--output", "out", "--hz", 5)
    assert rate_of([load_episodes(Path("out"))[0].timestamps]) == 5


def test_in_autopilot_modes_the_action_is_what_the_car_did(cli):
    pilot = {"pilot/angle": 0.75, "pilot/throttle": 0.25}
    modes = [pilot, pilot | {"user/mode": "local_angle"}, pilot | {"user/mode": "local"}]
    tub(range(5), extra=lambda n: [*modes, modes[2] | {"throttle": 0.125}, {"user/mode": "local"}][n])
    assert "1 records in which the autopilot's" in cli("import", "tub", "--output", "out", "--all-modes")
    [episode] = load_episodes(Path("out"))
    assert episode.actions.tolist() == [[0, 0.5], [0.75, 0.5], [0.75, 0.25], [0.75, 0.125]]
    assert episode.by_policy is None


def test_unknown_keys_are_listed_and_can_be_named(cli, refused):
    tub(range(3), keys=("left", "right"))
    assert "--action-columns; its records have cam/image_array, left" in refused("import", "tub", "--output", "out")
    cli("import", "tub", "--output", "out", "--action-columns", "left,right")
    assert steps() == [0, 1, 2]


def test_a_damaged_manifest_never_brings_deleted_records_back(cli, refused):
    tub(range(14), [1, 12])
    whole = (manifest := Path("tub/manifest.json")).read_text()
    for length in 0, 20, whole.index("12") + 1:
        manifest.write_text(whole[:length] + "\0" * 9)
        assert "--with-deleted" in refused("import", "tub", "--output", "out")
    assert "14 frames" in cli("import", "tub", "--output", "all", "--with-deleted")
    manifest.write_text(whole[:-5])
    assert "12 frames" in cli("import", "tub", "--output", "out")


def test_version_1_obeys_its_list_of_excluded_records(cli):
    tub(range(1, 12), version=1)
    Path("tub/exclude.json").write_text("[3, 10]")
    cli("import", "tub", "--output", "out")
    assert steps() == [1, 2, 4, 5, 6, 7, 8, 9, 11]
