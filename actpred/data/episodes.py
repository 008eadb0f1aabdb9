"""Reading episode folders."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from actpred.bot4cj.script import COLUMNS
from actpred.data.alignment import frame_rows, was_trimmed
from actpred.data.edits import FILE, Edits, Span, check_kinds, spans_text
from actpred.errors import ActpredError, first_line
from actpred.images import SUFFIXES
from actpred.utils.arrays import runs
from actpred.utils.console import command_line, warn
from actpred.utils.files import digest, listing

MAIN = "main"  # the camera whose frames are in images/
MAX_RATE = 120.0  # faster timestamps come from a converter or a simulator, not from a robot's clock
Report = Callable[[str, list[Span]], None]


@dataclasses.dataclass
class Episode:
    """An unbroken run of steps. A folder with missing frames yields several, with the same key."""

    name: str
    key: str  # digest of the content, equal for copies
    actions: np.ndarray  # (steps, columns)
    frames: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # paths, by camera
    states: np.ndarray | None = None
    timestamps: np.ndarray | None = None
    instruction: str | None = None
    columns: list[str] | None = None
    column_kinds: list[str] | None = None  # "speed" or "position", from kinds.txt
    by_policy: np.ndarray | None = None  # (steps,) true where a policy drove and not a person, from by_policy.npy
    start: int = 0  # row of the folder's actions.npy at which this run begins
    offsets: np.ndarray | None = None  # each step's row less `start`, once steps have been skipped or repeated

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def rows(self) -> np.ndarray:
        """Each step's row in the folder's actions.npy. They never decrease."""
        return self.start + (np.arange(len(self)) if self.offsets is None else self.offsets)

    @property
    def demonstrated(self) -> np.ndarray:
        """Whether a person drove each step."""
        return np.ones(len(self), bool) if self.by_policy is None else ~self.by_policy

    def take(self, steps: np.ndarray) -> "Episode":
        """These steps, joined into one run."""
        rows, indices = self.rows[steps], steps.tolist()
        start = int(rows[0]) if len(rows) else self.start
        return dataclasses.replace(
            self,
            actions=self.actions[steps],
            frames={camera: [paths[index] for index in indices] for camera, paths in self.frames.items()},
            states=None if self.states is None else self.states[steps],
            timestamps=None if self.timestamps is None else self.timestamps[steps],
            by_policy=None if self.by_policy is None else self.by_policy[steps],
            start=start,
            offsets=None if (np.diff(rows) == 1).all() else rows - start,
        )

    def cut(self, start: int, stop: int) -> "Episode":
        """The steps from `start` up to `stop`."""
        return self.take(np.arange(len(self))[start:stop])

    def between(self, first_row: int, stop_row: float = np.inf) -> "Episode":
        """The steps that come from the rows from `first_row` up to `stop_row`."""
        return self.cut(*np.searchsorted(self.rows, [first_row, stop_row]))


def camera_folder(camera: str) -> str:
    """The name of the folder that holds a camera's frames."""
    return "images" if camera == MAIN else f"images_{camera}"


def by_layout(episodes: Sequence[Episode]) -> list[list[int]]:
    """The episodes' indices, in groups whose columns and cameras can be compared."""
    groups: dict[tuple, list[int]] = {}
    for index, e in enumerate(episodes):
        widths = e.actions.shape[1], None if e.states is None else e.states.shape[1]
        groups.setdefault((widths, tuple(e.columns or ()), tuple(e.frames)), []).append(index)
    return list(groups.values())


def declared(episodes: Sequence[Episode], kind: str) -> np.ndarray:
    """Which action columns the episodes' kinds.txt says are of this kind."""
    width = episodes[0].actions.shape[1]
    kinds = next((e.column_kinds for e in episodes if len(e.column_kinds or ()) == width), None)
    return np.array(kinds or [""] * width) == kind


