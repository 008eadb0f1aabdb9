"""The default policy: F frames, H past actions and any state in, the next actions out.

Tokens sit on the second-to-last axis, so the same code runs in the rank-4 form that the NPU needs.
"""

import torch
from torch import Tensor, nn

from actpred.config import DefaultConfig
from actpred.metadata import ModelMetadata
from actpred.policies.backbones import build_backbone
from actpred.policies.base import Context, Policy
from actpred.policies.heads import build_head
from actpred.policies.layers import Attention, feed_forward, grid, learned

KEYPOINTS = 32
CELLS = 4  # without keypoints the feature map is pooled to 4x4, not 1x1: where things are is the signal
MOBILENET_FROZEN_STAGES = 5  # of 7; an evening's data cannot improve them, and they cost most of the time


class Keypoints(nn.Module):
    """Spatial softmax: where in the frame each of some learned features is, and how much of each channel there is."""

    x: Tensor
    y: Tensor

    def __init__(self, channels: int, rows: int, columns: int):
        super().__init__()
        self.heat, self.amount = nn.Conv2d(channels, KEYPOINTS, 1), nn.AvgPool2d((rows, columns))
        self.unroll: nn.Module = nn.Sequential(nn.Flatten(2), nn.Unflatten(2, (1, -1)))
        self.features = 2 * KEYPOINTS + channels
        for name, places in zip("yx", grid(rows, columns), strict=True):
            self.register_buffer(name, 4 * (places - places.mean())[:, None], persistent=False)

    def forward(self, cells: Tensor) -> Tensor:
        """(batch, channels, rows, columns) to (batch, features, 1, 1)."""
        weights = self.unroll(self.heat(cells)).softmax(3)
        return torch.cat([weights @ self.y, weights @ self.x, self.amount(cells)], 1)


class Block(nn.Module):
    """Pre-LN encoder layer. The last one answers only for the PRED token."""

    def __init__(self, config: DefaultConfig, last: bool):
        super().__init__()
        self.last = last
        self.norm1, self.norm2 = nn.LayerNorm(config.attn_dim), nn.LayerNorm(config.attn_dim)
        self.attention: nn.Module = Attention(config.attn_dim, config.attn_heads)
        self.feed_forward = feed_forward(config.attn_dim, 2 * config.attn_dim, config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        """(..., tokens, width) to the same, or to (..., 1, width)."""
        everyone = asking = self.norm1(x)
        if self.last:
            x, asking = x[..., -1:, :], everyone[..., -1:, :]
        x = x + self.attention(asking, everyone, everyone)
        return x + self.feed_forward(self.norm2(x))


class ActionPredictor(Policy):
    """A CNN, then an encoder over a token per frame, a token per past action and a PRED token, then the head."""

    def __init__(self, metadata: ModelMetadata, fetch: bool = False):
        super().__init__(metadata)
        assert isinstance(metadata.config, DefaultConfig)
        self.config = config = metadata.config
        self.width = width = config.attn_dim
        self.backbone = build_backbone(config, fetch, fine=config.use_spatial_softmax)
        features = self._build_pooling(*self.backbone.shape(config))
        self.join: nn.Module = nn.Identity()
        if config.use_spatial_softmax or config.num_cameras > 1:
            self.join = nn.Linear(config.num_cameras * features, config.span * width)
        if config.history_len:
            self.history_in = nn.Linear(config.action_dim, width)
        if config.state_dim:
            self.state_in = nn.Linear(config.state_dim, width)
        self.pred = learned(1, 1, width)
        self.position = learned(config.frame_len + config.history_len + 1, width)
        self.blocks = nn.Sequential(*(Block(config, i == 0) for i in reversed(range(config.attn_layers))))
        self.head = nn.Sequential(nn.LayerNorm(width))
        if config.objective == "regression":  # a flow head has an MLP of its own
            self.head.extend([nn.Linear(width, width), nn.ReLU()])
        self.action_out = build_head(config, width, tokens=1)

    def _build_pooling(self, channels: int, rows: int, columns: int) -> int:
        """Set the layers from a feature map to a vector, and return its length."""
        self.pool = nn.Sequential()
        if self.config.backbone == "mobilenet":
            for name, weight in self.backbone.net.named_parameters():
                weight.requires_grad = name.startswith("blocks") and int(name[7]) >= MOBILENET_FROZEN_STAGES
            self.pool.extend([nn.Conv2d(channels, channels := 32, 1), nn.ReLU()])
        if self.config.use_spatial_softmax:
            self.to_tokens: nn.Module = (keypoints := Keypoints(channels, rows, columns))
            return keypoints.features
        cells = min(CELLS, rows), min(CELLS, columns)
        if cells != (rows, columns):  # overlapping windows cover every row and column at any size
            stride = rows // cells[0], columns // cells[1]
            kernel = rows - stride[0] * (cells[0] - 1), columns - stride[1] * (cells[1] - 1)
            self.pool.append(nn.AvgPool2d(kernel, stride))
        self.to_tokens = nn.Conv2d(channels, self.config.span * self.width, cells)
        return self.config.span * self.width

    def encode(self, *frames: Tensor) -> Tensor:
        """One camera's view as (batch, 1, 1, features)."""
        return self.to_tokens(self.pool(self.backbone(*frames))).permute(0, 2, 3, 1)

    def fuse(self, context: Context) -> Tensor:
        """Put the cameras of each moment side by side, and attend."""
        seen = torch.cat(context.features.flatten(2).chunk(self.config.num_cameras, 1), 2)
        state = None if context.state is None else context.state[:, None]
        return self.attend(seen, context.action_history, state, self.pred.expand(seen.shape[0], -1, -1))

    def attend(self, seen: Tensor, history: Tensor | None, state: Tensor | None, pred: Tensor) -> Tensor:
        """The PRED token (..., 1, width), once it has read the others."""
        tokens = [seen := self.join(seen)]
        if self.config.span == 2:  # each pair speaks for its older frame, and the last for both
            tokens = [seen[..., : self.width], seen[..., -1:, self.width :]]
        if self.config.use_spatial_softmax:  # exact places survive a sum better than they survive attention
            pred = pred + tokens[-1][..., -1:, :]
        if state is not None:
            pred = pred + self.state_in(state)
        if history is not None:
            tokens.append(self.history_in(history))
        return self.head(self.blocks(torch.cat([*tokens, pred], -2) + self.position))

    def vision(self) -> list[nn.Module]:
        """The parts that lead from pixels to tokens, in order."""
        return [part for part in (self.backbone, self.pool, self.to_tokens, self.join) if [*part.parameters()]]

    def disable_vision(self) -> None:
        """Ignore images until fine-tuned. The CNN keeps its initial state, BatchNorm included."""
        for weight in self.vision()[-1].parameters():
            nn.init.zeros_(weight)
        for part in self.vision():
            part.requires_grad_(False)
