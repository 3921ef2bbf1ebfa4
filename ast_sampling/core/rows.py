"""Matches the rows that a simulator logs to the steps that it took.

A trace keeps one row a step. Of a signal with several, that is the last of each step, and all of
them are under `EVERY_ROW`, as (steps, rows a step, ...).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, Tree, as_plain_array, leaves, map_tree
from .errors import InvalidResult

EVERY_ROW = "every_row"


class Rows(NamedTuple):
    """How one signal is logged."""

    per_step: int = 1
    has_initial: bool = False


class Ending(NamedTuple):
    length: int
    horizon: int
    failed: bool = False


@dataclass(frozen=True)
class Layout:
    """What is known of a simulator's rows. An episode that ends early may not show it by itself.

    Attributes:
        rows_per_step: As the simulator declares it.
        seen: Each signal's, in the undisturbed episode.
        numbers_columns: Whether a table's columns are also read by position, as `trace[0]`.
    """

    rows_per_step: int = 1
    seen: Mapping[str, Rows] = field(default_factory=dict)
    numbers_columns: bool = False

    def fit(self, name: str, count: int, ending: Ending) -> Rows | None:
        """How `count` rows lie in an episode, or None if there is no telling."""
        if (known := self.seen.get(name)) is not None:
            return _fit_known(known, count, ending)
        if (declared := self.rows_per_step) > 1:
            has_initial = count in (declared * ending.length + 1, declared * ending.horizon + 1)
            if fitted := _fit_known(Rows(declared, has_initial), count, ending):
                return fitted
            return Rows(1, count > ending.horizon) if _is_whole(count, ending) else None
        return _infer(count, ending)


def _is_whole(count: int, ending: Ending) -> bool:
    return count in (ending.length, ending.horizon, ending.horizon + 1)


def _fit_known(known: Rows, count: int, ending: Ending) -> Rows | None:
    most = known.per_step * ending.horizon
    ran_out = ending.length == ending.horizon and not ending.failed
    fewest = most if ran_out else known.per_step * (ending.length - 1) + 1
    has_initial = count == most + 1 or (known.has_initial and count > fewest)
    return Rows(known.per_step, has_initial) if fewest <= count - has_initial <= most else None


def _infer(count: int, ending: Ending) -> Rows | None:
    length, horizon, failed = ending
    if _is_whole(count, ending) or (failed and length < count < horizon):
        return Rows(1, count > horizon)
    # It may log to the horizon, or stop with the episode.
    ways = {Rows(count // steps, count % steps == 1) for steps in (length, horizon)
            if count >= steps and count % steps <= 1}  # fmt: skip
    return ways.pop() if len(ways) == 1 else None


def by_step(name: str, signal: Array, rows: Rows, length: int) -> tuple[Array, Array]:
    """One row for each of `length` steps, and all of them. The last step may be cut short."""
    per_step, shape = rows.per_step, signal.shape[1:]
    kept = signal[rows.has_initial :][: length * per_step]
    if missing := length * per_step - len(kept):
        held = np.concatenate([kept, kept[-1:].repeat(missing, axis=0)])
        blank = np.full((missing, *shape), "" if kept.dtype.kind == "U" else np.nan)
        return (
            of_each_step(name, held.reshape(length, per_step, *shape), axis=1),
            np.concatenate([kept, blank]).reshape(length, per_step, *shape),
        )
    every = kept.reshape(length, per_step, *shape)
    return of_each_step(name, every, axis=1), every


def of_each_step(name: str, every: Array, axis: int) -> Array:
    if name == "distance" and every.dtype.kind in "iuf":
        return every.min(axis)
    return every.take(-1, axis)


def split_rows(tree: Tree, split: Callable[[str, Any], tuple[Any, Array | None]]) -> Tree:
    """`tree` with one row a step. `split` gives that of a signal, and all rows if it has more."""

    def both(branch: Mapping[str, Any], prefix: str) -> tuple[Tree, Tree]:
        pairs = {
            name: both(value, f"{prefix}{name}.")
            if isinstance(value, dict)
            else split(f"{prefix}{name}", value)
            for name, value in branch.items()
        }
        every = {name: all_ for name, (_, all_) in pairs.items() if all_ is not None and len(all_)}
        return {name: one for name, (one, _) in pairs.items()}, every

    if EVERY_ROW in tree:
        raise InvalidResult(f"a signal cannot be called {EVERY_ROW}, which holds a step's rows")
    steps, every = both(tree, "")
    return steps | {EVERY_ROW: every} if every else steps


def split_step(info: Tree, rows_per_step: int) -> Tree:
    """The same for the info of one step, in which a signal holds that many rows."""

    def split(name: str, value: Any) -> tuple[Any, Array | None]:
        every = as_plain_array(value)
        if every is None or every.shape[:1] != (rows_per_step,):
            return value, None
        return of_each_step(name, every, axis=0), every

    return split_rows(info, split)


def as_logged(trace: Tree) -> Tree:
    """One episode's trace, with all the rows of each signal end to end."""

    def joined(every: Array) -> Array:
        rows = every.reshape(-1, *every.shape[2:])
        is_blank = (rows != rows).reshape(len(rows), -1).all(axis=1)
        return rows[: len(rows) - int(is_blank[::-1].argmin())]

    def merged(steps: Tree, every: Tree) -> Tree:
        return steps | {
            name: merged(steps[name], each) if isinstance(each, dict) else each
            for name, each in every.items()
        }

    steps = {name: each for name, each in trace.items() if name != EVERY_ROW}
    return merged(steps, map_tree(joined, trace.get(EVERY_ROW, {})))


def rows_per_step_of(trace: Tree) -> dict[str, int]:
    """Of each signal in one episode's trace that has several."""
    return {name: every.shape[1] for name, every in leaves(trace.get(EVERY_ROW, {}))}


def misfit_in_words(name: str, count: int, length: int) -> str:
    return (
        f"the signal {name!r} has {count} rows for {length} steps. Log the same number of rows for "
        "each step, and if that is more than one, give it as Signals(rows_per_step=...)"
    )


class Guarded(dict[str, Any]):
    """Signals for a reward or a validity rule. To read one whose rows do not fit is an error."""

    def __init__(self, signals: Mapping[str, Any], complaints: Mapping[str, str]) -> None:
        super().__init__(signals)
        self._complaints = complaints

    def __getitem__(self, key: str) -> Any:
        if complaint := self._complaints.get(key.partition("[")[0]):
            raise InvalidResult(complaint)
        value = super().__getitem__(key)
        inner = {
            name.removeprefix(f"{key}."): complaint
            for name, complaint in self._complaints.items()
            if name.startswith(f"{key}.")
        }
        return guarded(value, inner)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def guarded(signals: Any, complaints: Mapping[str, str]) -> Any:
    return Guarded(signals, complaints) if complaints else signals
