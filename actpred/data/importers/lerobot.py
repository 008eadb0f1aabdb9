"""LeRobot data sets, v2.1 and v3.0, read without the lerobot package."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from actpred.data.episodes import MAIN, camera_folder
from actpred.data.importers.base import Damaged, ImportedEpisode, inside, stored
from actpred.data.importers.video_reader import VideoReader
from actpred.data.options import ImportOptions
from actpred.errors import ActpredError, first_line
from actpred.utils.console import say

ACTION_KEYS, STATE_KEYS = ("action", "actions"), ("observation.state", "state")
PLACEHOLDER = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")


def _key(features: dict[str, Any], given: str | None, usual: tuple[str, ...], flag: str) -> str | None:
    key = given or next((key for key in usual if key in features), None)
    if key not in features and (given or usual is ACTION_KEYS):
        raise ActpredError(f"the data set has no column {given or usual[0]}; give {flag} one of {', '.join(features)}")
    return key


def _cameras(features: dict[str, Any]) -> dict[str, str]:
    """Our name for each colour camera's key. The first goes to images/."""
    cameras: dict[str, str] = {}
    for key, feature in features.items():
        notes = feature.get("info") or feature.get("video_info") or {}
        if feature["dtype"] in ("video", "image") and not any(v for k, v in notes.items() if "is_depth" in k):
            name = re.sub(r"[^\w.-]", "_", re.sub(r"^observation\.(images?\.)?", "", key)) if cameras else MAIN
            cameras[f"{name}{len(cameras)}" if name in cameras else name] = key
    if not cameras:
        raise ActpredError("the data set has no camera, and actpred learns from pictures")
    return cameras


def _numbers(column: Any) -> np.ndarray:
    values = np.array(column.to_pylist(), np.float32).reshape(len(column), -1)
    if not np.isfinite(values).all():
        raise Damaged("with NaN or infinity among their values")
    return values


