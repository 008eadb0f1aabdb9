"""A model's actions on recorded episodes, with its inputs intact and with each spoiled in turn."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from actpred.data.episodes import Episode
from actpred.data.windows import past_actions
from actpred.evaluation.state_model import StateModel
from actpred.images import decode
from actpred.predict import ActionPredictorInference
from actpred.utils.console import progress

KNOCK = 1 / 32  # of the frame's height and width
SET_OFF_STEPS, SET_OFF_EPISODES = 12, 6


@dataclass
class Replay:
    """One episode and, for each way of guessing, an action for each of its steps."""

    episode: Episode
    guesses: dict[str, np.ndarray]

    def error(self, way: str) -> np.ndarray:
        """(steps, columns) distances from the recorded actions."""
        return abs(self.guesses[way] - self.episode.actions)


def camera_frames(episode: Episode, step: int) -> dict[str, np.ndarray]:
    """What each camera saw at a step."""
    return {camera: decode(paths[step]) for camera, paths in episode.frames.items()}


def past(predictor: ActionPredictorInference, episode: Episode, step: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The recorded history and state at a step."""
    history = past_actions(episode.actions, step, predictor.history_len)
    return history, episode.states[step] if predictor.state_dim and episode.states is not None else None


def at_rest(predictor: ActionPredictorInference, state: np.ndarray | None, otherwise: np.ndarray) -> np.ndarray:
    """The action that holds the measured pose. Columns that the state does not measure take `otherwise`."""
    columns = predictor.metadata.state_columns
    if state is None or not columns:
        return otherwise
    return np.array([value if c is None else state[c] for c, value in zip(columns, otherwise, strict=True)], np.float32)


def _knocked(frame: np.ndarray) -> np.ndarray:
    down, across = (round(KNOCK * side) for side in frame.shape[:2])
    return np.pad(frame[down:, across:], [(0, down), (0, across), (0, 0)], "edge")


def _pictures(frames: dict[str, np.ndarray], wrong: dict[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    """What each free run is shown."""
    dim = {camera: frame // 2 for camera, frame in frames.items()}
    shifted = {camera: _knocked(frame) for camera, frame in frames.items()}
    return {"free_running": frames, "blind": wrong, "dim": dim, "shifted": shifted}


class FreeRun:
    """A predictor that gets its own actions as its history, and a state that follows them, as on the robot."""

    def __init__(self, predictor: ActionPredictorInference, states: StateModel, instruction: str | None):
        self.predictor, self.states = predictor.fork(), states
        self.predictor.reset(instruction)
        self.actions: list[np.ndarray] = []

    def step(self, frames: dict[str, np.ndarray], recorded: np.ndarray | None) -> np.ndarray:
        """The action for these frames. Only the first `recorded` state is taken whole."""
        if recorded is not None and self.actions:
            recorded = self.states.follow(recorded, self.state, self.actions[-1], self.actions[-2:][0])
        self.state: np.ndarray = recorded  # type: ignore[assignment]
        self.actions.append(self.predictor.step(frames, recorded))
        return self.actions[-1]


class Replayer:
    """Plays held-out episodes to a model. docs/evaluate.md describes each way of guessing."""

    def __init__(self, predictor: ActionPredictorInference, episodes: list[Episode], instruction: str | None):
        self.predictor, self.episodes, self.instruction = predictor, episodes, instruction
        self.states = StateModel(episodes if predictor.state_dim else [])

    def _free_run(self, episode: Episode) -> FreeRun:
        text = (self.instruction or episode.instruction) if self.predictor.metadata.text else None
        return FreeRun(self.predictor, self.states, text)

    def replay(self) -> list[Replay]:
        """Every episode, in every way."""
        moments = [(episode, step) for episode in self.episodes for step in range(len(episode))]
        # The wrong pictures are a true film too, from elsewhere. The odd share keeps equal episodes out of step.
        shift, replays = round(0.382 * len(moments)), []
        elsewhere = iter(moments[shift:] + moments[:shift])
        with progress(None, "evaluating", "steps", len(moments)) as bar:
            for episode in self.episodes:
                replays.append(self._one(episode, [next(elsewhere) for _ in range(len(episode))]))
                bar.update(len(episode))
        return replays

    def _one(self, episode: Episode, elsewhere: list[tuple[Episode, int]]) -> Replay:
        stats, stride = self.predictor.metadata.actions, self.predictor.stride
        runs = {view: self._free_run(episode) for view in ("free_running", "blind", "dim", "shifted")}
        guesses, cold = defaultdict[str, list[np.ndarray]](list), np.zeros_like(stats.mean).clip(stats.low, stats.high)
        for step, other in enumerate(elsewhere):
            if runs["free_running"].predictor.looks:
                pictures = _pictures(camera_frames(episode, step), camera_frames(*other))
            (history, state), wrong = past(self.predictor, episode, step), past(self.predictor, *other)[1]
            if state is not None and wrong is not None:  # a sensor that is no echo is part of what the model sees
                wrong = np.where(np.isin(np.arange(len(state)), [*self.states.echoes]), state, wrong)
            states = dict.fromkeys(runs, state) | {"blind": wrong}
            for view, run in runs.items():
                guesses[view].append(run.step(pictures[view], states[view]))
            if step % stride:
                continue
            # The mean says nothing about the moment, whereas zeros would say that it is a cold start.
            resting = np.tile(rest := at_rest(self.predictor, state, stats.mean), (len(history), 1))
            probes = {"one_step": ("free_running", history), "images_shuffled": ("blind", history)}
            probes["history_hidden"] = "free_running", resting
            if self.states.echoes:
                probes |= {f"{view}_from_rest": (view, resting) for view in ("blind", "dim", "shifted")}
            for way, (view, told) in probes.items():
                predictor = runs[view].predictor
                guesses[way] += list(predictor.decide(predictor.encode(), told, states[view])[:stride])
            guesses["repeat"] += [episode.actions[step - 1] if step else cold] * stride
            guesses["rest"] += [rest] * stride
        guesses |= {"mean": [stats.mean] * len(episode), "repeat_free_running": [cold] * len(episode)}
        return Replay(episode, {way: np.array(actions[: len(episode)]) for way, actions in guesses.items()})

    def sets_off(self, episodes: list[Episode]) -> float:
        """The share of starts from which the model moves while the picture stands still, where the person did."""
        stats, outcomes = self.predictor.metadata.actions, []
        unit = np.where(stats.varies, stats.std, np.inf)
        for episode in episodes[:: -(-len(episodes) // SET_OFF_EPISODES)]:
            frames, state, run = camera_frames(episode, 0), past(self.predictor, episode, 0)[1], self._free_run(episode)
            rest = at_rest(self.predictor, state, np.zeros_like(stats.mean).clip(stats.low, stats.high))
            ours = np.array([run.step(frames, state) for _ in range(min(SET_OFF_STEPS, len(episode)))])
            theirs, ours = (abs(actions - rest) / unit for actions in (episode.actions[: len(ours)], ours))
            if episode.demonstrated[0] and theirs[0].max() > 0.1 * theirs.max() > 0.02:
                outcomes.append(ours.max(0).sum() > 0.3 * theirs.max(0).sum())
        return float(np.mean(outcomes)) if outcomes else 1.0
