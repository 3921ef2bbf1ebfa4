"""Between standard normals and probabilities, for laws that map by quantile."""

import numpy as np

from ..arrays import Floats

# Beyond this, a tail's probability underflows and its quantile is infinite.
LARGEST_NORMAL = 37.0
# A bound has no finite normal. Past this one, a double cannot tell a value from its bound.
NORMAL_AT_A_BOUND = 8.3


def tail_probability(normals: Floats) -> Floats:
    """The probability beyond each value, on its own side of the median."""
    from scipy.special import ndtr  # slow to import, and Gaussian problems never need it

    return ndtr(-np.minimum(np.abs(normals), LARGEST_NORMAL))


def normal_between(below: Floats, above: Floats) -> Floats:
    """The normal with these probabilities on either side, from the more exact of the two."""
    from scipy.special import ndtri

    tail = np.minimum(below, above)
    size = np.where(tail > 0, -ndtri(tail), NORMAL_AT_A_BOUND)
    return np.where(below < above, -size, size)


def normal_cells(masses: Floats) -> tuple[Floats, Floats]:
    """The normals that divide outcomes of these probabilities, (..., n), and one inside each."""
    up_to, down_to = np.cumsum(masses, axis=-1), np.cumsum(masses[..., ::-1], axis=-1)[..., ::-1]
    below, above = up_to[..., :-1], down_to[..., 1:]
    edges = np.select([below == 0, above == 0], [-np.inf, np.inf], normal_between(below, above))
    return edges, normal_between(up_to - masses / 2, down_to - masses / 2)
