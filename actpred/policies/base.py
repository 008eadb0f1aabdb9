"""The interface of every policy: pixels and raw values in, a chunk of raw actions out, and a loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from actpred.metadata import ModelMetadata
from actpred.policies.heads import FlowHead, RegressionHead
from actpred.policies.normalizer import Normalizer, action_normalizer


@dataclass
class Context:
    """What a decision rests on, a batch of each."""

    features: Tensor  # (batch, cameras * views, ...) from `encode`, oldest first within a camera
    action_history: Tensor | None = None  # (batch, H, D)
    state: Tensor | None = None  # (batch, S)
    text: Tensor | None = None  # (batch, tokens, width) from `encode_text`


class NormalizerModule(Normalizer, nn.Module):
    """A `Normalizer` that follows its network from device to device. The metadata is where it is saved."""

    def __init__(self, normalizer: Normalizer):
        nn.Module.__init__(self)
        for name, value in vars(normalizer).items():
            self.register_buffer(name, None if value is None else torch.tensor(value), persistent=False)


class Policy(nn.Module):
    """Subclasses take (metadata, fetch), where `fetch` asks for pretrained weights, and work in network units."""

    action_out: FlowHead | RegressionHead

    def __init__(self, metadata: ModelMetadata):
        super().__init__()
        self.metadata = metadata
        self.actions = NormalizerModule(action_normalizer(metadata))
        self.states = NormalizerModule(Normalizer(metadata.states)) if metadata.states else None

    def encode(self, *frames: Tensor) -> Tensor:
        """`span` consecutive frames, each (batch, height, width, 3) from 0 to 255, to features (batch, ...)."""
        raise NotImplementedError

    def encode_text(self, token_ids: Tensor) -> Tensor:
        """An instruction, (batch, tokens) padded with -1, to (batch, tokens, ...)."""
        raise NotImplementedError

    def fuse(self, context: Context) -> Tensor:
        """All that is known, as the tokens (batch, 1 or chunk, width) that the head reads."""
        raise NotImplementedError

    def infer(self, context: Context) -> Tensor:
        """The chunk (batch, chunk, D)."""
        config = self.metadata.config
        return self.action_out(self.fuse(context)).reshape(-1, config.chunk, config.action_dim)

    def loss(self, context: Context, target: Tensor, valid: Tensor) -> Tensor:
        """What training minimises. `valid` (batch, chunk) is false where `target` is no demonstration."""
        return self.action_out.loss(self.fuse(context), target, valid)

    def normalize(self, raw: Context) -> Context:
        """The history and the state in the network's units."""
        history = None if raw.action_history is None else self.actions.normalize_history(raw.action_history, raw.state)
        return Context(raw.features, history, self.states.normalize(raw.state) if self.states else None, raw.text)

    def decide(self, features: Tensor, **raw: Tensor) -> Tensor:
        """Raw values to raw actions (batch, chunk, D), within the limits."""
        chunk = self.infer(self.normalize(Context(features, **raw)))
        return self.actions.denormalize(chunk.float(), raw.get("state"))

    def run(self, part: str, inputs: dict[str, Tensor]) -> Tensor:
        """One of the three parts that a predictor calls and an export holds."""
        if part == "decide":
            return self.decide(**inputs)
        return self.encode(*inputs.values()) if part == "encode" else self.encode_text(**inputs)

    def encode_windows(self, frames: Tensor) -> Tensor:
        """Features of every window in runs of frames (runs, steps, cameras, height, width, 3).

        Neighbouring windows overlap, and each frame is still encoded once.
        """
        span, views = self.metadata.config.span, self.metadata.config.views
        count = frames.shape[1] - span + 1
        planes = frames.movedim(5, 3)  # copied plane by plane, as torch is slow on three interleaved channels
        features = self.encode(
            *(planes[:, i : i + count].contiguous().flatten(0, 2).movedim(1, 3) for i in range(span))
        )
        features = features.unflatten(0, (len(frames), count, -1))
        windows = [features[:, i : i + count - views + 1] for i in range(views)]
        return torch.stack(windows, 3).flatten(2, 3)  # (runs, windows, cameras * views, ...)

    def forward(self, images: Tensor, token_ids: Tensor | None = None, **raw: Tensor) -> Tensor:
        """Raw actions from whole windows of frames (batch, F, cameras, height, width, 3)."""
        text = {} if token_ids is None else {"text": self.encode_text(token_ids)}
        return self.decide(self.encode_windows(images)[:, 0], **raw, **text)
