"""The run command."""

from typing import Any

from actpred.robot.options import RunOptions

OPTIONS = {"options": RunOptions}


def run(given: dict[str, Any]) -> None:
    """Control the robot until the run ends."""
    options = RunOptions(**given)
    from actpred.robot.pipe import run_pipe

    run_pipe(options)
