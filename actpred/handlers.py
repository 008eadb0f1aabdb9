"""What each command does with its flags. Imports are local, so a command loads only what it needs."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from actpred import commands
from actpred.config import PretrainOptions, TrainOptions
from actpred.errors import ActpredError, program
from actpred.settings import Settings

Given = dict[str, Any]


def _quoted(path: Path) -> str:
    import shlex

    return shlex.quote(str(path))


def do_train(given: Given) -> None:
    Settings.check_early(TrainOptions, given)
    from actpred.train import train

    if best := train(**given):
        from actpred.checkpoint import read
        from actpred.evaluation import after_training

        print(after_training(best, Path(read(best)[0].training["options"]["data_dir"])))
        print(f"Next: {program()} export --model {_quoted(best)} --output model.onnx")


def do_pretrain(given: Given) -> None:
    Settings.check_early(PretrainOptions, given)
    from actpred.pretrain import pretrain

    if best := pretrain(**given):
        print(f"Wrote {best}, which ignores images until it is fine-tuned.")
        print(f"Next: {program()} train --data-dir data --init-from {_quoted(best)}")


def do_export(given: Given) -> None:
    commands.ExportOptions(**given)
    from actpred.export import export

    print(export(**given))


def do_predict(given: Given) -> None:
    options = commands.PredictOptions(**given)
    from actpred.predict import ActionPredictorInference
    from actpred.vectors import parse_row, parse_rows, plain, spaced

    with ActionPredictorInference(options.model, instruction=options.instruction) as predictor:
        frames, cameras, history = predictor.frame_len, predictor.cameras, None
        if len(options.images) != frames * len(cameras):
            each = f" for each of the cameras {', '.join(cameras)}" if cameras[1:] else ""
            raise ActpredError(
                f"--images needs {frames} frames{each}, oldest first, but got {len(options.images)}; "
                "at a cold start repeat the same frame"
            )
        if options.action_history is not None:
            shape = predictor.history_len, predictor.action_dim
            history = parse_rows(options.action_history, shape, "--action-history")
        images = [dict(zip(cameras, options.images[i::frames], strict=True)) for i in range(frames)]
        action = predictor.predict(images, history, parse_row(options.state, predictor.state_dim, "--state"))
    print(json.dumps({"action": plain(action), "columns": predictor.columns}) if options.json else spaced(action))


def do_bench(given: Given) -> None:
    options = commands.BenchOptions(**given)
    from actpred.latency import bench

    result = bench(options)
    line = "step on {frame_size} frames through {backend}: p50 {p50_ms:.3f} ms, p99 {p99_ms:.3f} ms ({steps} steps)"
    print(json.dumps(result) if options.json else line.format(**result))


def do_eval(given: Given) -> None:
    options = commands.EvalOptions(**given)
    if options.env:
        from actpred.rollout import evaluate
    else:
        from actpred.evaluation import evaluate

    result, text = evaluate(options)
    print(json.dumps(result) if options.json else text)


def do_run(given: Given) -> None:
    options = commands.RunOptions(**given)
    from actpred.run import run

    run(options)


def do_import(given: Given) -> None:
    options = commands.ImportOptions(**given)
    from actpred.importing import import_data

    print(import_data(options))
    print(f"Next: {program()} inspect {_quoted(options.output)}")


def do_inspect(given: Given) -> None:
    options = commands.InspectOptions(**given)
    from actpred.inspection import inspect_path

    result, text = inspect_path(options)
    print(json.dumps(result) if options.json else text)


def do_demo(given: Given) -> None:
    options = commands.DemoOptions(**given)
    from actpred.demo import demo

    print(demo(options))


def test(arguments: list[str]) -> int:
    import subprocess

    for root in Path(__file__).resolve().parent.parent, Path.cwd():
        if (root / "test_actpred.py").exists():
            environment = {name: value for name, value in os.environ.items() if name != "ACTPRED_COMMAND"}
            return subprocess.call([sys.executable, root / "test_actpred.py", *arguments], env=environment)
    raise ActpredError("the tests are not installed with the package; run this in a checkout of actpred")
