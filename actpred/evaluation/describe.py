"""What inspect says about a model."""

import json
from pathlib import Path
from typing import Any

from actpred.metadata import Stats
from actpred.predict import open_backend
from actpred.utils.console import table
from actpred.utils.fields import flag


def ranges(names: list[str], stats: Stats) -> tuple[list[str], list[tuple]]:
    """The header and rows of a table of the action columns."""
    rows = zip(names, stats.low, stats.high, stats.mean, stats.std, strict=True)
    return ["column", "min", "max", "mean", "std"], list(rows)


def describe_model(path: Path) -> tuple[dict[str, Any], str]:
    """The facts about a model file, and the same as text."""
    backend = open_backend(path, 1)
    metadata, config, log = backend.metadata, backend.metadata.config, backend.metadata.training
    backend.close()
    takes = [f"{config.frame_len} frames from {', '.join(metadata.cameras)}, resized to {config.image_size}"]
    takes += [f"{config.history_len} past actions"] if config.history_len else []
    takes += [f"a state of {len(metadata.states.mean)} values"] if metadata.states else []
    takes += ["an instruction"] if metadata.text else []
    best = log["curves"][log["best_epoch"] - 1]
    lines = [
        f"{path}: {metadata.policy} policy, {log['parameters']:,} parameters",
        f"Takes: {'; '.join(takes)}",
        f"Gives: {config.chunk} x {config.action_dim} action values, within the ranges below",
        f"Rate: {f'{metadata.rate:.4g} Hz' if metadata.rate else 'unknown'}",
        f"Trained on {log['steps']:,} steps" + (" of scripts, so it ignores images" if log["blind"] else ""),
        f"Kept epoch {log['best_epoch']} of {len(log['curves'])}: its validation error is {best['validation']:.3f} "
        "standard deviations",
        "Settings: " + ", ".join(f"{flag(k)[2:]} {v}" for k, v in (config.to_dict() | log["options"]).items()),
    ]
    facts = json.loads(metadata.to_json()) | {"text": bool(metadata.text)}
    return facts, "\n".join([*lines, "", table(*ranges(metadata.columns, metadata.actions))])
