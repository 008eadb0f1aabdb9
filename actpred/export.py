"""The export command: ONNX, int8 ONNX or an NPU bundle, each checked before it is kept."""

from typing import Any

from actpred.errors import ActpredError
from actpred.exporting import onnx_graph, onnx_splice, samples
from actpred.exporting.options import ExportOptions
from actpred.exporting.verify import verify
from actpred.policies import checkpoint
from actpred.utils.files import write_whole


def export(**given: Any) -> str:
    """Export with the options of the command line, as keywords, and return the summary that it prints."""
    options = ExportOptions(**given)
    policy = checkpoint.load(options.model)
    policy.metadata.training.get("options", {}).clear()  # they name folders on this computer
    if options.target:
        from actpred.exporting.hailo_bundle import export_bundle

        return export_bundle(policy, options)
    output = options.output or options.model.with_suffix(".int8.onnx" if options.int8 else ".onnx")
    if output.suffix.lower() != ".onnx" or output.is_dir():
        raise ActpredError(f"--output must be a file name that ends in .onnx, not {output}")
    real = samples.recorded(policy.metadata, options.data_dir, 256) if options.data_dir else None
    examples = onnx_graph.part_inputs(policy, samples.invented(policy.metadata, 2))
    parts = {part: onnx_graph.trace_part(policy, part, example) for part, example in examples.items()}
    data = onnx_splice.pack(policy.metadata, parts)
    summary = f"matches torch within {verify(policy, data, output):.1g} of each column's range"
    if real:
        from actpred.exporting.int8 import to_int8

        data, summary = to_int8(policy, parts, data, real, output)
    write_whole(output, data)
    return f"Wrote {output} ({len(data) / 1e6:.1f} MB): {summary}"
