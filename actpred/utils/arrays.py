"""Numbers that come from the caller: actions, histories and states."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from actpred.errors import ActpredError


def runs(flags: Iterable[bool] | np.ndarray) -> list[tuple[int, int]]:
    """(start, stop) of each stretch of true values."""
    array = flags.astype(bool) if isinstance(flags, np.ndarray) else np.fromiter(flags, bool)
    edges = np.flatnonzero(np.diff(array, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def finite(values: ArrayLike | None, shape: tuple[int, ...], what: str) -> np.ndarray:
    """A float32 copy of the caller's numbers, checked."""
    try:
        with np.errstate(over="ignore"):
            array = np.array(values, np.float32, ndmin=1)
    except (TypeError, ValueError):
        raise ActpredError(f"{what} must be numbers of shape {shape}") from None
    if values is None or array.shape != shape:
        raise ActpredError(f"{what} must have shape {shape}, not {None if values is None else array.shape}")
    if not np.isfinite(array).all():
        raise ActpredError(f"{what} holds NaN or infinity")
    return array


def parse_rows(text: str, shape: tuple[int, int], flag: str) -> np.ndarray:
    """Steps separated by colons, values by commas or spaces."""
    rows = [re.split(r"\s*[,，]\s*|\s+", row.strip(" ,")) for row in re.split("[:：]", text.strip().rstrip(":"))]
    if len(rows) != shape[0]:
        raise ActpredError(f"{flag} has {len(rows)} steps but the model takes {shape[0]}; colons separate steps")
    for number, row in enumerate(rows, 1):
        if len(row) != shape[1]:
            raise ActpredError(f"{flag} has {len(row)} values in step {number} but the model takes {shape[1]}")
    try:
        values = [[float(value) for value in row] for row in rows]
    except ValueError as error:
        raise ActpredError(f"{flag}: {error}") from None
    return finite(values, shape, flag)


def parse_row(text: str | None, width: int, flag: str) -> np.ndarray | None:
    """One step's values, if the flag was given."""
    return None if text is None else parse_rows(text, (1, width), flag)[0]


def plain(values: np.ndarray) -> list[float]:
    """float32 values with no more digits than they hold."""
    return [float(str(value)) + 0.0 for value in values]


def spaced(values: np.ndarray) -> str:
    """Values separated by spaces, without exponents."""
    return " ".join(np.format_float_positional(value + 0, trim="-") for value in values)
