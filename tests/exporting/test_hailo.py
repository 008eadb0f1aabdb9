import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import dot

from actpred.errors import ActpredError
from actpred.export import export
from actpred.exporting.hailo_graph import check_form
from actpred.policies import checkpoint
from actpred.predict import ActionPredictorInference

KNOWN_GOOD = "Transpose Conv Relu AveragePool Concat Add Mul MatMul Softmax LayerNormalization Slice Squeeze"


@pytest.fixture(scope="module", params=["hailo8l", "hailo10h"])
def bundle(request, pt, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("npu") / "bundle"
    export(model=pt, target=request.param, data_dir=data, output=folder)
    return folder


def drive(model):
    with ActionPredictorInference(model) as predictor:
        return np.array([predictor.step(dot(*place)) for place in np.random.default_rng(0).uniform(0.1, 0.9, (8, 2))])


def test_a_bundle_matches_torch_in_the_known_form(bundle, pt, capsys):
    assert (abs(drive(bundle) - drive(pt)) <= [0.0144, 0.00016, 0]).all()
    assert "ONNX Runtime" in capsys.readouterr().err
    graph = onnx.load(bundle / "policy.onnx").graph
    assert {node.op_type for node in graph.node} <= set(KNOWN_GOOD.split())
    calibration, inputs = (
        np.load(bundle / "calibration.npz"),
        json.loads((bundle / "manifest.json").read_text())["inputs"],
    )
    assert {name: list(x.shape) for name, x in calibration.items()} == {
        f"policy/input_layer{n}": [1024, *given["shape"][1:]] for n, given in enumerate(inputs, 1)
    }
    assert subprocess.call(["bash", "-n", bundle / "compile.sh"]) == 0


def stand_in(path, log):
    """HailoRT over ONNX Runtime. Like a Hailo-8, it lists the inputs out of order and needs a scheduler."""
    session = onnxruntime.InferenceSession(path)
    streams = {f"policy/input_layer{n}": value for n, value in enumerate(session.get_inputs(), 1)}
    floats, scheduler = set(), []

    def stream(name):
        shape = (streams.get(name) or session.get_outputs()[0]).shape[1:]
        return SimpleNamespace(shape=shape, set_format_type=lambda kind: floats.add((name, kind)))

    def run(bindings, timeout):
        if scheduler != ["turns"]:
            raise RuntimeError("HAILO_STREAM_NOT_ACTIVATED")
        assert floats == {(name, "f32") for name in [*streams, "out"]}
        given = bindings[0]["input_buffers"]
        assert all(buffer.flags.c_contiguous for buffer in given.values())
        bindings[0]["output_buffers"]["out"][:] = session.run(
            None, {streams[k].name: v[None] for k, v in given.items()}
        )[0][0]

    @contextmanager
    def held(name, **members):
        try:
            yield SimpleNamespace(**members)
        finally:
            log.append(name)

    model = SimpleNamespace(input_names=[*streams][::-1], output_names=["out"], input=stream, output=stream)
    model.configure = lambda: held("model", create_bindings=dict, run=run)

    class VDevice:
        create_params = staticmethod(lambda: SimpleNamespace(scheduling_algorithm="none"))

        def __new__(cls, params=None):
            scheduler.append(params and params.scheduling_algorithm)
            return held("device", create_infer_model=lambda _: model)

    kinds = {"FormatType": {"FLOAT32": "f32"}, "HailoSchedulingAlgorithm": {"NONE": "none", "ROUND_ROBIN": "turns"}}
    return SimpleNamespace(VDevice=VDevice, **{name: SimpleNamespace(**values) for name, values in kinds.items()})


@pytest.mark.parametrize("name", ["policy.onnx", "manifest.json"])
def test_a_damaged_bundle_is_refused(bundle, name):
    path = Path(shutil.copytree(bundle, "damaged"), name)
    content = bytearray(path.read_bytes())
    content[content.index(b"1", len(content) // 2)] ^= 2
    path.write_bytes(content)
    with pytest.raises(ActpredError, match="damaged"):
        drive("damaged")


def test_a_compiled_bundle_binds_by_name_and_releases_the_device(bundle, monkeypatch, capsys):
    compiled, released = Path(shutil.copytree(bundle, "compiled")), []
    (compiled / "policy.hef").touch()
    monkeypatch.setitem(sys.modules, "hailo_platform", stand_in(bundle / "policy.onnx", released))
    assert np.allclose(drive(compiled), drive(bundle), atol=1e-3)
    assert "HailoRT" in capsys.readouterr().err and released == ["model", "device"]


def test_a_graph_outside_the_known_form_is_refused(onnx_file):
    with pytest.raises(ActpredError, match="outside the known-good set"):
        check_form(onnx.load(onnx_file))


def test_collapsed_batch_norm_is_refused(pt, data, refused):
    metadata, stored = checkpoint.read(pt)
    weights = {name: value * 1e-9 if "running_var" in name else value for name, value in stored["weights"].items()}
    checkpoint.save(Path("flat.pt"), metadata, weights)
    assert "BatchNorm" in refused(
        "export", "--model", "flat.pt", "--target", "hailo10h", "--data-dir", data, "--output", "b"
    )
    assert not Path("b").exists()


def test_int8_is_smaller_and_close(pt, onnx_file, data, cli):
    assert "mean 8-bit error" in cli("export", "--model", pt, "--int8", "--data-dir", data, "--output", "q.onnx")
    assert Path("q.onnx").stat().st_size < onnx_file.stat().st_size
    assert (abs(drive("q.onnx") - drive(pt)) <= [4, 0.05, 0]).all()
