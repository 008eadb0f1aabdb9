"""The page that train and eval write about a model."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from actpred.data.episodes import Episode
from actpred.data.windows import frame_rows
from actpred.evaluation.page import Page
from actpred.evaluation.replay import Replay, camera_frames, past
from actpred.evaluation.verdict import Finding
from actpred.images import decode, shrunk
from actpred.metadata import ModelMetadata
from actpred.predict import ActionPredictorInference
from actpred.utils.console import cell

SAMPLES, PATCHES = 4, 6  # frames shown per section; patches along a side
FAINT = 0.01  # standard deviations; a smaller effect is drawn faintly, not stretched to full colour
HEAT = np.array([255, 0, 200])


class Summary(NamedTuple):
    """What both the terminal and the page say."""

    findings: list[Finding]
    headline: str
    explanation: str
    grid: tuple[list[str], list[list]]  # a header, and a row per column
    next_steps: list[str]


def write(
    path: Path,
    name: str,
    summary: Summary,
    predictor: ActionPredictorInference,
    replays: list[Replay],
    instruction: str | None,
) -> None:
    """Write the page: the verdict, a row per column, what to do next, and then the pictures."""
    metadata, page = predictor.metadata, Page(f"Will {name} work?")
    page.notes([f"Verdict: {summary.headline}."], not summary.findings)
    page.section("Each column", summary.explanation)
    page.table(*summary.grid)
    page.section("What to do next")
    for advice in summary.next_steps:
        page.paragraph(advice)
    page.section(
        "Predicted and recorded actions",
        "One step ahead, the model is told the recorded past. Free-running, it gets its own, as on the robot.",
    )
    longest = sorted(replays, key=lambda one: -len(one.episode))
    lines = {"recorded": [one.episode.actions for one in longest]}
    lines |= {way.replace("_", " "): [one.guesses[way] for one in longest] for way in ("one_step", "free_running")}
    page.actions(lines, metadata.columns, metadata.actions.varies)

    page.section(
        "What it sees, and where it looks",
        f"Frames at the model's {metadata.config.image_size}. Covering a pink place changes the action.",
    )
    moments = [(one.episode, step) for one in replays for step in range(len(one.episode))]
    pictures = []
    for episode, step in (moments[(2 * i + 1) * len(moments) // (2 * SAMPLES)] for i in range(SAMPLES)):
        predictor.instruct((instruction or episode.instruction) if metadata.text else None)
        pictures.append((_where_it_looks(predictor, episode, step), _place(episode, step)))
    page.gallery(pictures)
    page.section("The worst moments", "The largest errors one step ahead. Record more of what they have in common.")
    page.gallery(_worst(metadata, replays))
    curves(page, metadata)
    page.save(path)


def curves(page: Page, metadata: ModelMetadata) -> None:
    """Add the loss curves."""
    log, best = metadata.training["curves"], metadata.training["best_epoch"]
    page.section("Training", f"The model kept is from epoch {best} of {len(log)}.")
    with page.plot("Loss curves", 1, 2, 2.8) as panels:
        for panel, names in zip(panels, (["loss"], ["validation"]), strict=True):
            for name in names:
                panel.plot(range(1, len(log) + 1), [epoch[name] for epoch in log], ".-", label=name.replace("_", " "))
            panel.axvline(best, color="#bbb", linestyle=":")
            panel.set(xlabel="epoch", ylim=(0, None))
            panel.locator_params("x", integer=True)
        panels[0].set_title("training loss")
        panels[1].set_title("held-out error, in standard deviations")


def _place(episode: Episode, step: int) -> str:
    return f"{Path(episode.name).name}, step {episode.rows[step]}"


def _where_it_looks(predictor: ActionPredictorInference, episode: Episode, step: int) -> np.ndarray:
    """The newest frame of each camera, side by side above the same with the effect of covering each patch."""
    size, known = predictor.metadata.config.image_size, past(predictor, episode, step)
    moments = [camera_frames(episode, earlier) for earlier in frame_rows(step, predictor.frame_len)]
    window = np.array(
        [[predictor.metadata.prepare(moment[camera]) for camera in predictor.cameras] for moment in moments]
    )

    def act(frames: np.ndarray) -> np.ndarray:
        return predictor.decide(predictor.encode_prepared(frames), *known)[predictor.stride - 1]

    usual, effect = act(window), np.zeros((len(predictor.cameras), PATCHES, PATCHES), np.float32)
    ys, xs = (np.linspace(0, side, PATCHES + 1).astype(int) for side in size)
    for camera, row, column in np.ndindex(effect.shape):
        covered, band = window.copy(), np.s_[ys[row] : ys[row + 1]]
        # The colour typical of these rows hides an object without adding a strange one.
        covered[:, camera, band, xs[column] : xs[column + 1]] = np.median(window[:, camera, band], 2, keepdims=True)
        effect[camera, row, column] = predictor.metadata.actions.relative(abs(act(covered) - usual))
    smooth = [Image.fromarray(cells).resize(size[::-1], Image.Resampling.BILINEAR) for cells in effect]
    heat = 0.7 * np.hstack([np.asarray(image) for image in smooth])[..., None] / max(effect.max(), FAINT)
    frames = np.hstack(list(window[-1]))
    both = np.vstack([frames, (frames * (1 - heat) + HEAT * heat).astype(np.uint8)])
    zoom = max(1, 256 // size.width)
    return both.repeat(zoom, 0).repeat(zoom, 1)


def _worst(metadata: ModelMetadata, replays: list[Replay]) -> list[tuple[np.ndarray, str]]:
    unit, peaks = np.where(metadata.actions.varies, metadata.actions.std, np.inf), []
    for one in replays:
        errors = one.error("one_step") / unit
        for first in range(0, len(errors), 32):  # one peak per stretch, or all would show the same moment
            step = first + int(errors[first : first + 32].sum(1).argmax())
            peaks.append((errors[step].sum(), one, step, int(errors[step].argmax())))
    pictures = []
    for _, one, step, column in sorted(peaks, key=lambda peak: -peak[0])[:SAMPLES]:
        recorded, predicted = one.episode.actions[step, column], one.guesses["one_step"][step, column]
        caption = (
            f"{_place(one.episode, step)}: {metadata.columns[column]} was {cell(recorded)}, predicted {cell(predicted)}"
        )
        pictures.append((shrunk(decode(one.episode.frames[metadata.cameras[0]][step])), caption))
    return pictures
