"""Inputs on which exports are traced, calibrated and checked, as keywords of `Policy.forward`."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from actpred.evaluation.offline import episodes_for
from actpred.metadata import ModelMetadata, Stats
from actpred.predict import ActionPredictorInference
from actpred.training.batches import FrameStore, WindowDataset

Sample = dict[str, Tensor]


def _token_ids(metadata: ModelMetadata, instructions: list[str]) -> Tensor:
    from actpred.runtime.tokenizer import InstructionTokenizer

    return torch.from_numpy(InstructionTokenizer(metadata).token_ids(instructions))


def invented(metadata: ModelMetadata, count: int) -> Sample:
    """Smooth random pictures, and values within the trained range."""
    config, random = metadata.config, torch.Generator().manual_seed(count)

    def within(stats: Stats, *shape: int) -> Tensor:
        share = torch.rand(count, *shape, len(stats.low), generator=random)
        return torch.from_numpy(stats.low) + share * torch.from_numpy(stats.high - stats.low)

    coarse = 255 * torch.rand(count * config.frame_len * len(metadata.cameras), 3, 6, 6, generator=random)
    pixels = torch.nn.functional.interpolate(coarse, config.image_size, mode="bilinear").permute(0, 2, 3, 1)
    sample = {"images": pixels.byte().contiguous().unflatten(0, (count, config.frame_len, -1))}
    if config.history_len:
        sample["action_history"] = within(metadata.actions, config.history_len)
    if metadata.states:
        sample["state"] = within(metadata.states)
    if metadata.text:
        sample["token_ids"] = _token_ids(metadata, ["go " * (1 + n % 2) for n in range(count)])
    return sample


def recorded(metadata: ModelMetadata, data_dir: Path, count: int) -> Sample:
    """Up to `count` real windows in random order, a few cold starts among them."""
    episodes, cpu, random = episodes_for(metadata, data_dir), torch.device("cpu"), np.random.default_rng(0)
    steps = WindowDataset(episodes, metadata, FrameStore(episodes, metadata, 2, cpu), cpu)
    chosen = np.r_[steps.firsts[: count // 32], random.permutation(len(steps))][: min(count, len(steps))]
    batch = steps.batch(random.permutation(chosen), 1)
    assert batch.frames is not None
    sample = {"images": batch.frames}
    if metadata.config.history_len:
        sample["action_history"] = batch.history[:, 0]
    if batch.state is not None:
        sample["state"] = batch.state[:, 0]
    if metadata.text:
        sample["token_ids"] = _token_ids(metadata, steps.instructions)[batch.instruction[:, 0]]
    return sample


def pieces(sample: Sample, size: int) -> list[Sample]:
    """The sample in batches of at most `size`."""
    return [{k: v[i : i + size] for k, v in sample.items()} for i in range(0, len(sample["images"]), size)]


def answers(predictor: ActionPredictorInference, sample: Sample) -> np.ndarray:
    """The chunks (samples, chunk, D) that a robot would get."""
    chunks = []
    for one in pieces(sample, 1):
        given = {name: value[0].numpy() for name, value in one.items()}
        predictor.instruct(given.get("token_ids"))
        features = predictor.encode_prepared(given["images"])
        chunks.append(predictor.decide(features, given.get("action_history"), given.get("state")))
    return np.stack(chunks)


@torch.no_grad()
def truth(policy: torch.nn.Module, sample: Sample) -> np.ndarray:
    """The chunks that torch gives."""
    return torch.cat([policy(**some) for some in pieces(sample, 16)]).numpy()
