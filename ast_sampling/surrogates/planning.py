"""Finds the likeliest failure of a linearised model (Hasofer and Lind 1974), through any logic."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Floats

_MOST_PLANES = 12
_FAR = 1e6


def nearest(normals: Floats, offsets: Floats, centre: Floats, low: Floats, high: Floats) -> Floats:
    """The point nearest to `centre`, within bounds, at which `normals @ point >= offsets`."""
    from scipy.optimize import nnls  # slow to import, and the first episodes need not wait

    point, is_free = centre.copy(), np.ones(len(centre), bool)
    for _ in range(8):
        point[is_free] = centre[is_free]
        free, rest = normals[:, is_free], offsets - normals @ point
        # The dual problem. Its ridge gives a compromise between planes that contradict.
        factor = np.linalg.cholesky(free @ free.T + 1e-6 * np.eye(len(normals)))
        if not np.isfinite(wanted := np.linalg.solve(factor, rest)).all():
            break  # a distance near the largest float, which stands for "far"
        weights = nnls(factor.T, wanted, maxiter=1000)[0]
        point[is_free] += weights @ free
        clipped = np.clip(point, low, high)
        if not (is_outside := clipped != point).any():
            break
        point, is_free = clipped, is_free & ~is_outside
    return point


@dataclass(frozen=True, eq=False)
class Linearisation:
    """A way to fail, around one plan.

    Attributes:
        conditions, slopes: (rows, conditions), and their slopes along the plan.
        join: Gives the one that decides.
    """

    plan: Floats
    conditions: Floats
    slopes: Floats
    join: Callable[[Floats], float]

    @cached_property
    def _steepness(self) -> Floats:
        steepness = np.sqrt(np.einsum("...i,...i", self.slopes, self.slopes))
        return np.maximum(steepness, 1e-9 * (steepness.max() + np.abs(self.conditions)) + 1e-300)

    def gaps(self, plan: Floats) -> Floats:
        """How far `plan` is from meeting each condition, whatever that one's unit."""
        gaps = (self.conditions + self.slopes @ (plan - self.plan)) / self._steepness
        return gaps.clip(-_FAR, _FAR)

    @property
    def gap(self) -> float:
        """How far its own plan is from failing."""
        return self.join(self.gaps(self.plan))

    def failures(
        self, low: Floats, high: Floats, depth: float, centre: Floats | None = None
    ) -> Iterator[tuple[float, Floats]]:
        """Plans that lie `depth` inside the failing region, each by another condition or time.

        Each comes with its cost: its length, and more if it does not get there.
        """
        origin = np.zeros_like(self.plan) if centre is None else centre
        gaps = self.gaps(np.zeros_like(origin)) + depth
        # A condition that the bounds all but forbid is dearer than its gap says.
        reach = np.maximum(-self.slopes * low, -self.slopes * high).sum(axis=2) / self._steepness
        burden = 1 / np.maximum(1 - (gaps.clip(0) / (reach + 1e-12)) ** 4, 0.05) ** 0.5
        is_open, rows = np.ones(gaps.shape, bool), len(gaps)
        while True:
            plan, chosen = origin, list[tuple[int, int]]()
            for _ in range(_MOST_PLANES):
                left = np.where(is_open, (self.gaps(plan) + depth) * burden, _FAR)
                shortfall = self.join(left)
                if shortfall < 1e-3 or shortfall >= _FAR:
                    break
                row, condition = divmod(int(np.abs(left - shortfall).argmin()), left.shape[1])
                if (row, condition) in chosen:
                    break
                chosen.append((row, condition))
                at = tuple(np.transpose(chosen))
                normals = -self.slopes[at] / self._steepness[at][:, None]
                plan = nearest(normals, gaps[at], origin, low, high)
            if not chosen:
                return
            yield float(np.linalg.norm(plan - origin) + 3 * np.clip(shortfall, 0, _FAR)), plan
            row, condition = chosen[0]
            is_open[max(row - rows // 8, 0) : row + rows // 8 + 1, condition] = False
