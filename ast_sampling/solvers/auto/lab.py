"""Runs points and reports each as a trial."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array, Floats
from ...core.episodes import Episodes
from ...sampling.evaluator import Evaluator
from .coordinates import Coordinates

_TIE_BREAK = 1e-7


@dataclass(frozen=True, eq=False)
class Trial:
    point: Floats
    cost: float  # minus the return; infinite unless it failed
    distance: float  # NaN if there is none
    length: int  # 0 for an error

    @property
    def failed(self) -> bool:
        return self.cost < math.inf


def trials_of(points: Floats, episodes: Episodes) -> list[Trial]:
    costs = np.where(episodes.failed, _TIE_BREAK * episodes.norms - episodes.returns, np.inf)
    columns = (costs.tolist(), episodes.distances.tolist(), episodes.lengths.tolist())
    return [Trial(*row) for row in zip(points, *columns, strict=True)]


def cheapest(*trials: Trial) -> Trial:
    return min(trials, key=lambda trial: trial.cost)


def size(vector: Floats) -> float:
    return math.sqrt(float(vector @ vector))


class Lab:
    """One iteration's access to the simulator.

    Attributes:
        best: The cheapest failure that it has run.
        failing_distance: The greatest distance at which any episode has failed.
    """

    def __init__(
        self, evaluate: Evaluator, coordinates: Coordinates, rng: np.random.Generator
    ) -> None:
        self.space, self.coordinates, self.rng = evaluate.space, coordinates, rng
        self._evaluate = evaluate
        assert evaluate.undisturbed is not None
        distance = float(evaluate.undisturbed.distances[0])
        self.origin = Trial(np.zeros(self.space.size), math.inf, distance, self.space.horizon)
        self.best = self.origin
        self.failing_distance = -math.inf

    @property
    def episodes_left(self) -> int:
        return self._evaluate.episodes_left

    def run(self, points: ArrayLike) -> list[Trial]:
        clipped = self.coordinates.clip(np.asarray(points))
        trials = trials_of(clipped, self._evaluate(self.coordinates.to_normals(clipped)))
        self.best = cheapest(self.best, *trials)
        failing = [
            trial.distance for trial in trials if trial.failed and math.isfinite(trial.distance)
        ]
        self.failing_distance = max([self.failing_distance, *failing])
        return trials

    def gap(self, trial: Trial) -> float:
        """The distance left until failing, which begins at 0 unless episodes show otherwise."""
        closest = self._evaluate.tally.closest_distance
        if closest is None or self.failing_distance > closest:
            return trial.distance
        return trial.distance - min(max(0.0, self.failing_distance), closest)

    def steps(self, point: Array) -> Array:
        """A view of a point's steps, (horizon, channels)."""
        return point[self.space.initial_size :].reshape(self.space.horizon, self.space.channels)

    def energies(self, point: Floats) -> Floats:
        """Each channel's squared length."""
        return (self.steps(point) ** 2).sum(axis=0)

    def kept(self, trial: Trial) -> Floats:
        """The trial's point without the steps after its end, which had no effect."""
        point = trial.point.copy()
        self.steps(point)[trial.length :] = 0
        return point
