"""What a simulator said about some episodes, in one form whichever route they took."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .arrays import (
    Bools,
    Floats,
    Ints,
    Tree,
    as_tree,
    concatenate_trees,
    forms_of,
    leaves,
    map_tree,
    pad_steps,
    stack_trees,
    step_mask,
)
from .faults import Fault
from .rows import Rows, misfit_in_words


class Flaw(NamedTuple):
    """A NaN or a gap. It makes an error, unless a broken requirement ends the episode sooner."""

    step: int
    message: str


@dataclass(frozen=True)
class Record:
    """One episode, sliced at the simulator's failure index and not yet scored.

    Attributes:
        distance: The one in its reward info, or NaN.
        misfits: The number of rows in each signal that cannot be matched to its steps.
        step_infos: The reward info of each step, if it was run a step at a time.
        rows: How the others were logged.
    """

    failure_index: int
    length: int
    distance: float
    trace: Tree
    info: Mapping[str, Any]
    flaw: Flaw | None = None
    misfits: Mapping[str, int] = field(default_factory=dict)
    step_infos: list[Mapping[str, Any]] | None = None
    rows: Mapping[str, Rows] = field(default_factory=dict)

    def complaints(self) -> dict[str, str]:
        """Why each of the misfits cannot be read."""
        misfits = self.misfits.items()
        return {name: misfit_in_words(name, count, self.length) for name, count in misfits}


_NO_RECORD = Record(failure_index=-1, length=0, distance=np.nan, trace={}, info={})


@dataclass
class Simulated:
    """Arrays over n episodes. Whatever lies beyond an episode's length means nothing.

    Requirements may still shorten them. Then `settle` draws the consequences of their lengths.
    """

    horizon: int
    failure_indices: Ints
    lengths: Ints
    distances: Floats
    traces: Tree  # (n, horizon, ...)
    infos: Tree  # (n, ...)
    faults: dict[int, Fault] = field(default_factory=dict)
    flaws: dict[int, Flaw] = field(default_factory=dict)
    records: Sequence[Record] = ()  # their infos may hold objects that arrays cannot
    rows: Mapping[str, Rows] = field(default_factory=dict)  # of the first episode

    def __post_init__(self) -> None:
        self.ruled_out: Bools = np.zeros(len(self), bool)
        self._added: Tree = {}

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def of_records(cls, outcomes: Sequence[Record | Fault], horizon: int) -> Self:
        records = [_NO_RECORD if isinstance(outcome, Fault) else outcome for outcome in outcomes]
        lengths = np.array([record.length for record in records])
        flat = concatenate_trees([record.trace for record in records], lengths.tolist())
        mask = step_mask(lengths, horizon)
        return cls(
            horizon,
            np.array([record.failure_index for record in records]),
            lengths,
            np.array([record.distance for record in records]),
            map_tree(lambda signal: pad_steps(signal, mask), flat),
            stack_trees([as_tree(record.info) for record in records]),
            {row: outcome for row, outcome in enumerate(outcomes) if isinstance(outcome, Fault)},
            {row: record.flaw for row, record in enumerate(records) if record.flaw},
            records,
            records[0].rows,
        )

    @property
    def has_only_faults(self) -> bool:
        return len(self.faults) == len(self)

    @property
    def was_stepped(self) -> bool:
        return any(record.step_infos for record in self.records)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether `traces` has no blanks: all have the same signals, of the same kinds, in full."""
        layouts = {frozenset(forms_of(record.trace)) for record in self.records if record.length}
        return len(layouts) <= 1 and not (self.records and self.has_misfits)

    def complaints(self, *rows: int) -> dict[str, str]:
        """About the signals of these episodes that cannot be read."""
        if not self.has_misfits:
            return {}
        if not self.records:  # the arrays of `simulate_batch` that are no traces are info
            return {
                name: misfit_in_words(name, values.shape[1], self.horizon)
                for name, values in leaves(self.infos)
                if values.ndim > 1 and name not in dict(leaves(self.traces))
            }
        return {name: why for row in rows for name, why in self.records[row].complaints().items()}

    @cached_property
    def has_misfits(self) -> bool:
        if self.records:
            return any(record.misfits for record in self.records)
        return any(values.ndim > 1 for _, values in leaves(self.infos))

    def add_series(self, series: Tree) -> None:
        """Add signals of the framework's own, (n, horizon), to every trace."""
        self.traces |= series
        self._added |= series

    def trace_of(self, row: int) -> Tree:
        """A copy of one episode's kept steps, without the blanks that other episodes cause."""
        own = self.records[row].trace if self.records else map_tree(lambda s: s[row], self.traces)
        added = {
            name: each for name, each in self._added.items() if name != "distance" or name in own
        }
        own = own | map_tree(lambda signal: signal[row], added)
        return map_tree(lambda signal: signal[: self.lengths[row]].copy(), own)

    def final_info(self) -> Tree:
        """What is known at each episode's end, (n, ...)."""
        return map_tree(self._at_the_end, self.traces) | self.infos

    def _at_the_end(self, signal: Floats) -> Floats:
        return signal[np.arange(len(self)), self.lengths - 1]

    def distance_series(self) -> Floats | None:
        """(n, horizon), if the trace has a distance. Of several in one step, the least counts."""
        series = self.traces.get("distance")
        if not isinstance(series, np.ndarray) or not series.size:
            return None
        if series.ndim == 2:
            return series
        return np.fmin.reduce(series.reshape(len(self), self.horizon, -1), axis=2)

    def flag(self, is_flawed: Bools, message: str) -> None:
        """Note the first step of each episode where `is_flawed`, (n, steps, ...), is true."""
        if not is_flawed.any():
            return
        steps: Any = is_flawed.reshape(*is_flawed.shape[:2], -1).any(axis=2)
        for row in np.flatnonzero(steps.any(axis=1)).tolist():
            step = int(steps[row].argmax())
            if row not in self.flaws or step < self.flaws[row].step:
                self.flaws[row] = Flaw(step, message)

    def reject(self, rows: Any, message: str) -> None:
        """Make errors of the episodes where `rows` is true."""
        for row in np.flatnonzero(rows):
            self.faults.setdefault(int(row), Fault("invalid", message))

    def rule_out(self, rows: Bools) -> None:
        """Make far-off survivors of the episodes where `rows` is true."""
        self.ruled_out = self.ruled_out | rows
        self.failure_indices = np.where(rows, -1, self.failure_indices)
        self.distances = np.where(rows, np.inf, self.distances)

    def settle(self) -> None:
        """Take errors, distances and the simulator's own `ruled_out` from the kept steps."""
        for row, flaw in self.flaws.items():
            if flaw.step < self.lengths[row]:
                self.faults.setdefault(row, Fault("invalid", flaw.message))
        if (series := self.distance_series()) is not None:
            kept = np.where(step_mask(self.lengths, self.horizon), series, np.nan)
            self.distances = np.fmin(self.distances, np.fmin.reduce(kept, axis=1))
        # Each is NaN where only other episodes have the key.
        if "ruled_out" in self.infos:
            self.rule_out(self.infos["ruled_out"].reshape(len(self)) > 0)
        if "ruled_out" in self.traces:
            self.rule_out(self._at_the_end(self.traces["ruled_out"]).reshape(len(self)) > 0)
