"""The steps of one epoch. In a small network the calls cost more than the sums, and more threads do not help a call."""

import copy
import math
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate, cycle
from typing import Any

import torch
from torch import Tensor, nn

from actpred.config import FitOptions
from actpred.policies.backbones import Pretrained
from actpred.policies.base import Policy
from actpred.training.batches import Batch, WindowDataset
from actpred.training.device import Hardware, using_threads
from actpred.training.loss import Objective, Recipe

WARM_UP = 50  # steps
AVERAGE_EVERY, AVERAGE_OVER = 4, 200  # steps
PRETRAINED_RATE = 0.1  # of --lr, for weights that already know something
ALIGNMENT = 16  # floats, a cache line
SMALL = 1_000_000  # weights; a larger network keeps all cores busy with one pass
LOOK_AHEAD = 2  # times the last step; with fewer or more, late gradients teach less per epoch than prompt ones


class Joined:
    """Weights and their gradients moved into one tensor each, so that a step is a few calls and not hundreds."""

    def __init__(self, weights: list[nn.Parameter], share: float):
        starts = [0, *accumulate(-(-weight.numel() // ALIGNMENT) * ALIGNMENT for weight in weights)]
        self.places = {w: (w.shape, w.stride(), start) for w, start in zip(weights, starts, strict=False)}
        self.whole, self.share = nn.Parameter(weights[0].new_zeros(starts[-1])), share
        self.whole.grad = torch.zeros_like(self.whole)
        for weight, place in self.places.items():
            weight.data = self.whole.data.as_strided(*place).copy_(weight.data)
            weight.grad = self.whole.grad.as_strided(*place)


class Twin:
    """An objective with weights of its own, so that the real ones can move while it works out a gradient.

    They are already in the precision that autocast would convert each of them to, and back, at every step.
    """

    def __init__(self, objective: Objective, sources: dict[nn.Parameter, Tensor], hardware: Hardware, late: bool):
        policy = objective.policy
        layers = [layer for layer in policy.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
        precision = {weight: hardware.precision for layer in layers for weight in layer.parameters()}
        self.sources = list(sources.values())
        self.gradients: list[Any] = [weight.grad for weight in sources]
        self.own = [nn.Parameter(w.detach().to(precision.get(w, w.dtype), copy=late)) for w in sources]
        shared = objective.steps, policy.metadata, *policy.parameters(), *policy.buffers()
        copies = {id(part): part for part in shared} | dict(zip(map(id, sources), self.own, strict=True))
        self.loss: nn.Module = copy.deepcopy(objective, copies).train()
        if hardware.world > 1:
            self.loss = nn.parallel.DistributedDataParallel(self.loss, broadcast_buffers=False)

    @torch.no_grad()
    def catch_up(self) -> None:
        for weight, source in zip(self.own, self.sources, strict=True):
            weight.copy_(source)

    def hand_over(self) -> None:
        for weight, gradient in zip(self.own, self.gradients, strict=True):
            gradient.copy_(torch.zeros_like(weight) if weight.grad is None else weight.grad)
            weight.grad = None


class Trainer:
    """A policy, its optimiser, and the moving average of its weights, which is the model that we keep.

    On a CPU, a small default model's backward pass runs beside the next forward pass, each on half of the cores.
    Every gradient then arrives one step late, so it is taken where the weights are heading and not where they are.
    The order is fixed, and a seed still decides the result.
    """

    def __init__(self, policy: Policy, steps: WindowDataset, options: FitOptions, recipe: Recipe, hardware: Hardware):
        self.policy, self.options, self.recipe, self.hardware = policy, options, recipe, hardware
        self.average, self.updates = copy.deepcopy(policy).eval(), 0
        gentle = {w for part in policy.children() if isinstance(part, Pretrained) for w in part.parameters()}
        groups = [
            Joined(weights, PRETRAINED_RATE if slow else 1)
            for slow in (False, True)
            if (weights := [w for w in policy.parameters() if w.requires_grad and (w in gentle) == slow])
        ]
        self.weights: list[Tensor] = [group.whole for group in groups]
        shares = [{"params": [group.whole], "share": group.share} for group in groups]
        self.optimizer = torch.optim.AdamW(shares, options.lr, weight_decay=options.weight_decay, fused=True)
        self.scaler = torch.GradScaler("cuda", enabled=hardware.precision == torch.float16)
        live, averaged = policy.state_dict(keep_vars=True), self.average.state_dict()
        moving = [name for name, value in live.items() if value.requires_grad or ".running_" in name]
        self._averaged, self._live = [averaged[n] for n in moving], [live[n].detach() for n in moving]

        alone = hardware.device.type == "cpu" and hardware.world == 1 and torch.get_num_threads() > 1
        small = sum(weight.numel() for weight in policy.parameters()) <= SMALL
        overlap = alone and small and policy.metadata.policy == "default"  # tiny ACT learns less from late gradients
        self.ahead = [whole.detach().clone() if overlap else whole.detach() for whole in self.weights]
        pairs = zip(groups, self.ahead, strict=True)
        sources = {w: ahead.as_strided(*place) for group, ahead in pairs for w, place in group.places.items()}
        objective = Objective(policy, steps, recipe)
        self.twins = [Twin(objective, sources, hardware, overlap) for _ in range(1 + overlap)]
        self.threads = torch.get_num_threads() // len(self.twins)
        self.beside = ThreadPoolExecutor(1, "backward", torch.set_num_threads, (self.threads,)) if overlap else None

    def epoch(self, batches: Iterable[tuple[Batch, float]]) -> float:
        """Learn from each batch, given with the share of training that lies behind it. Returns the mean loss."""
        total, first = torch.zeros((), device=self.hardware.device), self.updates
        waiting: deque[tuple[Twin, Future | None, float]] = deque()
        with using_threads(self.threads):
            self.mark()
            for twin in self.twins:
                twin.catch_up()
            for twin, (batch, progress) in zip(cycle(self.twins), batches):
                with self.hardware.autocast():
                    loss = twin.loss(batch)
                total += loss.detach()
                backward = self.scaler.scale(loss).backward
                waiting.append((twin, self.beside.submit(backward) if self.beside else backward(), progress))
                if len(waiting) == len(self.twins):
                    self.update(*waiting.popleft())
            if waiting:
                self.update(*waiting.popleft())
            self.update_ema()
        return total.item() / (self.updates - first)

    @torch.no_grad()
    def update(self, twin: Twin, backward: Future | None, progress: float) -> None:
        self.updates += 1
        rate = self.options.lr * min(self.updates / WARM_UP, 0.5 + 0.5 * math.cos(math.pi * progress))
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["share"]
        if backward:
            backward.result()
        twin.hand_over()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.weights, self.options.max_grad_norm, foreach=not self.weights[0].is_mps)
        self.mark()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.beside:
            torch._foreach_lerp_(self.ahead, self.weights, 1 + LOOK_AHEAD)
        twin.catch_up()
        if self.updates % AVERAGE_EVERY == 0:
            self.update_ema()

    @torch.no_grad()
    def mark(self) -> None:
        """Note where the weights are, to see where the next step takes them."""
        if self.beside:
            torch._foreach_copy_(self.ahead, self.weights)

    def update_ema(self) -> None:
        horizon = min(AVERAGE_OVER, self.updates / 8)
        torch._foreach_lerp_(self._averaged, self._live, min(1, AVERAGE_EVERY / horizon))

    def parts(self) -> dict[str, Any]:
        return {"weights": self.policy, "average": self.average, "optimizer": self.optimizer, "scaler": self.scaler}
