"""The default model's speed beside the plain recipe, as medians of interleaved rounds. Takes about three minutes.

With --avx2 it only trains, as on a CPU that has no bfloat16 and no AVX-512, as far as torch is concerned.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import plain
import torch
from common import epoch_seconds, interleaved, scene, seconds, write_episodes
from PIL import Image

from actpred.dataset import DataRecorder
from actpred.export import export
from actpred.policies import checkpoint
from actpred.predict import ActionPredictorInference
from actpred.train import train

RUN = ["bash", str(Path(__file__).resolve().parent.parent / "_run.sh")]
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
HISTORY = np.zeros((5, 18), np.float32)
# The peak must be read by a small parent: a child's figure starts at its parent's.
PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); print(r.getrusage(r.RUSAGE_CHILDREN)[2])"


def row(work: str, theirs: float, ours: float, unit: str) -> None:
    ratio = ours / theirs if unit == "samples/s" else theirs / ours
    print(f"| {work} | {theirs:.4g} {unit} | {ours:.4g} {unit} | {ratio:.1f}x |", flush=True)


def training(folder: Path, width: int, height: int) -> None:
    data = write_episodes(folder / f"data{width}", 10, 200, width, height)

    theirs = partial(plain.train_epoch, data, folder / "plain.pt")

    def ours() -> float:
        best = train(data_dir=data, checkpoint_dir=folder, epochs=4)
        return checkpoint.read(best)[0].training["steps"] / epoch_seconds(best)

    row(f"Training, {width}x{height} frames", *interleaved({"plain": theirs, "ours": ours}, 3).values(), "samples/s")


def prediction(folder: Path) -> None:
    torch.set_num_threads(1)
    theirs = plain.load(folder / "plain.pt")
    example = torch.zeros(1, 3, 3, 64, 64), torch.zeros(1, 5, 18)
    with contextlib.redirect_stdout(sys.stderr):
        torch.onnx.export(theirs, example, folder / "plain.onnx", input_names=["images", "history"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "plain.onnx", options)
    pt, onnx = (ActionPredictorInference(folder / f"best_inference.{kind}", threads=1) for kind in ("pt", "onnx"))

    def plain_in_onnx(frames):
        images = plain.to_tensor(map(Image.fromarray, frames))
        return session.run(None, {"images": images[None].numpy(), "history": HISTORY[None]})

    for width, height in (160, 120), (640, 480), (1920, 1080):
        frames = [scene(width, height, seed) for seed in range(3)]
        jobs = {"plain": partial(theirs.predict, frames, HISTORY), "step": partial(onnx.step, frames[0])}
        jobs |= {"plain onnx": partial(plain_in_onnx, frames)}
        jobs |= {kind: partial(one.predict, frames, HISTORY) for kind, one in {".pt": pt, ".onnx": onnx}.items()}
        timed = interleaved({name: partial(seconds, job, 15) for name, job in jobs.items()}, 25)
        ms = {name: 1000 * value for name, value in timed.items()}
        row(f"`step` from `.onnx`, {width}x{height}", ms["plain"], ms["step"], "ms")
        if width == 640:
            row("The same, against the plain model in ONNX Runtime", ms["plain onnx"], ms["step"], "ms")
            for kind in ".pt", ".onnx":
                row(f"`predict` from `{kind}`, 640x480", ms["plain"], ms[kind], "ms")


def processes(folder: Path) -> None:
    images = sorted(folder.glob("data640/episode_000/images/*"))[:3]
    commands = {
        "plain": [sys.executable, plain.__file__, folder / "plain.pt", *images],
        "ours": [*RUN, "--model", folder / "best_inference.onnx", "--images", *images],
        "`--help`": [*RUN, "train", "--help"],
        "A flag error": [*RUN, "train", "--attn-dim", "30"],
    }
    as_a_user = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # whose Python keeps what it has compiled
    start = partial(subprocess.run, capture_output=True, env=as_a_user)
    timed = interleaved({name: partial(seconds, partial(start, words)) for name, words in commands.items()}, 11)
    row("One prediction, whole process", timed.pop("plain"), timed.pop("ours"), "s")
    peaks = (int(start([sys.executable, "-c", PEAK, *commands[name]]).stdout.split()[-1]) for name in ("plain", "ours"))
    row("Its peak memory", *(peak / 1024 for peak in peaks), "MiB")
    for name, value in timed.items():
        print(f"| {name} | | {value:.3f} s | |")


def recording(folder: Path) -> None:
    frame, waits = scene(640, 480, 0), []
    with DataRecorder(folder / "recorded", 18) as recorder:
        for _ in range(300):
            waits.append(1000 * seconds(lambda: recorder.record(frame, HISTORY[0])))
            time.sleep(1 / 30)
    kept, (p50, p99) = len(list(folder.glob("recorded/*/images/*"))), np.percentile(waits, [50, 99])
    print(f"| `record`, 640x480 at 30 Hz, {kept} of 300 frames kept | | p50 {p50:.2f} ms, p99 {p99:.2f} ms | |")


if __name__ == "__main__":
    if sys.argv[1:] == ["--avx2"]:
        os.execve(sys.executable, [sys.executable, __file__, "--training-only"], os.environ | AVX2)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print("| Work | Plain | actpred | Ratio |\n|---|---|---|---|")
        training(folder, 160, 120)
        training(folder, 640, 480)
        if sys.argv[1:] == ["--training-only"]:
            sys.exit()
        export(model=folder / "best_inference.pt")
        prediction(folder)
        processes(folder)
        recording(folder)
