"""The recorded episodes, as the review page sees them: whole, with what is left out marked."""

import functools
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from actpred.data import checks, edits
from actpred.data.alignment import frame_rows
from actpred.data.episodes import camera_folder, episode_folders, frame_files, rate_of, read_folder, read_numbers
from actpred.errors import ActpredError
from actpred.robot.base import Robot
from actpred.utils.arrays import runs

POINTS = 1500  # of each action curve


def _version(folder: Path) -> tuple[int, ...]:
    """Changes whenever the episode grows or is edited."""
    paths = folder / "actions.npy", folder / edits.FILE
    return tuple(n for path in paths if path.exists() for n in (path.stat().st_mtime_ns, path.stat().st_size))


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace").strip() if path.exists() else ""


@functools.lru_cache(20_000)
def _summary(folder: Path, hz: float, _version: object) -> dict[str, Any]:
    summary: dict[str, Any] = {"name": folder.name, "instruction": _text(folder / "instruction.txt"), "error": ""}
    try:
        actions, flags = read_numbers(folder / "actions.npy"), read_numbers(folder / "by_policy.npy")
        clock, edited = read_numbers(folder / "timestamps.npy", np.float64), edits.Edits.read(folder)
    except ActpredError as error:
        actions, flags, clock, edited, summary["error"] = None, None, None, edits.Edits(), str(error)
    steps, rate = 0 if actions is None else len(actions), clock is not None and rate_of([clock[:, 0]]) or hz
    return summary | {
        "steps": steps,
        "rate": rate,
        "kept": 0 if edited.left_out else int(edited.kept(steps).sum()),
        "leftOut": edited.left_out,
        "trimmed": edited.left_out_steps,
        "byPolicy": [] if flags is None else runs(flags[:steps, 0] > 0),
    }


@functools.lru_cache(64)
def _frames(folder: Path, _version: object) -> dict[str, dict[int, Path]]:
    """Each camera's frames, by step."""
    actions, found = read_numbers(folder / "actions.npy"), {}
    for camera, names in frame_files(folder).items():
        images = folder / camera_folder(camera)
        rows = frame_rows(images, names, 0 if actions is None else len(actions), None)
        found[camera] = {row: images / name for row, name in zip(rows.tolist(), names, strict=False)}
    return found


@functools.lru_cache(20_000)
def _warnings(folder: Path, _version: object) -> list[str]:
    episodes, faults = checks.read_all(folder)
    faults += checks.find(episodes) if episodes else []
    return [fault.kind + ": " + fault.detail.replace(str(folder), "").lstrip("/\\: ") for fault in faults]


class Library:
    """The episodes in one folder. `hz` stands in where one has no timestamps."""

    def __init__(self, root: Path, hz: float):
        self.root, self.hz = root, hz
        self._folders: dict[str, Path] = {}

    def episodes(self) -> list[dict[str, Any]]:
        """A summary of each episode, oldest first."""
        try:
            self._folders = {folder.name: folder for folder in episode_folders(self.root)}
        except ActpredError:  # there are none yet
            self._folders = {}
        return [_summary(folder, self.hz, _version(folder)) for folder in self._folders.values()]

    def totals(self) -> dict[str, float]:
        """How many episodes and seconds would be trained on."""
        used = [episode for episode in self.episodes() if episode["kept"]]
        return {"episodes": len(used), "seconds": sum(episode["kept"] / episode["rate"] for episode in used)}

    def check_fits(self, robot: Robot) -> None:
        """Refuse a folder of another robot's episodes, since the two could not be trained on together."""
        episodes = []
        for summary in self.episodes()[-1:]:
            with suppress(ActpredError):
                episodes = read_folder(self._folders[summary["name"]], lambda *_: None)
        for one in episodes[:1]:
            if one.actions.shape[1] != len(robot.columns) or set(one.columns or robot.columns) != set(robot.columns):
                theirs = ", ".join(one.columns or [f"{one.actions.shape[1]} columns"])
                raise ActpredError(f"{self.root} holds another robot's episodes ({theirs}); give another --data-dir")

    def detail(self, name: str) -> dict[str, Any]:
        """An episode's summary, its cameras, and its action curves."""
        folder = self._folder(name)
        actions, version = read_numbers(folder / "actions.npy"), _version(folder)
        if actions is None or not len(actions):
            raise ActpredError(f"{name} has no complete step")
        names = edits.Edits.read(folder).columns or _text(folder / "columns.txt").splitlines()
        names = names if len(names) == actions.shape[1] else [f"a{n}" for n in range(actions.shape[1])]
        points = np.nan_to_num(actions[:: -(-len(actions) // POINTS)]).astype(float).round(4)
        curves = [{"name": column, "values": values} for column, values in zip(names, points.T.tolist(), strict=True)]
        return _summary(folder, self.hz, version) | {"cameras": list(_frames(folder, version)), "curves": curves}

    def frame(self, name: str, camera: int, step: int) -> Path | None:
        """The file of one camera's frame, if there is one."""
        cameras = list(_frames(folder := self._folder(name), _version(folder)).values())
        return cameras[camera].get(step) if camera < len(cameras) else None

    def warnings(self, name: str) -> list[str]:
        """What `inspect` finds in one episode. This reads every frame."""
        return _warnings(folder := self._folder(name), _version(folder))

    def edit(self, name: str, request: Any) -> None:
        """Leave out or restore an episode, or trim it to the steps from `start` up to `stop`."""
        folder = self._folder(name)
        steps = _summary(folder, self.hz, _version(folder))["steps"]
        match request:
            case {"do": "leave-out"}:
                edits.leave_out(folder)
            case {"do": "restore"}:
                edits.restore(folder)
            case {"do": "trim", "start": int(start), "stop": int(stop)} if 0 <= start < stop <= steps:
                edits.leave_out(folder, [(0, start), (stop, steps)])
            case _:
                raise ActpredError("an edit is leave-out, restore, or trim with a start and a stop in the episode")

    def _folder(self, name: str) -> Path:
        if name not in self._folders:
            self.episodes()
        if name not in self._folders:
            raise ActpredError("there is no such episode")
        return self._folders[name]
