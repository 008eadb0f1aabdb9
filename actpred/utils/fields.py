"""Options are dataclass fields. Flags, help, range checks and model files all derive from the field."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, Self, get_args, get_origin

from actpred.errors import ActpredError

MAX_SIDE = 1024


class Size(NamedTuple):
    """The size of a picture in pixels."""

    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @classmethod
    def of(cls, value: Any) -> "Size":
        """From 64, "WIDTHxHEIGHT" or (height, width)."""
        sides = re.split("[xX×]", str(value))[::-1] if isinstance(value, str | int) else list(value)
        height, width = map(int, sides * 2 if len(sides) == 1 else sides)
        return cls(height, width)


class Crop(NamedTuple):
    """The percentage of a frame that is cut off at each edge."""

    top: float = 0.0
    bottom: float = 0.0
    left: float = 0.0
    right: float = 0.0

    def __str__(self) -> str:
        return ",".join(f"{edge:g}" for edge in self)

    @classmethod
    def of(cls, value: Any) -> "Crop":
        """From 40, "40,10" or up to four numbers."""
        edges = value if isinstance(value, tuple | list) else str(value).replace("%", "").replace(",", " ").split()
        crop = cls(*map(float, edges))
        if not (all(edge >= 0 for edge in crop) and crop.top + crop.bottom <= 90 and crop.left + crop.right <= 90):
            raise ValueError
        return crop


def option(default: Any, help: str, low: float = 0, high: float = 2**31, **more: Any) -> Any:
    """A field with its help. `more` may hold `choices`, `positional`, `negatable` or `from_data`."""
    return dataclasses.field(default=default, metadata={"help": help, "low": low, "high": high, **more})


def required(help: str, **more: Any) -> Any:
    """A field with no default."""
    return option(dataclasses.MISSING, help, **more)


def flag(name: str) -> str:
    """The command-line spelling of a field's name."""
    return "--" + name.replace("_", "-")


def kind_of(field: dataclasses.Field) -> Any:
    """The field's type without `| None` or type arguments."""
    kind = get_args(field.type)[0] if isinstance(field.type, UnionType) else field.type
    return get_origin(kind) or kind


def convert(field: dataclasses.Field, value: Any) -> Any:
    """Turn typed text, JSON or a Python value into the field's type, within its range."""
    kind, rule = kind_of(field), field.metadata
    if value is None and isinstance(field.type, UnionType):
        return None
    try:
        value = kind.of(value) if kind in (Size, Crop) else kind(value)
    except (TypeError, ValueError, OverflowError):
        wanted = {int: "a whole number", float: "a number", Size: "64 or WIDTHxHEIGHT"}
        wanted[Crop] = "up to four percentages, TOP,BOTTOM,LEFT,RIGHT, that leave a tenth of each side"
        raise ActpredError(f"{flag(field.name)} takes {wanted.get(kind, 'text')}, not {value!r}") from None
    if kind is Size and not 16 <= min(value) <= max(value) <= MAX_SIDE:
        raise ActpredError(f"{flag(field.name)} must be 16 to {MAX_SIDE} pixels a side, not {value}")
    if kind in (int, float) and not rule["low"] <= value <= rule["high"]:
        raise ActpredError(f"{flag(field.name)} must be from {rule['low']} to {rule['high']}, not {value}")
    if "choices" in rule and value not in rule["choices"]:
        choices = ", ".join(map(str, rule["choices"]))
        raise ActpredError(f"{flag(field.name)} must be one of {choices}, not {value!r}")
    return value.expanduser() if kind is Path else value


@dataclasses.dataclass(kw_only=True)
class Options:
    """The base of every set of options. Values are converted and checked on construction."""

    def __post_init__(self) -> None:
        for name, field in self.fields().items():
            setattr(self, name, convert(field, getattr(self, name)))
        self.check()

    def check(self) -> None:
        """Refuse combinations that are wrong although each value is in range."""

    @classmethod
    @functools.cache
    def fields(cls) -> dict[str, dataclasses.Field]:
        """A subclass may change only a default; the help and the range then come from its base."""
        fields = {field.name: field for field in dataclasses.fields(cls)}
        for name, field in fields.items():
            field.metadata = field.metadata or cls.__mro__[1].fields()[name].metadata  # type: ignore[attr-defined]
        return fields

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Build from those of `values` that belong to this class."""
        return cls(**{name: value for name, value in values.items() if name in cls.fields()})

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Stored settings never fall back on a default."""
        if odd := cls.fields().keys() ^ values.keys():
            raise ActpredError(f"missing or unknown settings: {', '.join(sorted(odd))}")
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        """The values as JSON can hold them."""
        return {name: str(v) if isinstance(v, Path | Size | Crop) else v for name, v in vars(self).items()}
