"""CSV logs with an image path and the action values in each row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath

import numpy as np

from actpred.commands import ImportOptions
from actpred.errors import ActpredError
from actpred.images import SUFFIXES
from actpred.takes import Damaged, Record, Take, cut, inside

UDACITY = ["center", "left", "right", "steering", "throttle", "brake", "speed"]
CLOCKS = ("timestamp", "time", "timestamp_ms", "time_ms", "t")
SESSIONS = ("episode", "episode_index", "session")
NOT_ACTIONS = {*CLOCKS, *SESSIONS, "", "index", "id", "frame", "frame_index", "step"}
STAMP = re.compile(r"\d{4}(_\d\d){5}_\d{3}")  # in the Udacity simulator's file names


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
    return {line: row for line, row in rows if any(row) and not row[0].startswith("sep=")}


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


def _seconds(cells: list[str], images: list[str]) -> list[float | None]:
    times = [_number(cell) for cell in cells]
    if len(times) > 1 and None not in times:
        clock = np.array(times)
        while 2 < np.median(np.diff(clock)) < np.inf:  # no robot is that slow: milli-, micro- or nanoseconds
            clock /= 1000
        return clock.tolist()
    try:
        stamps = (match[0] if (match := STAMP.search(PureWindowsPath(image).name)) else "" for image in images)
        return [datetime.strptime(stamp, "%Y_%m_%d_%H_%M_%S_%f").replace(tzinfo=UTC).timestamp() for stamp in stamps]
    except ValueError:
        return [None] * len(images)


def _layout(
    path: Path, header: list[str], first: list[str], options: ImportOptions
) -> tuple[list[str], int, list[int]]:
    """The columns' names, which one holds the image, and which the action."""
    udacity = len(first) == len(UDACITY) and _is_image(first[0]) and _number(first[1]) is _number(first[2]) is None
    udacity = udacity and [name.lower() for name in header] in ([], UDACITY)
    if (
        not (header or udacity)
        and sum(map(_is_image, first[:3])) == 3
        and len(first) > 7
        and not options.action_columns
    ):
        raise ActpredError(
            f"{path} has {len(first)} columns, not Udacity's 7; decimal commas may have split its numbers"
        )
    names = header or (UDACITY if udacity else [""] * len(first))
    image = next(i for i, cell in enumerate(first) if _is_image(cell))
    image = _column(options.image_column, names, "--image-column") if options.image_column else image
    if options.action_columns:
        return names, image, [_column(word, names, "--action-columns") for word in options.action_columns.split(",")]
    # An empty cell under a name is a missing value, to be reported, not a column to be left out.
    numeric = [i for i, cell in enumerate(first) if _number(cell) is not None or (header and header[i] and not cell)]
    actions = [3, 4, 5] if udacity else [i for i in numeric if not header or header[i].lower() not in NOT_ACTIONS]
    if not actions:
        raise ActpredError(f"{path} has no column of numbers to take as the action; name them with --action-columns")
    return names, image, actions


def read(path: Path, options: ImportOptions, dropped: Counter[str]) -> Iterator[Take]:
    rows = _rows(path)
    header = rows.pop(min(rows)) if rows and not any(map(_is_image, rows[min(rows)])) else []
    rows = {line: row for line, row in rows.items() if row != header}  # logs joined end to end repeat it
    if not rows or not any(map(_is_image, first := rows[min(rows)])):
        raise ActpredError(f"{path}: line {min(rows, default=1)} holds no image path ending in {', '.join(SUFFIXES)}")
    for line, row in rows.items():
        if len(row) != len(header or first):
            raise ActpredError(f"{path}, line {line}: {len(row)} cells, but the first line has {len(header or first)}")
    names, image, actions = _layout(path, header, first, options)

    def cells(wanted: tuple[str, ...]) -> list[str]:
        column = next((i for i, name in enumerate(names) if name.lower() in wanted), None)
        return ["" if column is None else row[column] for row in rows.values()]

    times, records = _seconds(cells(CLOCKS), [row[image] for row in rows.values()]), []
    for number, ((line, row), session, seconds) in enumerate(zip(rows.items(), cells(SESSIONS), times, strict=True)):
        action = []
        for column in actions:
            if (value := _number(row[column])) is None or not abs(value) < 1e38:
                raise ActpredError(f"{path}, line {line}, column {column + 1}: {row[column][:40]!r} is not a number")
            action.append(value)
        try:
            records.append(Record(number, session, seconds, _locate(path.parent, row[image]), action))
        except Damaged as reason:
            dropped[f"records {reason}"] += 1
    columns = [" ".join(names[i].encode(errors="replace").decode().split()) for i in actions]
    return cut(records, columns if all(columns) else None, dropped)
