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
from .cooling import radius_to_meet
from .mixture import Mixture, candidates
from .strata import SPREAD, Pool
from .trials import Trials

_POOL, _CANDIDATES, _FITTED = 2500, 120, 500
_FIRST_LOOK, _SECOND_LOOK = 0.22, 0.17  # of the allowance
_FIRST_SCALES, _FIRST_KNOWN = (1.8, 2.4, 3.0), 40
_SETTLED, _CALM_ROUNDS = 0.03, 2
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

    def learn(self, allowance: int, may_give_up: bool) -> None:
        """Spend up to `allowance` episodes. With `may_give_up`, fewer on a model that is lost."""
        trials, floor = self._trials, self._trials.left - allowance
        normals = self._spread(int(_FIRST_LOOK * allowance))
        self._scout(normals * np.resize(_FIRST_SCALES, (len(normals), 1)))
        self._known = np.flatnonzero(self._is_judged)[-(_FIRST_KNOWN + 2 * trials.space.size) :]
        if len(np.unique(self._episodes.distances[self._known])) < _FEWEST_DISTANCES:
            return
        self._adapt(self._fit())
        probability = self._refine(floor + allowance // 2).probability
        # Any other way to fail that is as likely will now show about as often as the known ones.
        normals = self._spread(int(_SECOND_LOOK * allowance))
        radius = radius_to_meet(probability, trials.space.size)
        self._scout(radius * normals / np.linalg.norm(normals, axis=1, keepdims=True))
        if not (may_give_up and self.missed_share > _HOPELESS):
            self._refine(floor)
            self._adapt(self._fit())

    def _spread(self, count: int) -> Floats:
        """Standard normals that leave no direction out by chance."""
        return ndtri(qmc.Halton(self._trials.space.size, seed=self._trials.rng).random(count))

    def _scout(self, points: Floats) -> None:
        self._scouts = np.append(self._scouts, self._run(points))

    def _refine(self, floor: int) -> Pool:
        """Until the model has settled, or `floor` episodes are left."""
        trials, calm = self._trials, 0
        while True:
            model = self._fit()
            pool, strays = self._adapt(model), self._strays(model)
            calm = calm + 1 if pool.doubt < _SETTLED and not len(strays) else 0
            count = min(trials.batch or max(len(self._known) // 6, 5), trials.left - floor)
            if count <= 0 or calm == _CALM_ROUNDS:
                return pool
            rows = self._run(self._choose(model, pool, count))
            self._known = np.concatenate([self._known, strays[:count], rows[self._is_judged[rows]]])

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
        scores[self._known] = self.model.left_out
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

    def _adapt(self, model: LimitState) -> Pool:
        """Fit the mixture to the model's failures, and to those that it cannot rule out."""
        space, rng = self._trials.space, self._trials.rng
        pool = Pool.draw(model, self.mixture, rng, _POOL)
        logs = np.log(pool.masses + 1e-300)
        sure, maybe = (logs + log_ndtr(each * pool.scores + 1) for each in (3, 1))
        rows = np.concatenate([_resample(each, _FITTED // 2, rng) for each in (sure, maybe)])
        points, weights = pool.points[rows], np.ones(len(rows))
        fitted = candidates(space, points, np.full(len(rows), space.size), weights, rng)
        parts = [self._wide, fitted, fitted.reshared(points, None, weights)]
        self.mixture = Mixture.blend(parts, [3, 4, 8])
        return pool

    def _choose(self, model: LimitState, pool: Pool, count: int) -> Floats:
        """On the brink, where the model is in doubt, and where it is in doubt further out."""
        logs, nearness = np.log(pool.masses + 1e-300), -np.abs(pool.scores)
        outwards = (pool.points**2).sum(axis=1) / 2 * min(0.6, np.sqrt(2 / pool.points.shape[1]))
        doubts = logs + log_ndtr(nearness)
        aims = logs + log_ndtr(3 * nearness), doubts, doubts + outwards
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
