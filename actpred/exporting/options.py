"""Options of export."""

from dataclasses import dataclass
from pathlib import Path

from actpred.errors import ActpredError
from actpred.utils.fields import Options, option, required


@dataclass(kw_only=True)
class ExportOptions(Options):
    """The options of export."""

    model: Path = required("the .pt file")
    output: Path | None = option(None, "the .onnx file or bundle folder; beside the model if left out")
    int8: bool = option(False, "quantise for the CPU")
    target: str | None = option(None, "write a bundle for this NPU", choices=("hailo8", "hailo8l", "hailo10h"))
    data_dir: Path | None = option(None, "episodes to calibrate on, for --int8 and --target")

    def check(self) -> None:
        """Calibration data is given exactly when it is needed."""
        if self.int8 and self.target:
            raise ActpredError("--int8 is for the CPU and --target for the NPU; choose one")
        if bool(self.int8 or self.target) != bool(self.data_dir):
            raise ActpredError("--int8 and --target need --data-dir to calibrate on, and only they take it")

    @property
    def onnx_file(self) -> Path:
        """Where an export that is no bundle goes."""
        return self.output or self.model.with_suffix(".int8.onnx" if self.int8 else ".onnx")
