"""What trained policies do, on tasks whose right answers are known."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, dot, write_episode

from actpred.data.episodes import load_episodes
from actpred.dataset import DataRecorder
from actpred.export import export
from actpred.predict import ActionPredictorInference
from actpred.train import train
from actpred.training.choices import choose

BEAT = [10, 20, 10, 30, 20, 30]  # each value has two successors, so the history's order matters


def wander(seed, steps=60):
    """A dot that jumps left or right at random. The action is that direction, and the next value of a beat."""
    random, places = np.random.default_rng(seed), [0.5]
    for _ in range(steps):
        places.append(
            places[-1] + 0.1 * (random.choice([-1, 1]) if abs(places[-1] - 0.5) < 0.25 else np.sign(0.5 - places[-1]))
        )
    directions = np.r_[0, np.sign(np.diff(places))][:steps]
    return [dot(x, 0.5) for x in places[:steps]], np.c_[directions, np.resize(BEAT, steps)]


@pytest.mark.parametrize("flags", [SMALL, {"policy": "act", "preset": "tiny", "history_len": 5, "image_size": 32}])
def test_it_learns_motion_from_the_frames_and_a_beat_from_the_history(flags):
    for seed in range(12):
        write_episode(Path(f"data/{seed}"), *wander(seed))
    predictor = ActionPredictorInference(train(epochs=12, batch_size=32, action_chunk_size=1, **flags))
    frames, wanted = wander(99, 30)
    errors = abs(
        [predictor.predict(frames[t - predictor.frame_len + 1 : t + 1], wanted[t - 5 : t]) for t in range(5, 30)]
        - wanted[5:]
    )
    assert errors[:, 0].max() < 0.6 and errors[:, 1].mean() < 2.5


def road(seed, steps=80, wait=0):
    """A driver who waits, then steers at a swaying dot with the throttle on."""
    clock = np.maximum(0, np.arange(steps + wait) - wait)
    places = 0.5 + 0.3 * np.sin(clock / (4 + seed % 3) + seed)
    driving = np.arange(steps + wait)[:, None] >= wait
    return [dot(x, 0.5) for x in places], np.c_[2 * places - 1, 0.5 - 0.2 * abs(2 * places - 1)] * driving


def write_road(folder, frames, actions, columns=("steer", "throttle")):
    (write_episode(folder, frames, actions) / "columns.txt").write_text("\n".join(columns))
    np.save(folder / "timestamps.npy", np.arange(len(actions)) / 20)


def follow(model, change=lambda frame: frame):
    predictor, (frames, wanted) = ActionPredictorInference(model), road(99)
    return np.array([predictor.step(change(frame)) for frame in frames]), wanted


@pytest.fixture(scope="module")
def car(tmp_path_factory):
    """Trained on recordings that begin with a wait, two of them with a corrupt reading."""
    folder = tmp_path_factory.mktemp("car")
    for seed in range(10):
        frames, actions = road(seed, wait=30)
        actions[70, 0] = 65535 if seed in (2, 5) else actions[70, 0]
        write_road(folder / "data" / str(seed), frames, actions)
    return train(data_dir=folder / "data", checkpoint_dir=folder, epochs=12, batch_size=32, **SMALL)


def test_it_sets_off_and_is_not_misled_by_a_glitch(car):
    ours, wanted = follow(car)
    assert ours[0, 1] > 0.3 and abs(ours).max() <= 0.6 and abs(ours - wanted)[:, 0].mean() < 0.07


@pytest.mark.parametrize("change", [lambda frame: np.uint8(0.45 * frame), lambda frame: np.roll(frame, 1, 0)])
def test_it_steers_on_another_day(car, change):
    ours, wanted = follow(car, change)
    assert abs(ours - wanted)[:, 0].mean() < 0.1


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_fine_tuning_on_gentle_turns_keeps_the_sharp_ones(car, order, cli):
    for seed in range(20, 26):
        frames, actions = road(seed)
        gentle = np.flatnonzero(abs(actions[:, 0]) < 0.3)
        names = np.array(["steer", "throttle"])[order]
        write_road(Path(f"data/{seed}"), [frames[i] for i in gentle], actions[gentle][:, order], names)
    child = train(init_from=car, epochs=1)
    ours, wanted = follow(child)
    assert abs(ours[:, 0]).max() > 0.5 and abs(ours - wanted)[:, 0].mean() < 0.1
    before, after = (ActionPredictorInference(model).metadata.training["used"] for model in (car, child))
    assert before.items() < after.items()


def test_other_columns_cannot_be_fine_tuned_on(car, refused):
    write_road(Path("data/a"), *road(0), columns=["left", "right"])
    assert "columns" in refused("train", "--init-from", car)


def test_only_the_persons_steps_are_learned(refused):
    for seed in range(3):
        frames, actions = road(seed)
        by_policy = np.arange(80) % 40 < 30
        write_road(folder := Path(f"data/{seed}"), frames, np.where(by_policy[:, None], 0.9, actions))
        np.save(folder / "by_policy.npy", by_policy)
    assert ActionPredictorInference(train(epochs=1, **SMALL)).metadata.actions.high.max() < 0.61
    for folder in Path("data").iterdir():
        np.save(folder / "by_policy.npy", np.ones(80))
    assert "a policy drove every step" in refused("train")


def reach(seed, steps=30):
    """An arm, in degrees, that closes in on a goal. One camera shows each joint's."""
    goal, pose = np.random.default_rng(seed).uniform(0.2, 0.8, 2), np.random.default_rng(seed + 999).uniform(0, 100, 2)
    poses = 100 * goal + (pose - 100 * goal) * 0.9 ** np.arange(steps + 1)[:, None]
    return {"main": dot(goal[0], 0.5), "wrist": dot(0.5, goal[1])}, poses


def test_an_arm_uses_its_state_and_both_cameras_in_every_export(capsys, refused):
    for seed in range(40):
        frames, poses = reach(seed)
        with DataRecorder("data") as recorder:
            for step in range(len(poses) - 1):
                recorder.record(frames, poses[step + 1], poses[step], step / 5)
    best = train(epochs=8, batch_size=32, **SMALL)
    assert re.search("a scene that waits.*--action-head offset, because", capsys.readouterr().err, re.DOTALL)
    export(model=best, target="hailo10h", data_dir="data", output="bundle")
    export(model=best, output="arm.onnx")
    ends, (frames, poses) = [], reach(77)
    for model in best, "arm.onnx", "bundle":
        predictor, pose = ActionPredictorInference(model), poses[0]
        for _ in range(30):
            pose = predictor.step(frames, pose)
        ends.append(pose)
    assert abs(ends[0] - poses[-1]).max() < 8 and np.ptp(ends, axis=0).max() < 0.05
    assert "--state" in refused("--model", "arm.onnx", "--images", *[next(Path("data").rglob("*.jpg"))] * 6)


def test_an_arm_that_follows_a_moving_thing_keeps_its_frames_and_reacts_soon():
    for seed in range(3):
        poses = reach(seed, 60)[1]
        folder = write_episode(Path(f"data/{seed}"), road(seed, 60)[0], poses[1:])
        np.save(folder / "states.npy", poses[:-1])
    chosen = {k: v for choice in choose(load_episodes(Path("data")), {}, False) for k, v in choice.values.items()}
    assert (chosen["action_head"], chosen["n_action_steps"], chosen.get("frame_len")) == ("offset", 2, None)
