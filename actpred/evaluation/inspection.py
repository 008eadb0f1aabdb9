"""The inspect command, for episodes and for models."""

from pathlib import Path
from typing import Any

import numpy as np

from actpred.config import TrainOptions
from actpred.data import checks
from actpred.data.episodes import Episode, column_names, rate_of
from actpred.errors import ActpredError
from actpred.evaluation.describe import describe_model, ranges
from actpred.evaluation.options import InspectOptions
from actpred.evaluation.verdict import MIN_TRAINED
from actpred.images import decode, shrunk
from actpred.metadata import Stats
from actpred.runtime.backend import MANIFEST
from actpred.utils.arrays import plain
from actpred.utils.console import counted, table

SAMPLES, LISTED = 12, 30  # frames on the page; faults in the terminal
BLOCKING = {"unreadable episode", "wrong width", "corrupt frames"}


def inspect_path(options: InspectOptions) -> tuple[dict[str, Any], str]:
    """The facts, and the same as text."""
    path = options.path
    if not path.exists():
        raise ActpredError(f"{path} does not exist")
    if path.is_dir() and not (path / "compile.sh").exists():
        return _episodes(path, options.report or Path("inspect.html"))
    if options.report:
        raise ActpredError("--report is for episodes; eval writes the page about a model")
    return describe_model(path)


def _verdict(found: list[checks.Fault], steps: int, stats: Stats) -> str:
    if not stats.varies.any():
        return "Not worth training on: the action never changes."
    if BLOCKING & {fault.kind for fault in found}:
        return "Not ready: training would stop at a file named below. Fix or remove it."
    size = (
        f"{steps:,} steps are few; record {2 * MIN_TRAINED:,} or more."
        if steps * (1 - TrainOptions.val_split) < MIN_TRAINED
        else ""
    )
    if found:
        return f"It can be trained on, but fix the faults below first. {size}".strip()
    return f"No faults, but {size}" if size else "Worth training on: no faults found."


def _samples(episodes: list[Episode]) -> list[tuple[np.ndarray, str]]:
    paths = [path for episode in episodes for moment in zip(*episode.frames.values(), strict=True) for path in moment]
    cameras, pictures = len(episodes[0].frames), []
    for first in np.unique(np.linspace(0, len(paths) // cameras - 1, max(1, SAMPLES // cameras)).astype(int)):
        for path in paths[first * cameras : (first + 1) * cameras]:
            try:
                pictures.append((shrunk(decode(path)), str(Path(*Path(path).parts[-3:]))))
            except ActpredError:  # it is among the faults
                continue
    return pictures


def _episodes(root: Path, report: Path) -> tuple[dict[str, Any], str]:
    from actpred.evaluation.page import Page

    if (root / MANIFEST).exists() or (root / "meta" / "info.json").exists():
        raise ActpredError(f"{root} is another program's data set; convert it with the import command first")
    episodes, found = checks.read_all(root)
    if not episodes:
        raise ActpredError(found[0].detail)
    stats, names = Stats.of(np.concatenate([e.actions for e in episodes])), column_names(episodes)
    found += checks.find(episodes, stats.high - stats.low)
    steps, rate, repeats = (
        sum(map(len, episodes)),
        rate_of(e.timestamps for e in episodes),
        checks.repeat_share(episodes),
    )
    count, cameras = len({episode.name for episode in episodes}), list(episodes[0].frames)
    constant = [name for name, varies in zip(names, stats.varies, strict=True) if not varies]
    pace = f"{rate:.4g} Hz, {steps / rate / 60:.1f} minutes" if rate else "rate unknown"
    summary = f"{counted(count, 'episode')}, {steps:,} frames, {pace}; cameras: {', '.join(cameras)}. "
    summary += f"The action merely repeats in {repeats:.0%} of steps."
    summary += f" Constant columns: {', '.join(constant)}." if constant else ""
    verdict, lines = _verdict(found, steps, stats), [f"{kind}: {detail}" for kind, detail in found]

    page = Page(f"Episodes in {root.resolve().name}")
    page.notes([verdict, *lines], verdict.startswith("Worth"))
    page.section("Contents", summary)
    page.table(*ranges(names, stats))
    page.section("Sample frames")
    page.gallery(_samples(episodes))
    page.section("Actions", "The first steps, then the spread of all values.")
    page.actions({"recorded": [episode.actions for episode in episodes]}, names, stats.varies)
    page.histograms(np.concatenate([episode.actions for episode in episodes]), names, stats.varies)
    page.save(report)
    facts: dict[str, Any] = {"episodes": count, "frames": steps, "rate": rate, "cameras": cameras, "columns": names}
    facts |= {"min": plain(stats.low), "max": plain(stats.high), "constant_columns": constant, "repeats": repeats}
    facts |= {"faults": [fault._asdict() for fault in found], "verdict": verdict, "report": str(report)}
    more = [f"and {len(lines) - LISTED} more, on the page"] if lines[LISTED:] else []
    text = [summary, "", table(*ranges(names, stats)), "", verdict, *lines[:LISTED], *more, f"Report: {report}"]
    return facts, "\n".join(text)
