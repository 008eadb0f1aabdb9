"""ACT, the Action Chunking Transformer (Zhao et al., 2023), with post-norm layers as in the original."""

import torch
from torch import Tensor, nn

from actpred.config import ActConfig
from actpred.metadata import ModelMetadata
from actpred.policies.backbones import build_backbone
from actpred.policies.base import Context, Policy
from actpred.policies.heads import build_head
from actpred.policies.layers import Attention, feed_forward, grid, learned, plane_code, sinusoids

KEYPOINTS = 16


class Layer(nn.Module):
    """An encoder layer, or with `decodes` a decoder layer. Positions join queries and keys, never values."""

    def __init__(self, config: ActConfig, decodes: bool = False):
        super().__init__()
        width = config.hidden_dim
        self.attentions = nn.ModuleList(Attention(width, config.num_attention_heads) for _ in range(1 + decodes))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + decodes))
        self.feed_forward = feed_forward(width, config.dim_feedforward, config.dropout)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, x: Tensor, position: Tensor, ignore: Tensor | None = None, memory: tuple[Tensor, ...] = ()
    ) -> Tensor:  # (batch, tokens, width); `memory` is the encoder's (keys, values)
        """Attend to `x`, then to any `memory`."""
        placed = x + position
        x = self.norms[0](x + self.dropout(self.attentions[0](placed, placed, x, ignore)))
        if memory:
            x = self.norms[1](x + self.dropout(self.attentions[1](x + position, *memory)))
        return self.norms[-1](x + self.feed_forward(x))


class SpatialSoftmax(nn.Module):
    """Reduces a feature map to keypoints. Each token holds what is at its keypoint and where that is."""

    points: Tensor

    def __init__(self, width: int, points: Tensor, temperature: float):
        super().__init__()
        self.heat, self.place, self.temperature = (
            nn.Linear(width, KEYPOINTS),
            nn.Linear(2, width),
            temperature,
        )
        self.register_buffer("points", 4 * (points - points.mean(0)), persistent=False)

    def forward(self, cells: Tensor) -> Tensor:  # (batch, cells, width) to (batch, keypoints, width)
        """The keypoints' tokens."""
        weights = (self.heat(cells).transpose(1, 2) / self.temperature).softmax(-1)
        return weights @ cells + self.place(weights @ self.points)


class StyleEncoder(nn.Module):
    """The CVAE's encoder. It sees the state and the demonstrated chunk, never an image."""

    def __init__(self, config: ActConfig):
        super().__init__()
        width = config.hidden_dim
        self.summary = learned(1, 1, width, std=1)
        self.state_in = nn.Linear(config.state_dim, width) if config.state_dim else None
        self.action_in = nn.Linear(config.action_dim, width)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.num_encoder_layers))
        self.out = nn.Linear(width, 2 * config.latent_dim)

    def forward(self, state: Tensor | None, actions: Tensor, valid: Tensor) -> tuple[Tensor, ...]:
        """The distribution of the style variable."""
        lead = [self.summary.expand(len(actions), -1, -1)]
        if self.state_in and state is not None:
            lead.append(self.state_in(state)[:, None])
        x = torch.cat([*lead, self.action_in(actions)], 1)
        position = sinusoids(torch.arange(x.shape[1], device=x.device), x.shape[2])
        for layer in self.layers:
            x = layer(x, position, nn.functional.pad(~valid, (len(lead), 0)))
        return self.out(x[:, 0]).float().chunk(2, -1)  # mean, log variance


class Act(Policy):
    """An encoder over the image cells and the state, and a decoder with one query per action."""

    cell_position: Tensor

    def __init__(self, metadata: ModelMetadata, fetch: bool = False):
        super().__init__(metadata)
        assert isinstance(metadata.config, ActConfig)
        self.config = config = metadata.config
        width = config.hidden_dim
        self.backbone = build_backbone(config, fetch, grey=config.in_channels == 1)
        channels, rows, columns = self.backbone.shape(config)
        self.project = nn.Conv2d(channels, width, 1)
        y, x = grid(rows, columns)
        self.keypoints: nn.Module = nn.Identity()
        if config.use_spatial_softmax:
            self.keypoints = SpatialSoftmax(width, torch.stack([y, x], 1), config.spatial_softmax_temperature)
            self.cell_position = learned(KEYPOINTS, width, std=1)
        else:
            self.register_buffer("cell_position", plane_code(y, x, width), persistent=False)
        # Unlike in the paper, each camera and past frame is marked, or they could not be told apart.
        self.view = learned(config.num_cameras * config.views, 1, width, std=0)
        self.latent_in = nn.Linear(config.latent_dim, width)
        if config.state_dim:
            self.state_in = nn.Linear(config.state_dim, width)
        if config.history_len:
            self.history_in = nn.Linear(config.action_dim, width)
        self.lead_position = learned(1 + bool(config.state_dim) + config.history_len, width, std=1)
        self.encoder = nn.ModuleList(Layer(config) for _ in range(config.num_encoder_layers))
        self.queries = learned(config.chunk, width, std=1)
        self.decoder = nn.ModuleList(Layer(config, decodes=True) for _ in range(config.num_decoder_layers))
        self.norm = nn.LayerNorm(width)
        self.action_out = build_head(config, width, config.chunk, power=1)
        self.style = StyleEncoder(config) if config.use_cvae else None
        for weight in (*self.encoder.parameters(), *self.decoder.parameters()):
            if weight.dim() > 1:
                nn.init.xavier_uniform_(weight)

    def encode(self, *frames: Tensor) -> Tensor:  # (batch, cells or keypoints, width)
        """One token per cell or keypoint."""
        return self.keypoints(self.project(self.backbone(*frames)).flatten(2).transpose(1, 2))

    def fuse(self, context: Context, latent: Tensor | None = None) -> Tensor:
        """The decoder's tokens, one per action."""
        batch, views = context.features.shape[:2]
        if latent is None:  # outside training the style is exactly zero
            latent = self.queries.new_zeros(batch, self.config.latent_dim)
        lead = [self.latent_in(latent)[:, None]]
        if context.state is not None:
            lead.append(self.state_in(context.state)[:, None])
        if context.action_history is not None:
            lead.append(self.history_in(context.action_history))
        x = torch.cat([*lead, (context.features + self.view).flatten(1, 2)], 1)
        position = torch.cat([self.lead_position, self.cell_position.repeat(views, 1)])
        for layer in self.encoder:
            x = layer(x, position)
        chunk, memory = self.queries.new_zeros(batch, *self.queries.shape), (x + position, x)
        for layer in self.decoder:
            chunk = layer(chunk, self.queries, memory=memory)
        return self.norm(chunk)

    def _start(self, context: Context) -> Tensor | int:
        relative = self.config.action_head == "relative" and context.action_history is not None
        return context.action_history[:, -1:] if relative else 0  # type: ignore[index]

    def infer(self, context: Context) -> Tensor:
        """The chunk, with a relative head's change added to the last action."""
        return super().infer(context) + self._start(context)

    def loss(self, context: Context, target: Tensor, valid: Tensor) -> Tensor:
        """The head's loss, plus the CVAE's KL term."""
        change = target - self._start(context)
        if self.style is None:
            return super().loss(context, change, valid)
        mean, log_variance = self.style(context.state, target, valid)
        latent = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = 0.5 * (mean**2 + log_variance.exp() - log_variance - 1).sum(1).mean()
        return self.action_out.loss(self.fuse(context, latent), change, valid) + self.config.kl_weight * divergence
