import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ENVIRONMENT, SMALL, action_for, dot, write_dots

from actpred.cli.demo import GAITS
from actpred.config import DefaultConfig
from actpred.exporting.samples import invented
from actpred.metadata import ModelMetadata, Stats
from actpred.policies import checkpoint
from actpred.predict import ActionPredictorInference
from actpred.pretrain import pretrain
from actpred.sim.walker import gait
from actpred.train import train
from actpred.training.checkpoint_writer import exclusive
from actpred.training.trainer import Trainer
from actpred.training.validation import Validator


@pytest.fixture
def quick(tmp_path):
    write_dots(tmp_path / "data")
    return lambda folder, **more: train(checkpoint_dir=folder, **{"epochs": 4} | SMALL | more)


def same(one, other):
    first, second = (checkpoint.read(Path(path))[1]["weights"] for path in (one, other))
    return all(torch.equal(first[name], second[name]) for name in first)


def test_it_learns_from_the_picture(pt):
    predictor = ActionPredictorInference(pt)
    for x, y in np.random.default_rng(1).uniform(0.2, 0.8, (10, 2)):
        assert (abs(predictor.step(dot(x, y)) - action_for(x, y)) <= [15, 0.2, 0]).all()


def test_the_default_model_is_small():
    metadata = ModelMetadata("default", DefaultConfig(), Stats.of(np.zeros((1, 18))), [], ["main"])
    assert sum(weight.numel() for weight in checkpoint.build(metadata).parameters()) <= 560_000


def test_the_seed_decides_and_the_earlier_model_is_kept(quick):
    assert same(quick("a"), quick("b"))
    assert not same(quick("a", seed=1), "b/best_inference.pt")
    assert same("a/best_inference.1.pt", "b/best_inference.pt")


def test_resuming_gives_the_uninterrupted_result(quick, monkeypatch):
    update = Trainer.update

    def interrupted(trainer, progress):
        if progress > 0.6:
            raise KeyboardInterrupt
        return update(trainer, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "update", interrupted)
        quick("cut")
    assert len(checkpoint.read(Path("cut/last.pt"))[0].training["curves"]) < 4
    whole = quick("cut")  # the user forgets --resume
    assert same(train(checkpoint_dir="cut/interrupted-1", resume=True), whole)
    assert same("cut/interrupted-1/last.pt", "cut/last.pt")


def test_a_folder_in_use_is_refused(quick, refused):
    with exclusive(Path("busy/last.pt")):
        assert "another training is using busy" in refused("train", "--checkpoint-dir", "busy")


def test_a_crop_is_stored_and_hides_what_it_cuts(quick):
    predictor, covered = ActionPredictorInference(quick("a", crop=50, epochs=1)), dot(0.5, 0.7)
    covered[:18] = 255
    assert np.array_equal(predictor.predict([covered] * 3), predictor.predict([dot(0.5, 0.7)] * 3))


def test_a_full_disk_leaves_the_checkpoints_intact(quick, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    quick("a")
    before = {path: path.read_bytes() for path in Path("a").iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        quick("a", resume=True, epochs=6)
    assert {path: path.read_bytes() for path in Path("a").iterdir()} == before


@pytest.mark.parametrize(("val_split", "epochs_run", "kept"), [(0.15, 4, 2), (0.05, 5, 5)])
def test_training_stops_early_unless_too_little_is_held_out(val_split, epochs_run, kept, data, monkeypatch):
    errors = iter([1, 1.1, 9, 9, 9])
    monkeypatch.setattr(Validator, "error", lambda _: next(errors))
    monkeypatch.setattr(Trainer, "epoch", lambda *_: 0.0)
    log = checkpoint.read(train(data_dir=data, epochs=5, patience=2, val_split=val_split, **SMALL))[0].training
    assert (len(log["curves"]), log["best_epoch"]) == (epochs_run, kept)


def test_two_processes_train_one_model(data):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    words = ["--local-addr=127.0.0.1", "-m", "actpred", "train", "--data-dir", data, "--device", "cpu", "--epochs", "3"]
    words += ["--image-size", "32", "--attn-dim", "32", "--batch-size", "32", "--action-chunk-size", "1"]
    ended = subprocess.run(launcher + words, env=ENVIRONMENT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.count("Verdict: looks good") == ended.stdout.count("Next: ") == 1
    assert sorted(os.listdir("checkpoints")) == [".last.lock", "best_inference.pt", "last.pt", "report.html"]


def test_pretraining_learns_the_gait_and_ignores_images(capsys):
    best = pretrain(mt_dir=GAITS, epochs=100, **SMALL)
    assert re.search(r"trot.mt .* follows it", capsys.readouterr().err)
    predictor, history = ActionPredictorInference(best), [gait(step, 0) for step in range(5)]
    left, right = (predictor.predict([dot(x, 0.5)] * 3, history) for x in (0.1, 0.9))
    assert np.array_equal(left, right)
    assert abs(left - gait(5, 0)).max() < 10
    assert all(
        (value == 1).all() for name, value in checkpoint.read(best)[1]["weights"].items() if "running_var" in name
    )


def test_fine_tuning_on_another_range_starts_from_the_same_behaviour(pt, quick):
    for path in Path("data").glob("*/actions.npy"):
        np.save(path, np.load(path) * [0.5, 0.5, 1] + [20, 0, 0])
    old, new = checkpoint.load(pt), checkpoint.load(quick("a", init_from=pt, epochs=1, lr=1e-9, augment=False))
    sample = invented(old.metadata, 4)
    new.backbone.load_state_dict(old.backbone.state_dict())  # BatchNorm's statistics move at any rate
    assert torch.allclose(new(**sample), old(**sample), atol=1e-3)
    assert checkpoint.load(quick("b", init_from=pt, epochs=1, normalize_actions=False)).actions.unit.max() == 1


def test_fine_tuning_keeps_the_architecture(pt, data, refused):
    assert "--attn-dim 32" in refused("train", "--data-dir", data, "--init-from", pt, "--attn-dim", 64)
    assert checkpoint.read(train(data_dir=data, init_from=pt, epochs=1))[0].training["curves"][0]["validation"] < 0.2


def test_more_processes_than_gpus_are_refused(data, refused, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert "--nproc-per-node 1" in refused("train", "--data-dir", data)


def test_a_constant_may_change_its_value_in_fine_tuning(pt, quick):
    for path in Path("data").glob("*/actions.npy"):
        np.save(path, np.load(path) + [0, 0, 1])
    assert checkpoint.read(quick("a", init_from=pt, epochs=1))[0].actions.high[2] == 8


def test_episodes_with_and_without_a_state_need_the_flag(quick, refused, cli):
    np.save("data/episode_002/states.npy", np.ones((20, 4)))
    shutil.copytree("data/episode_002/images", "data/episode_002/images_wrist")
    assert "--state-dim 0" in refused("train")
    said = cli("train", "--state-dim", 0, "--n-action-steps", 12, "--epochs", 1, "--image-size", 16)
    assert "Verdict" in said and "looks good" not in said and " export " not in said
