"""The import command: recognise a source, and write each of its takes once, whole or not at all."""

import importlib
import shutil
from collections import Counter
from pathlib import Path

import numpy as np

from actpred.data.episodes import rate_of
from actpred.data.importers.base import Damaged, ImportedEpisode
from actpred.data.options import ImportOptions
from actpred.data.writer import EpisodeWriter, new_episode
from actpred.errors import ActpredError
from actpred.utils.console import counted, progress
from actpred.utils.fields import flag
from actpred.utils.files import digest, listing

MARK = "imported.txt"  # in an episode: the digest of the take that it came from
FORMATS = {  # by module: what to call it, and its own flags
    "donkey": ("a Donkey Car tub", {"all_modes"}),
    "lerobot": ("a LeRobot data set", {"action_key", "state_key"}),
    "csv_log": ("a CSV log", {"image_column", "action_columns"}),
}


def _recognise(source: Path) -> tuple[str, Path]:
    if source.is_file():
        return ("donkey", source.parent) if source.name == "manifest.json" else ("csv_log", source)
    if not source.is_dir():
        raise ActpredError(f"{source} does not exist")
    if (source / "meta" / "info.json").exists():
        return "lerobot", source
    if listing(source, ".catalog"):
        return "donkey", source
    if (source / "meta.json").exists():
        raise ActpredError(f"{source} is a tub in the old format; convert it to version 2 with Donkey Car first")
    if len(logs := listing(source, ".csv")) == 1:
        return "csv_log", source / logs[0]
    found = [*logs, *(path.parent.name for path in sorted(source.glob("*/manifest.json")))]
    hint = f"name one of {', '.join(found[:5])} inside it" if found else "it has no catalog, meta/info.json or .csv"
    raise ActpredError(f"{source} is not one tub, LeRobot data set or CSV log; {hint}")


def _write(take: ImportedEpisode, mark: str, output: Path) -> None:
    scratch = output / f".importing-{mark}"  # hidden from the loader, and cleared by the next attempt
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        writer = EpisodeWriter(scratch, take.instruction, take.columns)
        for camera, frames in take.frames.items():
            for step, data in enumerate(frames):
                writer.frame(camera, step, data)
        for name in "actions", "states", "timestamps":
            if (values := getattr(take, name)) is not None:
                np.save(scratch / f"{name}.npy", values)
        (scratch / MARK).write_text(mark)
        scratch.replace(new_episode(output))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def import_data(options: ImportOptions) -> str:
    """Returns the summary that the command prints."""
    (kind, source), output = _recognise(options.source.resolve()), options.output
    title, own = FORMATS[kind]
    for name in sorted({name for _, flags in FORMATS.values() for name in flags} - own):
        if getattr(options, name):
            raise ActpredError(f"{flag(name)} does not apply to {title}")
    if output.resolve().is_relative_to(source):
        raise ActpredError(f"--output {output} is inside the source, which is never changed; choose another folder")
    done = {path.read_text() for path in output.glob(f"[!.]*/{MARK}")}
    dropped, lengths, clocks, before, columns = Counter[str](), [], [], 0, None
    takes = importlib.import_module(f"actpred.data.importers.{kind}").read(source, options, dropped)
    for take in progress(takes, "importing", "episodes"):
        if options.hz:
            take.timestamps = np.arange(len(take.actions)) / options.hz
        if (mark := digest(take.identity, take.actions.tobytes())) in done:
            before += 1
            continue
        try:
            _write(take, mark, output)
        except Damaged as reason:
            dropped[f"episodes {reason}"] += 1
            continue
        lengths.append(len(take.actions))
        clocks.append(take.timestamps)
        columns = ", ".join(take.columns or [f"{take.actions.shape[1]} unnamed columns"])
    losses = [f"{count:,} {reason}" for reason, count in dropped.items()]
    if not lengths and not before:
        raise ActpredError(f"{options.source} is {title} with nothing to import: {'; '.join(losses) or 'it is empty'}")
    lines = [f"Imported {counted(len(lengths), 'episode')}, {sum(lengths):,} frames, from {title} to {output}"]
    if lengths:
        rate = rate_of(clocks)
        lines.append(f"Actions: {columns}; " + (f"{rate:.3g} Hz" if rate else "the rate is unknown, so run needs --hz"))
    lines += [f"{before:,} episodes were there already"] if before else []
    return "\n".join([*lines, *(f"Left out: {loss}" for loss in losses)])
