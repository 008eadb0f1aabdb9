"""Episodes that an earlier import of the same log wrote, and what the user has done to them since."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actpred.data.edits import FILE, Edits
from actpred.data.episodes import MAIN, frame_files, read_folder, read_numbers
from actpred.data.importers.base import ImportedEpisode
from actpred.data.importers.log import Log, fingerprint
from actpred.errors import ActpredError, first_line
from actpred.utils.arrays import runs
from actpred.utils.files import digest, new_folder

MARK = "imported.txt"  # in an episode: the mark of the source's episode
RECORDS = "imported.npz"  # in an episode: each step's record and action as they were imported, and a name for the log
REPLACED = ".replaced"  # in the data folder: episodes that a later import took the place of


class Original(NamedTuple):
    """An episode as it was imported."""

    records: np.ndarray
    actions: np.ndarray
    log: str


class Earlier:
    """The episodes in a data folder that hold this log's records but no longer match it.

    They are known by their records and not by the log's path: a log may move, and another may take its place.
    """

    def __init__(self, log: Log, marks: Mapping[Path, str], current: Collection[str]):
        found = {folder: _original(folder, mark, log) for folder, mark in marks.items()}
        originals, known = {folder: one for folder, one in found.items() if one}, np.unique(log.records)
        ours = {folder: one for folder, one in originals.items() if _among(one.records, known).any()}
        self.name = min(filter(None, (one.log for one in ours.values())), default=min(current, default=""))
        if log.deletes_files:  # an episode may have lost all of its records
            ours |= {folder: one for folder, one in originals.items() if one.log and one.log == self.name}
        self.stale = {folder: one for folder, one in ours.items() if marks[folder] not in current}

    def carry_over(self, episode: ImportedEpisode, target: Path) -> None:
        """Note a new episode's records, and give it what the user changed in those that it replaces."""
        if episode.records is None:
            return
        np.savez(target / RECORDS, records=episode.records, actions=episode.actions, log=self.name)
        edits, actions, gone = Edits(), episode.actions.copy(), np.zeros(len(episode.actions), bool)
        shared = gone.copy()
        for folder, original in self.stale.items():
            _, new, old = np.intersect1d(episode.records, original.records, return_indices=True)
            if not len(new):
                continue
            own, (kept, now) = Edits.read(folder), _as_edited(folder, original)
            gone[new] |= ~kept[old]
            shared[new] |= own.left_out
            if same_columns := now.shape[1] == actions.shape[1]:
                actions[new] = np.where(now[old] != original.actions[old], now[old], actions[new])
                edits.columns, edits.kinds = edits.columns or own.columns, edits.kinds or own.kinds
            for path in _own_files(folder, same_columns):
                shutil.copyfile(path, target / path.name)
        edits.left_out = bool(shared.all())
        edits.left_out_steps = [] if edits.left_out else runs(gone)
        edits.write(target)
        np.save(target / "actions.npy", actions)

    def retire(self) -> None:
        """Move the stale episodes out of sight. They are kept, so that nothing is ever lost."""
        for folder in self.stale:
            folder.rename(new_folder(folder.parent / REPLACED, "{:03d}") / folder.name)


def _among(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """As np.isin, without sorting `known` again for every episode."""
    return np.searchsorted(known, values, "right") > np.searchsorted(known, values)


def _original(folder: Path, mark: str, log: Log) -> Original | None:
    if (folder / RECORDS).exists():
        try:
            with np.load(folder / RECORDS) as stored:
                return Original(stored["records"], stored["actions"], str(stored["log"]))
        except Exception as error:  # zipfile and NumPy raise many kinds
            raise ActpredError(f"{folder / RECORDS} is damaged ({first_line(error)}); delete it") from None
    with suppress(ActpredError):  # without that file, the mark still tells which record the episode began with
        names, actions = frame_files(folder).get(MAIN), read_numbers(folder / "actions.npy")
        if not names or actions is None:
            return None
        picture = np.uint64(fingerprint((folder / "images" / names[0]).read_bytes()))
        for first in np.flatnonzero(np.asarray(log.pictures) == picture).tolist():
            if digest(log.identity(first), actions.tobytes()) == mark:
                records = np.array(log.records[first : first + len(actions)])
                return Original(records, actions[: len(records)], "")
    return None


def _as_edited(folder: Path, original: Original) -> tuple[np.ndarray, np.ndarray]:
    """Which of the original steps the user kept, by command or by hand, and their actions now."""
    kept, actions = np.zeros(len(original.records), bool), original.actions.copy()
    for episode in read_folder(folder, lambda *_: None):
        names = (os.path.splitext(os.path.basename(path))[0] for path in episode.frames[MAIN])
        steps = np.array([int(name) if name.isdecimal() else len(kept) for name in names])  # frames bear their step
        known = steps < len(kept)
        kept[steps[known]] = True
        if episode.actions.shape[1] == actions.shape[1]:
            actions[steps[known]] = episode.actions[known]
    return kept, actions


def _own_files(folder: Path, same_columns: bool) -> Iterator[Path]:
    """Notes, an instruction and the like."""
    ours = {FILE, RECORDS, MARK, *(() if same_columns else ("columns.txt", "kinds.txt"))}
    return (path for path in folder.iterdir() if path.is_file() and path.suffix != ".npy" and path.name not in ours)
