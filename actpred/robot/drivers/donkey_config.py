"""Reading a Donkey Car's myconfig.py without running it."""

import ast
import re
from pathlib import Path
from typing import Any, NamedTuple

from actpred.errors import ActpredError
from actpred.robot.drivers.pca9685 import COUNTS, Pin

TABLE, OLD_DRIVE_TRAINS = "PWM_STEERING_THROTTLE", ("I2C_SERVO", "SERVO_ESC")
MAX_BYTES = 2**20
DEFAULTS: dict[str, Any] = {  # Donkey Car's own
    "STEERING_LEFT_PWM": 460,
    "STEERING_RIGHT_PWM": 290,
    "THROTTLE_FORWARD_PWM": 500,
    "THROTTLE_STOPPED_PWM": 370,
    "THROTTLE_REVERSE_PWM": 220,
    "STEERING_CHANNEL": 1,
    "THROTTLE_CHANNEL": 0,
    "PCA9685_I2C_ADDR": 0x40,
    "DRIVE_LOOP_HZ": 20,
    "IMAGE_W": 160,
    "IMAGE_H": 120,
}


class Output(NamedTuple):
    """A pin, and its counts for -1, 0 and 1."""

    pin: Pin
    counts: tuple[float, float, float]
    scale: float
    inverted: bool

    def count(self, value: float) -> int:
        """The count for a value from -1 to 1, rounded down as Donkey Car does."""
        least, middle, most = self.counts
        exact = middle + abs(value) * ((most if value > 0 else least) - middle)
        count = min(COUNTS - 1, int(int(exact + 1e-4) * self.scale))  # 1e-4 undoes float32's rounding
        return COUNTS - 1 - count if self.inverted else count


class _Unreadable(NamedTuple):
    where: str


def _value(node: ast.expr, where: str) -> Any:
    if isinstance(node, ast.Dict) and all(isinstance(key, ast.Constant) for key in node.keys):
        return {
            ast.literal_eval(key): _value(one, where) for key, one in zip(node.keys, node.values, strict=True) if key
        }
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return _Unreadable(where)


class CarConfig:
    """The settings of a myconfig.py, over those of the config.py beside it, over Donkey Car's defaults."""

    def __init__(self, path: Path):
        self.path, self._values = path, dict[str, Any]()
        if not path.is_file():
            raise ActpredError(f"{path} does not exist; set config to your car's myconfig.py")
        for file in path.with_name("config.py"), path:
            if file.is_file():
                self._read(file)
        train = self.get("DRIVE_TRAIN_TYPE", TABLE)
        if train not in (TABLE, *OLD_DRIVE_TRAINS):
            raise ActpredError(f"{path}: the drive train {train} needs a driver of your own; see docs/robots.md")
        if train == TABLE:
            self._values |= self.get(TABLE, {}, dict)

    def _read(self, file: Path) -> None:
        try:
            if file.stat().st_size > MAX_BYTES:
                raise ValueError("it is over 1 MiB")
            tree = ast.parse(file.read_text("utf-8-sig", "replace"))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ActpredError(f"{file} is not valid Python: {error}") from None
        for statement in tree.body:
            where = f"{file}, line {statement.lineno}"
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    self._values[name] = _value(value, where)
                case ast.Assign([ast.Subscript(ast.Name(name), ast.Constant(key))], value) if name == TABLE:
                    self._values[TABLE] = self.get(TABLE, {}, dict) | {key: _value(value, where)}
                case _:  # only running it would tell what it does to these
                    for node in ast.walk(statement):
                        if isinstance(node, ast.Name) and (isinstance(node.ctx, ast.Store) or node.id == TABLE):
                            self._values[node.id] = _Unreadable(where)

    def get(self, name: str, default: Any = None, kind: Any = object) -> Any:
        """One setting, which must be written as a plain value of that kind."""
        value = self._values.get(name, DEFAULTS.get(name, default))
        if isinstance(value, _Unreadable):
            raise ActpredError(f"{value.where}: {name} is computed, and the file is not run; write its plain value")
        if not isinstance(value, kind):
            raise ActpredError(f"{self.path}: {name} cannot be {value!r}")
        return value

    def number(self, name: str, low: float, high: float, default: float | None = None) -> Any:
        """A setting that is a number in a range."""
        if not low <= (value := self.get(name, default, int | float)) <= high:
            raise ActpredError(f"{self.path}: {name} must be from {low} to {high}, not {value}")
        return value

    def output(self, part: str) -> Output:
        """The output of STEERING or THROTTLE."""
        names = ("LEFT", "RIGHT") if part == "STEERING" else ("REVERSE", "STOPPED", "FORWARD")
        least, *middle, most = (self.number(f"{part}_{name}_PWM", 0, COUNTS - 1) for name in names)
        counts = least, middle[0] if middle else (least + most) / 2, most
        scale, inverted = self.number(f"PWM_{part}_SCALE", 0.1, 10, 1), bool(self.get(f"PWM_{part}_INVERTED"))
        if (text := self.get(f"PWM_{part}_PIN")) is None:
            bus, channel = self.get("PCA9685_I2C_BUSNUM", None, int | None), self.number(f"{part}_CHANNEL", 0, 15)
            pin = Pin(1 if bus is None else bus, int(self.number("PCA9685_I2C_ADDR", 3, 0x7F)), int(channel))
        elif match := re.fullmatch(r"PCA9685\.(\d+):([0-7][0-9a-fA-F])\.(1[0-5]|\d)", str(text)):
            pin = Pin(int(match[1]), int(match[2], 16), int(match[3]))
        else:
            raise ActpredError(f"{self.path}: the pin {text} is not on a PCA9685; see docs/robots.md for other wiring")
        return Output(pin, counts, scale, inverted)
