"""CSV logs with an image path and the action values in each row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path, PureWindowsPath

import numpy as np

from actpred.data.importers.base import Damaged, ImportedEpisode, Record, cut, inside
from actpred.data.options import ImportOptions
from actpred.errors import ActpredError
from actpred.images import SUFFIXES

UDACITY = ["center", "left", "right", "steering", "throttle", "brake", "speed"]
CLOCKS = ("timestamp", "time", "timestamp_ms", "time_ms", "t")
SESSIONS = ("episode", "episode_index", "session")
NOT_ACTIONS = {*CLOCKS, *SESSIONS, "", "index", "id", "frame", "frame_index", "step"}
STAMP = re.compile(r"^.*(\d{4})" + r"_(\d\d)" * 5 + r"_(\d{3})\.\w+$")  # in the Udacity simulator's file names


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))  # a comma that survived the split is a decimal comma
    except ValueError:
        return None


def _rows(path: Path) -> dict[int, list[str]]:
    """The cells of each line that has any, by line number."""
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise ActpredError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    sample = next((line for line in text.splitlines() if any(suffix in line.lower() for suffix in SUFFIXES)), "")
    delimiter = next((mark for mark in "\t;" if mark in sample.strip()), ",")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise ActpredError(f"{path}, line {reader.line_num}: {error}") from None
    return {line: row for line, row in rows if any(row)}


def _column(word: str, names: list[str], flag: str) -> int:
    word, lowered = word.strip().lower(), [name.lower() for name in names]
    if word and lowered.count(word) == 1:
        return lowered.index(word)
    if word.isdecimal() and 1 <= int(word) <= len(names):
        return int(word) - 1
    raise ActpredError(f"{flag}: {word!r} is not a number from 1 to {len(names)} or one name among {names}")


def _locate(root: Path, cell: str) -> Path:
    """Another computer's absolute path is looked for here by its ending, longest first."""
    path = PureWindowsPath(cell)  # which reads both kinds of slash
    if not path.anchor:
        endings = [path.parts]
    else:
        endings = [path.parts[i:] for i in range(1, len(path.parts)) if ".." not in path.parts[i:]]
    if path.anchor or len(path.parts) == 1:
        endings += [("IMG", path.name), ("images", path.name)]
    places = [Path(*ending) for ending in endings]
    return inside(root, next((place for place in places if (root / place).is_file()), places[0]))


def _values(path: Path, rows: dict[int, list[str]], column: int) -> list[float]:
    values = []
    for line, row in rows.items():
        if (value := _number(row[column])) is None or not abs(value) < 1e38:
            raise ActpredError(f"{path}, line {line}, column {column + 1}: {row[column][:40]!r} is not a number")
        values.append(value)
    return values


def _seconds(path: Path, rows: dict[int, list[str]], clock: int | None, image: int) -> Sequence[float | None]:
    """From a column of numbers or ISO dates, or else from Udacity's file names."""
    if clock is not None and any(_number(row[clock]) is not None for row in rows.values()):
        times = np.array(_values(path, rows, clock))
        while len(times) > 1 and np.median(np.diff(times)) > 2:  # no robot is that slow: milli- to nanoseconds
            times /= 1000
        return times.tolist()
    texts = [STAMP.sub(r"\1-\2-\3 \4:\5:\6.\7", row[image]) if clock is None else row[clock] for row in rows.values()]
    try:
        return [datetime.fromisoformat(text).timestamp() for text in texts]
    except ValueError:
        return [None] * len(rows)


def _table(path: Path) -> tuple[list[str], dict[int, list[str]]]:
    """The header, which may be absent, and the rows under it, all of one width. Titles above it are passed over."""
    rows = _rows(path)
    start = next((line for line, row in rows.items() if any(map(_is_image, row))), None)
    if start is None:
        raise ActpredError(f"{path} has no row with an image path ending in {', '.join(SUFFIXES)}")
    above = [line for line, row in rows.items() if line < start and len(row) == len(rows[start]) and any(row[1:])]
    odd = [line for line, row in rows.items() if line < start and sum(map(bool, row)) > 1]
    if odd and not above:
        raise ActpredError(f"{path}: the header on line {odd[-1]} has not the {len(rows[start])} cells of line {start}")
    if len(above) > 1:
        raise ActpredError(f"{path}: lines {above[0]} and {above[1]} both look like the header; keep only one")
    header = rows[above[0]] if above else []
    # Logs that were joined end to end repeat their header.
    rows = {line: row for line, row in rows.items() if line >= start and row != header}
    for line, row in rows.items():
        if len(row) != len(rows[start]):
            raise ActpredError(f"{path}, line {line}: {len(row)} cells, but line {start} has {len(rows[start])}")
    filled = [i for i in range(len(rows[start])) if any(row[i] for row in rows.values())]
    return [header[i] for i in filled if header], {line: [row[i] for i in filled] for line, row in rows.items()}


def read(path: Path, options: ImportOptions, dropped: Counter[str]) -> Iterator[ImportedEpisode]:
    header, rows = _table(path)
    first, lowered = rows[min(rows)], [name.lower() for name in header]
    names, image = header or [""] * len(first), next(i for i, cell in enumerate(first) if _is_image(cell))
    # One number makes a column an action, so that a bad cell in it is reported and the column is not dropped.
    actions = [i for i in range(len(first)) if any(_number(row[i]) is not None for row in rows.values())]
    actions = [i for i in actions if not header or lowered[i] not in NOT_ACTIONS]
    if lowered in ([], UDACITY) and sum(map(_is_image, first[:3])) == 3:
        if len(first) == len(UDACITY):
            names, actions = UDACITY, [3, 4, 5]
        elif len(first) > len(UDACITY) and not options.action_columns:
            raise ActpredError(f"{path} has {len(first)} columns, not Udacity's 7; decimal commas may have split some")
    if options.image_column:
        image = _column(options.image_column, names, "--image-column")
    if options.action_columns:
        actions = [_column(word, names, "--action-columns") for word in options.action_columns.split(",")]
    if not actions:
        raise ActpredError(f"{path} has no column of numbers to take as the action")

    clock, session = (next((i for i, n in enumerate(lowered) if n in known), None) for known in (CLOCKS, SESSIONS))
    values, times = [_values(path, rows, column) for column in actions], _seconds(path, rows, clock, image)
    records = []
    for number, (row, seconds, *action) in enumerate(zip(rows.values(), times, *values, strict=True)):
        try:
            picture = _locate(path.parent, row[image])
            records.append(Record(number, None if session is None else row[session], seconds, picture, action))
        except Damaged as reason:
            dropped[f"records {reason}"] += 1
    columns = [" ".join(names[i].encode(errors="replace").decode().split()) for i in actions]
    return cut(records, columns if all(columns) else None, dropped)
