"""Is the verdict true? Trains good and bad policies on nine tasks, and sets each verdict beside its closed-loop result.

Whatever is in --work already is reused, so after a change to the verdict only the judging is done again.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from behaviour import TASKS, recordings

from actpred.evaluation.offline import evaluate
from actpred.evaluation.options import EvalOptions
from actpred.evaluation.rollout import FIRST_SEED, pilot
from actpred.export import in_memory
from actpred.predict import ActionPredictorInference
from actpred.sim.environments import make, play, teacher_of
from actpred.train import train
from actpred.training.loss import Recipe

DESIGN = ["catch", "racing", "pusht", "walker", "pendulum", "lander"]
KEPT_OUT = ["mountain-car", "acrobot", "cart-pole"]
TRIALS = {"racing": 3, "pusht": 20, "lander": 8}  # and 12 of the others
PEOPLE = 0.94  # the score of PushT's demonstrations
SAMPLES, LATE = 30_000, 6  # that a spoiled policy trains on; steps by which shifted actions trail their frames
KINDS = ["default", "brief", "one epoch", "starved", "blind", "copying", "shifted"]


def spoil(source: Path, target: Path, kind: str) -> Path:
    """The recordings as a user with this problem would have them."""
    folders = sorted(source.iterdir())
    if kind not in ("starved", "blind", "shifted") or target.exists():
        return target if target.exists() else source
    frames = [path for folder in folders for path in sorted(folder.glob("images/*"))]
    at = len(frames) // 3
    for folder in folders[: max(3, len(folders) // 8)] if kind == "starved" else folders:
        copy = Path(shutil.copytree(folder, target / folder.name, ignore=shutil.ignore_patterns("images")))
        (copy / "images").mkdir()
        for step, path in enumerate(own := sorted(folder.glob("images/*"))):
            shown = {"blind": frames[(at := at + 1) % len(frames)], "shifted": own[min(step + LATE, len(own) - 1)]}
            (copy / "images" / path.name).hardlink_to(shown.get(kind, path))
    return target


def trained(data_dir: Path, folder: Path, kind: str) -> Path:
    if not (folder / "best_inference.pt").exists():
        steps = len(list(data_dir.glob("*/images/*")))
        flags = {} if kind == "default" else {"epochs": 1 if kind == "one epoch" else max(2, SAMPLES // steps)}
        if kind == "copying":  # the plain recipe, under which the history is the easiest thing to learn from
            flags |= {"objective": "regression", "action_chunk_size": 1}
        recipe = Recipe(offset=0, jitter=0, blank=0, delay=0) if kind == "copying" else None
        train(recipe, data_dir=data_dir, checkpoint_dir=folder, **flags)
    return folder / "best_inference.pt"


def reward(task: str, file: Path, act) -> float:
    if not file.exists():
        env = make(TASKS[task][0])
        file.write_text(str(np.mean([play(env, act(env), FIRST_SEED + n).reward for n in range(TRIALS.get(task, 12))])))
    return float(file.read_text())


def pair(task: str, kind: str, options) -> tuple[float, dict]:
    """The policy's share of the way from doing nothing to the teacher, and its verdict."""
    (folder := options.work / "verdict" / task / kind).mkdir(parents=True, exist_ok=True)
    data_dir = spoil(recordings(task, options), folder / "data", kind)
    model = trained(data_dir, folder, kind)
    backend = in_memory(model)
    ours = reward(task, folder / "reward", lambda _: pilot(ActionPredictorInference(backend)))
    idle = reward(task, folder.parent / "idle", lambda env: lambda _: np.zeros(env.action_space.shape))
    teacher = PEOPLE if task == "pusht" else reward(task, folder.parent / "teacher", teacher_of)
    result = evaluate(EvalOptions(model=model, data_dir=data_dir), True, backend)[0]
    (folder / "result.json").write_text(json.dumps(result))
    return (ours - idle) / (teacher - idle), result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps the recordings, the models and their rewards")
    parser.add_argument("--demonstrations", type=Path, help="PushT's, as for behaviour.py")
    parser.add_argument("--tasks", nargs="+", default=DESIGN + KEPT_OUT, choices=DESIGN + KEPT_OUT)
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    options = parser.parse_args()
    for task in options.tasks:
        for kind in options.kinds:
            share, result = pair(task, kind, options)
            verdict = ", ".join(finding["name"] for finding in result["verdict"]) or "looks good"
            wrong = share < 0.5 if result["passed"] else share > 0.85
            print(f"| {task} | {kind} | {share:.0%} | {verdict} | {'wrong' * bool(wrong)} |", flush=True)
