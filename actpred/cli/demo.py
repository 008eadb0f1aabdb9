"""The demo: the whole job on the simulated walker, in a folder of its own."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from actpred.config import POLICIES
from actpred.errors import ActpredError
from actpred.evaluation.options import EvalOptions
from actpred.utils.console import program, say
from actpred.utils.fields import Options, option
from actpred.utils.files import new_folder

GAITS, TRIALS, PRETRAIN_EPOCHS = Path(__file__).parents[1] / "gaits", 40, 30


class Scenario(NamedTuple):
    """What the demo records and trains for one kind of policy."""

    env: str
    episodes: int
    epochs: int
    flags: dict[str, Any]


_TINY = {"preset": "tiny", "history_len": 5}  # the gait's phase is only in the history
SCENARIOS = {
    "default": Scenario("walker", 60, 12, {}),
    "act": Scenario("walker", 60, 15, _TINY),
    "vla": Scenario("colours", 200, 10, _TINY),
}


@dataclass(kw_only=True)
class DemoOptions(Options):
    """The options of demo."""

    policy: str = option("default", "kind of model", choices=tuple(POLICIES))
    output: Path | None = option(None, "a new folder for all that it makes; actpred-demo-N if left out")
    scale: float = option(1.0, "share of the usual episodes and epochs", 0.01, 100)


OPTIONS = {"options": DemoOptions}


def run(given: dict[str, Any]) -> None:
    """Record a teacher, train, export, and let the export drive."""
    options = DemoOptions(**given)
    from actpred.evaluation import rollout
    from actpred.evaluation.offline import after_training
    from actpred.export import export, in_memory
    from actpred.pretrain import pretrain
    from actpred.sim.environments import make, play, record_teacher, teacher_of
    from actpred.train import train

    folder = options.output or new_folder(Path(), "actpred-demo-{}")
    if folder.exists() and any(folder.iterdir()):
        raise ActpredError(f"{folder} is not empty; the demo needs a new folder")
    scenario, data, model = SCENARIOS[options.policy], folder / "data", folder / "model.onnx"
    flags: dict[str, Any] = scenario.flags | {"policy": options.policy, "checkpoint_dir": folder / "checkpoints"}

    def scaled(count: int) -> int:
        return max(2, round(count * options.scale))

    say(f"== Recording {scaled(scenario.episodes)} episodes of a scripted teacher in {data}")
    record_teacher(scenario.env, data, range(scaled(scenario.episodes)))
    if options.policy == "default":
        say("== Pretraining on gait scripts")
        flags["init_from"] = pretrain(
            mt_dir=GAITS, epochs=scaled(PRETRAIN_EPOCHS), checkpoint_dir=folder / "checkpoints"
        )
    say("== Training")
    best = train(data_dir=data, epochs=scaled(scenario.epochs), **flags)
    assert best
    say(after_training(best, data, in_memory(best))[1])
    say("== Exporting")
    say(export(model=best, output=model))
    say("== The ONNX model controls the robot, in scenes that it has not seen")
    trials = min(TRIALS, scaled(TRIALS))
    result, text = rollout.evaluate(EvalOptions(model=model, env=scenario.env, episodes=trials))
    say(text)
    with make(scenario.env) as env:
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
    print(outcome, *(f"  {program()} {command}" for command in commands), sep="\n")
