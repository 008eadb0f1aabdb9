"""The bench command."""

import json
from typing import Any

from actpred.runtime.options import BenchOptions

OPTIONS = {"options": BenchOptions}


def run(given: dict[str, Any]) -> None:
    """Print how long a step takes."""
    options = BenchOptions(**given)
    from actpred.evaluation.latency import bench

    result = bench(options)
    line = "step on {frame_size} frames through {backend}: p50 {p50_ms:.3f} ms, p99 {p99_ms:.3f} ms ({steps} steps)"
    print(json.dumps(result) if options.json else line.format(**result))
