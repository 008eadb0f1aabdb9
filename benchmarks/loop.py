"""Does the control loop keep its rate? A model drives the emulated SO-101 from two 640x480 cameras, and records."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from actpred.control import ControlLoop
from actpred.dataset import DataRecorder
from actpred.predict import ActionPredictorInference

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path[:0] = [str(TESTS), str(TESTS / "robot" / "emulators" / "modules")]  # the arm, and a stand-in for picamera2

from robot.emulators.arm import Arm  # noqa: E402
from robot.emulators.model import JOINTS, still_scene  # noqa: E402

HZ = 30
ROBOT = 'kind = "so101"\nport = "{}"\nunit = "degrees"\n[cameras]\nmain = "picamera:0"\nwrist = "picamera:1"\n'


def make_model(folder: Path) -> Path:
    """The default policy for an arm. What it has learned does not change its speed."""
    with DataRecorder(folder / "data", columns=JOINTS, kinds=["position"] * 6) as recorder:
        for episode in range(4):
            poses = 30 * np.sin(np.arange(81)[:, None] / 15 + np.arange(6) + episode) + [0, 0, 0, 0, 0, 50]
            for step in range(80):
                recorder.record(
                    {"main": still_scene(), "wrist": still_scene()}, poses[step + 1], poses[step], step / HZ
                )
            recorder.flush()
    for words in "train --epochs 1", "export --model checkpoints/best_inference.pt --output model.onnx":
        subprocess.run([sys.executable, "-m", "actpred", *words.split()], cwd=folder, check=True, capture_output=True)
    return folder / "model.onnx"


def be_the_arm(ports: multiprocessing.Queue) -> None:
    """In a process of its own, as real servos take none of ours."""
    ports.put(Arm().port)
    threading.Event().wait()


def note_memory(sizes: list[float]) -> None:
    while True:
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20)
        time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--model", type=Path, help="a model of this arm and these cameras; one is trained if left out")
    options, ports, sizes = parser.parse_args(), multiprocessing.Queue(), []
    multiprocessing.Process(target=be_the_arm, args=[ports], daemon=True).start()
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name, "robot.toml")).write_text(ROBOT.format(ports.get()))
        predictor = ActionPredictorInference(options.model or make_model(Path(name)))
        threading.Thread(target=note_memory, args=[sizes], daemon=True).start()
        result = ControlLoop(predictor, hz=HZ, record=Path(name, "run")).run_robot(file, round(options.seconds * HZ))
        recorded = len(np.load(Path(name, "run", "episode_001", "actions.npy")))
    tenth = max(1, len(sizes) // 10)
    print("{ticks} ticks at {hz:.2f} Hz, {missed} missed".format(**result), f"and {recorded} recorded")
    print("frame to bytes: p50 {p50_ms} ms, p99 {p99_ms} ms, max {max_ms} ms".format(**result))
    early, late = np.median(sizes[tenth : 2 * tenth]), np.median(sizes[-tenth:])
    print(f"memory: {early:.0f} MiB in the second tenth, {late:.0f} MiB in the last")
    print(f"load average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
