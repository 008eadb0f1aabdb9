"""The interface of everything that can run a model file."""

import zlib
from typing import Protocol

import numpy as np

from actpred.metadata import ModelMetadata

MANIFEST = "manifest.json"  # marks a folder as a bundle


def checksum(data: bytes | memoryview) -> str:
    """Eight characters that change when a bit of `data` does."""
    return f"{zlib.crc32(data):08x}"


class Backend(Protocol):
    """Runs a model's three parts on NumPy arrays with a batch of one."""

    metadata: ModelMetadata
    name: str

    def run(self, part: str, **inputs: np.ndarray) -> np.ndarray:
        """`encode` takes frame0..., `read` token_ids, and `decide` features and `ModelMetadata.inputs`."""

    def close(self) -> None:
        """Release whatever the model holds."""
