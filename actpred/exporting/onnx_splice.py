"""Storing a model's parts in its ONNX file without a second copy of the weights.

This is here for speed alone. The parts let a stream encode each frame once: a step through the whole graph takes 30%
longer for the default policy.
"""

import base64
import json
import zlib

import onnx
from onnx import compose, helper

from actpred.exporting.onnx_graph import OPSET, plain_graph
from actpred.metadata import ModelMetadata
from actpred.runtime.backend import checksum
from actpred.runtime.onnx_backend import CHECKSUM_KEY, METADATA_KEY, PARTS_KEY


def _field_header(field: int, length: int) -> bytes:
    """How protobuf announces a nested message of this length."""
    groups = [length >> shift & 127 for shift in range(0, max(1, length.bit_length()), 7)]
    return bytes([field << 3 | 2, *(group | 128 for group in groups[:-1]), groups[-1]])


def pack(metadata: ModelMetadata, parts: dict[str, onnx.ModelProto]) -> bytes:
    """The file. Protobuf merges concatenated messages, so a part's head followed by a slice of this file is a model."""
    public = {name: [v.name for v in part.graph.input] for name, part in parts.items()}
    parts = {name: compose.add_prefix(part, f"{name}/") for name, part in parts.items()}
    model = helper.make_model(plain_graph(metadata, parts), producer_name="actpred", ir_version=10)
    model.opset_import[0].version = OPSET
    for part in parts.values():
        model.graph.initializer.extend(part.graph.initializer)
    data, index = model.SerializeToString(), {}
    for name, part in parts.items():
        weights = onnx.GraphProto(initializer=part.graph.initializer).SerializeToString()
        del part.graph.initializer[:]
        renamed = dict(zip((value.name for value in part.graph.input), public[name], strict=True))
        for value in part.graph.input:
            value.name = renamed[value.name]
        for node in part.graph.node:
            node.input[:] = [renamed.get(source, source) for source in node.input]
        head = part.SerializeToString() + _field_header(onnx.ModelProto.GRAPH_FIELD_NUMBER, len(weights))
        start = data.index(weights)
        span = {"start": start, "stop": start + len(weights), "crc": zlib.crc32(weights)}
        index[name] = {"head": base64.b64encode(head).decode(), **span}
    tail = onnx.ModelProto()
    helper.set_model_props(
        tail, {METADATA_KEY: metadata.to_json(), PARTS_KEY: json.dumps(index), CHECKSUM_KEY: 8 * "0"}
    )
    data += tail.SerializeToString()[:-8]  # the checksum is the file's last bytes, and covers all before them
    return data + checksum(data).encode()
