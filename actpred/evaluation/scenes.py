"""What the recordings alone can tell: other ways through a scene, and a lag between frames and actions."""

import numpy as np

from actpred.data.episodes import Episode
from actpred.data.scene import CHANGE, view

MAX_MOMENTS, CLIP = 1500, 100  # steps that are looked at, in clips of this many
OTHER_WAYS = 6
MAX_LAG, CLEARLY = 15, 0.15  # steps; explained variance that a lag must add


def _looks(episode: Episode) -> np.ndarray:
    """(steps, values): a thumbnail of each step, halved again."""
    cells = np.nan_to_num([view(episode, step) for step in range(len(episode))])
    side = round(cells.shape[2] ** 0.5) // 2
    return cells.reshape(len(episode), -1, side, 2, side, 2, 3).mean((3, 5)).reshape(len(episode), -1)


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T


class Scenes:
    """A sample of what a person drove, in clips."""

    def __init__(self, episodes: list[Episode]):
        clips = [episode.cut(first, first + CLIP) for episode in episodes for first in range(0, len(episode), CLIP)]
        clips = [clip for clip in clips if clip.demonstrated.all()] or [episodes[0].cut(0, 1)]
        order = np.random.default_rng(0).permutation(len(clips))
        self.clips = [
            clips[i] for i in order[: 1 + np.searchsorted(np.cumsum([len(clips[i]) for i in order]), MAX_MOMENTS)]
        ]
        self.looks = [_looks(clip) for clip in self.clips]
        self.centre = np.concatenate(self.looks).mean(0)

    def _moments(self, looks: np.ndarray) -> np.ndarray:
        """Each step beside the one before it, so that moving the other way is another scene."""
        return np.c_[np.r_[looks[:1], looks[:-1]] - self.centre, looks - self.centre]

    def other_ways(self, episode: Episode) -> np.ndarray:
        """(steps, ways, columns): the episode's actions, and what other runs did where the scene looked the same."""
        ways = np.repeat(episode.actions[:, None], 1 + OTHER_WAYS, 1)
        others = [i for i, clip in enumerate(self.clips) if clip.key != episode.key]
        if not others or len(episode) < 2:
            return ways
        theirs = np.concatenate([self._moments(self.looks[i]) for i in others])
        actions, ours = np.concatenate([self.clips[i].actions for i in others]), self._moments(_looks(episode))
        same = np.median((np.diff(ours, axis=0) ** 2).sum(1)) / 5  # well under one step's change
        for step, distances in enumerate(_distances(ours, theirs)):
            nearest = np.flatnonzero(distances <= same + 1)
            nearest = nearest[abs(theirs[nearest] - ours[step]).max(1) < CHANGE]  # a small cue may be all that differs
            nearest = nearest[:: -(-len(nearest) // OTHER_WAYS) or 1]
            ways[step, 1 : 1 + len(nearest)] = actions[nearest]
        return ways

    def lag(self, columns: np.ndarray, positions: bool = False) -> int:
        """By how many steps the actions come after the frames that explain them best, if that is clearly not 0."""
        long = [pair for pair in zip(self.clips, self.looks, strict=True) if len(pair[0]) > 3 * MAX_LAG]
        if len(long) < 4 or not columns.any():
            return 0
        looks, actions = [looks for _, looks in long], [clip.actions[:, columns] for clip, _ in long]
        explained = (_by_movement if positions else _by_appearance)(looks, actions)
        clear = explained.max() > max(0.2 if positions else 0.5, explained[MAX_LAG] + CLEARLY)
        return int(explained.argmax()) - MAX_LAG if clear else 0


def _lagged(frames: list[np.ndarray], actions: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The clips' middles end to end: (steps, ...) of the frames, and (steps, lags, ...) standardised actions."""
    around = [np.add.outer(np.arange(MAX_LAG, len(a) - MAX_LAG), np.arange(-MAX_LAG, MAX_LAG + 1)) for a in actions]
    y = np.concatenate([clip[steps] for clip, steps in zip(actions, around, strict=True)])
    return np.concatenate([clip[MAX_LAG:-MAX_LAG] for clip in frames]), (y - y.mean(0)) / (y.std(0) + 1e-9)


def _by_appearance(looks: list[np.ndarray], actions: list[np.ndarray]) -> np.ndarray:
    """For each lag, the share of the best column's variance that the most similar frames explain."""
    x, y = _lagged(looks, actions)
    first_half, distances, missed = np.arange(len(x)) < len(x) / 2, _distances(x, x), []
    for ours in first_half, ~first_half:
        nearest = np.argsort(distances[ours][:, ~ours], 1)[:, :5]
        missed.append((y[~ours][nearest].mean(1) - y[ours]) ** 2)
    explained = 1 - np.concatenate(missed).mean(0)
    return explained[:, explained.max(0).argmax()]


def _by_movement(looks: list[np.ndarray], actions: list[np.ndarray]) -> np.ndarray:
    """For each lag, the share of the variance of an arm's speed that the change in the picture explains."""
    x, y = _lagged(*([np.linalg.norm(np.diff(clip, axis=0), axis=1) for clip in part] for part in (looks, actions)))
    return ((x - x.mean()) / (x.std() + 1e-9) @ y / len(x)).clip(0) ** 2
