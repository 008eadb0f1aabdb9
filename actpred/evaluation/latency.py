"""How long a step takes on this computer."""

import re
import time

import numpy as np

from actpred.errors import ActpredError
from actpred.images import MAX_PIXELS
from actpred.predict import ActionPredictorInference
from actpred.runtime.options import BenchOptions
from actpred.utils.fields import Size


def time_steps(predictor: ActionPredictorInference, size: Size, seconds: float) -> np.ndarray:
    """Milliseconds of each `step` on camera frames of `size`, resizing included, after a warm-up."""
    frames = np.random.default_rng(0).integers(256, size=(4, *size, 3), dtype=np.uint8)
    state = predictor.metadata.states.mean if predictor.metadata.states else None
    predictor.reset("go" if predictor.metadata.text else None)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 8 or time.perf_counter() < deadline:
        camera_frames = dict.fromkeys(predictor.cameras, frames[len(times) % len(frames)])
        began = time.perf_counter()
        predictor.step(camera_frames, state)
        times.append(time.perf_counter() - began)
    return 1000 * np.array(times[3:])


def bench(options: BenchOptions) -> dict[str, float | str]:
    """The median and the 99th percentile of a step's time."""
    size = Size.of(options.frame_size) if re.fullmatch(r"\d+(x\d+)?", options.frame_size) else Size(0, 0)
    if not 0 < size.height * size.width <= MAX_PIXELS:
        raise ActpredError(f"--frame-size takes a camera's WIDTHxHEIGHT, not {options.frame_size!r}")
    with ActionPredictorInference(options.model, threads=options.threads) as predictor:
        times = time_steps(predictor, size, options.seconds)
    p50, p99 = np.percentile(times, [50, 99]).tolist()
    return {
        "backend": predictor.backend.name,
        "frame_size": str(size),
        "steps": len(times),
        "p50_ms": p50,
        "p99_ms": p99,
    }
