"""The predict command."""

import json
from typing import Any

from actpred.errors import ActpredError
from actpred.runtime.options import PredictOptions

OPTIONS = {"options": PredictOptions}


def run(given: dict[str, Any]) -> None:
    """Print the action for the given frames."""
    options = PredictOptions(**given)
    from actpred.predict import ActionPredictorInference
    from actpred.utils.arrays import parse_row, parse_rows, plain, spaced

    with ActionPredictorInference(options.model, instruction=options.instruction) as predictor:
        frames, cameras, history = predictor.frame_len, predictor.cameras, None
        each_camera, odd = divmod(len(options.images), len(cameras))
        if odd or each_camera < frames:
            each = f" for each of the cameras {', '.join(cameras)}" if cameras[1:] else ""
            raise ActpredError(
                f"--images needs {frames} frames{each}, oldest first, but got {len(options.images)}; "
                "at a cold start repeat the same frame"
            )
        if options.action_history is not None:
            shape = predictor.history_len, predictor.action_dim
            history = parse_rows(options.action_history, shape, "--action-history")
        images = [dict(zip(cameras, options.images[i::each_camera], strict=True)) for i in range(each_camera)]
        action = predictor.predict(images, history, parse_row(options.state, predictor.state_dim, "--state"))
    print(json.dumps({"action": plain(action), "columns": predictor.columns}) if options.json else spaced(action))
