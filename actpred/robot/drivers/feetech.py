"""The serial bus of Feetech's STS servos."""

import errno
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from actpred.errors import ActpredError, first_line

BAUD, EVERYONE, SYNC_READ, SYNC_WRITE, HEADER = 1_000_000, 0xFE, 0x82, 0x83, b"\xff\xff"
WAIT, ATTEMPTS = 0.05, 3  # replies get corrupted in normal use
ALARMS = {1: "a wrong voltage", 2: "a faulty angle sensor", 4: "overheating", 8: "too much current", 32: "an overload"}


class Register(NamedTuple):
    """A value in a servo. A signed one is a magnitude with a sign bit."""

    address: int
    size: int
    sign: int = 0


MODEL, LEAST, GREATEST, OFFSET = Register(3, 2), Register(9, 2), Register(11, 2), Register(31, 2, 1 << 11)
MODE, TORQUE, ACCELERATION = Register(33, 1), Register(40, 1), Register(41, 1)
GOAL, POSITION = Register(42, 2, 1 << 15), Register(56, 2, 1 << 15)
VOLTAGE, TEMPERATURE = Register(62, 1), Register(63, 1)


def packet(instruction: int, parameters: bytes) -> bytes:
    """An instruction to all servos."""
    body = bytes([EVERYONE, len(parameters) + 2, instruction]) + parameters
    return HEADER + body + bytes([~sum(body) & 0xFF])


def replies(data: bytes, size: int) -> dict[int, tuple[int, int]]:
    """Each servo's alarms and value, from the sound replies of `size` bytes among `data`."""
    found, at = {}, data.find(HEADER)
    while 0 <= at <= len(data) - size - 6:
        body, total = data[at + 2 : at + size + 5], data[at + size + 5]
        sound = body[0] < EVERYONE and body[1] == size + 2 and ~sum(body) & 0xFF == total
        if sound:
            found[body[0]] = body[2], int.from_bytes(body[3:], "little")
        at = data.find(HEADER, at + (size + 6 if sound else 1))
    return found


class FeetechBus:
    """The servos on one port. `names` says what each ID is called."""

    def __init__(self, port: str, names: Mapping[int, str]):
        import serial
        from serial.tools.list_ports import comports

        self.port, self.names = port, names
        self.alarms: dict[int, int] = {}
        try:
            self._serial = serial.Serial(port, BAUD, timeout=WAIT, write_timeout=WAIT * ATTEMPTS, exclusive=True)
        except serial.SerialException as error:
            ports = ", ".join(one.device for one in comports() if one.vid) or "none"
            remedy = {
                errno.EACCES: "run sudo usermod -aG dialout $USER, and log in again",
                errno.EAGAIN: "close the other program that is using it",
            }.get(error.errno or 0, f"plug in the arm and set its port (USB ports found: {ports})")
            raise ActpredError(f"{port} cannot be opened; {remedy}") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # pyserial lets termios's errors through, and those are no OSError
            raise ActpredError(
                f"the bus on {self.port} is lost ({first_line(error)}); plug it in and start again"
            ) from None

    def _ask(self, register: Register, ids: list[int]) -> dict[int, tuple[int, int]]:
        with self._explained():
            self._serial.reset_input_buffer()  # of replies that came too late
            self._serial.write(packet(SYNC_READ, bytes([register.address, register.size, *ids])))
            ended, data = time.monotonic() + WAIT, self._serial.read(len(ids) * (register.size + 6))
            while not (found := replies(data, register.size)).keys() >= set(ids) and time.monotonic() < ended:
                time.sleep(0.001)
                data += self._serial.read(self._serial.in_waiting)
        return found

    def read(self, register: Register) -> list[int]:
        """One value from each servo."""
        found: dict[int, tuple[int, int]] = {}
        for _ in range(ATTEMPTS):
            if missing := [id for id in self.names if id not in found]:
                found |= self._ask(register, missing)
        if missing := [id for id in self.names if id not in found]:
            # Each servo answers after the one before it, so one that is silent can silence the rest.
            who = f"{self.names[missing[0]]} (ID {missing[0]}) does not answer" if found else "no servo answers"
            raise ActpredError(f"{who} on {self.port}; check the arm's power supply and cables")
        self.alarms = {id: found[id][0] for id in self.names}
        values = (found[id][1] for id in self.names)
        return [register.sign - value if value & register.sign else value for value in values]

    def write(self, register: Register, values: Mapping[int, int]) -> None:
        """Set a value in each of these servos. They do not reply."""
        coded = {id: register.sign - value if value < 0 else value for id, value in values.items()}
        rows = b"".join(bytes([id]) + value.to_bytes(register.size, "little") for id, value in coded.items())
        with self._explained():
            self._serial.write(packet(SYNC_WRITE, bytes([register.address, register.size]) + rows))

    def close(self) -> None:
        """Close the port."""
        self._serial.close()
