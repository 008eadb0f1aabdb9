import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, python

from actpred.bot4cj import script
from actpred.cli.main import COMMANDS, parse


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("trian", "did you mean train?"),
        ("train --epoch 3", "did you mean --epochs?"),
        ("train --epochs many", "whole number"),
        ("train --image-size 5000", "16 to 1024"),
        ("train --attn-dim 30", "multiple"),
        ("train --kl-weight 1", "does not apply to --policy default"),
        ("train --policy act --attn-dim 64", "does not apply to --policy act"),
        ("train --policy act --no-use-cvae --latent-dim 4", "no effect"),
        ("train --resume", "last.pt"),
        ("export --model m.pt --int8", "--data-dir"),
        ("eval --model m.pt", "--data-dir or --env"),
    ],
)
def test_mistakes_get_one_line(refused, words, cause):
    assert cause in refused(*words.split())


def test_help_loads_no_heavy_library():
    ended = python("""
import contextlib, sys
from actpred.cli.main import COMMANDS
from actpred.cli.main import main
for command in COMMANDS.keys() - {"test"}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
sys.exit("numpy" in sys.modules)
""")
    assert ended.returncode == 0 and ended.stdout.count("usage:") == len(COMMANDS) - 1


def test_the_robot_side_works_with_four_packages(onnx_file, pt, data):
    ended = python(f"""
import sys
sys.modules.update(dict.fromkeys("torch torchvision timm onnx av pyarrow matplotlib gymnasium transformers".split()))
import actpred.runtime.hailo_backend, actpred.data.importers.donkey, actpred.data.importers.csv_log
from actpred.cli.main import main
source = {str(data / "episode_001")!r}
assert main(["run", "--model", {str(onnx_file)!r}, "--source", source, "--hz=999", "--stop-action=hold"]) == 0
assert main(["bench", "--model", {str(onnx_file)!r}, "--seconds", "0.01"]) == 0
assert main(["inspect", {str(onnx_file)!r}]) == 0
assert main(["bench", "--model", {str(pt)!r}]) == main(["train"]) == 2
""")
    assert ended.returncode == 0, ended.stderr
    assert ended.stderr.count("needs torch, which is not installed") == 2


def test_short_imports_work_inside_the_package():
    code = "from dataset import DataRecorder; from predict import ActionPredictorInference"
    assert python(code, cwd=ROOT / "actpred").returncode == 0
    assert not {path.stem for path in (ROOT / "actpred").iterdir()} & sys.stdlib_module_names


def test_the_demo_and_the_commands_that_it_suggests(cli, refused):
    Path("data").mkdir()
    text = cli("demo", "--scale", 0.05)
    assert "its teacher 100%" in text and not list(Path("data").iterdir()) and not Path("checkpoints").exists()
    inspect, evaluate, run, _ = (shlex.split(line)[1:] for line in text.partition("Try next:\n")[2].splitlines())
    assert json.loads(cli(*inspect, "--json"))["faults"] == []
    assert "Verdict" in cli(*evaluate)
    ended = subprocess.run([sys.executable, "-m", "actpred", *run, "--ticks", "4"], capture_output=True, text=True)
    assert script.parse(ended.stdout)[:, 8:12].tolist() == [[90, 90, 0, 50]] * 4
    assert "not empty" in refused("demo", "--output", "actpred-demo-1")


def test_every_command_in_the_docs_parses():
    text = "".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]).replace("\\\n", "")
    text = "\n".join(re.findall(r"```bash\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"(?:^ *|\| )(?:bash _run\.sh|actpred) ([a-z-][^|\n`>]*)(?:$|[|>])", text, re.MULTILINE)
    assert len(lines) > 20
    for command, *rest in (shlex.split(line, comments=True) for line in lines):
        if command != "test":
            parse(*(("predict", [command, *rest]) if command.startswith("-") else (command, rest)))
