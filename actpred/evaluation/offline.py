"""`eval --data-dir`, and the short form of it that ends training."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from actpred.data.cleaning import clean
from actpred.data.conform import conform
from actpred.data.episodes import Episode, load_episodes
from actpred.data.split import held_out
from actpred.errors import ActpredError
from actpred.evaluation import report
from actpred.evaluation.evidence import Evidence, gather
from actpred.evaluation.options import EvalOptions
from actpred.evaluation.replay import Replay, Replayer
from actpred.evaluation.verdict import CANNOT_TELL, Commands, column_verdicts, headline, judge, scores
from actpred.metadata import ModelMetadata
from actpred.predict import ActionPredictorInference
from actpred.runtime.backend import Backend
from actpred.utils.arrays import plain
from actpred.utils.console import command_line, table
from actpred.utils.fields import flag

HEADINGS = {
    "free_running": "free-running",
    "blind": "wrong pictures",
    "mean": "mean action",
    "dim": "dim light",
    "shifted": "camera moved",
    "one_step": "one step",
    "repeat": "repeat last",
}
WAYS = [*HEADINGS, "repeat_free_running", "images_shuffled", "history_hidden"]
QUICK_STEPS = 1000  # judged after training, and three times as many where chunks make a step cheap
GOOD = "Try it on the robot, slowly at first."


class Trial(NamedTuple):
    """A model played against a folder of episodes."""

    replays: list[Replay]
    evidence: Evidence


def episodes_for(metadata: ModelMetadata, data_dir: Path, instruction: str | None = None) -> list[Episode]:
    """A folder's episodes as this model's training would see them."""
    episodes = clean(load_episodes(data_dir), metadata.rate)[0]
    return conform(episodes, metadata, f"the model has {metadata.config.action_dim}", instruction)


def try_out(predictor: ActionPredictorInference, options: EvalOptions, quick: bool) -> Trial | None:
    """None if there is no demonstration to judge by."""
    assert options.data_dir
    recordings = episodes_for(predictor.metadata, options.data_dir, options.instruction)
    episodes = recordings if options.all_episodes else held_out(recordings, predictor.metadata)
    if not (episodes := [episode for episode in episodes if episode.demonstrated.any()]):
        return None
    if quick:
        share = QUICK_STEPS * min(3, predictor.stride) / sum(map(len, episodes))
        episodes = episodes[:: max(1, int(1 / share))][: max(1, round(share * len(episodes)))]
        episodes = [episode.cut(0, QUICK_STEPS * min(3, predictor.stride)) for episode in episodes]
    replayer = Replayer(predictor, episodes, options.instruction)
    return Trial(replays := replayer.replay(), gather(replayer, replays, recordings))


def _commands(metadata: ModelMetadata, data_dir: Path | None) -> Commands:
    """With the flags that make another model of this kind."""
    config, words = metadata.config, list[object](["train", "--data-dir", data_dir])
    if metadata.policy != "default":
        words += ["--policy", metadata.policy, *(["--preset", "tiny"] if config.backbone == "simple" else [])]
    for name in "crop", "history_len":
        if getattr(config, name) != type(config).fields()[name].default:
            words += [flag(name), getattr(config, name)]
    return Commands(command_line(*words), command_line("inspect", data_dir))


def _summary(evidence: Evidence, commands: Commands, scope: str) -> report.Summary:
    findings, verdicts, score = judge(evidence, commands), column_verdicts(evidence), scores(evidence)
    rows = [
        [name, verdicts[i], round(score[i], 2), *(evidence.errors[way][i] for way in HEADINGS)]
        for i, name in enumerate(evidence.columns)
        if evidence.moves[i]
    ]
    explanation = f"Mean absolute errors on {evidence.judged:,} {scope}, in your units. "
    explanation += "A score of 0 is perfect, and 1 is no better than a blind guess."
    if parked := [name for name, moves in zip(evidence.columns, evidence.moves, strict=True) if not moves]:
        explanation += f" These columns do not move: {', '.join(parked)}."
    steps = [f"{name.capitalize()}: {advice}" for name, advice in findings] or [GOOD]
    return report.Summary(
        findings, headline(findings), explanation, (["column", "verdict", "score", *HEADINGS.values()], rows), steps
    )


def evaluate(options: EvalOptions, short: bool = False, backend: Backend | None = None) -> tuple[dict[str, Any], str]:
    """The figures, and the same as text. Writes the report. A `backend` stands in for the model's file."""
    with ActionPredictorInference(backend or options.model, **options.for_predictor()) as predictor:
        if not (trial := try_out(predictor, options, short)):
            if short:
                return {"passed": False}, f"Verdict: {CANNOT_TELL}. No step is held out, so record some new episodes."
            raise ActpredError(f"the model trained on all of {options.data_dir}; add --all-episodes to use them anyway")
        evidence, stats = trial.evidence, predictor.metadata.actions
        commands = _commands(predictor.metadata, options.data_dir)
        summary = _summary(evidence, commands, "steps" if options.all_episodes else "held-out steps")
        page = options.report or options.model.with_name(f"{options.model.stem}_eval.html")
        report.write(page, options.model.name, summary, predictor, trial.replays, options.instruction)
    counted = evidence.moves & stats.varies
    overall = {
        way: float((evidence.errors[way][counted] / stats.std[counted]).sum() / max(1, counted.sum())) for way in WAYS
    }
    judged = zip(
        evidence.columns, column_verdicts(evidence), plain(scores(evidence).astype(np.float32).round(3)), strict=True
    )
    result = {
        "steps": evidence.judged,
        "episodes": list(dict.fromkeys(Path(one.episode.name).name for one in trial.replays)),
        "columns": evidence.columns,
        "by_column": [{"name": name, "verdict": verdict, "score": score} for name, verdict, score in judged],
        "errors": {way: plain(evidence.errors[way]) for way in WAYS},
        "overall": overall,
        "rise": {
            way: overall[way] / max(overall["one_step"], 1e-9) - 1 for way in ("images_shuffled", "history_hidden")
        },
        "lag": evidence.lag,
        "verdict": [finding._asdict() for finding in summary.findings],
        "passed": not summary.findings,
        "report": str(page),
    }
    header, rows = summary.grid
    figures = table(header[:6], (row[:6] for row in rows)) if short else table(header, rows)
    lines = [f"Verdict: {summary.headline}.", "", figures, "", summary.explanation, *summary.next_steps]
    return result, "\n".join([*lines, f"Report: {page}"])


def after_training(best: Path, data_dir: Path, backend: Backend) -> tuple[bool, str]:
    """Whether a new model passes on a sample of its held-out steps, and the verdict in words."""
    options = EvalOptions(model=best, data_dir=data_dir, report=best.with_name("report.html"))
    result, text = evaluate(options, True, backend)
    return result["passed"], f"Wrote {best}\n{text}"
