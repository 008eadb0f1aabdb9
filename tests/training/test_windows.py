from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from actpred.config import ActConfig
from actpred.data.episodes import Episode
from actpred.data.split import held_out, split, trained_on
from actpred.metadata import ModelMetadata, Stats
from actpred.policies.heads import FlowHead
from actpred.training.batches import WindowDataset

lengths = st.lists(st.integers(1, 30), min_size=1, max_size=5)


def counting(sizes):
    """Episodes whose actions and frames are the step's number, counted from 1 across all of them."""
    parts = np.split(np.arange(1, sum(sizes) + 1), np.cumsum(sizes)[:-1])
    return [Episode(f"e{i}", f"k{i}", p[:, None].astype(np.float32), {"main": list(p)}) for i, p in enumerate(parts)]


def metadata_for(**config):
    return ModelMetadata("act", ActConfig(action_dim=1, **config), Stats.of(np.zeros((1, 1))), ["a"], ["main"])


@given(lengths, st.integers(1, 4), st.integers(0, 6), st.integers(1, 5), st.sampled_from([1, 2, 8]), st.integers(0, 9))
def test_windows_match_a_plain_loop_and_cover_every_step(sizes, frame_len, history_len, chunk, length, seed):
    episodes, metadata = (
        counting(sizes),
        metadata_for(frame_len=frame_len, history_len=history_len, action_chunk_size=chunk),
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
    episodes, metadata = counting(sizes), metadata_for()
    metadata.training["used"] = split(episodes, share, seed, {})
    fitted = trained_on(episodes, metadata.training["used"], 6)
    ours, theirs = ({n for e in part for n in e.frames["main"]} for part in (fitted, held_out(episodes, metadata)))
    assert ours and theirs and not ours & theirs


def test_a_single_episode_is_split_in_time_with_a_gap():
    episodes, metadata = counting([100]), metadata_for()
    metadata.training["used"] = split(episodes, 0.15, 0, {})
    [fitted] = trained_on(episodes, metadata.training["used"], 6)
    [held] = held_out(episodes, metadata)
    assert (fitted.frames["main"], held.frames["main"]) == (list(range(1, 80)), list(range(86, 101)))


@given(st.integers(0, 99))
def test_enough_is_held_out_and_never_what_a_parent_trained_on(seed):
    episodes, metadata = counting([900, 700, 600, 20, 30, 40]), metadata_for()
    metadata.training["used"] = parent = split(episodes[:2], 0.15, 0, {})
    unseen = {n for e in held_out(episodes, metadata) for n in e.frames["main"]}
    metadata.training["used"] = split(episodes, 0.15, seed, parent)
    held = {n for e in held_out(episodes, metadata) for n in e.frames["main"]}
    assert held <= unseen and len(held) > 0.11 * 2290


def test_corrections_weigh_more_and_the_policys_steps_are_only_context():
    episodes = counting([400, 100])
    episodes[1].by_policy = np.arange(100) < 80
    dataset = WindowDataset(episodes, metadata_for(history_len=1), None, torch.device("cpu"))
    batch = dataset.batch(dataset.shuffled(1, np.random.default_rng(0)), 1)
    counts = np.bincount(batch.target[:, 0, 0, 0].int())
    assert (counts[200], counts[401:481].max(), counts[490]) == (1, 0, 4) and 480 in batch.history


def test_a_short_correction_does_not_teach_the_robot_to_stop_where_it_ends():
    [episode], metadata = counting([12]), metadata_for(objective="flow", action_chunk_size=4)
    episode.by_policy = np.isin(np.arange(12), [5, 6])
    batch = WindowDataset([episode], metadata, None, torch.device("cpu")).batch(np.array([3, 10]), 1)
    assert batch.valid[:, 0].tolist() == [[True, True, False, False], [True] * 4]
    assert batch.target[1, 0, :, 0].tolist() == [11, 12, 12, 12]

    head = FlowHead(8, 4, 8)
    head.loss(torch.ones(1, 1, 8), batch.target[0], batch.valid[0]).backward()
    assert (head.out.bias.grad != 0).tolist() == [True, True, False, False]


@given(st.integers(0, 99))
def test_a_correction_is_not_held_out(seed):
    episodes = counting([100] * 21)
    episodes[20].by_policy = np.arange(100) < 80
    assert split(episodes, 0.15, seed, split(episodes[:20], 0.15, 0, {}))["k20"] == 100
