"""A law that was learned from a log, with where it came from and what the log held."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Array, Floats
from ..errors import InputError
from ..validate import positive
from .base import Disturbance, Labels
from .channels import Channels
from .coordinate import Coordinate
from .logged import Logged

FORMAT = 1


class Fitted(Disturbance):
    """What `fit` gives, and what a law file holds.

    Args:
        names: The channels, in the simulator's order.
        laws: Independent laws, whose own names say which channels each gives.
        time_step: The seconds that a step stands for. A simulator with another is refused.
        source: The files, hours and trips that it was fitted to.
        logged: For each channel by name, the fields of its `Logged`.
    """

    law_arguments = ("laws",)

    def __init__(
        self,
        names: Sequence[str],
        laws: Sequence[Disturbance],
        *,
        units: Labels = None,
        time_step: float | None = None,
        source: Mapping[str, Any] | None = None,
        logged: Mapping[str, Mapping[str, Any]] | None = None,
        format: int = FORMAT,
    ) -> None:
        if format != FORMAT:
            raise InputError(f"this law has format {format!r}; upgrade ast-sampling to read it")
        if not isinstance(laws, list | tuple):
            raise InputError("laws must be a list of laws")
        self._law = Channels({str(number): law for number, law in enumerate(laws)})
        self.laws = list(self._law.laws.values())
        own = [name for law in self.laws for name in law.names]
        if not isinstance(names, list | tuple) or sorted(own) != sorted(map(str, names)):
            raise InputError(f"names must list the channels of the laws: {', '.join(own)}")
        self._outwards = np.array([own.index(name) for name in names])
        self._inwards = np.argsort(self._outwards)
        self.time_step = None if time_step is None else positive("time_step", time_step)
        self.has_peak = self._law.has_peak
        try:
            self.source = dict(source or {})
            hours = self.source.get("hours")
            self._logged = [
                Logged(name, self.time_step, hours, **(logged or {}).get(name, {}))
                for name in names
            ]
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"source or logged is not as fit wrote it: {error}") from None
        law, order = self._law, self._outwards
        super().__init__(law.mode[order], law.scale[order], names, units)

    def _inner(self, values: Floats | None) -> Any:
        return None if values is None else values[..., self._inwards]

    def _reordered(self, channels: list[Any]) -> list[Any]:
        return [channels[place] for place in self._outwards]

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        actions = self._law.from_normal(self._inner(normals), self._inner(previous))
        return actions.take(self._outwards, axis=-1)

    def next_actions(
        self, normals: Floats, previous: Floats | None, state: Any
    ) -> tuple[Floats, Any]:
        actions, state = self._law.next_actions(self._inner(normals), self._inner(previous), state)
        return actions.take(self._outwards, axis=-1), state

    def to_normal(self, actions: Floats) -> Floats:
        return self._law.to_normal(self._inner(actions)).take(self._outwards, axis=-1)

    def surprise(self, actions: Floats) -> Floats:
        return self._law.surprise(self._inner(actions))

    def log_likelihood(self, actions: Floats) -> Floats:
        return self._law.log_likelihood(self._inner(actions))

    def log_peaks(self, steps: int) -> Floats:
        return self._law.log_peaks(steps)

    def used_normals(self, steps: int) -> Array:
        return self._law.used_normals(steps)[:, self._outwards]

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        return self._reordered(self._law.search_coordinates(steps))

    def stand_in(self) -> Disturbance:
        if (simpler := self._law.stand_in()) is self._law:
            return self
        return Fitted([simpler.names[place] for place in self._outwards], [simpler])

    def levels(self) -> list[dict[float, str | None]]:
        return self._reordered(self._law.levels())

    def logged(self) -> list[Logged | None]:
        return [*self._logged]

    def parts(self) -> list[Disturbance]:
        return self._law.parts()

    def parameters(self) -> dict[str, Any]:
        laws = {" and ".join(law.names): law.parameters() for law in self.laws}
        return {"type": "fitted", "time_step": self.time_step, "of": laws}
