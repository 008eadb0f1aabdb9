"""The inspect command, for episodes and for models."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from actpred.config import TrainOptions
from actpred.data import checks
from actpred.data.cleaning import without_glitches
from actpred.data.edits import Edits
from actpred.data.episodes import Episode, column_names, episode_folders, no_steps, rate_of
from actpred.errors import ActpredError
from actpred.evaluation.describe import describe_model, ranges
from actpred.evaluation.options import InspectOptions
from actpred.evaluation.verdict import MIN_TRAINED
from actpred.images import decode, shrunk
from actpred.metadata import Stats
from actpred.runtime.backend import MANIFEST
from actpred.utils.arrays import plain
from actpred.utils.console import command_line, counted, table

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
        return "Not ready: training would stop at a file named below. Fix it, or run the command under it."
    size = (
        f"{steps:,} steps are few; record {2 * MIN_TRAINED:,} or more."
        if steps * (1 - TrainOptions.val_split) < MIN_TRAINED
        else ""
    )
    if {fault.kind for fault in found} - checks.CLEANED:
        return f"It can be trained on, but fix the faults below first. {size}".strip()
    if found:
        return f"{size or 'Worth training on.'} Training deals with the faults below by itself."
    return f"No faults, but {size}" if size else "Worth training on: no faults found."


def _edited(root: Path) -> int:
    count = 0
    for folder in episode_folders(root):
        with suppress(ActpredError):  # it is among the faults
            edits = Edits.read(folder)
            count += bool(edits.left_out or edits.left_out_steps)
    return count


def _samples(episodes: list[Episode]) -> list[tuple[np.ndarray, str]]:
    moments = [moment for episode in episodes for moment in zip(*episode.frames.values(), strict=True)]
    pictures = []
    for index in np.unique(np.linspace(0, len(moments) - 1, max(1, SAMPLES // len(moments[0]))).astype(int)):
        for path in moments[index]:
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
        raise ActpredError(found[0].detail) if found else no_steps(root)
    found += checks.find(episodes)
    sound = without_glitches(episodes, []) or episodes  # one corrupt reading would hide the true ranges
    stats, names = Stats.of(np.concatenate([e.actions for e in sound])), column_names(episodes)
    steps, rate = sum(map(len, episodes)), rate_of(e.timestamps for e in episodes)
    count, cameras = len({episode.name for episode in episodes}), list(episodes[0].frames)
    constant = [name for name, varies in zip(names, stats.varies, strict=True) if not varies]
    repeats, edits = checks.repeat_share(episodes), _edited(root)
    by_policy = sum(int(e.by_policy.sum()) for e in episodes if e.by_policy is not None)
    pace = f"{rate:.4g} Hz, {steps / rate / 60:.1f} minutes" if rate else "rate unknown"
    summary = f"{counted(count, 'episode')}, {steps:,} frames, {pace}; cameras: {', '.join(cameras)}. "
    summary += f"The action repeats the last one in {repeats:.0%} of steps."
    summary += f" A policy drove {by_policy:,} of the steps, and a person {steps - by_policy:,}." if by_policy else ""
    summary += f" Constant columns: {', '.join(constant)}." if constant else ""
    summary += f" Not counted: what you left out of {counted(edits, 'episode')}." if edits else ""
    verdict = _verdict(found, steps - by_policy, stats)
    lines = [f"{kind}: {detail}" + (f"\n  {command}" if command else "") for kind, detail, command in found]

    page = Page(f"Episodes in {root.resolve().name}")
    notes = [f"{kind}: {detail}" + (f". Run: {command}" if command else "") for kind, detail, command in found]
    page.notes([verdict, *notes], verdict.startswith("Worth"))
    page.section("Contents", summary)
    page.table(*ranges(names, stats))
    page.section("Sample frames")
    page.gallery(_samples(episodes))
    page.section("Actions", "The first steps, then the spread of all values.")
    page.actions({"recorded": [episode.actions for episode in sound]}, names, stats.varies)
    page.histograms(np.concatenate([episode.actions for episode in sound]), names, stats.varies)
    page.save(report)
    facts: dict[str, Any] = {"episodes": count, "frames": steps, "rate": rate, "cameras": cameras, "columns": names}
    facts |= {"min": plain(stats.low), "max": plain(stats.high), "constant_columns": constant, "repeats": repeats}
    facts |= {"faults": [fault._asdict() for fault in found], "verdict": verdict, "report": str(report)}
    facts |= {"policy_steps": by_policy, "kinds": episodes[0].column_kinds}
    more = [f"and {len(lines) - LISTED} more, on the page"] if lines[LISTED:] else []
    text = [summary, "", table(*ranges(names, stats)), "", verdict, *lines[:LISTED], *more, f"Report: {report}"]
    if not verdict.startswith("Not"):
        text.append(f"Next: {command_line('train', '--data-dir', root)}")
    return facts, "\n".join(text)
