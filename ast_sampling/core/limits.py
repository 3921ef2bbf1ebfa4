"""The limit values of a problem: the exact ends of its ranges, their corners, and each category."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from .arrays import Bools, Floats
from .disturbances.base import Disturbance
from .disturbances.constant import Constant
from .disturbances.coordinate import FLAT_BOUND
from .disturbances.distribution import Distribution
from .disturbances.quantiles import LARGEST_NORMAL
from .space import Space

_AT_THE_BOUND = FLAT_BOUND - 1e-6
_UNDERFLOW = 1e-250  # of a law's spread: all that is left of it at an end of 0
_MOST_VALUES = 100_000  # of one law, to count as finitely many
_MOST_AT_A_CORNER = 32  # beside a continuous law, more values than this are a range with two ends
_PROBES = 64
_LAST_BITS = 4


class ClosedSpace(Space):
    """One whose ranges reach their exact ends at a solver's bounds, and not a millionth short.

    Only for a search: it gives the ends a probability of 3e-7, which would spoil an estimate.
    """

    @classmethod
    def of(cls, space: Space) -> Self:
        return cls(space.disturbance, space.initial, space.horizon)

    def initial_states(self, normals: Floats) -> Floats:
        if not self.initial_size:
            return super().initial_states(normals)
        return _with_ends(self.initial, normals[:, None], self.flat_parameters)[:, 0]

    def from_normal(self, normals: Floats) -> tuple[Floats, Floats]:
        initial, steps = self.split(normals)
        return self.initial_states(initial), _with_ends(self.disturbance, steps, self.flat_channels)


def _with_ends(law: Disturbance, normals: Floats, is_flat: Bools) -> Floats:
    """The values at (n, steps, size). An end that the law excludes is not taken."""
    values = law.from_normal(normals)
    if not is_flat.any():
        return values
    is_end = is_flat & (np.abs(normals) >= _AT_THE_BOUND)
    if len(rows := np.flatnonzero(is_end.any(axis=(1, 2)))):
        with np.errstate(all="ignore"):
            ends = law.from_normal(
                np.where(is_end, np.sign(normals) * LARGEST_NORMAL, normals)[rows]
            )
            ends = np.where(is_flat & (np.abs(ends) < _UNDERFLOW * law.scale), 0.0, ends)
            ends = _without_rounding(law, ends, values[rows])
            is_allowed = np.isfinite(ends.sum(axis=-1) + law.surprise(ends)).all(axis=1)
        values = values.copy()
        values[rows[is_allowed]] = ends[is_allowed]
    return values


def _without_rounding(law: Disturbance, ends: Floats, inside: Floats) -> Floats:
    """A law's arithmetic may give 0.9999999999999999 for an end of 1, or step just outside."""
    is_end, tidy = ends != inside, ends.copy()
    distinct, places = np.unique(ends[is_end], return_inverse=True)
    tidy[is_end] = np.array([float(f"{each:.13g}") for each in distinct])[places]
    is_near = np.abs(tidy - ends) <= _LAST_BITS * np.spacing(np.abs(ends))
    is_further = (tidy - ends) * (ends - inside) > 0
    ends = np.where(is_near & is_further, tidy, ends)
    parts = law.parts()
    for part, stop in zip(parts, itertools.accumulate(it.size for it in parts), strict=True):
        own, towards = (each[..., stop - part.size : stop] for each in (ends, inside))
        for _ in range(2 * _LAST_BITS):
            if not (is_out := ~np.isfinite(part.surprise(own))).any():
                break
            own[is_out] = np.nextafter(own[is_out], towards[is_out])
    return ends


class _Factor(NamedTuple):
    columns: slice
    normals: Floats  # a row for each of its limit values


class Limits:
    """The initial states at which every parameter that has limit values takes one of them.

    Attributes:
        is_finite: Whether the initial state can take no others.
        corners: How many there are.
        count: The same, with each end of each range by itself.
    """

    def __init__(self, space: Space) -> None:
        law, parts = space.initial, space.initial.parts()
        self._rest = law.to_normal(law.mode[None, None])[0, 0]
        self._factors: list[_Factor] = []
        self._ends: list[_Factor] = []
        varying = [
            (part, slice(stop - part.size, stop), _values_of(part))
            for part, stop in zip(parts, itertools.accumulate(it.size for it in parts), strict=True)
            if not isinstance(part, Constant)
        ]
        self.is_finite = bool(varying) and all(values is not None for *_, values in varying)
        for part, columns, values in varying:
            if values is not None and (self.is_finite or len(values) <= _MOST_AT_A_CORNER):
                self._factors.append(_Factor(columns, part.to_normal(values[:, None])[:, 0]))
                continue
            for column in range(columns.start, columns.stop):
                if space.flat_parameters[column]:
                    ends = np.array([[-FLAT_BOUND], [FLAT_BOUND]])
                    self._ends.append(_Factor(slice(column, column + 1), ends))
        self._factors += self._ends
        has_any = space.has_mode and (self.is_finite or space.flat_parameters.any())
        self.corners = math.prod(len(each.normals) for each in self._factors) if has_any else 0
        if len(self._factors) == 1 or not has_any:
            self._ends = []
        self.count = self.corners + 2 * len(self._ends)

    def points(self, rng: np.random.Generator) -> Iterator[tuple[Floats, bool]]:
        """The normals of each, once, and whether it is a corner. The first two hold every end."""
        corners = (self._point(self._factors, picks) for picks in self._picks(rng))
        yield from ((each, True) for each in itertools.islice(corners, 2))
        for factor, pick in itertools.product(self._ends, (0, 1)):
            yield self._point([factor], (pick,)), False
        yield from ((each, True) for each in corners)

    def _point(self, factors: list[_Factor], picks: tuple[int, ...]) -> Floats:
        point = self._rest.copy()
        for factor, pick in zip(factors, picks, strict=True):
            point[factor.columns] = factor.normals[pick]
        return point

    def _picks(self, rng: np.random.Generator) -> Iterator[tuple[int, ...]]:
        """Each value of each factor comes early. The rest are in random order, for a short list."""
        sizes = np.array([len(each.normals) for each in self._factors])
        seen: set[tuple[int, ...]] = set()
        diagonals = (step % sizes for step in (0, -1, *(1 + rng.permutation(sizes.max() - 1))))
        others = (
            row for _ in itertools.count() for row in rng.integers(sizes, size=(256, len(sizes)))
        )
        for row in itertools.chain(diagonals, others):
            if len(seen) == self.corners:
                return
            if (picks := tuple(row.tolist())) not in seen:
                seen.add(picks)
                yield picks


def _values_of(law: Disturbance) -> Floats | None:
    """All that it can give, (n, size), if they are finitely many."""
    levels = [sorted(each) for each in law.levels()]
    if isinstance(law, Distribution) and law.is_discrete:
        low, high = law.frozen.support()
        levels = [np.arange(low, high + 1.0).tolist() if high - low < _MOST_VALUES else []]
        if (table := getattr(getattr(law.frozen, "dist", None), "xk", None)) is not None:
            levels = [(table - table[0] + low).tolist()]
    if not 0 < math.prod(map(len, levels)) <= _MOST_VALUES:
        return None
    # A channel may have levels in one case of a law, and be continuous in another.
    drawn = law.from_normal(np.random.default_rng(0).standard_normal((_PROBES, 1, law.size)))
    if not all(np.isin(drawn[..., column], own).all() for column, own in enumerate(levels)):
        return None
    values = np.array(list(itertools.product(*levels)), float)
    with np.errstate(all="ignore"):
        return values[np.isfinite(law.surprise(values[:, None])[:, 0])]
