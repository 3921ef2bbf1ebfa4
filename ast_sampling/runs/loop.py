"""The search loop: the undisturbed episode, the solver's iterations, and verification."""

import contextlib
import importlib.metadata
import os
import platform
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path

from threadpoolctl import threadpool_limits

from .. import __version__
from ..core.arrays import Tree
from ..core.episodes import Episodes
from ..core.errors import InputError, SimulatorError, StorageError
from ..core.plugins import load_plugin
from ..core.problem import Problem
from ..core.reward import guide_of
from ..core.space import Space
from ..engine.driver.dispatcher import Dispatcher
from ..engine.driver.evaluator import BudgetSpent, Evaluator
from ..engine.driver.guidance import Guidance
from ..engine.driver.tally import Budget, Progress, Tally
from ..engine.jobs import BatchSettings
from ..engine.noise import solver_rng
from ..engine.worker.state import Setup
from ..policies.base import Inputs
from ..results.folders import fresh_folder, full_path, reading
from ..results.result import Interrupted, Result, read_result
from ..results.store import LOGS, Store, record_of
from ..solvers.base import Solver, SolverOptions
from .hints import follow_hints
from .interrupts import Interruptions
from .recorder import Recorder, totals
from .settings import Settings


@dataclass
class SearchRound:
    """One stretch of searching under one budget, ended by verification.

    Extending a run adds a leg. An interrupted leg is first finished under its own budget, so the
    result does not depend on when the interruption came.
    """

    steps: float
    episodes: float
    keep: int
    stop_at_first_failure: bool
    phase: str = "search"  # then verify, then done
    ending: str = "finished"
    to_verify: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, settings: Settings, horizon: int) -> "SearchRound":
        limit, keep = settings.limit(horizon), settings.failures_to_keep(horizon)
        return cls(limit.steps, limit.episodes, keep, settings.stop_at_first_failure)

    @property
    def budget(self) -> Budget:
        return Budget(self.steps, self.episodes)


def checkpoint(
    leg: SearchRound,
    tally: Tally,
    iteration: int = 0,
    undisturbed: Episodes | None = None,
    solver: Tree | None = None,
    guidance: Guidance | None = None,
) -> Tree:
    """All that it takes to go on from between two iterations."""
    return {
        "version": __version__,
        "leg": asdict(leg),
        "tally": asdict(tally),
        "iteration": iteration,
        "undisturbed": None if undisturbed is None else record_of(undisturbed),
        "solver": solver,
        "found": guidance and guidance.found,
    }


def read_solver(settings: Settings) -> tuple[type[Solver], SolverOptions]:
    kind = load_plugin("solver", settings.solver)
    if not (isinstance(kind, type) and issubclass(kind, Solver)):
        raise InputError(f"the solver {settings.solver!r} must be a subclass of Solver")
    return kind, kind.Options.read(settings.solver_options, f"{settings.solver} option")


def refuse_seeds(kind: type[Solver], settings: Settings, space: Space) -> None:
    if not (space.has_mode or kind.accepts_seeds):
        raise InputError(
            f"the solver {settings.solver} cannot search seeds. "
            "Use auto, mcts, go-explore or random"
        )


