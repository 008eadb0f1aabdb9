"""Running a .pt file."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np


class TorchBackend:
    """Runs a .pt file with torch. A small network is traced when it first runs, which halves its time."""

    name = "torch"

    def __init__(self, path: Path, threads: int | None = None):
        import torch

        from actpred.policies import checkpoint
        from actpred.policies.backbones import Simple

        if threads:
            torch.set_num_threads(threads)
        self.policy = checkpoint.load(path)
        self.metadata, self._parts = self.policy.metadata, dict[str, Callable]()
        if isinstance(self.policy.backbone, Simple):
            self.policy.backbone.fold()
        self.policy.requires_grad_(False)

    def run(self, part: str, **inputs: np.ndarray) -> np.ndarray:
        """Run one part. Its inputs have the same shapes in every call."""
        import torch

        tensors = tuple(map(torch.from_numpy, inputs.values()))
        if part not in self._parts:
            self._parts[part] = self._prepare(part, list(inputs), tensors)
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # its optimiser would stall a later step
            return self._parts[part](*tensors).numpy()

    def _prepare(self, part: str, names: list[str], example: tuple) -> Callable:
        import torch

        def call(*tensors: torch.Tensor) -> torch.Tensor:
            return self.policy.run(part, dict(zip(names, tensors, strict=True)))

        if self.metadata.config.backbone != "simple" or part == "read":
            return call
        with warnings.catch_warnings(action="ignore"):
            return torch.jit.trace(call, example, check_trace=False)

    def close(self) -> None:
        """There is nothing to release."""
