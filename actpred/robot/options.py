"""Options of run."""

from dataclasses import dataclass
from pathlib import Path

from actpred.runtime.options import THREADS, ExecutionOptions
from actpred.utils.fields import option, required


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
    threads: int | None = option(None, *THREADS)
