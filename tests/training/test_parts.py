"""The optimiser, the augmentation and the flow head, each against an answer that is known beforehand."""

import numpy as np
import pytest
import torch
from helpers import dot

from actpred.policies.heads import FlowHead, RegressionHead
from actpred.training.augment import Augment
from actpred.training.muon import Muon


@pytest.mark.parametrize("shape", [(40, 64), (64, 40), (32, 8, 3, 3)])
def test_muon_steps_along_the_gradients_singular_vectors(shape):
    torch.manual_seed(0)
    weight = torch.nn.Parameter(torch.zeros(shape))
    weight.grad = torch.randn(shape)
    u, _, v = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    Muon([weight], lr=1, weight_decay=0, precision=torch.float32).step()
    assert torch.cosine_similarity(weight.flatten(), -(u @ v).flatten(), 0) > 0.97
    assert weight.square().mean().sqrt().item() == pytest.approx(0.2, rel=0.2)


def test_augmentation_keeps_motion_places_and_colours():
    torch.manual_seed(0)
    run = torch.tensor(np.array([dot(0.4, 0.5, 64, 64), dot(0.5, 0.5, 64, 64)]))
    changed = Augment()(run[None, :, None].expand(256, -1, -1, -1, -1, -1))[:, :, 0]
    red = changed[..., 0].mean(2)
    glow = (red - red.quantile(0.6, 2, keepdim=True)).clamp(min=0)
    places = (glow * torch.arange(64)).sum(2) / glow.sum(2)
    assert abs(places[:, 1] - places[:, 0] - 6.4).max() < 1
    assert places[:, 0].mean() == pytest.approx(25.6, abs=0.4) and places[:, 0].std() > 1
    light, centre = changed.mean((1, 2, 3, 4)) / run.float().mean(), changed[:, 1, 28:36, 28:36].mean((1, 2))
    assert light.min() < 0.5 and light.max() > 1.5 and (centre[:, 0] > centre[:, 2]).all()


@pytest.mark.parametrize(("head", "expected"), [(FlowHead(8, 4, 64), 1), (RegressionHead(8, 4, 2), 0.1)])
def test_flow_takes_one_of_two_ways_where_regression_goes_between(head, expected):
    torch.manual_seed(0)
    tokens, valid, optimizer = torch.ones(40, 1, 8), torch.ones(40, 4, dtype=bool), torch.optim.Adam(head.parameters())
    ways = torch.where(torch.arange(40) < 22, 1.0, -1.0)[:, None, None].expand(-1, 4, 1)
    for step in range(200):
        optimizer.param_groups[0]["lr"] = (0.003 if expected == 1 else 0.03) * (1 - step / 200)
        optimizer.zero_grad()
        head.loss(tokens, ways, valid).backward()
        optimizer.step()
    assert head(tokens)[0].flatten().abs().tolist() == pytest.approx([expected] * 4, abs=0.15)
