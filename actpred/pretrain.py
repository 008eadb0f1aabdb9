"""Pretraining: .mt scripts in, and a model that continues their motions out."""

from pathlib import Path
from typing import Any

import numpy as np

from actpred.bot4cj import script
from actpred.config import PretrainOptions
from actpred.data.episodes import Episode
from actpred.data.windows import past_actions
from actpred.errors import ActpredError
from actpred.predict import ActionPredictorInference
from actpred.training.loss import Recipe
from actpred.training.run import TrainingRun, fingerprint
from actpred.utils.console import say, table
from actpred.utils.files import digest, listing

FOLLOWS = 10  # degrees


def load_scripts(folder: Path, width: int, step_ms: float | None) -> list[Episode]:
    """Each script that moves a servo, as an episode without frames."""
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


def recital(model: Path, scripts: list[Episode]) -> str:
    """How well the model continues each script by itself, when it is given the first rows."""
    predictor, rows = ActionPredictorInference(model), list[tuple]()
    right = 0
    features = predictor.encode([np.zeros((1, 1, 3), np.uint8)] * predictor.frame_len)
    for episode in [episode for episode in scripts if len(episode) > 1]:
        given, played = min(max(1, predictor.history_len), len(episode) - 1), episode.actions.copy()
        for step in range(given, len(episode)):
            played[step] = predictor.decide(features, past_actions(played, step, predictor.history_len), None)[0]
        errors = abs(played - episode.actions)[given:, : script.SERVOS]
        astray = errors.max(1) > FOLLOWS
        verdict = f"leaves it at row {given + 1 + astray.argmax()}" if astray.any() else "follows it"
        right += int((~astray).sum())
        rows.append((Path(episode.name).name, given, len(errors), errors.mean(), errors.max(), verdict))
    header = ["script", "rows given", "rows played", "mean error", "largest", "verdict"]
    return f"{table(header, rows)}\nIt plays {right} of {sum(row[2] for row in rows)} rows within {FOLLOWS} degrees."


def pretrain(**given: Any) -> Path | None:
    """Pretrain with the options of the command line, as keywords, and return the best model's path."""
    run = TrainingRun(PretrainOptions, given, "pretrain_")
    scripts = load_scripts(run.options.mt_dir, run.settings.config.action_dim, run.options.step_ms)
    metadata, scripts = run.describe(scripts, fingerprint(scripts))
    servos = np.any([script.driven(Path(episode.name))[: script.SERVOS] for episode in scripts], 0)
    metadata.driven = [*servos.tolist(), *[True] * (metadata.config.action_dim - script.SERVOS)]
    # With no picture to rely on, the history must be trusted.
    best = run.fit(metadata, scripts, Recipe(offset=0, jitter=0.03, blank=0, raw_noise=run.options.noise_std))
    if best:
        say(recital(best, scripts))
    return best
