"""From a torch policy to ONNX graphs: one for each of its parts, and the plain one that joins them."""

import io
import warnings
from collections.abc import Callable

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from actpred.data.episodes import camera_folder
from actpred.exporting.samples import invented
from actpred.metadata import ModelMetadata
from actpred.policies.base import Policy

OPSET = 18


class _Call(nn.Module):
    """A function of a network's, as the module that the exporter wants."""

    def __init__(self, network: nn.Module, function: Callable[[dict[str, Tensor]], Tensor], names: list[str]):
        super().__init__()
        self.network, self.function, self.names = network, function, names

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.function(dict(zip(self.names, inputs, strict=True)))


def trace(
    network: nn.Module,
    function: Callable[[dict[str, Tensor]], Tensor],
    example: dict[str, Tensor],
    output: str,
    any_batch: bool = True,
) -> onnx.ModelProto:
    """`function`, which uses `network`, as an ONNX model."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The exporter that replaces this one takes thirty times as long over a small network.
        torch.onnx.export(
            _Call(network, function, list(example)).eval(),
            (list(example.values()),),
            file,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=[output],
            dynamic_axes={name: {0: "batch"} for name in [*example, output]} if any_batch else None,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def part_inputs(policy: Policy, sample: dict[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    """What each part receives when the policy is called with `sample`."""
    images, span = sample["images"], policy.metadata.config.span
    parts = {"encode": {f"frame{i}": images[:, i - span].flatten(0, 1) for i in range(span)}}
    with torch.no_grad():
        known = sample | {"features": policy.encode_windows(images)[:, 0].contiguous()}
        if policy.metadata.text:
            parts["read"], known["text"] = (
                {"token_ids": sample["token_ids"]},
                policy.encode_text(sample["token_ids"]),
            )
    return parts | {"decide": {name: known[name] for name in ["features", *policy.metadata.inputs]}}


def trace_part(policy: Policy, part: str, example: dict[str, Tensor]) -> onnx.ModelProto:
    """One of the policy's three parts as an ONNX model."""
    return trace(policy, lambda inputs: policy.run(part, inputs), example, "result")


def trace_parts(policy: Policy) -> dict[str, onnx.ModelProto]:
    """Every part of the policy, by name."""
    examples = part_inputs(policy, invented(policy.metadata, 2))
    return {part: trace_part(policy, part, example) for part, example in examples.items()}


def plain_graph(metadata: ModelMetadata, parts: dict[str, onnx.ModelProto]) -> onnx.GraphProto:
    """Wire the parts together: cut the windows into views, encode those, decide."""
    config, nodes, constants = metadata.config, [], []

    def constant(name: str, value: object) -> str:
        constants.append(numpy_helper.from_array(np.array(value, np.int64), name))
        return name

    def add(operator: str, inputs: list[str], output: str, **attributes: int) -> str:
        nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))  # type: ignore[arg-type]
        return output

    frame, cameras = [*config.image_size, 3], [camera_folder(camera) for camera in metadata.cameras]
    inputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, ["batch", config.frame_len, *frame])
        for name in cameras
    ]
    images = add("Concat", cameras, "all_images", axis=1)
    views = (np.arange(len(cameras))[:, None] * config.frame_len + np.arange(config.views)).ravel()
    for i in range(config.span):
        picked = add("Gather", [images, constant(f"frames{i}", views + i)], f"picked{i}", axis=1)
        add("Reshape", [picked, constant(f"flat{i}", [-1, *frame])], f"encode/frame{i}")
    nodes += parts["encode"].graph.node
    features = [dim.dim_value for dim in parts["decide"].graph.input[0].type.tensor_type.shape.dim]
    add("Reshape", ["encode/result", constant("windows", [-1, *features[1:]])], "decide/features")
    for name in [name for name in ("read", "decide") if name in parts]:
        for value in parts[name].graph.input:
            public = value.name.removeprefix(f"{name}/")
            if public != "features":
                add("Identity", ["read/result" if public == "text" else public], value.name)
            if public not in ("features", "text"):
                inputs.append(helper.make_value_info(public, value.type))
        nodes += parts[name].graph.node
    outputs = {add("Gather", ["decide/result", constant("now", 0)], "predicted_action", axis=1): []}  # type: dict
    if config.chunk > 1:
        outputs[add("Identity", ["decide/result"], "action_chunk")] = [config.chunk]
    results = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *middle, config.action_dim])
        for name, middle in outputs.items()
    ]
    return helper.make_graph(nodes, "actpred", inputs, results, constants)
