"""Training: recorded episodes in, the best model out."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from actpred.config import TrainOptions
from actpred.data.cleaning import clean
from actpred.data.episodes import load_episodes
from actpred.errors import ActpredError
from actpred.training.loss import Recipe
from actpred.training.run import TrainingRun, fingerprint


def train(recipe: Recipe | None = None, **given: Any) -> Path | None:
    """Train with the options of the command line, as keywords, and return the best model's path."""
    run = TrainingRun(TrainOptions, given)
    recorded = load_episodes(run.options.data_dir)
    if not (demonstrations := [episode for episode in recorded if episode.demonstrated.any()]):
        raise ActpredError(f"a policy drove every step in {run.options.data_dir}; record a person's demonstrations")

    episodes, left_out = clean(demonstrations, run.seeing.rate if run.seeing else None)
    run.tell(left_out)
    metadata, episodes = run.describe(episodes, fingerprint(recorded))
    return run.fit(metadata, episodes, replace(recipe or Recipe(), augment=run.options.augment))
