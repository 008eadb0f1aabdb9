"""Stands in for smbus2, with a PCA9685 at 0x40 on each bus, written from the chip's register map.

The registers of bus N are the file $I2C_FOLDER/i2c-N, so that they outlive a process as the chip's do.
"""

import errno
import os
from pathlib import Path

MODE1, PRESCALE, SLEEP, AUTO_INCREMENT, RESTART, FULL = 0x00, 0xFE, 0x10, 0x20, 0x80, 0x10


def power_on(bus=1):
    registers = bytearray(256)
    registers[MODE1], registers[1], registers[PRESCALE] = 0x11, 0x04, 0x1E
    registers[9:70:4] = [FULL] * 16
    _path(bus).write_bytes(registers)
    _path(bus).with_suffix(".log").write_text("")


def unplug(bus=1):
    _path(bus).with_suffix(".unplugged").touch()


def prescale(bus=1):
    return _path(bus).read_bytes()[PRESCALE]


def pulses(bus=1):
    """The count of each channel that is making pulses."""
    registers = _path(bus).read_bytes()
    words = [int.from_bytes(registers[at : at + 2], "little") for at in range(6, 70, 2)]
    pairs = enumerate(zip(words[::2], words[1::2], strict=True))
    return {} if registers[MODE1] & SLEEP else {n: off - on for n, (on, off) in pairs if not off & 0x1000}


def history(channel, bus=1):
    """Every count that was written to a channel."""
    rows = [list(map(int, line.split())) for line in _path(bus).with_suffix(".log").read_text().splitlines()]
    return [row[3] + 256 * row[4] for row in rows if row[0] == 6 + 4 * channel and len(row) == 5]


def _path(bus):
    return Path(os.environ["I2C_FOLDER"], f"i2c-{bus}")


class SMBus:
    def __init__(self, bus):
        self._path = _path(bus)
        self._file = os.open(self._path, os.O_RDWR)

    def _registers(self, address, first, count):
        if address != 0x40 or self._path.with_suffix(".unplugged").exists():
            raise OSError(errno.EREMOTEIO, "Remote I/O error")
        if count > 32:
            raise ValueError("Data length cannot exceed 32 bytes")
        step = bool(os.pread(self._file, 1, MODE1)[0] & AUTO_INCREMENT)
        return [first + step * n for n in range(count)]

    def read_i2c_block_data(self, address, register, length):
        return [os.pread(self._file, 1, at)[0] for at in self._registers(address, register, length)]

    def read_byte_data(self, address, register):
        return self.read_i2c_block_data(address, register, 1)[0]

    def write_i2c_block_data(self, address, register, data):
        if not all(type(value) is int for value in data):
            raise TypeError("an integer is required")
        places = self._registers(address, register, len(data))
        registers = bytearray(os.pread(self._file, 256, 0))
        for at, value in zip(places, data, strict=True):
            if 0xFA <= at <= 0xFD:
                registers[6 + at - 0xFA : 70 : 4] = [value] * 16
            elif at != PRESCALE or registers[MODE1] & SLEEP:
                registers[at] = value & ~RESTART if at == MODE1 else value
        os.pwrite(self._file, registers, 0)
        with self._path.with_suffix(".log").open("a") as log:
            log.write(" ".join(map(str, [register, *data])) + "\n")

    def write_byte_data(self, address, register, value):
        self.write_i2c_block_data(address, register, [value])

    def close(self):
        os.close(self._file)
