"""An input given by control points, as falsification benchmarks state theirs."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from ..arrays import Array, Floats
from ..choices import one_of
from ..errors import InputError
from ..validate import MAX_HORIZON, whole_number
from .base import Disturbance, Labels
from .channels import Channels, as_disturbance
from .coordinate import Coordinate
from .curves import Between, charged_at, drawn_at, points_of, values_at
from .logged import Logged

_OFF_THE_CURVE = 1e-6  # of a usual spread


class Held(Disturbance):
    """Draws a control point from `law` at steps 0, `every`, 2 `every`, ... and joins them.

        throttle = Held(Uniform(0, 100), every=50, between="pchip")

    Its likelihood is that of the control points. Each counts from the step that heads for it.

    Args:
        between: "constant", "linear", or "pchip", a smooth curve that never overshoots.
    """

    law_arguments = ("law",)

    def __init__(
        self,
        law: Any,
        every: int,
        between: Between = "constant",
        names: Labels = None,
        *,
        units: Labels = None,
    ) -> None:
        self.law = law = as_disturbance(law, "law")
        one_of("between", between, get_args(Between))
        self.between = between
        self.every = whole_number("every", every, 1, MAX_HORIZON)
        if not law.has_mode:
            raise InputError("seeds cannot be held")
        if between != "constant" and any(law.levels()):
            raise InputError('a discrete law has no values in between; use between="constant"')
        if between == "pchip" and self.every < 3:
            raise InputError('every must be at least 3 for "pchip"')
        self.has_peak = law.has_peak
        names = law.names if names is None and law.is_named else names
        super().__init__(law.mode, law.scale, names, law.units if units is None else units)

    def _curve(self, points: Floats, steps: Array) -> Floats:
        return values_at(self.between, self.every, points.mT, steps).mT

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        if previous is not None:
            return super().from_normal(normals, previous)  # which explains why it cannot
        steps = normals.shape[-2]
        points = self.law.from_normal(normals[..., drawn_at(self.between, self.every, steps), :])
        return np.ascontiguousarray(self._curve(points, np.arange(steps)))

    def next_actions(
        self, normals: Floats, previous: Floats | None, state: Any
    ) -> tuple[Floats, Any]:
        step, points, inner = state or (0, np.empty((len(normals), 0, self.size)), None)
        if drawn_at(self.between, self.every, step + 1)[-1] == step:
            point, inner = self.law.next_actions(normals, points[:, -1] if step else None, inner)
            points = np.hstack([points, point[:, None]])
        return self._curve(points, np.array([step]))[:, 0], (step + 1, points, inner)

    def _points(self, actions: Floats) -> Floats:
        return points_of(self.between, self.every, actions.mT, self.mode).mT

    def to_normal(self, actions: Floats) -> Floats:
        normals, steps = np.zeros(actions.shape), actions.shape[-2]
        drawn = drawn_at(self.between, self.every, steps)
        normals[..., drawn, :] = self.law.to_normal(self._points(actions))
        return normals

    def _by_step(
        self, actions: Floats, of_points: Callable[[Floats], Floats], off: float
    ) -> Floats:
        steps, points = actions.shape[-2], self._points(actions)
        charged, values = charged_at(self.between, self.every, steps), np.zeros(actions.shape[:-1])
        values[..., charged] = of_points(self.law.snapped(points[..., : len(charged), :]))
        gaps = np.abs(self._curve(points, np.arange(steps)) - actions)
        is_off = gaps > _OFF_THE_CURVE * (self.scale + np.abs(actions - self.mode))
        return np.where(is_off.any(axis=-1), off, values)

    def surprise(self, actions: Floats) -> Floats:
        return self._by_step(actions, self.law.surprise, np.inf)

    def log_likelihood(self, actions: Floats) -> Floats:
        return self._by_step(actions, self.law.log_likelihood, -np.inf)

    def log_peaks(self, steps: int) -> Floats:
        charged, peaks = charged_at(self.between, self.every, steps), np.zeros(steps)
        peaks[charged] = self.law.log_peaks(len(charged))
        return peaks

    def used_normals(self, steps: int) -> Array:
        drawn, is_used = (
            drawn_at(self.between, self.every, steps),
            np.zeros((steps, self.size), bool),
        )
        is_used[drawn] = self.law.used_normals(len(drawn))
        return is_used

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        return self.law.search_coordinates(len(drawn_at(self.between, self.every, steps)))

    def stand_in(self) -> Disturbance:
        simpler = self.law.stand_in()
        return self if simpler is self.law else Held(simpler, self.every, self.between)

    def levels(self) -> list[dict[float, str | None]]:
        return self.law.levels()

    def logged(self) -> list[Logged | None]:
        """A step of the law is no longer one of the simulator, so only single values compare."""
        return [
            it and Logged(it.name, lowest=it.lowest[:1], highest=it.highest[:1], misses=it.misses)
            for it in self.law.logged()
        ]

    def parts(self) -> list[Disturbance]:
        if not isinstance(self.law, Channels):
            return [self]
        return [Held(part, self.every, self.between) for part in self.law.parts()]

    def parameters(self) -> dict[str, Any]:
        values = {"every": self.every, "between": self.between, "law": self.law.parameters()}
        return {"type": "held", **values}
