"""Two of Gymnasium's classic tasks, with small frames and scripted teachers. Needs box2d and pygame."""

import os

import gymnasium as gym
import numpy as np
from gymnasium.envs.box2d import lunar_lander
from gymnasium.envs.classic_control import PendulumEnv

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")


class Pendulum(PendulumEnv):
    """Swing up and balance, from pixels alone."""

    columns, column_kinds = ["torque"], ["speed"]

    def _get_obs(self):
        return 0

    def render(self):
        self.screen_dim, self.last_u = 96, None  # the usual picture draws the last action
        return super().render()

    def teacher(self):
        """Pump energy until the top is in reach, then hold it there."""
        angle, speed = (self.state[0] + np.pi) % (2 * np.pi) - np.pi, self.state[1]
        lacking = 15 * (1 - np.cos(angle)) - speed**2 / 2
        torque = -6 * angle - 1.2 * speed if abs(angle) < 0.5 else 0.3 * lacking * speed
        return np.float32([np.clip(torque, -2, 2)])


class Lander(lunar_lander.LunarLander):
    """Land between the flags, from the picture and eight sensors."""

    columns, column_kinds = ["main", "side"], ["speed", "speed"]

    def step(self, action):
        self.sensed, *rest = super().step(action)
        return self.sensed, *rest

    def render(self):
        return np.ascontiguousarray(super().render()[::4, ::4])

    def teacher(self):
        return np.float32(lunar_lander.heuristic(self, self.sensed))


gym.register("Swing-v0", Pendulum, max_episode_steps=120)
gym.register("Lander-v0", Lander, max_episode_steps=260, kwargs={"continuous": True})
