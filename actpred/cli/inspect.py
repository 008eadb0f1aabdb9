"""The inspect command."""

import json
from typing import Any

from actpred.evaluation.options import InspectOptions

OPTIONS = {"options": InspectOptions}


def run(given: dict[str, Any]) -> None:
    """Describe episodes or a model."""
    options = InspectOptions(**given)
    from actpred.evaluation.inspection import inspect_path

    result, text = inspect_path(options)
    print(json.dumps(result) if options.json else text)
