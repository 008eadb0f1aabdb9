"""From evidence to plain words. docs/evaluate.md states the rules, and how well they foretell a robot's behaviour."""

from typing import NamedTuple

import numpy as np

from actpred.evaluation.evidence import Evidence

# A column's score is its error over the best blind guess's: 0 is perfect, and 1 is no use.
CLEAR, USELESS = 0.3, 0.8
# The score of a model that may pass. A middling one means that people are hard to foresee, or that the model has
# not learned enough, and only plenty of data and of training rules out the second.
PASSES_ON_LITTLE_DATA, PASSES_HALF_TRAINED, PASSES = 0.2, CLEAR, 0.6
MIN_TRAINED, MIN_JUDGED, FEWEST_JUDGED = 1000, 100, 50  # steps
AMPLE_SAMPLES = 80_000  # steps times epochs; an arm needs five times as many
FORESEES = 0.5  # of the error of repeating; a gait is far below it, smooth driving is not
MIN_CAMERA_RISE = 0.1
MAX_CLIPPED = 0.05  # of the steps
CANNOT_TELL = "cannot tell"


class Finding(NamedTuple):
    """One reason not to trust a model, and what to do about it."""

    name: str
    advice: str


class Commands(NamedTuple):
    """The user's own commands, for the remedies."""

    train: str
    inspect: str


def scores(evidence: Evidence, view: str = "free_running") -> np.ndarray:
    """Each column's score when the camera gives this `view`."""
    error = {way: values + 1e-9 for way, values in evidence.fair_errors.items()}
    guess = {way: values + 1e-9 for way, values in evidence.errors.items()}  # a blind guess has chosen no way
    result = error[view] / np.minimum(guess["mean"], guess["blind"])
    # A gait that has started on the other foot is far from the recording and no worse for that.
    foresight = error["one_step"] / (FORESEES * error["repeat"])
    if view == "free_running":
        result = np.where((foresight < 1) & (evidence.liveliness > 0.7), np.minimum(result, foresight), result)
    if "blind_from_rest" in error:  # recorded frames show the arm where it was, so a long free run is unfair to it
        from_rest = error["history_hidden" if view == "free_running" else f"{view}_from_rest"]
        result = np.minimum(result, from_rest / np.minimum(guess["rest"], guess["blind_from_rest"]))
    return result


def column_verdicts(evidence: Evidence) -> list[str]:
    """One of good, fair, fails, steady and parked for each column."""
    score, error = scores(evidence), evidence.fair_errors
    usual = evidence.steady & (error["free_running"] < 1.5 * error["mean"])
    rules = {"parked": ~evidence.moves, "good": score <= CLEAR, "steady": usual, "fair": score < USELESS}
    return np.select(list(rules.values()), list(rules), "fails").tolist()


def _more_data(evidence: Evidence) -> str:
    steps = round(max(3 * MIN_TRAINED - evidence.trained, evidence.trained), -2)
    return f"Record about {steps:,} more steps, with varied starts and with recoveries from mistakes."


def _half_trained(evidence: Evidence) -> bool:
    return evidence.trained * evidence.epochs < AMPLE_SAMPLES * (5 if "blind_from_rest" in evidence.errors else 1)


def _remedy(evidence: Evidence, commands: Commands) -> str:
    if evidence.lag:
        side = "after" if evidence.lag > 0 else "before"
        return f"The actions come {abs(evidence.lag)} steps {side} the frames that explain them: mend that delay."
    if _half_trained(evidence) and evidence.still_learning and evidence.trained >= MIN_TRAINED:
        return f"Train for longer: {commands.train} --epochs {max(4 * evidence.epochs, 30)}"
    return _more_data(evidence)


def judge(evidence: Evidence, commands: Commands) -> list[Finding]:
    """All that speaks against the model; empty if it passes."""
    verdicts, error = np.array(column_verdicts(evidence)), evidence.fair_errors
    learned, remedy, findings = np.isin(verdicts, ["good", "fair"]), _remedy(evidence, commands), []

    def named(columns: np.ndarray) -> str:
        return ", ".join(np.array(evidence.columns)[columns])

    pairs = [("blind", "free_running"), ("blind_from_rest", "history_hidden")]
    sees = np.any([error[wrong] > (1 + MIN_CAMERA_RISE) * error[right] for wrong, right in pairs if wrong in error], 0)
    if not (sees & evidence.moves).any():
        advice = "The wrong pictures do as well as the right ones. Check that the camera shows what you react to"
        findings.append(Finding("ignores the camera", f"{advice}: {commands.inspect}"))
    if (failing := verdicts == "fails").any():
        findings.append(Finding("no better than guessing", f"On its own it does not follow {named(failing)}. {remedy}"))
    if evidence.sets_off < 0.5:
        advice = "From rest it stays still, where you moved. Start each recording from rest, and look for waits"
        findings.append(Finding("does not set off", f"{advice}: {commands.inspect}"))
    for view, name, advice in [
        ("dim", "fails in dim light", "At half the light it loses {}. Record some episodes in other light."),
        ("shifted", "fails if the camera moves", "With the picture 3% off it loses {}. Cut away the background: "),
    ]:
        lost = learned & (scores(evidence, view) > USELESS) & (error[view] > 1.5 * error["free_running"])
        if lost.any():
            crop = f"{commands.train} --crop 30" if view == "shifted" else ""
            findings.append(Finding(name, advice.format(named(lost)) + crop))
    if (clipped := evidence.moves & (evidence.clipped > MAX_CLIPPED)).any():
        advice = f"The held-out steps take {named(clipped)} further than any training step did, so the model cannot."
        findings.append(Finding("held back by its limits", f"{advice} Record more of those moves."))

    score = np.where(learned, scores(evidence), 0)
    overall = max(score.sum() / max(1, learned.sum()), score.max() / 2)  # good columns must not hide a poor one
    little = evidence.trained < MIN_TRAINED or evidence.judged < MIN_JUDGED
    if evidence.judged < FEWEST_JUDGED or (little and (findings or overall > PASSES_ON_LITTLE_DATA)):
        amount = f"{evidence.trained:,} steps to learn from and {evidence.judged:,} to judge by are too little data."
        findings.append(Finding(CANNOT_TELL, f"{amount} {_more_data(evidence)}"))
    elif not findings and evidence.lag:
        findings.append(Finding(CANNOT_TELL, f"It would learn the recordings' delay as well. {remedy}"))
    elif not findings and overall > (PASSES_HALF_TRAINED if _half_trained(evidence) else PASSES):
        findings.append(Finding(CANNOT_TELL, f"It follows {named(score > CLEAR)} only in part. {remedy}"))
    return findings


def headline(findings: list[Finding]) -> str:
    """The verdict in a few words."""
    return ", ".join(finding.name for finding in findings) or "looks good"
