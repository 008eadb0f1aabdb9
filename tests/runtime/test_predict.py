import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import SMALL, dot
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from actpred.errors import ActpredError
from actpred.export import in_memory
from actpred.policies import checkpoint
from actpred.predict import ActionPredictorInference
from actpred.train import train
from actpred.utils.arrays import parse_rows, plain, spaced

FRAMES = [dot(0.2, 0.3), dot(0.5, 0.5), dot(0.7, 0.4)]
RANGE = np.array([144, 1.6, 1e-9])


@pytest.fixture(params=["pt", "onnx_file"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def paths():
    for n, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(f"{n}.png")
    return ["0.png", "1.png", "2.png"]


def test_arrays_images_paths_and_the_command_agree(model, paths, cli):
    predictor, history = ActionPredictorInference(model), [[-1.5, 0.25, 7]] * 5
    action = predictor.predict(FRAMES, history)
    assert np.array_equal(predictor.predict(paths, history), action)
    assert np.array_equal(predictor.predict(list(map(Image.open, paths)), history), action)
    words = ["--model", model, "--images", *paths, "--action-history", ":".join(["-1.5,0.25,7"] * 5)]
    assert np.array_equal(np.float32(cli(*words).split()), action)
    assert np.array_equal(np.float32(json.loads(cli("predict", *words, "--json"))["action"]), action)
    assert np.array_equal(predictor.predict(FRAMES), predictor.predict(FRAMES, np.zeros((5, 3))))


@pytest.fixture(scope="module")
def planner(data, tmp_path_factory):
    how = {"epochs": 1, "action_chunk_size": 8}
    return in_memory(train(data_dir=data, checkpoint_dir=tmp_path_factory.mktemp("planner"), **how, **SMALL))


@pytest.mark.parametrize("stride", [2, 3, 4, 8])
def test_each_chunk_comes_from_the_frames_just_before_it(stride, planner):
    stream, plain_predictor = ActionPredictorInference(planner, stride=stride), ActionPredictorInference(planner)
    frames = [dot(*place) for place in np.random.default_rng(0).random((3 * stride, 2))]
    actions = [np.zeros(3)] * 5 + [stream.step(frame) for frame in frames]
    for now in stride, 2 * stride:
        chunk = plain_predictor.predict_chunk(frames[now - 2 : now + 1], actions[now : now + 5])
        assert np.array_equal(actions[5 + now : 5 + now + stride], chunk[:stride])


def test_step_keeps_the_windows_that_predict_is_given(model):
    stream, plain_predictor = ActionPredictorInference(model, bgr=True), ActionPredictorInference(model)
    buffer, random = dot(0, 0), np.random.default_rng(0)
    for _ in range(2):
        stream.reset()
        frames, history = [], [np.zeros(3)] * 5
        for step in range(9):
            frames.append(dot(*random.random(2)))
            buffer[:], executed = frames[-1][..., ::-1], None
            if step % 3 == 2:
                executed = history[-1] = np.array([30.0, 0.5, 7])
            history.append(stream.step(buffer, executed=executed))
            assert np.array_equal(history[-1], plain_predictor.predict(([frames[0]] * 2 + frames)[-3:], history[-6:-1]))


def test_outputs_stay_in_range_and_nonsense_is_an_error(model):
    predictor = ActionPredictorInference(model)
    for value in -1e30, 1e30:
        action = predictor.predict([np.full((9, 9, 3), 255, np.uint8)] * 3, np.full((5, 3), value))
        assert 18 <= action[0] <= 162 and abs(action[1]) <= 0.8 and action[2] == 7
    for frames, history in [(FRAMES, np.full((5, 3), np.nan)), (FRAMES, np.zeros((4, 3))), (FRAMES[:2], None)]:
        with pytest.raises(ActpredError):
            predictor.predict(frames, history)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_broken_network_gives_no_action(pt, paths, refused, value):
    metadata, stored = checkpoint.read(pt)
    checkpoint.save(Path("bad.pt"), metadata, stored["weights"] | {"action_out.out.bias": torch.full((6,), value)})
    assert "NaN or infinity" in refused("--model", "bad.pt", "--images", *paths)


def test_the_plain_graph_follows_its_contract(pt, onnx_file):
    session = onnxruntime.InferenceSession(shutil.copy(onnx_file, "alone.onnx"))
    assert [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()] == [
        ("images", "tensor(uint8)", ["batch", 3, 32, 32, 3]),
        ("action_history", "tensor(float)", ["batch", 5, 3]),
        ("predicted_action", "tensor(float)", ["batch", 3]),
        ("action_chunk", "tensor(float)", ["batch", 2, 3]),
    ]
    windows = np.array([[dot(x, y, 32, 32) for x in (0.2, 0.4, 0.6)] for y in np.linspace(0.2, 0.8, 5)])
    history = np.tile(np.float32([90, 0.1, 7]), (5, 5, 1))
    expected = list(map(ActionPredictorInference(pt).predict, windows, history))
    assert (abs(session.run(None, {"images": windows, "action_history": history})[0] - expected) < 1e-4 * RANGE).all()
    assert str(pt.parent).encode() not in onnx_file.read_bytes()


def test_a_mismatch_fails_the_export(pt, onnx_file, refused, monkeypatch):
    metadata, stored = checkpoint.read(pt)
    checkpoint.save(Path("other.pt"), metadata, stored["weights"] | {"action_out.out.bias": torch.ones(6)})
    monkeypatch.setattr("actpred.export.pack", lambda *_: onnx_file.read_bytes())
    assert "differs from torch" in refused("export", "--model", "other.pt", "--output", "m.onnx")
    assert not Path("m.onnx").exists()


def test_a_flipped_bit_anywhere_is_refused(model, paths, refused):
    content = model.read_bytes()
    for place in len(content) // 2, content.index(b'"high": [') + 9:
        Path(model.name).write_bytes(content[:place] + bytes([content[place] ^ 2]) + content[place + 1 :])
        assert "damaged" in refused("--model", model.name, "--images", *paths)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_files_that_are_no_model_are_refused(pt, onnx_file, paths, refused):
    Path("text.pt").write_text("hello")
    Path("half.onnx").write_bytes(onnx_file.read_bytes()[:5000])
    torch.save({"card": Trap()}, "trap.pt")
    for name in "text.pt", "half.onnx", "trap.pt", "absent.pt":
        assert name in refused("--model", name, "--images", *paths)
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda metadata: metadata.pop("actions"), "lacks the field 'actions'"),
        (lambda metadata: metadata["config"].pop("frame_len"), "frame_len"),
        (lambda metadata: metadata.update(format=99), "upgrade actpred"),
        (lambda metadata: metadata["config"].update(attn_dim=10**9), "from 4 to 2048"),
        (lambda metadata: metadata["config"].update(attn_dim=2048, attn_layers=4), "do not fit"),
    ],
)
def test_a_damaged_card_is_refused(pt, refused, change, cause):
    stored = torch.load(pt)
    change(metadata := json.loads(stored["card"]))
    torch.save(stored | {"card": json.dumps(metadata)}, "odd.pt")
    assert cause in refused("inspect", "odd.pt")


@given(
    st.lists(st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=3, max_size=3), min_size=1)
)
def test_printed_numbers_parse_back_exactly(rows):
    rows = np.float32(rows)
    assert np.array_equal(parse_rows(":".join(map(spaced, rows)), rows.shape, ""), rows)
    assert np.array_equal(parse_rows(":".join(str(plain(row))[1:-1] for row in rows), rows.shape, ""), rows)


def test_bench_reports_percentiles(onnx_file, cli):
    result = json.loads(cli("bench", "--model", onnx_file, "--seconds", 0.05, "--json"))
    assert 0 < result["p50_ms"] <= result["p99_ms"]
