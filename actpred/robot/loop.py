"""The one loop: sensors, a controller, the guard, the driver, the recorder."""

import gc
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from actpred.errors import ActpredError
from actpred.images import Picture
from actpred.robot.guard import Guard
from actpred.robot.health import START_UP, CameraMonitor, Deadline, RateMonitor
from actpred.robot.signals import Signals

RETRY = 0.2  # seconds between attempts while a fault lasts


def is_live(cameras: Mapping[str, Any]) -> bool:
    """False if the frames all come from a recording or a simulator."""
    return not cameras or any(getattr(camera, "live", True) for camera in cameras.values())


class Order(NamedTuple):
    """What a controller wants of the robot. NaN leaves a column alone; `limit` is the most change per tick."""

    action: np.ndarray
    limit: ArrayLike
    by_policy: bool


class Step(NamedTuple):
    """What happened in one tick. `sent` is None while the robot is stopped."""

    frames: dict[str, Picture]
    state: np.ndarray | None
    sent: np.ndarray | None
    by_policy: bool
    first: bool  # after a stop, or in a new scene
    time: float  # time.perf_counter() when the frames were in hand


class Controller:
    """Whoever drives: a policy, a person, or a switch between them."""

    def decide(self, frames: dict[str, Picture], state: np.ndarray | None, sent: np.ndarray | None) -> Order | None:
        """This tick's order, or None to stop. `sent` is the last tick's command; None means a fresh start."""
        raise NotImplementedError

    def fail(self, error: Exception) -> None:
        """Called at a fault. Raising ends the run; to let the loop go on, halt the guard and return."""
        raise error


class Loop:
    """Runs a controller at a steady rate, and stops the robot however it ends.

    A camera is a function that gives a frame, several by name, or None to end the run. One whose `live` is false
    is a recording or a simulator, and cannot fail as a camera does. With `paced`, an action may say how long it lasts.
    """

    def __init__(
        self,
        guard: Guard,
        cameras: Mapping[str, Callable[[], Any]],
        controller: Controller,
        hz: float,
        *,
        stale_after: float = 0.5,
        paced: bool = False,
        record: Callable[[Step], object] | None = None,
    ):
        self.guard, self.cameras, self.controller, self.record = guard, cameras, controller, record
        self.hz, self.period, self.stale_after, self.paced = hz, 1 / hz, stale_after, paced
        self.live = is_live(cameras)
        self.missed, self.ticks, self._latencies, self._seconds = 0, 0, Counter[float](), 0.0
        self.load = 0.0  # the share of its period that had passed when the last tick ended
        self._signals, self._stack = Signals(), ExitStack()
        self._monitors: dict[str, CameraMonitor] = {}
        self._rate, self._scene = RateMonitor(max(2.0, 4 * stale_after)), guard.robot.scene

    def __enter__(self) -> Self:
        def deadline(complaint: str) -> Deadline:
            self._stack.callback((made := Deadline(complaint)).close)
            return made

        stale = "is stale: it gave nothing for {}; check its cable"
        self._eyes = {name: deadline(f"the camera {name} {stale}") for name in self.cameras}
        self._sensors = deadline(f"the robot's state {stale}")
        self._mind = deadline("the model gave no action for {}; see how fast it runs with the bench command")
        self._disk = deadline("the disk took no frame for {}; record to a faster one")
        gc.freeze()  # or a search of all the program's objects for garbage would take several ticks
        self._stack.callback(gc.unfreeze)
        self._stack.enter_context(self.guard)
        return self

    def __exit__(self, *error: Any) -> None:
        with self._signals.deferred():
            self._stack.__exit__(*error)

    def run(self, ticks: int | None = None) -> None:
        """Tick until `ticks`, a signal, an error or the end of a source. Late ticks are skipped, never made up."""
        with self._signals, self:
            began = due = None
            while ticks is None or self.ticks < ticks:
                if due is not None:
                    time.sleep(max(0, due - time.perf_counter()))
                try:
                    if not (step := self.tick()):
                        return
                except (ActpredError, OSError) as error:
                    with self._signals.deferred():
                        self.controller.fail(error)
                    self._rate.reset()
                    due = time.perf_counter() + RETRY
                    continue
                if began is None or due is None:  # the clock starts once the cameras and the model have
                    began = due = max(step.time, time.perf_counter() - self.period / 2)
                self.load = (time.perf_counter() - due) / self.period
                late = max(0, round(self.load) - 1)
                self.missed, self._seconds = self.missed + late, step.time - began
                due += (1 + late) * self.period

    def tick(self) -> Step | None:
        """Sense, decide, send and record, once. None means that a source has ended."""
        guard, frames, waits = self.guard, dict[str, Picture](), dict[str, float]()
        for name, camera in self.cameras.items():
            asked = time.perf_counter()
            if (seen := self._eyes[name].call(camera, self.stale_after if self.live else START_UP)) is None:
                return None
            seen = seen if isinstance(seen, Mapping) else {name: seen}
            frames |= seen
            if getattr(camera, "live", True):
                waits |= dict.fromkeys(seen, time.perf_counter() - asked)
        began, sent = time.perf_counter(), guard.sent
        state = self._sensors.call(guard.read, self.stale_after if self.live else START_UP)
        if self._scene != guard.robot.scene:
            self._scene, sent = guard.robot.scene, None
        first, patience = sent is None, max(0.5, self.stale_after, 2 * self.period)
        sensed, hurry = time.perf_counter(), self.live and not first
        order = self._mind.call(
            lambda: self.controller.decide(frames, state, sent), patience if hurry else max(patience, START_UP)
        )
        decided = time.perf_counter()
        with self._signals.deferred():
            sent = guard.send(order.action, order.limit, 1 / self.hz) if order else None
            if sent is None:
                guard.stop()
            done = time.perf_counter()
            self.ticks += 1
            self._latencies[float(f"{1000 * (done - began):.3g}")] += 1  # rounded, so that memory is bounded
            step = Step(frames, state, sent, bool(order and order.by_policy), first, began)
            if record := self.record:
                self._disk.call(lambda: record(step), patience if self.live else START_UP)
        self.period = (self.paced and sent is not None and guard.robot.duration(sent)) or 1 / self.hz
        spent = {"the robot": sensed - began + done - decided, "the model": decided - sensed}
        spent |= {"recording": time.perf_counter() - done} | {f"the camera {n}": s for n, s in waits.items()}
        for name, waited in waits.items():
            if name not in self._monitors:
                self._monitors[name] = CameraMonitor(name, self.stale_after)
            self._monitors[name].check(frames[name], waited, self.period)
        if hurry:
            self._rate.check(self.period, spent)
        else:
            self._rate.reset()
        return step

    def statistics(self) -> dict[str, float]:
        """Ticks, missed ticks, the rate, and the latency from having the frames to having sent the command."""
        hz = (self.ticks - 1) / self._seconds if self._seconds > 0 else 0.0
        times, counts = zip(*sorted(self._latencies.items() or [(0.0, 1)]), strict=True)
        places = np.searchsorted(np.cumsum(counts), np.array([0.5, 0.99, 1]) * self._latencies.total())
        latencies = {name: times[i] for name, i in zip(("p50_ms", "p99_ms", "max_ms"), places, strict=True)}
        return {"ticks": self.ticks, "missed": self.missed, "hz": hz} | latencies
