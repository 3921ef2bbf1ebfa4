"""The process that loads a campaign's problems and runs its jobs. The driver does neither."""

import contextlib
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.arrays import Tree
from ..core.context import WORKER_INDICES
from ..core.errors import InputError, SimulatorError
from ..core.faults import Fault
from ..core.problem import Problem
from ..inventory.files import file_digest
from ..problems.controllers import Reference
from ..problems.describe import describe
from ..problems.loading import Located
from ..problems.sources import source_digests
from ..results.folders import lock_folder
from ..results.result import Result, open_run
from ..results.store import DATABASE, Store
from ..runs.loop import Run, create_run, start_record
from ..runs.scenario import Scenario
from ..runs.searching import first_state, run_search, with_grid_budget
from ..runs.settings import EstimateSettings, Settings
from ..workers.beacon import Beacon
from ..workers.serve import STOP
from ..workers.shipping import unpack
from .variants import Variant, changes_of

_HANDOVER_SECONDS = 15  # for the runners of a campaign that was just killed to save and leave


@dataclass(frozen=True)
class Prepared:
    """A variant of a problem, known to load.

    Attributes:
        files: Digests of the files that it was loaded from.
        import_path: Where its modules are looked for.
        live: The problem itself, or packed, if it was given as an object.
    """

    scenario: Scenario
    values: dict[str, Any]
    description: Tree
    files: list[Any]
    import_path: list[str]
    live: Problem | bytes | None = None


@dataclass(frozen=True)
class PendingJob:
    """A job to run."""

    prepared: Prepared
    settings: Settings
    folder: Path


def prepare(found: Located, folder: Path, variant: Variant) -> Prepared:
    values = variant.resolve(found.problem)
    scenario = Scenario(found.reference, folder, changes_of(values))
    varied = scenario.applied_to(found)
    description = describe(varied)
    files = _files_of(description)
    return Prepared(scenario, values, description, files, list(sys.path), varied.problem)


def _files_of(description: Tree) -> list[Any]:
    file = Path(Reference.read(description["reference"] or "").problem)
    problem_file = file_digest(file) if file.suffix.lower() == ".toml" else None
    return [description["source"], description["files"], problem_file]


def never_worked(run: Result) -> bool:
    """Whether the run holds next to nothing but errors, which would outlast their cause."""
    return not run.failures and run.errors >= max(1, 0.9 * run.episodes)


class Runner:
    """A pool worker's state. Its methods give a `Fault` for a simulator that is broken."""

    def __init__(self, driver: int, index: int, beacon: Beacon) -> None:
        self._is_own_process, self._beacon = os.getpid() != driver, beacon
        self._loaded: dict[str | None, Located] = {}

    def prepare(self, base: Scenario, variant: Variant) -> Prepared | Fault:
        try:
            with self._watched():
                if base.reference not in self._loaded:
                    self._loaded[base.reference] = base.locate()
                return replace(
                    prepare(self._loaded[base.reference], base.folder, variant), live=None
                )
        except SimulatorError as error:
            return Fault("exception", str(error))

    def run(self, task: PendingJob, slots: list[int], is_isolated: bool) -> Fault | None:
        """Run the job to its end: on a worker for each slot, or else in this process."""
        if self._is_own_process:
            os.environ[WORKER_INDICES] = ",".join(map(str, slots))
        try:
            with self._watched():
                problem = _problem_of(task.prepared)
            task = replace(task, settings=with_grid_budget(task.settings, problem.space))
            settings = task.settings.model_copy(update={"workers": len(slots) * is_isolated})
            perform, state, records = _work_of(task, problem)
            with self._stopping_gently(), _open(task, state, records) as store:
                if is_isolated:
                    perform(problem, Run(store, settings))
                else:
                    with self._watched():
                        run = Run(store, settings, lambda _: self._beacon.light())
                        perform(problem, run)
        except SimulatorError as error:
            return Fault("exception", str(error))
        return None

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        self._beacon.light()
        try:
            yield
        finally:
            self._beacon.dim()

    @contextlib.contextmanager
    def _stopping_gently(self) -> Iterator[None]:
        """Makes the pool's signal to stop an interruption, which waits until a save is whole."""
        if not self._is_own_process:
            yield
            return
        previous = signal.signal(STOP, lambda *_: signal.raise_signal(signal.SIGTERM))
        with contextlib.suppress(KeyboardInterrupt):
            try:
                yield
            finally:
                signal.signal(STOP, previous)


def _problem_of(prepared: Prepared) -> Problem:
    if prepared.live is not None:
        return unpack(prepared.live) if isinstance(prepared.live, bytes) else prepared.live
    found = prepared.scenario.locate()
    if _files_of(describe(found, with_identity=False)) != prepared.files:
        raise InputError("the problem's files changed while the campaign ran. Run it again")
    return found.problem


def _work_of(
    task: PendingJob, problem: Problem
) -> tuple[Callable[[Problem, Run], object], Tree, Tree]:
    """What takes the job to its end, and a new run's first state and own records."""
    if not isinstance(task.settings, EstimateSettings):
        return run_search, first_state(task.settings, problem.space), {}
    from ..runs import estimating  # slow to load, and most campaigns have no use for it

    records = estimating.first_records(task.prepared.description["name"])
    return estimating.run_estimate, estimating.first_state(task.settings, problem.space), records


def _open(task: PendingJob, state: Tree, records: Tree) -> Store:
    """The job's run, which is made if there is none to go on with."""
    folder, settings = task.folder, task.settings
    folder.mkdir(parents=True, exist_ok=True)
    _wait_until_free(folder)
    if (folder / DATABASE).exists():
        if not never_worked(run := open_run(folder)):
            store = Store.open(folder, to_write=True)
            store.write({"run": {"start": start_record(run.steps, run.episodes)}})
            return store
        shutil.rmtree(folder)
        folder.mkdir()
    return create_run(folder, _findable(task.prepared, folder), settings, state, records=records)


def _wait_until_free(folder: Path) -> None:
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(InputError), lock_folder(folder):
            return
        time.sleep(0.05)


def _findable(prepared: Prepared, folder: Path) -> Tree:
    """The description, with a reference by which `resume` or `explain` gets the variant too."""
    scenario, description = prepared.scenario, prepared.description
    if not scenario.changes:
        return description
    loader = scenario.save(folder)
    if scenario.reference is None:
        return description
    source = description["source"] | source_digests([loader])
    return description | {"reference": f"{loader}:problem", "source": source}
