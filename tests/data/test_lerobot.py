"""Data sets in LeRobot's layouts, written here. Each frame's shade and each action give the step's number."""

import json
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
    assert "2 episodes whose video is missing" in cli("import", "set", "--output", "out")
    assert [path.name for path in Path("out").iterdir()] == ["episode_001"]
    assert "joints" in refused("import", "set", "--output", "out", "--action-key", "nope")
