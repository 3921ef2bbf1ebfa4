"""The failures and errors that a run keeps. Which they are does not depend on arrival order."""

import copy
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.context import folder_episodes
from ..core.episodes import EpisodeError
from ..core.paths import Paths
from ..engine.selection import Kinds, choose, identity, ranks
from ..results.result import Result
from ..results.run_data import Failure, failure_of
from ..results.store import Changes, record_of

SAVED_ERRORS = 100
_KEPT = -1  # in place of a row of new paths


class _Entry(NamedTuple):
    """A failure that competes for a place. The best sorts first."""

    cost: float
    surprise: float
    mildness: float
    norm: float
    episode: int
    row: int
    kind: int


class Archive:
    """The failures that `choose` picks, and the first errors, by episode index."""

    def __init__(self, stored: Result) -> None:
        self.failures: dict[int, Failure] = {each.episode: each for each in stored.best_failures}
        self.errors: dict[int, EpisodeError] = dict(stored.saved_errors)
        laws = stored.problem["initial_state"], stored.problem["disturbance"]
        modes, scales = np.hstack([(law["mode"], law["scale"]) for law in laws])
        self._kind_of = Kinds(modes, scales, laws[1]["has_mode"])
        self._entries = [self._entry(each) for each in stored.best_failures]
        self.keeps_all_logs = False  # while any new episode may yet be kept
        self.mark_written()

    def add_errors(self, paths: Paths) -> None:
        if paths.errors:
            self.errors = dict(sorted((self.errors | paths.errors).items())[:SAVED_ERRORS])

    def add_failures(self, paths: Paths, keep: int) -> None:
        if not paths.episodes.failed.any():
            return
        entries = sorted([*self._entries, *self._new_entries(paths)])
        if len(self._entries) == keep and all(e.row == _KEPT for e in _chosen(entries, keep)):
            return
        chosen = _chosen(self._distinct(entries, paths), keep)
        self.failures = {each.episode: self._failure(each, paths) for each in chosen}
        self._entries = [each._replace(row=_KEPT) for each in chosen]

    def _new_entries(self, paths: Paths) -> Iterator[_Entry]:
        episodes, failed = paths.episodes, paths.episodes.failed
        actions = paths.actions.compress(failed.repeat(episodes.lengths), axis=0)
        kinds = self._kind_of(paths.initial_states[failed], actions, episodes.lengths[failed])
        columns = *ranks(episodes), episodes.indices, np.arange(len(failed))
        return map(_Entry, *(each[failed].tolist() for each in columns), kinds.tolist())

    def _entry(self, kept: Failure) -> _Entry:
        lengths = np.array([len(kept.actions)])
        (kind,) = self._kind_of(kept.initial_state[None], kept.actions, lengths)
        return _Entry(*kept.rank, _KEPT, kind)

    def _distinct(self, entries: list[_Entry], paths: Paths) -> list[_Entry]:
        """The first for any inputs, and for any episode: one run again may end otherwise."""
        seen: set[bytes | int] = set()
        firsts = []
        for entry in entries:
            marks: set[bytes | int] = {self._identity(entry, paths), entry.episode}
            if seen.isdisjoint(marks):
                seen |= marks
                firsts.append(entry)
        return firsts

    def _identity(self, entry: _Entry, paths: Paths) -> bytes:
        if entry.row == _KEPT:
            kept = self.failures[entry.episode]
            return identity(kept.initial_state, kept.actions)
        actions = paths.actions[paths.starts[entry.row] :][: paths.lengths[entry.row]]
        return identity(paths.initial_states[entry.row], actions)

    def _failure(self, entry: _Entry, paths: Paths) -> Failure:
        if entry.row == _KEPT:
            return self.failures[entry.episode]
        # A copy, so that it does not keep its whole batch in memory.
        return copy.deepcopy(failure_of(entry.episode, paths[entry.row], entry.norm))

    def set_replays(
        self, episode: int, replays: int, recurrences: int, error: str | None, may_be_luck: bool
    ) -> None:
        self.failures[episode] = replace(
            self.failures[episode],
            replays=replays,
            recurrences=recurrences,
            replay_error=error,
            may_be_luck=may_be_luck,
        )

    def make_room(self, doubted: Collection[int], spared: int) -> None:
        """Drop failures that did not recur, but for the likeliest few of each requirement."""
        dropped = {each for alike in self._by_requirement(doubted) for each in alike[spared:]}
        self.keep_only(self.failures.keys() - dropped)

    def worth_keeping(self, keep: int, doubted: Collection[int]) -> set[int]:
        """The likeliest of each requirement, and then the undoubted that `choose` picks.

        A gate may turn on the first, however seldom they recur.
        """
        likeliest = [alike[0] for alike in self._by_requirement(self.failures)]
        others = [each for each in sorted(self._entries) if each.episode not in doubted]
        chosen = [each.episode for each in _chosen(others, keep)] if others else []
        return {*list(dict.fromkeys(likeliest + chosen))[:keep]}

    def _by_requirement(self, episodes: Collection[int]) -> Iterable[list[int]]:
        """Those of `episodes` that are kept, by the requirements broken, the likeliest first."""
        alike = defaultdict(list)
        for each in sorted(self.failures.values(), key=lambda each: (each.unlikeliness, each.rank)):
            if each.episode in episodes:
                alike[tuple(each.violated)].append(each.episode)
        return alike.values()

    def keep_only(self, episodes: Collection[int], news: Iterable[Failure] = ()) -> None:
        """The `news` are kept too, beside these or in place of their earlier selves."""
        kept = {index: each for index, each in self.failures.items() if index in episodes}
        self.failures = kept | {each.episode: each for each in news}
        self._entries = [self._entry(each) for each in self.failures.values()]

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
        for folder in root.iterdir() if root.is_dir() and not self.keeps_all_logs else ():
            episodes = folder_episodes(folder.name)
            is_kept = any(index in episodes for index in (*self.failures, *self.errors))
            if episodes and not is_kept and all(map(is_finished, episodes)):
                shutil.rmtree(folder, ignore_errors=True)


def _chosen(entries: list[_Entry], keep: int) -> list[_Entry]:
    return [entries[at] for at in choose(np.array([each.kind for each in entries]), keep).tolist()]
