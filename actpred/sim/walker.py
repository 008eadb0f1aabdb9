"""A bot4cj walker with a camera, as a Gymnasium environment with a scripted teacher.

The body moves only when legs on the ground push, so a policy must keep the gait going. The camera is
steady, so the gait's phase is only in the action history.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

from actpred.bot4cj.script import COLUMNS, DELAY, KINDS, STANDING
from actpred.errors import ActpredError

WIDTH, HEIGHT, HALF_VIEW = 96, 72, 0.8  # pixels, pixels, radians
STAND = np.where(np.arange(len(COLUMNS)) == DELAY, np.float32(50), STANDING)
SWING = np.array([-15, 0, 15, 30, 15, 0, -15, -30])  # a hip over one cycle, degrees
LIFT = np.array([25, 40, 35, 20, 0, 0, 0, 0])  # its knee
# Legs are right back, left back, left front, right front; diagonal pairs move together.
LEG_PHASE, IS_LEFT = np.array([0, 4, 0, 4]), np.array([False, True, True, False])
METRES_PER_DEGREE, RADIANS_PER_DEGREE, REACH = 0.04 / 15, 0.12 / 15, 0.35
ASKEW = 0.2  # radians; with several balls, all start in view
# After one step the robot's own turning gives the goal away. So while a teacher is recorded, several balls are
# shuffled during this many steps, and only the instruction says where to go next.
SHUFFLED = 20
HILLS = 7  # on the horizon, so that a turn shows even with no ball in view

COLOURS = {"red": (220, 40, 40), "green": (40, 170, 60), "blue": (40, 70, 220), "yellow": (235, 210, 40)}
CHINESE = {"red": "红", "green": "绿", "blue": "蓝", "yellow": "黄"}
WORDINGS = (
    "go to the {} ball",
    "walk to the {} one",
    "approach the {} target",
    "find the ball that is {}",
    "{} please",
    "head for the {} sphere and stop there",
    "can you reach the {} object?",
    "I want the {} thing",
)


def gait(step: int, turn: float) -> np.ndarray:
    """The trot at this step, from straight ahead (turn 0) to a left spin (1) or a right spin (-1)."""
    phase, action = (step + LEG_PHASE) % len(SWING), STAND.copy()
    action[0:8:2] += SWING[phase] * (1 - abs(turn) + np.where(IS_LEFT, -turn, turn))
    action[1:8:2] = LIFT[phase]
    return action


class Walker(gym.Env):
    """Reach the ball. With several `targets`, only the instruction says which; another ends the episode."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}
    columns, column_kinds = COLUMNS, KINDS
    shuffle = False

    def __init__(self, render_mode: str = "rgb_array", targets: int = 1):
        self.render_mode, self.targets = render_mode, targets
        self.observation_space = gym.spaces.Box(0, 255, (HEIGHT, WIDTH, 3), np.uint8)
        self.action_space = gym.spaces.Box(0, np.array([180] * 10 + [5000] * 8), dtype=np.float32)

    def _scatter(self, spread: float) -> np.ndarray:
        """Places for the balls as complex numbers, x ahead and y left."""
        bearings = self.np_random.uniform(-spread, spread) + 0.55 * (np.arange(self.targets) - self.targets // 2)
        return self.np_random.uniform(1.4, 2.1, self.targets) * np.exp(1j * bearings)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        """Stand in a new scene. `options` may hold an instruction."""
        super().reset(seed=seed)
        random = self.np_random
        self.pose, self.steps = STAND.copy(), 0
        self.floor = tuple(random.integers(110, 150) + random.integers(-10, 10, 3))
        self.hills = np.exp(1j * (np.arange(HILLS) + random.uniform(0, 0.6, HILLS)) * 2 * np.pi / HILLS)
        self.balls = self._scatter(np.pi if self.targets == 1 else ASKEW)
        self.colours = ["red"] if self.targets == 1 else random.permutation([*COLOURS])[: self.targets].tolist()
        self.goal = int(random.integers(self.targets))
        if self.targets == 1:
            return self.render(), {}
        instruction = str(random.choice(WORDINGS)).format(self.colours[self.goal])
        if wanted := (options or {}).get("instruction"):
            instruction = wanted
            named = [colour for colour in COLOURS if colour in wanted.lower().split() or CHINESE[colour] in wanted]
            if len(named) != 1:
                raise ActpredError(f"to be scored, the instruction must name one of {', '.join(COLOURS)}")
            if named[0] not in self.colours:
                self.colours[self.goal] = named[0]
            self.goal = self.colours.index(named[0])
        return self.render(), {"instruction": instruction}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict]:
        """Move the legs, and the body as far as they push it."""
        grounded = action[1:8:2] < 10
        push = np.clip(self.pose[0:8:2] - action[0:8:2], -30, 30) * grounded
        left, right = (push[side].sum() / max(1, grounded[side].sum()) for side in (IS_LEFT, ~IS_LEFT))
        turn = np.exp(-0.5j * (right - left) * RADIANS_PER_DEGREE)
        if self.shuffle and self.targets > 1 and self.steps < SHUFFLED and self.np_random.random() < 0.5:
            self.balls = self.np_random.permutation(self._scatter(ASKEW))
        self.balls, self.hills = self.balls * turn - 0.5 * (left + right) * METRES_PER_DEGREE, self.hills * turn
        self.pose, self.steps = np.array(action), self.steps + 1
        touched = np.abs(self.balls) < REACH
        success = bool(touched[self.goal])
        return self.render(), float(success), bool(touched.any()), False, {"is_success": success}

    def render(self) -> Any:
        """The camera's picture."""
        image = Image.new("RGB", (2 * WIDTH, 2 * HEIGHT), (190, 205, 220))  # drawn large for smooth edges
        draw = ImageDraw.Draw(image)
        for x in WIDTH * (1 - np.angle(self.hills) / HALF_VIEW):
            draw.polygon([(x - 45, HEIGHT * 0.8), (x, HEIGHT * 0.55), (x + 45, HEIGHT * 0.8)], (165, 180, 195))
        draw.rectangle((0, HEIGHT * 0.8, 2 * WIDTH, 2 * HEIGHT), self.floor)
        for index in np.argsort(-np.abs(self.balls)):
            bearing, radius = np.angle(self.balls[index]), 20 / max(abs(self.balls[index]), 0.2)
            x, y = WIDTH * (1 - bearing / HALF_VIEW), HEIGHT * 0.8 + 0.6 * radius
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), COLOURS[self.colours[index]])
        return np.array(image.reduce(2))

    def teacher(self) -> np.ndarray:
        """Uses only what the camera shows: spin left until the ball is in view, then steer at it."""
        bearing = float(np.angle(self.balls[self.goal]))
        return gait(self.steps, float(np.clip(1.5 * bearing, -1, 1)) if abs(bearing) < HALF_VIEW else 1.0)
