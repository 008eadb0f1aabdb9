"""Train on a task and measure how the policy behaves: a line per variant and seed.

TASK is racing (needs box2d and pygame), walker, catch, colours, or a folder of episodes. A folder has no
simulator, so its figure is the free-running error, beside the mean action's and, with --plain, the plain recipe's.
Any other flag goes to train, as in: racing --policy act --preset tiny
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from common import parser, yardstick

from actpred.cli.main import parse
from actpred.config import PolicyConfig
from actpred.data.episodes import load_episodes
from actpred.data.split import held_out
from actpred.evaluation.replay import column_errors, replay
from actpred.evaluation.rollout import FIRST_SEED, pilot
from actpred.export import export
from actpred.images import decode
from actpred.policies import base, checkpoint
from actpred.predict import ActionPredictorInference
from actpred.sim.environments import make, play, record_teacher, teacher_of
from actpred.sim.walker import CHINESE, COLOURS, LEG_PHASE, LIFT
from actpred.train import train
from actpred.training import trainer
from actpred.training.loss import Recipe

RECORDED, TRIALS = {"walker": 60, "catch": 50, "colours": 200}, 100
NEW_WORDINGS = ["move towards the {} orb", "the {} marker is your destination", "get close to whatever looks {}"]
EXECUTIONS = [("chunk", None), ("steps", 4), ("ensemble", 1), ("ensemble", 4)]


def absolute_loss(self, context, target, valid):
    return base.masked_mean((self.infer(context) - target).abs(), valid)


RECIPES = {
    "no-offset": {"offset": 0},
    "no-jitter": {"jitter": 0},
    "no-noise": {"offset": 0, "jitter": 0},
    "one-step-choice": {"free_running": False},
}
PATCHES = {
    "absolute-loss": mock.patch.object(base.Policy, "loss", absolute_loss),
    "single-frames": mock.patch.object(PolicyConfig, "span", 1),
    "no-average": mock.patch.object(trainer, "AVERAGE_OVER", 1),
    "no-look-ahead": mock.patch.object(trainer, "LOOK_AHEAD", 0),
    "no-overlap": mock.patch.object(trainer, "SMALL", 0),
}


def race(model: Path, **how) -> int:
    predictor, racing, rewards = ActionPredictorInference(model, **how), yardstick(options.baseline, "racing"), []
    for track in range(1000, 1008):
        predictor.reset()
        rewards += racing.score(lambda frames, _: predictor.step(frames[-1]), seeds=[track])
    return round(np.mean(rewards))


def racing_figures(model: Path) -> dict:
    figures = {"reward": race(model)}
    if options.int8:
        export(model=model, int8=True, data_dir=data)
        figures["int8"] = race(model.with_suffix(".int8.onnx"))
    for mode, stride in EXECUTIONS if flags.get("policy") == "act" else ():
        figures[f"{mode} {stride or ''}"] = race(model, execution=mode, stride=stride)
    return figures


def simulated_figures(model: Path) -> dict:
    env, predictor = make(options.task), ActionPredictorInference(model)

    def score(act, words=lambda n: None) -> float:
        return round(float(np.mean([play(env, act, FIRST_SEED + n, words(n)).reward for n in range(TRIALS)])), 2)

    figures = {"reward": score(pilot(predictor)), "teacher": score(teacher_of(env))}
    figures["nothing"] = score(lambda _: np.zeros(env.action_space.shape))
    if options.task == "walker":  # the robot walks on past the ball, fed only its own actions
        frame, _ = env.reset(seed=FIRST_SEED)
        predictor.reset()
        for _ in range(200):
            frame = env.unwrapped.step(action := predictor.step(frame))[0]
        figures["knee error at step 200"] = round(float(abs(action[1:8:2] - LIFT[(199 + LEG_PHASE) % 8]).max()), 1)
    if options.task == "colours":

        def other(n: int) -> str:
            env.reset(seed=FIRST_SEED + n)
            return env.unwrapped.colours[env.unwrapped.goal - 1]

        names = list(COLOURS)
        figures["swapped"] = score(pilot(predictor), lambda n: f"go to the {other(n)} ball")
        figures["new wordings"] = score(pilot(predictor), lambda n: NEW_WORDINGS[n % 3].format(names[n % 4]))
        figures["Chinese"] = score(pilot(predictor), lambda n: f"走到{CHINESE[names[n % 4]]}色的球那里")
    return figures


def recorded_figures(model: Path) -> dict:
    predictor, everything = ActionPredictorInference(model), load_episodes(data)
    held, stats = held_out(everything, predictor.metadata), predictor.metadata.actions
    errors = column_errors(replay(predictor, held, None))
    figures = {"free-running": errors["free_running"], "mean action": errors["mean"]}
    if options.plain:
        figures["plain"] = plain_error(model.parent, everything, held)
    return {name: round(stats.relative(error), 3) for name, error in figures.items()}


def plain_error(folder: Path, everything: list, held: list) -> np.ndarray:
    """It gets the episodes that we train on, and holds some of them out to choose its epoch."""
    plain, errors = yardstick(options.baseline, "plain"), []
    (folder / "seen").mkdir()
    for name in {episode.name for episode in everything} - {episode.name for episode in held}:
        (folder / "seen" / Path(name).name).symlink_to(Path(name).resolve())
    with contextlib.redirect_stdout(sys.stderr):
        plain.train(folder / "seen", folder / "plain.pt", options.plain, 64)
    predictor = plain.Predictor(folder / "plain.pt")
    for episode in held:
        frames, own = list(map(decode, episode.frames["main"])), [np.zeros(predictor.action_dim)] * 5
        for step in range(len(episode)):
            own.append(predictor.predict([frames[max(0, step - back)] for back in (2, 1, 0)], np.array(own[-5:])))
        errors.append(abs(own[5:] - episode.actions))
    return np.concatenate(errors).mean(0)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("task")
    arguments.add_argument("--work", type=Path, required=True, help="keeps the recordings and the models")
    arguments.add_argument("--seeds", type=int, nargs="+", default=[42, 1, 2])
    arguments.add_argument("--variants", nargs="+", default=["default"], choices=["default", *RECIPES, *PATCHES])
    arguments.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments.add_argument("--plain", type=int, metavar="EPOCHS", help="train the plain recipe too, for a folder")
    arguments.add_argument("--int8", action="store_true", help="race the int8 export too")
    options, rest = arguments.parse_known_args()
    flags, data, measure = parse("train", rest), options.work / options.task, simulated_figures
    options.work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(options.threads)
    if options.task == "racing":
        measure = racing_figures
        if not data.exists():
            subprocess.run([sys.executable, options.baseline / "racing.py", "record", data, "20"], stdout=sys.stderr)
    elif options.task not in RECORDED:
        data, measure = Path(options.task), recorded_figures
    elif not data.exists():
        record_teacher(options.task, data, range(RECORDED[options.task]))
    for variant in options.variants:
        for seed in options.seeds:
            folder = Path(tempfile.mkdtemp(prefix=f"{data.name}-{variant}-{seed}-", dir=options.work))
            with PATCHES.get(variant, contextlib.nullcontext()):
                began, recipe = time.perf_counter(), Recipe(**RECIPES.get(variant, {}))
                best = train(recipe, data_dir=data, checkpoint_dir=folder, seed=seed, **flags)
                run = {"task": data.name, "variant": variant, "seed": seed, "s": round(time.perf_counter() - began)}
                curves = checkpoint.read(best)[0].training["curves"]
                run |= {"epochs": len(curves), "loss": round(curves[-1]["loss"], 4)}
                print(json.dumps(run | measure(best)), flush=True)
