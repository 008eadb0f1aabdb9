"""The import command."""

from typing import Any

from actpred.data.options import ImportOptions
from actpred.utils.console import command_line

OPTIONS = {"options": ImportOptions}


def run(given: dict[str, Any]) -> None:
    """Import, then print the summary and the next command."""
    options = ImportOptions(**given)
    from actpred.data.importers.convert import import_data

    print(import_data(options))
    print(f"Next: {command_line('inspect', options.output)}")
