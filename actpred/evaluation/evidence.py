"""All that the verdict rests on, gathered from one model and one folder of episodes."""

from dataclasses import dataclass

import numpy as np

from actpred.data.columns import parked_columns
from actpred.data.episodes import Episode
from actpred.evaluation.replay import Replay, Replayer
from actpred.evaluation.scenes import Scenes
from actpred.metadata import ModelMetadata

JITTER = 0.1  # of the largest standard deviation; white noise below it is a parked column's
STEADY = 0.35  # a speed's standard deviation over its mean, below which any usual value will do
EARLY, LATE = -0.5, 0.25  # seconds of lag that are natural: pictures show an action's effects, and people react
CLIPPED = 0.05  # of a column's range, beyond its limits


@dataclass
class Evidence:
    """Arrays have one value per action column."""

    columns: list[str]
    errors: dict[str, np.ndarray]  # mean absolute, by way of guessing
    fair_errors: dict[str, np.ndarray]  # the same, to the nearest demonstrated way
    moves: np.ndarray
    steady: np.ndarray
    liveliness: np.ndarray  # the free run's standard deviation over the recorded one
    clipped: np.ndarray  # share of the steps that lie beyond the model's limits
    sets_off: float
    lag: int  # steps by which the actions come after their frames, or 0
    trained: int  # steps
    epochs: int  # up to the one that was kept
    still_learning: bool  # whether that was the last
    judged: int  # steps


def _moves(episodes: list[Episode]) -> np.ndarray:
    actions = np.concatenate([episode.actions for episode in episodes])
    spread, changes = actions.std(0), np.diff(actions, axis=0).std(0) if len(actions) > 1 else 0
    return ~parked_columns(episodes) & ~((changes > 1.3 * spread) & (spread < JITTER * spread.max()))


def _steady(metadata: ModelMetadata) -> np.ndarray:
    stats = metadata.actions
    speeds = np.maximum(-stats.low, stats.high) <= 1
    if metadata.column_kinds:
        speeds = np.array(metadata.column_kinds) == "speed"
    measured = np.array([column is not None for column in metadata.state_columns or [None] * len(speeds)])
    return speeds & ~measured & (stats.std < STEADY * abs(stats.mean))


def gather(replayer: Replayer, replays: list[Replay], recordings: list[Episode]) -> Evidence:
    """`recordings` is the whole folder, and the replays are of its held-out part."""
    metadata, scenes, moves = replayer.predictor.metadata, Scenes(recordings), _moves(recordings)
    stats, taught = metadata.actions, np.concatenate([one.episode.demonstrated for one in replays])
    ways = np.concatenate([scenes.other_ways(one.episode) for one in replays])[taught]
    guesses = {way: np.concatenate([one.guesses[way] for one in replays])[taught] for way in replays[0].guesses}
    recorded, unit = ways[:, 0], np.where(moves & stats.varies, stats.std, np.inf)

    def fair(guess: np.ndarray) -> np.ndarray:
        gaps = abs(ways - guess[:, None])
        return gaps[np.arange(len(gaps)), (gaps / unit).sum(2).argmin(1)].mean(0)

    lag, rate = scenes.lag(moves, positions=bool(replayer.states.echoes)), metadata.rate or 10
    beyond = abs(recorded - recorded.clip(stats.low, stats.high)) > CLIPPED * (stats.high - stats.low)
    return Evidence(
        columns=metadata.columns,
        errors={way: abs(guess - recorded).mean(0) for way, guess in guesses.items()},
        fair_errors={way: fair(guess) for way, guess in guesses.items()},
        moves=moves,
        steady=_steady(metadata),
        liveliness=guesses["free_running"].std(0) / (recorded.std(0) + 1e-12),
        clipped=beyond.mean(0),
        sets_off=replayer.sets_off(recordings),
        lag=0 if EARLY * rate < lag < max(3, LATE * rate) else lag,
        trained=metadata.training["steps"],
        epochs=metadata.training["best_epoch"],
        still_learning=metadata.training["best_epoch"] == len(metadata.training["curves"]),
        judged=len(recorded),
    )
