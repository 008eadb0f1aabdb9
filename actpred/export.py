"""Exporting: a .pt file in, and ONNX, int8 ONNX or an NPU bundle out, each checked before it is kept."""

from pathlib import Path
from typing import Any

from actpred.errors import ActpredError
from actpred.exporting import samples
from actpred.exporting.onnx_graph import trace_parts
from actpred.exporting.onnx_splice import pack
from actpred.exporting.options import ExportOptions
from actpred.exporting.verify import verify
from actpred.policies import checkpoint
from actpred.runtime.onnx_backend import OnnxBackend
from actpred.utils.files import write_whole

CALIBRATION_SAMPLES = 256


def export(**given: Any) -> str:
    """Export with the options of the command line, as keywords, and return the summary that it prints."""
    options = ExportOptions(**given)
    policy = checkpoint.load(options.model)
    policy.metadata.training["options"].clear()  # they name folders on this computer
    if options.target:
        from actpred.exporting.hailo_bundle import export_bundle

        return export_bundle(policy, options)
    output = options.onnx_file
    if output.suffix.lower() != ".onnx" or output.is_dir():
        raise ActpredError(f"--output must be a file name that ends in .onnx, not {output}")
    parts = trace_parts(policy)
    data = pack(policy.metadata, parts)
    summary = f"matches torch within {verify(policy, data, output):.1g} of each column's range"
    if options.data_dir:
        from actpred.exporting.int8 import to_int8

        real = samples.recorded(policy.metadata, options.data_dir, CALIBRATION_SAMPLES)
        data, summary = to_int8(policy, parts, data, real, output)
    write_whole(output, data)
    return f"Wrote {output} ({len(data) / 1e6:.1f} MB): {summary}"


def in_memory(model: Path) -> OnnxBackend:
    """A .pt model as ONNX Runtime runs it, which takes several times less time a step than torch."""
    policy = checkpoint.load(model)
    return OnnxBackend(pack(policy.metadata, trace_parts(policy)), model)
