"""Static 8-bit quantisation with ONNX Runtime: for a faster CPU model, and to screen a graph for the NPU."""

import logging
import tempfile
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnxruntime import quantization

from actpred.errors import ActpredError
from actpred.evaluation.latency import time_steps
from actpred.exporting import onnx_graph, onnx_splice, samples
from actpred.metadata import ModelMetadata
from actpred.policies.base import Policy
from actpred.predict import ActionPredictorInference
from actpred.runtime.onnx_backend import OnnxBackend
from actpred.utils.console import table

MAX_ERROR = 0.05  # mean difference from the float model, as a share of the column's range
BIG_MATRIX = 100_000  # weights; a smaller product gains no speed from 8 bits and only loses precision


class _Feeds(quantization.CalibrationDataReader):
    def __init__(self, feeds: Iterable[dict[str, np.ndarray]]):
        self.feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantize(model: onnx.ModelProto, feeds: Iterable[dict[str, np.ndarray]], **how: Any) -> onnx.ModelProto:
    """ONNX Runtime's static quantisation, calibrated on `feeds`."""
    with tempfile.TemporaryDirectory() as scratch:
        source, result = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        onnx.save(model, source)
        logging.disable(logging.WARNING)  # advice for its own users, through the root logger
        try:
            quantization.quantize_static(
                source, result, _Feeds(feeds), activation_type=quantization.QuantType.QUInt8, **how
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(result)


def folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With every constant computed ahead, so that weights are plain initialisers."""
    with tempfile.TemporaryDirectory() as scratch:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = f"{scratch}/folded.onnx", 3
        ort.InferenceSession(model.SerializeToString(), options, disabled_optimizers=["MatMulAddFusion"])
        result = onnx.load(options.optimized_model_filepath)
    result.ClearField("opset_import")  # the runtime lists all of its own domains
    result.opset_import.extend(model.opset_import)
    return result


def error_table(metadata: ModelMetadata, got: np.ndarray, expected: np.ndarray, what: str) -> str:
    """The difference per column in the user's units. Raises if one is not small."""
    gaps = abs(got - expected).reshape(-1, got.shape[-1])
    spread, varying = metadata.actions.high - metadata.actions.low, np.flatnonzero(metadata.actions.varies)
    rows = [(metadata.columns[i], spread[i], gaps[:, i].mean(), gaps[:, i].max()) for i in varying]
    for name, size, mean, _ in rows:
        if not mean <= MAX_ERROR * size:
            raise ActpredError(
                f"{what} is off by {mean:.3g} on average in {name}, over {MAX_ERROR:.0%} of its range of "
                f"{size:.3g}; check that --data-dir resembles the training data and that actions are normalised"
            )
    return table(["column", "range", "mean 8-bit error", "largest"], rows)


def _worth_quantizing(part: str, model: onnx.ModelProto) -> list[str]:
    sizes = {weight.name: np.prod(weight.dims) for weight in model.graph.initializer}
    nodes = model.graph.node
    chosen = [n for n in nodes if n.op_type in ("MatMul", "Gemm") and sizes.get(n.input[1], 0) >= BIG_MATRIX]
    if part == "encode":  # from the first convolution to the last, so that the CNN never leaves 8 bits
        convolutions = [i for i, node in enumerate(nodes) if node.op_type == "Conv"]
        inside = nodes[convolutions[0] : convolutions[-1] + 1]
        is_cnn = all(node.op_type != "LayerNormalization" for node in inside)
        chosen += [n for n in inside if n.op_type == "Conv" or (is_cnn and n.op_type in ("Relu", "Add", "MaxPool"))]
    return [] if part == "read" else [node.name for node in chosen]  # an instruction is read only once


def _widen_pixel_constants(model: onnx.ModelProto, width: int) -> None:
    """An int8 CNN runs channels-last, where scaling the pixels three numbers at a time took a quarter of it."""
    weights = {weight.name: weight for weight in model.graph.initializer}
    for node in takewhile(lambda node: node.op_type != "Conv", model.graph.node):
        if node.op_type in ("Mul", "Add") and (weight := weights.get(node.input[1])) and weight.dims == [1, 3, 1, 1]:
            weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).repeat(width, 3), weight.name))


def to_int8(
    policy: Policy, parts: dict[str, onnx.ModelProto], floating: bytes, real: samples.Sample, output: Path
) -> tuple[bytes, str]:
    """The int8 file, and a summary of its speed and its errors."""
    metadata, small = policy.metadata, {}
    inputs = [onnx_graph.part_inputs(policy, some) for some in samples.pieces(real, 8)]
    for part, model in parts.items():
        small[part] = model = folded(model)
        if part == "encode":
            _widen_pixel_constants(model, metadata.config.image_size.width)
        if names := _worth_quantizing(part, model):
            feeds = ({name: value.numpy() for name, value in some[part].items()} for some in inputs)
            # 7-bit weights, because x86 chips without VNNI overflow on full-range products.
            small[part] = quantize(model, feeds, nodes_to_quantize=names, per_channel=True, reduce_range=True)
            del small[part].graph.value_info[:]
    data = onnx_splice.pack(metadata, small)
    files = {"float": floating, "int8": data}
    both = {name: ActionPredictorInference(OnnxBackend(file, output, 1)) for name, file in files.items()}
    some = samples.pieces(real, 96)[0]
    errors = error_table(metadata, samples.answers(both["int8"], some), samples.truth(policy, some), "the int8 model")
    turns = [[time_steps(predictor, metadata.config.image_size, 0.1) for predictor in both.values()] for _ in range(3)]
    times = [np.median(np.concatenate(samples_ms)) for samples_ms in zip(*turns, strict=True)]
    rows = [(name, len(file) / 1e6, ms) for (name, file), ms in zip(files.items(), times, strict=True)]
    speed = table(["model", "MB", "ms per step, one thread"], rows)
    return data, f"{times[0] / times[1]:.2f} times the float model's speed here\n\n{speed}\n\n{errors}"
