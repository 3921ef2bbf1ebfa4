"""The shapes in which a speed or an offset goes from one value to another."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..document import Element


class Shape(NamedTuple):
    """A curve from (0, 0) to (1, 1), with the peaks of its first and second derivatives."""

    curve: Callable[[float], float]
    slope: float
    bend: float

    def between(self, start: float, target: float, done: float, span: float) -> float:
        """The value when `done` of the `span` has passed."""
        return target if done >= span - 1e-9 else start + (target - start) * self.curve(done / span)


SHAPES = {
    "step": Shape(lambda share: 1.0, 0.0, 0.0),
    # A line's corners meet no limit on acceleration. As in esmini, it takes as long as a cubic.
    "linear": Shape(lambda share: share, 1.0, 6.0),
    "cubic": Shape(lambda share: share * share * (3 - 2 * share), 1.5, 6.0),
    "sinusoidal": Shape(
        lambda share: (1 - math.cos(math.pi * share)) / 2, math.pi / 2, math.pi**2 / 2
    ),
}


class Dynamics:
    """A shape, and the time, distance or peak rate that a change takes."""

    def __init__(self, element: Element) -> None:
        element.only("dynamicsShape dynamicsDimension value followingMode")
        element.choice("followingMode", ("position",), "position")
        self.shape = SHAPES[element.choice("dynamicsShape", SHAPES)]
        self.dimension = element.choice("dynamicsDimension", ("time", "distance", "rate"))
        # Files give the rate of braking with either sign.
        is_rate = self.dimension == "rate"
        self.value = abs(element.number("value")) if is_rate else element.amount("value")

    def span(self, change: float) -> float:
        """The seconds that a change takes, or the metres if the dimension is distance."""
        if not self.shape.slope:
            return 0.0
        return self.at_rate(change, self.value) if self.dimension == "rate" else self.value

    def at_rate(self, change: float, rate: float) -> float:
        """The seconds that a change takes if its rate peaks at `rate`."""
        if abs(change) < 1e-6:
            return 0.0
        return self.shape.slope * abs(change) / rate if rate else math.inf
