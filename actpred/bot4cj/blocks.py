"""The syntax of a .mt script: blocks of rows of cells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from actpred.bot4cj.expression import MAX_DEPTH
from actpred.errors import ActpredError

NESTING = {"if", "elif", "else", "while", "Reflex"}  # whatever is inside may or may not run
MAX_BYTES, MAX_CELL = 4 * 2**20, 1000

TOKEN = re.compile(
    r"""(?P<skip> \#[^\n]* | @Struct\b (?s:.*?) (?: \n[ \t]*@[ \t]*(?=[\n#]|\Z) | \Z ) )
      | @ (?P<block> \w*) (?P<argument> \( [^\n#;@]* )?
      | ; | [^\s;#]+""",
    re.VERBOSE,
)


class ScriptError(ActpredError):
    """A fault in a script, with its line."""

    def __init__(self, line: int, reason: str):
        super().__init__(f"line {line}: {reason}")


class Cell(NamedTuple):
    """One word of a table."""

    text: str
    line: int


@dataclass
class Block:
    """An `@Name` table. Its first row is the header."""

    name: str
    argument: str
    line: int
    conditional: bool
    rows: list[list[Cell]] = field(default_factory=list)

    def records(self, first: str = "0") -> Iterator[list[Cell]]:
        """The rows under the header, with each `-` replaced by the cell above, or by `first` if there is none."""
        above = [Cell(first, self.line)] * len(self.rows[0])
        for row in self.rows[1:]:
            if len(row) != len(above):
                raise ScriptError(row[0].line, f"the row has {len(row)} cells but the header {len(above)}")
            above = [old if new.text == "-" else new for old, new in zip(above, row, strict=True)]
            yield above

    def pairs(self, second: str) -> Iterator[tuple[str, Cell]]:
        """Each row's name, with its cell in the column `second`."""
        header = [cell.text for cell in self.rows[0]]
        if "name" not in header or second not in header:
            raise ScriptError(self.line, f"@{self.name} needs the columns name and {second}")
        return ((row[header.index("name")].text, row[header.index(second)]) for row in self.records())


def split_blocks(text: str) -> list[Block]:
    """Every block of a script, in the order in which they open."""
    if "\0" in text:
        raise ScriptError(1, "this is not UTF-8 text; save it as UTF-8")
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


def read_text(path: Path) -> str:
    """The text of a script file."""
    if path.stat().st_size > MAX_BYTES:
        raise ScriptError(1, f"the file is larger than {MAX_BYTES // 2**20} MiB")
    return path.read_text("utf-8-sig", "replace")  # other encodings differ only in the comments
