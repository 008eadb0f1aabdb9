"""The PCA9685, a board that makes sixteen servo pulses, on Linux's I2C bus."""

import errno
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from actpred.errors import ActpredError

MODE1, MODE2, FIRST_CHANNEL, PRESCALE = 0x00, 0x01, 0x06, 0xFE
RESTART, AUTO_INCREMENT, SLEEP, PUSH_PULL = 0x80, 0x20, 0x10, 0x04
CLOCK, COUNTS = 25_000_000, 4096
REMEDIES = {
    errno.ENOENT: "turn on I2C with sudo raspi-config, under Interface Options",
    errno.EACCES: "run sudo usermod -aG i2c $USER, and log in again",
}


class Pin(NamedTuple):
    """One output of one board."""

    bus: int
    address: int
    channel: int


class PCA9685:
    """A board. Opening it changes none of its outputs."""

    def __init__(self, bus: int, address: int, hz: float):
        from smbus2 import SMBus

        self.name, self._address = f"the PCA9685 at {address:#04x} on /dev/i2c-{bus}", address
        self._prescale = round(CLOCK / (COUNTS * hz)) - 1
        with self._explained():
            self._bus: Any = SMBus(bus)
        self.running()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = REMEDIES.get(error.errno or 0, "check its power, its wires and its address")
            raise ActpredError(f"{self.name} does not answer ({error.strerror}); {remedy}") from None

    def running(self) -> bool:
        """Whether it is awake, at our frequency."""
        with self._explained():
            mode, prescale = (self._bus.read_byte_data(self._address, register) for register in (MODE1, PRESCALE))
        return mode & (SLEEP | AUTO_INCREMENT) == AUTO_INCREMENT and prescale == self._prescale

    def start(self) -> bool:
        """Set the frequency, unless it is set. Returns whether it had to."""
        if self.running():
            return False
        with self._explained():
            # Counts left from another frequency would be other pulses, so every output goes low first.
            for register, value in (
                (0xFD, 0x10),
                (MODE1, SLEEP),
                (PRESCALE, self._prescale),
                (MODE2, PUSH_PULL),
                (MODE1, 0),
            ):
                self._bus.write_byte_data(self._address, register, value)
            time.sleep(0.005)
            self._bus.write_byte_data(self._address, MODE1, RESTART | AUTO_INCREMENT)
        return True

    def write(self, channel: int, count: int) -> None:
        """Make pulses that last `count` 4096ths of the period."""
        with self._explained():
            self._bus.write_i2c_block_data(self._address, FIRST_CHANNEL + 4 * channel, [0, 0, count & 0xFF, count >> 8])

    def read(self, channel: int) -> int | None:
        """The count of the pulses that a channel is making, if any."""
        if not self.running():
            return None
        with self._explained():
            data = bytes(self._bus.read_i2c_block_data(self._address, FIRST_CHANNEL + 4 * channel, 4))
        count = int.from_bytes(data[2:], "little")
        return count if data[:2] == b"\0\0" and 0 < count < COUNTS else None

    def close(self) -> None:
        """Let go of the bus. The pulses go on."""
        self._bus.close()


class Boards(dict[tuple[int, int], PCA9685]):
    """The boards of a robot, by bus and address."""

    def open(self, pins: list[Pin], hz: float) -> None:
        """Find the board of each pin."""
        for bus, address in dict.fromkeys(pin[:2] for pin in pins):
            self[bus, address] = PCA9685(bus, address, hz)

    def write(self, pin: Pin, count: int) -> None:
        """Set one pin's pulses."""
        self[pin[:2]].write(pin.channel, count)

    def close(self) -> None:
        """Let go of them all."""
        while self:
            self.popitem()[1].close()


def write_once(counts: dict[Pin, int], hz: float, _stop: object) -> None:
    """A failsafe: set these pins, from a process that has no board open."""
    for pin, count in counts.items():
        with closing(PCA9685(pin.bus, pin.address, hz)) as board:
            board.write(pin.channel, count)
