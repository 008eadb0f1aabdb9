"""From errors on held-out episodes to plain words. docs/evaluate.md states the thresholds."""

from typing import NamedTuple

MIN_TRAINED, MIN_HELD_OUT = 1000, 50  # steps
MIN_CAMERA_RISE = 0.1  # of the error, when images are shuffled
AS_BAD = 0.9  # of a blind guess's error
FORESEES = 0.5  # of the error of repeating; a gait is far below it, smooth driving is not


class Finding(NamedTuple):
    name: str
    advice: str


def judge(error: dict[str, float], trained: int, held_out: int) -> list[Finding]:
    """What is wrong, given one overall error for each way of guessing; empty if nothing is."""
    findings = []
    if error["images_shuffled"] <= (1 + MIN_CAMERA_RISE) * error["one_step"]:
        advice = "The wrong pictures do about as well as the right ones. Check that the camera shows what you react to"
        findings.append(Finding("ignores the camera", f"{advice}, and record varied starts and corrections."))
    lost = error["free_running"] >= AS_BAD * min(error["mean"], error["repeat_free_running"])
    leans = error["history_hidden"] >= AS_BAD * error["mean"]
    if (lost or leans) and error["one_step"] >= FORESEES * error["repeat"]:
        advice = "It knows little but its last action, so it will stall or drift. Trim idle stretches and record"
        findings.append(Finding("no better than repeating", f"{advice} more turns, stops and recoveries."))
    elif lost:
        advice = "It predicts the next step well, but from a cold start it leaves the recording. That is harmless"
        findings.append(Finding("drifts on its own", f"{advice} if only a gait's phase differs; see the report."))
    if trained < MIN_TRAINED or held_out < MIN_HELD_OUT:
        advice = f"{trained:,} steps to learn from and {held_out:,} to judge by. Record several episodes, of at least"
        findings.append(Finding("too little data", f"{advice} {2 * MIN_TRAINED:,} steps in all."))
    return findings


def sentences(findings: list[Finding]) -> list[str]:
    good = Finding("looks good", "It uses the camera and beats blind guesses on its own. Try it slowly at first.")
    return [f"Verdict: {name}. {advice}" for name, advice in findings or [good]]
