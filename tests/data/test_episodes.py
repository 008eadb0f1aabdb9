import signal
from pathlib import Path

import numpy as np
import pytest
from helpers import dot, python, shade, shades, write_episode
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from actpred import images
from actpred.data.episodes import load_episodes
from actpred.data.writer import EpisodeWriter
from actpred.dataset import DataRecorder
from actpred.errors import ActpredError
from actpred.utils.fields import Size


def numbered(folder, steps=12, **how):
    return write_episode(folder, map(shade, range(steps)), np.arange(steps)[:, None], **how)


def pairs(root):
    return [list(zip(shades(e.frames["main"]), e.actions[:, 0], strict=True)) for e in load_episodes(root)]


@pytest.mark.parametrize(("name", "first"), [("{}.png", 1), ("{:04d}.JPG", 9995), ("frame {}.jpeg", 0)])
def test_frames_are_in_numeric_order_among_clutter(tmp_path, name, first):
    folder = numbered(tmp_path / "第 1 段", name=name, first=first)
    for clutter in ".DS_Store", "._3.png", "Thumbs.db":
        (folder / "images" / clutter).write_bytes(b"x")
    assert pairs(tmp_path) == [[(n, n) for n in range(12)]]


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("lost", [0, 5, 11])
def test_a_missing_frame_never_shifts_the_others(tmp_path, capsys, first, lost):
    (numbered(tmp_path / "a", first=first) / "images" / f"{lost + first:04d}.png").unlink()
    expected = [[(n, n) for n in part] for part in (range(lost), range(lost + 1, 12)) if part]
    numbered(tmp_path / "b", first=first)  # when an end is lost, only a neighbour tells where counting starts
    assert pairs(tmp_path)[:-1] == expected
    assert "WARNING" in capsys.readouterr().err


def trimmed(folder, rows, frames, clock):
    """An episode of 12 steps of which only these rows and these frames are left."""
    numbered(folder)
    np.save(folder / "actions.npy", np.array(rows)[:, None])
    if clock:
        np.save(folder / "timestamps.npy", np.array(rows) / 20)
    for lost in set(range(12)) - set(frames):
        (folder / "images" / f"{lost:04d}.png").unlink()
    return folder


@pytest.mark.parametrize(
    "rows, frames, clock, expected",
    [
        (range(3, 12), range(3, 12), False, range(3, 12)),
        (range(3, 12), range(3, 11), True, range(3, 11)),
        (range(3, 12), [3, 4, 6, 7, 8, 9, 10, 11], False, [3, 4, 6, 7, 8, 9, 10, 11]),
        (range(3, 12), range(12), True, range(3, 12)),
        (range(3, 12), range(4, 12), True, range(4, 12)),
        (range(12), range(3, 12), False, range(3, 12)),
        (range(12), range(3, 9), True, range(3, 9)),
        (range(8), range(12), False, range(8)),
        (range(11), [*range(5), *range(6, 12)], True, range(5)),
        ([0, 1, 2, 7, 8, 9, 10, 11], [0, 1, 2, 7, 8, 9, 10], False, range(3)),
        ([0, 1, 2, 7, 8, 9, 10, 11], [0, 1, 2, 7, 8, 9, 10, 11], True, [0, 1, 2, 7, 8, 9, 10, 11]),
    ],
)
def test_trimming_by_hand_never_pairs_a_frame_with_another_action(tmp_path, rows, frames, clock, expected):
    trimmed(tmp_path / "a", rows, frames, clock)
    assert sum(pairs(tmp_path), []) == [(n, n) for n in expected]


def test_an_unknown_pairing_is_refused(tmp_path):
    with pytest.raises(ActpredError, match="0003.png to 0010.png, for 9 actions"):
        load_episodes(trimmed(tmp_path / "a", range(3, 12), range(3, 11), False))
    np.save(trimmed(tmp_path / "b", range(3, 12), range(3, 12), False) / "states.npy", np.arange(12))
    with pytest.raises(ActpredError, match="states.npy has 12 rows"):
        load_episodes(tmp_path / "b")


