"""What the importers share: the episode-to-be, the summary of what was left out, and safe paths."""

import io
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from actpred.errors import ActpredError
from actpred.images import decode, jpeg
from actpred.utils.files import digest


class Damaged(ActpredError):
    """One part of a source is unusable. Such parts are counted by their reason, and one example is shown."""

    def __init__(self, reason: str, example: object = ""):
        super().__init__(reason)
        self.example = str(example)


class Summary:
    """What the user is told about how a source was read."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def drop(self, parts: str, why: Damaged) -> None:
        """Count one of the source's `parts`, such as "records", as left out."""
        self._counts[f"{parts} {why}"] += 1
        self._examples.setdefault(f"{parts} {why}", why.example and f", such as {why.example}")

    @property
    def losses(self) -> list[str]:
        """A phrase for each reason."""
        return [f"{count:,} {reason}{self._examples[reason]}" for reason, count in self._counts.items()]


@dataclass
class ImportedEpisode:
    """An episode of the source, before it is written."""

    identity: bytes
    actions: np.ndarray
    frames: dict[str, Iterable[bytes | np.ndarray]]  # files or pixels by camera, read only when they are written
    columns: list[str] | None
    kinds: list[str] | None = None
    timestamps: np.ndarray | None = None
    states: np.ndarray | None = None
    by_policy: np.ndarray | None = None
    instruction: str | None = None
    records: np.ndarray | None = None  # of a log: a fingerprint of each step's record

    @property
    def mark(self) -> str:
        """Tells this episode from any other, so that it is imported once."""
        return digest(self.identity, self.actions.tobytes())


def inside(root: Path, relative: str | Path) -> Path:
    """The real path, links followed, provided that it stays under the resolved `root`."""
    try:
        path = (root / relative).resolve()
    except (ValueError, OSError, RuntimeError):
        raise Damaged("with an impossible path") from None
    # A snapshot in the Hugging Face cache consists of links to the blobs beside it.
    cached = root.parent.name == "snapshots" and path.parent == root.parent.with_name("blobs")
    if not path.is_relative_to(root) and not cached:
        raise Damaged("with a path or link that leads out of the source folder")
    return path


def stored(data: bytes) -> bytes:
    """JPEG and PNG are copied as they are."""
    return data if data.startswith((b"\xff\xd8", b"\x89PNG")) else jpeg(decode(io.BytesIO(data), "a frame"))
