"""Messages, tables and progress bars for the terminal."""

import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any


def say(message: str) -> None:
    """Print progress, which belongs on standard error."""
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Print a warning."""
    say(f"WARNING: {message}")


def program() -> str:
    """How the user started us."""
    return os.environ.get("ACTPRED_COMMAND", "actpred")


def command_line(*words: object) -> str:
    """An actpred command that the user can paste."""
    return f"{program()} {shlex.join(map(str, words))}"


def progress(items: Iterable[Any] | None, doing: str, unit: str, total: int | None = None) -> Any:
    """A bar that shows only in a terminal, and only once there is something to wait for."""
    from tqdm import tqdm  # slow to import, and --help needs this module

    return tqdm(items, doing, total, leave=False, unit=f" {unit}", delay=1, disable=None)


def counted(count: int, noun: str) -> str:
    """As in "1 episode" and "1,200 steps"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def cell(value: Any) -> str:
    """A value as people write it: 1,560 and not 1.56e+03."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:,.0f}" if abs(number := float(value)) >= 999.5 else f"{round(number, 4) + 0:.3g}"
    return "-" if value is None else f"{value:,}" if type(value) is int else str(value)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Aligned columns of text."""
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for name, *rest in lines)
