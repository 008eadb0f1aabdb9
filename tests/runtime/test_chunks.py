import math
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actpred.config import ActConfig
from actpred.runtime.chunks import ChunkScheduler


@given(st.integers(1, 8), st.integers(1, 8), st.floats(-1, 1))
def test_ensembling_follows_its_formula(length, stride, m):
    stride, chunks = min(stride, length), np.random.default_rng(0).normal(size=(20, length, 1)).astype(np.float32)
    scheduler = ChunkScheduler(length, stride, m)
    for _ in range(2):
        scheduler.reset()
        for now in range(20):
            votes = [chunks[then, now - then, 0] for then in range(0, now + 1, stride) if now - then < length]
            weights = [math.exp(-m * i) for i in range(len(votes))]
            assert scheduler.next(chunks[now].copy)[0] == pytest.approx(np.dot(votes, weights) / sum(weights), abs=1e-5)


@pytest.mark.parametrize(
    ("mode", "stride", "expected"), [("chunk", None, [0, 1, 2, 3, 40, 41]), ("steps", 2, [0, 1, 20, 21, 40, 41])]
)
def test_chunks_are_followed_as_far_as_asked(mode, stride, expected):
    scheduler = ChunkScheduler.choose(ActConfig(action_chunk_size=4), mode, stride, None)
    assert [scheduler.next((10 * now + np.arange(4)).copy) for now in range(6)] == expected


def test_a_slow_prediction_finishes_while_the_old_chunk_runs():
    scheduler, release = ChunkScheduler(6, 1), threading.Event()

    def slow():
        release.wait()
        return 100 + np.arange(6)

    actions = [scheduler.next(lambda: np.arange(6), 0.001)] + [scheduler.next(slow, 0.001) for _ in range(3)]
    release.set()
    assert [*actions, scheduler.next(slow, 10)] == [0, 1, 2, 3, 103]  # asked for at step 1, joined at step 4


def test_a_long_stride_never_waits_for_its_next_chunk():
    scheduler, release = ChunkScheduler(24, 12), threading.Event()
    actions = [scheduler.next(lambda: np.arange(24), 10) for _ in range(12)]
    actions.append(scheduler.next(lambda: 100 * release.wait(10) + np.arange(24), 60))
    release.set()
    assert [*actions, scheduler.next(None, 10)] == [*range(13), 101]
