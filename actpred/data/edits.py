"""What the user left out or named. It is kept in an episode's edits.json, so the recording is never touched."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from actpred.errors import ActpredError
from actpred.utils.files import write_whole

FILE = "edits.json"
KINDS = ("speed", "position")
Span = tuple[int, int]  # rows of actions.npy, from the first up to the second


@dataclass
class Edits:
    """One episode's edits."""

    left_out: bool = False  # the whole episode
    left_out_steps: list[Span] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Edits":
        """The edits of an episode folder; none if it has no edits.json."""
        if not (path := folder / FILE).exists():
            return cls()
        try:
            edits = cls(**json.loads(path.read_text("utf-8-sig")))
            edits.left_out_steps = _merged((int(start), int(stop)) for start, stop in edits.left_out_steps)
            edits.columns, edits.kinds = [name.strip() for name in edits.columns], [k.strip() for k in edits.kinds]
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            raise ActpredError(f"{path} is damaged; delete it and make the edits again") from None
        return edits

    def write(self, folder: Path) -> None:
        """Store them. With no edits left, the folder is again as it was recorded."""
        if fields := {name: value for name, value in asdict(self).items() if value}:
            write_whole(folder / FILE, json.dumps(fields, ensure_ascii=False).encode() + b"\n")
        else:
            (folder / FILE).unlink(missing_ok=True)

    def kept(self, steps: int) -> np.ndarray:
        """True at each of the first `steps` rows that is not in a range left out."""
        kept = np.ones(steps, bool)
        for start, stop in self.left_out_steps:
            kept[start:stop] = False
        return kept


def leave_out(folder: Path, spans: Sequence[Span] | None = None) -> None:
    """Leave these ranges of steps out of training, eval and inspect, or else the whole episode."""
    edits = Edits.read(folder)
    edits.left_out |= spans is None
    edits.left_out_steps = _merged([*edits.left_out_steps, *(spans or ())])
    edits.write(folder)


def restore(folder: Path, spans: Sequence[Span] | None = None) -> None:
    """Bring back these ranges of steps, or else the episode with all of its steps."""
    edits = Edits.read(folder)
    if spans is None:
        edits.left_out, edits.left_out_steps = False, []
    elif edits.left_out:
        raise ActpredError(f"{folder} is left out as a whole; restore it without naming steps")
    for start, stop in spans or ():
        sides = (side for a, b in edits.left_out_steps for side in [(a, min(b, start)), (max(a, stop), b)])
        edits.left_out_steps = _merged(sides)
    edits.write(folder)


def name_columns(folder: Path, columns: Sequence[str] = (), kinds: Sequence[str] = ()) -> None:
    """Give the action columns names, kinds or both. They take the place of columns.txt and kinds.txt."""
    if not all(columns) or len(set(columns)) < len(columns):
        raise ActpredError(f"each column needs a name of its own, not {', '.join(columns)}")
    check_kinds(kinds, "--kinds")
    edits = Edits.read(folder)
    edits.columns, edits.kinds = list(columns or edits.columns), list(kinds or edits.kinds)
    edits.write(folder)


def check_kinds(kinds: Sequence[str], source: object) -> None:
    """Refuse a word that is not a kind of column."""
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise ActpredError(f"{source}: a column's kind is {' or '.join(KINDS)}, not {unknown[0][:40]!r}")


def spans_text(spans: Iterable[Span]) -> str:
    """As --steps takes them: "0-39,77", with both ends included."""
    return ",".join(f"{start}-{stop - 1}" if stop > start + 1 else f"{start}" for start, stop in spans)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted((max(0, int(start)), int(stop)) for start, stop in spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        elif start < stop:
            merged.append((start, stop))
    return merged
