"""A small vision-language-action policy: action queries attend to image patches and instruction tokens."""

import math

import torch
from torch import Tensor, nn

from actpred.config import VlaConfig
from actpred.errors import ActpredError
from actpred.metadata import ModelMetadata
from actpred.policies.backbones import Patches, build_backbone
from actpred.policies.base import Context, Policy
from actpred.policies.heads import build_head
from actpred.policies.layers import Attention, feed_forward, grid, learned, plane_code

POINTING_GAIN = 4  # so that the place found matters from the first step


class TokenEncoder(nn.Module):
    """Word vectors learned from the recorded instructions alone."""

    def __init__(self, vocabulary: int, recorded: list[int], config: VlaConfig):
        super().__init__()
        self.width = config.hidden_dim
        self.words, self.position = nn.Embedding(vocabulary, self.width), learned(config.max_len, self.width, std=0)
        with torch.no_grad():  # words that no episode uses stay silent
            self.words.weight.zero_()[recorded] = torch.randn(len(recorded), self.width)

    def forward(self, ids: Tensor, real: Tensor) -> Tensor:
        """A vector for each token."""
        return self.words(ids) + self.position[: ids.shape[1]]


class FrozenEncoder(nn.Module):
    """A pretrained text model, which knows wordings and languages that the recordings lack."""

    def __init__(self, settings: dict, fetch_from: str | None):
        from transformers import AutoConfig, AutoModel

        super().__init__()
        if settings.get("is_encoder_decoder") or not 0 < settings.get("num_hidden_layers", 1) <= 48:
            raise ActpredError("--text-model must be a BERT-like encoder of at most 48 layers")
        options = {"attn_implementation": "eager", "dtype": torch.float32}
        if fetch_from:
            self.model = AutoModel.from_pretrained(fetch_from, **options)
        else:
            self.model = AutoModel.from_config(AutoConfig.for_model(**settings), **options)
        self.width = self.model.requires_grad_(False).config.hidden_size

    def forward(self, ids: Tensor, real: Tensor) -> Tensor:
        """A vector for each token, with padding masked."""
        return self.model(input_ids=ids, attention_mask=real.long()).last_hidden_state

    def train(self, mode: bool = True) -> "FrozenEncoder":
        """Stay in evaluation mode."""
        return super().train(False)


class Layer(nn.Module):
    """Pre-LN decoder layer."""

    def __init__(self, config: VlaConfig):
        super().__init__()
        width, heads = config.hidden_dim, config.num_attention_heads
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.among, self.across = Attention(width, heads), Attention(width, heads)
        self.feed_forward = feed_forward(width, config.dim_feedforward, config.dropout)

    def forward(self, x: Tensor, memory: Tensor, ignore: Tensor) -> Tensor:  # (batch, chunk, width)
        """The queries attend to each other, then to `memory`."""
        normed = self.norms[0](x)
        x = x + self.among(normed, normed, normed)
        x = x + self.across(self.norms[1](x), memory, memory, ignore)
        return x + self.feed_forward(self.norms[2](x))


class Vla(Policy):
    """The policy that follows an instruction."""

    def __init__(self, metadata: ModelMetadata, fetch: bool = False):
        super().__init__(metadata)
        config = metadata.config
        assert isinstance(config, VlaConfig) and metadata.text
        width = config.hidden_dim
        patches = config.backbone == "patches"
        self.backbone = Patches(config.patch_size, width) if patches else build_backbone(config, fetch)
        channels, rows, columns = self.backbone.shape(config)
        self.project = nn.Identity() if patches else nn.Conv2d(channels, width, 1)
        cells = plane_code(*grid(rows, columns), width)
        self.position = nn.Parameter(cells + learned(config.num_cameras * config.views, 1, width).data)
        if metadata.text["model"]:
            self.language: TokenEncoder | FrozenEncoder = FrozenEncoder(
                metadata.text["model"], config.text_model if fetch else None
            )
        else:
            self.language = TokenEncoder(metadata.text["vocabulary"], metadata.text["recorded"], config)
        self.text_in = nn.Sequential(nn.LayerNorm(self.language.width), nn.Linear(self.language.width, width))
        self.point = Attention(width, config.num_attention_heads)
        self.salience = nn.Linear(width, 1)
        self.gain = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        if config.state_dim:
            self.state_in = nn.Linear(config.state_dim, width)
        if config.history_len:
            self.history_in = nn.Linear(config.action_dim, width)
            self.history_position = learned(config.history_len, width)
        self.patch_norm, self.memory_norm, self.norm = (nn.LayerNorm(width) for _ in range(3))
        self.queries = learned(1, config.chunk, width)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.num_decoder_layers))
        self.action_out = build_head(config, width, config.chunk)

    def encode(self, *frames: Tensor) -> Tensor:  # (batch, patches, width)
        """One token per patch."""
        return self.project(self.backbone(*frames)).flatten(2).transpose(1, 2)

    def encode_text(
        self, token_ids: Tensor
    ) -> Tensor:  # (batch, tokens, width + 1); the last channel marks real tokens
        """One token per word piece."""
        real = token_ids >= 0
        return torch.cat([self.language(token_ids.clamp(min=0), real), real[..., None].float()], -1)

    def fuse(self, context: Context) -> Tensor:
        """The decoder's tokens, one per action."""
        assert context.text is not None
        words, real = self.text_in(context.text[..., :-1]), context.text[..., -1:]
        gist = (words * self.salience(words).masked_fill(real == 0, -math.inf).softmax(1)).sum(1, keepdim=True)
        # The instruction reweighs the patches and picks among them by look alone, and the place found scales the
        # answer. Without this short path from "red" to the red thing, learning stalls for far longer.
        looks = self.patch_norm(context.features.flatten(1, 2)) * (1 + self.gain(gist))
        places = self.position.flatten(0, 1).expand_as(looks)
        tokens, found = [looks + places], self.point(gist, looks, places)
        if context.state is not None:
            tokens.append(self.state_in(context.state)[:, None])
        if context.action_history is not None:
            tokens.append(self.history_in(context.action_history) + self.history_position)
        sensed = torch.cat(tokens, 1)
        memory = self.memory_norm(torch.cat([sensed, words], 1))
        ignore = torch.cat([torch.ones_like(sensed[..., 0]), real[..., 0]], 1) == 0
        x = self.queries.expand(memory.shape[0], -1, -1)
        for layer in self.layers:
            x = layer(x, memory, ignore)
        return self.norm(x) * (1 + POINTING_GAIN * found)
