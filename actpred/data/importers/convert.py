"""The import command: recognise a source, and write each of its episodes once, whole or not at all."""

import importlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from actpred.data.episodes import rate_of, read_numbers
from actpred.data.importers.base import Damaged, ImportedEpisode, Summary
from actpred.data.importers.earlier import MARK, REPLACED, Earlier
from actpred.data.importers.log import Log
from actpred.data.options import ImportOptions
from actpred.data.writer import EpisodeWriter, new_episode
from actpred.errors import ActpredError
from actpred.utils.console import counted, progress
from actpred.utils.fields import flag
from actpred.utils.files import listing, replacing

FORMATS = {  # by module: what to call it, and its own flags
    "donkey": ("a Donkey Car tub", {"all_modes", "with_deleted", "image_column", "action_columns"}),
    "lerobot": ("a LeRobot data set", {"action_key", "state_key", "cameras"}),
    "csv_log": ("a CSV log", {"image_column", "action_columns", "time_column", "decimal"}),
}


def _recognise(source: Path) -> tuple[str, Path]:
    if source.is_file():
        return ("donkey", source.parent) if source.name in ("manifest.json", "meta.json") else ("csv_log", source)
    if not source.is_dir():
        raise ActpredError(f"{source} does not exist")
    if (source / "meta" / "info.json").exists():
        return "lerobot", source
    if listing(source, ".catalog") or any(source.glob("record_*.json")):
        return "donkey", source
    if len(logs := listing(source, (".csv", ".tsv"))) == 1:
        return "csv_log", source / logs[0]
    signs = (path for sign in ("*/manifest.json", "*/meta.json", "*/meta") for path in source.glob(sign))
    found = [*logs, *sorted({path.parent.name for path in signs})]
    hint = f"name one of {', '.join(found[:5])} inside it" if found else "it has no records, meta/info.json or .csv"
    raise ActpredError(f"{source} is not one tub, LeRobot data set or CSV log; {hint}")


def _write(episode: ImportedEpisode, output: Path, earlier: Earlier | None) -> None:
    scratch = output / f".importing-{episode.mark}"  # hidden from the loader, and cleared by the next attempt
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        writer, stopped = EpisodeWriter(scratch, episode.instruction, episode.columns, episode.kinds), False

        def write_frames(camera: str) -> None:
            for step, data in enumerate(episode.frames[camera]):
                if stopped:
                    return
                writer.frame(camera, step, data)

        with ThreadPoolExecutor() as pool:
            try:
                list(pool.map(write_frames, episode.frames))
            finally:
                stopped = True  # after Ctrl-C or a damaged video
        for name in "actions", "states", "timestamps", "by_policy":
            if (values := getattr(episode, name)) is not None:
                np.save(scratch / f"{name}.npy", values)
        if earlier:
            earlier.carry_over(episode, scratch)
        (scratch / MARK).write_text(episode.mark)
        (folder := new_episode(output)).rmdir()  # Windows cannot rename onto a folder
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _set_rate(folder: Path, hz: float) -> None:
    if (actions := read_numbers(folder / "actions.npy")) is not None:
        with replacing(folder / "timestamps.npy") as partial, partial.open("wb") as file:
            np.save(file, np.arange(len(actions)) / hz)


def import_data(options: ImportOptions) -> str:
    """Returns the summary that the command prints."""
    (kind, source), output = _recognise(options.source.resolve()), options.output
    title, own = FORMATS[kind]
    for name in sorted({name for _, flags in FORMATS.values() for name in flags} - own):
        if getattr(options, name):
            raise ActpredError(f"{flag(name)} does not apply to {title}")
    if output.resolve().is_relative_to(source):
        raise ActpredError(f"--output {output} is inside the source, which is never changed; choose another folder")
    marks = {path.parent: path.read_text("ascii", "replace").strip() for path in sorted(output.glob(f"[!.]*/{MARK}"))}
    done, summary = {mark: folder for folder, mark in marks.items()}, Summary()
    episodes = importlib.import_module(f"actpred.data.importers.{kind}").read(source, options, summary)
    earlier = Earlier(episodes, marks, {episode.mark for episode in episodes}) if isinstance(episodes, Log) else None
    lengths, clocks, before, columns = [], [], 0, None
    for episode in progress(episodes, "importing", "episodes"):
        if options.hz:
            episode.timestamps = np.arange(len(episode.actions)) / options.hz
        if folder := done.get(episode.mark):
            before += 1
            if options.hz:
                _set_rate(folder, options.hz)
            continue
        try:
            _write(episode, output, earlier)
        except Damaged as reason:
            summary.drop("episodes", reason)
            continue
        lengths.append(len(episode.actions))
        clocks.append(episode.timestamps)
        columns = ", ".join(episode.columns or [counted(episode.actions.shape[1], "unnamed column")])

    lines = [f"Imported {counted(len(lengths), 'episode')}, {sum(lengths):,} frames, from {title} to {output}"]
    if lengths:
        rate = rate_of(clocks)
        lines.append(f"Actions: {columns}; " + (f"{rate:.3g} Hz" if rate else "the rate is unknown, so give --hz"))
    if before:
        lines.append(f"{counted(before, 'episode')} {'were' if before > 1 else 'was'} there already")
    if earlier and earlier.stale:
        earlier.retire()
        lines.append(f"Moved {counted(len(earlier.stale), 'outdated episode')} to {output / REPLACED}")
    if len(lines) == 1:
        losses = "; ".join(summary.losses) or "it is empty"
        raise ActpredError(f"{options.source} is {title} with nothing to import: {losses}")
    return "\n".join([*lines, *summary.notes, *(f"Left out: {loss}" for loss in summary.losses)])
