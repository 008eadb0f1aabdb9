"""Stored files go on opening. Commit 14fda6f wrote format1.zip and gave the answers; never make them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, dot

from actpred.data.episodes import load_episodes
from actpred.policies import checkpoint
from actpred.predict import ActionPredictorInference
from actpred.train import train

DEFAULT = [[112.7279, 0.3077, 7], [106.6979, 0.4224, 7], [110.8097, -0.5793, 7]]
ANSWERS = dict.fromkeys(["default/best_inference.pt", "default.onnx", "bundle"], DEFAULT) | {
    "act.pt": [[110.2719, 0.2149, 7], [110.7997, 0.2241, 7], [110.4772, 0.1971, 7]],
    "vla.pt": [[119.0949, -0.3245, 7], [116.1854, -0.2474, 7], [117.7035, -0.2954, 7]],
}


@pytest.fixture(autouse=True)
def unpacked(tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "format1.zip", tmp_path)


@pytest.mark.parametrize("model", ANSWERS)
def test_a_stored_model_gives_its_old_answers(model):
    predictor = ActionPredictorInference(model)
    predictor.reset("go left" if predictor.metadata.text else None)
    assert (predictor.columns, predictor.rate) == (["angle", "speed", "fixed"], pytest.approx(10))
    np.testing.assert_allclose([predictor.step(dot(x, 1 - x)) for x in (0.2, 0.5, 0.8)], ANSWERS[model], atol=1e-3)


def test_stored_episodes_open_whole():
    found = [(e.actions.shape, len(e.frames["main"]), e.instruction) for e in load_episodes(Path("data"))]
    assert found == [((6, 3), 6, "go left")] * 2


def test_a_stored_run_resumes():
    before = checkpoint.read(Path("default/last.pt"))[0].training["curves"]
    after = checkpoint.read(train(checkpoint_dir="default", resume=True, epochs=62))[0].training["curves"]
    assert (len(after), after[:60]) == (62, before)
    assert after[-1]["loss"] < before[0]["loss"] / 2
