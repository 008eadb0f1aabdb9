"""LeRobot data sets, v2.1 and v3.0, read without the lerobot package."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from actpred.data.episodes import MAIN, camera_folder
from actpred.data.importers.base import Damaged, ImportedEpisode, Summary, inside, stored
from actpred.data.importers.video_reader import VideoReader
from actpred.data.options import ImportOptions
from actpred.errors import ActpredError, first_line

ACTION_KEYS, STATE_KEYS = ("action", "actions"), ("observation.state", "state")
KINDS = {"pos": "position", "vel": "speed"}  # by the ending of a column's name
PLACEHOLDER = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")


def _key(features: dict[str, Any], given: str | None, usual: tuple[str, ...], flag: str) -> str | None:
    key = given or next((key for key in usual if key in features), None)
    if key not in features and (given or usual is ACTION_KEYS):
        raise ActpredError(f"the data set has no column {given or usual[0]}; give {flag} one of {', '.join(features)}")
    return key


def _cameras(features: dict[str, Any], wanted: str | None) -> dict[str, str]:
    """Our name for each colour camera's key. The first goes to images/."""
    colour = {}
    for key, feature in features.items():
        notes = feature.get("info") or feature.get("video_info") or {}
        if feature["dtype"] in ("video", "image") and not any(v for k, v in notes.items() if "is_depth" in k):
            colour[key] = re.sub(r"[^\w.-]", "_", re.sub(r"^observation\.(images?\.)?", "", key))
    cameras: dict[str, str] = {}
    for word in map(str.strip, wanted.split(",")) if wanted else colour:
        if not (key := word if word in colour else next((key for key in colour if colour[key] == word), "")):
            raise ActpredError(f"--cameras: there is no {word!r} among {', '.join(colour.values())}")
        name = colour[key] if cameras else MAIN
        cameras[f"{name}{len(cameras)}" if name in cameras else name] = key
    if not cameras:
        raise ActpredError("the data set has no camera, and actpred learns from pictures")
    return cameras


def _names(names: Any) -> list[str]:
    """From a list, from lists under headings, or from a mapping between names and positions."""
    if isinstance(names, dict):
        by_position = all(isinstance(value, int) for value in names.values())
        keys = sorted(names, key=int) if all(key.isdecimal() for key in names) else names
        names = sorted(names, key=names.__getitem__) if by_position else [names[key] for key in keys]
    if isinstance(names, list):
        return [name for part in names for name in _names(part)]
    return [] if names is None else [" ".join(str(names).split())]


def _numbers(column: Any) -> np.ndarray:
    values = np.array(column.to_pylist(), np.float32).reshape(len(column), -1)
    if not np.isfinite(values).all():
        raise Damaged("with NaN or infinity among their values")
    return values


def _time(episode: dict, key: str, end: str) -> float | None:
    return episode.get(f"videos/{key}/{end}_timestamp")


