"""A surrogate that predicts the whole trace, and reads the distance or the formulas from it."""

import contextlib
from collections.abc import Callable

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.requirements.formula import Formula
from ..core.space import Space
from .base import Surrogate
from .chart import Chart
from .dynamics import Dynamics, Fitting, Lagging, Traces, best_structure
from .experience import Logging, Sample
from .margins import Faces, Margin, Robustness, faces_by_episodes, faces_by_rows
from .planning import Linearisation

_MOST_ROWS, _FEWEST_EPISODES = 2500, 12  # to fit to
_REVIEW_GROWTH = 1.5
_WORST_MISFIT = 0.5
_NUDGE = 1e-6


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
        self._robustness = [Robustness(each, logging.names) for each in formulas]
        self._structure, self._next_review = (1, 0.0), 0.0
        self._hidden: Floats | None = None
        self._faces: Faces | None = None
        self._read = list(range(len(logging.names)))  # the signals that the dynamics cover
        self._is_exact = False
        self._dynamics: Dynamics

    @property
    def is_exact(self) -> bool:
        return self._is_exact

    def get_state(self) -> Tree:
        return {
            "structure": list(self._structure),
            "next_review": self._next_review,
            "hidden": self._hidden,
            "faces": self._faces and vars(self._faces),
            "read": self._read,
        }

    def set_state(self, state: Tree) -> None:
        self._structure, self._next_review = tuple(state["structure"]), state["next_review"]
        self._hidden, self._read = state["hidden"], state["read"]
        self._faces = state["faces"] and Faces(**state["faces"])

    @property
    def _margins(self) -> list[Margin]:
        is_known = self._faces is not None and self._faces.misfit < _WORST_MISFIT
        return [*self._robustness, *([self._faces] if is_known else [])]  # type: ignore[list-item]

    def fit(self, focus: Floats, rng: np.random.Generator) -> bool:
        is_due = len(self.samples) >= self._next_review or not self._margins
        before = self._structure[0], self._read
        if is_due or self._has_missed_a_face():
            self._fit_faces(rng)
        if not self._margins:
            return False
        traces, start = self._traces_near(focus), self.samples[0].signals[0, self._read]
        if is_due:
            self._structure = best_structure(traces, self._space, self._logging.rate, start)
            self._next_review = _REVIEW_GROWTH * len(self.samples)
        lags, ridge = self._structure
        if (min(lags, 2), self._read) != (min(before[0], 2), before[1]):
            self._hidden = None
        fitting = Fitting(traces, Lagging(self._space, self._logging.rate, lags, start), ridge)
        self._dynamics = fitting.dynamics(fitting.linear)
        self._is_exact = fitting.is_exact and (self._faces is None or self._faces.misfit < 0.01)
        if not fitting.is_exact:
            trained = fitting.trained(self._hidden, rng)
            self._hidden, curved = trained.hidden, fitting.dynamics(trained)
            if curved.drift(traces) < 0.9 * self._dynamics.drift(traces):
                self._dynamics = curved
        return True

    def _has_missed_a_face(self) -> bool:
        """Whether a distance that was explained exactly no longer is."""
        if (faces := self._faces) is None or faces.misfit > 0.02:
            return False
        survivors = [each for each in self.samples if not each.failed and np.isfinite(each.distance)]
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
        distances[np.cumsum([len(each.distances) for each in samples])[[it.failed for it in samples]] - 1] = np.nan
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
        signals = [self.samples[i].signals[:, self._read] for i in chosen]
        return Traces.of(self.chart.inputs(plans[chosen]), signals, rows, weights[chosen])

    def linearise(self, plan: Floats, anchor: Sample | None) -> list[Linearisation]:
        errors = 0.0 if anchor is None else self._errors_in(anchor)
        read, slopes = self._dynamics.linearise(self.chart.inputs(plan[None])[0], errors)
        if not (np.isfinite(slopes).all() and np.abs(read).max() < 1e30):
            return []
        signals = np.zeros((len(read), len(self._logging.names)))
        signals[:, self._read] = read
        nudges = _NUDGE * (np.abs(read).max(axis=0) + 1e-9)
        nudged = signals + (nudges[:, None] * np.eye(signals.shape[1])[self._read])[:, None]
        ways = []
        for margin in self._margins:
            conditions = margin.conditions(signals)
            along = (margin.conditions(nudged) - conditions) / nudges[:, None, None]
            along[np.abs(along) > 1e9] = 0  # a flag has flipped
            if margin is self._faces:
                conditions = conditions - self.brink + (self._unexplained(anchor) if anchor else 0)
            total = self.chart.pull_back(along.transpose(1, 2, 0) @ slopes, plan)
            ways.append(Linearisation(plan, conditions, total, margin.join))
        return ways

    def _errors_in(self, sample: Sample) -> Floats:
        rows, signals = self._dynamics.lagging.rows, [sample.signals[:, self._read]]
        one = Traces.of(self.chart.inputs(sample.plan[None]), signals, rows, np.ones(1))
        return (self._dynamics.errors(one.inputs, one.signals) * one.is_known[..., None])[0]
