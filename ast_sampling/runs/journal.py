"""What has finished since a run's last checkpoint, so that resuming need not run it again."""

import hashlib
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Tree
from ..core.episodes import EpisodeError, Episodes
from ..core.paths import Paths
from ..engine.jobs import Draw, Job, Piece, Replay
from ..results.store import record_of


class Journal:
    """The pieces finished since the last checkpoint.

    Resumed work starts from the checkpoint and asks for the same episodes again. It gets these from
    the journal, so the simulator repeats only what was running when it stopped.

    Another processor rounds otherwise, and may ask for other episodes. So a piece can be stored
    with a digest of its batch's inputs, and is then given out only for the same.
    """

    def __init__(self, stored: dict[int, Any], is_usable: bool) -> None:
        self._written = set(stored)
        self._unwritten: dict[int, tuple[Tree, Piece, bool]] = {}
        self._spans: list[range] = []
        self._recalled: dict[int, list[Piece]] = defaultdict(list)
        self._unusable = set() if is_usable else set(stored)
        self._inputs: dict[int, set[str | None]] = defaultdict(set)
        self._running: str | None = None
        for record in stored.values() if is_usable else ():
            self._recalled[record["batch"]].append(_read_piece(record))
            self._inputs[record["batch"]].add(record.get("inputs"))

    def recall(self, batch: int, inputs: str | None) -> list[Piece]:
        self._running = inputs
        return self._recalled.pop(batch, [])

    def has_strayed(self, batch: int, inputs: str | None) -> bool:
        """Whether it holds other episodes from this one on than are now asked for."""
        return bool(self._recalled) and (
            min(self._recalled) < batch or not self._inputs[batch] <= {inputs}
        )

    def forget_the_rest(self) -> None:
        self._unusable |= {each.span.start for own in self._recalled.values() for each in own}
        self._recalled.clear()

    def add(self, batch: int, piece: Piece, needs_paths: bool) -> None:
        span = piece.span
        self._spans.append(span)
        if span.start not in self._written or span.start in self._unusable:
            self._unwritten[span.start] = (
                {"batch": batch, "inputs": self._running},
                piece,
                needs_paths,
            )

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
            start: origin | _piece_record(piece if needs_paths else _lightened(piece))
            for start, (origin, piece, needs_paths) in self._unwritten.items()
            if start >= checkpoint
        }

    def mark_written(self, checkpoint: int) -> None:
        starts = (self._written - self._unusable) | self._unwritten.keys()
        self._written = {start for start in starts if start >= checkpoint}
        self._spans = [span for span in self._spans if span.start >= checkpoint]
        self._unwritten, self._unusable = {}, set()


def _lightened(piece: Piece) -> Piece:
    """Without its failures' paths: the archive commits those that matter with the journal."""
    return replace(piece, paths=piece.paths[piece.paths.episodes.errored])


def digest_of(job: Job) -> str:
    if isinstance(job, Replay):
        arrays = [job.inputs.initial_states, job.inputs.actions]
    else:  # the noise of a draw is the same on any processor
        arrays = list(job.parameters.values()) if isinstance(job, Draw) else []
    checksum = hashlib.sha256()
    for array in arrays:
        checksum.update(np.ascontiguousarray(array).ravel().data)
    return checksum.hexdigest()[:16]


def _piece_record(piece: Piece) -> Tree:
    paths = piece.paths
    return {
        "episodes": record_of(piece.episodes),
        "with_paths": paths.episodes.indices,
        "initial_states": paths.initial_states,
        "steps": paths.steps,
        "history": [piece.initial_states, piece.steps],
        "rows": {name: list(each) for name, each in piece.rows.items()},
        "errors": [[index, record_of(error)] for index, error in paths.errors.items()],
    }


def _read_piece(record: Tree) -> Piece:
    episodes = Episodes(**record["episodes"])
    errors = {index: EpisodeError(**error) for index, error in record["errors"]}
    initial_states, steps = record["history"]
    with_paths = episodes[record["with_paths"] - episodes.indices[0]]
    return Piece(
        episodes,
        Paths(with_paths, record["initial_states"], record["steps"], errors),
        initial_states,
        steps,
        record.get("rows", {}),
    )
