"""Independent laws, given that their values keep a scenario's constraints.

A table of cells says where allowed values are. Each parameter in turn is drawn from it, given those
before, so that neighbouring normals give neighbouring values. The few draws that fall on the wrong
side within a cell are made again, which keeps the law exact.
"""

import hashlib
import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from ast_sampling import Channels, Coordinate, Disturbance, InputError

from .distributions import Floats, every_combination

MOST_POINTS = 100_000
_POINTS, _FEWEST_CELLS, _MOST_CELLS = 8_000, 3, 256
_EDGE = 1e-15  # of a probability: as far as a double tells it from 1
_REACH = 7.9
_MOST_DRAWS, _TO_MEASURE = 10_000, 8192

Rule = Callable[[Floats], bool]


def constrained(laws: Mapping[str, Disturbance], rule: Rule) -> Disturbance | None:
    """`laws` side by side, where `rule` holds of their values. None if it holds everywhere."""
    parts = list(laws.values())
    rows = math.prod(len(_shares(each)) for each in parts if _is_discrete(each))
    continuous = sum(not _is_discrete(each) for each in parts)
    cells = int((_POINTS / rows) ** (1 / continuous)) - 1 if continuous else 0
    cells = min(max(cells, _FEWEST_CELLS), _MOST_CELLS)
    if rows * (cells + 1) ** continuous > MOST_POINTS:
        raise InputError(
            f"the constraints tie together too many values of {', '.join(laws)}: the limit is "
            f"{MOST_POINTS:,} combinations, with {_FEWEST_CELLS + 1} for a range. Fix some of them"
        )
    edges = [
        np.append(0, np.cumsum(_shares(each)))
        if _is_discrete(each)
        else np.linspace(0, 1, cells + 1)
        for each in parts
    ]
    axes = [_nodes(*each) for each in zip(parts, edges, strict=True)]
    nodes = every_combination(axes)
    is_allowed = np.array([rule(each) for each in nodes])
    listed = _listed(parts)
    kept = None if listed is None else listed[[rule(each) for each in listed]]
    joint = Channels(laws)
    if is_allowed.all() and rule(joint.mode) and (listed is None or len(kept) == len(listed)):  # type: ignore[arg-type]
        return None
    if not is_allowed.any():
        raise InputError(f"no values of {', '.join(joint.names)} keep the scenario's constraints")
    # A cell counts if any of its corners is allowed. Their mean is 1 if all are.
    inside = is_allowed.reshape([len(each) for each in axes]).astype(float)
    for axis, part in enumerate(parts):
        if not _is_discrete(part):
            inside = (np.delete(inside, 0, axis) + np.delete(inside, -1, axis)) / 2
    candidates = kept if kept is not None and len(kept) else nodes[is_allowed]
    surprises = joint.surprise(candidates[:, None])[:, 0]
    offsets = (((candidates - joint.mode) / joint.scale) ** 2).sum(axis=1)
    mode = joint.mode if rule(joint.mode) else candidates[np.lexsort((offsets, surprises))[0]]
    return Constrained(joint, rule, edges, inside, mode, kept)


def _is_discrete(law: Disturbance) -> bool:
    return bool(law.levels()[0])


def _shares(law: Any) -> Floats:
    return getattr(law, "law", law).probabilities


def _nodes(law: Disturbance, edges: Floats) -> Floats:
    """Each value of a discrete law, and of any other the values at the edges of its cells."""
    if _is_discrete(law):
        return getattr(law, "rows", None) if law.size > 1 else law.values[:, None]  # type: ignore[attr-defined,return-value]
    normals = ndtri(edges).clip(-_REACH, _REACH)
    return law.from_normal(normals[:, None, None])[:, 0]


def _listed(parts: list[Any]) -> Floats | None:
    """The exact grid, if there is one of a size to go through."""
    if not all(_is_discrete(each) or hasattr(each, "listed") for each in parts):
        return None
    own = [_nodes(each, np.empty(0)) if _is_discrete(each) else each.listed() for each in parts]
    return every_combination(own) if math.prod(map(len, own)) <= MOST_POINTS else None


