"""Full-size ACT beside LeRobot's, in turns. --python is the interpreter of an environment that has lerobot."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import seconds, write_episodes

from actpred.export import export
from actpred.exporting import samples
from actpred.policies import checkpoint
from actpred.predict import ActionPredictorInference
from actpred.train import train

if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--python", required=True)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, threads = Path(scratch), torch.get_num_threads()
        data = write_episodes(folder / "data", 7, 16, 224, 224)
        for path in data.glob("*/actions.npy"):  # two columns and a state of two, as LeRobot's is given
            np.save(path.with_name("states.npy"), np.load(path)[:, 2:4])
            np.save(path, np.load(path)[:, :2])
        rounds, frame, predictors = [], np.zeros((224, 224, 3), np.uint8), {}
        for _ in range(3):
            command = [options.python, Path(__file__).with_name("lerobot_peer.py")]
            line = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
            peer = json.loads(line)
            torch.set_num_threads(threads)
            best = train(data_dir=data, checkpoint_dir=folder, policy="act", epochs=2, action_chunk_size=8)
            log = checkpoint.read(best)[0].training
            ours = {"samples/s": log["steps"] / log["curves"][-1]["seconds"]}
            if not predictors:
                export(model=best, output=folder / "float32.onnx")
                export(model=best, output=folder / "int8.onnx", int8=True, data_dir=data)
                files = {".pt": best} | {path.stem: path for path in sorted(folder.glob("*.onnx"))}
                predictors = {name: ActionPredictorInference(path, threads=1) for name, path in files.items()}
            for name, one in predictors.items():
                ours[f"{name} ms"] = 1000 * seconds(lambda one=one: one.step(frame, [0, 0]), 15)
            rounds.append(peer | ours)
        for name in rounds[0]:
            print(f"{name}: {np.median([one[name] for one in rounds]):.1f}")

        policy = predictors[".pt"].backend.policy
        sample, spread = (
            samples.recorded(policy.metadata, data, 32),
            policy.metadata.actions.high - policy.metadata.actions.low,
        )
        exact = samples.truth(policy, sample)
        with torch.autocast("cpu", torch.bfloat16):
            answers = {"bfloat16": samples.truth(policy, sample)}
        answers |= {name: samples.answers(predictors[name], sample) for name in ("float32", "int8")}
        for name, got in answers.items():
            gaps = abs(got - exact) / spread
            print(f"{name} differs from torch by {gaps.mean():.1e} of the range on average, {gaps.max():.1e} at most")
