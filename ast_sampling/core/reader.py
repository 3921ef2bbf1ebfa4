"""The one reader of what a simulator returns, on any route. It refuses what cannot be true."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .arrays import (
    Array,
    Ints,
    Tree,
    as_plain_array,
    as_tree,
    leaves,
    map_tree,
    stack_trees,
    step_mask,
)
from .errors import InvalidResult
from .faults import Fault, or_fault
from .simulated import Flaw, Record, Simulated

_NAN_DISTANCE = "the distance is NaN"
_CONTAINERS = (np.ndarray, list, tuple, dict)


def read_episode(result: Any, info: Any, horizon: int) -> Record:
    """What `simulate` returned, and `get_reward_info` after it."""
    failure_index, trace = _pair(result, "simulate must return (failure index, trace)")
    info = read_info(info)
    indices, lengths, complaints = _endings(failure_index, info.get("steps_run"), 1, horizon)
    if complaints:
        raise InvalidResult(complaints[0])
    length = int(lengths[0])

    signals, flaw, misfits = _read_trace(trace, length, horizon)
    _check_series(signals, leading_axes=1)
    read_ruled_out(info)
    distance = math.nan
    if info.get("distance") is not None:
        series = np.atleast_1d(_numbers("the distance", info["distance"]))
        # With one more than the steps, they may begin with the initial state, or be one an actor.
        if math.isnan(distance := float(series[: length + (len(series) == horizon + 1)].min())):
            flaw = flaw or Flaw(length - 1, _NAN_DISTANCE)
    return Record(int(indices[0]), length, distance, signals, info, flaw, misfits)


def read_paths(paths: Sequence[Mapping[str, Any]], count: int, horizon: int) -> Simulated:
    """What `batch_simulate_paths` left in its paths."""
    if len(paths) != count:
        raise InvalidResult(f"batch_simulate_paths gave {len(paths)} paths for {count}")

    def read(path: Mapping[str, Any]) -> Record:
        if "failure_index" not in path:
            raise InvalidResult("batch_simulate_paths must set each path's 'failure_index'")
        info = read_info(path.get("info"))
        if "distance" in path:
            info["distance"] = path["distance"]
        return read_episode((path["failure_index"], path.get("trace")), info, horizon)

    return Simulated.of_records([or_fault(partial(read, path)) for path in paths], horizon)


def read_batch(result: Any, count: int, horizon: int) -> Simulated:
    """What `simulate_batch` returned."""
    form = "simulate_batch must return failure indices and a mapping of arrays"
    failure_indices, arrays = _pair(result, form)
    traces, infos = _split({} if arrays is None else arrays, count, horizon)
    indices, lengths, complaints = _endings(failure_indices, infos.get("steps_run"), count, horizon)
    faults = {row: Fault("invalid", complaint) for row, complaint in complaints.items()}
    simulated = Simulated(horizon, indices, lengths, np.full(count, np.nan), traces, infos, faults)

    _check_series(traces, leading_axes=2, kept=step_mask(lengths, horizon))
    if "ruled_out" in infos:
        _flags("ruled_out", _one_each("ruled_out", infos["ruled_out"], count))
    for name, signal in leaves(traces):
        if signal.dtype.kind == "f":
            simulated.flag(np.isnan(signal), nan_in(name))

    def flag_the_end(rows: Any, message: str) -> None:
        if rows.any():
            simulated.flag(rows[:, None] & (np.arange(horizon) == lengths[:, None] - 1), message)

    if "distance" in infos:
        distances = _numbers("the distance", infos["distance"]).reshape(count, -1).min(axis=1)
        simulated.distances = distances.astype(float)
        flag_the_end(np.isnan(distances), _NAN_DISTANCE)
    for name, series in leaves(infos):
        if series.ndim > 1 and series.dtype.kind == "f":  # a trace on a clock of its own
            flag_the_end(np.isnan(series).reshape(count, -1).any(axis=1), nan_in(name))
    return simulated


def read_info(info: Any) -> dict[str, Any]:
    """A copy of the reward info, safe from a simulator that reuses its containers."""
    if info is None:
        return {}
    if not isinstance(info, Mapping):
        raise InvalidResult(f"get_reward_info must return a mapping, not {info!r:.80}")
    return {name: _detached(value) for name, value in info.items()}


def _detached(value: Any) -> Any:
    if not isinstance(value, _CONTAINERS):
        return value
    if isinstance(value, dict):
        return read_info(value)
    if type(value) in (list, tuple) and len(value) and isinstance(value[0], _CONTAINERS):
        return (list if type(value) is list else tuple)(map(_detached, value))
    return copy.copy(value)


def read_flag(what: str, value: Any) -> bool:
    if value is True or value is False or isinstance(value, np.bool_):
        return bool(value)
    if (array := as_plain_array(value)) is None or array.size != 1:
        raise InvalidResult(f"{what} must be True or False, not {value!r:.80}")
    return bool(_flags(what, array).item())


def read_ruled_out(info: Mapping[str, Any]) -> bool:
    return info.get("ruled_out") is not None and read_flag("ruled_out", info["ruled_out"])


def read_distance(distance: Any) -> float:
    """One step's: a number, or the least of several. NaN stands for none."""
    if distance is None:
        return math.nan
    if not isinstance(distance, float):
        distance = _numbers("the distance", distance).min()
    if math.isnan(distance):
        raise InvalidResult(_NAN_DISTANCE)
    return float(distance)


