"""The train command: from options and episodes to a model on disk."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from actpred import checkpoint, hardware
from actpred.batches import Frames, Steps
from actpred.card import Card, Stats
from actpred.config import FitOptions, TrainOptions, VlaConfig
from actpred.episodes import Episode, column_names, digest, load_episodes, rate_of
from actpred.errors import ActpredError, say
from actpred.finetune import inherit
from actpred.learner import Learner
from actpred.loop import fit
from actpred.model import ActionPredictor
from actpred.objective import Recipe
from actpred.settings import Settings
from actpred.split import check_fit, held_out, split


class Job:
    """One run of train or pretrain."""

    def __init__(self, kind: type[FitOptions], given: dict[str, Any], prefix: str = ""):
        options = kind.pick(given)
        self.best = options.checkpoint_dir / f"{prefix}best_inference.pt"
        self.last = options.checkpoint_dir / f"{prefix}last.pt"
        if options.resume and not self.last.exists():
            raise ActpredError(f"--resume found no {self.last}; check --checkpoint-dir, or drop --resume")
        self.source = self.last if options.resume else options.init_from
        self.parent = checkpoint.load(self.source) if self.source else None
        self.earlier = self.parent.card if self.parent else None
        self.settings = Settings(kind, given, self.earlier, self.source)
        self.options, self.config = self.settings.options, self.settings.config

    def card(self, episodes: list[Episode]) -> Card:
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
        card = Card(
            policy=self.settings.policy,
            config=config,
            actions=Stats.of(first.actions),
            columns=earlier.columns if earlier and not named else column_names(episodes),
            cameras=cameras or ["main"],
            states=Stats.of(np.zeros((1, size))) if (size := getattr(config, "state_dim", 0)) else None,
            rate=rate_of(episode.timestamps for episode in episodes),
            training={"options": self.options.to_dict(), "named": named, "blind": not first.frames},
        )
        remedy = f"--action-dim is {config.action_dim}; pass --action-dim {{width}}"
        if "action_dim" not in self.settings.values:
            remedy = f"{first.name} has {config.action_dim}; keep each robot's episodes in their own folder"
        check_fit(episodes, card, f"{self.source} has {config.action_dim}" if earlier else remedy)
        if isinstance(config, VlaConfig):
            from actpred.text import fetch_text

            card.text = earlier.text if earlier else fetch_text(config, {e.instruction or "" for e in episodes})
        return card

    def run(self, episodes: list[Episode], recipe: Recipe) -> Path | None:
        """Returns the best model, or None in the helper processes of torchrun."""
        options, card = self.options, self.card(episodes)
        gap = max(card.config.frame_len, card.config.history_len) + card.config.chunk
        fitted, used = split(episodes, options.val_split, gap, options.seed)
        card.actions = Stats.of(np.concatenate([episode.actions for episode in fitted]))
        if card.states:
            card.states = Stats.of(np.concatenate([episode.states for episode in fitted]))
        data = digest(*(f"{e.key} {e.start} {len(e)} {e.instruction}".encode() for e in episodes))
        card.training |= {"used": used, "data": data, "steps": sum(map(len, fitted))}
        if options.resume and self.earlier:
            if self.earlier.training["data"] != data:
                raise ActpredError(f"the data has changed since {self.last} was saved; use --init-from instead")
            card.training = self.earlier.training | card.training
        options.checkpoint_dir.mkdir(parents=True, exist_ok=True)

        with hardware.claim(options.device) as machine:
            torch.manual_seed(options.seed)
            policy = checkpoint.build(card, fetch=not self.earlier)
            if self.parent and not options.resume:
                inherit(policy, self.parent)
            frames = None
            if episodes[0].frames:
                frames = Frames(episodes, card, options.num_workers, machine.device)
            elif isinstance(policy, ActionPredictor):
                policy.blindfold()
            else:
                raise ActpredError(f"pretraining is for the default policy, and {options.init_from} is not one")
            train, held = (Steps(part, card, frames, machine.device) for part in (fitted, held_out(episodes, card)))
            card.training["parameters"] = parameters = sum(weight.numel() for weight in policy.parameters())
            if machine.rank == 0:
                where = f"{machine.device.type}, {str(machine.precision).removeprefix('torch.')}"
                say(f"Training {parameters:,} parameters on {len(train):,} steps, {len(held):,} held out ({where})")
            learner = Learner(policy.to(machine.device), train, options, recipe, machine)
            fit(learner, train, held, self.best, self.last)
            return None if machine.rank else self.best


def train(recipe: Recipe | None = None, **given: Any) -> Path | None:
    """Train with the options of the command line, as keywords, and return the best model's path."""
    job = Job(TrainOptions, given)
    assert isinstance(job.options, TrainOptions)
    return job.run(load_episodes(job.options.data_dir), recipe or Recipe())
