import os
import tempfile

import pytest
from hypothesis import settings

CACHE = tempfile.TemporaryDirectory()
os.environ |= {"XDG_CACHE_HOME": CACHE.name, "HF_HUB_OFFLINE": "1"}  # before anything reads them
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

from helpers import SMALL, write_dots  # noqa: E402

from actpred.cli.main import main  # noqa: E402
from actpred.export import export  # noqa: E402
from actpred.train import train  # noqa: E402


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_dots(tmp_path_factory.mktemp("数据 set"), episodes=14, steps=90)


@pytest.fixture(scope="session")
def pt(data, tmp_path_factory):
    return train(
        data_dir=data,
        checkpoint_dir=tmp_path_factory.mktemp("model"),
        epochs=6,
        batch_size=32,
        action_chunk_size=2,
        **SMALL,
    )


@pytest.fixture(scope="session")
def onnx_file(pt):
    export(model=pt)
    return pt.with_suffix(".onnx")


@pytest.fixture
def cli(capsys):
    """Run a command that must succeed, and return its standard output."""

    def run(*words):
        capsys.readouterr()
        status, output = main(list(map(str, words))), capsys.readouterr()
        assert status == 0, output.err
        return output.out

    return run


@pytest.fixture
def refused(capsys):
    """Run a command that must be refused, and return its one line of error."""

    def run(*words):
        capsys.readouterr()
        status, output = main(list(map(str, words))), capsys.readouterr()
        assert (status, output.out, output.err.count("error: ")) == (2, "", 1), output
        assert "error: " in output.err.splitlines()[-1]
        return output.err.splitlines()[-1]

    return run
