"""PushT (Chi et al., 2023): push a T onto its outline, as people showed. Needs gym-pusht and pymunk<7."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")

RATE = 10
SHOULDER, LINK = 256 - 150j, 420  # a two-link arm that reaches the whole table


def to_joints(places):
    """(..., 2) places on the table as the arm's shoulder and elbow angles in degrees."""
    reach = np.asarray(places) @ [1, 1j] - SHOULDER
    bend = np.arccos(abs(reach) / (2 * LINK))
    return np.degrees(np.stack([np.angle(reach) - bend, 2 * bend], -1))


def from_joints(joints):
    """The inverse of `to_joints`, for one pose."""
    hand = SHOULDER + LINK * np.exp(1j * np.radians(np.cumsum(joints))).sum()
    return np.array([hand.real, hand.imag])


class PushT(gym.Env):
    """The state is the pusher's place and the action its goal, or with `joints` an arm's angles for those.

    An episode's rewards add up to the published score: the best overlap that it reached, over 0.95 and at most 1.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": RATE}
    action_space = observation_space = gym.spaces.Box(-512, 512, (2,))

    def __init__(self, render_mode="rgb_array", joints=False):
        from gym_pusht.envs.pusht import PushTEnv

        self.render_mode, self.game = render_mode, PushTEnv(obs_type="pixels_agent_pos")
        self.encode, self.decode = (to_joints, from_joints) if joints else (np.asarray, np.asarray)

    def reset(self, *, seed=None, options=None):
        draw = np.random.RandomState(seed)  # these draws, in this order, give the paper's scenes
        pusher, block, angle = draw.randint(50, 450, 2), draw.randint(100, 400, 2), (2 * draw.randn() - 1) * np.pi
        self.seen, self.best = self.game.reset(options={"reset_to_state": [*pusher, *block, angle]})[0], 0.0
        return self.encode(self.seen["agent_pos"]), {}

    def step(self, action):
        self.seen, overlap, won, _, _ = self.game.step(self.decode(np.float64(action)))
        gain, self.best = max(0, overlap - self.best), max(overlap, self.best)
        return self.encode(self.seen["agent_pos"]), gain, won, False, {"is_success": won}

    def render(self):
        return self.seen["pixels"]

    def draw(self, pose):
        """The frame for (pusher x, y, block x, y, angle)."""
        game = self.game
        game.block.angle = pose[4]  # first, as it turns the block about another point than its position
        game.agent.position, game.block.position = tuple(pose[:2]), tuple(pose[2:4])
        game.space.reindex_shapes_for_body(game.agent)
        game.space.reindex_shapes_for_body(game.block)
        return game.get_obs()["pixels"]


def write_demonstrations(source: Path, data_dir: Path, joints: bool) -> None:
    """Episodes from an .npz of the paper's arrays `state`, `action` and `episode_ends`. Frames are drawn again."""
    arrays, env = dict(np.load(source)), PushT(joints=joints)
    env.reset(seed=0)
    for number, rows in enumerate(np.split(np.arange(len(arrays["action"])), arrays["episode_ends"][:-1]), 1):
        (images := data_dir / f"episode_{number:03d}" / "images").mkdir(parents=True)
        for step, pose in enumerate(arrays["state"][rows].tolist()):
            Image.fromarray(env.draw(pose)).save(images / f"{step:04d}.png", compress_level=1)
        columns = {"actions": env.encode(arrays["action"][rows]), "states": env.encode(arrays["state"][rows, :2])}
        for name, values in (columns | {"timestamps": np.arange(len(rows)) / RATE}).items():
            np.save(images.parent / f"{name}.npy", values)


gym.register("PushT-v0", PushT, max_episode_steps=300)
gym.register("PushTJoints-v0", PushT, max_episode_steps=300, kwargs={"joints": True})
