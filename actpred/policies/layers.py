"""Transformer parts that the policies share."""

import math

import torch
from torch import Tensor, nn


class Attention(nn.Module):
    """Multi-head attention."""

    def __init__(self, width: int, heads: int):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, query: Tensor, key: Tensor, value: Tensor, ignore: Tensor | None = None) -> Tensor:
        """`ignore` is (batch, keys), true at padding."""
        projected = self.query(query), self.key(key), self.value(value)
        q, k, v = (x.unflatten(-1, (self.heads, -1)).transpose(1, 2) for x in projected)  # (batch, heads, tokens, ...)
        scores = q @ k.transpose(2, 3) * q.shape[-1] ** -0.5
        if ignore is not None:
            scores = scores.masked_fill(ignore[:, None, None], -math.inf)
        return self.out((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))


def feed_forward(width: int, inner: int, dropout: float) -> nn.Sequential:
    """A transformer layer's MLP."""
    return nn.Sequential(nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width), nn.Dropout(dropout))


def learned(*shape: int, std: float = 0.2) -> nn.Parameter:
    """A random parameter, such as a token or a position code."""
    return nn.Parameter(torch.randn(shape) * std)


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(positions, width): sine and cosine alternate, at falling frequencies."""
    angles = positions[..., None] * 10000 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)


def plane_code(y: Tensor, x: Tensor, width: int) -> Tensor:
    """Position code of points whose coordinates run from 0 to 1."""
    return torch.cat([sinusoids(2 * math.pi * side, width // 2) for side in (y, x)], -1)


def grid(rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """The y and x of each cell, row by row, ending at 1."""
    y, x = torch.meshgrid(*(torch.arange(1, n + 1) / n for n in (rows, columns)), indexing="ij")
    return y.flatten(), x.flatten()
