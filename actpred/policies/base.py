"""The interface of every policy: pixels and raw values in, a chunk of raw actions out, and a loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from actpred.metadata import ModelMetadata, Normalizer, Stats


@dataclass
class Context:
    """What a decision rests on, a batch of each."""

    features: Tensor  # (batch, cameras * views, ...) from `encode`, oldest first within a camera
    action_history: Tensor | None = None  # (batch, H, D)
    state: Tensor | None = None  # (batch, S)
    text: Tensor | None = None  # (batch, tokens, width) from `read`


class NormalizerModule(Normalizer, nn.Module):
    """`Normalizer` that follows its network from device to device. The card is where it is saved."""

    def __init__(self, stats: Stats, normalize: bool):
        nn.Module.__init__(self)
        for name, value in vars(Normalizer(stats, normalize)).items():
            self.register_buffer(name, torch.tensor(value), persistent=False)


class Policy(nn.Module):
    """Subclasses take (card, fetch), where `fetch` asks for pretrained weights, and work in network units."""

    history_in: nn.Linear
    action_out: nn.Linear

    def __init__(self, metadata: ModelMetadata):
        super().__init__()
        self.metadata = metadata
        self.actions = NormalizerModule(metadata.actions, metadata.config.normalize_actions)
        self.states = NormalizerModule(metadata.states, True) if metadata.states else None

    def encode(self, *frames: Tensor) -> Tensor:
        """`span` consecutive frames, each (batch, height, width, 3) uint8, to features (batch, ...)."""
        raise NotImplementedError

    def encode_text(self, token_ids: Tensor) -> Tensor:
        """An instruction, (batch, tokens) padded with -1, to (batch, tokens, ...)."""
        raise NotImplementedError

    def infer(self, context: Context) -> Tensor:
        """(batch, chunk, D)."""
        raise NotImplementedError

    def loss(self, context: Context, target: Tensor, valid: Tensor) -> Tensor:
        """Squared, so that the rare steps at which something is decided outweigh the many easy ones."""
        return masked_mean((self.infer(context) - target) ** 2, valid)

    def scaled(self, raw: Context) -> Context:
        history = None if raw.action_history is None else self.actions.normalize(raw.action_history)
        return Context(raw.features, history, self.states.normalize(raw.state) if self.states else None, raw.text)

    def decide(self, features: Tensor, **raw: Tensor) -> Tensor:
        """Raw values to raw actions (batch, chunk, D), within the limits."""
        return self.actions.denormalize(self.infer(self.scaled(Context(features, **raw))).float())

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
        features = self.encode(*(frames[:, i : i + count].flatten(0, 2) for i in range(span)))
        features = features.unflatten(0, (len(frames), count, -1))
        windows = [features[:, i : i + count - views + 1] for i in range(views)]
        return torch.stack(windows, 3).flatten(2, 3)  # (runs, windows, cameras * views, ...)

    def forward(self, images: Tensor, token_ids: Tensor | None = None, **raw: Tensor) -> Tensor:
        text = {} if token_ids is None else {"text": self.encode_text(token_ids)}
        return self.decide(self.encode_windows(images)[:, 0], **raw, **text)


def masked_mean(errors: Tensor, valid: Tensor) -> Tensor:
    """`valid` is (batch, chunk), false past the end of the episode."""
    return (errors.mean(-1) * valid).sum() / valid.sum()
