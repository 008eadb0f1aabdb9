"""`eval --data-dir`, and the short form of it that ends training."""

from pathlib import Path
from typing import Any

from actpred.data.cleaning import clean
from actpred.data.columns import in_order
from actpred.data.episodes import load_episodes
from actpred.data.split import check_fit, held_out
from actpred.errors import ActpredError
from actpred.evaluation import report
from actpred.evaluation.options import EvalOptions
from actpred.evaluation.replay import column_errors, replay
from actpred.evaluation.verdict import judge, sentences
from actpred.predict import ActionPredictorInference
from actpred.utils.arrays import plain
from actpred.utils.console import table

HEADINGS = {
    "one_step": "one step",
    "repeat": "repeat last",
    "free_running": "free-running",
    "repeat_free_running": "repeat, free",
    "mean": "mean action",
    "images_shuffled": "images shuffled",
    "history_hidden": "history hidden",
}


def evaluate(options: EvalOptions, short: bool = False) -> tuple[dict[str, Any], str]:
    """The figures, and the same as text. Writes the report."""
    assert options.data_dir
    with ActionPredictorInference(options.model, **options.for_predictor()) as predictor:
        metadata, episodes = predictor.metadata, load_episodes(options.data_dir)
        episodes = [in_order(episode, metadata.columns) for episode in clean(episodes, metadata.rate)[0]]
        episodes = episodes if options.all_episodes else held_out(episodes, metadata)
        if not episodes:
            raise ActpredError(f"the model trained on all of {options.data_dir}; add --all-episodes to use them anyway")
        check_fit(episodes, metadata, f"the model has {metadata.config.action_dim}", options.instruction)
        replays, steps = replay(predictor, episodes, options.instruction), sum(map(len, episodes))
        errors = column_errors(replays)
        overall = {way: metadata.actions.relative(errors[way]) for way in HEADINGS}
        rise = {way: overall[way] / max(overall["one_step"], 1e-9) - 1 for way in ("images_shuffled", "history_hidden")}
        findings = judge(overall, metadata.training["steps"], steps)

        shown = [i for i in range(len(metadata.columns)) if metadata.actions.varies[i] or errors["one_step"][i] > 0]
        rows = [[metadata.columns[i], *(errors[way][i] for way in HEADINGS)] for i in shown]
        grid = ["column", *HEADINGS.values()], [*rows, ["all, in std", *overall.values()]]
        scope = f"Mean absolute error on {steps:,} {'' if options.all_episodes else 'held-out '}steps"
        effects = f"The error changes by {rise['images_shuffled']:+.0%} with images shuffled"
        effects += f" and by {rise['history_hidden']:+.0%} with the history hidden." if predictor.history_len else "."
        page = options.report or options.model.with_name(f"{options.model.stem}_eval.html")
        summary = report.Summary(sentences(findings), not findings, f"{scope}, in your units. {effects}", grid)
        report.write(page, options.model.name, summary, predictor, replays, options.instruction)
    result = {
        "steps": steps,
        "episodes": [Path(episode.name).name for episode in episodes],
        "columns": metadata.columns,
        "errors": {way: plain(errors[way]) for way in HEADINGS},
        "overall": overall,
        "rise": rise,
        "verdict": [finding._asdict() for finding in findings],
        "passed": not findings,
        "report": str(page),
    }
    figures = f"{scope}, in your units:\n\n{table(*grid)}\n"
    if short:
        brief = ", ".join(f"{HEADINGS[way]} {overall[way]:.3f}" for way in ("one_step", "free_running", "mean"))
        figures = f"{scope}, in standard deviations: {brief}."
    return result, "\n".join([figures, effects, *summary.verdict, f"Report: {page}"])


def after_training(best: Path, data_dir: Path) -> str:
    options = EvalOptions(model=best, data_dir=data_dir, report=best.with_name("report.html"))
    return f"Wrote {best}\n{evaluate(options, short=True)[1]}"
