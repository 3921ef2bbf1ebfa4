"""Stores every episode of a run, up to a size. Which ones fit does not depend on arrival order."""

import itertools
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

import numpy as np

from ..core.arrays import Ints, Tree, concatenate_trees, layout_of, leaves, map_tree
from ..engine.jobs import Piece
from ..inventory.fingerprint import digest
from ..results.history import COLUMNS, OUTCOMES, ROWS, STEPS, Extent, initial_states_of
from ..results.store import Changes, Store

_STEPS_SHARE = 0.5  # of the size, after which only an episode's row is stored
_ROW_BYTES = sum(np.dtype(kind).itemsize for kind in COLUMNS.values())
# A smaller chunk is written again as it grows, so that a slow run is not mostly headers.
_CHUNK_BYTES = 2**18
_HEADER_BYTES = 300  # about what an array costs in the store, beside its values


@dataclass
class _Chunk:
    """Consecutive episodes: a row for each, and the steps of those that have them."""

    rows: list[Tree] = field(default_factory=list)
    steps: list[Tree] = field(default_factory=list)
    size: int = 0

    @property
    def key(self) -> int:
        return int(self.rows[0]["indices"][0])

    def has_room(self, for_steps: bool) -> bool:
        """Those with steps come first in it."""
        return self.size < _CHUNK_BYTES and (self.rows[-1]["has_steps"][-1] or not for_steps)

    def records(self) -> tuple[Tree, list[Tree] | None]:
        rows = _joined(self.rows, "indices")
        if (rows["initial_states"] == rows["initial_states"][0]).all():
            rows["initial_states"] = rows["initial_states"][:1]
        steps = [
            _joined(list(alike), "actions") for _, alike in itertools.groupby(self.steps, layout_of)
        ]
        return rows, steps or None


