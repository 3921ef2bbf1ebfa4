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
    named_columns,
    stack_trees,
    step_mask,
)
from .errors import InvalidResult
from .faults import Fault, or_fault
from .rows import (
    EVERY_ROW,
    Ending,
    Layout,
    Rows,
    by_step,
    misfit_in_words,
    of_each_step,
    split_rows,
)
from .simulated import Flaw, Record, Simulated

_NAN_DISTANCE = "the distance is NaN"
_CONTAINERS = (np.ndarray, list, tuple, dict)
_UNKNOWN = Layout()


def read_episode(result: Any, info: Any, horizon: int, layout: Layout = _UNKNOWN) -> Record:
    """What `simulate` returned, and `get_reward_info` after it."""
    failure_index, trace = _pair(result, "simulate must return (failure index, trace)")
    info = read_info(info)
    index = _one_whole("the failure index", failure_index, -1, horizon - 1)
    length = horizon
    if info.get("steps_run") is not None:
        length = _one_whole("steps_run", info["steps_run"], 1, horizon)
    length = index + 1 if index >= 0 else length

    ending = Ending(length, horizon, index >= 0)
    signals, flaw, misfits, rows = _read_trace(trace, ending, layout)
    _check_series(signals, leading_axes=1)
    for name in misfits.keys() & {"distance", "ruled_out"}:  # which the framework itself reads
        if misfits[name] > length:
            raise InvalidResult(misfit_in_words(name, misfits[name], length))
    read_ruled_out(info)
    distance = math.nan
    if info.get("distance") is not None:
        series = np.atleast_1d(_numbers("the distance", info["distance"]))
        if math.isnan(distance := float(_kept_distances(series, ending).min())):
            flaw = flaw or Flaw(length - 1, _NAN_DISTANCE)
    return Record(index, length, distance, signals, info, flaw, misfits, rows=rows)


def _kept_distances(series: Array, ending: Ending) -> Array:
    """A series up to the horizon is cut. Any other ended with the episode, or has one an actor."""
    per_step, extra = divmod(len(series), ending.horizon)
    return series[: ending.length * per_step + extra] if per_step and extra <= 1 else series


def read_paths(
    paths: Sequence[Mapping[str, Any]], count: int, horizon: int, layout: Layout = _UNKNOWN
) -> Simulated:
    """What `batch_simulate_paths` left in its paths."""
    if len(paths) != count:
        raise InvalidResult(f"batch_simulate_paths gave {len(paths)} paths for {count}")

    def read(path: Mapping[str, Any]) -> Record:
        if "failure_index" not in path:
            raise InvalidResult("batch_simulate_paths must set each path's 'failure_index'")
        info = read_info(path.get("info"))
        if "distance" in path:
            info["distance"] = path["distance"]
        return read_episode((path["failure_index"], path.get("trace")), info, horizon, layout)

    return Simulated.of_records([or_fault(partial(read, path)) for path in paths], horizon)


def read_batch(result: Any, count: int, horizon: int, layout: Layout = _UNKNOWN) -> Simulated:
    """What `simulate_batch` returned."""
    form = "simulate_batch must return failure indices and a mapping of arrays"
    failure_indices, arrays = _pair(result, form)
    traces, infos = _split({} if arrays is None else arrays, count, horizon, layout)
    traces = split_rows(traces, partial(_batch_by_step, horizon))
    indices, lengths, complaints = _endings(failure_indices, infos.get("steps_run"), count, horizon)
    faults = {row: Fault("invalid", complaint) for row, complaint in complaints.items()}
    simulated = Simulated(horizon, indices, lengths, np.full(count, np.nan), traces, infos, faults)

    _check_series(traces, leading_axes=2, kept=step_mask(lengths, horizon))
    if "ruled_out" in infos:
        _flags("ruled_out", _one_each("ruled_out", infos["ruled_out"], count))
    named = {name.removeprefix(f"{EVERY_ROW}."): signal for name, signal in leaves(traces)}
    for name, signal in named.items():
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
        if series.ndim > 1 and series.dtype.kind == "f" and name not in named:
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


