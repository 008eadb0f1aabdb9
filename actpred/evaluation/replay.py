"""How far a predictor's actions are from recorded ones, with its inputs intact and with each spoiled."""

from dataclasses import dataclass

import numpy as np

from actpred.data.episodes import Episode
from actpred.data.windows import past_actions
from actpred.predict import ActionPredictorInference
from actpred.utils.console import progress

POOL = 256  # windows whose features stand in for the right ones when images are shuffled


@dataclass
class Replay:
    """One episode and, by way of guessing, an action for each of its steps."""

    episode: Episode
    guesses: dict[str, np.ndarray]

    def error(self, way: str) -> np.ndarray:
        return abs(self.guesses[way] - self.episode.actions)


def camera_frames(episode: Episode, step: int) -> dict[str, str]:
    return {camera: paths[step] for camera, paths in episode.frames.items()}


def past(predictor: ActionPredictorInference, episode: Episode, step: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The recorded history and state at a step."""
    history = past_actions(episode.actions, step, predictor.history_len)
    return history, episode.states[step] if predictor.state_dim and episode.states is not None else None


def replay(predictor: ActionPredictorInference, episodes: list[Episode], instruction: str | None) -> list[Replay]:
    stats, random, total = predictor.metadata.actions, np.random.default_rng(0), sum(map(len, episodes))
    # The mean says nothing about the moment, whereas zeros would say that it is a cold start.
    no_history = np.tile(stats.mean, (predictor.history_len, 1))
    pooled, pool, replays = iter(random.permutation(total) < POOL), [], []
    texts = [(instruction or e.instruction) if predictor.metadata.text else None for e in episodes]
    with progress(None, "evaluating", "steps", total) as bar:
        for episode, text in zip(episodes, texts, strict=True):
            predictor.reset(text)
            free, told, hidden = (np.empty_like(episode.actions) for _ in range(3))
            for step in range(len(episode)):
                history, state = past(predictor, episode, step)
                free[step] = predictor.step(camera_frames(episode, step), state)
                features = predictor.encode()
                told[step] = predictor.decide(features, history, state)[0]
                hidden[step] = predictor.decide(features, no_history, state)[0] if len(history) else told[step]
                if next(pooled):
                    pool.append(features)
                bar.update()
            cold = np.zeros_like(told).clip(stats.low, stats.high)  # what a copier is left with on its own
            guesses = {"one_step": told, "free_running": free, "history_hidden": hidden}
            guesses |= {"repeat": np.r_[cold[:1], episode.actions[:-1]], "repeat_free_running": cold}
            replays.append(Replay(episode, guesses | {"mean": np.broadcast_to(stats.mean, told.shape)}))
    for one, text in zip(replays, texts, strict=True):
        predictor.instruct(text)
        picks = enumerate(random.integers(len(pool), size=len(one.episode)))
        wrong = [predictor.decide(pool[pick], *past(predictor, one.episode, step))[0] for step, pick in picks]
        one.guesses["images_shuffled"] = np.stack(wrong)
    return replays


def column_errors(replays: list[Replay]) -> dict[str, np.ndarray]:
    """Mean absolute error per column, by way of guessing."""
    return {way: np.concatenate([one.error(way) for one in replays]).mean(0) for way in replays[0].guesses}
