import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL, write_dots

from actpred.config import TrainOptions
from actpred.data.episodes import load_episodes
from actpred.policies import checkpoint
from actpred.training.batches import FrameStore, WindowDataset
from actpred.training.device import Hardware, using_threads
from actpred.training.loss import Objective, Recipe
from actpred.training.run import TrainingRun
from actpred.training.trainer import Trainer

CPU = torch.device("cpu")


@pytest.fixture
def lesson(monkeypatch):
    monkeypatch.setattr(Hardware, "precision", torch.float32)
    episodes, job = load_episodes(write_dots(Path("data"))), TrainingRun(TrainOptions, SMALL | {"lr": 0.05})
    metadata = job.metadata(episodes)
    steps = WindowDataset(episodes, metadata, FrameStore(episodes, metadata, 1, CPU), CPU)
    batches = [steps.batch(starts, 4) for starts in steps.shuffled(4, np.random.default_rng(0)).reshape(-1, 4)]
    torch.manual_seed(0)
    return checkpoint.build(metadata), steps, job.options, batches


def plain_losses(policy, steps, options, batches, late):
    """The textbook loop. A late gradient is taken at the weights before last, moved on by twice their last step."""
    optimizer = torch.optim.AdamW(policy.parameters(), weight_decay=options.weight_decay)
    past = [copy.deepcopy(policy)] * (late + 1)
    for number, batch in enumerate(batches, 1):
        old = past[-1 - late].train()
        loss = Objective(old, steps, Recipe())(batch)
        for weight, gradient in zip(policy.parameters(), torch.autograd.grad(loss, [*old.parameters()]), strict=True):
            weight.grad = gradient
        torch.nn.utils.clip_grad_norm_(policy.parameters(), options.max_grad_norm)
        optimizer.param_groups[0]["lr"] = options.lr * number / 50
        past.append(copy.deepcopy(policy))
        optimizer.step()
        for before, after in zip(past[-1].parameters(), policy.parameters(), strict=True):
            before.data = after.data + late * 2 * (after.data - before.data)
        yield loss.item()


@pytest.mark.parametrize(("threads", "late"), [(1, 0), (2, 1), (5, 1)])
def test_an_epoch_matches_the_textbook_loop(lesson, threads, late):
    policy, steps, options, batches = lesson
    expected = []
    for delay in late, 1 - late:
        torch.manual_seed(1)
        expected.append(np.mean([*plain_losses(copy.deepcopy(policy), steps, options, batches, delay)]))
    with using_threads(threads):
        trainer = Trainer(policy, steps, options, Recipe(), Hardware(CPU))
        torch.manual_seed(1)
        loss = trainer.epoch((batch, 0) for batch in batches)
        assert torch.get_num_threads() == threads
    assert trainer.updates == len(batches)
    assert loss == pytest.approx(expected[0], 1e-4) != expected[1]


def test_a_failed_backward_pass_stops_training(lesson):
    policy, steps, options, batches = lesson
    with using_threads(2):
        trainer = Trainer(policy, steps, options, Recipe(), Hardware(CPU))
        trainer.twins[1].own[0].register_hook(lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            trainer.epoch((batch, 0) for batch in batches)
        assert torch.get_num_threads() == 2


def test_a_weight_that_the_loss_never_uses_stays_put(lesson):
    policy, steps, options, batches = lesson
    policy.spare = torch.nn.Parameter(torch.ones(3))  # some pretrained backbones have such
    Trainer(policy, steps, options, Recipe(), Hardware(CPU)).epoch((batch, 0) for batch in batches)
    assert policy.spare.tolist() == pytest.approx([1, 1, 1], 1e-4)
