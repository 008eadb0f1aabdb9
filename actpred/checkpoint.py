"""The .pt file: a card as JSON and the weights, read without unpickling any code."""

import io
import pkgutil
import warnings
from pathlib import Path
from typing import Any

import torch

from actpred.card import Card
from actpred.config import POLICIES
from actpred.errors import ActpredError
from actpred.files import write_whole
from actpred.policy import Policy


def build(card: Card, fetch: bool = False) -> Policy:
    network = pkgutil.resolve_name(POLICIES[card.policy].network)(card, fetch)
    return network.to(memory_format=torch.channels_last).eval()


def save(path: Path, card: Card, weights: dict[str, torch.Tensor], **more: Any) -> None:
    buffer = io.BytesIO()  # written by us, a full disk is an OSError that names the file
    torch.save({"card": card.to_json(), "weights": weights, **more}, buffer)
    write_whole(path, buffer.getbuffer())


def read(path: Path) -> tuple[Card, dict[str, Any]]:
    if not path.is_file():
        raise ActpredError(f"{path} does not exist or is not a file")
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = torch.load(path, "cpu", weights_only=True, mmap=True)
        text = stored["card"]
    except Exception:  # a foreign file can fail in the unpickler in any way
        raise ActpredError(f"{path} is not an actpred .pt model, or is damaged") from None
    return Card.from_json(text, path), stored


def load(path: Path) -> Policy:
    card, stored = read(path)
    try:
        policy = build(card)
        policy.load_state_dict(stored["weights"])
    except (KeyError, TypeError, RuntimeError, MemoryError):
        raise ActpredError(f"{path} is damaged: its weights do not fit its configuration") from None
    return policy
