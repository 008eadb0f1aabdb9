"""bot4cj `.mt` scripts, read into rows of the robot's 18 action columns."""

import functools
import re
from pathlib import Path

import numpy as np

from actpred.bot4cj.blocks import Block, Cell, ScriptError, read_text, split_blocks
from actpred.bot4cj.expression import NUMBER, evaluate

SERVOS, DELAY = 10, 11
HEADER = [*(f"s{n}.A" for n in range(1, SERVOS + 1)), "spk.F", "spk.delay"]
COLUMNS = [*HEADER, *(f"reserved{n}" for n in range(1, 7))]
SLOTS = {name: index for index, name in enumerate(HEADER)}
SHORT = {"angle": "A", "frequency": "F"}
UNDOTTED = {name.partition(".")[0]: name for name in HEADER[:DELAY]} | {"delay": "spk.delay"}
KINDS = ["position"] * SERVOS + ["speed", "position"] + ["speed"] * 6  # a stop silences the speaker and moves nothing
STANDING = np.array([45, 0, 45, 0, 45, 0, 45, 0, 90, 90] + [0] * 8, np.float32)

MAX_STEPS, MAX_VALUE = 200_000, 1e9


class _Reader:
    """Plays the blocks in order, as far as that can be done without the robot."""

    def __init__(self) -> None:
        self.aliases: dict[str, str] = {}
        self.variables: dict[str, float | str] = {}  # a value, or the reason why there is none
        self.rows: list[list[float]] = []

    def variable(self, name: str) -> float:
        value = self.variables.get(name, "is not defined in @Vars")
        if isinstance(value, str):
            raise ValueError(f"{name} {value}")
        return value

    def number(self, cell: Cell) -> float:
        shown = repr(cell.text[:40])
        if cell.text.startswith("$"):
            try:
                if not cell.text.startswith("$("):
                    raise ValueError("it captures a device's reply")
                value = evaluate(cell.text[1:], self.variable)
            except ValueError as error:
                raise ScriptError(cell.line, f"{shown} cannot be evaluated offline: {error}") from None
        elif re.fullmatch(f"[-+]?{NUMBER}", cell.text):
            value = float(cell.text)
        else:
            raise ScriptError(cell.line, f"{shown} is not a number, '-' or $(expression)")
        if not abs(value) <= MAX_VALUE:
            raise ScriptError(cell.line, f"{shown} is beyond {MAX_VALUE:g}")
        return value

    def slot(self, column: str) -> int | None:
        device, _, parameter = (self.aliases.get(part, part) for part in column.partition("."))
        name = f"{device}.{SHORT.get(parameter, parameter)}" if parameter else UNDOTTED.get(device, "")
        return SLOTS.get(name)

    def define(self, block: Block) -> None:
        @functools.cache
        def value(cell: Cell) -> float | str:
            try:
                return "is set conditionally" if block.conditional else self.number(cell)
            except ScriptError:  # an error only if a motion cell uses it
                return f"has no constant value on line {cell.line}"

        for name, cell in block.pairs("value"):
            self.variables[name] = value(cell)

    def play(self, block: Block, reflexes: set[str]) -> None:
        slots = [self.slot(cell.text) for cell in block.rows[0]]
        moves = not block.conditional and any(slot is not None and slot < SERVOS for slot in slots)
        for cell, slot in zip(block.rows[0], slots, strict=True):
            if slot is not None and slots.count(slot) > 1:
                raise ScriptError(cell.line, f"the column {cell.text} appears twice")
            if not block.conditional and reflexes.intersection(cell.text.split(".")):
                raise ScriptError(cell.line, f"{cell.text} calls a @Reflex; it cannot be evaluated offline")
        number = functools.cache(self.number)  # a long expression repeated by `-` is evaluated once
        for record in block.records(first="-"):
            # A servo that this block does not name stays where an earlier block left it.
            row = (self.rows[-1][:SERVOS] if self.rows else [np.nan] * SERVOS) + [0.0] * (len(COLUMNS) - SERVOS)
            for cell, slot in zip(record, slots, strict=True):
                if cell.text == "-":  # there is nothing above it to repeat
                    continue
                if moves and slot is not None:
                    row[slot] = number(cell)
                elif cell.text.startswith("&"):  # a typo for $, which the robot would refuse in any column
                    number(cell)
                elif capture := re.match(r"\$(\w+)=", cell.text):
                    self.variables[capture[1]] = "depends on a device's reply"
            if moves:
                self.rows.append(row)
            if len(self.rows) > MAX_STEPS:
                raise ScriptError(block.line, f"the script has more than {MAX_STEPS:,} rows")


def commands(text: str) -> np.ndarray:
    """(rows, 18) from every unconditional @Action block that moves a servo. A servo is NaN until it is commanded."""
    blocks, reader = split_blocks(text), _Reader()
    reflexes = {block.argument for block in blocks if block.name == "Reflex"}
    for block in blocks:
        if block.name in ("Include", "Merge"):
            raise ScriptError(block.line, f"@{block.name} needs other files; it cannot be evaluated offline")
        if block.name == "Alias" and block.rows:
            reader.aliases |= {name: cell.text for name, cell in block.pairs("alias")}
    for block in blocks:
        if block.name == "Vars" and block.rows:
            reader.define(block)
        elif block.name == "Action" and block.rows:
            reader.play(block, reflexes)
    if reader.rows and not np.isnan(reader.rows[-1][:SERVOS]).all():
        return np.array(reader.rows, np.float32)
    actions = [block for block in blocks if block.name == "Action"]
    if not actions:
        raise ScriptError(1, "not motion: there is no @Action block")
    if all(block.conditional for block in actions):
        raise ScriptError(actions[0].line, "every @Action is conditional; it cannot be evaluated offline")
    raise ScriptError(actions[0].line, "not motion: no row drives a servo s1 to s10")


def parse(text: str) -> np.ndarray:
    """(rows, 18) finite actions. A servo starts at its first commanded angle, or stands if it has none."""
    rows = commands(text)
    first = rows[np.isnan(rows).argmin(0), np.arange(len(COLUMNS))]
    return np.where(np.isnan(rows), np.where(np.isnan(first), STANDING, first), rows)


def read(path: Path) -> np.ndarray:
    """`parse` for a file."""
    return parse(read_text(path))


def driven(path: Path) -> list[bool]:
    """For each of the 18 columns, false if it is a servo to which the script never gives an angle."""
    return (~np.isnan(commands(read_text(path))[-1])).tolist()


def interpolate(rows: np.ndarray, step_ms: float) -> np.ndarray:
    """Cut each row after the first into fixed steps, moving the servos linearly, as bot4cj records."""
    counts = np.maximum(1, np.round(rows[1:, DELAY].astype(np.float64) / step_ms)).astype(np.int64)
    if counts.sum() > MAX_STEPS:
        raise ScriptError(1, f"its delays make more than {MAX_STEPS:,} steps of {step_ms:g} ms")
    steps = rows.repeat(np.r_[1, counts], 0)
    for servo in range(SERVOS):
        steps[:, servo] = np.interp(np.arange(len(steps)), np.r_[0, counts.cumsum()], rows[:, servo])
    steps[1:, DELAY] = step_ms
    return steps
