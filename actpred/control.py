"""The control loop: camera in, one action per tick out, and the stop action however it ends."""

import os
import queue
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from actpred.dataset import DataRecorder
from actpred.errors import ActpredError
from actpred.predict import ActionPredictorInference, CameraFrames
from actpred.utils.arrays import finite

START_UP = 10.0  # seconds that a camera may take over its first frame
STUCK = 2.0  # seconds after which another signal interrupts even the actuator
SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class _Signalled(BaseException):
    pass


class _Signals:
    """Turns a signal into an exception, though never in the middle of a command, and passes it on afterwards."""

    def __init__(self) -> None:
        self.number, self.since, self.deferring = 0, 0.0, False

    def _handle(self, number: int, _: object) -> None:
        if not self.number:
            self.number, self.since = number, time.monotonic()
            self.check()
        elif time.monotonic() - self.since > STUCK:
            raise _Signalled

    def check(self) -> None:
        if self.number and not self.deferring:
            raise _Signalled

    @contextmanager
    def caught(self) -> Iterator[None]:
        main = threading.current_thread() is threading.main_thread()
        before = {n: signal.signal(n, self._handle) for n in SIGNALS if main and signal.getsignal(n) != signal.SIG_IGN}
        try:
            yield
        except _Signalled:
            pass
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            if self.number:
                signal.raise_signal(self.number)


@contextmanager
def _watched(sense: Callable[[], Any]) -> Iterator[Callable[[float], Any]]:
    """Calls `sense` in a thread that can be abandoned, because a dead camera usually hangs rather than fails."""
    asks, answers = queue.SimpleQueue[bool](), queue.SimpleQueue[Any]()

    def serve() -> None:
        while asks.get():
            try:
                answers.put(sense())
            except BaseException as error:
                answers.put(error)

    def call(timeout: float) -> Any:
        asks.put(True)
        try:
            answer = answers.get(timeout=timeout)
        except queue.Empty:
            raise ActpredError(f"the camera is stale: it gave nothing for {timeout:g} s") from None
        if isinstance(answer, BaseException):
            raise answer
        return answer

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield call
    finally:
        asks.put(False)


class ControlLoop:
    """docs/run.md is the reference."""

    def __init__(
        self,
        predictor: ActionPredictorInference,
        *,
        hz: float | None = None,
        max_change: ArrayLike | None = None,
        start_action: ArrayLike | None = None,
        stop_action: ArrayLike | None = None,
        stale_after: float = 0.5,
        record: str | os.PathLike | None = None,
    ):
        rate = predictor.rate if hz is None else hz
        if rate is None or not rate > 0:
            raise ActpredError("give --hz, the rate at which you recorded; the model's episodes had no timestamps")
        if start_action is not None and max_change is None:
            raise ActpredError("--start-action has no effect without --max-change")
        self.predictor, self.hz, self.stale_after, self.record = predictor, rate, stale_after, record
        if max_change is not None and np.size(max_change) == 1:
            max_change = np.repeat(max_change, predictor.action_dim)
        given = {"--max-change": max_change, "--start-action": start_action, "--stop-action": stop_action}
        self.max_change, start, self.stop_action = (
            None if values is None else finite(values, (predictor.action_dim,), name) for name, values in given.items()
        )
        if self.max_change is not None and (self.max_change < 0).any():
            raise ActpredError("--max-change cannot be negative")
        self.start_action = self.stop_action if start is None else start  # where the last run left the robot
        self.missed, self._latencies, self._seconds = 0, Counter[float](), 0.0

    def run(
        self,
        camera: Callable[[], CameraFrames | None],
        actuator: Callable[[np.ndarray], object],
        state: Callable[[], ArrayLike] | None = None,
        ticks: int | None = None,
    ) -> dict[str, float]:
        """Until `ticks`, a signal, an error, or the camera returns None. Returns `statistics()`."""

        def sense() -> tuple[CameraFrames | None, ArrayLike | None]:
            camera_frames = camera()
            return camera_frames, state() if state and camera_frames is not None else None

        self.missed, self._latencies, self._seconds = 0, Counter(), 0.0
        signals, predictor, recorder = _Signals(), self.predictor, None
        with signals.caught(), ExitStack() as stack:
            try:
                if self.record:
                    names = predictor.columns if predictor.metadata.training["named"] else None
                    recorder = DataRecorder(
                        self.record, instruction=predictor.instruction, columns=names, bgr=predictor.bgr
                    )
                    stack.enter_context(recorder)
                self._warm_up()
                sent = None
                for camera_frames, sensed in self._ticks(stack.enter_context(_watched(sense)), ticks):
                    began = time.perf_counter()
                    action = predictor.step(camera_frames, sensed, executed=sent, patience=0.5 / self.hz)
                    last = self.start_action if sent is None else sent
                    if self.max_change is not None and last is not None:
                        action = action.clip(last - self.max_change, last + self.max_change)
                    signals.deferring = True
                    actuator(action.copy())
                    self._latencies[float(f"{1000 * (time.perf_counter() - began):.3g}")] += 1  # bounded memory
                    if recorder:
                        recorder.record(camera_frames, action, sensed)
                    sent, signals.deferring = action, False
                    signals.check()
            finally:
                signals.deferring = True
                if self.stop_action is not None:
                    actuator(self.stop_action.copy())
        return self.statistics()

    def statistics(self) -> dict[str, float]:
        """Latency runs from having a frame to having sent its action."""
        ticks = self._latencies.total()
        result = {"ticks": ticks, "missed": self.missed, "hz": (ticks - 1) / self._seconds if ticks > 1 else 0.0}
        times, counts = zip(*sorted(self._latencies.items() or [(0.0, 1)]), strict=True)
        places = np.searchsorted(np.cumsum(counts), np.array([0.5, 0.99, 1]) * ticks)
        return result | {name: times[i] for name, i in zip(("p50_ms", "p99_ms", "max_ms"), places, strict=True)}

    def _warm_up(self) -> None:
        predictor, metadata = self.predictor, self.predictor.metadata
        blank = dict.fromkeys(predictor.cameras, np.zeros((*metadata.config.image_size, 3), np.uint8))
        for _ in range(2):
            predictor.predict([blank] * predictor.frame_len, state=metadata.states.mean if metadata.states else None)
        predictor.reset()

    def _ticks(self, sense: Callable[[float], Any], ticks: int | None) -> Iterator[tuple[CameraFrames, Any]]:
        """What is sensed at each tick. Ticks that have passed are counted, never made up in a burst."""
        sensed = sense(max(START_UP, self.stale_after))
        began, tick = time.perf_counter(), 0
        while sensed[0] is not None:
            self._seconds = time.perf_counter() - began
            yield sensed
            if self._latencies.total() == ticks:
                return
            following = max(tick + 1, int((time.perf_counter() - began) * self.hz + 0.5))
            self.missed, tick = self.missed + following - tick - 1, following
            time.sleep(max(0, began + tick / self.hz - time.perf_counter()))
            sensed = sense(self.stale_after)
