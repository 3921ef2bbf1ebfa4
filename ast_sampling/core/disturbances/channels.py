"""Named channels that each follow their own law."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from ..arrays import Array, Floats
from ..errors import InputError
from ..validate import vector
from .base import Disturbance
from .categorical import Categorical, alphabetical
from .constant import Constant
from .coordinate import Coordinate
from .distribution import Distribution
from .gaussian import Gaussian
from .logged import Logged
from .mixture import Empirical
from .univariate import is_random_variable

_FEWEST_SAMPLES = 30  # or a list may be a mistake for a range
_MOST_LEVELS = 8


class Channels(Disturbance):
    """Independent laws side by side, in the mapping's order. A number is a fixed value."""

    def __init__(self, laws: Mapping[str, Any]) -> None:
        if not laws:
            raise InputError("there must be at least one channel")
        self.laws = {name: as_disturbance(law, name) for name, law in laws.items()}
        parts = self.laws.values()
        self.has_peak = all(law.has_peak for law in parts)
        super().__init__(
            np.concatenate([law.mode for law in parts]),
            np.concatenate([law.scale for law in parts]),
            [label for name, law in self.laws.items() for label in _channel_names(name, law)],
            [unit for law in parts for unit in law.units],
        )

    def _columns(self) -> Iterator[tuple[Disturbance, slice]]:
        start = 0
        for law in self.laws.values():
            yield law, slice(start, start + law.size)
            start += law.size

    def parts(self) -> list[Disturbance]:
        return [part for law in self.laws.values() for part in law.parts()]

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        return [each for law in self.laws.values() for each in law.search_coordinates(steps)]

    def used_normals(self, steps: int) -> Array:
        return np.hstack([law.used_normals(steps) for law in self.laws.values()])

    def stand_in(self) -> Disturbance:
        laws = {name: law.stand_in() for name, law in self.laws.items()}
        return self if all(laws[name] is self.laws[name] for name in laws) else Channels(laws)

    def levels(self) -> list[dict[float, str | None]]:
        return [each for law in self.laws.values() for each in law.levels()]

    def logged(self) -> list[Logged | None]:
        return [each for law in self.laws.values() for each in law.logged()]

    def next_actions(
        self, normals: Floats, previous: Floats | None, state: Any
    ) -> tuple[Floats, Any]:
        states = [None] * len(self.laws) if state is None else state
        steps = [
            law.next_actions(
                normals[:, own], None if previous is None else previous[:, own], before
            )
            for (law, own), before in zip(self._columns(), states, strict=True)
        ]
        actions, states = zip(*steps, strict=True)
        return np.hstack(actions), None if all(each is None for each in states) else states

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        parts = [
            law.from_normal(normals[..., own], None if previous is None else previous[..., own])
            for law, own in self._columns()
        ]
        return np.concatenate(parts, axis=-1)

    def to_normal(self, actions: Floats) -> Floats:
        parts = [law.to_normal(actions[..., own]) for law, own in self._columns()]
        return np.concatenate(parts, axis=-1)

    def surprise(self, actions: Floats) -> Floats:
        total = np.zeros(actions.shape[:-1])
        for law, own in self._columns():
            total += law.surprise(actions[..., own])
        return total

    def log_likelihood(self, actions: Floats) -> Floats:
        parts = [law.log_likelihood(actions[..., own]) for law, own in self._columns()]
        return np.sum(parts, axis=0)

    def log_peaks(self, steps: int) -> Floats:
        return np.sum([law.log_peaks(steps) for law in self.laws.values()], axis=0)

    def parameters(self) -> dict[str, Any]:
        return {name: law.parameters() for name, law in self.laws.items()}


def as_disturbance(law: Any, field: str) -> Disturbance:
    """`law` as a `Disturbance`, from any of the forms that users may give."""
    try:
        if isinstance(law, Disturbance):
            return law
        if isinstance(law, Mapping):
            return Channels(law)
        if isinstance(law, Real):
            return Constant(float(law), field="the value")
        if type(law).__name__ == "multivariate_normal_frozen":
            return Gaussian(mean=law.mean, cov=law.cov)
        if type(law).__name__ == "gaussian_kde" and law.d > 1:
            from .gaussian_mixture import GaussianMixture  # which loads Numba

            return GaussianMixture(law.dataset.T, law.covariance, law.weights)
        if is_law(law):
            return Distribution(law)
        if hasattr(law, "__len__") and not isinstance(law, str) and len(law) >= _FEWEST_SAMPLES:
            return _of_samples(np.asarray(law))
    except InputError as error:
        raise InputError(f"{field}: {error}") from None
    raise InputError(
        f"{field} must be a law such as a Gaussian, Uniform, Categorical or frozen SciPy "
        f"distribution, {_FEWEST_SAMPLES} or more samples, or a mapping of names to these, "
        f"not {law!r:.80}"
    )


def as_disturbance_or_none(law: Any) -> Disturbance:
    """A problem's disturbance. None, or a mapping with no channel, is a law of no channel."""
    if law is None or (isinstance(law, Mapping) and not law):
        return Constant((), field="disturbance")
    return as_disturbance(law, "disturbance")


def is_law(value: Any) -> bool:
    """Whether it is one, and not plain values."""
    is_scipys = hasattr(value, "rvs") or type(value).__name__ == "gaussian_kde"
    return isinstance(value, Disturbance | Mapping) or is_scipys or is_random_variable(value)


def _of_samples(samples: Array) -> Disturbance:
    if samples.ndim != 1:
        raise InputError("samples must be a flat list. For a table, use fit with events=True")
    samples = np.array(samples.tolist())  # a pandas column of text holds objects
    if samples.dtype.kind != "U":
        samples = vector("samples", samples)
    values, counts = np.unique(samples, return_counts=True)
    if samples.dtype.kind == "U":
        names = alphabetical(values.tolist())
        return Categorical(names, counts[values.searchsorted(names)] / len(samples))
    if len(values) <= _MOST_LEVELS:
        return Categorical(values, counts / len(samples))
    return Empirical(samples)


def _channel_names(name: str, law: Disturbance) -> list[str]:
    if law.size == 1:
        return [name]
    if name == ", ".join(law.names):  # a joint law that is listed under its channels' own names
        return list(law.names)
    return [f"{name}.{part}" for part in (law.names if law.is_named else range(law.size))]
