"""What the recordings alone can tell: other ways through a scene, and a lag between frames and actions."""

import numpy as np

from actpred.data.episodes import Episode
from actpred.data.scene import view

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
    """A sample of all the recordings, in clips."""

    def __init__(self, episodes: list[Episode]):
        clips = [episode.cut(first, first + CLIP) for episode in episodes for first in range(0, len(episode), CLIP)]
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
        same = np.quantile((np.diff(ours, axis=0) ** 2).sum(1), 0.2)  # as alike as one slow step and the next
        for step, distances in enumerate(_distances(ours, theirs)):
            nearest = np.flatnonzero(distances <= 1.1 * same + 1)
            nearest = nearest[:: -(-len(nearest) // OTHER_WAYS) or 1]
            ways[step, 1 : 1 + len(nearest)] = actions[nearest]
        return ways

    def lag(self, columns: np.ndarray) -> int:
        """By how many steps the actions come after the frames that explain them best, if that is clearly not 0."""
        long = [i for i, clip in enumerate(self.clips) if len(clip) > 3 * MAX_LAG]
        if len(long) < 4 or not columns.any():
            return 0
        lags = np.arange(-MAX_LAG, MAX_LAG + 1)
        steps = {i: np.arange(MAX_LAG, len(self.clips[i]) - MAX_LAG) for i in long}
        x = np.concatenate([self.looks[i][steps[i]] for i in long])
        y = np.concatenate([self.clips[i].actions[steps[i][:, None] + lags][..., columns] for i in long])
        y = ((y - y.mean(0)) / (y.std(0) + 1e-9)).reshape(len(y), -1)
        fold, distances, missed = (
            np.repeat(np.arange(len(long)) % 2, [len(steps[i]) for i in long]),
            _distances(x, x),
            [],
        )
        for ours in fold == 0, fold == 1:  # each half is predicted from its nearest neighbours in the other
            nearest = np.argsort(distances[ours][:, ~ours], 1)[:, :5]
            missed.append((y[~ours][nearest].mean(1) - y[ours]) ** 2)
        explained = (1 - np.concatenate(missed).mean(0)).reshape(len(lags), -1)
        best = explained[:, explained.max(0).argmax()]
        return int(lags[best.argmax()]) if best.max() > max(0.5, best[MAX_LAG] + CLEARLY) else 0
