"""Reading episode folders."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from actpred.bot4cj.script import COLUMNS
from actpred.errors import ActpredError, first_line
from actpred.images import SUFFIXES
from actpred.utils.arrays import runs
from actpred.utils.console import warn
from actpred.utils.files import digest, listing

MAIN = "main"  # the camera whose frames are in images/
MAX_RATE = 120.0  # faster timestamps come from a converter or a simulator, not from a robot's clock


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
    """Every run of steps in a data folder."""
    episodes = [episode for folder in episode_folders(root) for episode in read_folder(folder)]
    if not episodes:
        raise ActpredError(f"{root} holds no step that has both a frame and an action")
    return episodes


def read_folder(folder: Path, warn: Callable[[str], None] = warn) -> list[Episode]:
    """The runs of steps in one episode folder."""
    names = sorted(p.name for p in folder.iterdir() if re.fullmatch("images(_.+)?", p.name) and p.is_dir())
    files = {name[len("images_") :] or MAIN: listing(folder / name, SUFFIXES) for name in names}
    actions = _numbers(folder / "actions.npy")
    if actions is None and max(map(len, files.values()), default=0) > 1:
        raise ActpredError(f"{folder} has frames but no actions.npy; restore it or move the folder away")
    if actions is None or not len(actions) or not any(files.values()):
        warn(f"{folder} has no complete step; skipped")
        return []

    states, timestamps = _numbers(folder / "states.npy"), _numbers(folder / "timestamps.npy", np.float64)
    if states is not None and len(states) != len(actions):
        warn(f"{folder} has {len(states)} states but {len(actions)} actions; using the steps that have both")
        actions = actions[: len(states)]
    if timestamps is not None and len(timestamps) < len(actions):
        warn(f"{folder} has {len(timestamps)} timestamps but {len(actions)} actions; ignoring the timestamps")
        timestamps = None
    frames = {c: align(folder / camera_folder(c), found, len(actions), warn) for c, found in files.items()}
    spans = runs(map(all, zip(*frames.values(), strict=True)))
    if not spans:
        return []
    instruction = " ".join(_text(folder / "instruction.txt").split())
    columns = [line.strip() for line in _text(folder / "columns.txt").splitlines() if line.strip()]
    if columns and len(columns) != actions.shape[1]:
        raise ActpredError(f"{folder}/columns.txt names {len(columns)} columns, not {actions.shape[1]}")
    by_policy = np.zeros(len(actions), bool)
    if (flags := _numbers(folder / "by_policy.npy")) is not None:  # a crash can leave it a row short or long
        by_policy[: len(flags)] = flags[: len(actions), 0] > 0
    last_frame = Path(next(iter(frames.values()))[spans[-1][1] - 1]).read_bytes()
    whole = Episode(
        name=str(folder),
        key=digest(actions.tobytes(), last_frame),
        actions=actions,
        frames=frames,
        states=states,
        timestamps=None if timestamps is None else timestamps[:, 0],
        instruction=instruction or None,
        columns=columns or None,
        column_kinds=_text(folder / "kinds.txt").split() or None,
        by_policy=None if flags is None else by_policy,
    )
    return [whole.cut(start, stop) for start, stop in spans]


def align(folder: Path, names: list[str], steps: int, warn: Callable[[str], None] = warn) -> list[str]:
    """The path of each step's frame, or "" where it has none."""
    numbers = _frame_numbers(names)
    gaps = np.diff(numbers)
    counted = len(numbers) > 0 and (len(gaps) == 0 or gaps.min() == 1) and numbers[0] < steps
    positions = np.arange(len(names))
    if len(names) != steps:
        if (gaps == 0).any():
            twin = int(gaps.argmin())
            raise ActpredError(f"{folder}: {names[twin]} and {names[twin + 1]} share a number; delete one")
        if counted:
            positions = numbers - _first_number(folder, numbers, steps)
        elif len(gaps) and (late := gaps > 1.5 * np.median(gaps)).any():
            positions = positions[: late.argmax() + 1]  # names are times: after a gap the step is unknown
        used = (positions < steps).sum()
        warn(f"{folder} has {len(names)} frames but {steps} actions; using the {used} steps that have both")
    elif counted and (gaps > 1).any():
        after = names[int((gaps > 1).argmax())]
        warn(f"{folder} skips a number after {after} but has a frame per action; pairing them in order")
    by_step = dict(zip(positions.tolist(), names, strict=False))
    return [f"{folder}{os.sep}{by_step[step]}" if step in by_step else "" for step in range(steps)]


def _frame_numbers(names: list[str]) -> np.ndarray:
    """The first number in the names that varies; empty if they are not numbered in order."""
    groups = zip(*(re.findall(r"\d+", name) for name in names), strict=False)
    digits = next((group for group in groups if len(set(group)) > 1 or len(names) == 1), ())
    numbers = np.array([int(text[-18:]) for text in digits], np.int64)
    return numbers if (np.diff(numbers) >= 0).all() else numbers[:0]


def _first_number(folder: Path, numbers: np.ndarray, steps: int) -> int:
    """Whether frames count from 0 or 1. If the ends cannot tell, the neighbouring episodes do."""
    if numbers[0] == 0 or numbers[-1] == steps:
        return min(1, int(numbers[0]))
    others = (listing(other, SUFFIXES)[:2] for other in folder.parent.parent.glob(f"*/{folder.name}") if other.is_dir())
    firsts = [int(found[0]) for found in map(_frame_numbers, others) if len(found)]
    return int(min([numbers[0], *firsts]) == 1)


def _numbers(path: Path, dtype: type = np.float32) -> np.ndarray | None:
    if not path.exists():
        return None
    try:
        stored = np.lib.format.open_memmap(path, "r")  # a lying header then allocates nothing
    except (ValueError, EOFError, OverflowError) as error:
        raise ActpredError(f"{path} is not a NumPy array of numbers ({first_line(error)})") from None
    if stored.dtype.kind not in "biuf" or stored.ndim not in (1, 2) or 0 in stored.shape[1:]:
        raise ActpredError(f"{path} must hold numbers as (steps, columns), not {stored.dtype} {stored.shape}")
    with np.errstate(over="ignore"):
        values: np.ndarray = np.array(stored if stored.ndim == 2 else stored[:, None], dtype, order="C")
    if len(bad := np.argwhere(~np.isfinite(values))):
        raise ActpredError(f"{path} has NaN or infinity at row {bad[0, 0]}, column {bad[0, 1]}; fix that row")
    return values


def _text(path: Path) -> str:
    text = path.read_text("utf-8-sig", "replace") if path.exists() else ""
    if "\ufffd" in text or "\0" in text:
        raise ActpredError(f"{path} is not UTF-8 text; save it as UTF-8")
    return text
