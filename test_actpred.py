"""Run the whole test suite: `python test_actpred.py [pytest arguments]`."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    ready = all(find_spec(name) for name in ("pytest", "hypothesis", "torch", "av", "pyarrow", "transformers"))
    command = [sys.executable, "-m", "pytest"] if ready else ["bash", "_run.sh", "test"]
    sys.exit(subprocess.call(command + sys.argv[1:], cwd=Path(__file__).resolve().parent))
