"""`eval --env`: the predictor controls a Gymnasium environment."""

import io
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
from PIL import Image

from actpred.errors import ActpredError
from actpred.evaluation import report
from actpred.evaluation.options import EvalOptions
from actpred.evaluation.page import Page
from actpred.images import shrunk
from actpred.predict import ActionPredictorInference
from actpred.sim.environments import Rollout, make, play
from actpred.utils.console import cell, progress
from actpred.utils.files import write_whole

EPISODES, FIRST_SEED = 20, 100_000  # far from the seeds that anyone records on
FILMED = 400  # steps
Z = NormalDist().inv_cdf(0.975)


def pilot(predictor: ActionPredictorInference, film: list[np.ndarray] | None = None) -> Callable[[Rollout], np.ndarray]:
    """A controller for `play`. The first frames are added to `film`."""

    def act(rollout: Rollout) -> np.ndarray:
        if not rollout.steps:
            predictor.reset(rollout.instruction if predictor.metadata.text else None)
        if film is not None and len(film) < FILMED:
            film.append(shrunk(rollout.frame))
        state = rollout.observation if predictor.state_dim else None
        return predictor.step(rollout.frame, state, executed=rollout.actions[-1].ravel() if rollout.steps else None)

    return act


def wilson(successes: int, count: int) -> list[float]:
    """The 95% interval of a success rate."""
    spread = Z * (successes * (count - successes) / count + Z**2 / 4) ** 0.5
    return [float(np.clip((successes + Z**2 / 2 + side * spread) / (count + Z**2), 0, 1)) for side in (-1, 1)]


def bootstrap(values: list[float]) -> list[float] | None:
    """The 95% interval of a mean. Rewards are often two clusters, laps and crashes, so no shape is assumed."""
    random = np.random.default_rng(0)
    means = [random.choice(values, len(values)).mean() for _ in range(2000)]
    return np.percentile(means, [2.5, 97.5]).tolist() if len(values) > 1 else None


def _check(predictor: ActionPredictorInference, env: Any, name: str) -> None:
    if (width := int(np.prod(env.action_space.shape))) != predictor.action_dim:
        raise ActpredError(f"--env {name} takes {width} action values but the model gives {predictor.action_dim}")
    if len(predictor.cameras) > 1:
        raise ActpredError(f"--env {name} renders one picture but the model needs {len(predictor.cameras)} cameras")
    if predictor.state_dim and env.observation_space.shape != (predictor.state_dim,):
        raise ActpredError(f"the model needs a state of {predictor.state_dim} values, which --env {name} does not give")


def _gif(film: list[np.ndarray], rate: float) -> bytes:
    zoom, buffer = max(1, 320 // film[0].shape[1]), io.BytesIO()
    frames = (Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE) for frame in film)
    first, *rest = (frame.resize((zoom * frame.width, zoom * frame.height)) for frame in frames)
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=max(20, 1000 / rate), loop=0, optimize=False)
    return buffer.getvalue()


def evaluate(options: EvalOptions) -> tuple[dict[str, Any], str]:
    """The figures, and the same as text. Writes the animation and the page."""
    assert options.env
    first, film = FIRST_SEED if options.seed is None else options.seed, list[np.ndarray]()
    seeds = range(first, first + (options.episodes or EPISODES))
    with ActionPredictorInference(options.model, **options.for_predictor()) as predictor, make(options.env) as env:
        _check(predictor, env, options.env)
        act = pilot(predictor, film)
        rollouts = [play(env, act, seed, options.instruction) for seed in progress(seeds, "playing", "episodes")]
        gif = _gif(film, predictor.rate or env.metadata.get("render_fps") or 20)
    rewards, interval = [rollout.reward for rollout in rollouts], bootstrap([rollout.reward for rollout in rollouts])
    result: dict[str, Any] = {"env": options.env, "episodes": len(rollouts), "rewards": rewards}
    result |= {"reward": float(np.mean(rewards)), "reward_interval": interval}
    line = f"Mean reward {cell(result['reward'])} in {len(rollouts)} episodes of {options.env}"
    line += " (95% interval {} to {})".format(*map(cell, interval)) if interval else ""
    if any(rollout.success is not None for rollout in rollouts):
        won = sum(bool(rollout.success) for rollout in rollouts)
        result |= {"success": won / len(rollouts), "success_interval": wilson(won, len(rollouts))}
        line = f"Success in {won} of {len(rollouts)} episodes of {options.env}: {won / len(rollouts):.0%}"
        line += " (95% interval {:.0%} to {:.0%})".format(*result["success_interval"])

    path = options.report or options.model.with_name(f"{options.model.stem}_env.html")
    write_whole(path.with_suffix(".gif"), gif)
    page = Page(f"{options.model.name} in {options.env}")
    page.section("Result", f"{line}. The animation shows the first {len(film)} steps.")
    page.animation(gif, "What the camera saw")
    page.section("Its actions")
    actions = [np.reshape(rollout.actions, (rollout.steps, -1)) for rollout in rollouts]
    page.actions({"sent": actions}, predictor.columns, predictor.metadata.actions.varies)
    page.section("Episodes", "The worst first. Pass a seed to --seed to watch that episode.")
    rows = [(str(seed), g.reward, g.steps, g.success, g.instruction) for seed, g in zip(seeds, rollouts, strict=True)]
    page.table(["seed", "reward", "steps", "success", "instruction"], sorted(rows, key=lambda row: row[1])[:20])
    report.curves(page, predictor.metadata)
    page.save(path)
    result |= {"animation": str(path.with_suffix(".gif")), "report": str(path)}
    return result, f"{line}\nAnimation: {result['animation']}\nReport: {path}"
