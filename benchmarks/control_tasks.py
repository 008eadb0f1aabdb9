"""Five of Gymnasium's classic tasks, with small frames and scripted teachers. Needs box2d and pygame."""

import os

import gymnasium as gym
import numpy as np
from gymnasium.envs.box2d import lunar_lander
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, Continuous_MountainCarEnv, PendulumEnv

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


class MountainCar(Continuous_MountainCarEnv):
    """Rock out of the valley, from pixels alone. Each step costs a point."""

    columns, column_kinds = ["push"], ["speed"]

    def reset(self, *, seed=None, options=None):
        return 0, super().reset(seed=seed, options={"low": -0.9, "high": -0.1})[1]

    def step(self, action):
        arrived = any(Continuous_MountainCarEnv.step(self, action)[2] for _ in range(2))
        return 0, -1.0, arrived, False, {}

    def render(self):
        return np.ascontiguousarray(super().render()[::4, ::4])

    def teacher(self):
        """Push the way that the car rolls, or is about to."""
        place, speed = self.state
        return np.float32([np.clip(100 * speed - np.cos(3 * place), -1, 1)])


class Acrobot(AcrobotEnv):
    """Swing the tip above the line with a motor at the elbow, from the picture and the joints' sensors."""

    columns, column_kinds = ["torque"], ["speed"]
    SCREEN_DIM = 96

    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        self.action_space = gym.spaces.Box(-1, 1, (1,))

    def step(self, action):
        self.AVAIL_TORQUE = [float(action[0])]
        return super().step(0)

    def teacher(self):
        """Kick against the swing of the upper link."""
        return np.float32([np.tanh(2 * self.state[3] - 4 * self.state[2])])


class CartPole(CartPoleEnv):
    """Balance a pole through random knocks, with any force up to the usual one, from pixels alone."""

    columns, column_kinds = ["force"], ["speed"]

    def __init__(self, render_mode=None):
        super().__init__(render_mode=render_mode)
        self.action_space, self.tau, self.theta_threshold_radians = gym.spaces.Box(-1, 1, (1,)), 0.05, 0.6
        self.length, self.metadata = 1.0, self.metadata | {"render_fps": 20}

    def reset(self, *, seed=None, options=None):
        return 0, super().reset(seed=seed, options={"low": -0.2, "high": 0.2})[1]

    def step(self, action):
        space, self.action_space, self.force_mag = self.action_space, gym.spaces.Discrete(2), 10 * float(action[0])
        self.state[3] += self.np_random.normal(0, 0.05)
        rest, self.action_space = super().step(1)[1:], space
        return 0, *rest

    def render(self):
        return np.ascontiguousarray(super().render()[40:340:3, ::4])

    def teacher(self):
        return np.float32([np.clip(self.state @ [0.1, 0.2, 3.5, 1.3], -1, 1)])


gym.register("Valley-v0", MountainCar, max_episode_steps=150)
gym.register("Elbow-v0", Acrobot, max_episode_steps=250)
gym.register("Pole-v0", CartPole, max_episode_steps=150)
gym.register("Swing-v0", Pendulum, max_episode_steps=120)
gym.register("Lander-v0", Lander, max_episode_steps=260, kwargs={"continuous": True})