class Search:
    """Takes a stored run from its checkpoint to its end. A new run is one at its first."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        store: Store,
        on_progress: Callable[[Progress], None] | None,
    ) -> None:
        self._problem, self._settings, self._store = problem, settings, store
        self._interruptions = Interruptions()
        with reading(store.folder):
            (run,) = store.read("run")
            self._start = start = run["checkpoint"]
            self._hints = run.get("hints")
            self._leg, self._iteration = SearchRound(**start["leg"]), start["iteration"]
        self._recorder = Recorder(store, start, self._interruptions, on_progress)
        self.has_begun = False

    def run(self) -> Result:
        if self._leg.phase == "done" and not self._has_another_leg():
            return read_result(self._store)
        with self._interruptions.listening(), contextlib.ExitStack() as workers:
            try:
                try:
                    self._prepare(workers)
                    self._run_legs()
                finally:
                    self._interruptions.ignore()
            except BaseException as error:
                if (
                    self.has_begun
                    and self._leg.phase != "done"
                    and not isinstance(error, StorageError)
                ):
                    self._recorder.commit()
                if isinstance(error, KeyboardInterrupt):
                    raise Interrupted(read_result(self._store)) from None
                if self.has_begun and isinstance(error, SimulatorError):
                    error.result = read_result(self._store)
                elif self.has_begun and self._store.folder is not None:
                    error.add_note(f"The run so far is saved in {self._store.folder}")
                raise
        return read_result(self._store)

    def _prepare(self, cleanup: contextlib.ExitStack) -> None:
        settings, recorder, start = self._settings, self._recorder, self._start
        recorder.budget = settings.limit(self._problem.horizon)
        if settings.time_limit is not None:
            recorder.deadline = time.monotonic() + settings.time_limit
        kind, options = read_solver(settings)
        self._solver = solver = kind(self._problem, options, settings.seed)
        # One thread sums in one order on any machine, and leaves the cores to the workers.
        cleanup.enter_context(threadpool_limits(1, "blas"))
        setup = Setup(self._problem, solver.policy, n_envs=solver.n_envs)
        self._dispatcher = cleanup.enter_context(Dispatcher(setup, **settings.pool_options()))
        recorder.count_repeats = lambda: self._dispatcher.repeated_episodes
        self._dispatcher.health.episodes = recorder.tally.episodes - recorder.tally.errors
        terms = BatchSettings(log_root=self._store.folder and self._store.folder / LOGS)
        self._evaluate = Evaluator(
            self._dispatcher, self._leg.budget, seed=settings.seed, terms=terms, ledger=recorder
        )
        self._evaluate.tally = recorder.tally
        if guide := guide_of(self._problem.reward):
            self._evaluate.guidance = Guidance(*guide)
            self._evaluate.guidance.found = start["found"]
        with reading(self._store.folder):
            if start["undisturbed"] is not None:
                self._evaluate.set_undisturbed(Episodes(**start["undisturbed"]))
            if start["solver"] is not None:
                solver.set_state(start["solver"])
        solver.prepare(self._evaluate)
        self._store.write({"run": {"signals": self._dispatcher.signals().to_record()}})
        self.has_begun = True

    def _has_another_leg(self) -> bool:
        limit = self._settings.limit(self._problem.horizon)
        return limit != self._leg.budget or self._leg.ending == "time limit"

    def _run_legs(self) -> None:
        if self._leg.phase != "done":
            self._run_leg()
        if self._has_another_leg() and time.monotonic() < self._recorder.deadline:
            leg = SearchRound.of(self._settings, self._problem.horizon)
            leg.keep = max(leg.keep, self._leg.keep)
            leg.stop_at_first_failure &= not self._recorder.tally.failures
            self._leg = leg
            self._save()
            self._run_leg()
        self._dispatcher.health.check(fewest_episodes=3)

    def _run_leg(self) -> None:
        if self._leg.phase == "search":
            self._search()
        self._verify()

    def _search(self) -> None:
        leg, evaluate, recorder = self._leg, self._evaluate, self._recorder
        replays = leg.keep * self._settings.repeats
        evaluate.budget = leg.budget.less(replays, replays * self._problem.horizon)
        evaluate.terms = replace(evaluate.terms, keep=leg.keep)
        evaluate.stop_at_first_failure, recorder.keep = leg.stop_at_first_failure, leg.keep
        if not recorder.tally.episodes:
            if self._problem.space.has_mode:
                recorder.run_undisturbed(evaluate)
            if self._hints is not None:
                with contextlib.suppress(BudgetSpent):
                    follow_hints(Inputs(**self._hints), evaluate, self._solver)
        while self._iterate():
            if recorder.is_checkpoint_due:
                self._save()
        if leg.stop_at_first_failure and recorder.tally.failures:
            leg.ending = "first failure"
        elif evaluate.episodes_left:
            leg.ending = "time limit"
        leg.to_verify = recorder.unverified()
        leg.phase = "verify"
        self._save()

    def _iterate(self) -> bool:
        """Run one iteration of the solver, and say whether there can be another."""
        before = self._recorder.tally.episodes
        try:
            figures = self._solver.iterate(
                self._evaluate, solver_rng(self._settings.seed, self._iteration)
            )
            can_go_on = True
        except BudgetSpent:
            figures, can_go_on = None, False
        if self._recorder.tally.episodes > before:
            self._recorder.add_progress(self._iteration, figures or {})
            self._iteration += 1
        elif can_go_on:
            raise InputError(f"the solver {self._settings.solver} ran no episode in an iteration")
        return can_go_on

    def _verify(self) -> None:
        leg = self._leg
        self._evaluate.budget, self._recorder.keep = leg.budget, 0
        self._recorder.verify(self._evaluate, leg.to_verify, self._settings.repeats)
        with self._interruptions.held():
            leg.phase = "done"
            self._save()

    def _save(self) -> None:
        leg, evaluate = self._leg, self._evaluate
        learned = self._solver.get_state(), evaluate.guidance
        state = checkpoint(leg, evaluate.tally, self._iteration, evaluate.undisturbed, *learned)
        is_last = leg.phase == "done" and (
            leg.ending == "time limit" or not self._has_another_leg()
        )
        self._recorder.commit(state, leg.ending if is_last else "unfinished")


# Those whose version can change a result.
_LIBRARIES = (
    "numpy", "scipy", "numba", "cma", "keras", "tensorflow", "tensorflow-cpu", "gymnasium",
    "highway-env", "libsumo", "fmpy", "rtamt",
)  # fmt: skip


def run_folder(
    out: str | os.PathLike[str] | None, out_under: str | os.PathLike[str] | None, name: str
) -> Path | None:
    if out is not None and out_under is not None:
        raise InputError("give either out or out_under, but not both")
    if out_under is not None:
        return fresh_folder(full_path("out_under", out_under), name)
    return None if out is None else full_path("out", out)


def create_run(
    folder: Path | None,
    problem: Tree,
    settings: Settings,
    leg: SearchRound,
    hints: Tree | None = None,
) -> Store:
    """A store that holds no episode yet. `problem` is its description."""
    run: dict[int | str, Tree | None] = {
        "hints": hints,
        "settings": settings.model_dump(),
        "problem": problem,
        "versions": versions(),
        "totals": totals(Tally(), "unfinished"),
        "checkpoint": checkpoint(leg, Tally()),
    }
    return Store.create(folder, {"run": run})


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
