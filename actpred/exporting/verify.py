"""Checking that an export answers as torch does."""

from pathlib import Path

import numpy as np

from actpred.data.episodes import camera_folder
from actpred.errors import ActpredError
from actpred.exporting import samples
from actpred.metadata import ModelMetadata
from actpred.policies.base import Policy
from actpred.predict import ActionPredictorInference
from actpred.runtime.onnx_backend import OnnxBackend, session

TOLERANCE = 1e-4  # of each column's range


def check_same(metadata: ModelMetadata, got: np.ndarray, expected: np.ndarray, what: str) -> float:
    """The worst difference, as a share of its column's range."""
    stats = metadata.actions
    # A column such as 1000 to 1000.1 cannot be held more finely than float32 allows.
    spread = np.maximum(stats.high - stats.low, 4 * np.spacing(abs(stats.mean)) / TOLERANCE + 1e-12)
    if not np.isfinite(expected).all():
        raise ActpredError("the model produces NaN or infinity, so nothing was exported; train it again")
    gaps = (abs(got - expected) / spread).reshape(-1, len(spread)).max(0)
    if not gaps.max() <= TOLERANCE:
        raise ActpredError(
            f"{what} differs from torch by {gaps.max():.2g} of the range of {metadata.columns[gaps.argmax()]} "
            f"(the limit is {TOLERANCE:g}), so nothing was exported"
        )
    return float(gaps.max())


def verify(policy: Policy, data: bytes, output: Path) -> float:
    """Check the plain graph at two batch sizes, and the parts through the predictor."""
    metadata, plain, worst = policy.metadata, session(data, 0), 0.0
    for count in 1, 3:
        sample = samples.invented(metadata, count)
        feed = {name: value.numpy() for name, value in sample.items() if name != "images"}
        feed |= {camera_folder(name): sample["images"][:, :, i].numpy() for i, name in enumerate(metadata.cameras)}
        expected, outputs = samples.truth(policy, sample), plain.run(None, feed)
        for got, wanted in zip(outputs, (expected[:, 0], expected), strict=False):
            worst = max(worst, check_same(metadata, got, wanted, f"the ONNX graph at batch {count}"))
    streamed = samples.answers(ActionPredictorInference(OnnxBackend(data, output)), sample)
    return max(worst, check_same(metadata, streamed, expected, "the ONNX predictor"))
