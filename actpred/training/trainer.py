"""The steps of one epoch."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from actpred.config import FitOptions
from actpred.policies.backbones import Pretrained
from actpred.policies.base import Policy
from actpred.training.batches import Batch, WindowDataset
from actpred.training.device import Hardware
from actpred.training.loss import Loss, Recipe
from actpred.training.muon import Muon

WARM_UP = 50  # steps, or a tenth of a short run
DECAY = 0.7  # the last share of a run, over which the learning rate falls to zero
AVERAGE_EVERY, AVERAGE_OVER = 4, 200  # steps
PRETRAINED_RATE = 0.1  # of --lr, for weights that already know something
MIN_RANK = 32  # Muon has nothing to balance in a thinner matrix


def _optimizers(policy: Policy, options: FitOptions, precision: torch.dtype) -> dict[str, torch.optim.Optimizer]:
    learning = [weight for weight in policy.parameters() if weight.requires_grad]
    gentle = {w for part in policy.children() if isinstance(part, Pretrained) for w in part.parameters()}
    hidden = {
        layer.weight
        for name, layer in policy.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
        and min(len(layer.weight), layer.weight[0].numel()) >= MIN_RANK
        and not name.endswith(("_in", "action_out", "action_out.out"))
    }
    for_muon = hidden - gentle if options.optimizer == "muon" else set()
    groups = [
        {"params": weights, "share": PRETRAINED_RATE if slow else 1}
        for slow in (False, True)
        if (weights := [w for w in learning if (w in gentle) == slow and w not in for_muon])
    ]
    optimizers: dict[str, torch.optim.Optimizer] = {
        "optimizer": torch.optim.AdamW(groups, options.lr, (0.9, 0.99), weight_decay=options.weight_decay, fused=True)
    }
    if matrices := [weight for weight in learning if weight in for_muon]:
        exact = precision if precision == torch.bfloat16 else torch.float32
        optimizers["muon"] = Muon(matrices, options.lr, options.weight_decay, exact)
    return optimizers


class Trainer:
    """A policy, its optimisers, and the moving average of its weights, which is the model that we keep."""

    def __init__(self, policy: Policy, dataset: WindowDataset, options: FitOptions, recipe: Recipe, hardware: Hardware):
        self.policy, self.options, self.recipe, self.hardware = policy, options, recipe, hardware
        self.average, self.updates = copy.deepcopy(policy).eval(), 0
        self.weights = [weight for weight in policy.parameters() if weight.requires_grad]
        self.optimizers = _optimizers(policy, options, hardware.precision)
        self.scaler = torch.GradScaler("cuda", enabled=hardware.precision == torch.float16)
        live, averaged = policy.state_dict(keep_vars=True), self.average.state_dict()
        moving = [name for name, value in live.items() if value.requires_grad or ".running_" in name]
        self._averaged, self._live = [averaged[n] for n in moving], [live[n].detach() for n in moving]
        self.loss: nn.Module = Loss(policy, dataset, recipe).train()
        if hardware.world > 1:
            self.loss = nn.parallel.DistributedDataParallel(self.loss, broadcast_buffers=False)

    def epoch(self, batches: Iterable[tuple[Batch, float]]) -> float:
        """Learn from each batch, given with the share of training that lies behind it. Returns the mean loss."""
        total, first = torch.zeros((), device=self.hardware.device), self.updates
        for batch, progress in batches:
            with self.hardware.autocast():
                loss = self.loss(batch)
            self.scaler.scale(loss).backward()
            total += loss.detach()
            self.update(progress)
        self.update_ema()
        return total.item() / (self.updates - first)

    def update(self, progress: float) -> None:
        """Apply the gradients."""
        self.updates += 1
        rate = self.options.lr * min(max(self.updates / WARM_UP, 10 * progress), 1, (1 - progress) / DECAY)
        for optimizer in self.optimizers.values():
            self.scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(self.weights, self.options.max_grad_norm, foreach=not self.weights[0].is_mps)
        for optimizer in self.optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = rate * group.get("share", 1)
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()
        if self.updates % AVERAGE_EVERY == 0:
            self.update_ema()

    def update_ema(self) -> None:
        """Move the average towards the weights."""
        horizon = min(AVERAGE_OVER, self.updates / 8)
        torch._foreach_lerp_(self._averaged, self._live, min(1, AVERAGE_EVERY / horizon))

    def parts(self) -> dict[str, Any]:
        """All that has a state to resume from, by its name in last.pt."""
        return {"weights": self.policy, "average": self.average, "scaler": self.scaler, **self.optimizers}
