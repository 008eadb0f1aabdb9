"""One run of train or pretrain: from options and episodes to a model on disk."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from actpred.config import FitOptions, PolicyConfig, VlaConfig
from actpred.data.columns import measured_columns
from actpred.data.conform import conform
from actpred.data.episodes import Episode, column_names, rate_of
from actpred.data.split import held_out, split, trained_on
from actpred.errors import ActpredError
from actpred.metadata import ModelMetadata, Stats
from actpred.model import ActionPredictor
from actpred.policies import checkpoint
from actpred.policies.base import Policy
from actpred.training import device
from actpred.training.batches import FrameStore, WindowDataset
from actpred.training.checkpoint_writer import exclusive
from actpred.training.choices import choose
from actpred.training.finetune import inherit_metadata, inherit_weights
from actpred.training.loop import fit
from actpred.training.loss import Recipe
from actpred.training.settings import Settings
from actpred.training.statistics import measure
from actpred.training.trainer import Trainer
from actpred.utils.console import say
from actpred.utils.fields import flag
from actpred.utils.files import digest


def fingerprint(episodes: list[Episode]) -> str:
    """Changes whenever the steps to train on do."""
    return digest(*(f"{e.key} {e.start} {len(e)} {e.instruction}".encode() for e in episodes))


class TrainingRun:
    """Settles the settings, describes the model, and fits it."""

    def __init__(self, kind: type[FitOptions], given: dict[str, Any], prefix: str = ""):
        options = kind.pick(given)
        self.best = options.checkpoint_dir / f"{prefix}best_inference.pt"
        self.last = options.checkpoint_dir / f"{prefix}last.pt"
        if options.resume and not self.last.exists():
            raise ActpredError(f"--resume found no {self.last}; check --checkpoint-dir, or drop --resume")
        self.source = self.last if options.resume else options.init_from
        self.parent = checkpoint.load(self.source) if self.source else None
        self.earlier = self.parent.metadata if self.parent else None
        # A parent that has seen recordings fixes the cameras, the rate and the resize; scripts have none.
        self.seeing = self.earlier if self.earlier and not self.earlier.training["blind"] else None
        self.settings = Settings(kind, given, self.earlier, self.source)

    @property
    def options(self) -> Any:
        """The options of the command, as far as they are settled."""
        return self.settings.options

    def tell(self, message: str) -> None:
        """Print progress once, however many processes train."""
        if message and device.is_main():
            say(message)

    def describe(self, episodes: list[Episode], data: str) -> tuple[ModelMetadata, list[Episode]]:
        """The metadata of a model for these episodes, and the episodes in the shape that it takes."""
        first, earlier, seeing = episodes[0], self.earlier, self.seeing
        states = [episode.states.shape[1] for episode in episodes if episode.states is not None]
        shape = {"action_dim": first.actions.shape[1], "num_cameras": max(1, len(first.frames))}
        self.settings.suggest(shape | {"state_dim": states[0] if states else 0})
        config, inherited = self.settings.config, bool(earlier and earlier.training["named"])
        cameras = seeing.cameras if seeing else list(first.frames)[: config.num_cameras] or ["main"]
        if len(cameras) < config.num_cameras:
            raise ActpredError(f"--num-cameras is {config.num_cameras} but {first.name} has {len(cameras)}")
        named = inherited or any(episode.columns for episode in episodes)
        columns = earlier.columns if earlier and (inherited or not named) else column_names(episodes)
        metadata = ModelMetadata(
            policy=self.settings.policy,
            config=config,
            actions=Stats.of(first.actions),  # until the training steps are known
            columns=columns,
            cameras=cameras,
            rate=rate_of(episode.timestamps for episode in episodes) or (seeing.rate if seeing else None),
            training={"named": named, "blind": not first.frames, "data": data},
            max_taps=seeing.max_taps if seeing else None,
        )
        remedy = f"--action-dim is {config.action_dim}; pass --action-dim {{width}}"
        if "action_dim" not in self.settings.given:
            remedy = f"{first.name} has {config.action_dim}; keep each robot's episodes in their own folder"
        episodes = conform(episodes, metadata, f"{self.source} has {config.action_dim}" if earlier else remedy)
        metadata.config = config = self._choose(episodes)
        metadata.training["options"] = self.options.to_dict()
        known = seeing.column_kinds if seeing else None
        metadata.column_kinds = next((episode.column_kinds for episode in episodes if episode.column_kinds), known)
        if config.state_dim:
            metadata.state_columns = (seeing and seeing.state_columns) or measured_columns(episodes)
        if isinstance(config, VlaConfig):
            from actpred.runtime.tokenizer import fetch_text

            metadata.text = earlier.text if earlier else fetch_text(config, {e.instruction or "" for e in episodes})
        return metadata, episodes

    def _choose(self, episodes: list[Episode]) -> PolicyConfig:
        for values, reason in choose(episodes, self.settings.values, fine_tuning=bool(self.seeing)):
            if (taken := self.settings.suggest(values)) and reason:
                self.tell(f"Using {' '.join(f'{flag(k)} {v}' for k, v in taken.items())}, because {reason}.")
        return self.settings.config

    def fit(self, metadata: ModelMetadata, episodes: list[Episode], recipe: Recipe) -> Path | None:
        """Returns the best model, or None in the helper processes of torchrun."""
        options, config = self.options, metadata.config
        gap = max(config.frame_len, config.history_len) + config.chunk
        if options.resume and self.earlier:
            if self.earlier.training["data"] != metadata.training["data"]:
                raise ActpredError(f"the data has changed since {self.last} was saved; use --init-from instead")
            metadata = replace(self.earlier, training=self.earlier.training | metadata.training)
        else:
            seen = self.seeing.training["used"] if self.seeing else {}
            metadata.training["used"] = split(episodes, options.val_split, options.seed, seen)
        fitted, held = trained_on(episodes, metadata.training["used"], gap), held_out(episodes, metadata)
        if not options.resume:
            measure(metadata, fitted)
            if self.earlier:
                inherit_metadata(metadata, self.earlier)

        with exclusive(self.last) if device.is_main() else nullcontext(), device.claim(options) as hardware:
            policy = self._build(metadata)
            frames = (
                FrameStore(episodes, metadata, options.num_workers, hardware.device) if episodes[0].frames else None
            )
            train = WindowDataset(fitted, metadata, frames, hardware.device)
            parameters = sum(weight.numel() for weight in policy.parameters())
            metadata.training |= {"parameters": parameters, "steps": int(train.demonstrated.sum())}
            self.tell(
                f"Training {parameters:,} parameters on {len(train):,} steps, {sum(map(len, held)):,} held out "
                f"({hardware.device.type}, {str(hardware.precision).removeprefix('torch.')})"
            )
            trainer = Trainer(hardware.place(policy), train, options, recipe, hardware)
            judged = [episode for episode in held if episode.demonstrated.any()] or fitted
            fit(trainer, train, WindowDataset(judged, metadata, frames, hardware.device), self.best, self.last)
        return self.best if device.is_main() else None

    def _build(self, metadata: ModelMetadata) -> Policy:
        torch.manual_seed(self.options.seed)
        policy = checkpoint.build(metadata, fetch=not self.seeing and not self.options.resume)
        if self.parent and not self.options.resume:
            inherit_weights(policy, self.parent)
        if metadata.training["blind"]:
            if not isinstance(policy, ActionPredictor):
                raise ActpredError(f"pretraining is for the default policy, and {self.source} is not one")
            policy.disable_vision()
        return policy
