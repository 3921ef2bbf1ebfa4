"""Active learning of the limit state, where the problem's law has its weight.

It follows AK-MCS (Echard, Gayton and Lemaire, 2011), on a pool from an adapted mixture.
"""

import numpy as np
from scipy.special import log_ndtr, ndtri
from scipy.stats import qmc

from ...core.arrays import Bools, Floats, Ints
from ...core.episodes import Episodes
from ...surrogates.limit_state import LimitState
from .answer import effective_count
from .mixture import Mixture, candidates
from .strata import SPREAD, Pool
from .trials import Trials

_POOL, _CANDIDATES, _FITTED = 2500, 120, 500
_SCOUTING = 0.25  # of the allowance
_SCALES = (1.8, 2.4, 3.0)
_SETTLED, _CALM_ROUNDS = 0.03, 3
_FEWEST_DISTANCES = 4
_HOPELESS = 0.35


class Learning:
    """Runs episodes where the model is in doubt, after a wide first look.

    Attributes:
        model: None if the distance says too little.
        mixture: Draws points on both sides of the model's brink.
    """

    model: LimitState | None = None

    def __init__(self, trials: Trials, points: Floats, episodes: Episodes) -> None:
        """It starts from episodes that have already run."""
        self._trials, self._points, self._episodes = trials, points, episodes
        self._known = self._scouts = np.zeros(0, int)
        self._wide = Mixture.amplified(trials.space.size, 1, 2, 3)
        self.mixture = self._wide

    def scout(self, count: int) -> None:
        """Run episodes in all directions, with disturbances that are several times the usual."""
        normals = ndtri(qmc.Halton(self._trials.space.size, seed=self._trials.rng).random(count))
        self._scouts = self._run(normals * np.resize(_SCALES, (count, 1)))

    def learn(self, allowance: int, first: int, may_give_up: bool) -> None:
        """The model starts from the last `first` episodes, and takes others that it gets wrong."""
        trials, floor, calm = self._trials, self._trials.left - allowance, 0
        self._known = np.flatnonzero(self._is_judged)[-first:]
        if len(np.unique(self._episodes.distances[self._known])) < _FEWEST_DISTANCES:
            return
        while True:
            model = self._fit()
            pool = self._adapt(model, 2 if len(self._known) <= first else 1)
            strays = self._strays(model)
            calm = calm + 1 if pool.doubt < _SETTLED and not len(strays) else 0
            count = min(trials.batch or max(len(self._known) // 6, 5), trials.left - floor)
            is_halfway = trials.left - floor < 0.6 * allowance
            is_lost = may_give_up and is_halfway and self.missed_share > _HOPELESS
            if count <= 0 or calm == _CALM_ROUNDS or is_lost:
                break
            rows = self._run(self._choose(model, pool, count))
            self._known = np.concatenate([self._known, strays[:count], rows[self._is_judged[rows]]])
        self._adapt(model, 1)

    @property
    def failures(self) -> Floats:
        """All that it has met."""
        return self._points[self._episodes.failed]

    @property
    def missed_share(self) -> float:
        """Of the scouts that failed, those that the model does not foresee from other episodes."""
        rows = self._scouts[self._episodes.failed[self._scouts]]
        if self.model is None or not len(rows):
            return 0.0
        scores = np.empty(len(self._points))
        scores[rows] = self.model.scores(self._points[rows] / SPREAD)
        scores[self._known[: len(self.model.left_out)]] = self.model.left_out
        return float((scores[rows] < 0).sum() / (len(rows) + 3))  # a few say little

    @property
    def _is_judged(self) -> Bools:
        return ~(self._episodes.errored | self._episodes.ruled_out)

    def _run(self, points: Floats) -> Ints:
        rows = len(self._points) + np.arange(len(points))
        self._episodes = Episodes.concatenate([self._episodes, self._trials.run(points)])
        self._points = np.vstack([self._points, points])
        return rows

    def _fit(self) -> LimitState:
        episodes, inputs = self._episodes[self._known], self._points[self._known] / SPREAD
        self.model = LimitState.fit(inputs, episodes.failed, episodes.distances, self.model)
        return self.model

    def _strays(self, model: LimitState) -> Ints:
        """The failures that the model has not seen and would not believe, likeliest first."""
        rows = np.setdiff1d(np.flatnonzero(self._episodes.failed), self._known)
        rows = rows[model.scores(self._points[rows] / SPREAD) < -1]
        return rows[np.argsort(self._episodes.norms[rows])]

    def _adapt(self, model: LimitState, rounds: int) -> Pool:
        """Fit the mixture to the model's failures, and to those that it cannot rule out."""
        space, rng = self._trials.space, self._trials.rng
        for _ in range(rounds):
            pool = Pool.draw(model, self.mixture, rng, _POOL)
            logs = np.log(pool.masses + 1e-300)
            sure, maybe = (logs + log_ndtr(each * pool.scores + 1) for each in (3, 1))
            rows = np.concatenate([_resample(each, _FITTED // 2, rng) for each in (sure, maybe)])
            points, weights = pool.points[rows], np.ones(len(rows))
            fitted = candidates(space, points, np.full(len(rows), space.size), weights, rng)
            fitted = Mixture.blend([fitted, fitted.reshared(points, None, weights)], [1, 2])
            self.mixture = Mixture.blend([self._wide, fitted], [1, 4])
        return pool

    def _choose(self, model: LimitState, pool: Pool, count: int) -> Floats:
        """On the brink, where the model is in doubt, and where it is in doubt further out."""
        logs, nearness = np.log(pool.masses + 1e-300), -np.abs(pool.scores)
        outwards = (pool.points**2).sum(axis=1) / 2 * min(0.6, np.sqrt(2 / pool.points.shape[1]))
        aims = logs + log_ndtr(3 * nearness), logs + log_ndtr(nearness)
        aims += (aims[1] + outwards,)
        rng = self._trials.rng
        each = max(_CANDIDATES, 3 * count) // len(aims)
        rows = np.unique([_resample(aim, each, rng) for aim in aims])
        return pool.points[rows[model.most_informative(pool.points[rows] / SPREAD, count)]]


def _resample(logs: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Rows by these log weights, which are tempered until a few dozen count."""
    logs = logs - logs.max()
    while effective_count(weights := np.exp(logs)) < 25:
        logs = logs * 0.8
    return rng.choice(len(logs), count, p=weights / weights.sum())
