"""Gymnasium's CarRacing as a hobby car would meet it, with a scripted teacher. Needs box2d and pygame."""

import os

import gymnasium as gym
import numpy as np

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")

SUBSTEPS, ZOOM_STEPS = 3, 45  # of the simulator's 50 a second: per command, and of its opening zoom
ROWS = 84  # of 96; the dashboard below them would give the last action away
STEER_AT, BRAKE_FOR = 4, 9  # tiles ahead
FAST, SLOW = 62, 30


class Racing(gym.Env):
    """The action is (steer, pedal), each from -1 to 1. A lap of a random track earns about 900."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50 / SUBSTEPS}
    columns, column_kinds = ["steer", "pedal"], ["speed", "speed"]
    action_space = gym.spaces.Box(-1, 1, (2,))
    observation_space = gym.spaces.Discrete(1)

    def __init__(self, render_mode="rgb_array"):
        self.render_mode, self.game = render_mode, gym.make("CarRacing-v3").unwrapped
        # The game draws after every substep, which would take most of the time.
        self.draw, self.game._render = self.game._render, lambda mode: None

    def reset(self, *, seed=None, options=None):
        self.game.reset(seed=seed)
        for _ in range(ZOOM_STEPS):
            self.game.step(np.zeros(3))
        self.tiles, self.hand = np.array([complex(x, y) for _, _, x, y in self.game.track]), np.zeros(2)
        return 0, {}

    def step(self, action):
        self.hand = np.array(action)
        controls = np.array([action[0], max(0, action[1]), max(0, -action[1])])
        outcomes = []
        while len(outcomes) < SUBSTEPS and not any(over for _, over in outcomes):
            outcomes.append(self.game.step(controls)[1:3])
        return 0, sum(reward for reward, _ in outcomes), outcomes[-1][1], False, {}

    def render(self):
        return self.draw("state_pixels")[:ROWS]

    def teacher(self):
        """Pure pursuit that slows for bends. The hand moves half of the way to its aim in each step."""
        body = self.game.car.hull
        around = (self.tiles - complex(*body.position)) / (1j * np.exp(1j * body.angle))  # x ahead, y left
        near, far = np.angle(around.take(abs(around).argmin() + np.array([STEER_AT, BRAKE_FOR]), mode="wrap"))
        too_slow = np.interp(abs(far), [0, 0.6], [FAST, SLOW]) - body.linearVelocity.length
        return np.float32((self.hand + [np.clip(-0.8 * near, -1, 1), np.clip(too_slow / 25, -0.6, 0.5)]) / 2)


gym.register("Racing-v0", Racing, max_episode_steps=330)
