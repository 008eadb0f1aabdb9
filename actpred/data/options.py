"""Options of the commands that change a folder of episodes."""

from dataclasses import dataclass
from pathlib import Path

from actpred.utils.fields import Options, option, required


@dataclass(kw_only=True)
class ImportOptions(Options):
    source: Path = required("a Donkey Car tub, a LeRobot data set or a CSV log", positional=True)
    output: Path = required("folder for the episodes")
    hz: float | None = option(None, "the true frame rate, where the source's clock is wrong or absent", 0.01, 120)
    all_modes: bool = option(False, "tub: keep autopilot records too")
    action_key: str | None = option(None, "LeRobot: the action column")
    state_key: str | None = option(None, "LeRobot: the state column")
    image_column: str | None = option(None, "CSV: the image column, by name or number from 1")
    action_columns: str | None = option(None, 'CSV: the action columns, as "steer,throttle" or "4,5"')
