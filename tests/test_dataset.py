from pathlib import Path

import pytest
from helpers import shade

from actpred.data.episodes import load_episodes
from actpred.dataset import DataRecorder
from actpred.errors import ActpredError


def test_an_episode_says_who_drove_and_what_its_columns_are():
    with DataRecorder("data", kinds=["position", "speed"]) as recorder:
        for step in range(4):
            recorder.record(shade(step), [step, 0], by_policy=step in (1, 2))
    [episode] = load_episodes(Path("data"))
    assert episode.by_policy.tolist() == [False, True, True, False]
    assert episode.column_kinds == ["position", "speed"]
    with pytest.raises(ActpredError, match="kinds"):
        DataRecorder("data", 2, kinds=["position", "velocity"])


def test_discard_deletes_only_the_episode_in_progress():
    with DataRecorder("data") as recorder:
        for value, end in enumerate([recorder.flush, recorder.discard, recorder.flush]):
            for _ in range(20):
                recorder.record(shade(value), [value])
            end()
        recorder.discard()
    assert [episode.actions[:, 0].tolist() for episode in load_episodes(Path("data"))] == [[0] * 20, [2] * 20]
    assert len(list(Path("data").iterdir())) == 2
