"""A plant's equations as a problem: exact, rounded, or with jitter."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType, SimpleNamespace

import numpy as np
from numba import njit
from scipy import stats

from ast_sampling import ASTSimulator, Gaussian, Problem, Signals

CONDITIONS = ("exact", "rounded", "jitter")
DECIMALS = 3
JITTER = 0.05  # of each input's standard deviation
FAR = 1e3  # the margin of a way to fail that is not open yet


@dataclass(frozen=True)
class Plant:
    """
    Attributes:
        equations: Runs one episode: takes (actions, initial state, out), and fills a row of `out`
            at each step.
        noise: Each channel's standard deviation, or for a logistic law its scale.
        signals: The names of the columns of `out`. The trace omits those that start with "_".
        margins: From the signals, the ways to fail. A way is an array (episodes, steps), which
            fails where it is below 0, or a tuple of them, which must all be.
        gives: How the solver learns the margin: "step distance" as a signal, "distance" for the
            episode, "clipped distance" which is never below 0, or else this is a requirement.
        initial: The standard deviations of a searched initial state.
        bound: Where the noise is clipped, in standard deviations.
    """

    equations: Callable
    horizon: int
    time_step: float
    noise: dict[str, float]
    signals: str
    margins: Callable
    gives: str
    initial: dict[str, float] = field(default_factory=dict)
    autocorrelation: float = 0.0
    bound: float = np.inf
    is_logistic: bool = False
    is_linear: bool = False

    @property
    def size(self) -> int:
        return len(self.initial) + self.horizon * len(self.noise)

    @property
    def requirement(self) -> str | None:
        return None if self.gives.endswith("distance") else self.gives

    def problem(self, condition: str = "exact") -> Problem:
        name = self.equations.__name__
        return Problem(
            PlantSimulator(name, condition),
            self._law(),
            self.horizon,
            {each: Gaussian(std) for each, std in self.initial.items()} or (),
            requirements=self.requirement,
            name=name,
        )

    def _law(self):
        if self.is_logistic:
            return {name: stats.logistic(scale=scale) for name, scale in self.noise.items()}
        std = np.array(list(self.noise.values()))
        return Gaussian(
            std,
            low=-self.bound * std,
            high=self.bound * std,
            names=list(self.noise),
            autocorrelation=self.autocorrelation,
        )

    def run(self, actions: np.ndarray, starts: np.ndarray) -> dict[str, np.ndarray]:
        """Every signal, (episodes, steps)."""
        names = self.signals.split()
        out = np.empty((*actions.shape[:2], len(names)))
        for episode in zip(np.array(actions, order="C"), np.array(starts), out, strict=True):
            self.equations(*episode)
        return dict(zip(names, np.moveaxis(out, 2, 0), strict=True))

    def ways(self, signals: dict[str, np.ndarray]) -> list[np.ndarray]:
        """For each way to fail, (conditions, episodes, steps)."""
        ways = self.margins(SimpleNamespace(**signals))
        return [np.array(way, ndmin=3) for way in ways]

    def margin(self, signals: dict[str, np.ndarray]) -> np.ndarray:
        return np.min([way.max(axis=0) for way in self.ways(signals)], axis=0)

    def jittered(self, actions: np.ndarray, starts: np.ndarray, rng: np.random.Generator):
        spread = np.pi / np.sqrt(3) if self.is_logistic else 1.0
        noise, initial = (np.array(list(each.values())) for each in (self.noise, self.initial))
        return (
            rng.normal(actions, JITTER * spread * noise),
            rng.normal(starts, JITTER * initial),
        )

    def recurrence(self, actions: np.ndarray, start: np.ndarray, repeats: int = 2000) -> float:
        """The share of jittered episodes that fail, with no disturbance after `actions` end."""
        whole = np.zeros((repeats, self.horizon, len(self.noise)))
        whole[:, : len(actions)] = actions
        for step in range(len(actions), self.horizon):
            whole[:, step] = self.autocorrelation * whole[:, step - 1]
        inputs = self.jittered(whole, np.tile(start, (repeats, 1)), np.random.default_rng(0))
        return float((self.margin(self.run(*inputs)) < 0).any(axis=1).mean())


class PlantSimulator(ASTSimulator):
    def __init__(self, name: str, condition: str) -> None:
        if condition not in CONDITIONS:
            raise ValueError(f"condition must be one of {CONDITIONS}, not {condition!r}")
        self.name, self.condition = name, condition

    @property
    def plant(self) -> Plant:
        from . import PLANTS

        return PLANTS[self.name]

    def describe_signals(self):
        shown = [name for name in self.plant.signals.split() if not name.startswith("_")]
        return Signals(time_step=self.plant.time_step, units=dict.fromkeys(shown, ""))

    def simulate_batch(self, actions, s_0):
        plant = self.plant
        if self.condition == "jitter":
            actions, s_0 = plant.jittered(actions, s_0, np.random.default_rng())
        signals = plant.run(actions, s_0)
        output = {name: values for name, values in signals.items() if not name.startswith("_")}
        failure_indices = np.full(len(actions), -1)
        if plant.requirement is None:
            margin = plant.margin(signals)
            failure_indices = np.where((margin < 0).any(axis=1), (margin < 0).argmax(axis=1), -1)
            output["distance"] = _distance(plant.gives, margin, failure_indices)
        if self.condition == "rounded":
            output = {name: values.round(DECIMALS) for name, values in output.items()}
        return failure_indices, output


def _distance(gives: str, margin: np.ndarray, failure_indices: np.ndarray) -> np.ndarray:
    if gives == "step distance":
        return margin
    # As from a simulator that stops when it fails.
    at_failure = margin[np.arange(len(margin)), failure_indices]
    least = np.where(failure_indices < 0, margin.min(axis=1), at_failure)
    return np.maximum(least, 0) if gives == "clipped distance" else least


def plant(**description) -> Callable[[Callable], Plant]:
    return lambda equations: Plant(njit(cache=True)(equations), **description)


def plants_in(module: ModuleType) -> dict[str, Plant]:
    return {name: each for name, each in vars(module).items() if isinstance(each, Plant)}


def within(signal: np.ndarray, limit: float) -> list[np.ndarray]:
    return [limit - signal, limit + signal]


def lasting(margin: np.ndarray, steps: int) -> tuple[np.ndarray, ...]:
    """The way to fail in which `margin` is below 0 for this many steps on end."""
    padded = np.pad(margin, ((0, 0), (steps - 1, 0)), constant_values=FAR)
    return tuple(padded[:, lag : lag + margin.shape[1]] for lag in range(steps))


@njit(cache=True)
def clip(value, low, high):
    return min(max(value, low), high)
