"""Options of the commands run and robot."""

from dataclasses import dataclass
from pathlib import Path

from actpred.errors import ActpredError
from actpred.runtime.options import THREADS, ExecutionOptions
from actpred.utils.fields import Options, flag, option, required

ROBOT = "a robot file, or a simulator such as sim:catch"
STALE_AFTER = "stop when a camera has been silent or blank for this many seconds", 0.001, 3600


@dataclass(kw_only=True)
class RunOptions(ExecutionOptions):
    """The flags of run."""

    json: bool = option(False, "print the closing statistics as JSON, on stderr")
    robot: str | None = option(None, f"{ROBOT}; if left out, the actions are printed")
    source: list[str] | None = option(
        None, "picamera, a webcam, an episode, a folder, a video, or - for MJPEG on standard input; one per camera"
    )
    frame_size: str | None = option(None, "WIDTHxHEIGHT at which --source opens a camera; 640x480 if left out")
    hz: float | None = option(None, "ticks per second; the recorded rate if left out", 0.01, 10_000)
    format: str = option("json", "print JSON lines, or rows of a bot4cj script", choices=("json", "mt"))
    max_change: str | None = option(
        None, "most that a column may change per tick, as one number or one per column; as demonstrated if left out"
    )
    start_action: str | None = option(None, "the pose at the start, for a robot that cannot measure it")
    stop_action: str | None = option(
        None, 'sent last, however the run ends, as "0,0", or hold; if left out, speeds go to 0 and positions hold'
    )
    stale_after: float = option(0.5, *STALE_AFTER)
    ticks: int | None = option(None, "stop after this many", 1)
    state_source: Path | None = option(None, "for a model with a state: a file or pipe of one state per line")
    record: Path | None = option(None, "record the run as a new episode in this folder")
    threads: int | None = option(None, *THREADS)

    def check(self) -> None:
        """Refuse flags that would do nothing."""
        if self.robot and self.format != "json":
            raise ActpredError("--format is for printed actions; leave out either it or --robot")
        if self.frame_size and not self.source:
            raise ActpredError("--frame-size is for --source; in a robot file, give the camera a size")


@dataclass(kw_only=True)
class RobotOptions(Options):
    """The words and flags of robot."""

    action: str = required("init writes a robot file, check tries one", choices=("init", "check"), positional=True)
    target: str = required("for init: donkey, bot4cj, so101, sim, pipe or custom; for check: the file", positional=True)
    output: Path | None = option(None, "init: the file, by default robot.toml; check: the folder for the pictures")
    move: str | None = option(None, "check: move this column, or each in turn for all, a little way and back")

    def check(self) -> None:
        """Refuse flags that would do nothing."""
        if self.move and self.action != "check":
            raise ActpredError(f"{flag('move')} is for robot check")
