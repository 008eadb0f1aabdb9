"""The robot command."""

from pathlib import Path
from typing import Any

from actpred.errors import ActpredError
from actpred.robot.options import RobotOptions
from actpred.utils.console import command_line

OPTIONS = {"options": RobotOptions}
TEMPLATES = Path(__file__).parents[1] / "robot" / "templates"


def _init(kind: str, output: Path) -> None:
    templates = {path.stem: path for path in sorted(TEMPLATES.glob("*.toml"))} | {"so100": TEMPLATES / "so101.toml"}
    if kind not in templates:
        raise ActpredError(f"robot init takes one of {', '.join(templates)}, not {kind!r}")
    if output.exists():
        raise ActpredError(f"{output} exists already; name another file with --output")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(templates[kind].read_bytes())
    print(f"Wrote {output}. Edit it, and then try it with:\n  {command_line('robot', 'check', output)}")


def _check(options: RobotOptions) -> None:
    from actpred.robot.check import check, nudge
    from actpred.robot.description import load_robot
    from actpred.robot.signals import Signals

    description, failed = load_robot(options.target), []
    for part, works, found in check(description, options.output or Path()):
        print(f"{'ok' if works else 'FAILED':6}  {part}: {found}", flush=True)
        failed += [] if works else [f"{part}: {found}"]
    if failed:
        raise ActpredError(failed[0])
    if options.move:
        with Signals(leave=True):
            nudge(description.robot, options.move)
    else:
        move = command_line("robot", "check", options.target, "--move", "all")
        print(f"Nothing was moved. To move each column a little, with any wheels off the ground:\n  {move}")
    print(f"To drive it and record:\n  {command_line('drive', '--robot', options.target, '--data-dir', 'data')}")


def run(given: dict[str, Any]) -> None:
    """Write a robot file, or check one."""
    options = RobotOptions(**given)
    if options.action == "init":
        _init(options.target, options.output or Path("robot.toml"))
    else:
        _check(options)
