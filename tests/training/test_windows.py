from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from actpred.config import ActConfig
from actpred.data.episodes import Episode
from actpred.data.split import held_out, split
from actpred.metadata import ModelMetadata, Stats
from actpred.training.batches import WindowDataset

lengths = st.lists(st.integers(1, 30), min_size=1, max_size=5)


def counting(sizes):
    """Episodes whose actions and frames are the step's number, counted from 1 across all of them."""
    parts = np.split(np.arange(1, sum(sizes) + 1), np.cumsum(sizes)[:-1])
    return [Episode(f"e{i}", f"k{i}", p[:, None].astype(np.float32), {"main": list(p)}) for i, p in enumerate(parts)]


def card_for(**config):
    return ModelMetadata("act", ActConfig(action_dim=1, **config), Stats.of(np.zeros((1, 1))), ["a"], ["main"])


@given(lengths, st.integers(1, 4), st.integers(0, 6), st.integers(1, 5), st.sampled_from([1, 2, 8]), st.integers(0, 9))
def test_windows_match_a_plain_loop_and_cover_every_step(sizes, frame_len, history_len, chunk, length, seed):
    episodes, metadata = (
        counting(sizes),
        card_for(frame_len=frame_len, history_len=history_len, action_chunk_size=chunk),
    )
    numbers = range(sum(sizes) + 1)
    frames = SimpleNamespace(row={n: n for n in numbers}, pixels=torch.tensor(numbers))
    steps = WindowDataset(episodes, metadata, frames, torch.device("cpu"))
    batch, seen = steps.batch(steps.shuffled(length, np.random.default_rng(seed)), length), set()
    for run, i in np.argwhere(batch.valid[..., 0].numpy()):
        now = int(batch.target[run, i, 0])
        own = next(episode.frames["main"] for episode in episodes if now in episode.frames["main"])
        seen.add(now)
        assert batch.frames[run, i : i + frame_len, 0].tolist() == [
            max(n + 1, own[0]) for n in range(now - frame_len, now)
        ]
        assert batch.history[run, i, :, 0].tolist() == [n if n in own else 0 for n in range(now - history_len, now)]
        assert batch.target[run, i, batch.valid[run, i], 0].tolist() == [n for n in range(now, now + chunk) if n in own]
    assert seen == set(numbers[1:])


@given(lengths.filter(lambda sizes: sum(sizes) > 1), st.floats(0.05, 0.5), st.integers(0, 9))
def test_no_step_is_on_both_sides(sizes, share, seed):
    episodes, metadata = counting(sizes), card_for()
    fitted, metadata.training["used"] = split(episodes, share, 6, seed)
    ours, theirs = ({n for e in part for n in e.frames["main"]} for part in (fitted, held_out(episodes, metadata)))
    assert ours and theirs and not ours & theirs


def test_a_single_episode_is_split_in_time_with_a_gap():
    episodes, metadata = counting([100]), card_for()
    [fitted], metadata.training["used"] = split(episodes, 0.15, 6, 0)
    [held] = held_out(episodes, metadata)
    assert (fitted.frames["main"], held.frames["main"]) == (list(range(1, 80)), list(range(86, 101)))
