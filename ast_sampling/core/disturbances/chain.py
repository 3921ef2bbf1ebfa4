"""The probabilities of a Markov chain, as users give them."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import InputError
from ..validate import numbers, shares

MAX_STATES = 200
HOLD = 10  # the undisturbed value is the likeliest to last this many steps


def read_chain(
    transition: ArrayLike, start: ArrayLike | None, states: int
) -> tuple[Floats, Floats]:
    """The transitions, and the law of the first state, which by default is the stationary one."""
    if states > MAX_STATES:
        raise InputError(f"there are {states:,} values, and the limit is {MAX_STATES}")
    matrix = numbers("transition", transition)
    if matrix.shape != (states, states):
        raise InputError(
            f"transition must have a row and a column for each of {states} values, "
            f"but has shape {matrix.shape}"
        )
    matrix = np.array(
        [
            shares(f"row {number} of transition", row, states, allow_zero=True)
            for number, row in enumerate(matrix, 1)
        ]
    )
    if start is not None:
        return matrix, shares("start", start, states, allow_zero=True)
    return matrix, _stationary(matrix)


def _stationary(matrix: Floats) -> Floats:
    """By eliminating states (Grassmann, Taksar and Heyman 1985), which keeps rare ones exact."""
    reduced = matrix.copy()
    reaches = np.eye(len(matrix)) + matrix > 0
    for _ in range(len(matrix).bit_length()):
        reaches = reaches @ reaches
    if not reaches.all():
        raise InputError(
            "some values never lead back to others, so give start: the probability of each "
            "value at the first step"
        )
    for last in range(len(matrix) - 1, 0, -1):
        reduced[:last, last] /= reduced[last, :last].sum()
        reduced[:last, :last] += np.outer(reduced[:last, last], reduced[last, :last])
    weights = np.ones(len(matrix))
    for state in range(1, len(matrix)):
        weights[state] = weights[:state] @ reduced[:state, state]
    return weights / weights.sum()
