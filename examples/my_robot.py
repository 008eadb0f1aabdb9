"""A driver of your own: a two-wheeled rover whose Arduino takes lines such as "0.50 -0.25" over USB."""

import serial

from actpred.robot.base import Robot


class MyRobot(Robot):
    """The robot file's settings are passed to the constructor."""

    columns = ["left", "right"]
    kinds = ["speed", "speed"]  # so a stop sends 0 to both
    low, high, rate = -1, 1, 20

    def __init__(self, port: str = "/dev/ttyUSB0"):
        self.link = serial.serial_for_url(port, 115200, write_timeout=0.2, do_not_open=True)

    def open(self):
        """Connect, without moving."""
        self.link.open()

    def send(self, action):
        """Every command has passed the guard."""
        self.link.write(f"{action[0]:.2f} {action[1]:.2f}\n".encode())

    def from_stick(self, x, y):
        """Turn the driving page's stick into wheel speeds."""
        return y + x, y - x

    def close(self):
        """The stop command has been sent by now."""
        self.link.close()
