"""The inputs of an episode, and the standard-normal coordinates that solvers search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Bools, Floats
from .disturbances.base import Disturbance
from .disturbances.constant import Constant
from .disturbances.coordinate import Coordinate
from .disturbances.logged import is_same_step
from .errors import InputError
from .ranges import flat_channels


@dataclass(frozen=True)
class Space:
    """A problem without its simulator and reward.

    A point in it is a flat vector of `size` standard normals: first the initial state's, if that
    is searched, and then each step's.
    """

    disturbance: Disturbance
    initial: Disturbance
    horizon: int

    @property
    def channels(self) -> int:
        return self.disturbance.size

    @property
    def has_mode(self) -> bool:
        """Whether there is an undisturbed episode, and others lie some way from it."""
        return self.disturbance.has_mode

    @property
    def has_seeds(self) -> bool:
        """Whether only a solver that `accepts_seeds` can search it. Release 0.1 has this name."""
        return not self.has_mode

    @property
    def has_disturbance(self) -> bool:
        """Whether any channel varies. If none does, only the initial state is searched."""
        return _varies(self.disturbance)

    @property
    def has_parameters(self) -> bool:
        """Whether any of the initial state varies."""
        return _varies(self.initial)

    @cached_property
    def flat_parameters(self) -> Bools:
        """Whether each value of the initial state is a range, in which none is more surprising."""
        return flat_channels(self.initial, 1)

    @cached_property
    def flat_channels(self) -> Bools:
        """The same of each channel."""
        return flat_channels(self.disturbance, self.horizon)

    @property
    def has_ranges(self) -> bool:
        return bool(self.flat_parameters.any() or self.flat_channels.any())

    @property
    def initial_size(self) -> int:
        """How many coordinates the initial state takes."""
        return 0 if isinstance(self.initial, Constant) else self.initial.size

    @property
    def size(self) -> int:
        return self.initial_size + self.horizon * self.channels

    def coordinates(self) -> list[tuple[slice, Coordinate]]:
        """Each channel's places in a point, with how its law says to move in them."""
        first = self.initial_size
        initial = self.initial.search_coordinates(1) if first else []
        steps = self.disturbance.search_coordinates(self.horizon)
        return [(slice(i, i + 1), each) for i, each in enumerate(initial)] + [
            (slice(first + i, None, self.channels), each) for i, each in enumerate(steps)
        ]

    def split(self, normals: Floats) -> tuple[Floats, Floats]:
        """(n, size) as (n, initial_size) and (n, horizon, channels)."""
        steps = normals[:, self.initial_size :].reshape(len(normals), self.horizon, self.channels)
        return normals[:, : self.initial_size], steps

    def initial_states(self, normals: Floats) -> Floats:
        """(n, initial_size) as (n, state), in the simulator's units."""
        if not self.initial_size:
            return self.initial.mode[None].repeat(len(normals), axis=0)
        return self.initial.from_normal(normals[:, None])[:, 0]

    def from_normal(self, normals: Floats) -> tuple[Floats, Floats]:
        """The initial states and actions at `normals`, (n, size)."""
        initial, steps = self.split(normals)
        return self.initial_states(initial), self.disturbance.from_normal(steps)

    def to_normal(self, initial_states: Floats, actions: Floats) -> Floats:
        """The points, (n, size), that give these inputs."""
        initial = self.initial.to_normal(initial_states[:, None])[:, 0, : self.initial_size]
        steps = self.disturbance.to_normal(actions)
        return np.hstack([initial, steps.reshape(len(steps), steps.shape[1] * self.channels)])

    def undisturbed(self) -> tuple[Floats, Floats]:
        """The initial state and actions of the undisturbed episode, as a batch of one."""
        return self.initial.mode[None].copy(), np.tile(self.disturbance.mode, (1, self.horizon, 1))

    def pad(self, actions: Floats) -> Floats:
        """`actions`, (steps, channels), cut to the horizon or filled with undisturbed ones."""
        padded = np.tile(self.disturbance.mode, (self.horizon, 1))
        padded[: len(actions)] = actions[: self.horizon]
        return padded

    def measure(self, initial_states: Floats, actions: Floats) -> tuple[Floats, Floats]:
        """Each step's surprise and squared norm, (n, horizon), with the initial state's first."""
        surprises, norms = self.disturbance.measure(actions)
        if self.initial_size:
            initial_surprises, initial_norms = self.initial.measure(initial_states[:, None])
            surprises[:, :1] += initial_surprises
            norms[:, :1] += initial_norms
        return surprises, norms

    def log_likelihoods(self, initial_states: Floats, actions: Floats, surprises: Floats) -> Floats:
        """Each step's, (n, steps), given the `surprises` that `measure` gave."""
        if self.disturbance.has_peak and self.initial.has_peak:
            return self.log_peaks[: actions.shape[1]] - surprises
        logs = self.disturbance.log_likelihood(actions)
        logs[:, :1] += self.initial.log_likelihood(initial_states[:, None])
        return logs

    def refuse_another_time_step(self, time_step: float | None) -> None:
        """A law that was fitted at one time step is wrong at another."""
        law = self.disturbance
        for name, logged in zip(law.names, law.logged(), strict=True):
            if logged and not is_same_step(own := logged.time_step, time_step):
                raise InputError(
                    f"the law of {name} was fitted at a time step of {own:g} s, and the "
                    f"simulator's is {time_step:g} s. Fit it again with --time-step {time_step:g}"
                )

    def stand_in(self) -> "Space":
        """With the laws' stand-ins. Itself, if they have none."""
        laws = self.disturbance.stand_in(), self.initial.stand_in()
        is_same = laws[0] is self.disturbance and laws[1] is self.initial
        return self if is_same else Space(*laws, self.horizon)

    @cached_property
    def log_peaks(self) -> Floats:
        """What each step's log-likelihood would be with no surprise."""
        peaks = self.disturbance.log_peaks(self.horizon)
        peaks[:1] += self.initial.log_peaks(1)
        return peaks


def _varies(law: Disturbance) -> bool:
    return not all(isinstance(part, Constant) for part in law.parts())
