"""The train command."""

from pathlib import Path
from typing import Any

from actpred.config import POLICIES, TrainOptions
from actpred.training.settings import Settings
from actpred.utils.console import command_line

OPTIONS = {"training": TrainOptions} | {f"--policy {name}": spec.config for name, spec in POLICIES.items()}


def run(given: dict[str, Any]) -> None:
    """Train, then print the verdict."""
    Settings.check_early(TrainOptions, given)
    from actpred.train import train

    if best := train(**given):
        from actpred.evaluation.offline import after_training
        from actpred.export import in_memory

        backend = in_memory(best)
        passed, verdict = after_training(best, Path(backend.metadata.training["options"]["data_dir"]), backend)
        print(verdict)
        if passed:  # a failing verdict names its own next step
            print(f"Next: {command_line('export', '--model', best, '--output', 'model.onnx')}")
