"""The run command: the control loop between a source and standard output."""

import json
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from actpred.bot4cj import script
from actpred.control import SIGNALS, ControlLoop
from actpred.errors import ActpredError
from actpred.predict import ActionPredictorInference
from actpred.robot.options import RunOptions
from actpred.sources import open_camera, open_states
from actpred.utils.arrays import parse_row, plain, spaced
from actpred.utils.console import say

SUMMARY = "{ticks} ticks at {hz:.1f} Hz, {missed} missed; latency p50 {p50_ms} ms, p99 {p99_ms} ms, max {max_ms} ms"


def _send(line: str) -> None:
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


@contextmanager
def _output(form: str, predictor: ActionPredictorInference) -> Iterator[Callable[[np.ndarray], None]]:
    if form == "json":
        yield lambda action: _send(json.dumps({"action": plain(action)}))
        return
    width = len(script.HEADER)
    if predictor.action_dim < width or (
        predictor.metadata.training["named"] and predictor.columns[:width] != script.HEADER
    ):
        raise ActpredError(f"--format mt needs a model of bot4cj's columns, not of {', '.join(predictor.columns)}")
    _send(f"@Action\n{' '.join(script.HEADER)};")
    try:
        yield lambda action: _send(f"{spaced(action[:width])};")
    finally:
        _send("@")


def _loop(options: RunOptions, predictor: ActionPredictorInference) -> ControlLoop:
    width, limit = predictor.action_dim, options.max_change
    if len(options.source) != len(predictor.cameras) or options.source.count("-") > 1:
        raise ActpredError(f"--source needs a source of its own for each camera: {', '.join(predictor.cameras)}")
    if bool(predictor.state_dim) != bool(options.state_source):
        raise ActpredError(f"this model {'needs' if predictor.state_dim else 'takes no'} --state-source")
    return ControlLoop(
        predictor,
        hz=options.hz,
        max_change=parse_row(limit, width if limit and set(limit.strip()) & set(" ,，") else 1, "--max-change"),
        start_action=parse_row(options.start_action, width, "--start-action"),
        stop_action=parse_row(options.stop_action, width, "--stop-action"),
        stale_after=options.stale_after,
        record=options.record,
    )


def run_pipe(options: RunOptions) -> None:
    for number in SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:  # leave in good order, with the statistics
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    with ActionPredictorInference(options.model, threads=options.threads, **options.for_predictor()) as predictor:
        loop = _loop(options, predictor)
        how = {"wait": min(0.4 / loop.hz, options.stale_after / 2), "stale_after": options.stale_after}
        cameras = {name: open_camera(one, **how) for name, one in zip(predictor.cameras, options.source, strict=True)}
        state = open_states(options.state_source, predictor.state_dim, **how) if options.state_source else None

        def camera() -> dict | None:
            camera_frames = {name: read() for name, read in cameras.items()}
            return None if any(frame is None for frame in camera_frames.values()) else camera_frames

        with _output(options.format, predictor) as actuator:
            try:
                loop.run(camera, actuator, state, options.ticks)
            finally:
                if (statistics := loop.statistics())["ticks"]:
                    say(json.dumps(statistics) if options.json else SUMMARY.format(**statistics))
