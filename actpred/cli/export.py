"""The export command."""

from typing import Any

from actpred.exporting.options import ExportOptions

OPTIONS = {"options": ExportOptions}


def run(given: dict[str, Any]) -> None:
    """Export, and print what was checked."""
    ExportOptions(**given)  # a mistake is refused before torch loads
    from actpred.export import export

    print(export(**given))
