"""The .pt file: the metadata as JSON and the weights, read without unpickling any code."""

import io
import pkgutil
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook

from actpred.config import POLICIES
from actpred.errors import ActpredError
from actpred.metadata import ModelMetadata
from actpred.policies.base import Policy
from actpred.utils.files import write_whole

SPARE_WEIGHTS = 10_000_000  # timm builds a classifier and then drops it


def build(metadata: ModelMetadata, fetch: bool = False) -> Policy:
    """An untrained policy. `fetch` downloads any pretrained parts."""
    network = pkgutil.resolve_name(POLICIES[metadata.policy].network)(metadata, fetch)
    return network.to(memory_format=torch.channels_last).eval()


def save(path: Path, metadata: ModelMetadata, weights: dict[str, torch.Tensor], **more: Any) -> None:
    """Write a .pt file, whole or not at all."""
    buffer = io.BytesIO()  # written by us, a full disk is an OSError that names the file
    torch.save({"card": metadata.to_json(), "weights": weights, **more}, buffer)
    write_whole(path, buffer.getbuffer())


def read(path: Path) -> tuple[ModelMetadata, dict[str, Any]]:
    """A .pt file's metadata, and all else that it holds."""
    if not path.is_file():
        raise ActpredError(f"{path} does not exist or is not a file")
    try:
        with zipfile.ZipFile(path) as archive:  # torch reads past a wrong checksum
            if archive.testzip():
                raise zipfile.BadZipFile
        with warnings.catch_warnings(action="ignore"):
            stored = torch.load(path, "cpu", weights_only=True)
        text = stored["card"]
    except Exception:  # a foreign file can fail in the unpickler in any way
        raise ActpredError(f"{path} is not an actpred .pt model, or is damaged") from None
    return ModelMetadata.from_json(text, path), stored


@contextmanager
def _at_most(weights: int) -> Iterator[None]:
    """Stop building a network far larger than its file. A parameter is announced before its memory is touched."""

    def count(module: torch.nn.Module, name: str, parameter: torch.Tensor) -> None:
        nonlocal weights
        if (weights := weights - parameter.numel()) < 0:
            raise MemoryError

    with register_module_parameter_registration_hook(count):
        yield


def load(path: Path) -> Policy:
    """The trained policy in a .pt file."""
    metadata, stored = read(path)
    try:
        with _at_most(path.stat().st_size + SPARE_WEIGHTS):
            policy = build(metadata)
        policy.load_state_dict(stored["weights"])
    except (KeyError, TypeError, RuntimeError, MemoryError, AssertionError):
        raise ActpredError(f"{path} is damaged: its weights do not fit its configuration") from None
    return policy
