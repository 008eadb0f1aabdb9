"""The figure by which training chooses the model to keep."""

import numpy as np
import torch

from actpred.policies.base import Policy
from actpred.training.batches import WindowDataset
from actpred.training.loss import Observer

RUN, MAX_RUNS = 8, 128  # steps in a run; more runs than this would cost time and change no choice
PIXELS = 2**20  # of the frames in a batch, to bound memory


class Validator:
    """Measures a policy on the same held-out steps after each epoch."""

    def __init__(self, policy: Policy, dataset: WindowDataset):
        self.policy, self.dataset, self.observe = policy, dataset, Observer(policy, dataset)
        config, starts = policy.metadata.config, dataset.tile(RUN)
        starts = starts[:: -(-len(starts) // MAX_RUNS)]
        runs = max(1, PIXELS // (RUN * config.num_cameras * config.image_size.height * config.image_size.width))
        self.groups = np.array_split(starts, -(-len(starts) // runs))

    @torch.no_grad()
    def error(self) -> float:
        """The mean absolute error of the steps of a chunk that the robot executes, in standard deviations."""
        executed, errors = self.policy.metadata.config.n_action_steps, []
        for starts in self.groups:
            batch = self.dataset.batch(starts, RUN)
            gaps = self.policy.decide(**self.observe(batch)).view_as(batch.target) - batch.target
            errors.append(gaps[:, :, :executed][batch.valid[:, :, :executed]].abs())
        return self.policy.metadata.actions.relative(torch.cat(errors).mean(0).cpu().numpy())
