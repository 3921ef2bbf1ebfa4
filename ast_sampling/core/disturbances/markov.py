"""A discrete channel whose next value depends on its last, as dropouts come in bursts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import InputError
from .base import Disturbance, Labels, first_order
from .categorical import Categorical, Levels
from .chain import HOLD, read_chain
from .channels import is_law
from .from_rest import MeasuredFromRest
from .quantiles import normal_cells

_STAND_IN_ODDS = 0.1  # of each disturbed value


class Markov(MeasuredFromRest):
    """A Markov chain over `values`: numbers, names, or laws, which make it `Regimes`.

        dropouts = Markov(values=[0, 1], transition=[[0.99, 0.01], [0.2, 0.8]])

    Args:
        transition: Row i holds the probability of each value after value i.
        start: The probability of each value at the first step. By default the stationary law.
    """

    law_arguments = ("values",)

    def __new__(cls, *positional: Any, **named: Any) -> Any:
        values = positional[0] if positional else named.get("values")
        if isinstance(values, list | tuple) and any(map(is_law, values)):
            from .regimes import Regimes  # which loads Numba

            named.pop("values", None)
            return Regimes(values, *positional[1:], **named)
        return super().__new__(cls, *positional, **named)

    def __init__(
        self,
        values: Any,
        transition: ArrayLike,
        names: Labels = None,
        *,
        start: ArrayLike | None = None,
        units: Labels = None,
    ) -> None:
        self._levels = levels = Levels.of(values)
        self.values, self.categories, order = levels.values, levels.categories, levels.order
        matrix, first = read_chain(transition, start, len(order))
        self.transition, self.start = matrix[np.ix_(order, order)], first[order]
        rows = np.vstack([self.transition, self.start])  # the start is as one more state
        self._edges, self._centres = normal_cells(rows)
        with np.errstate(divide="ignore"):
            self._log_rows = np.log(rows)
        lasting = self._log_rows[-1] + HOLD * np.diag(self._log_rows)
        if np.isinf(lasting.max()):
            raise InputError(
                "no value can both come first and follow itself, so no episode is undisturbed"
            )
        super().__init__(self.values[[lasting.argmax()]], levels.spacing, names, units)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        states = np.empty(normals.shape, int)
        last = -1 if previous is None else self._levels.nearest(previous[..., 0])
        for step in range(normals.shape[-2]):
            last = states[..., step, 0] = (normals[..., step, :] > self._edges[last]).sum(axis=-1)
        return self.values[states]

    next_actions = first_order(from_normal)

    def _moves(self, actions: Floats) -> tuple[Ints, Ints]:
        """The state before each step, and the state at it."""
        states = self._levels.nearest(actions[..., 0])
        return np.insert(states, 0, -1, axis=-1)[..., :-1], states

    def to_normal(self, actions: Floats) -> Floats:
        return self._centres[self._moves(actions)][..., None]

    def log_likelihood(self, actions: Floats) -> Floats:
        moves = self._moves(actions)
        return np.where(self.values[moves[1]] == actions[..., 0], self._log_rows[moves], -np.inf)

    def levels(self) -> list[dict[float, str | None]]:
        return [self._levels.by_value()]

    def stand_in(self) -> Disturbance:
        """Independent steps: in a chain's own normals a burst starts easily and never ends."""
        return undisturbed_mostly(self.values, self.mode.item())

    def parameters(self) -> dict[str, Any]:
        values = self.categories or self.values
        return {
            "type": "markov",
            "values": values,
            "transition": self.transition,
            "start": self.start,
        }


def undisturbed_mostly(values: Floats, mode: float) -> Categorical:
    odds = np.where(values == mode, 1, _STAND_IN_ODDS)
    return Categorical(values, odds / odds.sum())
