"""Writing files without losing what was there."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path


def digest(*parts: bytes) -> str:
    """A short name for this content."""
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def natural(name: str) -> list[str | int]:
    """A sort key that puts 2.jpg before 10.jpg."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def listing(folder: Path, suffixes: str | tuple[str, ...]) -> list[str]:
    """File names in natural order, without the hidden files that desktops leave."""
    names = (name for name in os.listdir(folder) if name[0] != "." and name.lower().endswith(suffixes))
    return sorted(names, key=natural)


def write_whole(path: Path, data: bytes | memoryview) -> None:
    """Whatever interrupts this, `path` holds either its old content or all of the new."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(data)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def new_folder(parent: Path, pattern: str, first: int = 1) -> Path:
    """Create the first free numbered folder. mkdir is atomic, so two callers never get the same one."""
    parent.mkdir(parents=True, exist_ok=True)
    numbers = count(first)
    while True:
        folder = parent / pattern.format(next(numbers))
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
