"""The pretrain command: .mt scripts as a data source for the training loop."""

from pathlib import Path
from typing import Any

import numpy as np

from actpred import mt
from actpred.config import PretrainOptions
from actpred.episodes import Episode, digest, listing
from actpred.errors import ActpredError, say
from actpred.objective import Recipe
from actpred.train import Job


def load_scripts(folder: Path, width: int, step_ms: float | None) -> list[Episode]:
    if not folder.is_dir():
        raise ActpredError(f"{folder} is not a folder; point --mt-dir at your .mt scripts")
    if width < len(mt.HEADER):
        raise ActpredError(f"scripts have {len(mt.HEADER)} columns, so --action-dim cannot be {width}")
    episodes = []
    for path in (folder / name for name in listing(folder, ".mt")):
        try:
            rows = mt.read(path)
            rows = mt.interpolate(rows, step_ms) if step_ms else rows
        except (mt.ScriptError, OSError) as error:
            say(f"skipped {path.name}, {error}")
            continue
        actions = np.pad(rows[:, : len(mt.HEADER)], [(0, 0), (0, width - len(mt.HEADER))])
        # Copies that differ only in sound or timing would leak across the split too.
        key = digest((rows[:, : mt.SERVOS] + 0.0).tobytes())
        clock = np.arange(len(rows)) * step_ms / 1000 if step_ms else None
        episodes.append(Episode(str(path), key, actions, timestamps=clock))
    if not episodes:
        raise ActpredError(f"{folder} holds no .mt script that moves a servo")
    say(f"Read {len(episodes)} scripts, {sum(map(len, episodes)):,} rows")
    return episodes


def pretrain(**given: Any) -> Path | None:
    """Pretrain with the options of the command line, as keywords, and return the best model's path."""
    job = Job(PretrainOptions, given, "pretrain_")
    options = job.options
    assert isinstance(options, PretrainOptions)
    episodes = load_scripts(options.mt_dir, job.config.action_dim, options.step_ms)
    # With no picture to rely on, the history must be trusted, and a free run may rightly follow another script.
    return job.run(episodes, Recipe(offset=0, raw_noise=options.noise_std, free_running=False))
