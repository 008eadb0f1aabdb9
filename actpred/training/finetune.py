"""Starting from another model's weights when the new data has other statistics."""

import torch

from actpred.policies.base import Policy

MAX_STRETCH = 4


@torch.no_grad()
def inherit(new: Policy, old: Policy) -> None:
    """Copy the weights, then restate the action layers so that raw values keep their meaning."""
    new.load_state_dict(old.state_dict())
    ratio = new.actions.unit / old.actions.unit
    shift = (new.actions.centre - old.actions.centre) / old.actions.unit
    # A column whose range is now quite different is quicker to relearn than to unlearn from huge weights.
    before, after = old.metadata.actions, new.metadata.actions
    alike = (abs(before.mean - after.mean) + before.std <= MAX_STRETCH * after.std) & before.varies
    keep = torch.from_numpy(alike | ~after.varies)
    ratio, shift = ratio.where(keep, 1), shift.where(keep, 0)
    if new.metadata.config.history_len:
        new.history_in.bias.add_(new.history_in.weight @ shift)
        new.history_in.weight.mul_(ratio)
    relative = getattr(new.metadata.config, "action_head", "") == "relative"
    new.action_out.bias.sub_(0 if relative else shift).div_(ratio)
    new.action_out.weight.div_(ratio[:, None])
