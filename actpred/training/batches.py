"""Episodes as tensors, and the windows cut from them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from actpred.data.episodes import Episode
from actpred.metadata import ModelMetadata
from actpred.training.frame_cache import cached_frames


@dataclass
class Batch:
    """Runs of consecutive steps. Neighbours share frames, so the CNN sees each frame of a run once."""

    frames: Tensor | None  # (runs, length + F - 1, cameras, height, width, 3)
    history: Tensor  # (runs, length, H, D), zeros before the episode began, as on the robot
    state: Tensor | None  # (runs, length, S)
    instruction: Tensor  # (runs, length), rows of `Steps.instructions`
    target: Tensor  # (runs, length, chunk, D)
    valid: Tensor  # (runs, length, chunk), false past the episode's end


class FrameStore:
    """Every frame that the model needs, decoded, and on the GPU if it takes under half of the free memory."""

    def __init__(self, episodes: list[Episode], metadata: ModelMetadata, workers: int, device: torch.device):
        paths = [path for episode in episodes for camera in metadata.cameras for path in episode.frames[camera]]
        self.row = {path: row for row, path in enumerate(paths)}
        self.pixels = torch.from_numpy(cached_frames(paths, metadata.config.image_size, workers))
        if device.type == "cuda" and self.pixels.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
            self.pixels = self.pixels.to(device)


class WindowDataset:
    def __init__(
        self, episodes: list[Episode], metadata: ModelMetadata, frames: FrameStore | None, device: torch.device
    ):
        self.config, self.device = metadata.config, device
        lengths = np.array([len(episode) for episode in episodes])
        self.ends = lengths.cumsum()
        self.firsts = self.ends - lengths
        self.episode = np.arange(len(episodes)).repeat(lengths)
        self.actions = np.concatenate([episode.actions for episode in episodes])
        self.states = np.concatenate([e.states for e in episodes]) if metadata.states else None
        texts, which = np.unique([episode.instruction or "" for episode in episodes], return_inverse=True)
        self.instructions, self.instruction = texts.tolist(), which[self.episode]
        self.pixels = frames.pixels if frames else None
        if frames:
            rows = [[frames.row[p] for e in episodes for p in e.frames[camera]] for camera in metadata.cameras]
            self.rows = np.array(rows).T  # (steps, cameras)

    def __len__(self) -> int:
        return len(self.actions)

    def tile(self, length: int) -> np.ndarray:
        """Starts of runs that cover every step once."""
        return np.concatenate([np.arange(*span, length) for span in zip(self.firsts, self.ends, strict=True)])

    def shuffled(self, length: int, random: np.random.Generator) -> np.ndarray:
        """Starts of runs that cover every step, cut at new places on each call."""
        starts = self.tile(length)
        episode = self.episode[starts]
        first, last = self.firsts[episode], np.maximum(self.firsts, self.ends - length)[episode]
        shifted = starts + random.integers(length, size=len(self.firsts))[episode]
        # A shift uncovers the first steps, which decide whether the robot gets going: they get a run of their own.
        extra = self.firsts if length > 1 else self.firsts[:0]
        return random.permutation(np.r_[extra, shifted.clip(first, last)])

    def batch(self, starts: np.ndarray, length: int) -> Batch:
        config, episode = self.config, self.episode[starts]
        first, last = self.firsts[episode, None], self.ends[episode, None] - 1
        steps = starts[:, None] + np.arange(length)
        now = np.minimum(steps, last)
        past = now[..., None] + np.arange(-config.history_len, 0)
        future = steps[..., None] + np.arange(config.chunk)
        frames = None
        if self.pixels is not None:
            rows = self.rows[(starts[:, None] + np.arange(1 - config.frame_len, length)).clip(first, last)]
            picked = self.pixels.index_select(0, torch.from_numpy(rows.ravel()).to(self.pixels.device))
            frames = picked.unflatten(0, rows.shape).to(self.device)

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self.device)

        return Batch(
            frames=frames,
            history=tensor(self.actions[past.clip(0)] * (past >= first[..., None])[..., None]),
            state=None if self.states is None else tensor(self.states[now]),
            instruction=tensor(self.instruction[now]),
            target=tensor(self.actions[np.minimum(future, last[..., None])]),
            valid=tensor(future <= last[..., None]),
        )