def test_bad_data_gets_one_clear_line(tmp_path, refused):
    assert "holds no episodes" in refused("train", "--data-dir", tmp_path)
    folder = numbered(tmp_path / "a")
    assert "pass --action-dim 1" in refused("train", "--data-dir", tmp_path, "--action-dim", 18)
    (folder / "images" / "0003.png").write_bytes(b"broken")
    assert "0003.png" in refused("train", "--data-dir", tmp_path)
    np.save(folder / "actions.npy", [[0.0], [np.nan]])
    assert "row 1" in refused("train", "--data-dir", tmp_path)


def test_every_kind_of_image_gives_the_same_pixels():
    grey = dot(0.3, 0.6)[..., 0]
    Image.fromarray(grey).save("grey.png")
    Image.fromarray(grey).convert("RGBA").save("alpha.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save("turned.png", exif=exif)
    for name in "grey.png", "alpha.png", "deep.png", "turned.png":
        assert np.array_equal(images.decode(name), np.dstack([grey] * 3)), name


def test_an_image_past_the_limit_is_refused():
    Image.new("1", (9000, 9000)).save("vast.png")
    with pytest.raises(ActpredError, match="64,000,000 pixels"):
        images.decode("vast.png")


@given(st.integers(40, 700), st.integers(40, 700), st.integers(16, 80), st.integers(16, 80))
def test_resizing_is_close_to_pillow(width, height, to_width, to_height):
    picture = dot(0.4, 0.6, width, height)
    expected = np.asarray(Image.fromarray(picture).resize((to_width, to_height), Image.Resampling.BOX), int)
    assert abs(images.prepare(picture, Size(to_height, to_width)) - expected).mean() < 2


def test_the_recorder_copies_the_buffer_and_flush_ends_an_episode(tmp_path):
    buffer = shade(0)
    with DataRecorder(tmp_path, 1) as one, DataRecorder(tmp_path, 1) as other:
        for n in range(150):
            buffer[:] = n
            (one if n % 2 else other).record(buffer, [n])
            if n == 99:
                one.flush()
    assert pairs(tmp_path) == [[(n, n) for n in r] for r in (range(0, 150, 2), range(1, 100, 2), range(101, 150, 2))]


def test_the_recorder_keeps_cameras_state_and_instruction(tmp_path):
    blue = np.full((24, 32, 3), (200, 0, 0), np.uint8)
    with DataRecorder(tmp_path, columns=["左"], instruction="向前 走", bgr=True) as recorder:
        recorder.record({"main": blue, "wrist": shade(9)}, [1], state=[2, 3])
        with pytest.raises(ActpredError, match="NaN"):
            recorder.record({"main": blue, "wrist": blue}, [np.nan], state=[2, 3])
    [episode] = load_episodes(tmp_path)
    assert (episode.instruction, episode.columns, episode.states.tolist()) == ("向前 走", ["左"], [[2, 3]])
    assert images.decode(episode.frames["main"][0])[0, 0].argmax() == 2
    assert shades(episode.frames["wrist"]) == [9]


def test_a_failed_write_reaches_the_caller(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(EpisodeWriter, "frame", full)
    with pytest.raises(OSError, match="No space"), DataRecorder(tmp_path) as recorder:
        recorder.record(shade(1), [1])


def test_an_episode_survives_kill_9():
    ended = python("""
import itertools, os, numpy as np
from actpred.dataset import DataRecorder
recorder = DataRecorder("data", 1)
for n in itertools.count():
    recorder.record(np.full((24, 32, 3), n, np.uint8), [n])
    if n == 150:
        os.kill(os.getpid(), 9)
""")
    [steps] = pairs(Path("data"))
    assert ended.returncode == -signal.SIGKILL
    assert len(steps) > 50 and steps == [(n, n) for n in range(len(steps))]
