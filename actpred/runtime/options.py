"""Options of the commands that run a model."""

from dataclasses import dataclass
from pathlib import Path

from actpred.utils.fields import Options, option, required

THREADS = "CPU threads; one for a small model, otherwise all", 1, 256


@dataclass(kw_only=True)
class ModelOptions(Options):
    """The options of every command that opens a model."""

    model: Path = required("a .pt file, an .onnx file or an NPU bundle folder")
    json: bool = option(False, "print JSON")


@dataclass(kw_only=True)
class PredictOptions(ModelOptions):
    """The options of predict."""

    images: list[str] = required("frames, oldest first; with several cameras, all of one and then the next")
    action_history: str | None = option(None, 'past actions, oldest first, as "1,2:3,4:..."; zeros if left out')
    state: str | None = option(None, 'the state vector, as "1,2,3", for a model that takes one')
    instruction: str | None = option(None, "what a VLA should do")


@dataclass(kw_only=True)
class BenchOptions(ModelOptions):
    """The options of bench."""

    frame_size: str = option("640x480", "the camera's WIDTHxHEIGHT")
    seconds: float = option(3.0, "how long to measure", 0.01, 3600)
    threads: int | None = option(None, *THREADS)


@dataclass(kw_only=True)
class ExecutionOptions(ModelOptions):
    """How a model's chunks become one action per step."""

    instruction: str | None = option(None, "what a VLA should do")
    execution: str | None = option(
        None,
        "execute whole chunks, their first --stride steps, or their mean; as trained if left out",
        choices=("chunk", "steps", "ensemble"),
    )
    stride: int | None = option(None, "steps between predictions, with --execution steps or ensemble", 1)
    ensemble_coeff: float | None = option(None, "m in the weights exp(-m i), oldest chunk first", -1, 1)

    def for_predictor(self) -> dict:
        """The keywords of `ActionPredictorInference`."""
        return {name: getattr(self, name) for name in ("instruction", "execution", "stride", "ensemble_coeff")}
