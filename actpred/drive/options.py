"""Options of drive."""

from dataclasses import dataclass
from pathlib import Path

from actpred.robot.options import ROBOT, STALE_AFTER
from actpred.runtime.options import THREADS
from actpred.utils.fields import Options, option, required


@dataclass(kw_only=True)
class DriveOptions(Options):
    """The flags of drive."""

    robot: str = required(ROBOT)
    data_dir: Path = option(Path("data"), "where episodes are recorded")
    model: Path | None = option(None, "a model that drives until you take over")
    host: str = option("127.0.0.1", "the address to listen on; 0.0.0.0 lets a phone on your network in")
    port: int = option(8765, "the page's port; 0 takes any free one", 0, 65535)
    hz: float | None = option(None, "ticks per second; the model's or the robot's rate if left out", 1, 120)
    instruction: str | None = option(None, "the task in words, stored with each episode and given to a VLA")
    stale_after: float = option(0.5, *STALE_AFTER)
    threads: int | None = option(None, *THREADS)
