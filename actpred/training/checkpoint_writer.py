"""Saving the best model and the state to resume from, without destroying another run's."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import torch
from tqdm import tqdm

from actpred.errors import ActpredError
from actpred.policies import checkpoint
from actpred.training.trainer import Trainer
from actpred.utils.files import new_folder, write_whole

SAVING_SHARE = 0.03  # of the time, at most, goes to writing checkpoints


@contextmanager
def exclusive(last: Path) -> Iterator[None]:
    """Refuse to train where another process does. The system drops the lock however this process ends."""
    last.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(last.with_name(f".{last.stem}.lock")).acquire(blocking=False)
    except filelock.Timeout:
        raise ActpredError(f"another training is using {last.parent}; choose another --checkpoint-dir") from None
    with lock:
        yield


def finished(log: dict[str, Any]) -> bool:
    """Whether the run with this `ModelMetadata.training` has used up its epochs or its patience."""
    options = log["options"]
    return len(log["curves"]) >= min(options["epochs"], log.get("best_epoch", 0) + options["patience"])


def _split_joined_state(stored: dict[str, Any], optimizer: torch.optim.Optimizer) -> None:
    """Format 1 stepped each group of weights as one flat tensor, with each weight starting at a multiple of 16."""
    state: dict[int, Any] = {}
    for index, (old, new) in enumerate(zip(stored["param_groups"], optimizer.param_groups, strict=True)):
        start, old["params"] = 0, list(range(len(state), len(state) + len(new["params"])))
        for weight in new["params"]:
            state[len(state)] = {
                name: (flat.as_strided(weight.shape, weight.stride(), start) if flat.dim() else flat).clone()
                for name, flat in stored["state"][index].items()
            }
            start += -(-weight.numel() // 16) * 16
    stored["state"] = state


class CheckpointWriter:
    """Writes the best model and last.pt for one trainer."""

    def __init__(self, trainer: Trainer, best: Path, last: Path):
        self.trainer, self.best, self.last = trainer, best, last
        self.ours = False  # whether the two files are this run's
        self.weights: dict[str, torch.Tensor] | None = None
        self.next_save = 0.0

    def resume(self) -> None:
        """Put the trainer back where last.pt left it."""
        stored = checkpoint.read(self.last)[1]
        if len(stored["optimizer"]["param_groups"][0]["params"]) == 1:
            _split_joined_state(stored["optimizer"], self.trainer.optimizers["optimizer"])
        for name, part in self.trainer.parts().items():
            part.load_state_dict(stored[name])
        self.trainer.updates, self.weights = stored["updates"], checkpoint.read(self.best)[1]["weights"]
        self.ours = True

    def remember(self) -> None:
        """Take the present average as the best model."""
        self.weights = {k: v.to("cpu", copy=True) for k, v in self.trainer.average.state_dict().items()}

    def save_best(self) -> None:
        """Write the best model, if there is one yet."""
        if self.trainer.hardware.rank or not self.weights:
            return
        if not self.ours:
            self._keep_earlier_run()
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

    def _keep_earlier_run(self) -> None:
        if not self.best.exists():
            return
        kept = next(path for n in count(1) if not (path := self.best.with_suffix(f".{n}.pt")).exists())
        write_whole(kept, self.best.read_bytes())
        tqdm.write(f"The earlier {self.best.name} is kept as {kept}", sys.stderr)
        with suppress(ActpredError):  # there is nothing to resume from
            if not finished(checkpoint.read(self.last)[0].training):
                folder = new_folder(self.last.parent, "interrupted-{}")
                shutil.copy(self.best, folder)
                self.last.replace(folder / self.last.name)
                tqdm.write(f"That run was cut short; to go on with it: --resume --checkpoint-dir {folder}", sys.stderr)
        self.last.unlink(missing_ok=True)
