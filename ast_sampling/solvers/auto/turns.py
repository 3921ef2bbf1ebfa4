"""A turn of `auto`, and how several run side by side so that their episodes make one batch.

A turn is a coroutine that awaits `ask`. There are no threads, and the order never varies.
"""

import contextlib
import itertools
import math
import types
from collections import defaultdict
from collections.abc import Coroutine, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import Array, Floats, Tree
from ...core.coordinates import Coordinates
from ...core.episodes import Episodes
from ...core.ranges import NO_SURPRISE, severities
from ...engine.driver.evaluator import Evaluator
from ...surrogates.choice import Surrogates
from ...surrogates.experience import Sample

_EXACT = 8  # decimals
_TIE_BREAK = 1e-7
_GAIN = 0.001
_STALL_PER_TURN = 100  # episodes
_BUDGET_PER_TURN = 250  # episodes, so that the budget's end cuts few turns short
_MOST_VALUES = 2**16  # in one episode of each turn, to bound a batch's memory
_VALUES_AT_ONCE = 2**22  # in one request, likewise


@dataclass(frozen=True, eq=False)
class Trial:
    point: Floats
    cost: float  # minus the return; infinite unless it failed
    distance: float  # NaN if there is none
    length: int  # 0 for an error
    sample: Sample | None = None
    severity: float | None = None  # of a failure that gains nothing by being likelier

    @property
    def failed(self) -> bool:
        return self.cost < math.inf

    @property
    def standing(self) -> tuple[float, float]:
        """Sorts failures by their cost, and then survivors by their distance."""
        return self.cost, math.inf if math.isnan(self.distance) else self.distance

    def record(self) -> Tree:
        return {name: each for name, each in vars(self).items() if name != "sample"}


def trials_of(points: Floats, episodes: Episodes) -> list[Trial]:
    costs = np.where(episodes.failed, _TIE_BREAK * episodes.norms - episodes.returns, np.inf)
    columns = (costs.tolist(), episodes.distances.tolist(), episodes.lengths.tolist())
    # Copies, so that a trial that is kept does not keep its whole batch in memory.
    trials = [Trial(*row) for row in zip(map(np.copy, points), *columns, strict=True)]
    is_free = episodes.failed & (np.abs(episodes.returns) + episodes.surprises < NO_SURPRISE)
    for row in np.flatnonzero(is_free):
        severity = severities(episodes.impact_speeds[row], episodes.distances[row])
        trials[row] = replace(trials[row], severity=float(severity))
    return trials


def cheapest(*trials: Trial) -> Trial:
    return min(trials, key=lambda trial: trial.cost)


def most_severe(*trials: Trial | None) -> Trial | None:
    rated = (each for each in trials if each and each.severity is not None)
    return max(rated, key=lambda trial: trial.severity or 0, default=None)


def size(vector: Floats) -> float:
    return math.sqrt(float(vector @ vector))


def cosine(one: Floats, other: Floats) -> float:
    return float(one @ other) / (size(one) * size(other) + 1e-300)


@dataclass
class Gauge:
    """What episodes have shown of the distance.

    Attributes:
        failing_distance: The greatest at which any has failed.
        decimals: The fewest that all so far could be written with.
        is_level: Whether no survivor's has differed from the undisturbed episode's.
    """

    failing_distance: float = -math.inf
    decimals: int = 0
    is_level: bool = True

    def note(self, episodes: Episodes, undisturbed: float) -> None:
        is_finite = np.isfinite(episodes.distances)
        distances, failed = episodes.distances[is_finite], episodes.failed[is_finite]
        self.failing_distance = float(distances[failed].max(initial=self.failing_distance))
        self.is_level &= bool((distances[~failed] == undisturbed).all())
        while self.decimals < _EXACT and not self._can_write(distances, undisturbed):
            self.decimals += 1

    def _can_write(self, distances: Floats, undisturbed: float) -> bool:
        slack = 1e-12 * np.nanmax([abs(undisturbed), *abs(distances), 0])
        return not (abs(distances.round(self.decimals) - distances) > slack).any()

    @property
    def rounding(self) -> float:
        """The deviation of the error that it brings."""
        return (self.decimals < _EXACT and not self.is_level) * 10.0**-self.decimals / math.sqrt(12)


@dataclass
class PointRunner:
    """What the turns of one iteration share. `surrogates` are shown every episode."""

    evaluate: Evaluator
    coordinates: Coordinates
    rng: np.random.Generator
    gauge: Gauge
    surrogates: Surrogates | None

    @property
    def undisturbed_distance(self) -> float:
        assert self.evaluate.undisturbed is not None
        return float(self.evaluate.undisturbed.distances[0])

    def run(self, points: Floats) -> list[Trial]:
        clipped = self.coordinates.clip(points)
        normals = self.coordinates.to_normals(clipped)
        if self.surrogates is None:
            trials = trials_of(clipped, episodes := self.evaluate(normals))
        else:
            episodes = (paths := self.evaluate.paths(normals)).episodes
            trials = [
                replace(trial, sample=self.surrogates.add(trial.point, path))
                for trial, path in zip(trials_of(clipped, episodes), paths, strict=True)
            ]
        self.gauge.note(episodes, self.undisturbed_distance)
        return trials


