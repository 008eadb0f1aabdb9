"""The run command."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from actpred.errors import ActpredError
from actpred.robot.options import RunOptions
from actpred.utils.console import say

OPTIONS = {"options": RunOptions}
SUMMARY = "{ticks} ticks at {hz:.1f} Hz, {missed} missed; latency p50 {p50_ms} ms, p99 {p99_ms} ms, max {max_ms} ms"


def _control(options: RunOptions, predictor: Any) -> Any:
    from actpred.control import HOLD, ControlLoop
    from actpred.utils.arrays import parse_row

    width, limit, stop = predictor.action_dim, options.max_change, options.stop_action
    return ControlLoop(
        predictor,
        hz=options.hz,
        max_change=parse_row(limit, width if limit and set(limit.strip()) & set(" ,，") else 1, "--max-change"),
        start_action=parse_row(options.start_action, width, "--start-action"),
        stop_action=stop if stop == HOLD else parse_row(stop, width, "--stop-action"),
        stale_after=options.stale_after,
        record=options.record,
    )


def _description(options: RunOptions, predictor: Any) -> Any:
    """The robot, or a pipe, with the cameras and the state that the flags give it."""
    from actpred.robot.description import RobotDescription, load_robot
    from actpred.robot.drivers.pipe import JsonPipe, ScriptPipe
    from actpred.sources import Camera, open_episode, open_states

    if options.robot:
        description = load_robot(options.robot)
    else:
        description = RobotDescription(
            "pipe", ScriptPipe(predictor.metadata) if options.format == "mt" else JsonPipe(), {}
        )
    robot, sources, state = description.robot, options.source or [], None
    needs_state = bool(predictor.state_dim) and isinstance(robot, JsonPipe)
    episode = len(sources) == 1 and Path(sources[0], "actions.npy").expanduser().is_file()
    if episode and (len(predictor.cameras) > 1 or (needs_state and not options.state_source)):
        description.cameras, state = open_episode(Path(sources[0]).expanduser(), predictor.cameras)
    elif sources:
        if len(sources) != len(predictor.cameras) or sources.count("-") > 1:
            raise ActpredError(f"--source needs an episode, or a source for each of {', '.join(predictor.cameras)}")
        cameras = (Camera(source, options.frame_size or Camera.size) for source in sources)
        description.cameras = dict(zip(predictor.cameras, cameras, strict=True))
    elif predictor.metadata.training["blind"] and not options.record:
        description.cameras = {}
    if options.state_source:
        if not needs_state:
            raise ActpredError(f"this {'robot' if predictor.state_dim else 'model'} takes no --state-source")
        state = open_states(options.state_source, predictor.state_dim, wait=0.005)
    if needs_state and isinstance(robot, JsonPipe):
        if state is None:
            raise ActpredError("this model needs a state; give --robot, --state-source, or an episode as --source")
        robot.state = state
    return description


def run(given: dict[str, Any]) -> None:
    """Control the robot until the run ends."""
    options = RunOptions(**given)
    from actpred.predict import ActionPredictorInference
    from actpred.robot.drivers.sim import Simulator
    from actpred.robot.signals import Signals

    with Signals(leave=True), ExitStack() as stack:
        predictor = ActionPredictorInference(options.model, threads=options.threads, **options.for_predictor())
        control, description = _control(options, stack.enter_context(predictor)), _description(options, predictor)
        robot = stack.enter_context(description.robot)
        try:
            control.drive(robot, description.open_cameras(stack, control.rate_for(robot)), options.ticks)
        finally:
            if (statistics := control.statistics())["ticks"]:
                score = f"; {robot.describe()}" if isinstance(robot, Simulator) else ""
                say(json.dumps(statistics) if options.json else SUMMARY.format(**statistics) + score)