class HistoryWriter:
    """Takes pieces in any order, and admits their episodes in order while there is room.

    Args:
        extent: That of the history so far.
        state_size: How many values of the initial state may differ between episodes.
    """

    def __init__(self, extent: Extent, megabytes: float, state_size: int) -> None:
        self._limit, self._row_bytes = megabytes * 1e6, _ROW_BYTES + 8 * state_size
        is_same_limit = extent.megabytes == megabytes
        self.extent = replace(
            extent, megabytes=megabytes, takes_steps=extent.takes_steps or not is_same_limit
        )
        self._waiting: dict[int, tuple[Tree, list[Tree] | None]] = {}
        self._chunks: list[_Chunk] = []
        self._deleted: list[int] = []
        self._has_news = False

    @property
    def wants_steps(self) -> bool:
        return self.extent.takes_steps and self._limit > 0

    def has_passed(self, episode: int) -> bool:
        """Whether the episode is stored or left out for good."""
        return episode < self.extent.next_episode

    def add(self, piece: Piece, is_replay: bool) -> None:
        first, extent = piece.span.start, self.extent
        if self.has_passed(first) or piece.initial_states is None:
            return
        if extent.size + self._row_bytes > self._limit:
            extent.takes_steps = False
            return
        self._waiting[first] = _rows(piece, is_replay), piece.steps if self.wants_steps else None
        while extent.next_episode in self._waiting:
            self._admit(*self._waiting.pop(extent.next_episode))

    def catch_up(self, episodes: int) -> None:
        """All episodes below this number have come, but for those that were abandoned."""
        for first in sorted(self._waiting):
            self._admit(*self._waiting.pop(first))
        # Resumed work passes its checkpoints again, while the history is further on already.
        self.extent.next_episode = max(self.extent.next_episode, episodes)

    def _admit(self, rows: Tree, steps: list[Tree] | None) -> None:
        extent, lengths = self.extent, rows["lengths"].astype(np.int64)
        extent.next_episode = int(rows["indices"][-1]) + 1
        with_steps, step_bytes, kept = 0, 0, []
        if steps is not None and extent.takes_steps:
            sizes = self._step_bytes(lengths, steps)
            room = _STEPS_SHARE * self._limit - extent.size
            with_steps = int(np.cumsum(self._row_bytes + sizes).searchsorted(room, "right"))
            step_bytes, kept = (
                int(sizes[:with_steps].sum()),
                _first(steps, int(lengths[:with_steps].sum())),
            )
            extent.takes_steps = with_steps == len(lengths)
            extent.layout = digest(layout_of(kept[-1])) if kept else extent.layout
        room = (self._limit - extent.size - step_bytes) // self._row_bytes
        if (count := int(min(len(lengths), room))) < 1:
            return

        rows["has_steps"] = np.arange(len(lengths)) < with_steps
        if not (self._chunks and self._chunks[-1].has_room(for_steps=with_steps > 0)):
            self._chunks.append(_Chunk())
        chunk, size = self._chunks[-1], count * self._row_bytes + step_bytes
        chunk.rows.append(map_tree(lambda column: column[:count], rows))
        chunk.steps += kept
        chunk.size += size
        extent.size += size
        extent.episodes += count
        extent.with_steps += with_steps
        self._has_news = True

    def _step_bytes(self, lengths: Ints, steps: list[Tree]) -> Ints:
        """What each episode's steps take. One whose trace is unlike the last needs new headers."""
        sizes, ends = np.zeros_like(lengths), np.cumsum(lengths)
        layout, start = self.extent.layout, 0
        for part in steps:
            stop, arrays = start + len(part["actions"]), [leaf for _, leaf in leaves(part)]
            own = slice(*ends.searchsorted([start, stop], "right"))
            sizes[own] = lengths[own] * sum(leaf[:1].nbytes for leaf in arrays)
            before, layout = layout, digest(layout_of(part))
            if layout != before and own.start < len(sizes):
                sizes[own.start] += _HEADER_BYTES * len(arrays)
            start = stop
        return sizes

    def forget_from(self, episode: int, store: Store) -> None:
        """Drop this episode and the later ones, which will run again and may come out otherwise."""
        self._waiting.clear()
        if episode < self.extent.next_episode:
            self._chunks = []
            all_rows, all_steps = store.read(ROWS, STEPS)
            self.extent = Extent(megabytes=self.extent.megabytes)
            self._deleted = list(all_rows)
            for key, rows in all_rows.items():
                rows["initial_states"] = initial_states_of(rows)
                is_earlier = rows["indices"] < episode
                has_steps = rows["has_steps"]
                for part, steps in ((has_steps, all_steps.get(key, [])), (~has_steps, None)):
                    if (chosen := part & is_earlier).any():
                        self.extent.takes_steps = steps is not None
                        self._admit({name: each[chosen] for name, each in rows.items()}, steps)
        self.extent.next_episode = episode

    def changes(self) -> Changes:
        """What the store does not have yet, but for the `extent`."""
        rows: dict[int | str, Any] = dict.fromkeys(self._deleted)
        steps = dict(rows)
        for chunk in self._chunks if self._has_news else ():
            rows[chunk.key], steps[chunk.key] = chunk.records()
        return {ROWS: rows, STEPS: steps}

    def mark_written(self) -> None:
        self._chunks = [chunk for chunk in self._chunks[-1:] if chunk.has_room(for_steps=False)]
        self._deleted, self._has_news = [], False


def _rows(piece: Piece, is_replay: bool) -> Tree:
    episodes = piece.episodes
    outcomes = {
        "failed": episodes.failed,
        "error": episodes.errored,
        "ruled out": episodes.ruled_out,
    }
    own: Tree = {
        "outcomes": sum(OUTCOMES.index(name) * rows for name, rows in outcomes.items()),
        "is_replay": np.full(len(episodes), is_replay),
        "has_steps": np.zeros(len(episodes)),
    }
    columns = vars(episodes) | own
    rows = {name: columns[name].astype(kind) for name, kind in COLUMNS.items()}
    return rows | {"initial_states": np.array(piece.initial_states)}


def _first(steps: list[Tree], count: int) -> list[Tree]:
    """The parts that hold the first `count` steps."""
    starts = itertools.accumulate((len(part["actions"]) for part in steps), initial=0)
    return [
        map_tree(itemgetter(slice(count - start)), part)
        for part, start in zip(steps, starts, strict=False)
        if start < count
    ]


def _joined(parts: list[Tree], counted_by: str) -> Tree:
    if len(parts) == 1:
        return dict(parts[0])
    return concatenate_trees(parts, [len(part[counted_by]) for part in parts])
