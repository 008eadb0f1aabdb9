"""The default policy in the form that Hailo's compiler is reported to accept, traced from the policy itself."""

import copy
from collections import Counter

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from actpred.errors import ActpredError
from actpred.exporting import onnx_graph
from actpred.exporting.int8 import folded
from actpred.model import ActionPredictor, Block, Keypoints
from actpred.policies.layers import Attention

OPSET = 17  # seen working on both compiler lines; our operators are the same in 17 and 18
OPERATORS = {"Transpose", "Conv", "Relu", "AveragePool", "Concat", "Add", "Mul", "MatMul", "Softmax"}
OPERATORS |= {"LayerNormalization", "Slice", "Squeeze"}
OUTPUT = "output"
WINDOW: dict = {"pads": [0] * 4, "strides": [1, 1]}
DEFAULTS: dict[str, dict] = {
    "Conv": WINDOW | {"dilations": [1, 1], "group": 1},
    "AveragePool": WINDOW | {"ceil_mode": 0, "count_include_pad": 0},
    "Softmax": {"axis": -1},
    "LayerNormalization": {"axis": -1, "epsilon": 1e-5},
}


class SeparateHeads(nn.Module):
    """An `Attention` with its weights cut up by head, so that no tensor is ever reshaped."""

    def __init__(self, attention: Attention):
        super().__init__()
        self.out, size = attention.out, attention.out.in_features // attention.heads
        self.heads = nn.ModuleList()
        for first in range(0, size * attention.heads, size):
            head = nn.ModuleList(copy.deepcopy([attention.query, attention.key, attention.value]))
            for linear, scale in zip(head, (size**-0.5, 1, 1), strict=True):
                for weight in linear.parameters():
                    weight.data = weight.data[first : first + size] * scale
            self.heads.append(head)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:  # (1, 1, tokens, width)
        """Attend head by head."""
        mixed = [(q(query) @ k(key).transpose(2, 3)).softmax(3) @ v(value) for q, k, v in self.heads]  # type: ignore[misc,has-type]
        return self.out(torch.cat(mixed, 3))


class RowsInLine(nn.Module):
    """Lays a feature map's rows end to end, without a reshape."""

    def forward(self, cells: Tensor) -> Tensor:
        """(1, channels, rows, columns) to (1, channels, 1, rows * columns)."""
        return torch.cat([cells[:, :, row : row + 1] for row in range(cells.shape[2])], 3)


def npu_form(policy: ActionPredictor, whole: bool) -> onnx.ModelProto:
    """Float NHWC inputs, batch 1: the whole network in network units, or only the CNN."""
    policy, config = copy.deepcopy(policy), policy.metadata.config
    for block in policy.modules():
        if isinstance(block, Block) and isinstance(block.attention, Attention):
            block.attention = SeparateHeads(block.attention)
    if isinstance(policy.to_tokens, Keypoints):
        policy.to_tokens.unroll = RowsInLine()
    count, cameras = (config.frame_len, config.num_cameras) if whole else (config.span, 1)
    example = {f"frame{i}": torch.zeros(1, *config.image_size, 3) for i in range(count * cameras)}
    if whole and config.history_len:
        example["history"] = torch.zeros(1, 1, config.history_len, config.action_dim)
    if whole and config.state_dim:
        example["state"] = torch.zeros(1, 1, 1, config.state_dim)
    if whole:
        example["pred"] = policy.pred.detach()[None]

    def forward(inputs: dict[str, Tensor]) -> Tensor:
        frames = list(inputs.values())
        if not whole:
            return policy.encode(*frames)
        views = [range(camera * count, camera * count + config.views) for camera in range(cameras)]
        seen = [torch.cat([policy.encode(*frames[i : i + config.span]) for i in view], 2) for view in views]
        known = inputs.get("history"), inputs.get("state"), inputs["pred"]
        return policy.action_out(policy.attend(torch.cat(seen, 3), *known))

    model = folded(onnx_graph.trace(policy, forward, example, OUTPUT, any_batch=False))
    model.opset_import[0].version, model.ir_version = OPSET, 8
    _own_weights(model.graph)
    _spell_out(model.graph)
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def _own_weights(graph: onnx.GraphProto) -> None:
    """Give every use of a constant a copy of its own, and every node a name."""
    shared = {weight.name: numpy_helper.to_array(weight) for weight in graph.initializer}
    del graph.initializer[:], graph.value_info[:]
    for index, node in enumerate(graph.node):
        node.name = f"{node.op_type}_{index}"
        for position, name in enumerate(node.input):
            if name in shared:
                node.input[position] = f"{node.name}_{position}"
                graph.initializer.append(numpy_helper.from_array(shared[name], node.input[position]))


def _spell_out(graph: onnx.GraphProto) -> None:
    """The parser does not know ONNX's default attributes."""
    shapes = {weight.name: list(weight.dims) for weight in graph.initializer}
    for node in graph.node:
        defaults = dict(DEFAULTS.get(node.op_type, {}))
        if node.op_type == "Conv":
            defaults["kernel_shape"] = shapes[node.input[1]][2:]
        given = {attribute.name for attribute in node.attribute}
        node.attribute.extend(helper.make_attribute(k, v) for k, v in defaults.items() if k not in given)


def check_form(model: onnx.ModelProto) -> None:
    """Refuse a graph with an operator, a shape or a shared weight that is not known to compile."""
    onnx.checker.check_model(model)
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    if odd := {node.op_type for node in graph.node} - OPERATORS:
        raise ActpredError(f"the NPU graph has operators outside the known-good set: {', '.join(sorted(odd))}")
    values = {value.name: value for value in (*graph.input, *graph.value_info, *graph.output)}
    for name in [value.name for value in graph.input] + [name for node in graph.node for name in node.output]:
        shape = [dim.dim_value for dim in values[name].type.tensor_type.shape.dim] if name in values else []
        if len(shape) != 4 or shape[0] != 1 or min(shape) < 1:
            raise ActpredError(f"{name} in the NPU graph has shape {shape}, not a static rank 4 with batch 1")
    uses = Counter(name for node in graph.node for name in node.input)
    for weight in graph.initializer:
        if uses[weight.name] != 1:
            raise ActpredError(f"the weight {weight.name} is shared in the NPU graph, which crashes the parser")
        if not np.isfinite(numpy_helper.to_array(weight)).all():
            raise ActpredError("the model's weights hold NaN or infinity; train it again")
