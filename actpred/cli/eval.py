"""The eval command."""

import json
from typing import Any

from actpred.evaluation.options import EvalOptions

OPTIONS = {"options": EvalOptions}


def run(given: dict[str, Any]) -> None:
    """Print the result on episodes or in a simulator."""
    options = EvalOptions(**given)
    if options.env:
        from actpred.evaluation.rollout import evaluate
    else:
        from actpred.evaluation.offline import evaluate

    result, text = evaluate(options)
    print(json.dumps(result) if options.json else text)
