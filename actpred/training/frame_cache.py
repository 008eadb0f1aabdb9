"""Frames decoded once into a memory-mapped uint8 file. A later run decodes only the frames that are new."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL

from actpred import images
from actpred.metadata import ModelMetadata
from actpred.utils.console import progress
from actpred.utils.files import digest, replacing

KEEP = 8  # caches, the most recently used
BLOCK = 64  # frames per job
STAMP = np.dtype("S16")


def _stamp(path: str) -> bytes:
    """Changes when the file does. ctime also catches a change that puts mtime back."""
    status = os.stat(path)
    return digest(
        os.fsencode(path), b"%d %d %d %d" % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    ).encode()


def _open(file: Path, frame: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The file holds its frames, and then a stamp for each."""
    count = file.stat().st_size // (math.prod(frame) + STAMP.itemsize)
    return np.memmap(file, np.uint8, "c", shape=(count, *frame)), np.fromfile(
        file, STAMP, offset=count * math.prod(frame)
    )


def cached_frames(paths: list[str], metadata: ModelMetadata, workers: int) -> np.ndarray:
    """(paths, height, width, 3), as the model sees them."""
    folder, config = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "actpred", metadata.config
    method = f"{Path(paths[0]).absolute().parents[2]} {config.image_size} {config.crop} {metadata.max_taps}"
    owner = digest(os.fsencode(method), Path(images.__file__).read_bytes(), PIL.__version__.encode())
    stamps, frame = np.array([_stamp(path) for path in paths], STAMP), (*config.image_size, 3)
    file = folder / f"{owner}-{digest(stamps.tobytes())}.frames"
    if not file.exists() or file.stat().st_size != len(paths) * (math.prod(frame) + STAMP.itemsize):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        earlier = [old for old in folder.glob(f"{owner}-*") if old != file]
        _write(file, paths, stamps, metadata, workers, _known(earlier, frame))
        for old in {*sorted(folder.glob("*.frames"), key=os.path.getmtime)[:-KEEP], *earlier}:
            with suppress(OSError):  # Windows keeps a file that another training has open
                old.unlink()
    os.utime(file)
    return _open(file, frame)[0]


def _known(files: list[Path], frame: tuple[int, ...]) -> dict[bytes, np.ndarray]:
    known: dict[bytes, np.ndarray] = {}
    for file in files:
        with suppress(OSError, ValueError):  # a damaged cache only costs time
            frames, stamps = _open(file, frame)
            known |= zip(stamps.tolist(), np.asarray(frames), strict=True)
    return known


def _write(
    file: Path,
    paths: list[str],
    stamps: np.ndarray,
    metadata: ModelMetadata,
    workers: int,
    known: dict[bytes, np.ndarray],
) -> None:
    def block(first: int) -> np.ndarray:
        pairs = zip(paths[first : first + BLOCK], stamps[first:].flat, strict=False)
        return np.stack([known[stamp] if stamp in known else metadata.prepare(path) for path, stamp in pairs])

    # Not written through a map, where a full disk is a crash.
    with replacing(file) as partial, partial.open("wb") as out, ThreadPoolExecutor(max(1, workers)) as pool:
        with progress(None, "decoding", "frames", len(paths)) as bar:
            for frames in pool.map(block, range(0, len(paths), BLOCK)):
                out.write(frames.data)
                bar.update(len(frames))
        out.write(stamps.data)
