"""A CMA-ES over a few knots in time for each channel, on the `cma` package (Hansen 2016)."""

import warnings
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.space import Space

_LARGEST_FULL_COVARIANCE = 200


class Knots:
    """Disturbances that run straight from one knot to the next.

    Attributes:
        size: How many values a proposal has: the initial state's, and then each knot's.
    """

    def __init__(self, space: Space, count: int) -> None:
        places = np.linspace(0, space.horizon - 1, min(count, space.horizon))
        steps = np.arange(space.horizon)
        self._hats = np.array([np.interp(steps, places, unit) for unit in np.eye(len(places))]).T
        self._space, self.size = space, space.initial_size + len(places) * space.channels

    @property
    def usual_population(self) -> int:
        return 4 + int(3 * np.log(max(self.size, 2)))

    def points(self, proposals: Any) -> Floats:
        """(n, size) as (n, space.size)."""
        proposals, first = np.array(proposals), self._space.initial_size
        shape = len(proposals), self._hats.shape[1], self._space.channels
        knots = proposals[:, first : self.size].reshape(shape)
        return np.hstack([proposals[:, :first], (self._hats @ knots).reshape(len(proposals), -1)])

    def strategy(
        self, sigma: float, population: int, generations: int, rng: np.random.Generator
    ) -> Any:
        """One that starts at 0, and is to be told ranks."""
        with warnings.catch_warnings(action="ignore"):  # that it cannot plot
            import cma

        size = max(self.size, 2)  # it does not work in one dimension
        settings = {
            "popsize": population,
            "maxiter": generations,
            "CMA_diagonal": size > _LARGEST_FULL_COVARIANCE,
            "tolx": 1e-3,
            "randn": lambda *shape: rng.standard_normal(shape),
            "seed": np.nan,
            "verbose": -9,
            "signals_filename": "",
            # Ranks never converge or stall, so these tests of the values mean nothing.
            **dict.fromkeys(("tolfun", "tolfunhist", "tolfunrel", "tolstagnation"), 0),
        }
        return cma.CMAEvolutionStrategy(np.zeros(size), sigma, settings)
