"""Every policy and backbone family on the one pipeline. Pretrained weights are left out, so no network is needed."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from helpers import action_for, dot
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

from actpred.config import ActConfig, VlaConfig
from actpred.dataset import DataRecorder
from actpred.errors import ActpredError
from actpred.export import export
from actpred.exporting.samples import invented
from actpred.metadata import ModelMetadata, Stats
from actpred.policies import checkpoint
from actpred.policies.act import SpatialSoftmax
from actpred.policies.base import Context
from actpred.predict import ActionPredictorInference
from actpred.train import train

WORDS = ["[UNK]", "go", "left", "right", "红"]
NARROW = {"hidden_dim": 32, "num_attention_heads": 2, "dim_feedforward": 32, "num_decoder_layers": 1, "image_size": 32}
ACT = NARROW | {"policy": "act", "num_encoder_layers": 1}
VLA = NARROW | {"policy": "vla", "max_len": 8}
FAMILIES = {
    "default mobilenet": {"backbone": "mobilenet", "image_size": "48x32", "attn_dim": 16, "attn_layers": 1},
    "act tiny relative": ACT | {"preset": "tiny", "action_head": "relative", "frame_len": 3, "in_channels": 1},
    "act resnet": ACT | {"backbone": "resnet18", "frame_len": 2, "image_size": 64},
    "act efficientnet": ACT
    | {"backbone": "test_efficientnet", "use_cvae": False, "objective": "flow", "use_spatial_softmax": False},
    "act vit": ACT | {"backbone": "vit_tiny_patch16_224", "num_cameras": 1, "state_dim": 0},
    "vla patches": VLA | {"tokenizer": "TEXT"},
    "vla pretrained": VLA | {"text_model": "TEXT", "backbone": "test_resnet", "action_chunk_size": 3, "history_len": 2},
}


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    size = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=len(WORDS), **size)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """Two cameras and a state. The instruction alone gives the second column's sign."""
    folder, random = tmp_path_factory.mktemp("rich"), np.random.default_rng(0)
    for side in [0, 1] * 4:
        with DataRecorder(folder, instruction=["go left", "go right 红"][side]) as recorder:
            for x, y in random.random((6, 2)):
                recorder.record({"main": dot(x, y), "wrist": dot(y, x)}, action_for(x, side), [x, y])
    return folder


@pytest.mark.parametrize("flags", FAMILIES.values(), ids=FAMILIES)
def test_train_save_load_export_agree(flags, rich, text, monkeypatch, cli):
    create, fetched = timm.create_model, []
    monkeypatch.setattr(timm, "create_model", lambda name, fetch, **more: fetched.append(fetch) or create(name, **more))
    best = train(data_dir=rich, epochs=1, **{name: text if v == "TEXT" else v for name, v in flags.items()})
    export(model=best, output="m.onnx")
    assert not any(fetched[1:]), "weights are fetched for training only"
    predictors = [ActionPredictorInference(path) for path in (best, "m.onnx")]
    for predictor in predictors:
        predictor.reset("go left" if predictor.metadata.text else None)
    for x, y in np.random.default_rng(1).random((5, 2)):
        camera_frames, state = {"main": dot(x, y), "wrist": dot(y, x)}, [x, y] if predictors[0].state_dim else None
        ours, exported = (predictor.step(camera_frames, state) for predictor in predictors)
        assert (abs(ours - exported) <= [0.018, 0.0002, 0]).all()
    if flags.get("preset") or flags.get("tokenizer"):
        assert json.loads(cli("eval", "--model", "m.onnx", "--data-dir", rich, "--json"))["steps"] == 6


def test_the_vla_follows_words_and_not_padding(rich, text, refused):
    best = train(data_dir=rich, epochs=20, lr=0.003, tokenizer=text, state_dim=0, num_cameras=1, **VLA)
    predictor, policy = ActionPredictorInference(best), checkpoint.load(best)
    with pytest.raises(ActpredError, match="needs an instruction"):
        predictor.step(dot(0.5, 0.5))
    left, right = (predictor.predict([dot(0.5, 0.5)], instruction=words)[1] for words in ("go left", "go right 红"))
    assert left < -0.7 and right > 0.7
    images = invented(policy.metadata, 1)["images"]
    short, padded = (policy(images, torch.tensor([[1, 2] + [-1] * n])) for n in (0, 6))
    assert torch.allclose(short, padded, atol=1e-4)
    assert "--int8" in refused("export", "--model", best, "--target", "hailo8", "--data-dir", rich)
    assert not Path("checkpoints/best_inference_hailo8").exists()


def test_spatial_softmax_finds_the_peak_unless_it_is_hot():
    cells, points = torch.zeros(1, 3, 2), torch.tensor([[0.0, 0], [0, 0.5], [0, 1]])
    cells[0, 2, 0] = 1
    for temperature, share in (0.01, 1), (1000, 1 / 3):
        layer = SpatialSoftmax(2, points, temperature).requires_grad_(False)
        layer.heat.weight.fill_(1), layer.place.weight.copy_(torch.eye(2)), layer.place.bias.zero_()
        assert layer(cells)[0, 0].tolist() == pytest.approx([share, 3 * share - 1], abs=0.01)


def test_acts_loss_ignores_what_lies_past_the_episode():

    config = ActConfig.pick(ACT | {"backbone": "simple", "action_dim": 2})
    policy = checkpoint.build(ModelMetadata("act", config, Stats.of(np.eye(2)), ["a", "b"], ["main"]))
    context, valid = (
        Context(policy.encode_windows(invented(policy.metadata, 1)["images"])[:, 0]),
        torch.arange(8)[None] < 5,
    )
    losses = []
    for filler in 0, 50:
        torch.manual_seed(0)
        losses.append(policy.loss(context, torch.ones(1, 8, 2).masked_fill(~valid[..., None], filler), valid).item())
    assert losses[0] == pytest.approx(losses[1])


def test_configurations_round_trip_and_refuse_contradictions():
    for config in ActConfig(image_size="96x64", kl_weight=10), VlaConfig(text_model="x"):
        assert type(config).from_dict(json.loads(json.dumps(config.to_dict()))) == config
    with pytest.raises(ActpredError, match="cannot exceed"):
        ActConfig(n_action_steps=9, use_temporal_ensembling=False)
    with pytest.raises(ActpredError, match="must be 1"):
        ActConfig(n_action_steps=2, use_temporal_ensembling=True)
