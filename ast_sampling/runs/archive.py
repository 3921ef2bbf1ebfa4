"""The failures and errors that a run keeps. Which they are does not depend on arrival order."""

import copy
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.context import folder_episodes
from ..core.episodes import EpisodeError
from ..core.paths import Paths
from .encoding import record_of
from .result import Failure, Result, failure_of
from .store import Changes

SAVED_ERRORS = 100


class Archive:
    """The best distinct failures, and the first errors, by episode index."""

    def __init__(self, stored: Result) -> None:
        self.failures: dict[int, Failure] = {each.episode: each for each in stored.best_failures}
        self.errors: dict[int, EpisodeError] = dict(stored.saved_errors)
        self.mark_written()

    def add_errors(self, paths: Paths) -> None:
        if paths.errors:
            self.errors = dict(sorted((self.errors | paths.errors).items())[:SAVED_ERRORS])

    def add_failures(self, paths: Paths, keep: int) -> None:
        episodes = paths.episodes
        failed = np.flatnonzero(episodes.failed)
        for row in failed[episodes[failed].ranking()].tolist():
            index, norm = int(episodes.indices[row]), float(episodes.norms[row])
            worst = max(self.failures.values(), key=lambda each: each.rank, default=None)
            is_full = worst is not None and len(self.failures) >= keep
            if worst and is_full and (-episodes.returns[row], norm, index) > worst.rank:
                return
            # A copy, so that it does not keep its whole batch in memory.
            failure = copy.deepcopy(failure_of(index, paths[row], norm))
            rival = self._twin(failure) or self.failures.get(index) or (worst if is_full else None)
            if rival is None or failure.rank < rival.rank:
                self.failures = {
                    at: each for at, each in self.failures.items() if each is not rival
                }
                self.failures[index] = failure

    def _twin(self, failure: Failure) -> Failure | None:
        """The kept failure with the same inputs."""
        for other in self.failures.values():
            if (
                other.norm == failure.norm
                and np.array_equal(other.actions, failure.actions)
                and np.array_equal(other.initial_state, failure.initial_state)
            ):
                return other
        return None

    def set_replays(self, episode: int, replays: int, recurrences: int) -> None:
        self.failures[episode] = replace(
            self.failures[episode], replays=replays, recurrences=recurrences
        )

    def changes(self) -> Changes:
        """What the store does not have yet."""
        return {
            table: {index: None for index in old if index not in new}
            | {index: record_of(each) for index, each in new.items() if old.get(index) is not each}
            for table, old, new in (
                ("failures", self._written[0], self.failures),
                ("errors", self._written[1], self.errors),
            )
        }

    def mark_written(self) -> None:
        self._written = dict(self.failures), dict(self.errors)

    def prune_logs(self, root: Path, is_finished: Callable[[int], bool]) -> None:
        """Delete the log folders of finished episodes that are not kept."""
        for folder in root.iterdir() if root.is_dir() else ():
            episodes = folder_episodes(folder.name)
            is_kept = any(index in episodes for index in (*self.failures, *self.errors))
            if episodes and not is_kept and all(map(is_finished, episodes)):
                shutil.rmtree(folder, ignore_errors=True)
