"""What training minimises, and what chooses the model to keep. docs/recipe.md has the evidence."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from actpred.policies.base import Context, Policy
from actpred.training.batches import Batch, WindowDataset

FREE_RUN = 32  # steps for which validation feeds the model its own outputs
VALIDATION_PIXELS = 2**23  # per batch, to bound memory
CACHED_BYTES = 2**20  # of frames encoded at once in validation; more would fall out of the CPU's cache


@dataclass(frozen=True)
class Recipe:
    """Not flags: only pretraining and the ablation benchmark change these."""

    offset: float = 0.4  # shift of a whole history, in standard deviations, so that copying it does not pay
    jitter: float = 0.1  # noise on each past action, so that the model corrects its own small errors
    raw_noise: float = 0.0  # the same in the user's units
    free_running: bool = True  # choose by the error with own outputs fed back


class Objective(nn.Module):
    """A policy with one set of steps. Its forward pass is the loss, as DistributedDataParallel wants."""

    std: Tensor

    def __init__(self, policy: Policy, steps: WindowDataset, recipe: Recipe):
        super().__init__()
        self.policy, self.steps, self.recipe = policy, steps, recipe
        self.std = torch.tensor(policy.metadata.actions.std, device=steps.device)
        self.token_ids: Tensor | None = None
        self.fixed_text: Tensor | None = None
        if policy.metadata.text:
            from actpred.runtime.tokenizer import InstructionTokenizer

            ids = torch.from_numpy(InstructionTokenizer(policy.metadata).token_ids(steps.instructions)).to(steps.device)
            self.token_ids = ids[:, (ids >= 0).any(0)]
            if not policy.encode_text(self.token_ids[:1]).requires_grad:  # a frozen encoder reads each text once
                self.fixed_text = torch.cat([policy.encode_text(some) for some in self.token_ids.split(64)])
        if steps.pixels is None:  # scripts have no pictures, and a blindfolded model sees the same in any
            config = policy.metadata.config
            blank = torch.zeros(1, config.frame_len, 1, *config.image_size, 3, dtype=torch.uint8)
            with torch.no_grad():
                self.no_features = policy.encode_windows(blank.to(steps.device))

    def observe(self, batch: Batch) -> dict[str, Tensor]:
        """The arguments of `Policy.decide`, each (runs, length, ...)."""
        if batch.frames is None:
            inputs = {"features": self.no_features.expand(*batch.valid.shape[:2], *self.no_features.shape[2:])}
        else:
            runs = len(batch.frames) if self.policy.training else max(1, CACHED_BYTES // batch.frames[0].nbytes)
            inputs = {"features": torch.cat([self.policy.encode_windows(some) for some in batch.frames.split(runs)])}
        if batch.history.shape[2]:
            inputs["action_history"] = batch.history
        if batch.state is not None:
            inputs["state"] = batch.state
        if self.fixed_text is not None:
            inputs["text"] = self.fixed_text[batch.instruction]
        elif self.token_ids is not None:
            text = self.policy.encode_text(self.token_ids[batch.instruction[:, 0]])
            inputs["text"] = text[:, None].expand(-1, batch.valid.shape[1], -1, -1)
        return inputs

    def forward(self, batch: Batch) -> Tensor:
        context = Context(**{name: value.flatten(0, 1) for name, value in self.observe(batch).items()})
        if (history := context.action_history) is not None:
            offset = torch.randn_like(history[:, :1]) * (self.recipe.offset * self.std)
            jitter = torch.randn_like(history) * (self.recipe.jitter * self.std + self.recipe.raw_noise)
            context.action_history = history + offset + jitter
        target = self.policy.actions.normalize(batch.target.flatten(0, 1))
        return self.policy.loss(self.policy.scaled(context), target, batch.valid.flatten(0, 1))

    @torch.no_grad()
    def errors(self) -> dict[str, float]:
        """Mean absolute errors in standard deviations: one step ahead, free-running, and over a whole chunk."""
        metadata, starts = self.policy.metadata, self.steps.tile(FREE_RUN)
        pixels = FREE_RUN * len(metadata.cameras) * metadata.config.image_size.height * metadata.config.image_size.width
        group = max(1, VALIDATION_PIXELS // pixels)
        sums, chunk_steps = torch.zeros(3, metadata.config.action_dim, device=self.steps.device), 0
        for first in range(0, len(starts), group):
            batch = self.steps.batch(starts[first : first + group], FREE_RUN)
            inputs = self.observe(batch)
            told = self.policy.decide(**{name: value.flatten(0, 1) for name, value in inputs.items()})
            told = told.view_as(batch.target)
            alone = self._free_run(inputs) if "action_history" in inputs else told
            errors = [(guess - batch.target).abs() * batch.valid[..., None] for guess in (told, alone)]
            sums += torch.stack([*(e[:, :, 0].sum((0, 1)) for e in errors), errors[0].sum((0, 1, 2))])
            chunk_steps += int(batch.valid.sum())
        counts = {"one_step": len(self.steps), "free_running": len(self.steps), "chunk": chunk_steps}
        totals = zip(counts.items(), sums.cpu().numpy(), strict=True)
        return {name: metadata.actions.relative(total / count) for (name, count), total in totals}

    def _free_run(self, inputs: dict[str, Tensor]) -> Tensor:
        history, chunks = inputs["action_history"][:, 0], []
        for step in range(FREE_RUN):
            now = {name: value[:, step] for name, value in inputs.items()}
            chunks.append(self.policy.decide(**now | {"action_history": history}))
            history = torch.cat([history[:, 1:], chunks[-1][:, :1]], 1)
        return torch.stack(chunks, 1)
