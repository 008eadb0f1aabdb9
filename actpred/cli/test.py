"""The test command."""

import os
import subprocess
import sys
from pathlib import Path

from actpred.errors import ActpredError


def run_tests(arguments: list[str]) -> int:
    """Run the tests of a checkout, and return their exit status."""
    for root in Path(__file__).resolve().parents[2], Path.cwd():
        if (root / "test_actpred.py").exists():
            environment = {name: value for name, value in os.environ.items() if name != "ACTPRED_COMMAND"}
            return subprocess.call([sys.executable, root / "test_actpred.py", *arguments], env=environment)
    raise ActpredError("the tests are not installed with the package; run this in a checkout of actpred")
