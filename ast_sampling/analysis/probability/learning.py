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
from .audit import audit_axes, audit_points
from .mixture import Mixture, candidates
from .strata import SPREAD, PointPool
from .trials import Trials

_POOL, _CANDIDATES, _FITTED = 2500, 120, 500
_FIRST_LOOK = 0.22  # of the allowance
_SHARES_BEFORE_AUDITS = (0.6, 0.7, 1.0)  # of what is left of it
_SPARE = 0.25  # of the budget, which audits must leave for sampling
_PULL, _MOST_PULLS, _MOST_PULLED = 0.75, 3, 3
_FIRST_SCALES, _FIRST_KNOWN = (1.8, 2.4, 3.0), 40
_HALVINGS, _FIRST_HALF = 3, 0.35  # of a ray: the bisection covers its outer 70%
_MOST_FALL = 3.0
_SETTLED, _CALM_ROUNDS = 0.03, 2
_FEWEST_DISTANCES = 4
_HOPELESS, _FEW_INPUTS = 5.0, 3


class Learning:
    """Runs episodes where the model is in doubt, after a wide first look.

    Attributes:
        model: None if the distance says too little.
        mixture: Draws points on both sides of the model's brink.
        is_audited: Whether real episodes survived in all directions where the model said so.
    """

    model: LimitState | None = None
    is_audited = False

    def __init__(self, trials: Trials, points: Floats, episodes: Episodes) -> None:
        """It starts from episodes that have already run."""
        self._trials, self._points, self._episodes = trials, points, episodes
        self._known = np.zeros(0, int)
        self._wide = Mixture.amplified(trials.space.size, 1, 2, 3)
        self.mixture = self._wide

    def learn(self, allowance: int, may_give_up: bool) -> None:
        """Spend about `allowance` episodes. With `may_give_up`, fewer on a model that is lost."""
        trials, size = self._trials, self._trials.space.size
        floor, spare = trials.left - allowance, int(_SPARE * trials.left)
        normals = ndtri(qmc.Halton(size, seed=trials.rng).random(int(_FIRST_LOOK * allowance)))
        self._run(normals * np.resize(_FIRST_SCALES, (len(normals), 1)))
        self._known = np.flatnonzero(self._is_judged)[-(_FIRST_KNOWN + 2 * size) :]
        if len(np.unique(self._episodes.distances[self._known])) < _FEWEST_DISTANCES:
            return
        model = self._fit()
        self._adapt(model)
        audited = np.inf  # the probability by the model that passed
        for share in _SHARES_BEFORE_AUDITS:
            axes = audit_axes(trials.space, trials.rng)
            audit = 2 * len(axes)
            model, pool = self._refine(trials.left - int(share * (trials.left - floor - audit)))
            is_lost = may_give_up and pool.doubt > _HOPELESS and size > _FEW_INPUTS
            if is_lost or trials.left - audit < spare:
                return
            if self._passes_an_audit(model, pool, axes, spare):
                audited = pool.probability
                break
        final = self._adapt(self._refine(floor)[0])
        # An audit reaches only as far out as the model then put the failures.
        self.is_audited = audited < _MOST_FALL * final.probability

    def _passes_an_audit(
        self, model: LimitState, pool: PointPool, axes: Floats, spare: int
    ) -> bool:
        """If not, the model is shown those failures, and how far in they reach."""
        trials = self._trials
        points = audit_points(model, pool.probability, axes, trials.rng)
        if not len(points):
            return True
        rows = self._run(points)
        if len(invalid := points[self._episodes.ruled_out[rows]]):  # which confirm nothing
            if trials.left - _HALVINGS * len(invalid) < spare:
                return False
            rows = np.append(rows, self._run_to_the_valid_edge(invalid))
        failed = rows = rows[self._episodes.failed[rows]]
        for _ in range(_MOST_PULLS):
            self._known = np.append(self._known, rows[self._is_judged[rows]])
            if not len(rows := rows[self._episodes.failed[rows]][:_MOST_PULLED]):
                break
            rows = self._run(_PULL * self._points[rows])
        self._known = np.union1d(self._known, rows[self._is_judged[rows]])
        return not len(failed)

    def _run_to_the_valid_edge(self, points: Floats) -> Ints:
        """Bisects the ray to each of these, which are ruled out, for its furthest valid episode."""
        rows, reach, step = [], np.full(len(points), 1 - _FIRST_HALF), _FIRST_HALF
        for _ in range(_HALVINGS):
            rows.append(self._run(reach[:, None] * points))
            step /= 2
            reach += np.where(self._episodes.ruled_out[rows[-1]], -step, step)
        return np.concatenate(rows)

    def _refine(self, floor: int) -> tuple[LimitState, PointPool]:
        """Until the model has settled, or `floor` episodes are left."""
        trials, calm = self._trials, 0
        while True:
            model = self._fit()
            pool, strays = self._adapt(model), self._strays(model)
            calm = calm + 1 if pool.doubt < _SETTLED and not len(strays) else 0
            count = min(trials.batch or max(len(self._known) // 6, 5), trials.left - floor)
            if count <= 0 or calm == _CALM_ROUNDS:
                return model, pool
            rows = self._run(self._choose(model, pool, count))
            self._known = np.concatenate([self._known, strays[:count], rows[self._is_judged[rows]]])

    @property
    def failures(self) -> Floats:
        """All that it has met."""
        return self._points[self._episodes.failed]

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

    def _adapt(self, model: LimitState) -> PointPool:
        """Fit the mixture to the model's failures, and to those that it cannot rule out."""
        space, rng = self._trials.space, self._trials.rng
        pool = PointPool.draw(model, self.mixture, rng, _POOL)
        logs = np.log(pool.masses + 1e-300)
        sure, maybe = (logs + log_ndtr(each * pool.scores + 1) for each in (3, 1))
        rows = np.concatenate([_resample(each, _FITTED // 2, rng) for each in (sure, maybe)])
        points, weights = pool.points[rows], np.ones(len(rows))
        fitted = candidates(space, points, np.full(len(rows), space.size), weights, rng)
        parts = [self._wide, fitted, fitted.reshared(points, None, weights)]
        self.mixture = Mixture.blend(parts, [3, 4, 8])
        return pool

    def _choose(self, model: LimitState, pool: PointPool, count: int) -> Floats:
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
