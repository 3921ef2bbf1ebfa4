"""Stores every episode of a run, up to a size. Which ones fit does not depend on arrival order."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..core.arrays import Tree, concatenate_trees, leaves, map_tree
from ..engine.jobs import Piece
from ..results.history import COLUMNS, OUTCOMES, ROWS, STEPS, Extent
from ..results.store import Changes, Store

_STEPS_SHARE = 0.5  # of the size, after which only an episode's row is stored
_ROW_BYTES = sum(np.dtype(kind).itemsize for kind in COLUMNS.values())
# A smaller chunk is written again as it grows, so that a slow run is not mostly headers.
_CHUNK_BYTES = 2**18


@dataclass
class _Chunk:
    """Consecutive episodes: a row for each, and the steps of the first so many."""

    rows: list[Tree] = field(default_factory=list)
    steps: list[Tree] = field(default_factory=list)
    size: int = 0

    @property
    def key(self) -> int:
        return int(self.rows[0]["indices"][0])

    def has_room(self, for_steps: bool) -> bool:
        return self.size < _CHUNK_BYTES and (self.rows[-1]["has_steps"][-1] or not for_steps)

    def records(self) -> tuple[Tree, Tree | None]:
        rows = _joined(self.rows, "indices")
        if (rows["initial_states"] == rows["initial_states"][0]).all():
            rows["initial_states"] = rows["initial_states"][:1]
        return rows, _joined(self.steps, "actions") if self.steps else None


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
        self._waiting: dict[int, tuple[Tree, Tree | None]] = {}
        self._chunks: list[_Chunk] = []
        self._deleted: list[int] = []
        self._has_news = False

    @property
    def wants_steps(self) -> bool:
        return self.extent.takes_steps and self._limit > 0

    def has_passed(self, episode: int) -> bool:
        """Whether the episode is stored or left out for good."""
        return episode < self.extent.next_episode

    def add(self, piece: Piece, is_replay: bool, is_shared: bool) -> None:
        """`is_shared` says that the piece's steps go on to code that may change them."""
        first, extent = piece.span.start, self.extent
        if self.has_passed(first) or piece.initial_states is None:
            return
        if extent.size + self._row_bytes > self._limit:
            extent.takes_steps = False
            return
        steps = piece.steps if self.wants_steps else None
        self._waiting[first] = (
            _rows(piece, is_replay),
            map_tree(np.copy, steps) if steps and is_shared else steps,
        )
        while extent.next_episode in self._waiting:
            self._admit(*self._waiting.pop(extent.next_episode))

    def catch_up(self, episodes: int) -> None:
        """All episodes below this number have come, but for those that were abandoned."""
        for first in sorted(self._waiting):
            self._admit(*self._waiting.pop(first))
        self.extent.next_episode = episodes

    def _admit(self, rows: Tree, steps: Tree | None) -> None:
        extent, lengths = self.extent, rows["lengths"]
        extent.next_episode = int(rows["indices"][-1]) + 1
        with_steps, step_bytes = 0, 0
        if steps is not None and extent.takes_steps:
            a_step = sum(leaf[:1].nbytes for _, leaf in leaves(steps))
            sizes = np.cumsum(self._row_bytes + a_step * lengths.astype(np.int64))
            with_steps = int(sizes.searchsorted(_STEPS_SHARE * self._limit - extent.size, "right"))
            kept_steps = int(lengths[:with_steps].sum())
            steps, step_bytes = map_tree(lambda leaf: leaf[:kept_steps], steps), a_step * kept_steps
            extent.takes_steps = with_steps == len(lengths)
        room = (self._limit - extent.size - step_bytes) // self._row_bytes
        if (count := int(min(len(lengths), room))) < 1:
            return

        rows["has_steps"] = np.arange(len(lengths)) < with_steps
        if not (self._chunks and self._chunks[-1].has_room(for_steps=with_steps > 0)):
            self._chunks.append(_Chunk())
        chunk, size = self._chunks[-1], count * self._row_bytes + step_bytes
        chunk.rows.append(map_tree(lambda column: column[:count], rows))
        chunk.steps += [steps] if steps and with_steps else []
        chunk.size += size
        extent.size += size
        extent.episodes += count
        extent.with_steps += with_steps
        self._has_news = True

    def forget_from(self, episode: int, store: Store) -> None:
        """Drop this episode and the later ones, which will run again and may come out otherwise."""
        if episode < self.extent.next_episode:
            all_rows, all_steps = store.read(ROWS, STEPS)
            self.extent = Extent(megabytes=self.extent.megabytes)
            self._deleted = list(all_rows)
            for key, rows in all_rows.items():
                state = rows["initial_states"]
                rows["initial_states"] = np.broadcast_to(
                    state, (len(rows["indices"]), state.shape[1])
                )
                is_earlier = rows["indices"] < episode
                has_steps = rows["has_steps"]
                for part, steps in ((has_steps, all_steps.get(key)), (~has_steps, None)):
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


def _joined(parts: list[Tree], counted_by: str) -> Tree:
    if len(parts) == 1:
        return dict(parts[0])
    return concatenate_trees(parts, [len(part[counted_by]) for part in parts])
