import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import SMALL, action_for, dot, write_episode
from PIL import Image

from actpred.evaluation.rollout import wilson
from actpred.predict import ActionPredictorInference
from actpred.sim.environments import make, play, teacher_of
from actpred.train import train


def test_the_figures_match_a_plain_computation(pt, onnx_file, data, cli):
    result, exported = (json.loads(cli("eval", "--model", m, "--data-dir", data, "--json")) for m in (pt, onnx_file))
    predictor, errors = ActionPredictorInference(pt), {"one_step": [], "free_running": [], "repeat": []}
    for name in result["episodes"]:
        frames, actions = sorted((data / name / "images").iterdir()), np.load(data / name / "actions.npy")
        own, recorded = [np.zeros(3)] * 5, np.r_[np.zeros((5, 3)), actions]
        for t, action in enumerate(actions):
            window = [frames[max(0, t - back)] for back in (2, 1, 0)]
            own.append(predictor.predict(window, own[-5:]))
            errors["one_step"].append(predictor.predict(window, recorded[t : t + 5]) - action)
            errors["free_running"].append(own[-1] - action)
            errors["repeat"].append(recorded[t + 4].clip([18, -1, 7]) - action)
    assert result["steps"] == 180 and result["passed"]
    for way, gaps in errors.items():
        assert result["errors"][way] == pytest.approx(np.abs(gaps).mean(0), rel=1e-3)
        assert exported["errors"][way] == pytest.approx(result["errors"][way], rel=1e-3)


def test_noise_images_are_flagged_and_names_stay_text(tmp_path, cli):
    random = np.random.default_rng(0)
    for n in range(4):
        frames, actions = random.integers(256, size=(60, 16, 16, 3), dtype=np.uint8), random.normal(size=(60, 1))
        (write_episode(tmp_path / "data" / f"<b>{n}", frames, actions) / "columns.txt").write_text("<script>$^$")
    text = cli("train", "--epochs", 3, "--image-size", 16, "--attn-dim", 16)
    assert "ignores the camera" in text and "cannot tell" in text
    page = Path("checkpoints/report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page
    assert page.count('src="data:image/') == page.count("src=") >= 8


class Pointing(gym.Env):
    """Reward for naming the dot's place."""

    metadata = {"render_modes": ["rgb_array"]}
    action_space, observation_space = gym.spaces.Box(-200, 200, (3,)), gym.spaces.Discrete(1)

    def __init__(self, render_mode):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0.2, 0.8, 2)
        return 0, {}

    def step(self, action):
        reward = abs(action[0] - action_for(*self.place)[0]) < 20
        return self.reset()[0], reward, False, False, {}

    def render(self):
        return dot(*self.place)


def test_any_gymnasium_environment_can_be_played(onnx_file, cli, refused):
    gym.register("Pointing-v0", Pointing, max_episode_steps=10)
    result = json.loads(cli("eval", "--model", onnx_file, "--env", "Pointing-v0", "--episodes", 3, "--json"))
    assert result["rewards"] == [10, 10, 10] and result["reward_interval"] == [10, 10]
    assert Image.open(result["animation"]).n_frames == 30
    assert "18 action values" in refused("eval", "--model", onnx_file, "--env", "walker")
    assert "continuous" in refused("eval", "--model", onnx_file, "--env", "CartPole-v1")


def test_the_interval_is_wilsons():
    assert wilson(8, 10) == pytest.approx([0.4902, 0.9433], abs=1e-4)


@pytest.mark.parametrize(("name", "full"), [("walker", 1), ("colours", 1), ("catch", 10)])
def test_teachers_succeed_and_standing_still_does_not(name, full):
    env = make(name)
    assert [play(env, teacher_of(env), seed).reward for seed in range(4)] == [full] * 4
    assert play(env, lambda _: np.zeros(env.action_space.shape), 0).reward < full / 2


def test_episodes_that_trained_the_model_are_left_out(data, tmp_path, refused, cli):
    write_episode(tmp_path / "one" / "a", [dot(n / 40, 0.5) for n in range(40)], np.arange(40))
    best = train(data_dir="one", epochs=1, **SMALL)
    words = "eval", "--model", best, "--json", "--data-dir"
    assert [json.loads(cli(*words, "one", *more))["steps"] for more in ([], ["--all-episodes"])] == [6, 40]
    assert "3 columns" in refused(*words, data)


def test_fine_tuning_on_what_the_parent_learned_cannot_tell(data, pt, cli):
    held = json.loads(cli("eval", "--model", pt, "--data-dir", data, "--json", "--report", "a.html"))["episodes"]
    shutil.copytree(next(folder for folder in sorted(data.iterdir()) if folder.name not in held), "data/known")
    said = cli("train", "--init-from", pt, "--epochs", 1)
    assert "No step is held out" in said and " export " not in said
