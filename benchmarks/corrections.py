"""Are corrections worth more than further demonstrations? A scripted teacher gives a weak policy as much of each."""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from behaviour import TASKS as ENVIRONMENTS

from actpred.dataset import DataRecorder
from actpred.evaluation.rollout import FIRST_SEED, pilot
from actpred.export import in_memory
from actpred.predict import ActionPredictorInference
from actpred.sim.environments import Rollout, make, play, teacher_of
from actpred.train import train


class Task(NamedTuple):
    first: int  # steps of demonstration from which the weak policy learns
    further: int  # steps that the teacher then adds
    tolerance: float  # the teacher takes over when a column of the policy's action is further than this from its own
    takeover: int  # and then drives for this many steps
    scenes: int  # on which each policy is scored


TASKS = {
    "racing": Task(150, 150, 0.25, 8, 4),
    "pendulum": Task(300, 300, 1, 8, 30),
    "catch": Task(150, 150, 0.7, 4, 100),
    "walker": Task(40, 40, 10, 8, 50),
}


def record(
    env: Any, task: Task, folder: Path, steps: int, seeds: Iterator[int], policy: Callable | None = None
) -> None:
    """Record until the teacher has driven `steps` steps: alone, or wherever `policy` goes wrong."""
    recorder, holding = DataRecorder(folder, columns=env.unwrapped.columns, kinds=env.unwrapped.column_kinds), 0

    def act(rollout: Rollout) -> np.ndarray:
        nonlocal steps, holding
        right = env.unwrapped.teacher()
        if steps == 0:
            return right
        wanted, holding = policy(rollout) if policy else right, max(0, holding - 1) if rollout.steps else 0
        if not policy or abs(wanted - right).max() > task.tolerance:
            holding = holding or task.takeover
        action, steps = (right, steps - 1) if holding else (wanted, steps)
        time = rollout.steps / env.metadata["render_fps"]
        recorder.record(rollout.frame, action, timestamp=time, by_policy=not holding)
        return action

    while steps:
        play(env, act, next(seeds))
        recorder.flush()


def compare(name: str, seed: int, epochs: int, root: Path) -> list[float]:
    """The mean reward of the weak policy, with more demonstrations, with corrections, and of the teacher."""
    env, task, seeds = make(ENVIRONMENTS[name][0]), TASKS[name], count(1000 * seed)

    def learn(data: str) -> Callable:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            model = train(data_dir=root / data, checkpoint_dir=root / f"{data}-model", epochs=epochs, seed=seed)
        return pilot(ActionPredictorInference(in_memory(model)))

    record(env, task, root / "first", task.first, seeds)
    policies = [weak := learn("first")]
    for data, policy in {"demonstrations": None, "corrections": weak}.items():
        shutil.copytree(root / "first", root / data)
        record(env, task, root / data, task.further, seeds, policy)
        policies.append(learn(data))
    return [
        np.mean([play(env, act, FIRST_SEED + n).reward for n in range(task.scenes)])
        for act in [*policies, teacher_of(env)]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=100)
    options = parser.parse_args()
    print("task seed weak demonstrations corrections teacher")
    for name in options.tasks:
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as root:
                scores = compare(name, seed, options.epochs, Path(root))
            print(name, seed, *(f"{score:.2f}" for score in scores), flush=True)


if __name__ == "__main__":
    main()
