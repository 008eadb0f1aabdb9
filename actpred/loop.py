"""The one training loop."""

import copy
import sys
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from actpred import checkpoint
from actpred.batches import Batch, Steps
from actpred.errors import ActpredError, say
from actpred.files import write_whole
from actpred.learner import Learner
from actpred.objective import Objective
from actpred.policy import Policy

SAVING_SHARE = 0.03  # of the time, at most, goes to writing checkpoints


class Keeper:
    """Writes the best model and the state to resume from, and never destroys an earlier run's best."""

    def __init__(self, learner: Learner, best: Path, last: Path, resumed: bool):
        self.learner, self.best, self.last, self.ours = learner, best, last, resumed
        self.weights: dict[str, torch.Tensor] | None = None
        self.next_save = 0.0

    def remember(self) -> None:
        self.weights = {k: v.to("cpu", copy=True) for k, v in self.learner.average.state_dict().items()}

    def save_best(self) -> None:
        if self.learner.hardware.rank or not self.weights:
            return
        if not self.ours and self.best.exists():
            kept = next(path for n in count(1) if not (path := self.best.with_suffix(f".{n}.pt")).exists())
            write_whole(kept, self.best.read_bytes())
            tqdm.write(f"The earlier {self.best.name} is kept as {kept}", sys.stderr)
        if not self.ours:
            self.last.unlink(missing_ok=True)
        self.ours = True
        checkpoint.save(self.best, self.learner.policy.card, self.weights)

    def save(self, force: bool) -> None:
        """The best goes first: if we die between the two, resuming replays its epoch."""
        began = time.monotonic()
        if self.learner.hardware.rank == 0 and (force or began >= self.next_save):
            self.save_best()
            state = {name: part.state_dict() for name, part in self.learner.parts().items()}
            checkpoint.save(self.last, self.learner.policy.card, **state, updates=self.learner.updates)
            self.next_save = began + (time.monotonic() - began) / SAVING_SHARE


def _run_length(policy: Policy, batch_size: int) -> int:
    """Longer runs share more frames, but a batch must still mix at least four places."""
    shares = policy.card.config.views > 1
    return max(n for n in (1, 2, 4, 8) if n == 1 or (shares and batch_size % n == 0 and batch_size >= 4 * n))


def fit(learner: Learner, train: Steps, held: Steps, best: Path, last: Path) -> None:
    options, hardware, card = learner.options, learner.hardware, learner.policy.card
    keeper, judge = Keeper(learner, best, last, options.resume), Objective(learner.average, held, learner.recipe)
    if options.resume:
        stored = checkpoint.read(last)[1]
        for name, part in learner.parts().items():
            part.load_state_dict(copy.deepcopy(stored[name]))
        learner.updates, keeper.weights = stored["updates"], copy.deepcopy(checkpoint.read(best)[1]["weights"])
    length = _run_length(learner.policy, options.batch_size)
    runs = -(-options.batch_size // length // hardware.world) * hardware.world
    per_epoch = -(-len(train.shuffled(length, np.random.default_rng(0))) // runs)
    log, measure = card.training, "free_running" if learner.recipe.free_running else "one_step"
    curves = log.setdefault("curves", [])
    bar = tqdm(
        total=options.epochs * per_epoch,
        initial=len(curves) * per_epoch,
        desc=f"epoch {len(curves) + 1}/{options.epochs}",
        unit="step",
        mininterval=0.2 if sys.stderr.isatty() else 5,
        disable=hardware.rank > 0,
    )

    def batches(epoch: int, order: np.ndarray) -> Iterator[tuple[Batch, float]]:
        for index, starts in enumerate(order):
            yield train.batch(starts, length), (epoch + index / per_epoch) / options.epochs
            bar.update()

    def finished() -> bool:
        return len(curves) >= min(options.epochs, log.get("best_epoch", 0) + options.patience)

    try:
        while not finished():
            epoch, began = len(curves), time.perf_counter()
            # Each epoch is seeded by its number, so a resumed run needs no generator state.
            random = np.random.default_rng([options.seed, epoch])
            torch.manual_seed(int(random.integers(2**62)) + hardware.rank)
            order = np.resize(train.shuffled(length, random), (per_epoch, runs))[:, hardware.rank :: hardware.world]
            loss = learner.epoch(batches(epoch, order))
            with hardware.autocast():
                record = hardware.agree({"loss": loss, **judge.errors()})
            if not np.isfinite([*record.values()]).all():
                keeper.save_best()
                raise ActpredError(f"training diverged in epoch {epoch + 1}; try a lower --lr")
            if not curves or record[measure] < curves[log["best_epoch"] - 1][measure]:
                keeper.remember()
                log["best_epoch"] = epoch + 1
            curves.append(record | {"seconds": time.perf_counter() - began})
            keeper.save(force=finished())
            bar.set_description(f"epoch {epoch + 1}/{options.epochs}", refresh=False)
            bar.set_postfix(loss=record["loss"], validation=record[measure], refresh=False)
    except KeyboardInterrupt:
        bar.close()
        keeper.save_best()
        if keeper.ours:
            say(f"The best model so far is {best}; add --resume to the same command to go on.")
        raise
    finally:
        bar.close()
    if len(curves) < options.epochs and not hardware.rank:
        say(f"Stopped early: no better model in the {options.patience} epochs since epoch {log['best_epoch']}.")
