"""Running an NPU bundle. Only `Hailo` and `OnCpu`, the call into the device, differ."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from actpred.errors import ActpredError, first_line
from actpred.metadata import ModelMetadata
from actpred.policies.normalizer import Normalizer, action_normalizer
from actpred.runtime.backend import MANIFEST, checksum
from actpred.runtime.onnx_backend import session
from actpred.utils.console import say

NET = "policy"  # the compiler names its layers after the ONNX file
HOST = "host.onnx"
TIMEOUT_MS = 2000

Device = Callable[[list[np.ndarray]], np.ndarray]  # float32 inputs in the manifest's order, batch of one


def layer(index: int) -> str:
    """The compiler's name for an input."""
    return f"input_layer{index + 1}"


def checksums(folder: Path, manifest: dict[str, Any]) -> dict[str, str]:
    """Of the manifest's other fields, and of each graph that is run."""
    graphs = [f"{NET}.onnx"] + ([] if manifest["on_npu"] == "whole" else [HOST])
    fields = json.dumps({name: value for name, value in manifest.items() if name != "checksums"}).encode()
    return {MANIFEST: checksum(fields)} | {
        n: checksum((folder / n).read_bytes()) for n in graphs if (folder / n).exists()
    }


class OnCpu:
    """The NPU's graph, run by ONNX Runtime."""

    def __init__(self, model: bytes, threads: int, optimize: bool = True):
        self.session = session(model, threads, optimize)
        self.names = [value.name for value in self.session.get_inputs()]

    def __call__(self, inputs: list[np.ndarray]) -> np.ndarray:
        """The graph's output."""
        return self.session.run(None, dict(zip(self.names, inputs, strict=True)))[0]


class Hailo:
    """The compiled graph, run by HailoRT."""

    def __init__(self, hef: Path, manifest: dict[str, Any], resources: ExitStack):
        from hailo_platform import FormatType, HailoSchedulingAlgorithm, VDevice

        parameters = VDevice.create_params()
        parameters.scheduling_algorithm = HailoSchedulingAlgorithm.ROUND_ROBIN  # or a Hailo-8 never activates the model
        device = resources.enter_context(VDevice(parameters))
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
        """The graph's output."""
        result = np.empty(self.buffer_shape, np.float32)
        buffers = {name: np.ascontiguousarray(x[0]) for name, x in zip(self.names, inputs, strict=True)}
        bindings = self.configured.create_bindings(input_buffers=buffers, output_buffers={self.output: result})
        self.configured.run([bindings], TIMEOUT_MS)
        return result.reshape(self.shape)


class BundleBackend:
    """Runs a bundle: its graph on a device, and the rest on the host."""

    def __init__(self, folder: Path, threads: int | None = None, device: Device | None = None):
        self.resources, self.name = ExitStack(), "the given device"
        try:
            manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
            for name, found in checksums(folder, manifest).items() if "checksums" in manifest else ():
                if manifest["checksums"][name] != found:
                    raise ValueError(f"{name} was damaged or edited; export it again")
            self.metadata = ModelMetadata.from_json(json.dumps(manifest["card"]), folder / MANIFEST)
            self.actions = action_normalizer(self.metadata)
            self.states = Normalizer(self.metadata.states) if self.metadata.states else None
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
        """Run one part."""
        if not self.whole:
            if part == "decide":
                return self.host.run(None, inputs)[0]
            return self.device([frame.astype(np.float32) for frame in inputs.values()])
        if part == "encode":  # the NPU encodes the whole window itself, so a view is just its frames
            return np.stack(list(inputs.values()), 1)
        state, cameras = inputs.get("state"), np.split(inputs["features"][0], len(self.metadata.cameras))
        feeds = [frame[None].astype(np.float32) for views in cameras for frame in (*views[:, 0], *views[-1, 1:])]
        if "action_history" in inputs:
            feeds.append(self.actions.normalize_history(inputs["action_history"], state)[None])
        if self.states:
            feeds.append(self.states.normalize(state)[None, None])
        chunk = self.device([*feeds, self.pred]).reshape(1, -1, self.metadata.config.action_dim)
        return self.actions.denormalize(chunk, state)

    def close(self) -> None:
        """Release the device."""
        self.resources.close()
