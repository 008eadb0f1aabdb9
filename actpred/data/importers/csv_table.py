"""A CSV file as columns of text, and its numbers as spreadsheets spell them."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from actpred.data.importers.base import Damaged, Summary
from actpred.errors import ActpredError
from actpred.images import SUFFIXES

BOOLEANS = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}
SPELLINGS = {  # by decimal mark: a number with or without separators between its thousands
    name: re.compile(rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{groups} '’\xa0\u202f]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:e[-+]?\d+)?")
    for name, mark, groups in [("point", ".", ","), ("comma", ",", ".")]
}
PLAIN = {
    "point": str.maketrans("", "", ", '’\xa0\u202f"),
    "comma": str.maketrans(",", ".", ". '’\xa0\u202f"),
}


def is_image(cell: str) -> bool:
    """Whether a cell names an image file."""
    return cell.lower().endswith(SUFFIXES)


def _number(cell: str, decimal: str) -> float:
    """NaN if the cell is not a number with this decimal mark."""
    cell = cell.lower().replace("−", "-").removeprefix("'")
    try:
        return float(cell.translate(PLAIN[decimal])) if SPELLINGS[decimal].fullmatch(cell) else BOOLEANS[cell]
    except (ValueError, KeyError):
        return np.nan


class Table:
    """The rows that name an image, by column. Titles, empty rows and empty columns are passed over."""

    def __init__(self, path: Path, decimal: str | None, summary: Summary):
        self.path, self.decimal = path, decimal
        text = path.read_text("utf-8-sig", "surrogateescape")
        if "\0" in text[:100]:
            raise ActpredError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
        text = text.replace("\0", "")  # a power cut leaves them
        sample = next((line for line in io.StringIO(text) if any(suffix in line.lower() for suffix in SUFFIXES)), "")
        self.delimiter = next((mark for mark in "\t;|" if mark in sample.strip()), ",")
        reader = csv.reader(io.StringIO(text), delimiter=self.delimiter, skipinitialspace=True)
        try:
            header, self.lines, self.places, columns = self._read(reader, summary)
        except csv.Error as error:
            raise ActpredError(f"{path}, line {reader.line_num}: {error}") from None
        if not text.endswith("\n") and self.lines[-1] == reader.line_num and _torn(columns[-1], text):
            summary.drop("lines", Damaged("that are torn", f"line {self.lines.pop()}"))
            self.places.pop()
            columns = [cells[:-1] for cells in columns]
        filled = [index for index, cells in enumerate(columns) if any(cells)]
        self.empty = [name for index, name in enumerate(header) if name and index not in filled]
        self.header, self.columns = [header[i] for i in filled if header], [columns[i] for i in filled]
        self._readings: dict[int, dict[str, np.ndarray]] = {}

    def _read(self, reader: Any, summary: Summary) -> tuple[list[str], list[int], list[int], list[list[str]]]:
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        above: dict[int, list[str]] = {}
        for start, first in rows:
            if any(map(is_image, first)):
                break
            above[start] = first
        else:
            raise ActpredError(f"{self.path} has no row with an image path ending in {', '.join(SUFFIXES)}")
        header, lines, places, columns = self._header(above, start, first), [start], [0], [[cell] for cell in first]
        short, skipped = None, 0
        for line, row in rows:
            if not any(row) or row == header:  # logs that were joined end to end repeat their header
                continue
            if not any(map(is_image, row)):
                summary.drop("lines", Damaged("that name no image", f"line {line}"))
                skipped += len(row) == len(first)
                continue
            if short or any(row[len(first) :]):
                line, cells = short or (line, len(row))
                raise ActpredError(f"{self.path}, line {line}: {cells} cells, but line {start} has {len(first)}")
            if any(first[len(row) :]):
                short = line, len(row)
                continue
            lines.append(line)
            places.append(len(places) + skipped)
            for column, cell in zip(columns, row + [""] * len(first), strict=False):
                column.append(cell)
        if short:
            summary.drop("lines", Damaged("that are torn", f"line {short[0]}"))
        return header, lines, places, columns

    def _header(self, above: dict[int, list[str]], start: int, first: list[str]) -> list[str]:
        used = max(index for index, cell in enumerate(first) if cell) + 1
        wide = [line for line, row in above.items() if sum(map(bool, row)) > 1]
        fitting = [line for line, row in above.items() if used <= len(row) and any(row[1:used])]
        fitting = [line for line in fitting if not any(above[line][len(first) :])]
        if wide and not fitting:
            raise ActpredError(
                f"{self.path}: the header on line {wide[-1]} has not the {len(first)} cells of line {start}"
            )
        full = [line for line in fitting if sum(map(bool, above[line])) >= sum(map(bool, first)) - 1] or fitting
        if len(full) > 1:
            raise ActpredError(f"{self.path}: lines {full[0]} and {full[1]} both look like the header; keep only one")
        return above[full[0]] if full else []

    def readings(self, column: int) -> dict[str, np.ndarray]:
        """A column's values under each decimal mark that fits most of its cells, with NaN for other cells."""
        if column not in self._readings:
            marks = [self.decimal] if self.decimal else list(SPELLINGS)
            values = {
                mark: np.fromiter((_number(cell, mark) for cell in self.columns[column]), float) for mark in marks
            }
            fewest = min(np.isnan(found).sum() for found in values.values())
            self._readings[column] = {mark: found for mark, found in values.items() if np.isnan(found).sum() == fewest}
        return self._readings[column]

    def rough(self, column: int) -> np.ndarray:
        """A column's values, good enough to tell what it is for."""
        return next(iter(self.readings(column).values()))

    def numbers(self, column: int) -> np.ndarray:
        """A column's values. 1,050 can be read in two ways, so the rest of the file must settle it."""
        readings = self.readings(column)
        for row in np.flatnonzero(~(abs(self.rough(column)) < 1e38))[:1]:
            raise self._refuse(column, row, "is not a number; mend it, or choose the columns with --action-columns")
        if len(readings) == 1 or not len(differ := np.flatnonzero(readings["point"] != readings["comma"])):
            return self.rough(column)
        others = (self.readings(other) for other in range(len(self.columns)))
        marks = {mark for found in others if len(found) == 1 for mark in found}
        if not marks and self.delimiter == "," and "," not in self.columns[column][differ[0]]:
            marks = {"point"}
        if len(marks) != 1:
            raise self._refuse(column, differ[0], "can be read in two ways; pass --decimal point or --decimal comma")
        return readings[marks.pop()]

    def _refuse(self, column: int, row: int, why: str) -> ActpredError:
        cell = self.columns[column][row][:40]
        return ActpredError(f"{self.path}, line {self.lines[row]}, column {column + 1}: {cell!r} {why}")


def _torn(cells: Sequence[str], text: str) -> bool:
    """Whether the last cell of a file that ends without a line break is visibly cut short."""
    *others, last = cells[-50:]
    numeric = [any(np.isfinite(_number(cell, mark)) for mark in SPELLINGS) for cell in cells[-50:]]
    if len(others) < 3 or not all(numeric[:-1]):
        return False
    if not numeric[-1] or last[-1] in ".," or text.rpartition("\n")[2].count('"') % 2:
        return True
    *decimals, own = (len(match[1]) if (match := re.search(r"[.,](\d+)$", cell)) else 0 for cell in cells[-50:])
    if not any(decimals):  # 15 after a column of 1500s
        return last != "0" and len(last) + 1 < min(map(len, others))
    padded = len(set(decimals)) == 1 and any(cell.endswith("0") for cell in others)
    return padded and own < decimals[0]
