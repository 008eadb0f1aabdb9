"""What only a GPU does. With one present, the other tests train on it too."""

import numpy as np
import pytest
import torch
from helpers import SMALL, action_for, dot

from actpred.predict import ActionPredictorInference
from actpred.train import train
from actpred.training.device import Hardware
from actpred.training.loss import Observer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize(("precision", "free"), [(torch.bfloat16, 2**30), (torch.float16, 0)])
def test_it_learns_in_16_bits_wherever_the_frames_fit(precision, free, data, monkeypatch):
    observe, seen = Observer.forward, set()

    def watched(observer, batch):
        inputs = observe(observer, batch)
        seen.add(batch.frames.device.type)
        return inputs

    monkeypatch.setattr(Observer, "forward", watched)
    monkeypatch.setattr(Hardware, "precision", precision)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 2**30))
    predictor = ActionPredictorInference(train(data_dir=data, device="cuda", epochs=10, lr=0.003, **SMALL))
    assert seen == {"cuda"}
    for x, y in np.random.default_rng(1).uniform(0.2, 0.8, (10, 2)):
        assert (abs(predictor.step(dot(x, y)) - action_for(x, y)) <= [15, 0.2, 0]).all()
