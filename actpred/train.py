"""The train command: from options and episodes to a model on disk."""

from pathlib import Path
from typing import Any

from actpred.config import TrainOptions
from actpred.data.episodes import load_episodes
from actpred.training.loss import Recipe
from actpred.training.run import TrainingRun


def train(recipe: Recipe | None = None, **given: Any) -> Path | None:
    """Train with the options of the command line, as keywords, and return the best model's path."""
    job = TrainingRun(TrainOptions, given)
    assert isinstance(job.options, TrainOptions)
    return job.run(load_episodes(job.options.data_dir), recipe or Recipe())
