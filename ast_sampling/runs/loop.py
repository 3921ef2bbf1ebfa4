"""The one loop: takes any stored work from its checkpoint to its end, within its budget."""

import contextlib
import importlib.metadata
import platform
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

from threadpoolctl import threadpool_limits

from .. import __version__
from ..core.arrays import Tree
from ..core.episodes import Episodes
from ..core.errors import ASTError, SimulatorError, StorageError
from ..core.problem import Problem
from ..core.reward import guide_of
from ..engine.driver.dispatcher import Dispatcher
from ..engine.driver.evaluator import Evaluator, open_evaluator
from ..engine.driver.guidance import Guidance
from ..engine.driver.tally import Progress, Tally
from ..engine.worker.state import Setup, Worker
from ..problems.identity import identify
from ..problems.loaded import imported_already
from ..problems.references import noting_imports
from ..results.folders import reading
from ..results.result import Interrupted
from ..results.store import LOGS, Store, record_of
from .interrupts import Interruptions
from .recorder import Recorder, totals
from .settings import Settings

Answer = TypeVar("Answer")

# Those whose version can change a result.
_LIBRARIES = (
    "numpy", "scipy", "numba", "cma", "keras", "tensorflow", "tensorflow-cpu", "gymnasium",
    "highway-env", "libsumo", "fmpy",
)  # fmt: skip


class Work(ABC, Generic[Answer]):
    """What a run spends its budget on, such as a search.

    It must ask for the same episodes whenever it gets the same results. Then it resumes with no
    more ado, from the journal. Work that is long keeps that short, with `Run.checkpoint`.

    Attributes:
        setup: What the workers build.
        stop_when_broken: Whether nearly all episodes ending in errors is the end of it.
        is_guided: Whether its returns include a guiding reward's bonus.
    """

    setup: Setup
    stop_when_broken = True
    is_guided = False

    def prepare(self, run: "Run", evaluate: Evaluator) -> None:
        """Go back to the recorder's `last_checkpoint`, or refuse before any episode has run."""

    @abstractmethod
    def perform(self, run: "Run", evaluate: Evaluator) -> Answer: ...


