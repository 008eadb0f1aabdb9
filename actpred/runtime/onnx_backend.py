"""Running an .onnx file."""

import base64
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from actpred.errors import ActpredError, first_line
from actpred.metadata import ModelMetadata
from actpred.runtime.backend import checksum

METADATA_KEY, PARTS_KEY, CHECKSUM_KEY = "actpred.card", "actpred.parts", "actpred.crc32"


def session(model: bytes, threads: int = 1, optimize: bool = True, batch: int | None = None) -> Any:
    """An ONNX Runtime session on the CPU."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the robot
    if batch:
        options.add_free_dimension_override_by_name("batch", batch)
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    # That fusion puts two reshapes around every layer, which cost more than it saves.
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"])


class OnnxBackend:
    """The file's own graph takes whole windows. Its metadata holds the same nodes as separate parts, and
    where in the file their weights lie, so a stream encodes each frame once and no weight is stored twice."""

    name = "ONNX Runtime"

    def __init__(self, data: bytes, source: Path, threads: int | None = None):
        try:
            properties = session(data, optimize=False).get_modelmeta().custom_metadata_map
        except ModuleNotFoundError:
            raise
        except Exception:  # ONNX Runtime's errors share no base class
            properties = {}
        if METADATA_KEY not in properties:
            raise ActpredError(f"{source} is not a model made by actpred, or is damaged")
        if CHECKSUM_KEY in properties and not data.endswith(checksum(memoryview(data)[:-8]).encode()):
            raise ActpredError(f"{source} was damaged or edited; export it again")
        self.metadata = ModelMetadata.from_json(properties[METADATA_KEY], source)
        if threads is None:  # a small network loses more to coordination than it gains
            threads = 1 if self.metadata.config.backbone == "simple" else 0
        self.parts = {}
        try:
            for name, part in json.loads(properties[PARTS_KEY]).items():
                weights = memoryview(data)[part["start"] : part["stop"]]
                if zlib.crc32(weights) != part["crc"]:
                    raise ValueError("its weights have changed")
                self.parts[name] = session(base64.b64decode(part["head"]) + weights, threads, batch=1)
        except Exception as error:
            raise ActpredError(f"{source} was damaged or edited ({first_line(error)}); export it again") from None

    def run(self, part: str, **inputs: np.ndarray) -> np.ndarray:
        """Run one part."""
        return self.parts[part].run([f"{part}/result"], inputs)[0]

    def close(self) -> None:
        """Free the sessions."""
        self.parts.clear()
