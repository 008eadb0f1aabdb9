"""Trains LeRobot's ACT or Diffusion Policy for a given time, and scores it. Run this with LeRobot's own Python.

Sizes, optimiser and batch are LeRobot's defaults. These changes favour it in so short a run: no warm-up, bfloat16,
frames held in memory, and chunks of 16 as the papers used for PushT. Diffusion takes 10 DDIM steps, so that it can be
scored on a CPU.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pusht  # noqa: F401  (it registers its environments)
import racing  # noqa: F401
import torch
import torchvision
from huggingface_hub import hf_hub_download
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.modeling_act import ACTConfig, ACTPolicy
from lerobot.policies.diffusion.modeling_diffusion import DiffusionConfig, DiffusionPolicy
from safetensors.torch import load_file

from actpred.data.episodes import load_episodes
from actpred.images import decode
from actpred.sim.environments import make

BATCH, CHUNK = 8, 16
IMAGE, STATE = "observation.images.main", "observation.state"
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def imagenet_resnet18(weights, **options):
    """torchvision's network with timm's ImageNet weights, which the rest of the project uses too."""
    network = torchvision.models.resnet.resnet18(**options)
    network.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return network


class Peer:
    def __init__(self, kind, data_dir, executed):
        episodes = load_episodes(data_dir)
        self.frames = np.array([decode(path) for episode in episodes for path in episode.frames["main"]])
        self.actions = np.concatenate([episode.actions for episode in episodes])
        self.states = np.concatenate([np.zeros((len(e), 1)) if e.states is None else e.states for e in episodes])
        lengths = np.array([len(episode) for episode in episodes])
        self.first, self.last = (lengths.cumsum() - lengths).repeat(lengths), lengths.cumsum().repeat(lengths) - 1
        self.diffusion, self.scales = kind == "diffusion", {}
        for name, x in {"action": self.actions, STATE: self.states}.items():
            by_range = (x.max(0) + x.min(0)) / 2, np.ptp(x, 0) / 2 + 1e-8
            self.scales[name] = by_range if self.diffusion else (x.mean(0), x.std(0) + 1e-8)

        shapes = {IMAGE: (FeatureType.VISUAL, (3, *self.frames.shape[1:3]))}
        shapes[STATE] = FeatureType.STATE, self.states.shape[1:]
        how = {"input_features": {name: PolicyFeature(*shape) for name, shape in shapes.items()}, "device": "cpu"}
        how["output_features"] = {"action": PolicyFeature(FeatureType.ACTION, self.actions.shape[1:])}
        if self.diffusion:
            how |= {"horizon": CHUNK, "noise_scheduler_type": "DDIM", "num_inference_steps": 10}
            self.policy = DiffusionPolicy(DiffusionConfig(n_action_steps=executed, **how))
        else:
            self.policy = ACTPolicy(ACTConfig(chunk_size=CHUNK, n_action_steps=executed, **how))

    def scaled(self, name, values):
        centre, unit = self.scales[name]
        return torch.from_numpy(np.float32((values - centre) / unit))

    def observe(self, frames, states):
        pixels = (torch.from_numpy(frames) / 255 - MEAN) / STD
        return {IMAGE: pixels.movedim(-1, -3), STATE: self.scaled(STATE, states)}

    def train(self, seconds):
        """Returns the number of samples that it learned from."""
        preset, random = self.policy.config.get_optimizer_preset(), np.random.default_rng(0)
        optimizer, ends, samples = preset.build(self.policy.get_optim_params()), time.monotonic() + seconds, 0
        for group in optimizer.param_groups:
            group["fused"] = True
        while time.monotonic() < ends:
            now = random.integers(len(self.actions), size=(BATCH, 1))
            seen = np.maximum(now + [-1, 0], self.first[now]) if self.diffusion else now[:, 0]
            planned = now + np.arange(CHUNK) - self.diffusion
            inside = planned.clip(self.first[now], self.last[now])
            batch = self.observe(self.frames[seen], self.states[seen])
            batch["action"] = self.scaled("action", self.actions[inside])
            with autocast():
                loss = self.policy(batch | {"action_is_pad": torch.from_numpy(inside != planned)})[0]
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.policy.parameters(), preset.grad_clip_norm)
            optimizer.step()
            optimizer.zero_grad()
            samples += BATCH
        return samples

    def score(self, name, seeds):
        """The mean reward. All scenes are played at once, as a batch."""
        envs, rewards, over = [make(name) for _ in seeds], np.zeros(len(seeds)), np.zeros(len(seeds), bool)
        states = [env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)]
        frames = np.array([env.render() for env in envs])
        self.policy.eval().reset()
        with autocast():  # one context, so that the weights are converted once
            while not over.all():
                chosen = self.policy.select_action(self.observe(frames, np.reshape(states, (len(envs), -1))))
                actions = self.scales["action"][0] + self.scales["action"][1] * chosen.float().numpy()
                for n in np.flatnonzero(~over):
                    space = envs[n].action_space
                    states[n], reward, ended, cut_off, _ = envs[n].step(actions[n].clip(space.low, space.high))
                    frames[n], rewards[n], over[n] = envs[n].render(), rewards[n] + reward, ended or cut_off
        return rewards.mean()


def autocast():
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", choices=["act", "diffusion"])
    parser.add_argument("env")
    parser.add_argument("data_dir", type=Path)
    for flag in "--seconds", "--executed", "--first-scene", "--trials":
        parser.add_argument(flag, type=int, required=True)
    options, torchvision.models.resnet18 = parser.parse_args(), imagenet_resnet18
    torch.manual_seed(0)
    peer = Peer(options.policy, options.data_dir, options.executed)
    samples = peer.train(options.seconds)
    reward = peer.score(options.env, range(options.first_scene, options.first_scene + options.trials))
    print(f"LeRobot's {options.policy} | {options.seconds} s | {samples:,} samples | reward {reward:.3g}")
