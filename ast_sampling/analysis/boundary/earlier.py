"""Which of another run's many episodes a map starts from."""

import numpy as np

from ...core.arrays import Floats, Ints
from .design import Design
from .parameters import Parameters

_MOST_TAKEN, _MOST_LOOKED_AT = 300, 20_000


def worth_taking(parameters: Parameters, design: Design, most: int = _MOST_TAKEN) -> Design:
    """Some of each outcome, far apart, since a search crowds its episodes together."""
    if len(design) <= most:
        return design
    kinds = design.failed + 2 * design.errored + 3 * design.ruled_out
    groups = sorted((np.flatnonzero(kinds == kind) for kind in np.unique(kinds)), key=len)
    taken: list[int] = []
    for place, rows in enumerate(groups):
        rows = rows[:: -(-len(rows) // _MOST_LOOKED_AT)]
        count = (most - len(taken)) // (len(groups) - place)
        taken += rows[_far_apart(parameters.inputs(design.values[rows]), count)].tolist()
    return design[np.sort(taken)]


def _far_apart(points: Floats, count: int) -> Ints:
    rows, gaps = [0], np.full(len(points), np.inf)
    while len(rows) < count:
        gaps = np.minimum(gaps, ((points - points[rows[-1]]) ** 2).sum(axis=1))
        if not gaps.max():
            break
        rows.append(int(gaps.argmax()))
    return np.array(rows)
