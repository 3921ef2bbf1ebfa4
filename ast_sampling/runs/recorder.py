"""Writes a run to its store as it goes."""

import copy
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from .. import __version__
from ..core.arrays import Tree
from ..engine.driver.evaluator import Evaluator
from ..engine.driver.ledger import Ledger, Purpose
from ..engine.driver.tally import Progress, Tally
from ..engine.jobs import Job, Piece
from ..inventory.files import Load
from ..problems.loaded import Loaded
from ..results.folders import reading
from ..results.result import read_result
from ..results.store import LOGS, Changes, Store, kind_of
from .archive import Archive
from .history_writer import HistoryWriter
from .interrupts import Interruptions
from .journal import Journal, digest_of
from .settings import Settings

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 1.0
# Later than a checkpoint, so that a fast search, whose iterations are short, never journals.
_JOURNAL_SECONDS = 1.5
_GRACE_SECONDS = 0.25  # for which a commit that is due may wait for the workers to be busy
_PROGRESS_ROWS = 1000


def totals(
    tally: Tally, status: str, nominal_fails: bool = False, repeated: int = 0, seconds: float = 0.0
) -> Tree:
    """The record that a result's counts are read from."""
    counts = {name: value for name, value in asdict(tally).items() if not name.startswith("best")}
    return counts | {
        "status": status,
        "nominal_fails": nominal_fails,
        "repeated_episodes": repeated,
        "seconds": seconds,
    }