def rate_of(clocks: Iterable[np.ndarray | None]) -> float | None:
    """Steps per second, where the episodes' timestamps are believable."""
    gaps = np.concatenate([[], *(np.diff(clock) for clock in clocks if clock is not None)])
    period = float(np.median(gaps)) if gaps.size else 0.0
    return round(1 / period, 3) if period * MAX_RATE > 0.999 else None


def column_names(episodes: Sequence[Episode]) -> list[str]:
    """As recorded; otherwise bot4cj's for its 18 columns, and numbers for any other robot."""
    width = episodes[0].actions.shape[1]
    unnamed = COLUMNS if width == len(COLUMNS) else [f"a{n}" for n in range(width)]
    return next((episode.columns for episode in episodes if episode.columns), unnamed)


def episode_folders(root: Path) -> list[Path]:
    """The episode folders in `root`, which may itself be one."""
    if not root.is_dir():
        raise ActpredError(f"{root} is not a folder; point --data-dir at your episodes")
    folders = [root, *(root / name for name in listing(root, ""))]
    found = [f for f in folders if (f / "actions.npy").exists() or (f != root and (f / "images").is_dir())]
    if not found:
        raise ActpredError(
            f"{root} holds no episodes (folders with images/ and actions.npy); record some with "
            "DataRecorder, or convert a tub, a LeRobot data set or a CSV log with the import command"
        )
    return found


def load_episodes(root: Path) -> list[Episode]:
    """Every run of steps in a data folder, without what the user left out."""
    episodes = [episode for folder in episode_folders(root) for episode in read_folder(folder)]
    if not episodes:
        raise no_steps(root)
    return episodes


def no_steps(root: Path) -> ActpredError:
    """The error for a data folder with nothing to use."""
    if any((folder / FILE).exists() for folder in episode_folders(root)):
        return ActpredError(f"every step in {root} is left out; run {command_line('edit', root, '--restore')}")
    return ActpredError(f"{root} holds no step that has both a frame and an action")


def frame_files(folder: Path) -> dict[str, list[str]]:
    """The names of an episode's frames, by camera."""
    names = sorted(p.name for p in folder.iterdir() if re.fullmatch("images(_.+)?", p.name) and p.is_dir())
    return {name[len("images_") :] or MAIN: listing(folder / name, SUFFIXES) for name in names}


