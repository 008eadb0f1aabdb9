"""Action heads: from a policy's last tokens (..., tokens, width) to a flat chunk of actions, and the loss of that."""

import torch
from torch import Tensor, nn

from actpred.config import PolicyConfig

FLOW_DEPTH, FLOW_STEPS = 3, 4
NARROW, WIDE, LONG_CHUNK = 128, 192, 10  # widths of the flow head, and the chunk from which it is wide
DRAWS = 4  # of noise for each sample in training; the CNN is the cost, and it runs once


def masked_mean(errors: Tensor, valid: Tensor) -> Tensor:
    """The mean of `errors` where `valid`, which has their shape."""
    return (errors * valid).sum() / valid.sum().clamp(min=1)


class RegressionHead(nn.Linear):
    """Predicts the mean of what was demonstrated, or with `power` 1 its median."""

    def __init__(self, width: int, outputs: int, power: int):
        super().__init__(width, outputs)
        self.power = power

    def loss(self, tokens: Tensor, target: Tensor, valid: Tensor) -> Tensor:
        """`target` is (batch, chunk, D), and `valid` (batch, chunk)."""
        return masked_mean(((self(tokens).view_as(target) - target).abs() ** self.power).mean(-1), valid)


class FlowHead(nn.Module):
    """Flow matching (Lipman et al., 2023): learns to recover a chunk from a mix of it and noise.

    Each step of a prediction refines the last guess towards the nearest demonstrated way, where regression would
    average going left and going right. It starts from zero and not from noise, so one input gives one answer.
    """

    def __init__(self, width: int, outputs: int, inner: int):
        super().__init__()
        self.condition, self.guess_in = nn.Linear(width, inner), nn.Linear(outputs, inner, bias=False)
        self.time = nn.Parameter(torch.randn(inner) * 0.5)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(inner),
                nn.Linear(inner, inner),
                nn.ReLU(),
                nn.Linear(inner, inner),
            )
            for _ in range(FLOW_DEPTH)
        )
        self.out = nn.Linear(inner, outputs)

    def _denoise(self, condition: Tensor, mix: Tensor | None, time: Tensor | float) -> Tensor:
        x = condition if mix is None else condition + self.guess_in(mix * time) + self.time * time
        for block in self.blocks:
            x = x + block(x)
        return self.out(x)

    def _condition(self, tokens: Tensor) -> Tensor:
        return self.condition(tokens if tokens.shape[-2] == 1 else tokens.mean(-2, keepdim=True))

    def forward(self, tokens: Tensor) -> Tensor:
        """(..., chunk * D), by Euler steps from time 0 to 1."""
        condition = self._condition(tokens)
        if condition.dim() == 3:  # ONNX Runtime fuses the layers of a plain matrix; the NPU's form keeps its rank
            condition = condition[:, 0]
        mix = self._denoise(condition, None, 0) * (1 / FLOW_STEPS)
        for step in range(1, FLOW_STEPS - 1):
            share = 1 / (FLOW_STEPS - step)
            mix = mix * (1 - share) + self._denoise(condition, mix, step / FLOW_STEPS) * share
        return self._denoise(condition, mix, 1 - 1 / FLOW_STEPS)

    def loss(self, tokens: Tensor, target: Tensor, valid: Tensor) -> Tensor:
        """The distance to the clean chunk, not its square, so that a rare wild move does not pull at the answer."""
        clean = target.flatten(1)[:, None].expand(-1, DRAWS, -1)
        # One draw at each of the times at which a prediction stops.
        time = (torch.arange(DRAWS, device=target.device)[:, None] % FLOW_STEPS) / FLOW_STEPS
        guess = self._denoise(self._condition(tokens), torch.lerp(torch.randn_like(clean), clean, time), time)
        errors = ((guess - clean) ** 2).unflatten(2, target.shape[1:]).mean(3) * valid[:, None]
        distances = (errors.sum(2) / valid.sum(1, keepdim=True).clamp(min=1) + 1e-3).sqrt()
        return masked_mean((distances / (1 - time[:, 0]).clamp(min=0.3)).mean(1), valid[:, 0])


def build_head(config: PolicyConfig, width: int, tokens: int, power: int = 2) -> FlowHead | RegressionHead:
    """The head that --objective names, for a policy that ends in this many tokens."""
    outputs = config.chunk * config.action_dim
    if config.objective == "flow":
        return FlowHead(width, outputs, WIDE if config.chunk >= LONG_CHUNK else NARROW)
    return RegressionHead(width, outputs // tokens, power)
