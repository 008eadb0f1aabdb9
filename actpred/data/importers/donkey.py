"""Donkey Car tubs, versions 1 and 2."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from actpred.data.importers.base import Damaged, Summary, inside
from actpred.data.importers.clock import seconds_in
from actpred.data.importers.log import Log
from actpred.data.options import ImportOptions
from actpred.errors import ActpredError
from actpred.images import SUFFIXES
from actpred.utils.console import progress
from actpred.utils.files import listing

CONTROLS = {"steer": ("angle", "steering", "steer", "steering_angle"), "throttle": ("throttle",)}
UNREADABLE = (ValueError, KeyError, TypeError, AttributeError, IndexError, OverflowError, RecursionError)
TORN = Damaged("that are torn or lack a field")
SAMPLE = 100  # records in which to look for the keys


def _text(root: Path, name: str) -> str:
    """A power cut leaves NUL bytes where a block was never written, and sound records after them."""
    return inside(root, name).read_text("utf-8-sig", "replace").replace("\0", "\n")


def _listed(root: Path, name: str, key: str = "") -> list | None:
    """A list in a JSON file, if that part of the file is whole."""
    try:
        return json.loads(re.findall(rf"{key}\s*(\[[^][]*\])", _text(root, name))[-1])
    except (*UNREADABLE, OSError):
        return None


def _deleted(root: Path, name: str, key: str, options: ImportOptions) -> set[int]:
    if options.with_deleted:
        return set()
    if (numbers := _listed(root, name, key)) is None or not all(isinstance(number, int) for number in numbers):
        raise ActpredError(
            f"{root / name} is missing or damaged, and only it says which records you deleted; "
            "restore it, or pass --with-deleted to import them all"
        )
    return set(numbers)


def _parsed(text: str, summary: Summary, **defaults: Any) -> Iterator[dict]:
    try:
        yield defaults | json.loads(text)
    except UNREADABLE:
        summary.drop("records", TORN)


def _version_2(root: Path, summary: Summary) -> Iterator[dict]:
    for name in _listed(root, "manifest.json", '"paths":') or listing(root, ".catalog"):
        try:
            lines = _text(root, str(name)).split("\n")
        except (Damaged, OSError):
            summary.drop("catalogs", Damaged("that are missing or outside the tub", name))
            continue
        for line in filter(str.strip, lines):
            yield from _parsed(line, summary)


def _version_1(root: Path, summary: Summary) -> Iterator[dict]:
    for name in listing(root, ".json"):
        if match := re.fullmatch(r"record_(\d+)\.json", name):
            try:
                yield from _parsed(_text(root, name), summary, _index=match[1])
            except Damaged as reason:
                summary.drop("records", reason)


class Keys:
    """Where a tub's records keep the image and each control. Donkey's templates and forks name them differently."""

    def __init__(self, root: Path, sample: list[dict], options: ImportOptions):
        fields = {key: value for record in sample for key, value in record.items()}
        images = [key for key, value in fields.items() if str(value).lower().endswith(SUFFIXES)]
        self.image = options.image_column or next((k for k in ["cam/image_array", *images] if k in images), "")
        self.user = [_first(fields, ("user/", ""), names) for names in CONTROLS.values()]
        self.columns = list(CONTROLS)
        if options.action_columns:
            self.columns = self.user = [key.strip() for key in options.action_columns.split(",")]
        for flag, keys in {"--image-column": [self.image], "--action-columns": self.user}.items():
            if sample and not set(keys) <= set(fields):
                known = ", ".join(key for key in fields if key[:1] != "_")
                raise ActpredError(f"{root}: say which keys to read with {flag}; its records have {known}")

    def action(self, record: dict, mode: str) -> list[float]:
        """What the car did. In the mode local_angle the autopilot steers and the person has the throttle."""
        keys = list(self.user)
        for index, (column, key) in enumerate(zip(self.columns, self.user, strict=True)):
            names = CONTROLS.get(column, (key.rpartition("/")[2],))
            if mode != "user" and not (mode == "local_angle" and "throttle" in key):
                # Beside user/ keys, a bare key is what reached the car, after any multiplier.
                keys[index] = _first(record, ("", "pilot/") if "/" in key else ("pilot/",), names)
                if not keys[index]:
                    raise Damaged("in which the autopilot's command was not recorded")
        action = [float(record[key]) for key in keys]
        if not all(abs(value) < 1e38 for value in action):
            raise ValueError
        return action


def _first(fields: dict, prefixes: tuple[str, ...], names: tuple[str, ...]) -> str:
    return next((key for prefix in prefixes for name in names if fields.get(key := prefix + name) is not None), "")


def _seconds(record: dict) -> float | None:
    if (milliseconds := record.get("_timestamp_ms", record.get("milliseconds"))) is not None:
        return milliseconds / 1000
    return seconds_in(str(record.get("timestamp")))


def read(root: Path, options: ImportOptions, summary: Summary) -> Log:
    """The tub's records."""
    if old := not listing(root, ".catalog"):
        deleted = _deleted(root, "exclude.json", "", options) if (root / "exclude.json").exists() else set()
    else:
        deleted = _deleted(root, "manifest.json", '"deleted_indexes":', options)
    records = (_version_1 if old else _version_2)(root, summary)
    keys = Keys(root, sample := list(islice(records, SAMPLE)), options)
    log = Log(root, summary, keys.columns, None if options.action_columns else ["speed"] * len(CONTROLS))
    log.deletes_files = old
    for record in progress(chain(sample, records), "reading", "records"):
        try:
            number, mode = int(record["_index"]), record.get("user/mode", record.get("mode")) or "user"
            # Version 1 may hold a path on the car. The image is beside the record.
            image = record[keys.image].rpartition("/")[2] if old else "images/" + record[keys.image]
            session = record.get("_session_id")
            try:
                if number in deleted:
                    raise Damaged("that were deleted")
                if mode != "user" and not options.all_modes:
                    raise Damaged("driven by the autopilot (--all-modes keeps them)")
                action = keys.action(record, mode)
            except Damaged as reason:
                log.skip(session, image, reason)
            else:
                log.add(number, session, _seconds(record), image, action)
        except UNREADABLE:
            summary.drop("records", TORN)
    return log