def read_folder(folder: Path, report: Report = lambda message, _: warn(message)) -> list[Episode]:
    """The runs of steps in one episode folder. `report` hears of counts that differ, and at which steps."""
    if (edits := Edits.read(folder)).left_out:
        return []
    files, actions = frame_files(folder), read_numbers(folder / "actions.npy")
    if actions is None and max(map(len, files.values()), default=0) > 1:
        raise ActpredError(f"{folder} has frames but no actions.npy; restore it or move the folder away")
    if actions is None or not len(actions) or not any(files.values()):
        report(f"{folder} has no complete step; skipped", [])
        return []

    rows, kept = len(actions), edits.kept(len(actions))
    states, flags = read_numbers(folder / "states.npy"), read_numbers(folder / "by_policy.npy")
    clock = read_numbers(folder / "timestamps.npy", np.float64)
    for name, values in {"actions": actions, "states": states, "timestamps": clock}.items():
        if values is not None and len(bad := np.argwhere(~np.isfinite(values) & edits.kept(len(values))[:, None])):
            raise NotFinite(folder / f"{name}.npy", bad)
    for name, values in {"states": states, "by_policy": flags}.items():
        if values is not None and abs(len(values) - rows) > 1 and any(map(was_trimmed, files.values())):
            raise ActpredError(f"{folder}/{name}.npy has {len(values)} rows, actions.npy {rows}; trim both alike")

    def mismatch(message: str, whole: np.ndarray) -> None:
        if spans := runs(~whole & edits.kept(len(whole))):
            report(f"{message}; using the {whole.sum()} steps that have both", spans)

    if states is not None:
        both = np.arange(max(len(states), rows)) < min(len(states), rows)
        mismatch(f"{folder} has {len(states)} states but {rows} actions", both)
        actions = actions[: len(states)]
    if clock is not None and len(clock) < len(actions):
        report(f"{folder} has {len(clock)} timestamps but {rows} actions; ignoring the timestamps", [])
    timestamps = None if clock is None or len(clock) < len(actions) else clock[:, 0]
    frames, own_clock = {}, timestamps[:rows] if timestamps is not None and len(timestamps) <= rows + 1 else None
    for camera, names in files.items():
        images = folder / camera_folder(camera)
        by_row = dict(zip(frame_rows(images, names, rows, own_clock).tolist(), names, strict=False))
        paths = [f"{images}{os.sep}{by_row[row]}" if row in by_row else "" for row in range(rows)]
        paired = np.array([*map(bool, paths), *[False] * (len(names) - rows)])
        mismatch(f"{images} has {len(names)} frames for {rows} actions", paired)
        frames[camera] = paths[: len(actions)]
    complete = np.fromiter(map(all, zip(*frames.values(), strict=True)), bool)
    if not complete.any():
        return []

    columns, kinds = _columns(folder, edits, actions.shape[1])
    last_frame = Path(next(iter(frames.values()))[np.flatnonzero(complete)[-1]]).read_bytes()
    whole = Episode(
        name=str(folder),
        key=digest(actions.tobytes(), last_frame),
        actions=actions,
        frames=frames,
        states=states,
        timestamps=timestamps,
        instruction=" ".join(_text(folder / "instruction.txt").split()) or None,
        columns=columns or None,
        column_kinds=kinds or None,
        by_policy=None if flags is None else np.r_[flags[:, 0] > 0, np.zeros(rows, bool)],  # a crash leaves it short
    )
    return [whole.cut(start, stop) for start, stop in runs(complete & kept[: len(complete)])]


class NotFinite(ActpredError):
    """NaN or infinity in steps that have not been left out."""

    def __init__(self, path: Path, places: np.ndarray):
        self.spans = runs(np.bincount(places[:, 0]) > 0)
        command = command_line("edit", path.parent, "--leave-out", "--steps", spans_text(self.spans[:20]))
        super().__init__(f"{path} has NaN or infinity at row {places[0, 0]}, column {places[0, 1]}; run {command}")


def _columns(folder: Path, edits: Edits, width: int) -> tuple[list[str], list[str]]:
    names = edits.columns or [line.strip() for line in _text(folder / "columns.txt").splitlines() if line.strip()]
    kinds = edits.kinds or _text(folder / "kinds.txt").lower().split()
    kinds_file = folder / (FILE if edits.kinds else "kinds.txt")
    for path, words in (folder / (FILE if edits.columns else "columns.txt"), names), (kinds_file, kinds):
        if words and len(words) != width:
            raise ActpredError(f"{path} names {len(words)} columns, not {width}")
    check_kinds(kinds, kinds_file)
    return names, kinds


def read_numbers(path: Path, dtype: type = np.float32) -> np.ndarray | None:
    """A .npy file as (steps, columns), or None if there is no such file."""
    if not path.exists():
        return None
    try:
        stored = np.lib.format.open_memmap(path, "r")  # a lying header then allocates nothing
    except (ValueError, EOFError, OverflowError) as error:
        raise ActpredError(f"{path} is not a NumPy array of numbers ({first_line(error)})") from None
    if stored.dtype.kind not in "biuf" or stored.ndim not in (1, 2) or 0 in stored.shape[1:]:
        raise ActpredError(f"{path} must hold numbers as (steps, columns), not {stored.dtype} {stored.shape}")
    with np.errstate(over="ignore"):
        return np.array(stored if stored.ndim == 2 else stored[:, None], dtype, order="C")


def _text(path: Path) -> str:
    text = path.read_text("utf-8-sig", "replace") if path.exists() else ""
    if "\ufffd" in text or "\0" in text:
        raise ActpredError(f"{path} is not UTF-8 text; save it as UTF-8")
    return text
