"""What every law of disturbance can do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

from ..arrays import Floats
from ..errors import InputError
from ..validate import MAX_CHANNELS, whole_number

Labels: TypeAlias = str | Sequence[str] | None


class Disturbance(ABC):
    """The law of a sequence of actions, as a map from independent standard normals.

    Arrays have shape (..., steps, size).

    Attributes:
        mode: The undisturbed action.
        scale: Each channel's typical spread, in its own units.
    """

    def __init__(self, mode: Floats, scale: Floats, names: Labels, units: Labels) -> None:
        self.size = whole_number("the number of channels", len(mode), 0, MAX_CHANNELS)
        self.mode = mode
        self.scale = scale
        self.is_named = names is not None
        self.names = _labels("names", names, [f"channel_{i}" for i in range(self.size)])
        self.units = _labels(
            "units", [units] * self.size if isinstance(units, str) else units, [""] * self.size
        )
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"names must differ, but {repeated[0]!r} is used twice")

    @abstractmethod
    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        """The actions at `normals`. `previous`, (..., size), is the action just before them."""

    @abstractmethod
    def to_normal(self, actions: Floats) -> Floats:
        """Normals that give `actions`."""

    @abstractmethod
    def surprise(self, actions: Floats) -> Floats:
        """Each step's log(peak density / density), (..., steps)."""

    @abstractmethod
    def log_peaks(self, steps: int) -> Floats:
        """Each step's log peak density, (steps,)."""

    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The values that define the law, for a run's record."""

    def measure(self, actions: Floats) -> tuple[Floats, Floats]:
        """Each step's surprise, and its squared norm in standard-normal coordinates."""
        return self.surprise(actions), (self.to_normal(actions) ** 2).sum(axis=-1)

    def log_likelihood(self, actions: Floats) -> Floats:
        """Each step's log density, (..., steps)."""
        return self.log_peaks(actions.shape[-2]) - self.surprise(actions)

    def parts(self) -> list["Disturbance"]:
        """The independent laws that make this one up, in the order of their channels."""
        return [self]

    def standardise(self, actions: Floats) -> Floats:
        """How many typical spreads each value lies from the undisturbed one."""
        return (actions - self.mode) / self.scale


def _labels(field: str, given: Labels, default: list[str]) -> tuple[str, ...]:
    if given is None:
        return tuple(default)
    labels = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(label, str) for label in labels):
        raise InputError(f"{field} must be text, not {given!r:.80}")
    if len(labels) != len(default):
        raise InputError(f"{field} has {len(labels)} values for {len(default)} channels")
    return tuple(map(str, labels))
