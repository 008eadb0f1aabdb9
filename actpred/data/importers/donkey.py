"""Donkey Car tubs, version 2."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from actpred.data.importers.base import Damaged, ImportedEpisode, Record, cut, inside
from actpred.data.options import ImportOptions
from actpred.utils.arrays import finite
from actpred.utils.console import warn
from actpred.utils.files import listing

CONTROLS = {"steer": "user/angle", "throttle": "user/throttle"}
UNREADABLE = (ValueError, KeyError, TypeError, AttributeError, IndexError, OverflowError, RecursionError)


def _lines(path: Path) -> list[str]:
    """A power cut leaves NUL bytes where a block was never written, and sound records after them."""
    return [line for line in path.read_text("utf-8-sig", "replace").replace("\0", "\n").split("\n") if line.strip()]


def _manifest(root: Path) -> tuple[list[str], set[int]]:
    try:
        index = json.loads(_lines(inside(root, "manifest.json"))[4])
        return list(map(str, index["paths"])), set(index["deleted_indexes"])
    except UNREADABLE:
        warn(f"{root / 'manifest.json'} is damaged, so records that you deleted are imported too")
        return listing(root, ".catalog"), set()


def _record(root: Path, line: str, deleted: set[int], all_modes: bool) -> Record:
    try:
        fields = json.loads(line)
        if (number := int(fields["_index"])) in deleted:
            raise Damaged("that were deleted")
        if fields.get("user/mode", "user") != "user" and not all_modes:
            raise Damaged("driven by the autopilot (--all-modes keeps them)")
        action = finite([fields[key] for key in CONTROLS.values()], (2,), "controls").tolist()
        seconds = fields["_timestamp_ms"] / 1000 if "_timestamp_ms" in fields else None
        image = inside(root, Path("images", fields["cam/image_array"]))
        return Record(number, fields.get("_session_id"), seconds, image, action)
    except Damaged:
        raise
    except UNREADABLE:
        raise Damaged("that are torn or lack a field") from None


def read(root: Path, options: ImportOptions, dropped: Counter[str]) -> Iterator[ImportedEpisode]:
    (catalogs, deleted), records = _manifest(root), []
    for name in catalogs:
        try:
            lines = _lines(inside(root, name))
        except (Damaged, OSError):
            dropped["catalogs that are missing or outside the tub"] += 1
            continue
        for line in lines:
            try:
                records.append(_record(root, line, deleted, options.all_modes))
            except Damaged as reason:
                dropped[f"records {reason}"] += 1
    return cut(records, list(CONTROLS), dropped)
