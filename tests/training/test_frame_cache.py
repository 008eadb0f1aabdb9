from pathlib import Path

from helpers import shade, write_episode
from PIL import Image

from actpred import images
from actpred.config import DefaultConfig
from actpred.metadata import ModelMetadata
from actpred.training.frame_cache import cached_frames


def test_only_new_and_changed_frames_are_decoded(monkeypatch):
    prepare, decoded = images.prepare, []
    monkeypatch.setattr(images, "prepare", lambda path, *how: decoded.append(path) or prepare(path, *how))
    paths = sorted(map(str, write_episode(Path("data/a"), map(shade, range(100)), [0]).glob("images/*")))
    metadata = ModelMetadata("default", DefaultConfig(image_size=16), None, [], [])
    assert cached_frames(paths[10:], metadata, 2)[:, 0, 0, 0].tolist() == list(range(10, 100))
    decoded.clear()
    Image.fromarray(shade(222)).save(paths[99])
    for _ in range(2):
        assert cached_frames(paths, metadata, 2)[:, 0, 0, 0].tolist() == [*range(99), 222]
    assert sorted(decoded) == [*paths[:10], paths[99]]
