"""Options of eval and inspect."""

from dataclasses import dataclass
from pathlib import Path

from actpred.errors import ActpredError
from actpred.runtime.options import ExecutionOptions
from actpred.utils.fields import Options, flag, option, required


def _check_report(path: Path | None) -> None:
    if path and path.suffix.lower() != ".html":
        raise ActpredError(f"--report must end in .html, not {path}")


@dataclass(kw_only=True)
class EvalOptions(ExecutionOptions):
    """The options of eval."""

    data_dir: Path | None = option(None, "measure on these episodes, without those that the model trained on")
    all_episodes: bool = option(False, "with --data-dir: include those that it trained on")
    env: str | None = option(None, "or control this: walker, colours, catch or a Gymnasium id")
    episodes: int | None = option(None, "with --env: how many to play; 20 if left out", 1, 100_000)
    seed: int | None = option(None, "with --env: the first episode's seed; 100000 if left out")
    report: Path | None = option(None, "the HTML page to write; beside the model if left out")

    def check(self) -> None:
        """Each flag belongs with either episodes or a simulator."""
        if (self.data_dir is None) == (self.env is None):
            raise ActpredError("eval needs either --data-dir or --env")
        for name in ["all_episodes"] if self.env else ["episodes", "seed"]:
            if getattr(self, name) is not self.fields()[name].default:
                raise ActpredError(f"{flag(name)} does not apply with {'--env' if self.env else '--data-dir'}")
        _check_report(self.report)


@dataclass(kw_only=True)
class InspectOptions(Options):
    """The options of inspect."""

    path: Path = required("a folder of episodes, or a model", positional=True)
    json: bool = option(False, "print JSON")
    report: Path | None = option(None, "the HTML page to write for episodes; inspect.html if left out")

    def check(self) -> None:
        """The page must be named as one."""
        _check_report(self.report)
