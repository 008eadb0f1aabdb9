"""bot4cj `.mt` scripts, read into rows of the robot's 18 action columns."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actpred.bot4cj.expression import MAX_DEPTH, NUMBER, evaluate
from actpred.errors import ActpredError

SERVOS, DELAY = 10, 11
HEADER = [*(f"s{n}.A" for n in range(1, SERVOS + 1)), "spk.F", "spk.delay"]
COLUMNS = [*HEADER, *(f"reserved{n}" for n in range(1, 7))]
SLOTS = {name: index for index, name in enumerate(HEADER)}
SHORT = {"angle": "A", "frequency": "F"}
UNDOTTED = {name.partition(".")[0]: name for name in HEADER[:DELAY]} | {"delay": "spk.delay"}
NESTING = {"if", "elif", "else", "while", "Reflex"}  # whatever is inside may or may not run

MAX_BYTES, MAX_STEPS, MAX_CELL, MAX_VALUE = 4 * 2**20, 200_000, 1000, 1e9

TOKEN = re.compile(
    r"""(?P<skip> \#[^\n]* | @Struct\b (?s:.*?) (?: \n[ \t]*@[ \t]*(?=[\n#]|\Z) | \Z ) )
      | @ (?P<block> \w*) (?P<argument> \( [^\n#;@]* )?
      | ; | [^\s;#]+""",
    re.VERBOSE,
)


class ScriptError(ActpredError):
    def __init__(self, line: int, reason: str):
        super().__init__(f"line {line}: {reason}")


class Cell(NamedTuple):
    text: str
    line: int


@dataclass
class Block:
    name: str
    argument: str
    line: int
    conditional: bool
    rows: list[list[Cell]] = field(default_factory=list)

    def records(self) -> Iterator[list[Cell]]:
        """The rows under the header, with each `-` replaced by the cell above."""
        above = [Cell("0", self.line)] * len(self.rows[0])
        for row in self.rows[1:]:
            if len(row) != len(above):
                raise ScriptError(row[0].line, f"the row has {len(row)} cells but the header {len(above)}")
            above = [old if new.text == "-" else new for old, new in zip(above, row, strict=True)]
            yield above

    def pairs(self, second: str) -> Iterator[tuple[str, Cell]]:
        header = [cell.text for cell in self.rows[0]]
        if "name" not in header or second not in header:
            raise ScriptError(self.line, f"@{self.name} needs the columns name and {second}")
        return ((row[header.index("name")].text, row[header.index(second)]) for row in self.records())


def _blocks(text: str) -> list[Block]:
    blocks: list[Block] = []
    stack: list[Block] = []
    row: list[Cell] = []
    line, position = 1, 0
    for token in TOKEN.finditer(text):
        line, position = line + text.count("\n", position, token.start()), token.start()
        name = token["block"]
        if token["skip"]:
            continue
        if name is None:
            if token[0] != ";":
                if not stack:
                    raise ScriptError(line, f"{token[0][:20]!r} is outside any @ block")
                if len(token[0]) > MAX_CELL:
                    raise ScriptError(line, f"a cell is longer than {MAX_CELL} characters")
                row.append(Cell(token[0], line))
            elif row:
                stack[-1].rows.append(row)
                row = []
            continue
        if row:
            break
        if stack and (not name or stack[-1].rows or stack[-1].name not in NESTING):
            stack.pop()  # a table also ends where the next block opens
        if name:
            if len(stack) >= MAX_DEPTH:
                raise ScriptError(line, f"blocks are nested more than {MAX_DEPTH} deep")
            blocks.append(Block(name, (token["argument"] or "").strip("() \t"), line, bool(stack)))
            stack.append(blocks[-1])
    if row:
        raise ScriptError(row[0].line, "the row does not end with ';'")
    return blocks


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
        for record in block.records():
            # A servo that this block does not name stays where an earlier block left it.
            row = (self.rows[-1][:SERVOS] if self.rows else [0.0] * SERVOS) + [0.0] * (len(COLUMNS) - SERVOS)
            for cell, slot in zip(record, slots, strict=True):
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


def parse(text: str) -> np.ndarray:
    """(rows, 18) actions of every unconditional @Action block that moves a servo."""
    if "\0" in text:
        raise ScriptError(1, "this is not UTF-8 text; save it as UTF-8")
    blocks, reader = _blocks(text), _Reader()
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
    if reader.rows:
        return np.array(reader.rows, np.float32)
    actions = [block for block in blocks if block.name == "Action"]
    if not actions:
        raise ScriptError(1, "not motion: there is no @Action block")
    if all(block.conditional for block in actions):
        raise ScriptError(actions[0].line, "every @Action is conditional; it cannot be evaluated offline")
    raise ScriptError(actions[0].line, "not motion: no row drives a servo s1 to s10")


def read(path: Path) -> np.ndarray:
    if path.stat().st_size > MAX_BYTES:
        raise ScriptError(1, f"the file is larger than {MAX_BYTES // 2**20} MiB")
    return parse(path.read_text("utf-8-sig", "replace"))  # other encodings differ only in the comments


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
