"""The one training loop."""

import copy
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from actpred.errors import ActpredError
from actpred.policies import checkpoint
from actpred.policies.base import Policy
from actpred.training.batches import Batch, WindowDataset
from actpred.training.checkpoint_writer import CheckpointWriter
from actpred.training.loss import Objective
from actpred.training.trainer import Trainer
from actpred.utils.console import say


def _run_length(policy: Policy, batch_size: int) -> int:
    """Longer runs share more frames, but a batch must still mix at least four places."""
    shares = policy.metadata.config.views > 1
    return max(n for n in (1, 2, 4, 8) if n == 1 or (shares and batch_size % n == 0 and batch_size >= 4 * n))


def fit(trainer: Trainer, train: WindowDataset, held: WindowDataset, best: Path, last: Path) -> None:
    options, hardware, metadata = trainer.options, trainer.hardware, trainer.policy.metadata
    writer, judge = (
        CheckpointWriter(trainer, best, last, options.resume),
        Objective(trainer.average, held, trainer.recipe),
    )
    if options.resume:
        stored = checkpoint.read(last)[1]
        for name, part in trainer.parts().items():
            part.load_state_dict(copy.deepcopy(stored[name]))
        trainer.updates, writer.weights = stored["updates"], copy.deepcopy(checkpoint.read(best)[1]["weights"])
    length = _run_length(trainer.policy, options.batch_size)
    runs = -(-options.batch_size // length // hardware.world) * hardware.world
    per_epoch = -(-len(train.shuffled(length, np.random.default_rng(0))) // runs)
    log, measure = metadata.training, "free_running" if trainer.recipe.free_running else "one_step"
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
            loss = trainer.epoch(batches(epoch, order))
            with hardware.autocast():
                record = hardware.agree({"loss": loss, **judge.errors()})
            if not np.isfinite([*record.values()]).all():
                writer.save_best()
                raise ActpredError(f"training diverged in epoch {epoch + 1}; try a lower --lr")
            if not curves or record[measure] < curves[log["best_epoch"] - 1][measure]:
                writer.remember()
                log["best_epoch"] = epoch + 1
            curves.append(record | {"seconds": time.perf_counter() - began})
            writer.save(force=finished())
            bar.set_description(f"epoch {epoch + 1}/{options.epochs}", refresh=False)
            bar.set_postfix(loss=record["loss"], validation=record[measure], refresh=False)
    except KeyboardInterrupt:
        bar.close()
        writer.save_best()
        if writer.ours:
            say(f"The best model so far is {best}; add --resume to the same command to go on.")
        raise
    finally:
        bar.close()
    if len(curves) < options.epochs and not hardware.rank:
        say(f"Stopped early: no better model in the {options.patience} epochs since epoch {log['best_epoch']}.")
