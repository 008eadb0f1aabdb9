"""The error that a user can fix."""

import sys

EXTRAS = {"pyarrow", "tokenizers", "transformers"}


class ActpredError(ValueError):
    """A problem the user can fix. The message is one line with the cause and the remedy."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def not_installed(error: ModuleNotFoundError) -> ActpredError:
    """The error for a missing package, with the command that installs it."""
    package = (error.name or "").partition(".")[0]
    remedy = f"{sys.executable} -m pip install {package}"
    if package not in EXTRAS:
        remedy = "bash _set.sh (without --robot), or do this on the laptop and use an .onnx model here"
    return ActpredError(f"this needs {package}, which is not installed; run {remedy}")