class Recorder(Ledger):
    """Collects what finishes, and commits it about once a second.

    Workers idle between two batches, so it puts off what it can until they are busy again.

    Attributes:
        status: The run's, as last committed.
        irregularity: Why an episode did not repeat, if one did not.
        noise: The standard deviation of the distance between repeats.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        interruptions: Interruptions,
        on_progress: Callable[[Progress], None] | None,
        checkpoint_seconds: float | None = None,
    ) -> None:
        self._store, self._interruptions, self._on_progress = store, interruptions, on_progress
        self._stored = stored = read_result(store)
        store.upgrade()
        self._archive = Archive(stored)
        self._put_off: deque[Callable[[], None]] = deque()
        with reading(store.folder):
            run, journal = store.read("run", "journal")
            self.last_checkpoint: Tree = run["checkpoint"]
            super().__init__(Tally(**self.last_checkpoint["tally"]))
            # Another version's solver may ask for other episodes than the journal holds.
            is_usable = self.last_checkpoint["version"] == __version__
            self._journal = Journal(journal, is_usable)
            # A search stores each failure with its own inputs, so no mix-up can make one false.
            self._checks_inputs = store.folder is not None and kind_of(run) != "search"
            self._decisions: Tree = run.get("decisions", {}) if is_usable else {}
            initial = stored.problem["initial_state"]
            state_size = len(initial["names"]) * initial["searched"]
            self._history = HistoryWriter(
                stored.history_extent, settings.history_size(stored.problem), state_size
            )
            if not is_usable:
                self._history.forget_from(self.tally.episodes, store)
            self._iterations = [row["iteration"] for row in stored.progress]
        self.repeated_episodes = stored.repeated_episodes
        self.irregularity, self.rows = stored.irregularity, stored.rows
        self.noise, self._bests = stored.noise, copy.deepcopy(stored.bests)
        self.loaded, self._undisturbed_trace = Loaded(stored.loaded), stored.undisturbed_trace
        self._unwritten: dict[int | str, Any] = {}
        self.status: str = stored.status
        self._nominal_fails, self.budget = (
            stored.nominal_fails,
            settings.limit(stored.problem["horizon"]),
        )
        self._checkpointed = self.tally.episodes
        self._interval = CHECKPOINT_SECONDS if checkpoint_seconds is None else checkpoint_seconds
        self._progress: dict[int | str, Any] = {}
        self._started = self._committed = self._saved_state = time.monotonic()
        self._deadline = self._started + (settings.time_limit or math.inf)

    @property
    def archive(self) -> Archive:
        self._catch_up()
        return self._archive

    @property
    def wants_steps(self) -> bool:
        return self._history.wants_steps

    def recall(self, batch: int, job: Job) -> list[Piece]:
        if not self._checks_inputs:
            return self._journal.recall(batch, None)
        self._catch_up()  # while the journal still has the last batch's digest
        if self._journal.has_strayed(batch, inputs := digest_of(job)):
            logger.info("from episode %d on, the journal holds other episodes; running anew", batch)
            with self._interruptions.held():
                self._journal.forget_the_rest()
                archive = self.archive
                archive.keep_only([each for each in archive.failures if each < batch])
                archive.errors = {at: each for at, each in archive.errors.items() if at < batch}
                self.commit()  # so that the history is whole in the store
                self._history.forget_from(batch, self._store)
                self.commit()
        return self._journal.recall(batch, inputs)

    def record(self, batch: int, piece: Piece, purpose: Purpose) -> None:
        self._put_off.append(partial(self._take_in, batch, piece, purpose))
        if purpose.needs_paths:  # whoever gets its arrays may write to them
            self._catch_up()

    def _take_in(self, batch: int, piece: Piece, purpose: Purpose) -> None:
        self._history.add(piece, purpose.is_replay)
        if self._history.has_passed(piece.span.start):  # so the journal need not carry these
            piece = replace(piece, initial_states=None, steps=None)
        if self._store.folder is not None:  # or nothing could resume from it
            self._journal.add(batch, piece, purpose.needs_paths)
        self._archive.add_errors(piece.paths)
        if not purpose.is_replay:
            self._bests.add(piece.episodes)
        if purpose.keep:
            self._archive.add_failures(piece.paths, purpose.keep)

    def _catch_up(self) -> None:
        if self._put_off:
            with self._interruptions.held():
                while self._put_off:
                    self._put_off.popleft()()

    def use_the_wait(self) -> None:
        self._catch_up()
        self._commit_news_after(_JOURNAL_SECONDS)

    def _commit_news_after(self, seconds: float) -> None:
        if time.monotonic() - self._committed > seconds:
            self._catch_up()
            if self._journal.has_news:
                self.commit()

    def tick(self) -> bool:
        self._interruptions.raise_if_requested()
        self._commit_news_after(_JOURNAL_SECONDS + _GRACE_SECONDS)
        if self._on_progress is not None:
            self._on_progress(Progress(self.tally, self.budget.share_used(self.tally)))
        return self.has_time_left

    @property
    def has_time_left(self) -> bool:
        return time.monotonic() < self._deadline

    def run_undisturbed(self, evaluate: Evaluator, warns: bool = True) -> None:
        """Whatever the time limit, since all else is measured against it."""
        deadline, self._deadline = self._deadline, math.inf
        path = evaluate.run_undisturbed()[0]
        self._deadline, self._nominal_fails = deadline, path["outcome"] == "failed"
        self._undisturbed_trace = path["env_infos"]
        rows = {name: list(each) for name, each in evaluate.settings.rows.items()}
        self._store.write({"run": {"undisturbed_trace": path["env_infos"], "rows": rows}})
        self.rows = rows
        if self._nominal_fails and warns and evaluate.space.flat_parameters.any():
            logger.warning("the problem fails in the middle of the ranges, with no disturbance")
        elif self._nominal_fails and warns:
            logger.warning("the problem fails with no disturbance at all")

    def decide(self, choose: Callable[[], list[Tree]]) -> list[Tree]:
        """What `choose` gives, or gave at this episode before an interruption.

        The archive of a resumed run is ahead of its checkpoint, and so is the clock. What is chosen
        by either must be remembered, or the journal would answer other questions than were asked.
        """
        if (key := str(self.tally.episodes)) not in self._decisions:
            with self._interruptions.held():
                self._decisions[key] = choose()
                self._unwritten["decisions"] = self._decisions
        decision: list[Tree] = self._decisions[key]
        return decision

    def unverified(self) -> list[int]:
        """The kept failures that have not been replayed."""
        return sorted(index for index, each in self.archive.failures.items() if not each.replays)

    def undisturbed_path(self, evaluate: Evaluator) -> Tree | None:
        """As much of it as it takes to compare it with another run of it."""
        if (episode := evaluate.undisturbed) is None or episode.errored[0]:
            return None
        distance = float(episode.distances[0])
        return {
            "outcome": "failed" if episode.failed[0] else "survived",
            "error": None,
            "failure_index": int(episode.failure_indices[0]),
            "distance": None if math.isnan(distance) else distance,
            "initial_state": evaluate.space.undisturbed()[0][0],
            "actions": evaluate.space.undisturbed()[1][0, : episode.lengths[0]],
            "env_infos": self._undisturbed_trace,
        }

    def note_loads(self, loads: list[Load]) -> None:
        if self._store.folder is not None and self.loaded.add(loads):
            self._unwritten["loaded"] = self.loaded.record

    def note(self, **records: Tree) -> None:
        """Have the next commit put these in the table `run`."""
        self._unwritten.update(records)

    def note_afterwards(self, identity: Tree) -> None:
        """Store the problem's identity as running it in this process has left it."""
        self.loaded.record["afterwards"] = identity
        self._store.write({"run": {"loaded": self.loaded.record}})

    @property
    def is_checkpoint_due(self) -> bool:
        return time.monotonic() - self._saved_state >= self._interval

    def _seconds(self) -> float:
        return self._stored.seconds + time.monotonic() - self._started

    def add_progress(self, iteration: int, figures: Mapping[str, float]) -> None:
        """Add an iteration's row. A long run keeps evenly spaced rows, and the latest."""
        row = {"iteration": iteration, "seconds": self._seconds(), **asdict(self.tally)}
        self._progress[iteration] = {name: float(value) for name, value in figures.items()} | row
        stride = 2 ** (iteration // _PROGRESS_ROWS).bit_length()
        is_new_stride = iteration % _PROGRESS_ROWS == 0
        for earlier in list(self._iterations) if is_new_stride else self._iterations[-1:]:
            if earlier % stride:
                self._iterations.remove(earlier)
                self._progress[earlier] = None
        self._iterations.append(iteration)

    def commit(
        self, checkpoint: Tree | None = None, status: str = "unfinished", can_wait: bool = False
    ) -> None:
        """Write all that is new, in one transaction. A checkpoint replaces the journal.

        With `can_wait`, what is new now is written once the workers are busy.
        """
        with self._interruptions.held():
            self._catch_up()
            covered = self.tally.episodes if checkpoint else self._checkpointed
            if checkpoint:
                self._history.catch_up(covered)
                self._decisions = self._unwritten["decisions"] = {
                    at: each for at, each in self._decisions.items() if int(at) > covered
                }
            run: dict[int | str, Any] = {
                "totals": totals(
                    self.tally, status, self._nominal_fails, self.repeated_episodes, self._seconds()
                )
            }
            run["history"] = asdict(self._history.extent)
            run["irregularity"] = self.irregularity and asdict(self.irregularity)
            run["noise"], run["bests"] = self.noise, vars(self._bests)
            run |= self._unwritten
            changes = {
                "run": run,
                "journal": self._journal.changes(covered),
                **self._archive.changes(),
                **self._history.changes(),
            }
            if checkpoint:
                run["checkpoint"], changes["progress"] = checkpoint, self._progress
            if can_wait:  # the work goes on, and changes its state in place
                changes["run"] = copy.deepcopy(run)
                self._put_off.append(partial(self._write, changes, covered, status))
            else:
                self._write(changes, covered, status)
            self._journal.mark_written(covered)
            self._archive.mark_written()
            self._unwritten = {}
            self._history.mark_written()
            self._checkpointed, self._committed = covered, time.monotonic()
            self.status = status
            if checkpoint:
                self._progress, self._saved_state = {}, self._committed
                self.last_checkpoint = checkpoint

    def _write(self, changes: Changes, covered: int, status: str) -> None:
        self._store.write(changes)
        if self._store.folder is not None:
            self._archive.prune_logs(
                self._store.folder / LOGS,
                lambda episode: (
                    status != "unfinished" or episode < covered or self._journal.holds(episode)
                ),
            )
