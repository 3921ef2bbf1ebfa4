"""How often a failure recurs in a noisy simulator, as its disturbance is scaled up.

The likeliest failures that a search meets are lucky ones, just short of the boundary. A little
further out they recur. Replays are too few to count at each scale, so they weigh a family of
S-shaped curves, as in the adaptive staircase QUEST (Watson and Pelli 1983).
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtr

from ..core.arrays import Floats

# The logarithms of the scales. The first rung is the failure as it was found.
RUNGS = np.append(0.0, np.geomspace(0.001, 0.7, 36))
SURE = 0.93  # the chance of recurring half the time that verifies. Three in three reach it

_WIDTHS = np.geomspace(1e-4, 0.3, 12)
_MIDPOINTS = np.concatenate([-RUNGS[:0:-3], RUNGS])
# value: its prior weight. A ceiling is the most that it ever recurs, and a fluke's is next to 0.
_CEILINGS = {0.99: 0.8, 0.75: 0.06, 0.35: 0.04, 0.02: 0.1}
# The rung beyond which a larger disturbance overshoots, and fails no more.
_ENDS = {np.inf: 0.88, 0.2: 0.04, 0.04: 0.04, 0.0005: 0.04}
_FLOOR = 0.01
_OFTEN = 0.55  # a little over half, so that a later count agrees


def chance_of_half(replays: int, recurrences: int) -> float:
    """That a failure recurs at least half the time, if any rate was as likely as another."""
    return float(betainc(replays - recurrences + 1, recurrences + 1, 0.5))


class _Curves(NamedTuple):
    """A row for each curve. `rates` and `is_often` have a column for each rung."""

    rates: Floats
    is_often: Floats
    widths: Floats
    weights: Floats


@cache
def _curves() -> _Curves:
    axes = _WIDTHS, _MIDPOINTS, [*_CEILINGS], [*_ENDS]
    width, midpoint, ceiling, end = (each.reshape(-1, 1) for each in np.meshgrid(*axes))
    rates = _FLOOR + (ceiling - _FLOOR) * ndtr((RUNGS - midpoint) / width) * (end > RUNGS)
    # Luck carries a failure about a width short of the midpoint, and now and then much further.
    luck = 1 / (1 + ((_MIDPOINTS[:, None] / _WIDTHS - 1) / 1.5) ** 2)
    luck *= np.gradient(_MIDPOINTS)[:, None]
    weights = np.einsum(
        "mw,c,e->mwce", luck / luck.sum(axis=0), [*_CEILINGS.values()], [*_ENDS.values()]
    )
    return _Curves(rates, 1.0 * (rates >= _OFTEN), width.ravel(), weights.ravel())


class Ladder:
    """What the replays of one failure, at any rungs, say of every rung.

    Args:
        width: A guess at the change of scale that is worth one deviation of the noise, or 0.

    Attributes:
        chances: For each rung, the chance that it recurs more than half the time.
    """

    def __init__(self, width: float) -> None:
        curves = _curves()
        self._weights = curves.weights
        if width:
            offsets = np.log(curves.widths / np.clip(width, _WIDTHS[0], _WIDTHS[-1]))
            self._weights = self._weights * (0.02 + np.exp(-(offsets**2) / 2))
        self.note(0, 0, 0)

    def note(self, rung: int, replays: int, recurrences: int) -> None:
        rates = _curves().rates
        fits = recurrences * np.log(rates[:, rung])
        fits += (replays - recurrences) * np.log1p(-rates[:, rung])
        weights = self._weights * np.exp(fits - fits.max())
        self._weights = weights / weights.sum()
        self.chances: Floats = self._weights @ _curves().is_often
