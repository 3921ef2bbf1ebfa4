"""Chooses a map's episodes, a batch at a time.

Each batch has episodes to learn from, which go where the model is least sure, and others that are
drawn at random, with known odds. Only those say how much fails, and how good the model is.
"""

import zlib
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtr

from ...core.arrays import Floats, Tree
from ...core.episodes import Episodes
from ...engine.noise import solver_rng, unbiased_points
from ..draws import Counts, Draws
from .design import LAW_IN_CHECKS, Design, DesignPurpose
from .model import MOST_LEARNED, Model
from .parameters import Parameters
from .population import Points, Population

_POOL, _CANDIDATES = 4096, 256
_FARTHEST = 8.0  # in standard-normal coordinates
_BATCH, _VALUES_AT_ONCE = 8, 2**23
# The checks' odds: the law's own, and those of where it fails and of where the model is unsure.
_BLEND = np.array([LAW_IN_CHECKS, 0.1, 0.2])
# The share of a batch that is drawn, by the share of the failing region that is still in doubt.
_DOUBTS, _DRAWN = (0.02, 0.12), (0.75, 0.3)
_DRAWN_IF_NOISY = _DRAWN_IF_ALL_ALIKE = 0.6
_DRAWN_WHEN_FULL = 0.85
_LIKELY_VERDICT = 0.7


@dataclass(frozen=True, eq=False)
class PlannedBatch:
    """A batch that is about to run. It is stored, since another processor may choose others."""

    normals: Floats
    design: Design


@dataclass(frozen=True, eq=False)
class Learned:
    """All that a map knows, and so its part of a checkpoint.

    Attributes:
        leads: Initial states to run early, since another run failed there.
    """

    design: Design
    leads: Floats
    model: Model = field(default_factory=Model)
    plan: PlannedBatch | None = None

    def to_record(self) -> Tree:
        return {
            "design": vars(self.design),
            "leads": self.leads,
            "model": self.model.to_record(),
            "plan": self.plan and asdict(self.plan),
        }

    @classmethod
    def of_record(cls, record: Tree) -> Self:
        plan = record["plan"] and PlannedBatch(
            record["plan"]["normals"], Design.of_record(record["plan"]["design"])
        )
        model = Model.of_record(record["model"])
        return cls(Design.of_record(record["design"]), record["leads"], model, plan)


def opening_size(parameters: Parameters) -> int:
    """How many episodes come before the first is chosen."""
    return 10 + 2 * len(parameters.each)


