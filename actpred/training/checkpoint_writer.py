"""Saving the best model and the state to resume from."""

import sys
import time
from itertools import count
from pathlib import Path

import torch
from tqdm import tqdm

from actpred.policies import checkpoint
from actpred.training.trainer import Trainer
from actpred.utils.files import write_whole

SAVING_SHARE = 0.03  # of the time, at most, goes to writing checkpoints


class CheckpointWriter:
    """Writes the best model and the state to resume from, and never destroys an earlier run's best."""

    def __init__(self, trainer: Trainer, best: Path, last: Path, resumed: bool):
        self.trainer, self.best, self.last, self.ours = trainer, best, last, resumed
        self.weights: dict[str, torch.Tensor] | None = None
        self.next_save = 0.0

    def remember(self) -> None:
        self.weights = {k: v.to("cpu", copy=True) for k, v in self.trainer.average.state_dict().items()}

    def save_best(self) -> None:
        if self.trainer.hardware.rank or not self.weights:
            return
        if not self.ours and self.best.exists():
            kept = next(path for n in count(1) if not (path := self.best.with_suffix(f".{n}.pt")).exists())
            write_whole(kept, self.best.read_bytes())
            tqdm.write(f"The earlier {self.best.name} is kept as {kept}", sys.stderr)
        if not self.ours:
            self.last.unlink(missing_ok=True)
        self.ours = True
        checkpoint.save(self.best, self.trainer.policy.metadata, self.weights)

    def save(self, force: bool) -> None:
        """The best goes first: if we die between the two, resuming replays its epoch."""
        began = time.monotonic()
        if self.trainer.hardware.rank == 0 and (force or began >= self.next_save):
            self.save_best()
            state = {name: part.state_dict() for name, part in self.trainer.parts().items()}
            checkpoint.save(self.last, self.trainer.policy.metadata, **state, updates=self.trainer.updates)
            self.next_save = began + (time.monotonic() - began) / SAVING_SHARE
