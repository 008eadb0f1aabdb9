"""Instructions to token ids, without torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from actpred.config import VlaConfig
from actpred.errors import ActpredError, first_line
from actpred.metadata import ModelMetadata


def fetch_text(config: VlaConfig, instructions: set[str]) -> dict[str, Any]:
    """What a model file must carry to read instructions offline."""
    from transformers import AutoConfig, AutoTokenizer

    name = config.text_model or config.tokenizer
    try:
        tokenizer = AutoTokenizer.from_pretrained(str(Path(name)) if Path(name).is_dir() else name)
        model = AutoConfig.from_pretrained(name).to_dict() if config.text_model else None
    except Exception as error:  # the hub, its HTTP client and transformers share no base class
        raise ActpredError(f"{name} could not be loaded from a folder or the hub: {first_line(error)}") from None
    text = {"tokenizer": tokenizer.backend_tokenizer.to_str(), "vocabulary": len(tokenizer), "model": model}
    return text | {"recorded": sorted({token for words in instructions for token in tokenizer.encode(words)})}


class InstructionTokenizer:
    """The tokenizer that a model file carries."""

    def __init__(self, metadata: ModelMetadata):
        assert metadata.text and isinstance(metadata.config, VlaConfig)
        self.tokenizer, self.max_len = Tokenizer.from_str(metadata.text["tokenizer"]), metadata.config.max_len
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()

    def token_ids(self, instructions: Sequence[str]) -> np.ndarray:
        """(instructions, max_len), padded with -1."""
        rows = [self.tokenizer.encode(text).ids for text in instructions]
        padded = np.full((len(rows), self.max_len), -1, np.int64)
        for text, row, out in zip(instructions, rows, padded, strict=True):
            if not text.strip():
                raise ActpredError("the instruction is empty")
            if len(row) > self.max_len:
                raise ActpredError(f"{text[:40]!r}... has {len(row)} tokens; --max-len is {self.max_len}")
            out[: len(row)] = row
        return padded
