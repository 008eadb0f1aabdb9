"""Starting from another model without losing what it knew."""

import numpy as np
import torch

from actpred.metadata import ModelMetadata, Stats
from actpred.model import ActionPredictor
from actpred.policies.base import Policy

MAX_STRETCH = 8  # a column that has changed by more is quicker to learn again than to learn in the old scale


def _merge(old: Stats, new: Stats, blind: bool) -> Stats:
    """The old scale, which the weights understand, and limits that cover both. Scripts set no limits for a robot."""
    alike = abs(new.mean - old.mean) + new.std <= MAX_STRETCH * old.std
    if blind:
        alike &= old.std <= MAX_STRETCH * new.std
    low, high = (new.low, new.high) if blind else (np.minimum(old.low, new.low), np.maximum(old.high, new.high))
    std = np.where(alike, old.std, new.std)  # still 0 for a constant that now has another value
    return Stats(np.where(alike, old.mean, new.mean), np.where(std > 0, std, (high - low) / 2), low, high)


def inherit_metadata(new: ModelMetadata, old: ModelMetadata) -> None:
    """Carry over the scales and the limits."""
    blind = old.training["blind"]
    for name in "actions", "states", "offsets":
        if getattr(old, name) and getattr(new, name):
            setattr(new, name, _merge(getattr(old, name), getattr(new, name), blind and not new.training["blind"]))
    if not blind and old.max_change and new.max_change:
        new.max_change = np.maximum(old.max_change, new.max_change).tolist()


@torch.no_grad()
def inherit_weights(new: Policy, old: Policy) -> None:
    """Copy every layer that still means the same. The rest start afresh."""
    before, after = old.metadata.config, new.metadata.config
    fresh: set[torch.nn.Module | None] = set()
    if old.metadata.training["blind"] and isinstance(new, ActionPredictor):
        fresh.update(new.vision())  # these were never trained, and one is all zeros
    if (before.normalize_actions, before.action_head) != (after.normalize_actions, after.action_head):
        fresh.update([getattr(new, "history_in", None), new.action_out])
    skipped = tuple(f"{name}." for name, part in new.named_children() if part in fresh)
    weights = new.state_dict()
    for name, value in old.state_dict().items():
        if name in weights and weights[name].shape == value.shape and not name.startswith(skipped):
            weights[name].copy_(value)
