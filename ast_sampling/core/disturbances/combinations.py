"""Discrete channels that change together, as two sensors drop out in the same fog."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array, Floats
from ..errors import InputError
from .base import Disturbance, Labels
from .categorical import Levels, alphabetical
from .channels import Channels, as_disturbance
from .coordinate import FLAT_BOUND, Coordinate
from .markov import undisturbed_mostly


class Combinations(Disturbance):
    """`law` picks one of `rows` at each step, by its place from 0. A row has a value a channel.

        both = Combinations(Categorical([0, 1, 2], [0.9, 0.06, 0.04]), [[0, 0], [1, 0], [1, 1]])

    A channel of names gives the simulator each one's place in alphabetical order.
    """

    law_arguments = ("law",)

    def __init__(
        self, law: Any, rows: Sequence[Sequence[Any]], names: Labels = None, *, units: Labels = None
    ) -> None:
        self.law = law = as_disturbance(law, "law")
        try:
            columns = [(each, alphabetical(each)) for each in zip(*rows, strict=True)]
        except (TypeError, ValueError):
            raise InputError("rows must be lists of one length, with like in each place") from None
        self._levels = [Levels.of(values) for _, values in columns]
        self.rows = np.column_stack(
            [
                own.values[list(map(values.index, given))]
                for own, (given, values) in zip(self._levels, columns, strict=True)
            ]
        )
        if len(np.unique(self.rows, axis=0)) < len(rows):
            raise InputError("rows must differ")
        if [list(each) for each in law.levels()] != [list(range(len(rows)))]:
            raise InputError(f"law must be one channel with the values 0 to {len(rows) - 1}")
        self.has_peak = law.has_peak
        scale = np.concatenate([each.spacing for each in self._levels])
        super().__init__(self._rows_at(law.mode), scale, names, units)

    def _rows_at(self, places: Floats) -> Floats:
        return self.rows[places[..., 0].astype(int)]

    def _places(self, actions: Any) -> Any:
        """Of the nearest rows."""
        if actions is None:
            return None
        gaps = [(((actions - row) / self.scale) ** 2).sum(axis=-1) for row in self.rows]
        return np.argmin(gaps, axis=0)[..., None].astype(float)

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        return self._rows_at(self.law.from_normal(normals[..., :1], self._places(previous)))

    def next_actions(
        self, normals: Floats, previous: Floats | None, state: Any
    ) -> tuple[Floats, Any]:
        places, state = self.law.next_actions(normals[:, :1], self._places(previous), state)
        return self._rows_at(places), state

    def to_normal(self, actions: Floats) -> Floats:
        normals = np.zeros(actions.shape)
        normals[..., :1] = self.law.to_normal(self._places(actions))
        return normals

    def _places_or_none(self, actions: Floats) -> Floats:
        """-1, which `law` cannot give, for actions that are no row."""
        places = self._places(actions)
        return np.where((self._rows_at(places) == actions).all(axis=-1)[..., None], places, -1.0)

    def surprise(self, actions: Floats) -> Floats:
        return self.law.surprise(self._places_or_none(actions))

    def log_likelihood(self, actions: Floats) -> Floats:
        return self.law.log_likelihood(self._places_or_none(actions))

    def log_peaks(self, steps: int) -> Floats:
        return self.law.log_peaks(steps)

    def used_normals(self, steps: int) -> Array:
        return np.pad(self.law.used_normals(steps), ((0, 0), (0, self.size - 1)))

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        unused = [Coordinate(-FLAT_BOUND, FLAT_BOUND)] * (self.size - 1)
        return self.law.search_coordinates(steps) + unused

    def stand_in(self) -> Disturbance:
        laws = [
            undisturbed_mostly(each.values, rest)
            for each, rest in zip(self._levels, self.mode, strict=True)
        ]
        return Channels(dict(zip(self.names, laws, strict=True)))

    def levels(self) -> list[dict[float, str | None]]:
        return [each.by_value() for each in self._levels]

    def parameters(self) -> dict[str, Any]:
        values = {"type": "combinations", "law": self.law.parameters(), "rows": self.rows}
        return values | {"categories": [each.categories for each in self._levels]}