def _read_trace(
    trace: Any, ending: Ending, layout: Layout
) -> tuple[Tree, Flaw | None, dict[str, int], dict[str, Rows]]:
    """The kept rows as named arrays, the first NaN in them, and a `Record`'s misfits and rows."""
    if trace is None:
        return {}, None, {}, {}
    is_listed = isinstance(trace, list) and all(isinstance(row, Mapping) for row in trace)
    named = _columns(trace) if is_listed else _named_signals(trace, layout)
    misfits: dict[str, int] = {}
    fitted: dict[str, Rows] = {}
    flaws = []

    def split(name: str, signal: Array) -> tuple[Array, Array | None]:
        if (rows := layout.fit(name, len(signal), ending)) is None:
            misfits[name], rows = len(signal), Rows()
        else:
            fitted[name] = rows
        span = slice(int(rows.has_initial), rows.has_initial + ending.length * rows.per_step)
        # In a list, a NaN may stand for what a row leaves out.
        flaw = _first_nan_in(name, signal[span])
        if flaw := flaw and (read_rows(trace[span])[1] if is_listed else flaw):
            flaws.append(flaw._replace(step=flaw.step // rows.per_step))
        if rows.per_step == 1:
            return signal[span], None
        return by_step(name, signal, rows, ending.length)

    kept = split_rows(named, split)
    return kept, min(flaws, key=lambda flaw: flaw.step, default=None), misfits, fitted


def _named_signals(trace: Any, layout: Layout) -> Tree:
    columns = named_columns(trace)
    named = as_tree({"trace": trace} if columns is None else columns)
    if not named and columns is None:
        raise InvalidResult(
            "the trace must be an array, a mapping of named arrays, a table or None, "
            f"not {trace!r:.80}"
        )
    if layout.numbers_columns and not isinstance(trace, Mapping):
        named = (
            as_tree({"trace": trace.to_numpy() if hasattr(trace, "to_numpy") else trace}) | named
        )
    return map_tree(np.atleast_1d, named)


def _split(arrays: Any, count: int, horizon: int, layout: Layout) -> tuple[Tree, Tree]:
    """The entries with rows for each step, and the rest."""
    if (named := named_columns(arrays)) is None:
        raise InvalidResult(f"simulate_batch must return a mapping of arrays, not {arrays!r:.80}")
    traces: Tree = {}
    infos: Tree = {}
    for name, value in named.items():
        if value is None:
            continue
        if named_columns(value) is not None:
            branches = _split(value, count, horizon, layout)
            for tree, branch in zip((traces, infos), branches, strict=True):
                if branch:
                    tree[name] = branch
            continue
        if (array := np.asarray(value)).shape[:1] != (count,) or array.dtype.kind not in "biufU":
            raise InvalidResult(
                f"simulate_batch's {name!r} must be an array with one row an episode"
            )
        rows = (
            layout.fit(name, array.shape[1], Ending(horizon, horizon)) if array.ndim > 1 else None
        )
        if rows is not None:
            traces[name] = array[:, int(rows.has_initial) :]
        # Unless it is declared, a multiple of the horizon may as well be the size of a state.
        if rows is None or rows.per_step not in (1, layout.rows_per_step):
            infos[name] = array
    return traces, infos


def _batch_by_step(horizon: int, name: str, signal: Array) -> tuple[Array, Array | None]:
    if signal.shape[1] == horizon:
        return signal, None
    every = signal.reshape(len(signal), horizon, -1, *signal.shape[2:])
    return of_each_step(name, every, axis=2), every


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


def _one_whole(what: str, given: Any, low: int, high: int) -> int:
    if type(given) in (int, np.int64) and low <= given <= high:  # the usual case needs no array
        return int(given)
    values, complaints = _whole(what, given, 1, low, high)
    if complaints:
        raise InvalidResult(complaints[0])
    return int(values[0])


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
    distances = trace.get("distance")
    if distances is not None and (isinstance(distances, dict) or distances.size):
        _numbers("the distance", distances)
    if (flags := trace.get("ruled_out")) is not None:
        if isinstance(flags, dict) or flags.size != math.prod(flags.shape[:leading_axes]):
            raise InvalidResult("ruled_out in a trace must be one True or False a step")
        flags = flags[kept]
        _flags("ruled_out", flags[flags == flags])  # a NaN is a blank, or is flagged as a NaN


def _first_nan(trace: Tree) -> Flaw | None:
    flaws = (_first_nan_in(name, signal) for name, signal in leaves(trace))
    return min(filter(None, flaws), key=lambda flaw: flaw.step, default=None)


def _first_nan_in(name: str, signal: Array) -> Flaw | None:
    if signal.dtype.kind != "f" or not np.count_nonzero(is_nan := np.isnan(signal)):
        return None
    return Flaw(int(is_nan.reshape(len(signal), -1).any(axis=1).argmax()), nan_in(name))


def nan_in(name: str) -> str:
    return f"the trace holds NaN in {name!r}"


def _pair(result: Any, form: str) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InvalidResult(f"{form}, not {result!r:.80}")
    return result[0], result[1]
