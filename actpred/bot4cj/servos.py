"""A robot's wiring, from the @Servo, @PCA9685 and @I2C tables of one of its scripts."""

import re
from typing import NamedTuple

from actpred.bot4cj.blocks import Block, ScriptError, split_blocks
from actpred.bot4cj.script import SLOTS


class Servo(NamedTuple):
    """A row of @Servo, with the bus and address of its controller."""

    bus: int
    address: int
    channel: int
    low: float
    high: float
    offset: float
    reversed: bool

    def turn(self, angle: float) -> float:
        """The shaft's angle for a script's angle."""
        angle = min(max(angle + self.offset, self.low), self.high)
        return min(max(180 - angle if self.reversed else angle, 0), 180)

    def angle(self, turn: float) -> float:
        """The inverse of `turn`."""
        return (180 - turn if self.reversed else turn) - self.offset


def _table(blocks: list[Block], name: str) -> dict[str, tuple[int, dict[str, str]]]:
    """Each row's line and cells, by the row's name."""
    rows = {}
    for block in (block for block in blocks if block.name == name and block.rows):
        for record in block.records():
            cells = {head.text: cell.text for head, cell in zip(block.rows[0], record, strict=True)}
            rows[cells.get("name", "")] = block.line, cells
    return rows


def _servo(cells: dict[str, str], blocks: list[Block]) -> Servo:
    board = _table(blocks, "PCA9685").get(cells.get("controller", ""), (0, {}))[1]
    path = _table(blocks, "I2C").get(board.get("I2C", ""), (0, {}))[1].get("path", board.get("I2C", "i2c-1"))
    address = int(board.get("address") or board.get("addr") or board.get("path") or "0x40", 0)
    most, least, offset = float(cells["max"]), float(cells.get("min", 0)), float(cells.get("offset", 0))
    if not 0 <= (channel := int(cells["channel"])) < 16 or not all(abs(one) <= 360 for one in (most, least, offset)):
        raise ValueError("channels go from 0 to 15, and angles to 360")
    low, high = sorted([abs(least), abs(most)])
    return Servo(int(re.sub(r".*i2c-", "", path)), address, channel, low, high, offset, most < 0)


def read_servos(text: str) -> dict[int, Servo]:
    """The servos s1 to s10 that the script declares, by action column."""
    blocks, servos = split_blocks(text), dict[int, Servo]()
    for name, (line, cells) in _table(blocks, "Servo").items():
        if (column := SLOTS.get(f"{name}.A")) is not None:
            try:
                servo = _servo(cells, blocks)
            except KeyError as error:
                raise ScriptError(line, f"@Servo needs the column {error}") from None
            except ValueError as error:
                raise ScriptError(line, f"the servo {name} cannot be read: {error}") from None
            if any(other[:3] == servo[:3] for other in servos.values()):
                raise ScriptError(line, f"{name} shares channel {servo.channel} with another servo")
            servos[column] = servo
    if not servos:
        raise ScriptError(1, "there is no @Servo table with s1 to s10; name a script that has your robot's")
    return servos
