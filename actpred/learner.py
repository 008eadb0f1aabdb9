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

from actpred.backbones import Pretrained
from actpred.batches import Batch, Steps
from actpred.config import FitOptions
from actpred.hardware import Hardware, using_threads
from actpred.objective import Objective, Recipe
from actpred.policy import Policy

WARM_UP = 50  # steps
AVERAGE_EVERY, AVERAGE_OVER = 4, 200  # steps
PRETRAINED_RATE = 0.1  # of --lr, for weights that already know something
ALIGNMENT = 16  # floats, a cache line
SMALL = 1_000_000  # weights; a larger network keeps all cores busy with one pass


def _joined(weights: list[nn.Parameter]) -> nn.Parameter:
    """Move the weights and their gradients into one tensor each, so that a step is a few calls and not hundreds."""
    starts = [0, *accumulate(-(-weight.numel() // ALIGNMENT) * ALIGNMENT for weight in weights)]
    joined = nn.Parameter(weights[0].new_zeros(starts[-1]))
    joined.grad = torch.zeros_like(joined)
    for weight, start in zip(weights, starts, strict=False):
        weight.data = joined.data.as_strided(weight.shape, weight.stride(), start).copy_(weight.data)
        weight.grad = joined.grad.as_strided(weight.shape, weight.stride(), start)
    return joined


class Twin:
    """An objective with weights of its own, so that the real ones can move while it works out a gradient.

    They are already in the precision that autocast would convert each of them to, and back, at every step.
    """

    def __init__(self, objective: Objective, hardware: Hardware):
        policy = objective.policy
        layers = [layer for layer in policy.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
        precision = {weight: hardware.precision for layer in layers for weight in layer.parameters()}
        self.real: list[Any] = [weight for weight in policy.parameters() if weight.requires_grad]
        self.own: list[Any] = [nn.Parameter(w.detach().to(precision.get(w, w.dtype), copy=True)) for w in self.real]
        shared = objective.steps, policy.card, *policy.parameters(), *policy.buffers()
        copies = {id(part): part for part in shared} | dict(zip(map(id, self.real), self.own, strict=True))
        self.loss: nn.Module = copy.deepcopy(objective, copies).train()
        if hardware.world > 1:
            self.loss = nn.parallel.DistributedDataParallel(self.loss, broadcast_buffers=False)

    @torch.no_grad()
    def catch_up(self) -> None:
        torch._foreach_copy_(self.own, self.real)

    def hand_over(self) -> None:
        torch._foreach_copy_([weight.grad for weight in self.real], [weight.grad for weight in self.own])
        for weight in self.own:
            weight.grad = None


class Learner:
    """A policy, its optimiser, and the moving average of its weights, which is the model that we keep.

    On a CPU, a small network's backward pass runs beside the next forward pass, each on half of the cores.
    Every gradient then arrives one step late, always in the same order, so a seed still decides the result.
    """

    def __init__(self, policy: Policy, steps: Steps, options: FitOptions, recipe: Recipe, hardware: Hardware):
        self.policy, self.options, self.recipe, self.hardware = policy, options, recipe, hardware
        self.average, self.updates = copy.deepcopy(policy).eval(), 0
        gentle = {w for part in policy.children() if isinstance(part, Pretrained) for w in part.parameters()}
        groups = [
            {"params": [_joined(weights)], "share": PRETRAINED_RATE if slow else 1}
            for slow in (False, True)
            if (weights := [w for w in policy.parameters() if w.requires_grad and (w in gentle) == slow])
        ]
        self.weights: list[Tensor] = [group["params"][0] for group in groups]  # type: ignore[index]
        self.optimizer = torch.optim.AdamW(groups, options.lr, weight_decay=options.weight_decay, fused=True)
        self.scaler = torch.GradScaler("cuda", enabled=hardware.precision == torch.float16)
        live, averaged = policy.state_dict(keep_vars=True), self.average.state_dict()
        moving = [name for name, value in live.items() if value.requires_grad or ".running_" in name]
        self._averaged, self._live = [averaged[n] for n in moving], [live[n].detach() for n in moving]

        alone = hardware.device.type == "cpu" and hardware.world == 1 and torch.get_num_threads() > 1
        overlap = alone and sum(weight.numel() for weight in policy.parameters()) <= SMALL
        objective = Objective(policy, steps, recipe)
        self.twins = [Twin(objective, hardware) for _ in range(1 + overlap)]
        self.threads = torch.get_num_threads() // len(self.twins)
        self.beside = ThreadPoolExecutor(1, "backward", torch.set_num_threads, (self.threads,)) if overlap else None

    def epoch(self, batches: Iterable[tuple[Batch, float]]) -> float:
        """Learn from each batch, given with the share of training that lies behind it. Returns the mean loss."""
        total, first = torch.zeros((), device=self.hardware.device), self.updates
        waiting: deque[tuple[Twin, Future | None, float]] = deque()
        with using_threads(self.threads):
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
            self.blend()
        return total.item() / (self.updates - first)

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
        self.scaler.step(self.optimizer)
        self.scaler.update()
        twin.catch_up()
        if self.updates % AVERAGE_EVERY == 0:
            self.blend()

    def blend(self) -> None:
        horizon = min(AVERAGE_OVER, self.updates / 8)
        torch._foreach_lerp_(self._averaged, self._live, min(1, AVERAGE_EVERY / horizon))

    def parts(self) -> dict[str, Any]:
        return {"weights": self.policy, "average": self.average, "optimizer": self.optimizer, "scaler": self.scaler}
