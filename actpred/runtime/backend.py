"""The interface of everything that can run a model file."""

from typing import Protocol

import numpy as np

from actpred.metadata import ModelMetadata

MANIFEST = "manifest.json"  # marks a folder as a bundle


class Backend(Protocol):
    metadata: ModelMetadata
    name: str

    def run(self, part: str, **inputs: np.ndarray) -> np.ndarray:
        """`encode` takes frame0..., `read` token_ids, and `decide` features and `ModelMetadata.inputs`."""

    def close(self) -> None: ...
