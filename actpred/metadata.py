"""What a model file says of itself, and the migrations of older formats."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from actpred import images
from actpred.config import POLICIES, PolicyConfig
from actpred.errors import ActpredError, first_line

TRAINING = ("options", "named", "blind", "used", "data", "steps", "parameters", "curves", "best_epoch")


@dataclass
class Stats:
    """One value per column, from the training data."""

    mean: np.ndarray
    std: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        """The statistics of (steps, columns)."""
        rows = rows.astype(np.float64)
        low, high = rows.min(0), rows.max(0)
        values = rows.mean(0), rows.std(0) * (high > low), low, high
        return cls(*(value.astype(np.float32) for value in values))

    @property
    def varies(self) -> np.ndarray:
        """Whether each column ever changes."""
        return self.high > self.low

    def relative(self, errors: np.ndarray) -> float:
        """One figure from per-column errors: their mean over varying columns, in standard deviations."""
        return float((errors[self.varies] / self.std[self.varies]).sum() / max(1, self.varies.sum()))


@dataclass
class ModelMetadata:
    """All that a model file holds besides its weights."""

    policy: str
    config: PolicyConfig
    actions: Stats
    columns: list[str]
    cameras: list[str]
    states: Stats | None = None
    rate: float | None = None  # Hz, as recorded
    text: dict[str, Any] | None = None  # a VLA's tokenizer and text model configuration
    training: dict[str, Any] = field(default_factory=dict)
    # What the guard needs to know of each action column. None where the episodes did not say.
    column_kinds: list[str] | None = None  # "speed" or "position"
    max_change: list[float] | None = None  # the largest demonstrated change in one step
    state_columns: list[int | None] | None = None  # the value of the state that measures this column's position

    driven: list[bool] | None = None  # false for a servo that no script named, which must get no command
    offsets: Stats | None = None  # of the actions from the state, for --action-head offset
    max_taps: int | None = None  # see `images.prepare`

    def prepare(self, picture: images.Picture, bgr: bool = False) -> np.ndarray:
        """A frame cropped and resized as in this model's training."""
        return images.prepare(picture, self.config.image_size, bgr, self.config.crop, self.max_taps)

    @property
    def inputs(self) -> list[str]:
        """What a decision takes besides pictures, by ONNX input name."""
        wanted = {"action_history": self.config.history_len, "state": self.states, "text": self.text}
        return [name for name, present in wanted.items() if present]

    def to_json(self) -> str:
        """The text that a model file stores."""
        fields = {"format": FORMAT, **vars(self), "config": self.config.to_dict()}
        return json.dumps(fields, default=lambda v: vars(v) if isinstance(v, Stats) else v.tolist())

    @classmethod
    def from_json(cls, text: str, source: Path) -> Self:
        """Read, migrate and check what `source` stored."""
        try:
            stored = migrate(json.loads(text))
            fields = {name: stored[name] for name in cls.__dataclass_fields__}
            config = fields["config"] = POLICIES[stored["policy"]].config.from_dict(stored["config"])
            fields["actions"] = _stats(stored["actions"], config.action_dim)
            fields["states"] = _stats(stored["states"], config.state_dim) if config.state_dim else None
            fields["offsets"] = _stats(stored["offsets"], config.action_dim) if config.action_head == "offset" else None
            counts = len(stored["columns"]), len(stored["cameras"])
            if counts != (config.action_dim, config.num_cameras):
                raise ValueError("its columns or cameras contradict its configuration")
            fields["training"] = {name: stored["training"][name] for name in TRAINING}
            return cls(**fields)
        except KeyError as error:
            raise ActpredError(f"{source} cannot be used: it lacks the field {error}") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ActpredError(f"{source} cannot be used: {first_line(error)}") from None


def _from_format_1(stored: dict[str, Any]) -> None:
    stored |= dict.fromkeys(["column_kinds", "max_change", "state_columns", "driven", "offsets"]) | {"max_taps": 4}
    added: dict[str, Any] = {"crop": "0", "objective": "regression", "action_head": "absolute"}
    if stored["policy"] == "default":
        added |= {"state_dim": 0, "num_cameras": 1, "use_spatial_softmax": False, "action_chunk_size": 1}
        added |= {"n_action_steps": 1, "use_temporal_ensembling": False, "temporal_ensembling_coeff": 0.01}
    stored["config"] = added | stored["config"]
    if options := stored["training"]["options"]:  # an export has none
        options |= {"optimizer": "adamw", "threads": None} | ({"augment": False} if "data_dir" in options else {})
    for epoch in stored["training"]["curves"]:
        epoch["validation"] = epoch["one_step"]


MIGRATIONS = {1: _from_format_1}  # each takes its format to the next, in place
FORMAT = max(MIGRATIONS) + 1


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """Bring the metadata of a .pt, an .onnx or a bundle up to the present format."""
    if stored["format"] not in (*MIGRATIONS, FORMAT):
        raise ValueError(f"it has format {stored['format']} and we read up to {FORMAT}; upgrade actpred")
    for version in range(stored["format"], FORMAT):
        MIGRATIONS[version](stored)
    return stored


def _stats(stored: dict[str, list[float]], width: int) -> Stats:
    values = np.array([stored[name] for name in Stats.__dataclass_fields__], np.float32)
    if values.shape != (4, width) or not np.isfinite(values).all():
        raise ValueError("its statistics are damaged")
    return Stats(*values)
