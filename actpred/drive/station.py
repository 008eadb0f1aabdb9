"""Everything behind the page: the loop, who drives, the recording and the models. It knows nothing of HTTP."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from actpred.drive import session
from actpred.drive.library import Library
from actpred.drive.options import DriveOptions
from actpred.drive.recording import Recording
from actpred.errors import ActpredError, first_line, not_installed
from actpred.predict import ActionPredictorInference
from actpred.robot.description import RobotDescription
from actpred.robot.drivers.sim import Simulator
from actpred.robot.guard import Guard
from actpred.robot.loop import Loop, Step
from actpred.robot.policy import Policy
from actpred.robot.teleop import Input, controls_for
from actpred.utils.console import command_line

LATE = 0.3  # seconds after which a command is dropped, counted from the status that its page had last seen
USUAL_HZ, SAME_RATE = 20, 0.1
MAX_INSTRUCTION = 500


def _number(value: Any, low: float, high: float) -> float:
    if type(value) not in (int, float) or not low <= value <= high:
        raise ActpredError(f"a message must hold a number from {low:g} to {high:g}")
    return float(value)


class Station:
    """Opens a robot for driving, until `stack` closes. `loop.run()` then runs it, and a server calls `obey`."""

    def __init__(self, description: RobotDescription, options: DriveOptions, stack: ExitStack):
        self.description, self.options, self.model = description, options, ""
        predictor = self._open_model(options.model) if options.model else None
        self.robot = robot = stack.enter_context(description.robot)
        if description.leader:
            stack.enter_context(description.leader)
        self.hz = hz = options.hz or (predictor and predictor.rate) or robot.rate or USUAL_HZ
        controls = controls_for(description, hz)
        self.library = Library(options.data_dir, hz)
        self.library.check_fits(robot)
        self.cameras, self.recording = description.open_cameras(stack, hz), Recording(options.data_dir, robot, hz)
        guard = Guard(robot, stale_after=options.stale_after)
        self.session = session.Session(guard, controls, options.instruction or "")
        self.loop = Loop(guard, self.cameras, self.session, hz, stale_after=options.stale_after, paced=True)
        self.loop.record, self.totals, self.loading = self._after_tick, self.library.totals(), False
        self.on_step: Callable[[Step], object] = lambda _: None
        self._chores = stack.enter_context(ThreadPoolExecutor(1))  # in order, and off the server's thread
        stack.callback(self._chores.submit, self._close)
        if predictor and options.model:
            self._use(predictor, options.model)

    def _after_tick(self, step: Step) -> None:
        self.on_step(step)
        self.recording.record(step)

    def _close(self) -> None:
        if self.recording.on:
            self.recording.keep()
        self._unload()

    def models(self) -> dict[str, Path]:
        """The models that a page may load, newest first."""
        given = [self.options.model] if self.options.model else []
        folders = [Path(), Path("checkpoints"), *(path.parent for path in given)]
        found = [path for folder in folders for kind in ("*.onnx", "*inference.pt") for path in folder.glob(kind)]
        paths = {path.resolve(): path for path in [*found, *given] if path.exists()}.values()
        return {str(path): path for path in sorted(paths, key=lambda path: -path.stat().st_mtime)}

    def _open_model(self, path: Path) -> ActionPredictorInference:
        return ActionPredictorInference(path, threads=self.options.threads)

    def _use(self, predictor: ActionPredictorInference, path: Path) -> None:
        if predictor.rate and abs(predictor.rate / self.hz - 1) > SAME_RATE and not self.options.hz:
            raise ActpredError(f"{path} runs at {predictor.rate:.3g} Hz, not {self.hz:.3g}; restart with it as --model")
        self.session.policy, self.model = Policy(predictor, self.robot, self.cameras, self.hz), str(path)

    def _unload(self) -> None:
        if policy := self.session.policy:
            self.session.policy, self.model = None, ""
            policy.predictor.close()

    def _load(self, name: str) -> str:
        try:
            if name not in (models := self.models()):
                raise ActpredError("that model is no longer there")
            self._unload()  # first, since an NPU holds one model at a time
            self._use(self._open_model(models[name]), models[name])
            return f"Loaded {name}"
        finally:
            self.loading = False

    def _chore(self, work: Callable[[], str | None]) -> None:
        def do() -> None:
            try:
                said = work()
                self.recount()
                if said:
                    self.session.tell(said)
            except ModuleNotFoundError as error:
                self.session.tell(str(not_installed(error)), True)
            except Exception as error:  # nobody waits for the result, so this is the only way to hear of it
                self.session.tell(first_line(error), True)

        self._chores.submit(do)

    def recount(self) -> None:
        """Bring the count of episodes and minutes up to date."""
        if not self.recording.on:  # the page adds the recording in progress itself
            self.totals = self.library.totals()

    def hello(self) -> dict[str, Any]:
        """What a page needs once."""
        return {
            "robot": self.description.name,
            "columns": self.robot.columns,
            "cameras": list(self.cameras),
            "controls": self.session.controls.describe(),
            "train": command_line("train", "--data-dir", self.options.data_dir),
        }

    def status(self, page: object) -> dict[str, Any]:
        """What a page shows. It must send `now` back with each command."""
        return self.session.status(page) | {
            "now": time.monotonic(),
            "recording": self.recording.steps / self.hz if self.recording.on else None,
            "totals": self.totals,
            "free": self.recording.free(),
            "model": self.model,
            "loading": self.loading,
            "caption": self.robot.describe() if isinstance(self.robot, Simulator) else "",
        }

    def obey(self, page: object, message: Any) -> float | None:
        """Act on a page's message, and return how long ago that page was last up to date."""
        match message:
            case {"do": "stop"}:  # from any page, however late
                self.session.stop("" if page is self.session.pilot else "another page pressed Stop")
                return None
            case {"do": "leave"}:
                self.session.leave(page, "the driving page was hidden")
                return None
            case {"do": str(verb), "seen": seen}:
                age = time.monotonic() - _number(seen, 0, time.monotonic())
            case _:
                raise ActpredError("a message must say what to do, and which status it has seen")
        if verb == "input":
            given = self._input(message)
            if age <= LATE:
                self.session.hear(page, given)
        elif age > LATE:
            raise ActpredError("the link is slow, so that command was dropped")
        else:
            self.session.allow(page)
            self._command(page, message)
        return age

    def _input(self, message: dict) -> Input:
        controls, gait, targets = self.session.controls, message.get("gait"), message.get("targets", {})
        columns = {str(n): n for n in range(len(self.robot.columns))}
        if gait not in [None, *controls.describe().get("gaits", ())]:
            raise ActpredError("there is no such gait")
        if not isinstance(targets, dict) or not targets.keys() <= columns.keys():
            raise ActpredError("targets must be values by the number of their column")
        x, y = (_number(message.get(axis, 0), -1, 1) for axis in "xy")
        return Input(x, y, gait, {columns[key]: _number(value, -1e9, 1e9) for key, value in targets.items()})

    def _command(self, page: object, message: dict) -> None:
        match message:
            case {"do": "start", "mode": session.PERSON | session.POLICY as mode}:
                if self.loading:
                    raise ActpredError("wait until the model has loaded")
                self.session.start(page, mode)
            case {"do": "speed", "value": value}:
                self.session.speed = _number(value, 0.05, 1)
            case {"do": "instruction", "text": str(text)} if len(text) <= MAX_INSTRUCTION:
                self.session.instruction = " ".join(text.encode(errors="replace").decode().split())
            case {"do": "record"}:
                if not self.cameras:
                    raise ActpredError("recording needs a camera; add [cameras] to the robot file")
                self._chore(lambda: self.recording.start(self.session.instruction))
            case {"do": "keep" | "discard" | "drop" as verb}:
                self._chore(getattr(self.recording, verb))
            case {"do": "load", "model": str(name)}:
                self.session.stop()  # loading takes the processor for seconds
                self.loading = True
                self._chore(lambda: self._load(name))
            case _:
                raise ActpredError("that is not a command")
