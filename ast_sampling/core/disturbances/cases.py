"""A category, and further values whose law depends on it, as a lorry is slower than a car."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from .base import Labels, first_order
from .categorical import Categorical
from .channels import as_disturbance
from .coordinate import is_alike_at_every_step
from .from_rest import MeasuredFromRest


class Cases(MeasuredFromRest):
    """The first channel follows `category`, and the others the law for its value.

    vehicle = Cases(Categorical(["car", "truck"]), [Gaussian(3, mean=30), Gaussian(1, mean=22)])
    """

    law_arguments = ("category", "laws")

    def __init__(
        self,
        category: Categorical,
        laws: Sequence[Any],
        names: Labels = None,
        *,
        units: Labels = None,
    ) -> None:
        if not isinstance(category, Categorical):
            raise InputError(f"category must be a Categorical, not {category!r:.80}")
        if not isinstance(laws, list | tuple) or len(laws) != len(category.values):
            raise InputError(f"laws must be a list of {len(category.values)}, one for each value")
        self.category = category
        self.laws = [as_disturbance(laws[place], "laws") for place in category.order]
        first = self.laws[0]
        for law in self.laws:
            if law.size != first.size or not (law.has_mode and is_alike_at_every_step(law, 3)):
                raise InputError("laws must have the same channels, and independent steps")
        peaks = np.log(category.probabilities) + [law.log_peaks(1)[0] for law in self.laws]
        is_named = category.is_named and first.is_named
        super().__init__(
            np.append(category.values[peaks.argmax()], self.laws[peaks.argmax()].mode),
            np.append(category.scale, category.probabilities @ [law.scale for law in self.laws]),
            (*category.names, *first.names) if names is None and is_named else names,
            (*category.units, *first.units) if units is None else units,
        )

    def _by_case(self, method: str, categories: Floats, given: Floats, into: Floats) -> Floats:
        nearest = self.category.from_normal(self.category.to_normal(categories))[..., 0]
        for value, law in zip(self.category.values, self.laws, strict=True):
            if (is_own := nearest == value).any():
                into[is_own] = getattr(law, method)(given[is_own][:, None, 1:])[:, 0]
        return into

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        first = self.category.from_normal(normals[..., :1])
        others = self._by_case("from_normal", first, normals, np.empty(normals[..., 1:].shape))
        return np.concatenate([first, others], axis=-1)

    next_actions = first_order(from_normal)

    def to_normal(self, actions: Floats) -> Floats:
        first = actions[..., :1]
        others = self._by_case("to_normal", first, actions, np.empty(actions[..., 1:].shape))
        return np.concatenate([self.category.to_normal(first), others], axis=-1)

    def log_likelihood(self, actions: Floats) -> Floats:
        first = actions[..., :1]
        others = self._by_case("log_likelihood", first, actions, np.empty(actions.shape[:-1]))
        return self.category.log_likelihood(first) + others

    def levels(self) -> list[dict[float, str | None]]:
        by_channel = zip(*(law.levels() for law in self.laws), strict=True)
        merged = [{key: name for each in own for key, name in each.items()} for own in by_channel]
        return self.category.levels() + merged

    def parameters(self) -> dict[str, Any]:
        cases = {f"case {i}": law.parameters() for i, law in enumerate(self.laws, 1)}
        return {"type": "cases", "category": self.category.parameters(), **cases}
