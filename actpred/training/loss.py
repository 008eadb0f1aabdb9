"""What training minimises: a policy's loss on augmented frames and a disturbed history."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from actpred.policies.base import Context, Policy
from actpred.training.augment import Augment
from actpred.training.batches import Batch, WindowDataset


@dataclass(frozen=True)
class Recipe:
    """How the inputs are disturbed. These are not flags; docs/recipe.md gives the reasons."""

    offset: float = 0.4  # shift of a whole history, in standard deviations, so that copying it does not pay
    jitter: float = 0.1  # noise on each past action, so that the model corrects its own small errors
    raw_noise: float = 0.0  # the same in the user's units
    blank: float = 0.3  # share of histories that begin with a cold start's zeros, as after any pause on the robot
    delay: float = 0.25  # share of runs whose frames are one step old
    augment: bool = True


class Observer(nn.Module):
    """Turns a batch into a policy's inputs."""

    def __init__(self, policy: Policy, dataset: WindowDataset):
        super().__init__()
        self.policy = policy
        self.token_ids: Tensor | None = None
        self.fixed_text: Tensor | None = None
        if policy.metadata.text:
            from actpred.runtime.tokenizer import InstructionTokenizer

            ids = InstructionTokenizer(policy.metadata).token_ids(dataset.instructions)
            self.token_ids = torch.from_numpy(ids[:, (ids >= 0).any(0)]).to(dataset.device)
            if not policy.encode_text(self.token_ids[:1]).requires_grad:  # a frozen encoder reads each text once
                self.fixed_text = torch.cat([policy.encode_text(some) for some in self.token_ids.split(64)])
        if dataset.pixels is None:  # scripts have no pictures, and a model without vision sees the same in any
            config = policy.metadata.config
            blank = torch.zeros(1, config.frame_len, config.num_cameras, *config.image_size, 3, device=dataset.device)
            with torch.no_grad():
                self.no_features = policy.encode_windows(blank)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """The arguments of `Policy.decide`, with a row for each step of each run."""
        if batch.frames is None:
            inputs = {"features": self.no_features.expand(*batch.valid.shape[:2], *self.no_features.shape[2:])}
        else:
            inputs = {"features": self.policy.encode_windows(batch.frames)}
        if batch.history.shape[2]:
            inputs["action_history"] = batch.history
        if batch.state is not None:
            inputs["state"] = batch.state
        if self.fixed_text is not None:
            inputs["text"] = self.fixed_text[batch.instruction]
        elif self.token_ids is not None:
            text = self.policy.encode_text(self.token_ids[batch.instruction[:, 0]])
            inputs["text"] = text[:, None].expand(-1, batch.valid.shape[1], -1, -1)
        return {name: value.flatten(0, 1) for name, value in inputs.items()}


class Loss(nn.Module):
    """The loss of a batch. It is a module because DistributedDataParallel wraps one."""

    def __init__(self, policy: Policy, dataset: WindowDataset, recipe: Recipe):
        super().__init__()
        self.observe, self.recipe = Observer(policy, dataset), recipe
        self.augment = Augment().to(dataset.device) if recipe.augment else nn.Identity()
        self.std = torch.tensor((policy.metadata.offsets or policy.metadata.actions).std, device=dataset.device)

    def forward(self, batch: Batch) -> Tensor:
        """A scalar."""
        policy = self.observe.policy
        if batch.frames is not None:
            batch = replace(batch, frames=self.augment(batch.frames))
        context = Context(**self.observe(batch))
        if context.action_history is not None:
            context.action_history = self._disturb(context.action_history)
        target = policy.actions.normalize(batch.target.flatten(0, 1), context.state)
        return policy.loss(policy.normalize(context), target, batch.valid.flatten(0, 1))

    def _disturb(self, history: Tensor) -> Tensor:
        recipe = self.recipe
        offset = torch.randn_like(history[:, :1]) * (recipe.offset * self.std)
        jitter = torch.randn_like(history) * (recipe.jitter * self.std + recipe.raw_noise)
        # Each limit is the share of histories that lose this row: half of `blank` lose all, the rest only older ones.
        limits = recipe.blank * torch.linspace(1, 0.5, history.shape[1], device=history.device)[:, None]
        known = history.any(2, keepdim=True) & (torch.rand_like(history[:, :1, :1]) >= limits)
        return (history + offset + jitter) * known
