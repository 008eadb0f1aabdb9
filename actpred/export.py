"""The export command: ONNX, int8 ONNX or an NPU bundle, each checked before it is kept."""

from pathlib import Path
from typing import Any

import numpy as np

from actpred import checkpoint, graphs, samples
from actpred.backends import OnnxBackend, session
from actpred.card import Card
from actpred.commands import ExportOptions
from actpred.episodes import camera_folder
from actpred.errors import ActpredError
from actpred.files import write_whole
from actpred.policy import Policy
from actpred.predict import ActionPredictorInference

TOLERANCE = 1e-4  # of each column's range


def check_same(card: Card, got: np.ndarray, expected: np.ndarray, what: str) -> float:
    """The worst difference, as a share of its column's range."""
    stats = card.actions
    # A column such as 1000 to 1000.1 cannot be held more finely than float32 allows.
    spread = np.maximum(stats.high - stats.low, 4 * np.spacing(abs(stats.mean)) / TOLERANCE + 1e-12)
    if not np.isfinite(expected).all():
        raise ActpredError("the model produces NaN or infinity, so nothing was exported; train it again")
    gaps = (abs(got - expected) / spread).reshape(-1, len(spread)).max(0)
    if not gaps.max() <= TOLERANCE:
        raise ActpredError(
            f"{what} differs from torch by {gaps.max():.2g} of the range of {card.columns[gaps.argmax()]} "
            f"(the limit is {TOLERANCE:g}), so nothing was exported"
        )
    return float(gaps.max())


def verify(policy: Policy, data: bytes, output: Path) -> float:
    """Check the plain graph at two batch sizes, and the parts through the predictor."""
    card, plain, worst = policy.card, session(data, 0), 0.0
    for count in 1, 3:
        sample = samples.invented(card, count)
        feed = {name: value.numpy() for name, value in sample.items() if name != "images"}
        feed |= {camera_folder(name): sample["images"][:, :, i].numpy() for i, name in enumerate(card.cameras)}
        expected, outputs = samples.truth(policy, sample), plain.run(None, feed)
        for got, wanted in zip(outputs, (expected[:, 0], expected), strict=False):
            worst = max(worst, check_same(card, got, wanted, f"the ONNX graph at batch {count}"))
    streamed = samples.answers(ActionPredictorInference(OnnxBackend(data, output)), sample)
    return max(worst, check_same(card, streamed, expected, "the ONNX predictor"))


def export(**given: Any) -> str:
    """Export with the options of the command line, as keywords, and return the summary that it prints."""
    options = ExportOptions(**given)
    policy = checkpoint.load(options.model)
    policy.card.training.get("options", {}).clear()  # they name folders on this computer
    if options.target:
        from actpred.npu import export_bundle

        return export_bundle(policy, options)
    output = options.output or options.model.with_suffix(".int8.onnx" if options.int8 else ".onnx")
    if output.suffix.lower() != ".onnx" or output.is_dir():
        raise ActpredError(f"--output must be a file name that ends in .onnx, not {output}")
    real = samples.recorded(policy.card, options.data_dir, 256) if options.data_dir else None
    examples = graphs.part_inputs(policy, samples.invented(policy.card, 2))
    parts = {part: graphs.trace_part(policy, part, example) for part, example in examples.items()}
    data = graphs.pack(policy.card, parts)
    summary = f"matches torch within {verify(policy, data, output):.1g} of each column's range"
    if real:
        from actpred.quantize import to_int8

        data, summary = to_int8(policy, parts, data, real, output)
    write_whole(output, data)
    return f"Wrote {output} ({len(data) / 1e6:.1f} MB): {summary}"
