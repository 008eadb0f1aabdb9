"""Gymnasium environments, built in or not: making them, playing them, recording their teachers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from actpred.dataset import DataRecorder
from actpred.errors import ActpredError, first_line

BUILT_IN = {"walker": "actpred/Walker-v0", "colours": "actpred/Colours-v0", "catch": "actpred/Catch-v0"}
MAX_STEPS = 10_000  # for an environment that never ends an episode

gym.register(BUILT_IN["walker"], "actpred.sim.walker:Walker", max_episode_steps=150)
gym.register(BUILT_IN["colours"], "actpred.sim.walker:Walker", max_episode_steps=150, kwargs={"targets": 3})
gym.register(BUILT_IN["catch"], "actpred.sim.catch:Catch")


@dataclass
class Rollout:
    """One episode, as far as it has got."""

    frame: np.ndarray
    observation: Any
    instruction: str | None
    steps: int = 0
    reward: float = 0.0
    success: bool | None = None
    actions: list[np.ndarray] = field(default_factory=list)


def make(name: str) -> Any:
    """A built-in environment, or any of Gymnasium's with continuous actions."""
    try:
        env = gym.make(BUILT_IN.get(name, name), render_mode="rgb_array", disable_env_checker=True)
    except (gym.error.Error, ImportError, TypeError, ValueError) as error:
        raise ActpredError(f"--env {name}: {first_line(error)} (built in: {', '.join(BUILT_IN)})") from None
    if not isinstance(env.action_space, gym.spaces.Box):
        raise ActpredError(f"--env {name} takes {env.action_space} actions; actpred needs continuous ones")
    return env


def play(env: Any, act: Callable[[Rollout], np.ndarray], seed: int, instruction: str | None = None) -> Rollout:
    """One episode in which `act` chooses each action."""
    observation, info = env.reset(seed=seed, options={"instruction": instruction} if instruction else None)
    rollout = Rollout(env.render(), observation, instruction or info.get("instruction"))
    space, over = env.action_space, False
    while not over and rollout.steps < MAX_STEPS:
        action = np.clip(act(rollout).reshape(space.shape), space.low, space.high).astype(space.dtype)
        rollout.observation, reward, ended, cut_off, info = env.step(action)
        rollout.frame, over = env.render(), ended or cut_off
        rollout.steps, rollout.reward = rollout.steps + 1, rollout.reward + float(reward)
        rollout.success = info.get("is_success", info.get("success"))
        rollout.actions.append(action)
    return rollout


def teacher_of(env: Any) -> Callable[[Rollout], np.ndarray]:
    """A built-in environment's scripted teacher, for `play`."""
    return lambda _: env.unwrapped.teacher()


def record_teacher(name: str, data_dir: Path, seeds: Iterable[int]) -> None:
    """Record one episode of the teacher for each seed."""
    env = make(name)
    env.unwrapped.shuffle = True
    recorder = DataRecorder(data_dir, columns=env.unwrapped.columns, kinds=env.unwrapped.column_kinds)

    def act(rollout: Rollout) -> np.ndarray:
        action, recorder.instruction = env.unwrapped.teacher(), rollout.instruction
        state = rollout.observation if np.ndim(rollout.observation) == 1 else None
        recorder.record(rollout.frame, action, state, rollout.steps / env.metadata["render_fps"])
        return action

    for seed in seeds:
        play(env, act, seed)
        recorder.flush()