class DataSet:
    def __init__(self, root: Path, options: ImportOptions):
        self.root, self.info = root, json.loads(inside(root, "meta/info.json").read_text("utf-8-sig"))
        version, self.features = self.info["codebase_version"], self.info["features"]
        if not version.startswith(("v2", "v3")):
            raise ActpredError(f"{root} is a LeRobot {version} data set; we read v2.1 and v3.0")
        self.action = _key(self.features, options.action_key, ACTION_KEYS, "--action-key")
        self.state = _key(self.features, options.state_key, STATE_KEYS, "--state-key")
        self.cameras = _cameras(self.features)
        self.videos = {key: VideoReader(self.info["fps"]) for key in self.cameras.values()}
        if version.startswith("v2"):
            self.episodes, tasks = self._lines("meta/episodes.jsonl"), self._lines("meta/tasks.jsonl")
        else:
            files = sorted(path.relative_to(root) for path in root.glob("meta/episodes/*/[!.]*.parquet"))
            self.episodes, tasks = self._records(files), self._records([Path("meta/tasks.parquet")])
        self.episodes.sort(key=lambda episode: episode["episode_index"])
        self.tasks = {task["task_index"]: task.get("task", task.get("__index_level_0__")) for task in tasks}
        self._open: tuple[Path | None, Any] = None, None

    def _lines(self, name: str) -> list[dict]:
        path = inside(self.root, name)
        return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()] if path.exists() else []

    def _records(self, names: list[Path]) -> list[dict]:
        files = (parquet.ParquetFile(path) for name in names if (path := inside(self.root, name)).exists())
        tables = (file.read([n for n in file.schema_arrow.names if not n.startswith("stats/")]) for file in files)
        return [row for table in tables for row in table.to_pylist()]

    def _path(self, episode: dict, key: str | None = None) -> Path:
        """Of the episode's rows, or of its video from one camera."""
        chunk, prefix = (
            episode["episode_index"] // self.info.get("chunks_size", 1000),
            f"videos/{key}" if key else "data",
        )
        values = {"video_key": key, "episode_index": episode["episode_index"], "episode_chunk": chunk}
        values |= {"chunk_index": episode.get(f"{prefix}/chunk_index", chunk)}
        values |= {"file_index": episode.get(f"{prefix}/file_index", episode["episode_index"])}
        template = self.info["video_path" if key else "data_path"]  # str.format would follow attributes in it
        return inside(self.root, PLACEHOLDER.sub(lambda field: format(values[field[1]], field[2] or ""), template))

    def _rows(self, episode: dict) -> Any:
        if (path := self._path(episode)) != self._open[0]:
            try:
                self._open = path, parquet.ParquetFile(path).read()
            except (OSError, pa.ArrowException):
                raise Damaged("whose parquet file is missing or damaged") from None
        rows = self._open[1]
        if "episode_index" in rows.column_names:
            rows = rows.filter(rows["episode_index"].to_numpy() == episode["episode_index"])
        if not len(rows) or len(rows) != episode.get("length", len(rows)):
            raise Damaged("whose rows do not match their stated length")
        return rows.sort_by("frame_index") if "frame_index" in rows.column_names else rows

    def _frames(self, episode: dict, key: str, rows: Any, times: np.ndarray) -> tuple[bytes, Iterable[bytes]]:
        """Something that identifies one camera's frames, and the frames."""
        if self.features[key]["dtype"] == "image":
            files = [cell["bytes"] or inside(self.root, cell["path"]).read_bytes() for cell in rows[key].to_pylist()]
            return files[0], map(stored, files)
        path, times = self._path(episode, key), times + episode.get(f"videos/{key}/from_timestamp", 0)
        if not path.is_file() or times[-1] > episode.get(f"videos/{key}/to_timestamp", np.inf) - self.videos[key].half:
            raise Damaged("whose video is missing or damaged")
        return b"%d" % path.stat().st_size, self.videos[key].frames(path, times)

    def takes(self, episode: dict) -> Iterator[ImportedEpisode]:
        """One, unless the task changes within the episode."""
        rows, names = self._rows(episode), self.features[self.action].get("names")
        names = [name for group in names.values() for name in group] if isinstance(names, dict) else names
        present = rows.column_names
        times = (
            np.array(rows["timestamp"], float) if "timestamp" in present else np.arange(len(rows)) / self.info["fps"]
        )
        tasks = rows["task_index"].to_numpy() if "task_index" in present else np.full(len(rows), -1)
        for steps in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(tasks)) + 1):
            part = rows.slice(steps[0], len(steps))
            films = {name: self._frames(episode, key, part, times[steps]) for name, key in self.cameras.items()}
            actions = _numbers(part[self.action])
            yield ImportedEpisode(
                identity=b"%d %d " % (episode["episode_index"], steps[0]) + films[MAIN][0],
                actions=actions,
                frames={name: frames for name, (_, frames) in films.items()},
                columns=list(map(str, names)) if names and len(names) == actions.shape[1] else None,
                timestamps=times[steps] - times[steps[0]],
                states=_numbers(part[self.state]) if self.state else None,
                instruction=self.tasks.get(tasks[steps[0]]) or next(iter(episode.get("tasks") or ()), None),
            )


def read(root: Path, options: ImportOptions, dropped: Counter[str]) -> Iterator[ImportedEpisode]:
    try:
        data = DataSet(root, options)
        say("Cameras: " + ", ".join(f"{key} to {camera_folder(name)}/" for name, key in data.cameras.items()))
        for episode in data.episodes:
            try:
                yield from data.takes(episode)
            except Damaged as reason:
                dropped[f"episodes {reason}"] += 1
    except Damaged as reason:
        raise ActpredError(f"{root} has metadata {reason}; copy it with cp -rL first") from None
    except ActpredError:
        raise
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        pa.ArrowException,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise ActpredError(f"{root} is not a sound LeRobot data set: {cause}") from None
