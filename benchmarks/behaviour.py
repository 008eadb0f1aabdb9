"""Train on a task and measure how the policy behaves: a line per seed, then the mean and spread.

TASK is a key of TASKS, such as pusht or racing, or a folder of a car's episodes.
A folder has no simulator, so its figure is the free-running error of its first column,
the steering, on held-out steps. Any other flag goes to train, as in: racing --policy act --preset tiny
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import control_tasks  # noqa: F401  (it registers its environments)
import numpy as np
import pusht
import racing  # noqa: F401  (it registers its environment)

from actpred.cli.main import parse
from actpred.data.split import held_out
from actpred.evaluation.offline import episodes_for
from actpred.evaluation.rollout import FIRST_SEED, pilot
from actpred.export import in_memory
from actpred.images import decode
from actpred.predict import ActionPredictorInference
from actpred.sim.environments import make, play, record_teacher, teacher_of
from actpred.sim.walker import CHINESE, COLOURS
from actpred.train import train
from actpred.training.loss import Recipe

TASKS = {  # environment, episodes recorded, episodes scored
    "pusht": ("PushT-v0", None, 100),
    "pusht-joints": ("PushTJoints-v0", None, 100),
    "racing": ("Racing-v0", 20, 8),
    "walker": ("walker", 60, 50),
    "catch": ("catch", 50, 50),
    "pendulum": ("Swing-v0", 40, 20),
    "lander": ("Lander-v0", 24, 20),
    "mountain-car": ("Valley-v0", 100, 20),
    "acrobot": ("Elbow-v0", 60, 20),
    "cart-pole": ("Pole-v0", 32, 20),
    "colours": ("colours", 200, 50),
}
NEW_WORDINGS = ["move towards the {} orb", "the {} marker is your destination", "get close to whatever looks {}"]
NOISE = np.random.default_rng(0)
CAMERAS = {  # what another day does to a frame
    "clean": lambda frame: frame,
    "dim": lambda frame: frame * 0.5,
    "glare": lambda frame: frame * 1.4 + 20,
    "warm": lambda frame: frame * [1.15, 1, 0.8],
    "knocked": lambda frame: np.pad(frame, [(0, up := len(frame) // 24), (up, 0), (0, 0)], "edge")[up:, :-up],
    "noisy": lambda frame: frame + NOISE.normal(0, 10, frame.shape),
}


def seen_through(camera, frame):
    return CAMERAS[camera](frame).clip(0, 255).astype(np.uint8)


def hindered(predictor, condition):
    """The predictor behind one of the CAMERAS, or with each action reaching the robot one step late."""
    act, waiting = pilot(predictor), []

    def late(rollout):
        if not rollout.steps:
            waiting[:] = [np.zeros(predictor.action_dim)]
        waiting.append(act(replace(rollout, actions=waiting[-1:])))  # it does not know of the delay
        return waiting.pop(0)

    if condition == "delay":
        return late
    return lambda rollout: act(replace(rollout, frame=seen_through(condition, rollout.frame)))


def simulated_figures(model, task, options):
    (name, _, trials), predictor = TASKS[task], ActionPredictorInference(in_memory(model))
    env, seeds = make(name), range(options.first_scene, options.first_scene + (options.trials or trials))

    def score(act, words=lambda seed: None):
        return np.mean([play(env, act, seed, words(seed)).reward for seed in seeds])

    rollouts = [play(env, pilot(predictor), seed) for seed in seeds]
    figures = {"reward": np.mean([rollout.reward for rollout in rollouts])}
    if task.startswith("pusht"):
        return figures | {"success": np.mean([rollout.success for rollout in rollouts])}
    for condition in options.conditions:
        figures[condition] = score(teacher_of(env) if condition == "teacher" else hindered(predictor, condition))
    if task == "colours":
        names = list(COLOURS)
        figures["new wordings"] = score(pilot(predictor), lambda n: NEW_WORDINGS[n % 3].format(names[n % 4]))
        figures["Chinese"] = score(pilot(predictor), lambda n: f"走到{CHINESE[names[n % 4]]}色的球那里")
    return figures


def recorded_figures(model, data_dir):
    predictor = ActionPredictorInference(in_memory(model))
    episodes = held_out(episodes_for(predictor.metadata, data_dir), predictor.metadata)
    wanted, figures = np.concatenate([episode.actions[:, 0] for episode in episodes]), {}
    for camera in "clean", "dim", "knocked":
        steered = []
        for episode in episodes:
            predictor.reset()
            steered += [predictor.step(seen_through(camera, decode(path)))[0] for path in episode.frames["main"]]
        figures[camera] = abs(steered - wanted).mean()
    return figures | {"mean action": abs(predictor.metadata.actions.mean[0] - wanted).mean()}


def recordings(task, options):
    if task not in TASKS:
        return Path(task)
    if not (data_dir := options.work / task).exists():
        name, count, _ = TASKS[task]
        if count:
            record_teacher(name, data_dir, range(count))
        elif options.demonstrations:
            pusht.write_demonstrations(options.demonstrations, data_dir, joints=task == "pusht-joints")
        else:
            raise SystemExit("PushT needs --demonstrations")
    return data_dir


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("task")
    parser.add_argument("--work", type=Path, required=True, help="keeps the recordings and the models")
    parser.add_argument("--demonstrations", type=Path, help="PushT's, as an .npz of state, action and episode_ends")
    parser.add_argument("--seeds", type=int, nargs="+", default=[42, 1, 2])
    parser.add_argument("--first-scene", type=int, default=FIRST_SEED)
    parser.add_argument("--trials", type=int)
    parser.add_argument("--conditions", nargs="+", default=[], choices=[*CAMERAS, "delay", "teacher"])
    parser.add_argument("--recipe", type=json.loads, default={}, help='fields of Recipe, as {"offset": 0}')
    parser.add_argument("--model", type=Path, help="measure this model, and train none")
    options, rest = parser.parse_known_args()
    task, data_dir, results = options.task, recordings(options.task, options), []
    for seed in options.seeds[: 1 if options.model else None]:
        model, began = options.model, time.perf_counter()
        if not model:
            folder = tempfile.mkdtemp(prefix=f"{data_dir.name}-{seed}-", dir=options.work)
            flags = parse("train", rest) | {"data_dir": data_dir, "checkpoint_dir": folder, "seed": seed}
            model = train(Recipe(**options.recipe), **flags)
        figures = {"seconds": time.perf_counter() - began}
        figures |= simulated_figures(model, task, options) if task in TASKS else recorded_figures(model, data_dir)
        results.append(figures)
        print(model, *rest, *(f"| {name} {value:.3g}" for name, value in figures.items()), flush=True)
    if results[1:]:
        columns = {name: [figures[name] for figures in results] for name in results[0]}
        print(task, *(f"| {name} {np.mean(v):.3g} ± {np.std(v, ddof=1):.2g}" for name, v in columns.items()))


if __name__ == "__main__":
    main()