class Constrained(Disturbance):
    """Made by `constrained`.

    Args:
        edges: For each part of `joint`, the probabilities at which its cells meet.
        inside: For each cell, the share of its corners that are allowed.
        grid: The listed combinations that are allowed.
    """

    has_peak = False

    def __init__(
        self,
        joint: Channels,
        rule: Rule,
        edges: list[Floats],
        inside: Floats,
        mode: Floats,
        grid: Floats | None,
    ) -> None:
        super().__init__(mode, joint.scale, joint.names, joint.units)
        self._joint, self._rule, self._edges, self._grid = joint, rule, edges, grid
        self._inside, parts = inside, joint.parts()
        self._columns = np.cumsum([0, *(each.size for each in parts[:-1])])
        self._is_discrete = [_is_discrete(each) for each in parts]
        masses = reduce(np.multiply.outer, map(np.diff, edges))
        self._least_surprise = float(joint.surprise(mode[None])[0])
        table = masses * (inside > 0)
        self._tables = [table.sum(tuple(range(i + 1, table.ndim))) for i in range(table.ndim)]
        # Only the log-likelihood's constant rests on this sample.
        draws = self._in_the_cells(
            np.random.default_rng(0).standard_normal((_TO_MEASURE, self.size))
        )
        self._log_share = math.log(table.sum() * max(self._allows(draws).mean(), 1 / _TO_MEASURE))

    def _rising(self, axis: int, cells: list[NDArray[np.intp]], count: int) -> Floats:
        """The probabilities at the edges of one part's cells, given the cells of those before."""
        masses = np.broadcast_to(
            self._tables[axis][tuple(cells)], (count, len(self._edges[axis]) - 1)
        )
        sums = np.pad(masses.cumsum(axis=1), ((0, 0), (1, 0)))
        return sums / np.maximum(sums[:, -1:], 1e-300)

    def _in_the_cells(self, normals: Floats) -> Floats:
        moved, cells, rows = np.zeros(normals.shape), list[Any](), np.arange(len(normals))
        for axis, (column, edges) in enumerate(zip(self._columns, self._edges, strict=True)):
            shares = ndtr(normals[:, column]).clip(_EDGE, 1 - _EDGE)
            rising = self._rising(axis, cells, len(normals))
            cells.append(cell := (rising[:, 1:] <= shares[:, None]).sum(axis=1))
            low, high = rising[rows, cell], rising[rows, cell + 1]
            part = 0.5 if self._is_discrete[axis] else (shares - low) / (high - low)
            moved[:, column] = ndtri(edges[cell] + part * np.diff(edges)[cell])
        return self._joint.from_normal(moved.clip(-_REACH, _REACH)[:, None])[:, 0]

    def from_normal(self, normals: Floats, previous: Floats | None = None) -> Floats:
        flat = normals.reshape(-1, self.size)
        values = self._in_the_cells(flat)
        wrong = np.flatnonzero(~self._allows(values))
        # The same normals must always give the same values.
        seeds = (hashlib.sha256(flat[row, self._columns].tobytes()).digest() for row in wrong)
        rngs = dict(zip(wrong, (np.random.default_rng(list(each)) for each in seeds), strict=True))
        for _ in range(_MOST_DRAWS):
            if not len(wrong):
                return values.reshape(normals.shape)
            fresh = np.array([rngs[row].standard_normal(self.size) for row in wrong])
            values[wrong] = self._in_the_cells(fresh)
            wrong = wrong[~self._allows(values[wrong])]
        raise InputError(
            f"the constraints leave next to nothing of the ranges of {', '.join(self.names)}. "
            "List the values that they allow in a set"
        )

    def to_normal(self, actions: Floats) -> Floats:
        flat = actions.reshape(-1, self.size)
        (given, cells), normals, rows = (
            self._cells_of(flat),
            np.zeros(flat.shape),
            np.arange(len(flat)),
        )
        for axis, (column, edges) in enumerate(zip(self._columns, self._edges, strict=True)):
            rising, cell = self._rising(axis, cells[:axis], len(flat)), cells[axis]
            part = (given[axis] - edges[cell]) / np.diff(edges)[cell]
            shares = rising[rows, cell] + part * (rising[rows, cell + 1] - rising[rows, cell])
            normals[:, column] = ndtri(shares.clip(_EDGE, 1 - _EDGE))
        return normals.reshape(actions.shape)

    def _allows(self, values: Floats) -> NDArray[np.bool_]:
        """The rule is slow, so it is asked only where the cell's corners leave a doubt."""
        flat = values.reshape(-1, self.size)
        inside = self._inside[tuple(self._cells_of(flat)[1])]
        is_allowed = inside == 1
        doubts = np.flatnonzero(~is_allowed)
        is_allowed[doubts] = [self._rule(flat[row]) for row in doubts]
        return is_allowed.reshape(values.shape[:-1])

    def _cells_of(self, values: Floats) -> tuple[Floats, list[NDArray[np.intp]]]:
        """For each part, the probability below its value, and the cell that this is in."""
        shares = ndtr(self._joint.to_normal(values[:, None])[:, 0, self._columns]).T
        pairs = zip(shares, self._edges, strict=True)
        return shares, [
            (edges.searchsorted(own) - 1).clip(0, len(edges) - 2) for own, edges in pairs
        ]

    def _only_allowed(self, figures: Floats, actions: Floats, otherwise: float) -> Floats:
        is_possible = np.isfinite(figures)
        is_possible[is_possible] = self._allows(actions[is_possible])
        return np.where(is_possible, figures, otherwise)

    def surprise(self, actions: Floats) -> Floats:
        surprises = np.maximum(self._joint.surprise(actions) - self._least_surprise, 0)
        return self._only_allowed(surprises, actions, np.inf)

    def log_likelihood(self, actions: Floats) -> Floats:
        logs = self._joint.log_likelihood(actions) - self._log_share
        return self._only_allowed(logs, actions, -np.inf)

    def log_peaks(self, steps: int) -> Floats:
        return self._joint.log_peaks(steps) - self._least_surprise - self._log_share

    def used_normals(self, steps: int) -> Any:
        return self._joint.used_normals(steps)

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        return [Coordinate(-_REACH, _REACH)] * self.size

    def levels(self) -> list[dict[float, str | None]]:
        return self._joint.levels()

    def listed(self) -> Floats:
        if self._grid is None:
            raise InputError(
                f"there is no grid to run, since the laws of {', '.join(self.names)} list no "
                f"values, or more than {MOST_POINTS:,} combinations"
            )
        return self._grid

    def parameters(self) -> dict[str, Any]:
        return {"type": "constrained", **self._joint.parameters()}
