"""The export command."""

from typing import Any

from actpred.exporting.options import ExportOptions
from actpred.utils.console import command_line

OPTIONS = {"options": ExportOptions}


def run(given: dict[str, Any]) -> None:
    """Export, and print what was checked and the next command."""
    options = ExportOptions(**given)  # a mistake is refused before torch loads
    from actpred.export import export

    print(export(**given))
    if not options.target:  # a bundle's summary says how to compile it
        print(f"Next: {command_line('run', '--model', options.onnx_file, '--robot', 'robot.toml')}")