class DataSet:
    """A data set's tables, and the files of it that are open."""

    def __init__(self, root: Path, options: ImportOptions):
        self.root, self.info = root, json.loads(inside(root, "meta/info.json").read_text("utf-8-sig"))
        version, self.features = self.info["codebase_version"], self.info["features"]
        if not version.startswith(("v2", "v3")):
            raise ActpredError(f"{root} is a LeRobot {version} data set; we read v2.1 and v3.0")
        self.action = _key(self.features, options.action_key, ACTION_KEYS, "--action-key")
        self.state = _key(self.features, options.state_key, STATE_KEYS, "--state-key")
        self.cameras = _cameras(self.features, options.cameras)
        self.videos: dict[str, VideoReader] = {}
        if version.startswith("v2"):
            self.episodes, tasks = self._lines("meta/episodes.jsonl"), self._lines("meta/tasks.jsonl")
        else:
            files = sorted(path.relative_to(root) for path in root.glob("meta/episodes/*/[!.]*.parquet"))
            self.episodes, tasks = self._records(files), self._records([Path("meta/tasks.parquet")])
        self.episodes.sort(key=lambda episode: episode["episode_index"])
        self.tasks = {task["task_index"]: task.get("task", task.get("__index_level_0__")) for task in tasks}
        self._open: tuple[Path | None, Any] = None, None
        self.sharing: dict[Path, list[dict]] = {}  # the episodes in each video, from first to last
        for key in (key for key in self.cameras.values() if self.features[key]["dtype"] == "video"):
            for episode in sorted(self.episodes, key=lambda episode: _time(episode, key, "from") or 0):
                with suppress(Damaged):
                    self.sharing.setdefault(self._path(episode, key), []).append(episode)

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
        values |= {"chunk": chunk, "image_key": key, "camera_key": key}
        if not (template := self.info.get(name := "video_path" if key else "data_path")):
            raise KeyError(name)
        # str.format would follow attributes in the template.
        return inside(self.root, PLACEHOLDER.sub(lambda field: format(values[field[1]], field[2] or ""), template))

    def _rows(self, episode: dict) -> Any:
        if (path := self._path(episode)) != self._open[0]:
            try:
                self._open = path, parquet.ParquetFile(path).read()
            except (OSError, pa.ArrowException):
                raise Damaged("whose parquet file is missing or damaged", path) from None
        rows = self._open[1]
        if "episode_index" in rows.column_names:
            rows = rows.filter(rows["episode_index"].to_numpy() == episode["episode_index"])
        if not len(rows) or len(rows) != episode.get("length", len(rows)):
            raise Damaged("whose rows do not match their stated length")
        return rows.sort_by("frame_index") if "frame_index" in rows.column_names else rows

    def _video(self, episode: dict, key: str, times: np.ndarray) -> tuple[VideoReader, np.ndarray]:
        """One camera's video, and the number of each row's frame in it."""
        path = self._path(episode, key)
        if key not in self.videos or self.videos[key].path != path:
            self.videos[key] = VideoReader(path)
        video, sharing, rows = self.videos[key], self.sharing[path], np.arange(len(times))
        place, lengths = sharing.index(episode), [other.get("length", len(rows)) for other in sharing]
        if sum(lengths) == len(video.times):  # a frame for each row, whatever clock the timestamps are from
            return video, sum(lengths[:place]) + rows

        start, end = _time(episode, key, "from") or 0, _time(episode, key, "to")
        period = float(np.median(np.diff(video.times))) if len(video.times) > 1 else 1 / self.info["fps"]
        if end is not None and round((end - start) / period) in (len(rows) - 1, len(rows)):  # the end may be included
            numbers, shown = video.nearest(start) + rows, start + period * rows
        else:
            shown = start + (times - times[0] if times[0] > video.times[-1] else times)
            numbers = video.nearest(shown)
        following = _time(sharing[place + 1], key, "from") if sharing[place + 1 :] else None
        limit = video.times[-1] + period if following is None else min(following, video.times[-1] + period)
        repeats = period < 1.2 / self.info["fps"] and not np.diff(numbers).all()
        if (
            repeats
            or shown[-1] > limit - period / 2
            or abs(video.times.take(numbers, mode="clip") - shown).max() > period
        ):
            raise Damaged("whose video has no frame for some rows", path)
        return video, numbers

    def _frames(
        self, episode: dict, key: str, rows: Any, times: np.ndarray, steps: slice
    ) -> tuple[bytes, Iterable[bytes | np.ndarray]]:
        """Something that identifies one camera's frames, and the frames."""
        if self.features[key]["dtype"] == "image":
            files = [self._image(cell) for cell in rows[key][steps].to_pylist()]
            return files[0], map(stored, files)
        video, numbers = self._video(episode, key, times)
        return b"%d" % video.path.stat().st_size, video.frames(numbers[steps])

    def _image(self, cell: dict) -> bytes:
        if not cell["bytes"] and not inside(self.root, cell["path"]).is_file():
            raise Damaged("with an image that is missing", self.root / cell["path"])
        return cell["bytes"] or inside(self.root, cell["path"]).read_bytes()

    def parts(self, episode: dict) -> Iterator[ImportedEpisode]:
        """One, unless the task changes within the episode."""
        rows, names = self._rows(episode), _names(self.features[self.action].get("names"))
        present, times = rows.column_names, np.arange(len(rows)) / self.info["fps"]
        if (
            "timestamp" in present
            and (np.diff(clock := np.array(rows["timestamp"].to_pylist(), float).ravel()) > 0).all()
        ):
            times = clock
        tasks = _numbers(rows["task_index"])[:, 0].astype(int) if "task_index" in present else np.full(len(rows), -1)
        actions, states = _numbers(rows[self.action]), _numbers(rows[self.state]) if self.state else None
        names = names if len(names) == actions.shape[1] and all(names) else []
        kinds = [KINDS.get(name.rpartition(".")[2], "") for name in names]
        by_policy = (_numbers(rows["intervention"]) == 0).astype(np.uint8) if "intervention" in present else None
        edges = [0, *(np.flatnonzero(np.diff(tasks)) + 1), len(rows)]
        for steps in map(slice, edges, edges[1:]):
            films = {name: self._frames(episode, key, rows, times, steps) for name, key in self.cameras.items()}
            yield ImportedEpisode(
                identity=b"%d %d " % (episode["episode_index"], steps.start) + films[MAIN][0],
                actions=actions[steps],
                frames={name: frames for name, (_, frames) in films.items()},
                columns=names or None,
                kinds=kinds if all(kinds) else None,
                timestamps=times[steps] - times[steps.start],
                states=None if states is None else states[steps],
                by_policy=None if by_policy is None else by_policy[steps, 0],
                instruction=self.tasks.get(tasks[steps.start]) or next(iter(episode.get("tasks") or ()), None),
            )


def read(root: Path, options: ImportOptions, summary: Summary) -> Iterator[ImportedEpisode]:
    """The data set's episodes."""
    try:
        data = DataSet(root, options)
        places = (f"{key} to {camera_folder(name)}/" for name, key in data.cameras.items())
        summary.notes.append(f"Cameras: {', '.join(places)}")
        for episode in data.episodes:
            try:
                yield from data.parts(episode)
            except Damaged as reason:
                summary.drop("episodes", reason)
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
