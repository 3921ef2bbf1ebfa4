"""Every episode of a run, as read from its store."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Self, overload

import numpy as np

from ..core.arrays import Array, Bools, Floats, Ints, Tree, concatenate_trees, map_tree, step_mask
from ..core.errors import InputError

ROWS, STEPS = "history", "history_steps"  # the store's tables
OUTCOMES = ("survived", "failed", "error", "ruled out")  # stored by their place here
COLUMNS = {
    "indices": np.int64,
    "outcomes": np.uint8,
    "is_replay": np.bool_,
    "has_steps": np.bool_,
    "lengths": np.int32,
    "distances": np.float64,
    "surprises": np.float64,
    "log_likelihoods": np.float64,
    "returns": np.float64,
}


@dataclass
class Extent:
    """How much a run's history holds.

    Attributes:
        size: In bytes.
        next_episode: The first that is neither stored nor left out yet.
        takes_steps: Whether there was room for the last episode's actions and trace.
        layout: A digest of the signals, and their kinds, in the last trace that it took.
    """

    megabytes: float = 0.0
    episodes: int = 0
    with_steps: int = 0
    size: int = 0
    next_episode: int = 0
    takes_steps: bool = True
    layout: str = ""

    def shortfall(self, episodes: int) -> str | None:
        """What is left out of a run that has had this many episodes, in words."""
        if self.with_steps >= episodes:
            return None
        rows = "all" if self.episodes >= episodes else f"{self.episodes:,} of"
        held = (
            f"The history holds {rows} {episodes:,} episodes, "
            f"{self.with_steps:,} with their actions and traces."
        )
        if self.takes_steps or not self.megabytes:
            return held
        return f"{held} To keep more than {self.megabytes:g} MB, raise --history-mb."


def initial_states_of(rows: Tree) -> Floats:
    """One for each row of a stored chunk, which holds a single one if all are the same."""
    states = rows["initial_states"]
    return np.broadcast_to(states, (len(rows["indices"]), states.shape[1]))


class _Steps:
    """The actions and traces of a whole history, end to end. They are read on first use."""

    def __init__(self, read: Callable[[str], Mapping[int, Any]], channels: int) -> None:
        self._read, self._none = read, {"actions": np.empty((0, channels)), "trace": {}}

    @cached_property
    def _parts(self) -> tuple[list[Tree], Ints]:
        """Each has traces of one layout. With them come their first steps' numbers."""
        parts = [part for chunk in self._read(STEPS).values() for part in chunk]
        return parts, np.cumsum([0, *(len(part["actions"]) for part in parts)])

    def take(self, places: Ints) -> Tree:
        if not len(places):
            return dict(self._none)
        parts, starts = self._parts
        owners = starts.searchsorted(places, "right") - 1
        cuts = np.flatnonzero(np.diff(owners)) + 1
        taken = [
            map_tree(itemgetter(own - starts[owner]), parts[owner])
            for own, owner in zip(np.split(places, cuts), owners[np.append(0, cuts)], strict=True)
        ]
        return concatenate_trees(taken, [len(each["actions"]) for each in taken])


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """A run's episodes in their order, as arrays with one row each. See docs/reference.md.

        history = search("walk1d", budget=5000).history
        near_misses = history[(history.outcomes == "survived") & (history.distances < 1)]

    Attributes:
        indices: Each one's number in the run, which is a `Failure`'s `episode`.
        outcomes: "survived", "failed", "error" or "ruled out".
        is_replay: Whether it only ran a failure again, to verify it.
        has_steps: Whether its actions and trace are stored.
        left_out: How many of the run's episodes have no row.
    """

    indices: Ints
    outcomes: Array
    is_replay: Bools
    has_steps: Bools
    lengths: Ints
    distances: Floats
    surprises: Floats
    log_likelihoods: Floats
    returns: Floats
    initial_states: Floats
    _starts: Ints
    left_out: int = field(kw_only=True)
    _names: list[str] = field(kw_only=True)
    _steps: _Steps = field(kw_only=True)

    @classmethod
    def read(
        cls, read: Callable[[str], Mapping[int, Tree]], problem: Tree, extent: Extent, episodes: int
    ) -> Self:
        """`read` gives a table's records. Rows beyond `extent` have come since, and are ignored."""
        names = problem["initial_state"]["names"]
        chunks = list(read(ROWS).values()) if extent.episodes else []

        def column(parts: list[Array], empty: Array) -> Array:
            return np.concatenate([empty, *parts])[: extent.episodes]

        rows = {
            name: column([each[name] for each in chunks], np.empty(0, kind))
            for name, kind in COLUMNS.items()
        }
        rows["outcomes"] = np.array(OUTCOMES)[rows["outcomes"]]
        states = [initial_states_of(each) for each in chunks]
        stored = rows["lengths"].astype(np.int64) * rows["has_steps"]
        return cls(
            **rows,
            initial_states=column(states, np.empty((0, len(names)))),
            _starts=np.cumsum(stored) - stored,
            left_out=max(episodes - len(stored), 0),
            _names=names,
            _steps=_Steps(read, len(problem["disturbance"]["names"])),
        )

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return (
            f"<History: {len(self):,} episodes, {self.has_steps.sum():,} with their steps, "
            f"{self.left_out:,} left out>"
        )

    @overload
    def __getitem__(self, rows: int) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, rows: slice | Array | list[int]) -> Self: ...

    def __getitem__(self, rows: Any) -> dict[str, Any] | Self:
        """Some rows as a history, or one as a mapping, whose `actions` and `trace` may be None."""
        if not isinstance(rows, int | np.integer):
            arrays = (each.name for each in fields(self) if not each.kw_only)
            return replace(self, **{name: getattr(self, name)[rows] for name in arrays})
        start, length = self._starts[rows], self.lengths[rows]
        steps: Tree = {"actions": None, "trace": None}
        if self.has_steps[rows]:
            steps = self._steps.take(start + np.arange(length))
        scalars = {name: column[rows].item() for name, column in self._scalars().items()}
        return scalars | {"initial_state": self.initial_states[rows]} | steps

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[row] for row in range(len(self)))

    def _scalars(self) -> dict[str, Array]:
        return {
            "episode": self.indices,
            "outcome": self.outcomes,
            "is_replay": self.is_replay,
            "length": self.lengths,
            "distance": self.distances,
            "surprise": self.surprises,
            "log_likelihood": self.log_likelihoods,
            "return": self.returns,
            "has_steps": self.has_steps,
        }

    def table(self) -> dict[str, Array]:
        """A column for each fact and each value of the initial state, as `DataFrame` takes them."""
        states = zip(self._names, self.initial_states.T, strict=True)
        return self._scalars() | {f"initial_state.{name}": values for name, values in states}

    def steps(self) -> Tree:
        """The `actions` and the `trace` of all these episodes, end to end, with a row a step."""
        if not self.has_steps.all():
            raise InputError(
                f"the actions and traces of {(~self.has_steps).sum():,} of these episodes did not "
                "fit in the run's history. Take history[history.has_steps], or raise history_mb"
            )
        shifts = self._starts - (np.cumsum(self.lengths) - self.lengths)
        places = np.repeat(shifts, self.lengths) + np.arange(self.lengths.sum())
        return self._steps.take(places)

    @property
    def actions(self) -> Floats:
        """(episodes, longest, channels), with NaN after each one's end."""
        return self._padded(self.steps()["actions"])

    @property
    def traces(self) -> Tree:
        """Each signal as (episodes, longest, ...), with NaN or empty text after each one's end."""
        return map_tree(self._padded, self.steps()["trace"])

    def _padded(self, flat: Array) -> Array:
        mask, is_text = step_mask(self.lengths, self.lengths.max(initial=0)), flat.dtype.kind == "U"
        padded = np.full(
            mask.shape + flat.shape[1:], "" if is_text else np.nan, flat.dtype if is_text else float
        )
        padded[mask] = flat
        return padded
