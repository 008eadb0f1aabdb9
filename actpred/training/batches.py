"""Episodes as tensors, and the windows cut from them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from actpred.data.episodes import Episode
from actpred.data.windows import frame_rows, past_actions
from actpred.metadata import ModelMetadata
from actpred.training.frame_cache import cached_frames

STARTS = 0.02  # of the runs, at least, begin an episode: those steps decide whether the robot gets going
MAX_REPEATS = 4  # of a start or a correction in one epoch


@dataclass
class Batch:
    """Runs of consecutive steps. Neighbours share frames, so the CNN sees each frame of a run once."""

    frames: Tensor | None  # (runs, length + F - 1, cameras, height, width, 3)
    history: Tensor  # (runs, length, H, D), zeros before the episode began, as on the robot
    state: Tensor | None  # (runs, length, S)
    instruction: Tensor  # (runs, length), rows of `Steps.instructions`
    target: Tensor  # (runs, length, chunk, D), holding the last action past the episode's end
    valid: Tensor  # (runs, length, chunk), true where the target is to be learned, and so not from where a policy drove


class FrameStore:
    """Every frame that the model needs, decoded, and on the GPU if it takes under half of the free memory."""

    def __init__(self, episodes: list[Episode], metadata: ModelMetadata, workers: int, device: torch.device):
        paths = [path for episode in episodes for camera in metadata.cameras for path in episode.frames[camera]]
        self.row = {path: row for row, path in enumerate(paths)}
        self.pixels = torch.from_numpy(cached_frames(paths, metadata, workers))
        if device.type == "cuda" and self.pixels.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
            self.pixels = self.pixels.to(device)


class WindowDataset:
    """Episodes joined end to end, from which batches of windows are cut."""

    def __init__(
        self, episodes: list[Episode], metadata: ModelMetadata, frames: FrameStore | None, device: torch.device
    ):
        self.config, self.device = metadata.config, device
        lengths = np.array([len(episode) for episode in episodes])
        self.ends = lengths.cumsum()
        self.firsts = self.ends - lengths
        self.episode = np.arange(len(episodes)).repeat(lengths)
        self.actions = np.concatenate([episode.actions for episode in episodes])
        self.states = np.concatenate([e.states for e in episodes]) if self.config.state_dim else None
        self.demonstrated = np.concatenate([episode.demonstrated for episode in episodes])
        self.corrections = np.concatenate([e.demonstrated & ~e.demonstrated.all() for e in episodes])
        texts, which = np.unique([episode.instruction or "" for episode in episodes], return_inverse=True)
        self.instructions, self.instruction = texts.tolist(), which[self.episode]
        self.pixels = frames.pixels if frames else None
        if frames:
            rows = [[frames.row[p] for e in episodes for p in e.frames[camera]] for camera in metadata.cameras]
            self.rows = np.array(rows).T  # (steps, cameras)

    def __len__(self) -> int:
        return len(self.actions)

    def _teaching(self, starts: np.ndarray, length: int) -> np.ndarray:
        """Those of the runs in which a person drove."""
        steps = np.minimum(np.add.outer(starts, np.arange(length)), self.ends[self.episode[starts], None] - 1)
        return starts[self.demonstrated[steps].any(1)]

    def tile(self, length: int) -> np.ndarray:
        """Starts of runs that cover every demonstrated step once."""
        starts = np.concatenate([np.arange(*span, length) for span in zip(self.firsts, self.ends, strict=True)])
        return self._teaching(starts, length)

    def shuffled(self, length: int, random: np.random.Generator) -> np.ndarray:
        """Starts of the runs of one epoch, in random order. Corrections are repeated to weigh as much as the rest."""
        starts = self.tile(length)
        firsts, corrections = self._teaching(self.firsts, length), starts[self.corrections[starts]]
        more_firsts = min(MAX_REPEATS, round(STARTS * len(starts) / max(1, len(firsts))))
        more_corrections = np.clip(len(starts) // max(1, len(corrections)) - 2, 0, MAX_REPEATS - 1)
        return random.permutation(np.r_[starts, firsts.repeat(more_firsts), corrections.repeat(more_corrections)])

    def batch(self, starts: np.ndarray, length: int, delays: np.ndarray | int = 0) -> Batch:
        """Runs of `length` steps. A run with a delay sees frames that many steps old."""
        config, episode = self.config, self.episode[starts]
        first, last = self.firsts[episode, None], self.ends[episode, None] - 1
        steps = starts[:, None] + np.arange(length)
        now, future = np.minimum(steps, last), steps[..., None] + np.arange(config.chunk)
        targets = np.minimum(future, last[..., None])
        # A flow head feeds on its whole guess, so it learns to hold the last action past an episode's end.
        exists = (steps == now)[..., None] if config.objective == "flow" else future == targets
        valid = np.logical_and.accumulate(exists & self.demonstrated[targets], 2)
        frames = None
        if self.pixels is not None:
            seen = frame_rows(steps[:, -1] - delays, length + config.frame_len - 1, first[:, 0])
            rows = self.rows[np.minimum(seen, last)]
            picked = self.pixels.index_select(0, torch.from_numpy(rows.ravel()).to(self.pixels.device))
            frames = picked.unflatten(0, rows.shape).to(self.device)

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self.device)

        return Batch(
            frames=frames,
            history=tensor(past_actions(self.actions, now, config.history_len, first)),
            state=None if self.states is None else tensor(self.states[now]),
            instruction=tensor(self.instruction[now]),
            target=tensor(self.actions[targets]),
            valid=tensor(valid),
        )
