"""Muon (Jordan et al., 2024): momentum whose step is made orthogonal, so that all directions of a matrix learn alike.

torch's own takes no convolutions, and always computes in bfloat16, which most laptops can only emulate.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # the published quintic, which drives singular values to about 1
ITERATIONS = 4  # the paper takes five
ADAM_RMS = 0.2  # the usual size of AdamW's step, so that one learning rate serves both


def orthogonalize(matrices: Tensor) -> Tensor:
    """(count, rows, columns) with their singular vectors kept, and each singular value brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """For the hidden layers' matrices and convolutions."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float, precision: torch.dtype):
        by_shape = defaultdict(list)  # matrices of one shape are orthogonalised in one call
        for weight in weights:
            by_shape[weight.shape].append(weight)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": lr, "weight_decay": weight_decay})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Move every weight, with Nesterov momentum."""
        for group in self.param_groups:
            weights, state = group["params"], self.state[group["params"][0]]
            gradients = torch.stack([torch.zeros_like(w) if w.grad is None else w.grad for w in weights]).flatten(2)
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            ahead = gradients.lerp_(state["momentum"].lerp_(gradients, 1 - MOMENTUM), MOMENTUM)
            steps = orthogonalize(ahead.to(self.precision)).float().reshape(-1, *weights[0].shape)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, steps.unbind(), alpha=-group["lr"] * ADAM_RMS * max(ahead.shape[1:]) ** 0.5)
