"""The pretrain command."""

from typing import Any

from actpred.config import DefaultConfig, PretrainOptions
from actpred.training.settings import Settings
from actpred.utils.console import command_line

OPTIONS = {"training": PretrainOptions, "model": DefaultConfig}


def run(given: dict[str, Any]) -> None:
    """Pretrain, then print the next command."""
    Settings.check_early(PretrainOptions, given)
    from actpred.pretrain import pretrain

    if best := pretrain(**given):
        print(f"Wrote {best}, which ignores images until it is fine-tuned.")
        print(f"Next: {command_line('train', '--data-dir', 'data', '--init-from', best)}")
