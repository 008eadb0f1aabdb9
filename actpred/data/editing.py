"""The edit command: choosing episodes and steps from what the user typed, and trimming idle ends."""

import re
from collections.abc import Sequence
from pathlib import Path

from actpred.data import edits
from actpred.data.cleaning import without_glitches
from actpred.data.edits import Edits, Span, spans_text
from actpred.data.episodes import episode_folders, frame_files, read_folder, read_numbers
from actpred.data.idle import MIDDLE, find_waits
from actpred.data.options import EditOptions
from actpred.errors import ActpredError
from actpred.utils.console import counted

RANGE = re.compile(r"(\d{1,12})(?:\s*([-–])\s*(\d{0,12}))?")


def edit(options: EditOptions) -> str:
    """Returns the list of edits that the command prints. Everything is checked before anything is changed."""
    everything = episode_folders(options.path)
    folders = everything if options.episodes is None else _chosen(everything, options.episodes)
    if options.leave_out and len(folders) > 1 and options.episodes is None and options.steps is None:
        raise ActpredError(f"{options.path} holds {len(folders)} episodes; say which to leave out with --episodes")
    spans = {folder: None if options.steps is None else _steps(folder, options.steps) for folder in folders}
    naming = options.columns is not None or options.kinds is not None
    names = {folder: _names(folder, options) for folder in folders} if naming else {}
    for folder in folders:
        if options.reset:
            Edits().write(folder)
        if naming:
            edits.name_columns(folder, *names[folder])
        if options.leave_out or options.restore:
            (edits.leave_out if options.leave_out else edits.restore)(folder, spans[folder])
    lines = [f"Trimmed {counted(trim_idle(folders, everything), 'idle step')}."] if options.trim_idle else []
    return "\n".join([*lines, *_listed(folders)])


def trim_idle(folders: Sequence[Path], context: Sequence[Path] = ()) -> int:
    """Leave out the waits at the episodes' ends, and count their steps. `context` helps to judge what is idle."""
    read = [episode for folder in dict.fromkeys([*context, *folders]) for episode in read_folder(folder)]
    episodes, chosen, count = without_glitches(read, []), set(folders), 0
    for episode, waits in zip(episodes, find_waits(episodes), strict=True):
        spans = [(episode.start + start, episode.start + stop) for kind, start, stop in waits if kind != MIDDLE]
        if spans and Path(episode.name) in chosen:
            edits.leave_out(Path(episode.name), spans)
            count += sum(stop - start for start, stop in spans)
    return count


def _words(text: str) -> list[str]:
    return [word.strip() for word in re.split("[,，]", text.strip().rstrip(","))]


def _range(word: str, end: int) -> Span | None:
    if not (match := RANGE.fullmatch(word)):
        return None
    return int(match[1]), int(match[3]) + 1 if match[3] else end if match[2] else int(match[1]) + 1


def _chosen(folders: list[Path], text: str) -> list[Path]:
    numbers = {folder: int(found[-1]) for folder in folders if (found := re.findall(r"\d+", folder.name))}
    chosen = []
    for word in _words(text):
        found = [folder for folder in folders if folder.name == word.rstrip("/\\")]
        if not found and (span := _range(word, max(numbers.values(), default=0) + 1)):
            found = [folder for folder, number in numbers.items() if span[0] <= number < span[1]]
            if len({numbers[folder] for folder in found}) < len(found):
                raise ActpredError(f"--episodes: several folders end in the same number, {word}; give their names")
        if not found:
            raise ActpredError(f"--episodes: there is no {word!r} among {folders[0].name} to {folders[-1].name}")
        chosen += found
    return list(dict.fromkeys(chosen))


def _steps(folder: Path, text: str) -> list[Span]:
    arrays = [read_numbers(folder / name) for name in ("actions.npy", "states.npy")]
    count = max((len(part) for part in [*arrays, *frame_files(folder).values()] if part is not None), default=0)
    spans = []
    for word in _words(text):
        if not (span := _range(word, count)):
            raise ActpredError(f'--steps takes ranges such as "0-39,77,200-", not {word!r}')
        if not span[0] < min(span[1], count):
            raise ActpredError(f"--steps {word} is not among the steps of {folder}, which are 0-{count - 1}")
        spans.append((span[0], min(span[1], count)))
    return spans


def _names(folder: Path, options: EditOptions) -> tuple[list[str], list[str]]:
    columns, kinds = ([] if text is None else _words(text) for text in (options.columns, options.kinds))
    if (actions := read_numbers(folder / "actions.npy")) is not None:
        kinds *= actions.shape[1] if len(kinds) == 1 else 1
        for flag, words in {"--columns": columns, "--kinds": kinds}.items():
            if words and len(words) != actions.shape[1]:
                raise ActpredError(f"{flag} has {len(words)} words but {folder} has {actions.shape[1]} columns")
    return columns, [kind.lower() for kind in kinds]


def _listed(folders: list[Path]) -> list[str]:
    """A line for each episode with something left out, and one for each set of names."""
    lines, named = [], dict[str, list[Path]]()
    for folder in folders:
        own = Edits.read(folder)
        if own.left_out or own.left_out_steps:
            lines.append(f"{folder}: left out" + ("" if own.left_out else f" steps {spans_text(own.left_out_steps)}"))
        for label, words in {"Columns": own.columns, "Kinds": own.kinds}.items():
            if words:
                named.setdefault(f"{label}: {', '.join(words)}", []).append(folder)
    lines += [f"{text} ({counted(len(where), 'episode')})" for text, where in named.items()]
    return lines or [f"No edits in {counted(len(folders), 'episode')}."]
