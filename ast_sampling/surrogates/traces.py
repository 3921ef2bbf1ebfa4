"""A surrogate that predicts the whole trace, and reads the distance or the formulas from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.requirements.formula import Formula
from ..core.space import Space
from .base import Surrogate
from .chart import Chart
from .dynamics import Dynamics, Fitting, Lagging, Traces, best_structure
from .experience import Logging, Sample
from .margins import Faces, Margin, Robustness, faces_by_episodes, faces_by_rows
from .network import Solution
from .planning import Linearisation

_MOST_ROWS, _FEWEST_EPISODES = 2500, 12  # to fit to
_REVIEW_GROWTH = 1.5
_WORST_MISFIT = 0.5
_BLENDS, _MOST_PARTNERS = np.linspace(0.03, 0.97, 20), 12
_STEEPEST = 1e12
_NUDGE = 1e-6
_STRUCTURES = ((1, False), (2, True), (2, False), (1, True), (4, True), (8, False), (4, False))
_RIDGE, _MOST_FEATURES = 1e-6, 100
_RIVALS_LIFE, _GOOD_ENOUGH = 3, 0.02


@dataclass
class _Candidate:
    """A structure for the dynamics, and how its last fit went."""

    lags: int
    ridge: float
    has_integrals: bool = False
    hidden: Floats | None = None
    drift: float = math.inf
    age: int = 0


class TraceModel(Surrogate):
    """The first sample is the undisturbed episode."""

    def __init__(
        self,
        chart: Chart,
        samples: list[Sample],
        space: Space,
        logging: Logging,
        formulas: list[Formula],
    ) -> None:
        super().__init__(chart, samples)
        self._space, self._logging = space, logging
        self._robustness = self._unscaled = [Robustness(each, logging.names) for each in formulas]
        self._linear, self._next_review = _Candidate(1, 0.0), 0.0
        self._curved: list[_Candidate] = []  # the better first
        self._tried = 0
        self._faces: Faces | None = None
        self._read = list(range(len(logging.names)))  # the signals that the dynamics cover
        self._units: Floats = np.empty(0)
        self._is_exact = False
        self._dynamics: Dynamics

    @property
    def is_exact(self) -> bool:
        return self._is_exact

    def get_state(self) -> Tree:
        return {
            "candidates": [vars(each) for each in (self._linear, *self._curved)],
            "next_review": self._next_review,
            "tried": self._tried,
            "faces": self._faces and vars(self._faces),
            "read": self._read,
            "units": self._units,
        }

    def set_state(self, state: Tree) -> None:
        self._linear, *self._curved = (_Candidate(**each) for each in state["candidates"])
        self._next_review, self._tried, self._read = (
            state[key] for key in ("next_review", "tried", "read")
        )
        self._units = state["units"]
        self._faces = state["faces"] and Faces(**state["faces"])

    @property
    def _margins(self) -> list[Margin]:
        is_known = self._faces is not None and self._faces.misfit < _WORST_MISFIT
        return [*self._robustness, *([self._faces] if is_known else [])]  # type: ignore[list-item]

    def fit(self, focus: Floats, rng: np.random.Generator) -> bool:
        if not len(self._units):  # powers of two, which round nothing
            self._units = (
                2.0 ** np.frexp(np.ptp(np.vstack([it.signals for it in self.samples]), axis=0))[1]
            )
        is_due = len(self.samples) >= self._next_review or not self._margins
        read, self._robustness = self._read, [it.scaled_to(self.samples) for it in self._unscaled]
        if is_due or self._has_missed_a_face():
            self._fit_faces(rng)
        if not self._margins:
            return False
        traces = self._traces_near(focus)
        if is_due or self._read != read:
            start = self._states(self.samples[0])[0]
            self._linear = _Candidate(
                *best_structure(traces, self._space, self._logging.rate, start)
            )
            self._next_review = _REVIEW_GROWTH * len(self.samples)
            self._curved = self._curved if self._read == read else []
        fitting = self._fitting(self._linear, traces)
        linear = self._judged(self._linear, fitting, fitting.linear)
        self._is_exact = fitting.is_exact and (self._faces is None or self._faces.misfit < 0.01)
        fits = [linear] if fitting.is_exact else [linear, *self._train(traces, rng)]
        self.drift, self._dynamics = min(
            fits, key=lambda fit: fit[0] * (0.9 if fit is linear else 1)
        )
        return True

    def _train(self, traces: Traces, rng: np.random.Generator) -> Iterator[tuple[float, Dynamics]]:
        """The best network so far, and a rival with another structure until that one is good."""
        self._curved = self._curved[:1] + [it for it in self._curved[1:] if it.age < _RIVALS_LIFE]
        while len(self._curved) < 2:
            lags, has_integrals = _STRUCTURES[self._tried % len(_STRUCTURES)]
            width = (len(self._read) + self._space.channels) * (1 + has_integrals)
            self._curved.append(
                _Candidate(max(1, min(lags, _MOST_FEATURES // width)), _RIDGE, has_integrals)
            )
            self._tried += 1
        for candidate in self._curved[: 1 if self._curved[0].drift < _GOOD_ENOUGH else 2]:
            fitting = self._fitting(candidate, traces)
            solutions = [fitting.trained(candidate.hidden, rng)]
            if candidate.hidden is not None:  # a better fit of each row may make a worse whole
                solutions.append(fitting.regression.solve(candidate.hidden))
            fits = [(*self._judged(candidate, fitting, each), each.hidden) for each in solutions]
            candidate.drift, dynamics, candidate.hidden = min(fits, key=lambda fit: fit[0])
            candidate.age += 1
            yield candidate.drift, dynamics
        self._curved.sort(key=lambda each: each.drift)

    def _fitting(self, candidate: _Candidate, traces: Traces) -> Fitting:
        start = self._states(self.samples[0])[0]
        if candidate.has_integrals:
            traces = self._with_integrals(traces)
            start = np.pad(start, (0, len(start) + self._space.channels))
        return Fitting(
            traces, Lagging(self._space, self._logging.rate, candidate.lags, start), candidate.ridge
        )

    def _with_integrals(self, traces: Traces) -> Traces:
        return traces.with_integrals(self._space, self._states(self.samples[0]).mean(axis=0))

    def _judged(
        self, candidate: _Candidate, fitting: Fitting, solution: Solution
    ) -> tuple[float, Dynamics]:
        dynamics = fitting.dynamics(solution)
        return dynamics.drift(fitting.traces, len(self._read)), dynamics

    def _has_missed_a_face(self) -> bool:
        """Whether a distance that was explained exactly no longer is."""
        if (faces := self._faces) is None or faces.misfit > 0.02:
            return False
        survivors = [
            each for each in self.samples if not each.failed and np.isfinite(each.distance)
        ]
        errors = [self._unexplained(each) for each in survivors]
        return bool(np.abs(errors).max(initial=0) > 0.1 * np.std([it.distance for it in survivors]))

    def _unexplained(self, sample: Sample) -> float:
        if self._faces is None or sample.failed or not np.isfinite(sample.distance):
            return 0.0
        return sample.distance - self._faces.join(self._faces.conditions(sample.signals))

    def _fit_faces(self, rng: np.random.Generator) -> None:
        names, samples = self._logging.names, self.samples
        others = [i for i, name in enumerate(names) if name != "distance"]
        distances = np.concatenate([each.distances for each in samples])
        distances[
            np.cumsum([len(each.distances) for each in samples])[[it.failed for it in samples]] - 1
        ] = np.nan
        measured = [each for each in samples if np.isfinite(each.distance)]
        faces = None
        if (is_given := np.isfinite(distances)).sum() > 10 and others:
            signals = np.concatenate([each.signals[:, others] for each in samples])
            faces = faces_by_rows(signals[is_given], distances[is_given], rng)
        elif others and sum(not each.failed for each in measured) > 2:
            faces = faces_by_episodes(measured, others)
        self._read = others
        if "distance" in names and not self._robustness and not (faces and faces.misfit < 0.1):
            self._read = list(range(len(names)))
            self._faces = Faces(np.eye(len(names) + 1)[:, [names.index("distance")]], False)
        elif faces is not None:
            weights = np.zeros((len(names) + 1, faces.weights.shape[1]))
            weights[[*others, -1]] = faces.weights
            self._faces = Faces(weights, faces.needs_all, faces.misfit)

    def _traces_near(self, focus: Floats) -> Traces:
        plans = np.array([each.plan for each in self.samples])
        apart = np.linalg.norm(plans - focus, axis=1)
        weights = 1 / (1 + (apart / (np.linalg.norm(focus) + np.median(apart) / 2 + 1e-9)) ** 2)
        rows = self._space.horizon * self._logging.rate
        count = max(_FEWEST_EPISODES, _MOST_ROWS // rows)
        # The nearest show the fine structure, and an even spread of the others the coarse.
        order = np.argsort(apart, kind="stable")
        rest = order[count // 2 :]
        spread = np.linspace(0, len(rest) - 1, min(count // 2, len(rest))).astype(int)
        chosen = np.r_[order[: count // 2], rest[spread]]
        signals = [self._states(self.samples[i]) for i in chosen]
        return Traces.of(self.chart.inputs(plans[chosen]), signals, rows, weights[chosen])

    def linearise(self, plan: Floats, anchor: Sample | None) -> list[Linearisation]:
        read, slopes = self._dynamics.linearise(
            self.chart.inputs(plan[None])[0], self._errors_in(anchor)
        )
        read, slopes = read[:, : len(self._read)], slopes[:, : len(self._read)]
        if not (np.isfinite(slopes).all() and np.abs(read).max() < 1e30):
            return []
        signals = self._in_full(read)
        nudges = _NUDGE * (np.abs(read).max(axis=0) + 1e-3)
        nudged = signals + self._in_full(np.diag(nudges))[:, None]
        ways = []
        for margin in self._margins:
            conditions = margin.conditions(signals)
            along = (margin.conditions(nudged) - conditions) / nudges[:, None, None]
            along[np.abs(along) > _STEEPEST] = 0  # a flag flipped
            total = self.chart.pull_back(along.transpose(1, 2, 0) @ slopes, plan)
            ways.append(
                Linearisation(plan, conditions + self._shift(margin, anchor), total, margin.join)
            )
        return ways

    def distance_of(self, sample: Sample) -> float:
        if not self._robustness or sample.closeness == np.inf:
            return super().distance_of(sample)
        ways = (
            it.join(it.conditions(sample.signals)) + self._shift(it, sample) for it in self._margins
        )
        return max(min(ways), 1e-3)  # the rows that were left out may have saved it

    def between(self, survivor: Sample) -> Floats | None:
        alike = [
            it
            for it in self.samples
            if not it.failed and it.signals.shape == survivor.signals.shape
        ]
        for other in sorted(alike, key=lambda it: np.linalg.norm(it.plan - survivor.plan))[
            1:_MOST_PARTNERS
        ]:
            blends = survivor.signals + np.multiply.outer(_BLENDS, other.signals - survivor.signals)
            distances = self._distances_in(blends, survivor)
            if len(failing := np.flatnonzero(distances < 0)):
                return survivor.plan + _BLENDS[failing[len(failing) // 2]] * (
                    other.plan - survivor.plan
                )
        return None

    def extremes(self) -> list[Floats]:
        near = self.best
        slopes = self._dynamics.linearise(
            self.chart.inputs(near.plan[None])[0], self._errors_in(near)
        )[1]
        slopes = self.chart.pull_back(
            slopes[: len(near.signals) if not self.is_exact else None, : len(self._read)], near.plan
        )
        steepness = np.nan_to_num(np.linalg.norm(slopes, axis=2), posinf=0)
        return [
            sign * slopes[row, signal] / steepness[row, signal]
            for signal, row in enumerate(steepness.argmax(axis=0))
            for sign in (1, -1)
            if steepness[row, signal] > 0
        ]

    def distances(self, plans: Floats, anchor: Sample | None) -> Floats:
        read = self._dynamics.run(self.chart.inputs(plans), self._errors_in(anchor))[0]
        return self._distances_in(self._in_full(read[..., : len(self._read)]), anchor)

    def _distances_in(self, signals: Floats, anchor: Sample | None) -> Floats:
        ways = [
            [*map(it.join, it.conditions(signals) + self._shift(it, anchor))]
            for it in self._margins
        ]
        is_sound = np.abs(signals).max(axis=(1, 2)) < 1e30
        return np.where(is_sound, np.min(ways, axis=0), np.inf)

    def _states(self, sample: Sample) -> Floats:
        """The signals that the dynamics cover, in units that make each about 1."""
        return (sample.signals / self._units)[:, self._read]

    def _in_full(self, read: Floats) -> Floats:
        signals = np.zeros((*read.shape[:-1], len(self._logging.names)))
        signals[..., self._read] = read
        return signals * self._units

    def _shift(self, margin: Margin, anchor: Sample | None) -> float:
        unexplained = self._unexplained(anchor) if anchor else 0.0
        return unexplained - self.brink if margin is self._faces else 0.0

    def _errors_in(self, sample: Sample | None) -> Floats | float:
        if sample is None:
            return 0.0
        rows, signals = self._dynamics.lagging.rows, [self._states(sample)]
        one = Traces.of(self.chart.inputs(sample.plan[None]), signals, rows, np.ones(1))
        if len(self._dynamics.lagging.start) > len(self._read):
            one = self._with_integrals(one)
        return (self._dynamics.errors(one.inputs, one.signals) * one.is_known[..., None])[0]
