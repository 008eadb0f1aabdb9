"""The demo: the whole job on the simulated walker, in a folder of its own."""

import shlex
from pathlib import Path
from typing import Any, NamedTuple

from actpred import rollout
from actpred.commands import DemoOptions, EvalOptions
from actpred.environments import make, play, record_teacher, teacher_of
from actpred.errors import ActpredError, program, say
from actpred.evaluation import after_training
from actpred.export import export
from actpred.files import new_folder
from actpred.pretrain import pretrain
from actpred.train import train

GAITS, TRIALS, PRETRAIN_EPOCHS = Path(__file__).with_name("gaits"), 40, 30


class Script(NamedTuple):
    env: str
    episodes: int
    epochs: int
    flags: dict[str, Any]


_TINY = {"preset": "tiny", "history_len": 5}  # the gait's phase is only in the history
SCRIPTS = {
    "default": Script("walker", 60, 25, {}),
    "act": Script("walker", 60, 30, _TINY),
    "vla": Script("colours", 200, 30, _TINY),
}


def demo(options: DemoOptions) -> str:
    folder = options.output or new_folder(Path(), "actpred-demo-{}")
    if folder.exists() and any(folder.iterdir()):
        raise ActpredError(f"{folder} is not empty; the demo needs a new folder")
    script, data, model = SCRIPTS[options.policy], folder / "data", folder / "model.onnx"
    flags: dict[str, Any] = script.flags | {"policy": options.policy, "checkpoint_dir": folder / "checkpoints"}

    def scaled(count: int) -> int:
        return max(2, round(count * options.scale))

    say(f"== Recording {scaled(script.episodes)} episodes of a scripted teacher in {data}")
    record_teacher(script.env, data, range(scaled(script.episodes)))
    if options.policy == "default":
        say("== Pretraining on gait scripts")
        flags["init_from"] = pretrain(
            mt_dir=GAITS, epochs=scaled(PRETRAIN_EPOCHS), checkpoint_dir=folder / "checkpoints"
        )
    say("== Training")
    best = train(data_dir=data, epochs=scaled(script.epochs), **flags)
    assert best
    say(after_training(best, data))
    say("== Exporting")
    say(export(model=best, output=model))
    say("== The ONNX model controls the robot, in scenes that it has not seen")
    trials = min(TRIALS, scaled(TRIALS))
    result, text = rollout.evaluate(EvalOptions(model=model, env=script.env, episodes=trials))
    say(text)
    with make(script.env) as env:
        taught = sum(bool(play(env, teacher_of(env), rollout.FIRST_SEED + n).success) for n in range(trials)) / trials

    where, onnx = shlex.quote(str(data)), shlex.quote(str(model))
    words = ' --instruction "go to the red ball"' if options.policy == "vla" else ""
    commands = [
        f"inspect {where}",
        f"eval --model {onnx} --data-dir {where}",
        f"run --model {onnx} --source {where}/episode_001 --format mt{words}",
        f"bench --model {onnx}",
    ]
    outcome = (
        f"\nSuccess in {trials} new scenes: the model {result['success']:.0%}, its teacher {taught:.0%}\n\nTry next:"
    )
    return "\n".join([outcome, *(f"  {program()} {command}" for command in commands)])
