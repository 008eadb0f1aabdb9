"""One run of train or pretrain: from options and episodes to a model on disk."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from actpred.config import FitOptions, VlaConfig
from actpred.data.columns import measured_columns
from actpred.data.episodes import Episode, column_names, rate_of
from actpred.data.split import check_fit, held_out, split
from actpred.errors import ActpredError
from actpred.metadata import ModelMetadata, Stats
from actpred.model import ActionPredictor
from actpred.policies import checkpoint
from actpred.training import device
from actpred.training.batches import FrameStore, WindowDataset
from actpred.training.finetune import inherit
from actpred.training.loop import fit
from actpred.training.loss import Recipe
from actpred.training.settings import Settings
from actpred.training.trainer import Trainer
from actpred.utils.console import say
from actpred.utils.files import digest


class TrainingRun:
    """One run of train or pretrain."""

    def __init__(self, kind: type[FitOptions], given: dict[str, Any], prefix: str = ""):
        options = kind.pick(given)
        self.best = options.checkpoint_dir / f"{prefix}best_inference.pt"
        self.last = options.checkpoint_dir / f"{prefix}last.pt"
        if options.resume and not self.last.exists():
            raise ActpredError(f"--resume found no {self.last}; check --checkpoint-dir, or drop --resume")
        self.source = self.last if options.resume else options.init_from
        self.parent = checkpoint.load(self.source) if self.source else None
        self.earlier = self.parent.metadata if self.parent else None
        self.settings = Settings(kind, given, self.earlier, self.source)
        self.options, self.config = self.settings.options, self.settings.config

    def metadata(self, episodes: list[Episode]) -> ModelMetadata:
        """Settings that were not given come from the data."""
        first, earlier = episodes[0], self.earlier
        found = {"action_dim": first.actions.shape[1], "num_cameras": len(first.frames)}
        found["state_dim"] = 0 if first.states is None else first.states.shape[1]
        config = type(self.config).pick(found | self.settings.values)
        wanted = getattr(config, "num_cameras", 1)
        cameras = earlier.cameras if earlier and not earlier.training["blind"] else list(first.frames)[:wanted]
        if first.frames and len(cameras) < wanted:
            raise ActpredError(f"--num-cameras is {wanted} but {first.name} has {len(cameras)}")
        named = any(episode.columns for episode in episodes)
        metadata = ModelMetadata(
            policy=self.settings.policy,
            config=config,
            actions=Stats.of(first.actions),
            columns=earlier.columns if earlier and not named else column_names(episodes),
            cameras=cameras or ["main"],
            states=Stats.of(np.zeros((1, size))) if (size := getattr(config, "state_dim", 0)) else None,
            rate=rate_of(episode.timestamps for episode in episodes),
            column_kinds=next((episode.column_kinds for episode in episodes if episode.column_kinds), None),
            training={"options": self.options.to_dict(), "named": named, "blind": not first.frames},
        )
        remedy = f"--action-dim is {config.action_dim}; pass --action-dim {{width}}"
        if "action_dim" not in self.settings.values:
            remedy = f"{first.name} has {config.action_dim}; keep each robot's episodes in their own folder"
        check_fit(episodes, metadata, f"{self.source} has {config.action_dim}" if earlier else remedy)
        if isinstance(config, VlaConfig):
            from actpred.runtime.tokenizer import fetch_text

            metadata.text = earlier.text if earlier else fetch_text(config, {e.instruction or "" for e in episodes})
        return metadata

    def run(self, episodes: list[Episode], recipe: Recipe) -> Path | None:
        """Returns the best model, or None in the helper processes of torchrun."""
        options, metadata = self.options, self.metadata(episodes)
        gap = max(metadata.config.frame_len, metadata.config.history_len) + metadata.config.chunk
        fitted, used = split(episodes, options.val_split, gap, options.seed)
        metadata.actions = Stats.of(np.concatenate([episode.actions for episode in fitted]))
        changes = [abs(np.diff(episode.actions, axis=0)).max(0, initial=0) for episode in fitted]
        metadata.max_change = np.max(changes, 0).tolist()
        if metadata.states:
            metadata.state_columns = measured_columns(fitted)
            metadata.states = Stats.of(np.concatenate([episode.states for episode in fitted]))
        data = digest(*(f"{e.key} {e.start} {len(e)} {e.instruction}".encode() for e in episodes))
        metadata.training |= {"used": used, "data": data, "steps": sum(map(len, fitted))}
        if options.resume and self.earlier:
            if self.earlier.training["data"] != data:
                raise ActpredError(f"the data has changed since {self.last} was saved; use --init-from instead")
            metadata.training = self.earlier.training | metadata.training
        options.checkpoint_dir.mkdir(parents=True, exist_ok=True)

        with device.claim(options.device) as machine:
            torch.manual_seed(options.seed)
            policy = checkpoint.build(metadata, fetch=not self.earlier)
            if self.parent and not options.resume:
                inherit(policy, self.parent)
            frames = None
            if episodes[0].frames:
                frames = FrameStore(episodes, metadata, options.num_workers, machine.device)
            elif isinstance(policy, ActionPredictor):
                policy.disable_vision()
            else:
                raise ActpredError(f"pretraining is for the default policy, and {options.init_from} is not one")
            train, held = (
                WindowDataset(part, metadata, frames, machine.device) for part in (fitted, held_out(episodes, metadata))
            )
            metadata.training["parameters"] = parameters = sum(weight.numel() for weight in policy.parameters())
            if machine.rank == 0:
                where = f"{machine.device.type}, {str(machine.precision).removeprefix('torch.')}"
                say(f"Training {parameters:,} parameters on {len(train):,} steps, {len(held):,} held out ({where})")
            trainer = Trainer(policy.to(machine.device), train, options, recipe, machine)
            fit(trainer, train, held, self.best, self.last)
            return None if machine.rank else self.best
