"""Between the user's units and the network's. This needs no torch, so that it can also run beside an NPU."""

from typing import Any

import numpy as np

from actpred.metadata import ModelMetadata, Stats


class Normalizer:
    """Scales values and holds results to their limits. Its arrays may be NumPy's or torch's.

    With `offsets`, a column that the state measures is counted from that measurement.
    """

    def __init__(self, stats: Stats, normalize: bool = True, offsets: Stats | None = None, anchors: Any = None):
        scale = offsets or stats
        self.low: Any = stats.low
        self.high: Any = stats.high
        # Room below the lowest real action keeps a cold start's zeros distinct without letting them explode.
        self.floor: Any = scale.low - scale.std
        self.ceiling: Any = scale.high + scale.std
        self.centre: Any = scale.mean * normalize
        self.unit: Any = np.where((scale.std > 0) & normalize, scale.std, np.float32(1))
        self.anchors: Any = anchors  # (state columns, action columns), 1 where the first measures the second

    def origin(self, state: Any) -> Any:
        """What a batch of (steps, columns) actions is counted from."""
        return 0 if self.anchors is None else (state[:, None, :, None] * self.anchors).sum(2)

    def normalize(self, raw: Any, state: Any = None) -> Any:
        """Raw values in the network's units."""
        if self.anchors is not None:
            raw = raw - self.origin(state)
        return (raw.clip(self.floor, self.ceiling) - self.centre) / self.unit

    def normalize_history(self, raw: Any, state: Any) -> Any:
        """Like `normalize`. The zeros of a cold start mean resting at the state, not a far-off position."""
        if self.anchors is not None:
            raw = raw + (abs(raw).sum(2)[..., None] == 0) * self.origin(state)
        return self.normalize(raw, state)

    def denormalize(self, scaled: Any, state: Any = None) -> Any:
        """The network's output as raw values within the limits."""
        raw = scaled * self.unit + self.centre + self.origin(state)
        return raw.clip(self.low, self.high) + 0 * raw  # clipping must not turn infinity into an action


def anchor_matrix(metadata: ModelMetadata) -> np.ndarray:
    """(state columns, action columns), 1 where the first measures the second."""
    measures = [[row == column for column in metadata.state_columns or ()] for row in range(metadata.config.state_dim)]
    return np.array(measures, np.float32)


def action_normalizer(metadata: ModelMetadata) -> Normalizer:
    """The normaliser of a model's actions."""
    anchors = anchor_matrix(metadata) if metadata.offsets else None
    return Normalizer(metadata.actions, metadata.config.normalize_actions, metadata.offsets, anchors)
