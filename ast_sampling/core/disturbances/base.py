"""What every law of disturbance can do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from ..arrays import Array, Floats
from ..constructed import remember
from ..errors import InputError
from ..validate import MAX_CHANNELS, whole_number
from .coordinate import Coordinate, probed_coordinates
from .logged import Logged

Labels: TypeAlias = str | Sequence[str] | None
_FORMS = {"next_actions", "from_normal"}
_ROUNDING = 1e-6


class Disturbance(ABC):
    """The law of a sequence of actions, as a map from independent standard normals.

    Define `next_actions` or `from_normal`, or both; each is derived from the other. Arrays have
    shape (..., steps, size). `check_law` tells whether a subclass keeps this contract.

    Attributes:
        mode: The undisturbed action.
        scale: Each channel's typical spread, in its own units.
        has_density: If not, there is no surprise, and the simulator reports each step's
            `log_probability`.
        has_peak: Whether the log-likelihood is `log_peaks` less the surprise. If not, the law
            defines `log_likelihood`.
        law_arguments: Those of its constructor that are laws, or lists of laws, in a problem file.
    """

    has_density = has_peak = True
    law_arguments: tuple[str, ...] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A subclass that overrides one form must not be bypassed by the other, which it inherits.
        # The derived form calls that very function, so that either may use `super()`.
        has_own_form = vars(cls).keys() & _FORMS
        owner = next(vars(each) for each in cls.__mro__ if vars(each).keys() & _FORMS)
        for missing in _FORMS - owner.keys():
            (given,) = _FORMS - {missing}
            derive = _stepped if missing == "next_actions" else _unrolled
            setattr(cls, missing, partialmethod(derive, owner[given]))
        if has_own_form and "search_coordinates" not in vars(cls):  # nor its bounds
            cls.search_coordinates = Disturbance.search_coordinates  # type: ignore[method-assign]
        if has_own_form and "stand_in" not in vars(cls):
            cls.stand_in = Disturbance.stand_in  # type: ignore[method-assign]

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        return remember(super().__new__(cls), positional, named)

    def __init__(self, mode: Floats, scale: Floats, names: Labels, units: Labels) -> None:
        if all(getattr(type(self), name) is getattr(Disturbance, name) for name in _FORMS):
            raise TypeError(f"{type(self).__name__} must define next_actions or from_normal")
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

    @property
    def has_mode(self) -> bool:
        """Whether `mode` is an undisturbed action, and others have a size and a direction."""
        return self.has_density

    def next_actions(
        self, normals: Floats, previous: Floats | None, state: Any
    ) -> tuple[Floats, Any]:
        """One step of n episodes: the actions at `normals`, (n, size), and the next state.

        Args:
            previous: The actions of the step before, or None at the first.
            state: All else that the law remembers, such as older actions. None at the first step.
        """
        return _stepped(self, type(self).from_normal, normals, previous, state)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        """The actions at `normals`. `previous`, (..., size), is the action just before them."""
        return _unrolled(self, type(self).next_actions, normals, previous)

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

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        """How a solver should move in each channel, in episodes of this many steps."""
        return probed_coordinates(self, steps)

    def used_normals(self, steps: int) -> Array:
        """Whether each normal of an episode has any effect, (steps, size)."""
        return np.ones((steps, self.size), bool)

    def stand_in(self) -> "Disturbance":
        """A simpler law of the same actions and mode, for `auto` to move in. It scores nothing."""
        return self

    def levels(self) -> list[dict[float, str | None]]:
        """For each channel that takes a few values, those, with the name of each that has one."""
        return [{} for _ in range(self.size)]

    def logged(self) -> list[Logged | None]:
        """For each channel that was fitted to a log, what the log held."""
        return [None] * self.size

    def snapped(self, actions: Floats) -> Floats:
        """`actions`, with those that rounding has put just past a bound brought back."""
        if not (is_out := np.isinf(self.surprise(actions))).any():
            return actions
        nearest = self.from_normal(self.to_normal(actions))
        is_near = np.abs(nearest - actions) < _ROUNDING * self.scale
        return np.where(is_out[..., None] & is_near, nearest, actions)

    def parts(self) -> list["Disturbance"]:
        """The independent laws that make this one up, in the order of their channels."""
        return [self]

    def standardise(self, actions: Floats) -> Floats:
        """How many typical spreads each value lies from the undisturbed one."""
        return (actions - self.mode) / self.scale


def first_order(from_normal: Callable[..., Floats]) -> Callable[..., tuple[Floats, Any]]:
    """The `next_actions` of a law whose `from_normal` looks back no further than `previous`."""

    def next_actions(
        law: Disturbance, normals: Floats, previous: Floats | None, state: Any
    ) -> tuple[Floats, Any]:
        return from_normal(law, normals[:, None], previous)[:, 0], state

    return next_actions


class _SoFar(NamedTuple):
    """The state of a law that may look back any distance."""

    before: Floats | None  # the actions before the first of the normals
    normals: Floats
    last: Floats
    width: int  # the steps that the law gives for one: more, if it has a weight for each


def _stepped(
    law: Disturbance,
    from_normal: Callable[..., Floats],
    normals: Floats,
    previous: Floats | None,
    state: _SoFar | None,
) -> tuple[Floats, _SoFar]:
    # A policy may have taken other actions than the law gave. It then goes on from those.
    if state is None or not (previous is None or np.array_equal(previous, state.last)):
        before = None if previous is None else previous.copy()
        actions = from_normal(law, normals[:, None].copy(), before)
        return actions[:, 0], _SoFar(
            before, normals[:, None].copy(), actions[:, 0].copy(), actions.shape[1]
        )

    history, step = np.hstack([state.normals, normals[:, None]]), state.normals.shape[1]
    to_come = np.zeros((len(normals), max(state.width - step - 1, 0), law.size))
    actions = from_normal(law, np.hstack([history, to_come]), state.before)
    if not np.allclose(actions[:, step - 1], state.last, 1e-6, 1e-6 * law.scale):
        raise InputError(
            f"{type(law).__name__} cannot be run a step at a time, since its from_normal lets "
            "later normals change an action. Define next_actions, or use a solver without a policy"
        )
    return actions[:, step], state._replace(normals=history, last=actions[:, step].copy())


def _unrolled(
    law: Disturbance,
    next_actions: Callable[..., tuple[Floats, Any]],
    normals: Floats,
    previous: Floats | None = None,
) -> Floats:
    episodes = normals.reshape(-1, *normals.shape[-2:])
    actions, state = np.empty(episodes.shape), None
    last = None if previous is None else previous.reshape(len(episodes), law.size)
    for step in range(episodes.shape[1]):
        last, state = next_actions(law, episodes[:, step], last, state)
        actions[:, step] = last
        if previous is not None and state is not None:
            raise InputError(
                f"{type(law).__name__} has a state, so one action does not say how it goes on. "
                "Call next_actions, and pass the state along"
            )
    return actions.reshape(normals.shape)


def _labels(field: str, given: Labels, default: list[str]) -> tuple[str, ...]:
    if given is None:
        return tuple(default)
    labels = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(label, str) for label in labels):
        raise InputError(f"{field} must be text, not {given!r:.80}")
    if len(labels) != len(default):
        raise InputError(f"{field} has {len(labels)} values for {len(default)} channels")
    return tuple(map(str, labels))
