import itertools
import os

import numpy as np
import pytest
from PIL import Image

from actpred.data.cleaning import clean
from actpred.data.episodes import Episode, rate_of
from actpred.errors import ActpredError

X, Y = np.arange(64), np.arange(48)[:, None]


def road(offset, travelled, light=None):
    picture = 70 + 25 * np.sin((Y - travelled) / 3) + 150 * np.exp(-(((X - 32 - 24 * offset) / 3) ** 2))
    picture = picture[..., None].repeat(3, 2)
    if light:
        picture[2:6, 58:62] = light
    return picture


def arm(pose):
    return (40 + 200 * np.exp(-((X - pose[0] * 0.35) ** 2 + (Y - pose[1] * 0.25) ** 2) / 12))[..., None].repeat(3, 2)


class Frame:
    """A path whose file is drawn when it is first opened, because cleaning reads only a few."""

    def __init__(self, path, draw, step):
        self.path, self.draw, self.step = path, draw, step

    def __fspath__(self):
        if not os.path.exists(self.path):
            random = np.random.default_rng(self.step)
            pixels = self.draw(self.step) * random.uniform(0.97, 1.03) + random.normal(0, 2, (48, 64, 3))
            Image.fromarray(np.uint8(pixels.clip(0, 255))).save(self.path, quality=90)
        return self.path


@pytest.fixture
def make(tmp_path):
    numbers = itertools.count()

    def episode(actions, draw=lambda step: road(0, 2 * step), hz=20, **more):
        name, steps = f"episode_{next(numbers)}", range(len(actions))
        frames = {"main": [Frame(f"{tmp_path}/{name}_{step}.jpg", draw, step) for step in steps]}
        return Episode(name, name, np.float32(actions), frames, timestamps=np.array(steps) / hz, **more)

    return episode


def timeline(*lengths):
    """Stretches that wait and move in turn: which steps move, and how far the task has got."""
    moving = np.repeat(np.arange(len(lengths)) % 2, lengths)
    return moving, np.cumsum(moving) - moving


def drive(make, *lengths, seed=0, noise=0.0, drift=0.0, light=lambda step: None, **more):
    random, (moving, t) = np.random.default_rng(seed), timeline(*lengths)
    offset = 0.7 * np.sin(t / 9 + random.uniform(0, 6))
    actions = np.c_[offset, 0.5 - 0.2 * abs(offset)] * moving[:, None] + random.normal(drift, noise, (len(t), 2))
    return make(actions, lambda step: road(offset[step], 2 * t[step], light(step)), **more)


def reach(make, *lengths, seed=0, noise=0.0, **more):
    random, t = np.random.default_rng(seed), timeline(*lengths)[1]
    poses = np.c_[90 + 60 * np.sin(t / 14), 90 + 50 * np.sin(t / 9 + 1), 0 * t + 30]
    poses += random.normal(0, noise, poses.shape)
    return make(poses, lambda step: arm(poses[step]), states=np.float32(poses), **more)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise, drift", [(0, 0), (0.02, 0), (0.003, 0.04)])
@pytest.mark.parametrize("kinds", [None, ["speed", "speed"]])
def test_a_car_begins_where_it_sets_off_and_drives_through_a_pause(make, seed, noise, drift, kinds):
    (kept,), line = clean([drive(make, 40, 80, 60, 80, seed=seed, noise=noise, drift=drift, column_kinds=kinds)])
    assert kept.start == 40 and kept.rows.tolist() == [*range(40, 120), *range(180, 260)]
    assert line == "Cleaning: left out 100 idle steps (40 waiting to set off, 60 in pauses)."


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0, 0.3, 1])
def test_an_arm_loses_its_waits_and_keeps_holding_at_the_goal(make, seed, noise):
    (kept,), _ = clean([reach(make, 40, 100, 60, 100, 200, seed=seed, noise=noise)])
    assert 40 <= kept.start <= 43 and not set(kept.rows) & set(range(143, 198))
    assert set(kept.rows) >= {*range(44, 137), *range(204, 320)} and kept.rows[-1] < 340


@pytest.mark.parametrize("reaction", [0, 1, 6, 13])
@pytest.mark.parametrize("lengths, green", [((50, 80), 50), ((0, 60, 50, 60), 110)])
def test_a_wait_at_a_red_light_stays(make, lengths, green, reaction):
    episode = drive(make, *lengths, light=lambda step: (250, 0, 0) if step < green - reaction else (0, 250, 0))
    assert clean([episode])[1] == ""


def test_dawdling_after_the_light_turns_green_goes(make):
    (kept,), _ = clean([drive(make, 100, 80, light=lambda step: (250, 0, 0) if step < 50 else (0, 250, 0))])
    assert kept.rows.tolist() == [*range(50), *range(100, 180)]


def test_waiting_for_a_rolling_ball_stays(make):
    actions = np.r_[np.zeros(40), np.sin(np.arange(40) / 3) + 2][:, None]
    assert clean([make(actions, lambda step: arm([2 * step, 90]))])[1] == ""


def test_steady_or_slow_commands_are_not_idle(make):
    steady = np.c_[np.r_[np.zeros(60), np.sin(np.arange(60) / 5)], np.full(120, 0.5)]
    assert clean([make(steady)])[1] == ""
    assert clean([make(steady, lambda step: road(0, 0), column_kinds=["speed", "speed"])])[1] == ""
    creeping = np.r_[np.linspace(20, 30, 100), np.linspace(30, 120, 50)][:, None]
    assert clean([make(creeping, lambda step: road(0, 0))])[1] == ""


