"""Running a .pt file."""

from pathlib import Path

import numpy as np


class TorchBackend:
    """Runs a .pt file with torch."""

    name = "torch"

    def __init__(self, path: Path, threads: int | None = None):
        import torch

        from actpred.policies import checkpoint
        from actpred.policies.backbones import Simple

        if threads:
            torch.set_num_threads(threads)
        self.policy = checkpoint.load(path)
        self.metadata = self.policy.metadata
        if isinstance(self.policy.backbone, Simple):
            self.policy.backbone.fold()

    def run(self, part: str, **inputs: np.ndarray) -> np.ndarray:
        """Run one part."""
        import torch

        with torch.inference_mode():
            return self.policy.run(part, {name: torch.from_numpy(x) for name, x in inputs.items()}).numpy()

    def close(self) -> None:
        """There is nothing to release."""
        pass
