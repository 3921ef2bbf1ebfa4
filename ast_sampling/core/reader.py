"""Reads what a simulator says about one episode, and refuses what cannot be true."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .arrays import Tree, as_plain_array, as_tree, leaves, map_tree, stack_trees
from .errors import InvalidResult


@dataclass(frozen=True)
class Record:
    """One simulated episode, sliced at its failure index and not yet scored."""

    failure_index: int
    length: int
    distance: float  # NaN when the simulator gives none
    trace: Tree
    info: Mapping[str, Any]
    step_infos: list[Mapping[str, Any]] | None = None


def read_record(failure_index: Any, trace: Any, info: Any, horizon: int) -> Record:
    """The record of an episode that was simulated whole."""
    index = _whole("the failure index", failure_index, -1, horizon - 1)
    info = read_info(info)
    steps_run = _whole("steps_run", info.get("steps_run", horizon), 1, horizon)
    length = index + 1 if index >= 0 else steps_run
    trace, has_blanks = read_signals(trace, length, horizon), _is_rows(trace)
    if not has_blanks:  # `read_rows` checks the values before it adds its own NaN
        _without_nan(trace)
    series = trace["distance"] if np.size(trace.get("distance", ())) else None
    distance = np.fmin(read_distance(info.get("distance"), length), read_distance(series, length))
    return Record(index, length, float(distance), trace, info)


def read_info(info: Any) -> dict[str, Any]:
    """A copy of the reward info, safe from a simulator that reuses its containers."""
    if info is None:
        return {}
    if not isinstance(info, Mapping):
        raise InvalidResult(f"get_reward_info must return a mapping, not {info!r:.80}")
    return {name: _detached(value) for name, value in info.items()}


def _detached(value: Any) -> Any:
    if isinstance(value, dict):
        return read_info(value)
    return value.copy() if isinstance(value, np.ndarray | list) else value


def kept_rows(rows: Any, length: int, horizon: int) -> Any:
    """Those of the first `length` steps. With a row too many, the first is the initial state."""
    skipped = len(rows) == horizon + 1
    return rows[skipped : skipped + length]


def read_signals(trace: Any, length: int, horizon: int) -> Tree:
    """The kept rows of a trace, as named arrays."""
    if trace is None:
        return {}
    if _is_rows(trace):
        return read_rows(kept_rows(trace, length, horizon))
    signals = as_tree(trace if isinstance(trace, Mapping) else {"trace": trace})
    if not signals and not isinstance(trace, Mapping):
        raise InvalidResult(
            f"the trace must be an array, a mapping of named arrays or None, not {trace!r:.80}"
        )
    return map_tree(lambda signal: kept_rows(np.atleast_1d(signal), length, horizon), signals)


def _is_rows(trace: Any) -> bool:
    return isinstance(trace, list) and all(isinstance(row, Mapping) for row in trace)


def read_rows(rows: Sequence[Mapping[str, Any]]) -> Tree:
    """A trace from one mapping a step."""
    names = dict.fromkeys(name for row in rows for name, value in row.items() if value is not None)
    complete = [name for name in names if all(name in row for row in rows)]
    series = {name: [row[name] for row in rows] for name in complete}
    nested = [name for name in series if all(isinstance(each, dict) for each in series[name])]
    columns = _without_nan(as_tree({name: series[name] for name in series if name not in nested}))
    columns |= {str(name): read_rows(series[name]) for name in nested}
    if irregular := [name for name in names if name not in columns]:
        rest = [as_tree({name: row[name] for name in irregular if name in row}) for row in rows]
        columns |= stack_trees([_without_nan(tree) for tree in rest])
    return columns


def read_distance(distance: Any, length: int = 1) -> float:
    """One number, or the least of the first `length` in a series. NaN stands for none."""
    if distance is None:
        return math.nan
    if not isinstance(distance, float):
        series = as_plain_array(distance)
        if series is None or series.dtype.kind == "U" or not series.size:
            raise InvalidResult(f"the distance must be a number, not {distance!r:.80}")
        distance = np.atleast_1d(series)[:length].min()
    if math.isnan(distance):
        raise InvalidResult("the distance is NaN")
    return float(distance)


def _without_nan(trace: Tree) -> Tree:
    for name, signal in leaves(trace):
        if signal.dtype.kind == "f" and np.isnan(signal).any():
            raise InvalidResult(f"the trace holds NaN in {name!r}")
    return trace


def _whole(what: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    # True would otherwise pass for index 1.
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value == int(value)):
        raise InvalidResult(f"{what} is {value!r:.80}, not a whole number from {low} to {high}")
    return int(value)
