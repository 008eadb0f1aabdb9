"""How long until a policy works? Trains for more and more epochs until the mean score of three seeds is enough.

With --python, the interpreter of an environment that has lerobot, its policies then get ten times as long.
Set OMP_NUM_THREADS to give both the same cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from behaviour import TASKS, recordings
from common import seconds

from actpred.evaluation.rollout import FIRST_SEED, pilot
from actpred.export import in_memory
from actpred.predict import ActionPredictorInference
from actpred.sim.environments import make, play, teacher_of

SEEDS = 42, 1, 2
TRIALS, EXECUTED = {"racing": 8, "pusht": 50}, {"racing": 2, "pusht": 8}  # scenes; steps of a peer's chunk


def score(task, act):
    env = make(TASKS[task][0])
    return np.mean([play(env, act(env), FIRST_SEED + n).reward for n in range(TRIALS[task])])


def attempt(task, data_dir, epochs, seed):
    """The seconds of the whole command, with the decoding of the frames and the verdict, and the model's score."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["train", "--data-dir", data_dir, "--checkpoint-dir", folder, "--epochs", epochs, "--seed", seed]
        command, uncached = [sys.executable, "-m", "actpred", *map(str, words)], os.environ | {"XDG_CACHE_HOME": folder}
        took = seconds(partial(subprocess.run, command, env=uncached, check=True, capture_output=True))
        predictor = ActionPredictorInference(in_memory(Path(folder, "best_inference.pt")))
    return took, score(task, lambda _: pilot(predictor))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TRIALS)
    parser.add_argument("--work", type=Path, required=True, help="keeps the recordings")
    parser.add_argument("--demonstrations", type=Path, help="PushT's, as for behaviour.py")
    parser.add_argument("--epochs", type=int, nargs="+", default=[1, 2, 3, 4, 6, 8, 12, 16, 24])
    parser.add_argument("--python")
    options = parser.parse_args()
    task, data_dir = options.task, recordings(options.task, options)
    enough = 0.85 if task == "pusht" else 0.9 * score(task, teacher_of)
    for epochs in options.epochs:
        times, scores = np.transpose([attempt(task, data_dir, epochs, seed) for seed in SEEDS])
        print(
            f"actpred | {epochs} epochs | {times.mean():.0f} s | reward {scores.round(3)} of {enough:.3g}", flush=True
        )
        if scores.mean() >= enough:
            break
    flags = f"--seconds {10 * times.mean():.0f} --executed {EXECUTED[task]} --first-scene {FIRST_SEED}"
    for policy in ["act", "diffusion"] if options.python else []:
        script, trials = Path(__file__).with_name("lerobot_control.py"), str(min(20, TRIALS[task]))
        command = [options.python, script, policy, TASKS[task][0], data_dir, *flags.split(), "--trials", trials]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(script.parents[1])}, check=True)
