"""The pieces finished since the last checkpoint.

A resumed solver starts from the checkpoint and asks for the same episodes again. It gets these
from the journal, so the simulator repeats only what was running when the search stopped.
"""

from collections import defaultdict
from typing import Any

from ..sampling.jobs import Piece
from .encoding import piece_record, read_piece


class Journal:
    def __init__(self, stored: dict[int, Any], is_usable: bool) -> None:
        self._written = set(stored)
        self._unwritten: dict[int, tuple[int, Piece, bool]] = {}
        self._spans: list[range] = []
        self._recalled: dict[int, list[Piece]] = defaultdict(list)
        self._unusable = set() if is_usable else set(stored)
        for record in stored.values() if is_usable else ():
            self._recalled[record["batch"]].append(read_piece(record))

    def recall(self, batch: int) -> list[Piece]:
        return self._recalled.pop(batch, [])

    def add(self, batch: int, piece: Piece, needs_paths: bool) -> None:
        span = piece.span
        self._spans.append(span)
        if span.start not in self._written or span.start in self._unusable:
            self._unwritten[span.start] = batch, piece, needs_paths

    def holds(self, episode: int) -> bool:
        return any(episode in span for span in reversed(self._spans))

    @property
    def has_news(self) -> bool:
        return bool(self._unwritten)

    def changes(self, checkpoint: int) -> dict[int | str, Any]:
        """What to write and delete, given that a checkpoint covers the episodes below this one."""
        stale = {start for start in self._written if start < checkpoint} | self._unusable
        deletions: dict[int | str, Any] = dict.fromkeys(stale)
        return deletions | {
            start: {"batch": batch} | piece_record(piece if needs_paths else _lightened(piece))
            for start, (batch, piece, needs_paths) in self._unwritten.items()
            if start >= checkpoint
        }

    def mark_written(self, checkpoint: int) -> None:
        starts = (self._written - self._unusable) | self._unwritten.keys()
        self._written = {start for start in starts if start >= checkpoint}
        self._spans = [span for span in self._spans if span.start >= checkpoint]
        self._unwritten, self._unusable = {}, set()


def _lightened(piece: Piece) -> Piece:
    """Without its failures' paths: the archive commits those that matter with the journal."""
    return Piece(piece.episodes, piece.paths[piece.paths.episodes.errored])
