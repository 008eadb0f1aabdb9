"""Options of the commands that change a folder of episodes."""

from dataclasses import dataclass
from pathlib import Path

from actpred.errors import ActpredError
from actpred.utils.fields import Options, flag, option, required


@dataclass(kw_only=True)
class ImportOptions(Options):
    """What to import, and how to read it where the source does not say."""

    source: Path = required("a Donkey Car tub, a LeRobot data set or a CSV log", positional=True)
    output: Path = required("folder for the episodes")
    hz: float | None = option(None, "the true frame rate, where the source's clock is wrong or absent", 0.01, 120)
    all_modes: bool = option(False, "tub: keep autopilot records too")
    with_deleted: bool = option(False, "tub: keep deleted records too, which needs no manifest")
    cameras: str | None = option(None, 'LeRobot: only these cameras, as "top,wrist"; the first becomes the main one')
    action_key: str | None = option(None, "LeRobot: the action column")
    state_key: str | None = option(None, "LeRobot: the state column")
    image_column: str | None = option(None, "CSV or tub: the image column, by name or number from 1")
    action_columns: str | None = option(None, 'CSV or tub: the action columns, as "steer,throttle" or "4,5"')
    time_column: str | None = option(None, "CSV: the clock's column")
    decimal: str | None = option(
        None, "CSV: the decimal mark, where 1,050 or 1.050 is unclear", choices=("point", "comma")
    )


@dataclass(kw_only=True)
class EditOptions(Options):
    """Which episodes to edit, and how. With no change asked for, the present edits are listed."""

    path: Path = required("a folder of episodes, or one episode", positional=True)
    episodes: str | None = option(None, 'only these, by number or folder name, as "3,7-9"')
    leave_out: bool = option(False, "leave the episodes, or their --steps, out of training, eval and inspect")
    restore: bool = option(False, "bring the episodes, or their --steps, back")
    steps: str | None = option(None, 'steps counted from 0, with both ends included, as "0-39,77,200-"')
    trim_idle: bool = option(False, "leave out the waits at the start and the end")
    columns: str | None = option(None, 'name the action columns, as "steer,throttle"')
    kinds: str | None = option(None, '"speed" (0 stops it) or "position": one for all columns, or one for each')
    reset: bool = option(False, "undo every edit, names and kinds included")

    def check(self) -> None:
        """Refuse changes that contradict each other."""
        chosen = [flag(name) for name in ("leave_out", "restore", "trim_idle", "reset") if getattr(self, name)]
        if len(chosen) > 1:
            raise ActpredError(f"give {chosen[0]} or {chosen[1]}, not both")
        if self.steps is not None and not (self.leave_out or self.restore):
            raise ActpredError("--steps needs --leave-out or --restore")
