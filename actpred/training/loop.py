"""The one training loop."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from actpred.errors import ActpredError
from actpred.training.batches import Batch, WindowDataset
from actpred.training.checkpoint_writer import CheckpointWriter, finished
from actpred.training.trainer import Trainer
from actpred.training.validation import Validator
from actpred.utils.console import say

# People's actions are partly unpredictable, so the held-out error levels off long before control stops improving.
AS_GOOD = 1.15  # a later epoch is preferred while its error is within this factor of the lowest
MIN_HELD_OUT = 100  # steps; the error on fewer is mostly chance, so the last epoch is kept


def _run_length(views: int, batch_size: int) -> int:
    """Neighbouring steps share frames, but teach less than distant ones."""
    return next(length for length in (4, 2, 1) if length == 1 or (views > 1 and batch_size % (4 * length) == 0))


def fit(trainer: Trainer, train: WindowDataset, held: WindowDataset, best: Path, last: Path) -> None:
    """Train until the epochs or the patience run out, saving to `best` and `last` on the way."""
    options, hardware, metadata = trainer.options, trainer.hardware, trainer.policy.metadata
    writer, validator = CheckpointWriter(trainer, best, last), Validator(trainer.average, held)
    if options.resume:
        writer.resume()
    length = _run_length(metadata.config.views, options.batch_size)
    runs = -(-options.batch_size // length // hardware.world) * hardware.world
    per_epoch = -(-len(train.shuffled(length, np.random.default_rng(0))) // runs)
    delay = trainer.recipe.delay * (metadata.config.n_action_steps == 1)  # an executed chunk's frames are old anyway
    log, too_few = metadata.training, held.demonstrated.sum() < MIN_HELD_OUT
    curves = log.setdefault("curves", [])
    bar = tqdm(
        total=options.epochs * per_epoch,
        initial=len(curves) * per_epoch,
        desc=f"epoch {len(curves) + 1}/{options.epochs}",
        unit="step",
        mininterval=0.2 if sys.stderr.isatty() else 5,
        disable=hardware.rank > 0,
    )

    def batches(epoch: int) -> Iterator[tuple[Batch, float]]:
        # Each epoch is seeded by its number, so a resumed run needs no generator state.
        random = np.random.default_rng([options.seed, epoch])
        torch.manual_seed(int(random.integers(2**62)) + hardware.rank)
        order = np.resize(train.shuffled(length, random), (per_epoch, runs))[:, hardware.rank :: hardware.world]
        for index, starts in enumerate(order):
            delays = random.random(len(starts)) < delay
            yield train.batch(starts, length, delays), (epoch + index / per_epoch) / options.epochs
            bar.update()

    try:
        while not finished(log):
            epoch, began = len(curves), time.perf_counter()
            loss = trainer.epoch(batches(epoch))
            with hardware.autocast():
                record = hardware.agree({"loss": loss, "validation": validator.error()})
            if not np.isfinite([*record.values()]).all():
                writer.save_best()
                raise ActpredError(f"training diverged in epoch {epoch + 1}; try a lower --lr")
            curves.append(record | {"seconds": time.perf_counter() - began})
            if too_few or record["validation"] <= AS_GOOD * min(earlier["validation"] for earlier in curves):
                writer.remember()
                log["best_epoch"] = epoch + 1
            writer.save(force=finished(log))
            bar.set_description(f"epoch {epoch + 1}/{options.epochs}", refresh=False)
            bar.set_postfix(record, refresh=False)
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
