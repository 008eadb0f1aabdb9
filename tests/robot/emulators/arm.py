"""Six STS3215 servos on a pseudo-terminal, written from Feetech's protocol and register table."""

import os
import select
import threading
import time
import tty

LOW, HIGH = 1024, 3072  # the calibrated range of every joint but the wrist's roll


class Arm:
    """A joint whose torque is on is at its goal at once. Each entry of `faults` spoils one reply to a sync read."""

    def __init__(self, positions=(2048,) * 6, offset=0):
        self.memory = {id: bytearray(128) for id in range(1, 7)}
        for id, position in zip(self.memory, positions, strict=True):
            low, high = (0, 4095) if id == 5 else (LOW, HIGH)
            for address, value in {3: 777, 9: low, 11: high, 31: offset, 56: position, 62: 74 + 256 * 31}.items():
                self.set(id, address, value)  # the goal is left at 0, to which a careless driver sends the joint
        self.packets, self.moves, self.faults, self.alarms, self.silent = [], [], [], {}, set()
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port, self._running = os.ttyname(self._slave), True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def get(self, address, size=2):
        return [int.from_bytes(memory[address : address + size], "little") for memory in self.memory.values()]

    def set(self, id, address, value):
        self.memory[id][address : address + 2] = value.to_bytes(2, "little")

    def unplug(self):
        """Let it finish with what was sent, and take the port away."""
        if self._running:
            self._running = False
            self._thread.join()
            os.close(self._master)
            os.close(self._slave)

    def _serve(self):
        data = b""
        while (ready := select.select([self._master], [], [], 0.02)[0]) or self._running:
            data += os.read(self._master, 4096) if ready else b""
            while len(data) > 3 and len(data) >= (end := 4 + data[3]):
                packet, data = data[:end], data[end:]
                assert packet[:2] == b"\xff\xff" and sum(packet[2:]) % 256 == 255, packet.hex()
                self.packets.append(packet)
                self._obey(packet[2], packet[4], packet[5:-1])

    def _obey(self, id, instruction, parameters):
        if instruction == 0x82 and id == 0xFE:
            replies = [self._reply(one, *parameters[:2]) for one in parameters[2:]]
            fault = self.faults.pop(0) if self.faults else None
            if fault == "late":
                time.sleep(0.06)
            elif fault == "corrupt":
                replies[-1] = replies[-1][:5] + bytes([replies[-1][5] ^ 0x40]) + replies[-1][6:]
            elif fault == "missing":
                del replies[len(replies) // 2 :]
            elif fault == "noise":
                replies.insert(1, b"\x00\xff\xff\xff")
            os.write(self._master, b"".join(replies))
        elif instruction == 0x83 and id == 0xFE:
            address, size = parameters[:2]
            for at in range(2, len(parameters), size + 1):
                self._write(parameters[at], address, parameters[at + 1 : at + 1 + size])
            if address in (40, 42):
                self.moves.append(self.get(56))
        elif instruction in (1, 2, 3):
            if instruction == 3:
                self._write(id, parameters[0], parameters[1:])
            os.write(self._master, self._reply(id, *(parameters if instruction == 2 else (0, 0))))

    def _reply(self, id, address, size):
        if id not in self.memory or id in self.silent:
            return b""
        body = bytes([id, size + 2, self.alarms.get(id, 0)]) + self.memory[id][address : address + size]
        return b"\xff\xff" + body + bytes([255 - sum(body) % 256])

    def _write(self, id, address, data):
        memory = self.memory[id]
        memory[address : address + len(data)] = data
        if memory[40]:
            low, high, goal = (int.from_bytes(memory[at : at + 2], "little") for at in (9, 11, 42))
            self.set(id, 56, min(max(goal, low), high))
