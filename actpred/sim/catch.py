"""A task in which one frame is not enough: a slow paddle must set off for where the ball will land."""

from typing import Any

import gymnasium as gym
import numpy as np

SIDE, FALL, BALLS = 64, 12, 10  # pixels, steps per ball, balls per episode
SPEED, HALF_PADDLE = 0.04, 0.06  # of the picture's width


class Catch(gym.Env):
    """The action is the paddle's speed, -1 to 1. Each catch earns 1."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    columns, column_kinds = ["speed"], ["speed"]

    def __init__(self, render_mode: str = "rgb_array"):
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def _throw(self) -> None:
        self.origin, self.landing = self.np_random.uniform(0.08, 0.92, 2)
        self.paddle = 0.5

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        """Start with the first ball."""
        super().reset(seed=seed)
        self.steps = 0
        self._throw()
        return self.render(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict]:
        """Move the paddle and let the ball fall."""
        self.paddle += SPEED * float(np.clip(action[0], -1, 1))
        self.steps += 1
        caught = False
        if self.steps % FALL == 0:
            caught = abs(self.paddle - self.landing) < HALF_PADDLE
            self._throw()
        return self.render(), float(caught), self.steps == FALL * BALLS, False, {}

    def render(self) -> Any:
        """The camera's picture."""
        y, x = (np.mgrid[:SIDE, :SIDE] + 0.5) / SIDE
        fallen = self.steps % FALL / FALL
        away = np.hypot(x - self.origin - fallen * (self.landing - self.origin), y - 0.08 - 0.84 * fallen)
        ball = np.clip((0.05 - away) * SIDE, 0, 1)
        paddle = np.clip((HALF_PADDLE - abs(x - self.paddle)) * SIDE, 0, 1) * (y > 0.92)
        return (30 + ball[..., None] * (220, 120, 0) + paddle[..., None] * (0, 100, 220)).astype(np.uint8)

    def teacher(self) -> np.ndarray:
        """Waits one frame, because no camera shows a direction sooner."""
        speed = (self.landing - self.paddle) / SPEED / 2 if self.steps % FALL else 0
        return np.clip([speed], -1, 1).astype(np.float32)
