"""The commands, and the options of those that do not train."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from actpred.config import POLICIES, DefaultConfig, PretrainOptions, TrainOptions
from actpred.errors import ActpredError
from actpred.options import Options, flag, option, required

_THREADS = "CPU threads; one for a small model, otherwise all", 1, 256


def _check_report(path: Path | None) -> None:
    if path and path.suffix.lower() != ".html":
        raise ActpredError(f"--report must end in .html, not {path}")


@dataclass(kw_only=True)
class ModelOptions(Options):
    model: Path = required("a .pt file, an .onnx file or an NPU bundle folder")
    json: bool = option(False, "print JSON")


@dataclass(kw_only=True)
class PredictOptions(ModelOptions):
    images: list[str] = required("frames, oldest first; with several cameras, all of one and then the next")
    action_history: str | None = option(None, 'past actions, oldest first, as "1,2:3,4:..."; zeros if left out')
    state: str | None = option(None, 'the state vector, as "1,2,3", for a model that takes one')
    instruction: str | None = option(None, "what a VLA should do")


@dataclass(kw_only=True)
class BenchOptions(ModelOptions):
    frame_size: str = option("640x480", "the camera's WIDTHxHEIGHT")
    seconds: float = option(3.0, "how long to measure", 0.01, 3600)
    threads: int | None = option(None, *_THREADS)


@dataclass(kw_only=True)
class ExecutionOptions(ModelOptions):
    instruction: str | None = option(None, "what a VLA should do")
    execution: str | None = option(
        None,
        "for ACT and VLA: whole chunks, their first --stride steps, or their mean; as trained if left out",
        choices=("chunk", "steps", "ensemble"),
    )
    stride: int | None = option(None, "steps between predictions, with --execution steps or ensemble", 1)
    ensemble_coeff: float | None = option(None, "m in the weights exp(-m i), oldest chunk first", -1, 1)

    def for_predictor(self) -> dict:
        return {name: getattr(self, name) for name in ("instruction", "execution", "stride", "ensemble_coeff")}


@dataclass(kw_only=True)
class EvalOptions(ExecutionOptions):
    data_dir: Path | None = option(None, "measure on these episodes, without those that the model trained on")
    all_episodes: bool = option(False, "with --data-dir: include those that it trained on")
    env: str | None = option(None, "or control this: walker, colours, catch or a Gymnasium id")
    episodes: int | None = option(None, "with --env: how many to play; 20 if left out", 1, 100_000)
    seed: int | None = option(None, "with --env: the first episode's seed; 100000 if left out")
    report: Path | None = option(None, "the HTML page to write; beside the model if left out")

    def check(self) -> None:
        if (self.data_dir is None) == (self.env is None):
            raise ActpredError("eval needs either --data-dir or --env")
        for name in ["all_episodes"] if self.env else ["episodes", "seed"]:
            if getattr(self, name) is not self.fields()[name].default:
                raise ActpredError(f"{flag(name)} does not apply with {'--env' if self.env else '--data-dir'}")
        _check_report(self.report)


@dataclass(kw_only=True)
class ExportOptions(Options):
    model: Path = required("the .pt file")
    output: Path | None = option(None, "the .onnx file or bundle folder; beside the model if left out")
    int8: bool = option(False, "quantise for the CPU")
    target: str | None = option(None, "write a bundle for this NPU", choices=("hailo8", "hailo8l", "hailo10h"))
    data_dir: Path | None = option(None, "episodes to calibrate on, for --int8 and --target")

    def check(self) -> None:
        if self.int8 and self.target:
            raise ActpredError("--int8 is for the CPU and --target for the NPU; choose one")
        if bool(self.int8 or self.target) != bool(self.data_dir):
            raise ActpredError("--int8 and --target need --data-dir to calibrate on, and only they take it")


@dataclass(kw_only=True)
class RunOptions(ExecutionOptions):
    json: bool = option(False, "print the closing statistics as JSON, on stderr")
    source: list[str] = required(
        "image folder, video file, camera (/dev/video0) or - for MJPEG on standard input; one per camera"
    )
    hz: float | None = option(None, "ticks per second; the recorded rate if left out", 0.01, 10_000)
    format: str = option("json", "JSON lines, or rows of a bot4cj script", choices=("json", "mt"))
    max_change: str | None = option(None, "most that a column may change per tick: one number, or one per column")
    start_action: str | None = option(None, "the robot's pose at the start, from which --max-change counts")
    stop_action: str | None = option(None, 'sent last, however the run ends, as "0,0"')
    stale_after: float = option(0.5, "stop when the camera has been silent for this many seconds", 0.001, 3600)
    ticks: int | None = option(None, "stop after this many", 1)
    state_source: Path | None = option(None, "for a model with a state: a file or pipe of one state per line")
    record: Path | None = option(None, "record the run as a new episode in this folder")
    threads: int | None = option(None, *_THREADS)


@dataclass(kw_only=True)
class ImportOptions(Options):
    source: Path = required("a Donkey Car tub, a LeRobot data set or a CSV log", positional=True)
    output: Path = required("folder for the episodes")
    hz: float | None = option(None, "the true frame rate, where the source's clock is wrong or absent", 0.01, 120)
    all_modes: bool = option(False, "tub: keep autopilot records too")
    action_key: str | None = option(None, "LeRobot: the action column")
    state_key: str | None = option(None, "LeRobot: the state column")
    image_column: str | None = option(None, "CSV: the image column, by name or number from 1")
    action_columns: str | None = option(None, 'CSV: the action columns, as "steer,throttle" or "4,5"')


@dataclass(kw_only=True)
class InspectOptions(Options):
    path: Path = required("a folder of episodes, or a model", positional=True)
    json: bool = option(False, "print JSON")
    report: Path | None = option(None, "the HTML page to write for episodes; inspect.html if left out")

    def check(self) -> None:
        _check_report(self.report)


@dataclass(kw_only=True)
class DemoOptions(Options):
    policy: str = option("default", "kind of model", choices=tuple(POLICIES))
    output: Path | None = option(None, "a new folder for all that it makes; actpred-demo-N if left out")
    scale: float = option(1.0, "share of the usual episodes and epochs", 0.01, 100)


class Command(NamedTuple):
    summary: str
    groups: dict[str, type[Options]]  # its flags, by heading


_MODELS = {f"--policy {name}": kind.config for name, kind in POLICIES.items()}

COMMANDS = {
    "demo": Command("record, train, export and drive a simulated robot", {"options": DemoOptions}),
    "import": Command("convert a tub, a LeRobot data set or a CSV log", {"options": ImportOptions}),
    "inspect": Command("say whether episodes are worth training on, or describe a model", {"options": InspectOptions}),
    "pretrain": Command("learn motion from bot4cj .mt scripts", {"training": PretrainOptions, "model": DefaultConfig}),
    "train": Command("train a policy on recorded episodes", {"training": TrainOptions, **_MODELS}),
    "eval": Command("say whether a model will work, on episodes or in a simulator", {"options": EvalOptions}),
    "export": Command("write ONNX, int8 ONNX or a Hailo NPU bundle", {"options": ExportOptions}),
    "predict": Command("print one action; the word predict may be left out", {"options": PredictOptions}),
    "bench": Command("measure a model's latency on this computer", {"options": BenchOptions}),
    "run": Command("control a robot: camera in, one action per tick out", {"options": RunOptions}),
    "test": Command("run the test suite of a checkout; further arguments go to pytest", {}),
}
