"""Frames decoded once into a memory-mapped uint8 file that later runs reuse."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import PIL

from actpred import images
from actpred.metadata import ModelMetadata
from actpred.utils.console import progress
from actpred.utils.files import digest, replacing

KEEP = 8  # caches, the most recently used
BLOCK = 64  # frames per job


def cached_frames(paths: list[str], metadata: ModelMetadata, workers: int) -> np.ndarray:
    """(paths, height, width, 3). The file's name covers all that its content depends on, so it is never stale."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "actpred"
    size = metadata.config.image_size
    content = hashlib.sha256(Path(images.__file__).read_bytes() + PIL.__version__.encode())
    content.update(f"{metadata.config.crop} {metadata.max_taps}".encode())
    for status in map(os.stat, paths):  # ctime also catches a change that puts mtime back
        content.update(b"%d %d %d %d," % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    owner = f"{digest(os.fsencode(os.path.abspath(paths[0])))}-{size}"
    file, shape = folder / f"{owner}-{content.hexdigest()[:32]}.frames", (len(paths), *size, 3)
    if not file.exists() or file.stat().st_size != np.prod(shape):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        by_age = sorted(folder.iterdir(), key=os.path.getmtime)
        for old in {*by_age[: 1 - KEEP], *folder.glob(f"{owner}-*")} - {file}:
            old.unlink(missing_ok=True)
        _decode(paths, metadata, workers, file)
    os.utime(file)
    return np.memmap(file, np.uint8, "c", shape=shape)


def _decode(paths: list[str], metadata: ModelMetadata, workers: int, file: Path) -> None:
    with progress(None, "decoding", "frames", len(paths)) as bar, replacing(file) as partial:
        partial.touch()

        def block(first: int) -> int:
            frames = np.stack([metadata.prepare(path) for path in paths[first : first + BLOCK]])
            with partial.open("r+b") as out:  # not through the map, where a full disk is a crash
                out.seek(first * frames[0].nbytes)
                out.write(frames.data)
            return len(frames)

        with ThreadPoolExecutor(max(1, workers)) as pool:
            for done in pool.map(block, range(0, len(paths), BLOCK)):
                bar.update(done)
