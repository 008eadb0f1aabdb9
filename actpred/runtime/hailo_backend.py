"""Running an NPU bundle. Only `Hailo` and `OnCpu`, the call into the device, differ."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from actpred.errors import ActpredError, first_line
from actpred.metadata import ModelMetadata, Normalizer
from actpred.runtime.backend import MANIFEST
from actpred.runtime.onnx_backend import session
from actpred.utils.console import say

NET = "policy"  # the compiler names its layers after the ONNX file
HOST = "host.onnx"
TIMEOUT_MS = 2000

Device = Callable[[list[np.ndarray]], np.ndarray]  # float32 inputs in the manifest's order, batch of one


def layer(index: int) -> str:
    return f"input_layer{index + 1}"


class OnCpu:
    def __init__(self, model: bytes, threads: int, optimize: bool = True):
        self.session = session(model, threads, optimize)
        self.names = [value.name for value in self.session.get_inputs()]

    def __call__(self, inputs: list[np.ndarray]) -> np.ndarray:
        return self.session.run(None, dict(zip(self.names, inputs, strict=True)))[0]


class Hailo:
    def __init__(self, hef: Path, manifest: dict[str, Any], resources: ExitStack):
        from hailo_platform import FormatType, VDevice

        device = resources.enter_context(VDevice())
        model = device.create_infer_model(str(hef))
        # HailoRT lists the inputs in any order, so they are bound by name.
        names = {name.rpartition("/")[2]: name for name in model.input_names}
        wanted = {layer(index): given["shape"][1:] for index, given in enumerate(manifest["inputs"])}
        found = {short: list(model.input(name).shape) for short, name in names.items()}
        self.shape, (self.output, *others) = manifest["output"]["shape"], model.output_names
        if found != wanted or others or np.prod(model.output(self.output).shape) != np.prod(self.shape):
            raise ValueError("its inputs or output are not the manifest's; the parser may have cut it short")
        self.names = [names[short] for short in wanted]
        for stream in (*map(model.input, self.names), model.output(self.output)):
            stream.set_format_type(FormatType.FLOAT32)
        self.buffer_shape = model.output(self.output).shape
        self.configured = resources.enter_context(model.configure())

    def __call__(self, inputs: list[np.ndarray]) -> np.ndarray:
        result = np.empty(self.buffer_shape, np.float32)
        buffers = {name: np.ascontiguousarray(x[0]) for name, x in zip(self.names, inputs, strict=True)}
        bindings = self.configured.create_bindings(input_buffers=buffers, output_buffers={self.output: result})
        self.configured.run([bindings], TIMEOUT_MS)
        return result.reshape(self.shape)


class BundleBackend:
    def __init__(self, folder: Path, threads: int | None = None, device: Device | None = None):
        self.resources, self.name = ExitStack(), "the given device"
        try:
            manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
            self.metadata = ModelMetadata.from_json(json.dumps(manifest["card"]), folder / MANIFEST)
            self.scaling = Normalizer(self.metadata.actions, self.metadata.config.normalize_actions)
            self.whole = manifest["on_npu"] == "whole"
            if self.whole:
                self.pred = np.array(manifest["pred"], np.float32).reshape(1, 1, 1, -1)
            else:
                self.host = session((folder / HOST).read_bytes(), batch=1)
            self.device = device or self._open(folder, manifest, threads or 1)
        except Exception as error:  # HailoRT's and ONNX Runtime's errors share no base class
            self.close()
            if isinstance(error, ActpredError):
                raise
            cause = f"{MANIFEST} lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise ActpredError(f"the bundle {folder} could not be opened: {cause}") from None

    def _open(self, folder: Path, manifest: dict[str, Any], threads: int) -> Device:
        hef, why = folder / f"{NET}.hef", f"there is no {NET}.hef yet"
        if hef.exists():
            try:
                device = Hailo(hef, manifest, self.resources)
                self.name = "HailoRT"
                say(f"{folder}: running {hef.name} on the NPU through HailoRT")
                return device
            except ModuleNotFoundError:
                why = "hailo_platform is not installed"
        self.name = "ONNX Runtime"
        say(f"{folder}: running on the CPU through ONNX Runtime, because {why}")
        return OnCpu((folder / f"{NET}.onnx").read_bytes(), threads)

    def run(self, part: str, **inputs: np.ndarray) -> np.ndarray:
        if not self.whole:
            if part == "decide":
                return self.host.run(None, inputs)[0]
            return self.device([frame.astype(np.float32) for frame in inputs.values()])
        if part == "encode":  # the NPU encodes the whole window itself, so a view is just its frames
            return np.stack(list(inputs.values()), 1)
        views = inputs["features"][0]
        feeds = [frame[None].astype(np.float32) for frame in (*views[:, 0], *views[-1, 1:])]
        if "action_history" in inputs:
            feeds.append(self.scaling.normalize(inputs["action_history"])[None])
        return self.scaling.denormalize(self.device([*feeds, self.pred])[0])

    def close(self) -> None:
        self.resources.close()