class Run:
    """One sitting of the work in `store`. A new run is one at its first checkpoint.

    Attributes:
        has_begun: Whether it got past building the simulator and preparing the work.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        on_progress: Callable[[Progress], None] | None = None,
        checkpoint_seconds: float | None = None,
        dispatcher: Callable[..., Dispatcher] = Dispatcher,
    ) -> None:
        self.store, self.settings, self._dispatcher = store, settings, dispatcher
        self.interruptions = Interruptions()
        self.recorder = Recorder(
            store, settings, self.interruptions, on_progress, checkpoint_seconds
        )
        self.budget, self.has_begun = self.recorder.budget, False

    def perform(self, work: Work[Answer]) -> Answer:
        """However this ends, the workers are gone and what had finished is saved."""
        with self.interruptions.listening(), noting_imports(), contextlib.ExitStack() as workers:
            try:
                try:
                    # One thread sums in one order anywhere, and leaves the cores to the workers.
                    workers.enter_context(threadpool_limits(1, "blas"))
                    evaluate = workers.enter_context(
                        self.evaluator(work.setup, work.stop_when_broken, work.is_guided)
                    )
                    work.prepare(self, evaluate)
                    self.begin(evaluate)
                    answer = work.perform(self, evaluate)
                    evaluate.dispatcher.health.check(fewest_episodes=3)
                    self._note_traces_left(work.setup.problem)
                    return answer
                finally:
                    self.interruptions.ignore()
            except BaseException as error:
                has_news = self.has_begun and self.recorder.status == "unfinished"
                if has_news and not isinstance(error, StorageError):
                    self.recorder.commit()
                    self._note_traces_left(work.setup.problem)
                raise

    def _note_traces_left(self, problem: Problem) -> None:
        if self.store.folder is not None and not self.settings.workers:
            self.recorder.note_afterwards(identify(problem))

    @contextlib.contextmanager
    def evaluator(
        self, setup: Setup, stop_when_broken: bool = True, is_guided: bool = False
    ) -> Iterator[Evaluator]:
        """Workers whose episodes this run records, as of its last checkpoint."""
        last, guide = self.recorder.last_checkpoint, guide_of(setup.problem.reward)
        with reading(self.store.folder):
            undisturbed = last["undisturbed"] and Episodes(**last["undisturbed"])
            guidance = Guidance(*guide, last["found"]) if guide and is_guided else None
        with open_evaluator(
            setup,
            self.settings,
            self.budget,
            seed=self.settings.seed,
            batch=self.settings.batch,
            ledger=self.recorder,
            log_root=self.store.folder and self.store.folder / LOGS,
            undisturbed=undisturbed,
            guidance=guidance,
            stop_when_broken=stop_when_broken,
            make_dispatcher=self._dispatcher,
        ) as evaluate:
            evaluate.expect_rows(self.recorder.rows)
            if self.store.folder is not None:
                self.recorder.note_loads(
                    [*imported_already(setup.problem, not self.settings.workers)]
                )
            yield evaluate

    def begin(self, evaluate: Evaluator) -> None:
        signals = evaluate.dispatcher.signals().to_record()
        can_fail = evaluate.dispatcher.pool.run_on_each(Worker.can_fail)[0]
        self.store.write({"run": {"signals": signals, "can_fail": can_fail}})
        self.has_begun = True

    def checkpoint(
        self, evaluate: Evaluator, state: Tree, status: str = "unfinished", can_wait: bool = False
    ) -> None:
        """Save all that it takes to go on from here. `state` is the work's own.

        With `can_wait`, it is written while the next episodes run.
        """
        undisturbed, guidance = evaluate.undisturbed, evaluate.guidance
        shared = _checkpoint(
            evaluate.tally,
            None if undisturbed is None else record_of(undisturbed),
            guidance and guidance.found,
        )
        self.recorder.commit(state | shared, status, can_wait)


def perform_stored(run: Run, work: Work[None] | None, read: Callable[[Store], Answer]) -> Answer:
    """What `read` finds in the store after `work`. Whatever stops the work carries that along."""
    try:
        if work is not None:
            run.perform(work)
    except KeyboardInterrupt:
        raise Interrupted(read(run.store)) from None
    except BaseException as error:
        if run.has_begun and isinstance(error, SimulatorError):
            error.result = read(run.store)
        elif run.has_begun and run.store.folder is not None:
            error.add_note(f"The run so far is saved in {run.store.folder}")
        raise
    return read(run.store)


@contextlib.contextmanager
def discarding_a_false_start(run: Run, keep_folder: bool) -> Iterator[None]:
    """Removes a new run that is refused before it begins, so that its folder can be used again."""
    try:
        yield
    except ASTError:
        if not run.has_begun:
            run.store.discard(keep_folder)
        raise


def _checkpoint(tally: Tally, undisturbed: Tree | None = None, found: object = None) -> Tree:
    return {
        "version": __version__,
        "tally": asdict(tally),
        "undisturbed": undisturbed,
        "found": found,
    }


def create_run(
    folder: Path | None,
    problem: Tree,
    settings: Settings,
    state: Tree | None = None,
    hints: Tree | None = None,
    records: Tree | None = None,
) -> Store:
    """A store that holds no episode yet.

    Args:
        problem: Its description.
        state: The work's own part of the first checkpoint.
        records: More for the table `run`, such as the one that tells its kind.
    """
    run: dict[int | str, Tree | None] = {
        "hints": hints,
        "settings": settings.model_dump(),
        "problem": problem | {"run_folder": folder and str(folder)},
        "versions": versions(),
        "start": start_record(),
        "totals": totals(Tally(), "unfinished"),
        "checkpoint": (state or {}) | _checkpoint(Tally()),
    }
    run.update((records or {}).items())
    return Store.create(folder, {"run": run})


def start_record(steps: int = 0, episodes: int = 0) -> Tree:
    """The moment from which a run's pace is measured, and what it had spent by then."""
    return {"time": time.time(), "steps": steps, "episodes": episodes}


@cache
def versions() -> dict[str, str]:
    found = {
        "ast-sampling": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
    }
    for package in _LIBRARIES:
        for installed in importlib.metadata.distributions(name=package):
            found.setdefault(package, installed.version)
    return found
