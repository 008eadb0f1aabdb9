"""Data sets in LeRobot's layouts, written here. Each frame's shade and each action give the step's number."""

import json
import random
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pytest
from helpers import shade, shades
from pyarrow import parquet

from actpred.data.episodes import load_episodes
from actpred.images import jpeg

EPISODES, FPS = [range(5), range(5, 12), range(12, 16)], 30
FRONT, WRIST = "observation.images.front", "observation.images.wrist"


def made(path):
    Path("set", path).parent.mkdir(parents=True, exist_ok=True)
    return Path("set", path)


def table(path, rows):
    parquet.write_table(pa.Table.from_pylist(rows), made(path))


def video(path, steps, codec):
    with av.open(made(path), "w") as container:
        stream = container.add_stream(codec, FPS, width=64, height=64)
        for step in steps:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), 15 * step, np.uint8), "rgb24")))
        container.mux(stream.encode())


def rows(number):
    return [
        {"episode_index": number, "timestamp": i / FPS, "task_index": number % 2, "actions": [step, 0.1]}
        | {"joints": [-step], WRIST: {"bytes": jpeg(shade(step)), "path": None}}
        for i, step in enumerate(EPISODES[number])
    ]


def write(version, codec="libx264"):
    features = {FRONT: {"dtype": "video"}, WRIST: {"dtype": "image"}, "joints": {"dtype": "float32"}}
    features["actions"] = {"dtype": "float32", "names": {"motors": ["lift", "grip"]}}
    info = {"codebase_version": version, "fps": FPS, "chunks_size": 2, "features": features}
    episodes = [{"episode_index": n, "length": len(steps)} for n, steps in enumerate(EPISODES)]
    if version == "v2.1":
        info["data_path"] = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
        info["video_path"] = "videos/{video_key}/{episode_index}.mp4"
        for n, steps in enumerate(EPISODES):
            table(f"data/chunk-00{n // 2}/episode_00000{n}.parquet", rows(n))
            video(f"videos/{FRONT}/{n}.mp4", steps, codec)
        made("meta/episodes.jsonl").write_text("\n".join(map(json.dumps, episodes)))
        made("meta/tasks.jsonl").write_text('{"task_index": 1, "task": "放下"}\n{"task_index": 0, "task": "lift"}')
    else:
        info |= {"data_path": "data/{chunk_index}-{file_index}.parquet", "video_path": "videos/{file_index:03d}.mp4"}
        table("data/0-0.parquet", rows(0) + rows(1) + rows(2))
        video("videos/000.mp4", range(12), codec)
        video("videos/001.mp4", range(12, 16), codec)
        for episode, file, first in zip(episodes, [0, 0, 1], [0, 5.2, 0], strict=True):  # 5.2: offsets drift
            episode |= {"data/chunk_index": 0, "data/file_index": 0, f"videos/{FRONT}/file_index": file}
            episode[f"videos/{FRONT}/from_timestamp"] = first / FPS
        table("meta/episodes/chunk-000/file-000.parquet", episodes)
        table("meta/tasks.parquet", [{"task_index": n, "__index_level_0__": t} for n, t in [(1, "放下"), (0, "lift")]])
    made("meta/info.json").write_text(json.dumps(info))


@pytest.mark.parametrize(("version", "codec"), [("v2.1", "libx264"), ("v3.0", "libx264"), ("v3.0", "libsvtav1")])
def test_frames_actions_states_and_tasks_line_up(cli, version, codec):
    write(version, codec)
    cli("import", "set", "--output", "out", "--state-key", "joints")
    episodes = load_episodes(Path("out"))
    assert [episode.instruction for episode in episodes] == ["lift", "放下", "lift"]
    for episode, steps in zip(episodes, EPISODES, strict=True):
        assert np.array_equal(episode.actions, np.float32([[step, 0.1] for step in steps]))
        assert (-episode.states[:, 0]).tolist() == shades(episode.frames["wrist"]) == list(steps)
        assert [round(value / 15) for value in shades(episode.frames["main"])] == list(steps)
        assert episode.columns == ["lift", "grip"]


