"""What a simulator said about some episodes, in one form whichever route they took."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...core.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    Tree,
    as_tree,
    concatenate_trees,
    leaves,
    map_tree,
    pad_steps,
    stack_trees,
    step_mask,
)
from ...core.errors import InvalidResult
from ...core.reader import Record
from ...workers.pool import Fault

_NO_RECORD = Record(failure_index=-1, length=0, distance=np.nan, trace={}, info={})


@dataclass
class Simulated:
    """Arrays over n episodes. Whatever lies beyond an episode's length means nothing."""

    failure_indices: Ints
    lengths: Ints
    distances: Floats
    traces: Tree  # (n, horizon, ...)
    infos: Tree  # (n, ...)
    faults: dict[int, Fault]
    records: Sequence[Record] | None = None  # their infos may hold objects that arrays cannot

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def of_records(cls, outcomes: Sequence[Record | Fault], horizon: int) -> Self:
        records = [_NO_RECORD if isinstance(outcome, Fault) else outcome for outcome in outcomes]
        lengths = np.array([record.length for record in records])
        flat = concatenate_trees([record.trace for record in records], lengths.tolist())
        mask = step_mask(lengths, horizon)
        return cls(
            np.array([record.failure_index for record in records]),
            lengths,
            np.array([record.distance for record in records]),
            map_tree(lambda signal: pad_steps(signal, mask), flat),
            stack_trees([as_tree(record.info) for record in records]),
            {row: outcome for row, outcome in enumerate(outcomes) if isinstance(outcome, Fault)},
            records,
        )

    @classmethod
    def of_arrays(cls, result: Any, count: int, horizon: int) -> Self:
        """Read what `simulate_batch` returned."""
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InvalidResult(
                "simulate_batch must return failure indices and a mapping of arrays"
            )
        indices = _per_episode("failure indices", result[0], count)
        traces, infos = _split({} if result[1] is None else result[1], count, horizon)
        steps_run = _per_episode(
            "steps_run", infos.get("steps_run", np.full(count, horizon)), count
        )
        wrong_index, wrong_steps = (
            ~_within(indices, -1, horizon - 1),
            ~_within(steps_run, 1, horizon),
        )
        lengths = np.where(indices >= 0, indices + 1, steps_run)
        lengths = np.where(wrong_index | wrong_steps, 0, lengths).astype(int)
        simulated = cls(
            np.where(wrong_index, -1, indices).astype(int),
            lengths,
            np.full(count, np.nan),
            traces,
            infos,
            {},
        )
        simulated.reject(
            wrong_index, f"the failure index is not a whole number from -1 to {horizon - 1}"
        )
        simulated.reject(wrong_steps, f"steps_run is not a whole number from 1 to {horizon}")
        simulated._read_signals(horizon)
        return simulated

    def _read_signals(self, horizon: int) -> None:
        mask = step_mask(self.lengths, horizon)
        for name, signal in leaves(self.traces):
            if signal.dtype.kind == "f" and (is_nan := np.isnan(signal)).any():
                steps = is_nan.reshape(*mask.shape, -1).any(axis=2)
                self.reject(np.any(steps & mask, axis=1), f"the trace holds NaN in {name!r}")
        for name, series in leaves(self.infos):
            if series.ndim > 1 and series.dtype.kind == "f":  # a trace on a clock of its own
                rows = np.isnan(series).reshape(len(self), -1).any(axis=1)
                self.reject(rows, f"the trace holds NaN in {name!r}")
        if "distance" in self.infos:
            self.distances = _per_episode("distance", self.infos["distance"], len(self)).astype(
                float
            )
        elif "distance" in self.traces:
            series = self.traces["distance"].reshape(*mask.shape, -1).min(axis=2)
            self.distances = np.where(mask, series, np.inf).min(axis=1)
        else:
            return
        self.reject(np.isnan(self.distances), "the distance is NaN")

    @property
    def has_only_faults(self) -> bool:
        return len(self.faults) == len(self)

    def final_info(self) -> Tree:
        """What is known at each episode's end, (n, ...)."""
        last = np.arange(len(self)), self.lengths - 1
        return map_tree(lambda signal: signal[last], self.traces) | self.infos

    def rule_out(self) -> Bools:
        """Make far-off survivors of the episodes whose info says `ruled_out`, and say which."""
        if "ruled_out" not in self.infos and "ruled_out" not in self.traces:
            return np.zeros(len(self), bool)
        rows = self.final_info()["ruled_out"] > 0  # NaN where only other episodes have the key
        self.failure_indices = np.where(rows, -1, self.failure_indices)
        self.distances = np.where(rows, np.inf, self.distances)
        return rows

    def reject(self, rows: Any, message: str) -> None:
        """Make errors of the episodes where `rows` is true."""
        for row in np.flatnonzero(rows):
            self.faults.setdefault(int(row), Fault("invalid", message))


def _split(arrays: Any, count: int, horizon: int) -> tuple[Tree, Tree]:
    """The entries with a row for each step, and the rest."""
    if not isinstance(arrays, Mapping):
        raise InvalidResult(f"simulate_batch must return a mapping of arrays, not {arrays!r:.80}")
    traces: Tree = {}
    infos: Tree = {}
    for name, value in arrays.items():
        if isinstance(value, Mapping):
            for tree, branch in zip((traces, infos), _split(value, count, horizon), strict=True):
                if branch:
                    tree[name] = branch
        elif (array := np.asarray(value)).shape[:1] != (count,) or array.dtype.kind not in "biufU":
            raise InvalidResult(
                f"simulate_batch's {name!r} must be an array with one row an episode"
            )
        elif array.shape[1:2] in ((horizon,), (horizon + 1,)):  # or with the initial state
            traces[name] = array[:, -horizon:]
        else:
            infos[name] = array
    return traces, infos


def _per_episode(what: str, value: Any, count: int) -> Array:
    array = np.asarray(value)
    if array.size != count or array.dtype.kind not in "iuf":
        raise InvalidResult(
            f"simulate_batch's {what} must be {count} numbers, "
            f"not {array.dtype} of shape {array.shape}"
        )
    return array.reshape(count)


def _within(values: Array, low: int, high: int) -> Array:
    return (values >= low) & (values <= high) & (values == np.round(values))
