import numpy as np

from actpred.config import DefaultConfig
from actpred.data.columns import measured_columns, parked_columns
from actpred.data.conform import conform
from actpred.data.episodes import Episode
from actpred.metadata import ModelMetadata

WAVE = np.sin(np.arange(300) / 20)


def test_a_tremble_is_parked_and_a_small_unit_is_not():
    noise = np.random.default_rng(0).normal(0, 0.05, 300)
    pose = np.c_[60 * WAVE, 0.15 * WAVE, 0.04 * (WAVE > 0), noise, 0.088 * (2 * WAVE).round()]
    assert parked_columns([Episode("a", "a", pose, states=pose)]).tolist() == [False, False, False, True, True]


def test_a_pose_is_reordered_with_its_columns():
    pose = np.c_[60 * WAVE, 20 - 30 * WAVE]
    metadata = ModelMetadata("default", DefaultConfig(action_dim=2, state_dim=2), None, ["lift", "pan"], ["main"])
    [episode] = conform([Episode("a", "a", pose[1:], states=pose[:-1], columns=["pan", "lift"])], metadata, "")
    assert np.array_equal(episode.actions, pose[1:, ::-1]) and measured_columns([episode]) == [0, 1]
