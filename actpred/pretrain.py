"""The pretrain command: .mt scripts as a data source for the training loop."""

from pathlib import Path
from typing import Any

import numpy as np

from actpred.bot4cj import script
from actpred.config import PretrainOptions
from actpred.data.episodes import Episode
from actpred.errors import ActpredError
from actpred.training.loss import Recipe
from actpred.training.run import TrainingRun
from actpred.utils.console import say
from actpred.utils.files import digest, listing


def load_scripts(folder: Path, width: int, step_ms: float | None) -> list[Episode]:
    if not folder.is_dir():
        raise ActpredError(f"{folder} is not a folder; point --mt-dir at your .mt scripts")
    if width < len(script.HEADER):
        raise ActpredError(f"scripts have {len(script.HEADER)} columns, so --action-dim cannot be {width}")
    episodes = []
    for path in (folder / name for name in listing(folder, ".mt")):
        try:
            rows = script.read(path)
            rows = script.interpolate(rows, step_ms) if step_ms else rows
        except (script.ScriptError, OSError) as error:
            say(f"skipped {path.name}, {error}")
            continue
        actions = np.pad(rows[:, : len(script.HEADER)], [(0, 0), (0, width - len(script.HEADER))])
        # Copies that differ only in sound or timing would leak across the split too.
        key = digest((rows[:, : script.SERVOS] + 0.0).tobytes())
        clock = np.arange(len(rows)) * step_ms / 1000 if step_ms else None
        episodes.append(Episode(str(path), key, actions, timestamps=clock))
    if not episodes:
        raise ActpredError(f"{folder} holds no .mt script that moves a servo")
    say(f"Read {len(episodes)} scripts, {sum(map(len, episodes)):,} rows")
    return episodes


def pretrain(**given: Any) -> Path | None:
    """Pretrain with the options of the command line, as keywords, and return the best model's path."""
    job = TrainingRun(PretrainOptions, given, "pretrain_")
    options = job.options
    assert isinstance(options, PretrainOptions)
    episodes = load_scripts(options.mt_dir, job.config.action_dim, options.step_ms)
    # With no picture to rely on, the history must be trusted, and a free run may rightly follow another script.
    return job.run(episodes, Recipe(offset=0, raw_noise=options.noise_std, free_running=False))
