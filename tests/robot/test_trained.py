from pathlib import Path

import numpy as np
from helpers import SMALL, dot, write_episode
from robot.emulators.model import JOINTS
from robot.rigs import arm_file

from actpred.dataset import DataRecorder
from actpred.train import train


def test_a_trained_policy_takes_the_arm_to_the_dot(arm, cli):
    random = np.random.default_rng(0)
    with DataRecorder("data", columns=JOINTS) as recorder:
        for x in np.linspace(0.15, 0.85, 20):
            goal, pose = (
                np.array([100 * x - 50, 60 * x, -20, 10, 0, 70]),
                random.uniform(-12, 12, 6) + [0, 0, 0, 0, 0, 50],
            )
            for step in range(40):
                action = pose + np.clip(0.3 * (goal - pose), -4, 4)
                recorder.record(dot(x, 0.5), action, pose, step / 30)
                pose = action
            recorder.flush()
    model = train(data_dir=Path("data"), epochs=20, **SMALL)
    write_episode(Path("view"), [dot(0.75, 0.5)] * 45, [0])
    cli("run", "--model", model, "--robot", arm_file(arm, "[cameras]", 'main = "view"'))
    arm.unplug()
    degrees = (np.array(arm.moves)[:, :4] - 2048) * 360 / 4095
    assert abs(degrees[-1] - [25, 45, -20, 10]).max() < 6
    assert abs(np.diff(degrees, axis=0)).max() < 4.2 and not degrees[0].any()