class MapLearner:
    def __init__(
        self,
        population: Population,
        parameters: Parameters,
        learned: Learned,
        seed: int,
        batch: int | None,
    ) -> None:
        self.learned, self._population, self._parameters = learned, population, parameters
        self._space, self._seed, self._batch = population.space, seed, batch
        earlier = learned.design[learned.design.purposes == DesignPurpose.EARLIER]
        # With the earlier run's seed, new draws would be episodes that it has learned from.
        self._stream = zlib.crc32(earlier.values.astype("<f8").tobytes()) << 32
        self._shares_draws = not len(earlier) and not population.is_constrained

    @property
    def draws(self) -> Draws | None:
        """Those that other runs with this seed make too."""
        own = self.learned.design[self.learned.design.purposes == DesignPurpose.DRAW]
        if not self._shares_draws or not len(own):
            return None
        counts = Counts(
            len(own), *(int(it.sum()) for it in (own.failed, own.errored, own.ruled_out))
        )
        return Draws(self._seed, counts, own.failed, own.errored)

    def points(self, plan: PlannedBatch) -> Floats:
        """The whole inputs of its episodes. Each has a disturbance of its own, from the law."""
        space, done = self._space, self.learned.design
        points = self._rng(is_noise=True).standard_normal((len(plan.normals), space.size))
        if self._shares_draws and (is_draw := plan.design.purposes == DesignPurpose.DRAW).any():
            points[is_draw] = self._shared(done, int(is_draw.sum()))
        points[:, : space.initial_size] = plan.normals
        return points

    def trial(self) -> Floats:
        """An allowed point, (1, space.size), that is no part of the map."""
        point = (rng := self._rng(is_noise=True)).standard_normal((1, self._space.size))
        point[:, : self._space.initial_size] = self._population.draw(rng, 1)[0].normals[0]
        return point

    def _rng(self, is_noise: bool = False) -> np.random.Generator:
        return solver_rng(self._seed, self._stream + 2 * len(self.learned.design) + is_noise)

    def _shared(self, done: Design, count: int) -> Floats:
        first = int((done.purposes == DesignPurpose.DRAW).sum())
        return unbiased_points(self._space, self._seed, range(first, first + count))

    def learn(self, plan: PlannedBatch, episodes: Episodes, is_last: bool) -> None:
        design = self.learned.design + plan.design.ended(episodes)
        self.learned = replace(self.learned, design=design, plan=None)
        self.refit(is_last)

    def refit(self, is_last: bool = False) -> None:
        design = self.learned.design
        model = self.learned.model.refitted(self._parameters.inputs(design.values), design, is_last)
        self.learned = replace(self.learned, model=model)

    def make_plan(self, most: int) -> PlannedBatch:
        """The next batch, of at most this many."""
        learned, rng = self.learned, self._rng()
        done, model = learned.design, learned.model
        to_open = opening_size(self._parameters) - len(done)
        usual = max(_BATCH, to_open, len(done) // (16 if len(done) < MOST_LEARNED else 6))
        size = min(most, self._batch or min(usual, max(_VALUES_AT_ONCE // self._space.size, 1)))
        pool, _ = self._population.draw(rng, max(_POOL, 8 * size))
        scores, is_steered = (
            model.fails.scores(self._inputs(pool)),
            to_open <= 0 and bool(model.fails.state),
        )

        led = min(len(learned.leads), (size + 1) // 2)
        chosen = self._population.at(self._normals(learned.leads[:led]))
        if to_open <= 0:
            chosen = chosen.joined(self._untried(pool, rng).rows(slice((size + 1) // 2 - led)))
        drawn = size - len(chosen.states)
        if is_steered:
            # Rounded at random, so that a batch of one takes its turns too.
            wanted = drawn - int(drawn * self._share_drawn(ndtr(scores)) + rng.random())
            chosen = chosen.joined(self._informative(pool, scores, wanted, rng))
            drawn = size - len(chosen.states)

        if is_steered and done.has_both:
            points, design = self._checks(pool, ndtr(scores), drawn, rng)
        else:
            points = self._draws(pool, drawn, rng)
            design = Design.planned(self._parameters.values(points.states), DesignPurpose.DRAW)
        design += Design.planned(self._parameters.values(chosen.states), DesignPurpose.LEARNING)
        if to_open <= 0:
            design = replace(design, predicted=model.fails(self._parameters.inputs(design.values)))
        plan = PlannedBatch(points.joined(chosen).normals, design)
        self.learned = replace(learned, leads=learned.leads[led:], plan=plan)
        return plan

    def _inputs(self, points: Points) -> Floats:
        return self._parameters.inputs(self._parameters.values(points.states))

    def _normals(self, states: Floats) -> Floats:
        if not len(states):
            return states
        return self._space.initial.to_normal(states[:, None])[:, 0].clip(-_FARTHEST, _FARTHEST)

    def _share_drawn(self, probabilities: Floats) -> float:
        """The surer the model, the more episodes are left to narrow the interval."""
        done, share = self.learned.design, probabilities.mean()
        doubt = np.minimum(probabilities, 1 - probabilities).mean()
        return max(
            float(np.interp(doubt / max(min(share, 1 - share), 0.005), _DOUBTS, _DRAWN)),
            _DRAWN_IF_NOISY * self._space.has_disturbance,
            _DRAWN_IF_ALL_ALIKE * (not done.has_both),
            _DRAWN_WHEN_FULL * (len(done) > 2 * MOST_LEARNED),
        )

    def _draws(self, pool: Points, count: int, rng: np.random.Generator) -> Points:
        if not (self._shares_draws and count):
            return pool.rows(rng.integers(len(pool.states), size=count))
        normals = self._shared(self.learned.design, count)[:, : self._space.initial_size]
        return self._population.at(normals)

    def _checks(
        self, pool: Points, fails: Floats, count: int, rng: np.random.Generator
    ) -> tuple[Points, Design]:
        """Importance sampling, with the model as a control variate."""
        model, inputs = self.learned.model, self._inputs(pool)
        expected = fails * (valid := model.valid(inputs))
        doubts = np.sqrt(fails * (1 - fails)) * model.verdict(inputs)
        parts = np.array([0.4 + 0.6 * valid, expected, doubts]) + 1e-12
        odds = _BLEND @ (parts / parts.mean(axis=1, keepdims=True))
        rows = rng.choice(len(odds), count, p=odds / odds.sum())
        return pool.rows(rows), Design.planned(
            self._parameters.values(pool.states[rows]),
            DesignPurpose.CHECK,
            weights=1 / odds[rows],
            failing=expected.mean() - expected[rows] / odds[rows],
            valid=valid.mean() - valid[rows] / odds[rows],
            least=expected.mean() - (expected / odds).max(),
            most=expected.mean() + ((1 - expected) / odds).max(),
        )

    def _untried(self, pool: Points, rng: np.random.Generator) -> Points:
        """One point for each level that no episode has had, however rare it is."""
        found, discrete = pool.rows(slice(0)), [it for it in self._parameters.each if it.levels]
        columns = [each.column for each in discrete]
        tried = self._parameters.states(self.learned.design.values)
        for parameter in discrete:
            for level in np.setdiff1d(parameter.levels, tried[:, parameter.column]):
                normals, states = pool.rows(rng.integers(len(pool.states), size=32))
                states[:, parameter.column] = level
                normals[:, columns] = self._normals(states)[:, columns]
                points = self._population.at(normals)
                rows = np.flatnonzero(points.states[:, parameter.column] == level)
                found = found.joined(points.rows(rows[:1]))
        return found

    def _near(self, normals: Floats, rng: np.random.Generator) -> Points:
        """Points around these and the latest failures, which may lie where the pool has none."""
        done = self.learned.design
        failures = self._normals(self._parameters.states(done.values[done.failed][-16:]))
        centres = np.vstack([normals, failures]).repeat(16, axis=0)
        moved = 0.97 * centres + 0.243 * rng.standard_normal(centres.shape)  # which keeps the law
        discrete = [each.column for each in self._parameters.each if each.levels]
        moved[:, discrete] = centres[:, discrete]
        return self._population.at(moved)

    def _informative(
        self, pool: Points, scores: Floats, count: int, rng: np.random.Generator
    ) -> Points:
        """Those that say most about the points which the model may have on the wrong side."""
        model = self.learned.model
        if not count or model.fails.state is None:
            return pool.rows(slice(0))

        def keys(points: Points, scores: Floats) -> Floats:
            """The largest are a sample by the odds of a mistake, where there will be a verdict."""
            # Where there is no verdict to be had, the model would stay unsure for good.
            is_lost = model.verdict(self._inputs(points)) < _LIKELY_VERDICT
            mistakes = np.maximum(log_ndtr(-np.abs(scores)), -1e5)
            return mistakes - 1e6 * is_lost + rng.gumbel(size=len(scores))

        ranks, size = keys(pool, scores), max(_CANDIDATES, min(4 * count, 1024))
        if ndtr(-np.abs(scores)).sum() < size / 4:  # too thin a boundary for the pool to show
            near = self._near(pool.normals[np.argsort(-ranks)[:64]], rng)
            ranks = np.append(ranks, keys(near, model.fails.scores(self._inputs(near))))
            pool = pool.joined(near)
        best = pool.rows(np.argsort(-ranks)[: max(size, count)])
        best = best.rows(np.sort(np.unique(best.states, axis=0, return_index=True)[1]))
        rows = model.fails.state.most_informative(
            self._inputs(best)[:size] * model.fails.kept, min(count, size // 4)
        )
        rest = np.setdiff1d(np.arange(len(best.states)), rows)
        return best.rows(np.append(rows, rest)[:count])