class Turn:
    """One turn's access to the simulator.

    Attributes:
        best: The cheapest failure that it has run.
        worst: The most severe of those that have no surprise.
        spent: The episodes that it has run.
    """

    def __init__(self, runner: PointRunner) -> None:
        self.space, self.coordinates, self.rng = (
            runner.evaluate.space,
            runner.coordinates,
            runner.rng,
        )
        self._runner = runner
        distance = runner.undisturbed_distance
        self.origin = Trial(np.zeros(self.space.size), math.inf, distance, self.space.horizon)
        self.best, self.spent = self.origin, 0
        self.worst: Trial | None = None

    @property
    def episodes_left(self) -> int:
        return self._runner.evaluate.episodes_left

    async def run(self, points: Iterable[Floats]) -> list[Trial]:
        trials: list[Trial] = []
        for chunk in self.chunks(points):
            trials += await ask(chunk)
            self.best = cheapest(self.best, *trials)
            self.worst = most_severe(self.worst, *trials)
            self.spent += len(chunk)
        return trials

    def chunks(self, points: Iterable[Floats]) -> Iterator[Floats]:
        """Stacks of as many as are worth holding at once: all, unless they are very large."""
        points, count = iter(points), max(2, _VALUES_AT_ONCE // self.space.size)
        while chunk := list(itertools.islice(points, count)):
            yield np.array(chunk)

    @property
    def brink(self) -> float:
        """The distance at which failing begins: 0, unless episodes show otherwise."""
        closest, failing = (
            self._runner.evaluate.tally.closest_distance,
            self._runner.gauge.failing_distance,
        )
        return 0.0 if closest is None or failing > closest else min(max(0.0, failing), closest)

    @property
    def noise(self) -> float:
        """The distance's deviation between repeats, or that of its rounding."""
        return max(self._runner.evaluate.noise, self._runner.gauge.rounding)

    @property
    def is_level(self) -> bool:
        return self._runner.gauge.is_level

    @property
    def blur(self) -> float:
        """How far noise moves the boundary, as a share of its distance from the origin."""
        return self.noise / gap if (gap := self.gap(self.origin)) > 0 else 0.0

    def gap(self, trial: Trial) -> float:
        return trial.distance - self.brink

    def steps(self, point: Array) -> Array:
        """A view of a point's steps, (horizon, channels)."""
        return point[self.space.initial_size :].reshape(self.space.horizon, self.space.channels)

    def energies(self, point: Floats) -> Floats:
        """Each channel's squared length."""
        return (self.steps(point) ** 2).sum(axis=0)

    def kept(self, trial: Trial) -> Floats:
        """The trial's point without the steps after its end, which had no effect."""
        return self.coordinates.until(trial.point, trial.length)


TurnCoroutine: TypeAlias = Coroutine[Floats, Any, None]


@types.coroutine
def ask(points: Floats) -> Generator[Floats, Any, list[Any]]:
    """Wait for the next batch, and get one result for each of `points`."""
    return (yield points)


class ConcurrentTurns:
    """The turns under way."""

    def __init__(self) -> None:
        self._requests: dict[TurnCoroutine, Floats] = {}  # the points that are still to run
        self._results: dict[TurnCoroutine, list[Any]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._requests)

    @property
    def waiting(self) -> int:
        return sum(map(len, self._requests.values()))

    def start(self, coroutine: TurnCoroutine) -> None:
        self._resume(coroutine, None)

    def batch(self, most: int | None = None) -> Floats:
        """The points that the turns wait for, those that have waited longest first."""
        return np.concatenate(list(self._requests.values()))[:most]

    def answer(self, results: Iterable[Any]) -> None:
        """Hand out a result for each point of the batch. A turn goes on when it has all."""
        results = iter(results)
        for coroutine, points in list(self._requests.items()):
            own = list(itertools.islice(results, len(points)))
            self._results[coroutine] += own
            self._requests[coroutine] = points[len(own) :]
            if len(own) == len(points):
                del self._requests[coroutine]
                self._resume(coroutine, self._results.pop(coroutine))

    def _resume(self, coroutine: TurnCoroutine, results: list[Any] | None) -> None:
        with contextlib.suppress(StopIteration):
            self._requests[coroutine] = coroutine.send(results)

    def close(self) -> None:
        for coroutine in self._requests:
            coroutine.close()


@dataclass
class Pace:
    """Decides how many turns run side by side.

    They cannot build on each other's gains, so another starts only as gains get rare.
    """

    stall: int = 0  # episodes since the last gain
    best_cost: float = math.inf

    def note(self, trials: list[Trial]) -> None:
        cost = cheapest(*trials).cost
        if gains_on(self.best_cost, cost, _GAIN):
            self.stall, self.best_cost = 0, cost
        else:
            self.stall += len(trials)

    def turns_at_once(self, episodes_left: int, episode_size: int) -> int:
        affordable = min(episodes_left // _BUDGET_PER_TURN, most_turns(episode_size))
        return max(1, min(1 + self.stall // _STALL_PER_TURN, affordable))


def most_turns(episode_size: int) -> int:
    return max(1, _MOST_VALUES // episode_size)


def gains_on(old_cost: float, new_cost: float, share: float) -> bool:
    if old_cost == math.inf:
        return new_cost < math.inf
    return old_cost - new_cost > share * abs(old_cost)
