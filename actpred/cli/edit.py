"""The edit command."""

from typing import Any

from actpred.data.options import EditOptions

OPTIONS = {"options": EditOptions}


def run(given: dict[str, Any]) -> None:
    """Make the edits, then list them."""
    options = EditOptions(**given)
    from actpred.data.editing import edit

    print(edit(options))