@pytest.mark.parametrize("sign, held", [(None, 2), ((250, 0, 0), 30)])
def test_a_final_stop_is_learned_only_where_the_scene_explains_it(make, sign, held):
    episodes = [drive(make, 0, 100, 80, seed=n, light=lambda step: sign if step >= 98 else None) for n in range(6)]
    assert [len(episode) for episode in clean(episodes)[0]] == [100 + held] * 6


@pytest.mark.parametrize("field", ["actions", "states"])
@pytest.mark.parametrize(
    "where, value",
    [(np.s_[77, 0], 65535), (np.s_[70:74, 1], -32768), (np.s_[0, 2], 65535), (np.s_[50, 0], 4095)]
    + [(np.s_[30, 0], 0), (np.s_[30:33, 1], 0), (np.s_[60], 0), (np.s_[20, 1], 3e38)],
)
def test_corrupt_readings_are_bridged(make, field, where, value):
    episode = reach(make, 0, 300)
    truth = getattr(episode, field).copy()
    getattr(episode, field)[where] = value
    (kept,), line = clean([episode])
    assert abs(getattr(kept, field) - truth).max() < 3 and "corrupt readings (episode_0)" in line
    assert (getattr(episode, field)[where] == np.float32(value)).all() and kept.key == episode.key


def test_a_long_run_of_corrupt_readings_is_cut_out(make):
    episode = drive(make, 0, 600)
    episode.actions[100:120, 0] = 65535
    assert [(part.start, len(part)) for part in clean([episode])[0]] == [(0, 100), (120, 480)]


def test_rare_real_moves_stay(make):
    random, t = np.random.default_rng(0), np.arange(600)
    columns = [
        np.where(t > 590, 100, 0) + random.normal(0, 0.2, 600),  # a gripper closes once
        np.where(abs(t - 300) < 2, 0, 100),  # or briefly
        np.where(t == 200, 1, 0.02 * np.sin(t / 9)),  # one sharp turn
        np.where(t == 100, 255, 0),  # a horn
        np.array([25, 40, 35, 20, 0, 0, 0, 0])[t % 8],  # a knee in a gait
        np.repeat(random.integers(-1, 2, 200), 3),  # keys
    ]
    (kept,), line = clean([make(np.transpose(columns))])
    assert line == "" and (kept.actions == np.float32(columns).T).all()


def test_only_episodes_that_show_nothing_are_black(make):
    actions, spark = drive(make, 0, 30).actions, np.zeros((48, 64, 3))
    spark[20, 30] = 120
    black, dark, half = make(actions, lambda _: 2), make(actions, lambda _: spark), make(actions, lambda _: 2)
    half.frames["wrist"] = make(actions).frames["main"]
    kept, line = clean([black, dark, half])
    assert [e.name for e in kept] == [dark.name, half.name] and f"1 black episode ({black.name})" in line
    assert len(clean([black])[0]) == 1 and "every episode is black" in clean([black])[1]


def test_mixed_rates_become_one(make):
    slow, fast = drive(make, 0, 60, hz=10), drive(make, 0, 180, hz=30, start=5)
    kept, line = clean([slow, fast])
    assert line == "Cleaning: resampled 1 episode from 30 Hz to 10 Hz."
    assert kept[1].rows.tolist() == list(range(5, 185, 3)) and (kept[1].actions == fast.actions[::3]).all()
    assert kept[1].between(10, 20).rows.tolist() == [11, 14, 17] and kept[1].cut(2, 4).start == 11
    kept, _ = clean([slow, fast], 30)
    assert kept[0].rows.tolist() == np.arange(60).repeat(3).tolist() and rate_of([kept[0].timestamps]) == 30
    with pytest.raises(ActpredError, match="10 Hz .* 100 Hz"):
        clean([slow], 100)


def test_jitter_is_one_rate(make):
    episodes = [drive(make, 0, 50, hz=hz) for hz in (16.5, 18, 20, 22, 24)]
    episodes[2].timestamps += np.random.default_rng(0).uniform(-0.01, 0.01, 50)
    assert clean(episodes)[1] == clean(episodes, 20)[1] == ""


@pytest.mark.parametrize("seed", range(4))
def test_a_slow_sway_and_a_gentle_start_do_not_hide_the_wait(make, seed):
    random, t = np.random.default_rng(seed), np.maximum(0, np.arange(160) - 50)
    poses = np.c_[90 - 60 * np.cos(t / 12), 90 - 50 * np.cos(t / 17)]
    sway = np.transpose([np.convolve(random.normal(0, 0.5, 164), np.ones(5), "valid") for _ in range(2)])
    (kept,), _ = clean([make(poses + sway, lambda step: arm(poses[step]))])
    assert 46 <= kept.start <= 57 and len(kept) == 160 - kept.start


def test_an_arm_that_waits_for_an_object_keeps_its_wait(make):
    episode, ball = reach(make, 50, 80, noise=0.3), arm([20, 20]) - 40
    waiting = make(episode.actions, lambda step: arm(episode.actions[step]) + ball * (step >= 44))
    assert clean([waiting])[1] == "" and clean([episode])[0][0].start >= 50
