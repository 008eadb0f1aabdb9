"""The default policy: F frames and H past actions in, the next action out.

Tokens sit on the second-to-last axis, so the same code runs in the rank-4 form that the NPU needs.
"""

import torch
from torch import Tensor, nn

from actpred.config import DefaultConfig
from actpred.metadata import ModelMetadata
from actpred.policies.backbones import build_backbone
from actpred.policies.base import Context, Policy
from actpred.policies.layers import Attention, feed_forward, learned

CELLS = 4  # the feature map is pooled to at most 4x4, not 1x1: where things are is the signal
MOBILENET_FROZEN_STAGES = 5  # of 7; an evening's data cannot improve them, and they cost most of the time


class Block(nn.Module):
    """Pre-LN encoder layer. The last one answers only for the PRED token."""

    def __init__(self, config: DefaultConfig, last: bool):
        super().__init__()
        self.last = last
        self.norm1, self.norm2 = nn.LayerNorm(config.attn_dim), nn.LayerNorm(config.attn_dim)
        self.attention: nn.Module = Attention(config.attn_dim, config.attn_heads)
        self.feed_forward = feed_forward(config.attn_dim, 2 * config.attn_dim, config.dropout)

    def forward(self, x: Tensor) -> Tensor:  # (..., tokens, width)
        everyone = asking = self.norm1(x)
        if self.last:
            x, asking = x[..., -1:, :], everyone[..., -1:, :]
        x = x + self.attention(asking, everyone, everyone)
        return x + self.feed_forward(self.norm2(x))


class ActionPredictor(Policy):
    def __init__(self, metadata: ModelMetadata, fetch: bool = False):
        super().__init__(metadata)
        config = metadata.config
        assert isinstance(config, DefaultConfig)
        self.width = width = config.attn_dim
        self.backbone = build_backbone(config, fetch)
        channels, *sides = self.backbone.shape(config)
        self.pool = nn.Sequential()
        if config.backbone == "mobilenet":
            for name, weight in self.backbone.net.named_parameters():
                weight.requires_grad = name.startswith("blocks") and int(name[7]) >= MOBILENET_FROZEN_STAGES
            self.pool.extend([nn.Conv2d(channels, channels := 32, 1), nn.ReLU()])
        cells = [min(CELLS, side) for side in sides]
        if cells != sides:  # overlapping windows cover every row and column at any size
            stride = sides[0] // cells[0], sides[1] // cells[1]
            kernel = sides[0] - stride[0] * (cells[0] - 1), sides[1] - stride[1] * (cells[1] - 1)
            self.pool.append(nn.AvgPool2d(kernel, stride))
        self.to_tokens = nn.Conv2d(channels, config.span * width, (cells[0], cells[1]))
        if config.history_len:
            self.history_in = nn.Linear(config.action_dim, width)
        self.pred = learned(1, 1, width)
        self.position = learned(config.frame_len + config.history_len + 1, width)
        self.blocks = nn.Sequential(*(Block(config, i == 0) for i in reversed(range(config.attn_layers))))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU())
        self.action_out = nn.Linear(width, config.action_dim)

    def encode(self, *frames: Tensor) -> Tensor:  # (batch, 1, 1, span * width): a token for each frame
        cells = self.pool(self.backbone(*frames))
        if not self.training:  # the NPU wants a convolution; the same sum as a matrix product trains faster
            return self.to_tokens(cells).permute(0, 2, 3, 1)
        cells, weight = (x.permute(0, 2, 3, 1).flatten(1) for x in (cells, self.to_tokens.weight))
        return nn.functional.linear(cells, weight, self.to_tokens.bias)[:, None, None]

    def fuse(self, seen: Tensor, history: Tensor | None, pred: Tensor) -> Tensor:  # (..., 1, D)
        tokens = [seen]
        if self.metadata.config.span == 2:  # each pair speaks for its older frame, and the last for both
            tokens = [seen[..., : self.width], seen[..., -1:, self.width :]]
        if history is not None:
            tokens.append(self.history_in(history))
        return self.action_out(self.head(self.blocks(torch.cat([*tokens, pred], -2) + self.position)))

    def infer(self, context: Context) -> Tensor:
        seen = context.features.flatten(2)
        return self.fuse(seen, context.action_history, self.pred.expand(seen.shape[0], -1, -1))

    def disable_vision(self) -> None:
        """Ignore images until fine-tuned. The CNN keeps its initial state, BatchNorm included."""
        for weight in self.to_tokens.parameters():
            nn.init.zeros_(weight)
        for part in self.backbone, self.pool, self.to_tokens:
            part.requires_grad_(False)
