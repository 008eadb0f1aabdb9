"""Policies whose faults are written by hand, so that the true verdict is known."""

from pathlib import Path

import numpy as np
import pytest
from helpers import dot, write_episode

from actpred.config import DefaultConfig
from actpred.data.episodes import load_episodes
from actpred.evaluation.offline import evaluate
from actpred.evaluation.options import EvalOptions
from actpred.evaluation.scenes import Scenes
from actpred.metadata import ModelMetadata, Stats
from actpred.utils.console import cell

STEPS = 60


def sway(seed, steps=STEPS):
    clock, phases = np.arange(steps), np.random.default_rng(seed).uniform(0, 6, 2)
    return 0.5 + 0.2 * np.sin(clock / 7 + phases[0]) + 0.15 * np.sin(clock / 3.1 + phases[1])


def record(actions_for, states_for=None, shown=sway, episodes=4):
    for seed in range(episodes):
        folder = write_episode(Path(f"data/{seed}"), [dot(x, 0.5) for x in shown(seed)], actions_for(seed))
        if states_for:
            np.save(folder / "states.npy", states_for(seed))


class Scripted:
    """A back end that finds the dot and its brightness, and acts by `rule(place, light, last action, state)`."""

    def __init__(self, rule):
        episodes, self.rule = load_episodes(Path("data")), rule
        actions = np.concatenate([episode.actions for episode in episodes])
        states = None if episodes[0].states is None else Stats.of(episodes[0].states)
        shape = {"action_dim": actions.shape[1], "state_dim": len(states.mean) if states else 0}
        config = DefaultConfig(image_size=32, frame_len=1, action_chunk_size=1, **shape)
        names = [f"a{n}" for n in range(config.action_dim)]
        self.metadata = ModelMetadata("default", config, Stats.of(actions), names, ["main"], states)
        curves = [{"loss": 0, "validation": 0}] * 50
        self.metadata.training = {"used": {}, "steps": 5000, "best_epoch": 50, "curves": curves}

    def run(self, part, frame0=None, features=None, action_history=None, state=None):
        if part == "encode":
            red = frame0[0, ..., 0].mean(0)
            glow = (red - red.min()) ** 4 + 1e-9
            return np.array([[glow @ (np.arange(32) + 0.2) / 32 / glow.sum(), red.max()]])
        action = self.rule(*features[0, 0], action_history[0, -1], None if state is None else state[0])
        return np.float32(action).clip(self.metadata.actions.low, self.metadata.actions.high)[None, None]

    def close(self):
        pass


def verdict(rule, change=lambda metadata: None):
    change((backend := Scripted(rule)).metadata)
    result = evaluate(EvalOptions(model="m.onnx", data_dir="data"), backend=backend)[0]
    return {finding["name"]: finding["advice"] for finding in result["verdict"]}, result


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("actpred.evaluation.report.write", lambda *_: None)


def steering(seed):
    return 2 * sway(seed)[:, None] - 1


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda x, light, last, _: [2 * x - 1], set()),
        (
            lambda x, light, last, _: last + x / 1e5,
            {"ignores the camera", "no better than guessing", "does not set off"},
        ),
        (lambda x, light, last, _: [(2 * x - 1) * (light > 60)], {"fails in dim light"}),
    ],
)
def test_a_car_gets_its_due(rule, expected):
    record(steering)
    findings, result = verdict(rule)
    assert findings.keys() == expected and result["passed"] == (not expected)


def test_each_column_is_judged_and_parked_joints_are_not():
    noise = np.random.default_rng(0).normal
    record(lambda s: np.c_[steering(s), 90 + noise(0, 0.02, STEPS), noise(0, 0.02, STEPS), 0.2 + sway(s + 9) / 5])
    findings, result = verdict(lambda x, *_: [2 * x - 1, 90, 0, 0.3])
    assert not findings and [one["verdict"] for one in result["by_column"]] == ["good", "parked", "parked", "steady"]


def test_the_column_that_fails_is_named():
    record(lambda seed: np.c_[steering(seed), 100 * (sway(seed) > 0.6)])
    assert "does not follow a1." in verdict(lambda x, *_: [2 * x - 1, 0])[0]["no better than guessing"]


@pytest.mark.parametrize("unit", [1, np.pi / 180])
def test_an_arm_that_copies_its_state_fails_in_any_unit(unit):
    record(lambda seed: 180 * sway(seed)[:, None], lambda seed: unit * 180 * np.r_[0.5, sway(seed)[:-1]][:, None])
    findings, result = verdict(lambda x, light, last, state: state / unit)
    assert "ignores the camera" in findings and result["overall"]["free_running"] > 0.7 * result["overall"]["mean"]
    assert not verdict(lambda x, *_: [180 * x])[0]


def test_another_demonstrated_way_is_not_punished_but_their_average_is():
    record(lambda seed: (-1) ** seed * sway(0)[:, None], shown=lambda seed: sway(0) + seed / 2000)
    assert not verdict(lambda x, *_: [x])[0]
    assert "no better than guessing" in verdict(lambda x, *_: [x / 100])[0]


def test_too_little_data_and_narrow_limits_are_no_pass():
    record(steering)
    findings = verdict(lambda x, *_: [0.75 * (2 * x - 1)], lambda metadata: metadata.training.update(steps=400))[0]
    assert [*findings] == ["cannot tell"] and "2,600 more steps" in findings["cannot tell"]
    assert "held back by its limits" in verdict(lambda x, *_: [2 * x - 1], lambda m: m.actions.high.fill(0.2))[0]


@pytest.mark.parametrize(
    ("steps", "epochs", "passing"), [(400, 50, [0.9]), (5000, 2, [0.9, 0.75]), (5000, 50, [0.9, 0.75, 0.55])]
)
def test_the_less_a_model_has_learned_from_the_closer_it_must_follow(steps, epochs, passing):
    record(steering)

    def passes(gain):  # steering too gently by a share gives about that score
        learned = {"steps": steps, "best_epoch": epochs}
        return not verdict(lambda x, *_: [gain * (2 * x - 1)], lambda metadata: metadata.training.update(learned))[0]

    assert [gain for gain in (0.9, 0.75, 0.55, 0.3) if passes(gain)] == passing


@pytest.mark.parametrize("lag", [0, 6, -5])
@pytest.mark.parametrize("positions", [False, True])
def test_a_constant_lag_is_found(lag, positions):
    record(lambda seed: sway(seed, 110)[10 - lag :][:90], shown=lambda seed: sway(seed, 100)[10:])
    assert Scenes(load_episodes(Path("data"))).lag(np.array([True]), positions) == lag


def test_numbers_are_written_for_people():
    assert [cell(x) for x in (1560.4, 999.7, 0.25, 1e-7, 12000)] == ["1,560", "1,000", "0.25", "0", "12,000"]