def test_a_short_or_missing_video_costs_only_its_episode(cli, refused):
    write("v3.0")
    video("videos/000.mp4", range(10), "libx264")
    Path("set/videos/001.mp4").unlink()
    text = cli("import", "set", "--output", "out")
    assert f"video is missing, such as {Path('set/videos/001.mp4').resolve()}" in text and "no frame for" in text
    assert [path.name for path in Path("out").iterdir()] == ["episode_001"]
    assert "joints" in refused("import", "set", "--output", "out", "--action-key", "nope")
    assert "Imported 3" in cli("import", "set", "--output", "wrist", "--cameras", "wrist")


def rewrite(pattern, change):
    for path in Path("set").glob(pattern):
        table(path.relative_to("set"), change(parquet.read_table(path).to_pylist()))


def rename(names):
    info = json.loads(Path("set/meta/info.json").read_text())
    info["features"]["actions"]["names"] = names
    Path("set/meta/info.json").write_text(json.dumps(info))


@pytest.mark.parametrize("seed", range(12))
def test_a_data_set_as_other_programs_write_it_imports_the_same(cli, seed):
    choose = random.Random(seed).choice
    write(["v2.1", "v3.0"][seed % 2])
    pace, origin = [(1, 0), (30 / 23.7, 0), (0.9, 1.7e9)][seed % 3]
    rewrite("data/**/*.parquet", lambda rows: [r | {"timestamp": origin + pace * r["timestamp"]} for r in rows])
    end = choose([0, 1])  # after the last frame, or at it
    ends = [(steps.stop % 12 or 12) - end for steps in EPISODES]
    key = f"videos/{FRONT}/to_timestamp"
    rewrite("meta/episodes/*/*", lambda rows: [r | {key: n / FPS} for r, n in zip(rows, ends, strict=True)])
    if seed % 2 and choose([True, False]):  # as after an episode was deleted
        video("videos/000.mp4", range(15), "libx264")
    rename(choose([["lift", "grip"], {"grip": 1, "lift": 0}, {"1": "grip", "0": "lift"}, [["lift"], ["grip"]]]))
    cli("import", "set", "--output", "out")
    for episode, steps in zip(load_episodes(Path("out")), EPISODES, strict=True):
        assert [round(value / 15) for value in shades(episode.frames["main"])] == list(steps)
        assert episode.actions[:, 0].tolist() == list(steps) and episode.columns == ["lift", "grip"]
        assert np.allclose(np.diff(episode.timestamps), pace / FPS, atol=1e-4)


def test_rows_slower_than_the_video_get_the_frame_of_their_time(cli):
    write("v2.1")
    rewrite("data/**/*.parquet", lambda rows: [row | {"timestamp": 2 * row["timestamp"]} for row in rows])
    video(f"videos/{FRONT}/0.mp4", range(10), "libx264")
    cli("import", "set", "--output", "out")
    assert [round(value / 15) for value in shades(load_episodes(Path("out"))[0].frames["main"])] == [0, 2, 4, 6, 8]


def test_positions_and_interventions_are_kept(cli):
    write("v3.0")
    rename(["lift.pos", "grip.pos"])
    rewrite("data/*.parquet", lambda rows: [row | {"intervention": row["actions"][0] > 2} for row in rows])
    cli("import", "set", "--output", "out")
    first = load_episodes(Path("out"))[0]
    assert first.column_kinds == ["position"] * 2 and first.by_policy.tolist() == [True, True, True, False, False]


def test_a_snapshot_in_the_hugging_face_cache(cli):
    write("v3.0")
    Path("cache/blobs").mkdir(parents=True)
    for number, path in enumerate([path for path in Path("set").rglob("*") if path.is_file()]):
        (link := Path("cache/snapshots/abc", path.relative_to("set"))).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.rename(f"cache/blobs/{number}").absolute())
    assert "3 episodes, 16 frames" in cli("import", "cache/snapshots/abc", "--output", "out")
