"""The eval command."""

import json
from typing import Any

from actpred.evaluation.options import EvalOptions

OPTIONS = {"options": EvalOptions}


def run(given: dict[str, Any]) -> None:
    """Print the result on episodes or in a simulator."""
    options = EvalOptions(**given)
    if options.env:
        from actpred.evaluation import rollout

        result, text = rollout.evaluate(options)
    else:
        from actpred.evaluation import offline

        backend = None
        if options.model.suffix == ".pt":
            from actpred.export import in_memory

            backend = in_memory(options.model)
        result, text = offline.evaluate(options, backend=backend)
    print(json.dumps(result) if options.json else text)