def read_rows(rows: Sequence[Mapping[str, Any]]) -> tuple[Tree, Flaw | None]:
    """A trace from one mapping a step, with NaN for what a row lacks, and the first NaN given."""
    trace = _columns(rows)
    if _first_nan(trace) is None:
        return trace, None
    flaws = (_first_nan(_columns([row])) for row in rows)
    return trace, next((flaw._replace(step=step) for step, flaw in enumerate(flaws) if flaw), None)


def _columns(rows: Sequence[Mapping[str, Any]]) -> Tree:
    names = dict.fromkeys(name for row in rows for name, value in row.items() if value is not None)
    complete = [name for name in names if all(name in row for row in rows)]
    series = {name: [row[name] for row in rows] for name in complete}
    nested = [name for name in series if all(isinstance(each, dict) for each in series[name])]
    columns = as_tree({name: series[name] for name in series if name not in nested})
    columns |= {str(name): _columns(series[name]) for name in nested}
    if irregular := [name for name in names if name not in columns]:
        rest = [as_tree({name: row[name] for name in irregular if name in row}) for row in rows]
        columns |= stack_trees(rest)
    return columns


def _read_trace(trace: Any, length: int, horizon: int) -> tuple[Tree, Flaw | None, dict[str, int]]:
    """The kept rows as named arrays, the first NaN in them, and a `Record`'s misfits."""
    if trace is None:
        return {}, None, {}
    if isinstance(trace, list) and all(isinstance(row, Mapping) for row in trace):
        kept, flaw = read_rows(_kept(trace, length, horizon))
        rows = {name: len(trace) for name, _ in leaves(kept)}
    else:
        named = as_tree(trace if isinstance(trace, Mapping) else {"trace": trace})
        if not named and not isinstance(trace, Mapping):
            raise InvalidResult(
                f"the trace must be an array, a mapping of named arrays or None, not {trace!r:.80}"
            )
        named = map_tree(np.atleast_1d, named)
        kept = map_tree(lambda signal: _kept(signal, length, horizon), named)
        flaw, rows = _first_nan(kept), {name: len(signal) for name, signal in leaves(named)}
    return kept, flaw, {name: n for name, n in rows.items() if not length <= n <= horizon + 1}


def _kept(rows: Any, length: int, horizon: int) -> Any:
    """Those of the first `length` steps. With a row too many, the first is the initial state."""
    skipped = len(rows) == horizon + 1
    return rows[skipped : skipped + length]


def _split(arrays: Any, count: int, horizon: int) -> tuple[Tree, Tree]:
    """The entries with a row for each step, and the rest."""
    if not isinstance(arrays, Mapping):
        raise InvalidResult(f"simulate_batch must return a mapping of arrays, not {arrays!r:.80}")
    traces: Tree = {}
    infos: Tree = {}
    for name, value in arrays.items():
        if value is None:
            continue
        if isinstance(value, Mapping):
            for tree, branch in zip((traces, infos), _split(value, count, horizon), strict=True):
                if branch:
                    tree[name] = branch
        elif (array := np.asarray(value)).shape[:1] != (count,) or array.dtype.kind not in "biufU":
            raise InvalidResult(
                f"simulate_batch's {name!r} must be an array with one row an episode"
            )
        elif array.shape[1:2] in ((horizon,), (horizon + 1,)):
            traces[name] = array[:, -horizon:]  # as in `_kept`
        else:
            infos[name] = array
    return traces, infos


