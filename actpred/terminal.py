"""Tables and progress bars for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm


def progress(items: Iterable[Any] | None, doing: str, unit: str, total: int | None = None) -> tqdm:
    """A bar that shows only in a terminal, and only once there is something to wait for."""
    return tqdm(items, doing, total, leave=False, unit=f" {unit}", delay=1, disable=None)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1000 <= abs(float(value)) < 1e9 else f"{value:.3g}"
    return "-" if value is None else str(value)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for name, *rest in lines)
