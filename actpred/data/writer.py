"""Writing an episode folder step by step, so that it is valid at every moment."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from actpred.data.episodes import camera_folder
from actpred.images import save_jpeg
from actpred.utils.files import new_folder, write_whole


def new_episode(root: Path) -> Path:
    """Create the folder after the highest-numbered episode."""
    taken = (re.fullmatch(r"episode_(\d+)", path.name) for path in root.glob("episode_*"))
    return new_folder(root, "episode_{:03d}", 1 + max((int(match[1]) for match in taken if match), default=0))


def _append_row(path: Path, row: np.ndarray, index: int) -> None:
    """Grow a .npy in place. The row lands before the header that counts it, so the file is always valid."""
    header = io.BytesIO()  # NumPy pads it to leave room for the first axis to grow
    fields = {"descr": row.dtype.str, "fortran_order": False, "shape": (index + 1, *row.shape)}
    np.lib.format.write_array_header_1_0(header, fields)
    if not index:
        return write_whole(path, header.getvalue() + row.tobytes())
    with path.open("r+b") as file:
        file.seek(header.tell() + index * row.nbytes)
        file.write(row.tobytes())
        file.seek(0)
        file.write(header.getvalue())


class EpisodeWriter:
    """Appends steps to one folder. The action goes last: a step exists once its action does."""

    def __init__(
        self,
        folder: Path,
        instruction: str | None = None,
        columns: Sequence[str] | None = None,
        kinds: Sequence[str] | None = None,
    ):
        self.folder, self.steps = folder, 0
        texts = {"instruction": instruction, "columns": "\n".join(columns or ()), "kinds": "\n".join(kinds or ())}
        for name, text in texts.items():
            if text:
                (folder / f"{name}.txt").write_text(text + "\n", "utf-8")

    def frame(self, camera: str, step: int, picture: bytes | np.ndarray) -> None:
        """Store a JPEG or PNG file as it is, or RGB pixels as a JPEG."""
        images = self.folder / camera_folder(camera)
        if not step:
            images.mkdir()
        if isinstance(picture, np.ndarray):
            return save_jpeg(picture, images / f"{step:04d}.jpg")
        suffix = "png" if picture.startswith(b"\x89PNG") else "jpg"
        (images / f"{step:04d}.{suffix}").write_bytes(picture)

    def append(
        self,
        frames: Mapping[str, np.ndarray],
        action: np.ndarray,
        state: np.ndarray | None = None,
        timestamp: float | None = None,
        by_policy: bool = False,
    ) -> None:
        """Store one whole step."""
        for camera, pixels in frames.items():
            self.frame(camera, self.steps, pixels)
        clock = None if timestamp is None else np.array(timestamp, np.float64)
        rows = {"timestamps": clock, "states": state, "by_policy": np.array(by_policy, np.uint8), "actions": action}
        for name, row in rows.items():
            if row is not None:
                _append_row(self.folder / f"{name}.npy", row, self.steps)
        self.steps += 1
