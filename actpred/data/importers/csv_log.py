"""CSV logs with an image path and the action values in each row."""

import os
import re
from pathlib import Path

import numpy as np

from actpred.data.importers.base import Summary
from actpred.data.importers.clock import UNITS, in_seconds, seconds_in
from actpred.data.importers.csv_table import Table, is_image
from actpred.data.importers.log import Log
from actpred.data.options import ImportOptions
from actpred.errors import ActpredError
from actpred.utils.console import progress
from actpred.utils.files import natural

UDACITY = ["center", "left", "right", "steering", "throttle", "brake", "speed"]
STAMP = re.compile(r"^.*(\d{4})" + r"_(\d\d)" * 5 + r"_(\d{3})\.\w+$")  # in the Udacity simulator's file names
CLOCKS = {"t", "ts", "time", "timestamp", "stamp", "clock", "date", "datetime", "elapsed", "epoch", "unix", "utc"}
CLOCKS |= {"uptime", "unixtime", "zeit", "temps", "tiempo", "时间", "时间戳"}
SESSIONS = {"episode", "session", "trial"}
COUNTERS = {
    "index",
    "idx",
    "id",
    "frame",
    "step",
    "row",
    "seq",
    "sample",
    "no",
    "nr",
    "num",
    "number",
    "unnamed",
    "序号",
}
CONTROLS = re.compile("steer|throttle|brake|angle|servo|pulse|pwm|joint|motor|speed|grip|action|pos|vel", re.IGNORECASE)
RISING = 20  # rows; a column that rises for longer may be a clock


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _one_way(values: np.ndarray) -> float:
    """The share of a column's changes that go in its usual direction."""
    gaps = np.diff(values)
    return max((gaps > 0).sum(), (gaps < 0).sum()) / max(1, np.count_nonzero(gaps))


def _role(table: Table, column: int) -> str:
    """What a column is for, from its name and its values."""
    cells, words = table.columns[column], _words(table.header[column]) if table.header else set()
    if any(map(is_image, cells[:RISING])):
        return "an image"
    if words & SESSIONS and words <= SESSIONS | COUNTERS | {"name"} or words == {"run", "id"}:
        return "the episode"
    values = table.rough(column)
    if np.isnan(values).all():
        return "a clock" if seconds_in(cells[0]) is not None else "text"
    named = words <= CLOCKS | set(UNITS) and words not in ({"s"}, {"min"})
    if words and named or words & CLOCKS and _one_way(values) > 0.8 or np.median(values) > 1e9:
        return "a clock"
    if table.header and words <= COUNTERS and (words or not table.header[column].isdecimal()):
        return "a counter"
    return "numbers"


def _column(word: str, names: list[str], flag: str) -> int:
    word, lowered = word.strip().lower(), [name.lower() for name in names]
    if word and lowered.count(word) == 1:
        return lowered.index(word)
    if word.isdecimal() and 1 <= int(word) <= len(names):
        return int(word) - 1
    raise ActpredError(f"{flag}: {word!r} is not a number from 1 to {len(names)} or one name among {names}")


def _locate(root: Path, cell: str) -> str:
    """Another computer's absolute path is looked for here by its ending, longest first."""
    parts, absolute = re.split(r"[\\/]+", cell), re.match(r"[\\/]|[A-Za-z]:", cell)
    endings = [parts[i:] for i in range(1, len(parts)) if ".." not in parts[i:]] if absolute else [parts]
    if absolute or len(parts) == 1:
        endings += [["IMG", parts[-1]], ["images", parts[-1]]]
    places = ["/".join(ending) for ending in endings]
    return next((place for place in places if os.path.isfile(f"{root}/{place}")), places[0])


def _clock(table: Table, column: int) -> tuple[np.ndarray, float | None]:
    """A column's readings, and how many make a second if that is known."""
    if seconds_in(table.columns[column][0]) is not None:
        return np.array([seconds_in(cell) for cell in table.columns[column]], float), 1.0
    units = [UNITS[word] for word in _words(table.header[column]) if word in UNITS] if table.header else []
    return table.numbers(column), max(units, default=None)


def _finest(table: Table, clocks: list[int]) -> int | None:
    """Of several clocks, one that runs one way and has the most readings."""

    def merit(column: int) -> tuple[bool, int]:
        values = table.rough(column)
        return bool(np.isnan(values).all() or _one_way(values) == 1), len(set(table.columns[column]))

    return max(clocks, key=merit, default=None)