def _endings(
    failure_indices: Any, steps_run: Any, count: int, horizon: int
) -> tuple[Ints, Ints, dict[int, str]]:
    """Each episode's failure index and length, and what is wrong with those that have none."""
    indices, complaints = _whole("the failure index", failure_indices, count, -1, horizon - 1)
    lengths = np.full(count, horizon)
    if steps_run is not None:
        lengths, more = _whole("steps_run", steps_run, count, 1, horizon)
        complaints = more | complaints
    lengths = np.where(indices >= 0, indices + 1, lengths)
    if complaints:
        indices[list(complaints)], lengths[list(complaints)] = -1, 0
    return indices, lengths, complaints


def _whole(what: str, given: Any, count: int, low: int, high: int) -> tuple[Ints, dict[int, str]]:
    def complaint(value: Any) -> str:
        return f"{what} is {value!r:.80}, not a whole number from {low} to {high}"

    array = as_plain_array(given)
    if count == 1 and (array is None or array.size != 1):
        return np.array([low]), {0: complaint(given)}
    values = _one_each(what, given, count)
    is_right = np.zeros(count, bool)
    if values.dtype.kind in "iuf":  # True would otherwise pass for 1
        is_right = (values >= low) & (values <= high) & (values == values.round())
    if is_right.all():
        return values.astype(int), {}
    whole = np.full(count, low)
    whole[is_right] = values[is_right]
    return whole, {row: complaint(values[row].item()) for row in np.flatnonzero(~is_right).tolist()}


def _one_each(what: str, given: Any, count: int) -> Array:
    if (array := as_plain_array(given)) is None or array.size != count:
        raise InvalidResult(f"{what} must be {count} numbers, one an episode, not {given!r:.80}")
    return array.reshape(count)


def _numbers(what: str, given: Any) -> Array:
    array = given if isinstance(given, np.ndarray) else as_plain_array(given)
    if array is None or array.dtype.kind not in "iuf" or not array.size:
        raise InvalidResult(f"{what} must be a number, not {given!r:.80}")
    return array


def _flags(what: str, values: Array) -> Array:
    """A count, such as of collisions, is a flag too. A margin or a word is not."""
    kind = values.dtype.kind
    if kind == "U":
        wrong = values.ravel()
    else:
        wrong = values[~np.isin(values, (0, 1)) if kind == "f" else values < 0]
    if wrong.size:
        raise InvalidResult(f"{what} must be True or False, not {wrong[0].item()!r:.80}")
    return values != 0


def _check_series(trace: Tree, leading_axes: int, kept: Any = ...) -> None:
    """The two signals that mean something to the framework."""
    if isinstance(distances := trace.get("distance"), dict) or np.size(trace.get("distance", ())):
        _numbers("the distance", distances)
    if (flags := trace.get("ruled_out")) is not None:
        if isinstance(flags, dict) or flags.size != math.prod(flags.shape[:leading_axes]):
            raise InvalidResult("ruled_out in a trace must be one True or False a step")
        flags = flags[kept]
        _flags("ruled_out", flags[flags == flags])  # a NaN is a blank, or is flagged as a NaN


def _first_nan(trace: Tree) -> Flaw | None:
    flaws = [
        Flaw(int(is_nan.reshape(len(signal), -1).any(axis=1).argmax()), nan_in(name))
        for name, signal in leaves(trace)
        if signal.dtype.kind == "f" and (is_nan := np.isnan(signal)).any()
    ]
    return min(flaws, key=lambda flaw: flaw.step, default=None)


def nan_in(name: str) -> str:
    return f"the trace holds NaN in {name!r}"


def _pair(result: Any, form: str) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InvalidResult(f"{form}, not {result!r:.80}")
    return result[0], result[1]