def _order(path: Path, images: list[str], times: np.ndarray | None) -> np.ndarray:
    """The rows from first to last, whichever way the file was sorted."""
    rows = np.arange(len(images))
    gaps = np.zeros(0) if times is None else np.diff(times)
    if (gaps > 0).any() and not (gaps < 0).any():
        return rows
    by_name = np.array(sorted(rows, key=lambda row: natural(images[row])))
    if times is None or not gaps.any():
        return by_name if (by_name == rows[::-1]).all() else rows
    if not (np.diff(times[by_name]) < 0).any():
        return by_name
    backwards = (gaps < 0).sum() / np.count_nonzero(gaps)
    if 0.35 < backwards < 0.65 and len(rows) > RISING:
        raise ActpredError(f"{path}: the rows are not in the order of their clock; sort them by time")
    return rows[::-1] if backwards > 0.5 else rows


def _actions(table: Table, names: list[str], roles: list[str], has_clock: bool) -> list[int]:
    """The columns of numbers. One that could as well be a clock or a counter is for the user to decide."""
    actions = [column for column, role in enumerate(roles) if role == "numbers"]
    for column in actions:
        values = table.rough(column)
        changes = np.count_nonzero(np.diff(values))
        steady = len(values) >= RISING and _one_way(values) == 1 and changes >= (RISING - 1 if names[column] else 4)
        if steady and not CONTROLS.search(names[column]) and (np.ptp(values) > 2 or not (names[column] or has_clock)):
            raise ActpredError(
                f"{table.path}: column {names[column] or column + 1} only ever rises or falls, as a clock does; "
                "name it with --time-column, or name the actions with --action-columns"
            )
    return actions


def read(path: Path, options: ImportOptions, summary: Summary) -> Log:
    """The log's records."""
    table = Table(path, options.decimal, summary)
    width = len(table.columns)
    names, roles = table.header or [""] * width, [_role(table, column) for column in range(width)]
    udacity = [name.lower() for name in table.header] in ([], UDACITY) and roles[:3] == ["an image"] * 3
    if udacity and width > len(UDACITY) and not options.action_columns:
        raise ActpredError(f"{path} has {width} columns, not Udacity's 7; decimal commas may have split some")
    if udacity := udacity and width == len(UDACITY):
        names, roles[-1] = UDACITY, "a measurement"
    image = _column(options.image_column, names, "--image-column") if options.image_column else roles.index("an image")
    chosen = [_column(word, names, "--action-columns") for word in (options.action_columns or "").split(",") if word]
    clock = _finest(table, [column for column in range(width) if roles[column] == "a clock" and column not in chosen])
    if options.time_column:
        clock = _column(options.time_column, names, "--time-column")
        roles[clock] = "a clock"
    if not (actions := chosen or ([3, 4, 5] if udacity else _actions(table, names, roles, clock is not None))):
        raise ActpredError(f"{path} has no column of numbers to take as the action; name one with --action-columns")
    session = roles.index("the episode") if "the episode" in roles else None
    uses = {"Clock": clock, "Episodes": session}
    summary.notes += [_printable(f"{use}: column {names[i] or i + 1}") for use, i in uses.items() if i is not None]
    unused = sorted(set(range(width)) - {image, clock, session, *actions})
    if words := [f"{names[i] or f'column {i + 1}'} ({roles[i]})" for i in unused] + [
        f"{n} (empty)" for n in table.empty
    ]:
        summary.notes.append(_printable(f"Columns not used: {', '.join(words)}"))

    images, values = table.columns[image], np.transpose([table.numbers(column) for column in actions])
    unit: float | None
    if clock is None:
        stamps = (seconds_in(STAMP.sub(r"\1-\2-\3 \4:\5:\6.\7", cell)) for cell in images)
        readings, unit = np.array(list(stamps), float), 1.0
    else:
        readings, unit = _clock(table, clock)
    known = np.isfinite(readings).all()
    order = _order(path, images, readings if known else None)
    times = in_seconds(readings[order], unit) if known else None
    # A line without an image leaves a hole, unless the rows had to be sorted.
    places = abs(np.array(table.places)[order] - table.places[order[0]])
    numbers = places if (np.diff(places) > 0).all() else range(len(order))
    columns = [_printable(names[column]) for column in actions]
    kinds = ["speed"] * len(actions) if udacity and set(actions) <= {3, 4, 5} else None
    log = Log(path.parent, summary, columns if all(columns) else None, kinds)
    for step, row in enumerate(progress(order, "reading", "rows")):
        episode = None if session is None else table.columns[session][row]
        seconds = None if times is None else times[step]
        log.add(numbers[step], episode, seconds, _locate(path.parent, images[row]), values[row])
    return log


def _printable(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())
