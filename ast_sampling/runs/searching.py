"""A search as work for the loop: the undisturbed episode, the solver's turns, and verification."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TypeAlias

import numpy as np

from ..core.arrays import Tree
from ..core.errors import InputError
from ..core.limits import ClosedSpace
from ..core.no_effect import warn_no_effect
from ..core.plugins import load_plugin
from ..core.problem import Problem
from ..core.space import Space
from ..engine.driver.evaluator import BudgetSpent, Evaluator
from ..engine.driver.tally import Budget
from ..engine.jobs import Fresh
from ..engine.noise import solver_rng
from ..engine.worker.state import Setup
from ..policies.base import Inputs
from ..results.folders import reading
from ..results.result import Result, read_result
from ..results.run_data import Failure
from ..solvers.base import Solver, SolverOptions
from ..solvers.batches import whole_batches
from ..solvers.grid import Grid, grid_of
from ..solvers.parameters import ParameterSearch, allowance_within, with_random_points
from .confirmation import Confirmation
from .covering import Covering, points_within
from .drawing import Drawing, draws_within
from .hints import follow_hints
from .idle_workers import IdleWorkers
from .loop import Run, Work, perform_stored
from .screening import NoiseRecord, Screening, to_confirm
from .settings import Settings
from .verification import Verification, checks_within

Figures: TypeAlias = Mapping[str, float] | None
_KEPT_OF_A_GRID = 20
_SHOWN = ("draws", "parameter_episodes", "coverage")  # of a checkpoint, for a result to read


@dataclass
class SearchRound:
    """One stretch of searching under one budget, ended by verification.

    Extending a run adds a round. An interrupted one is first finished under its own budget, so the
    result does not depend on when the interruption came.
    """

    steps: float
    episodes: float
    keep: int
    stop_at_first_failure: bool
    phase: str = "search"  # then verify, then done
    ending: str = "finished"
    to_verify: list[int] = field(default_factory=list)
    checks: int | None = None  # the episodes set aside for them. A round of release 0.1 makes none.
    draws: int | None = None  # how many unbiased ones the run is to have, if it counts them
    parameters: int = 0  # the episodes in which a new run looks for failures with no disturbance
    limit_points: int = 0  # how many ends, corners or combinations the run is to have tried
    random_points: int = 0  # and how many random points of the ranges, with no disturbance

    @classmethod
    def of(cls, settings: Settings, horizon: int) -> "SearchRound":
        """One that is all the solver's."""
        limit, keep = settings.limit(horizon), settings.failures_to_keep(horizon)
        checks = checks_within(limit.whole_episodes(horizon), keep * settings.repeats)
        stops = settings.stop_at_first_failure
        return cls(limit.steps, limit.episodes, keep, stops, checks=checks)

    @classmethod
    def shared(cls, settings: Settings, space: Space) -> "SearchRound":
        """One that has parts for the parameters alone and for draws, where the space needs them."""
        made = cls.of(settings, space.horizon)
        if settings.exact_grid:
            return made
        whole = made.budget.whole_episodes(space.horizon)
        # Replays of very many failures leave less to share out.
        episodes = min(whole, int(1.25 * (whole - made.keep * settings.repeats)))
        made.parameters = allowance_within(episodes, space, settings.batch)
        if not made.stop_at_first_failure:  # or their number would depend on how they went
            made.draws = draws_within(episodes, settings.batch) if space.has_ranges else 0
        left, random = made.parameters, 0
        if space.flat_parameters.any():
            left, random = with_random_points(made.parameters)
        spare = whole - made.keep * settings.repeats - (made.checks or 0)
        made.limit_points, made.random_points = points_within(
            min(episodes, spare), made.draws or 0, random, space, settings.batch
        )
        if made.random_points:
            made.parameters = whole_batches(left, settings.batch)
        return made

    @property
    def budget(self) -> Budget:
        return Budget(self.steps, self.episodes)

    def has_a_sequel(self, budget: Budget) -> bool:
        """Whether a run whose budget is now this has more to do after it."""
        return budget != self.budget or self.ending == "time limit"


def search_state(search_round: SearchRound, iteration: int = 0, solver: Tree | None = None) -> Tree:
    """A search's own part of a checkpoint. Stored runs hold these keys."""
    return {"leg": asdict(search_round), "iteration": iteration, "solver": solver}


def first_state(settings: Settings, space: Space) -> Tree:
    """That of a new search. It refuses one that cannot run."""
    if not (space.has_mode or read_solver(settings)[0].accepts_seeds):
        raise InputError(
            f"the solver {settings.solver} cannot search seeds. "
            "Use auto, mcts, go-explore or random"
        )
    if not space.channels and read_solver(settings)[0].needs_channels:
        raise InputError(
            f"the solver {settings.solver} chooses a disturbance step by step, and this problem "
            "has none. Use auto, cem, cma-es or random"
        )
    return search_state(SearchRound.shared(settings, space))


def read_solver(settings: Settings) -> tuple[type[Solver], SolverOptions]:
    if settings.exact_grid and settings.solver not in ("auto", "grid"):
        raise InputError(
            f"an exact grid is not searched, so leave out the solver {settings.solver}"
        )
    kind = Grid if settings.exact_grid else load_plugin("solver", settings.solver)
    if not (isinstance(kind, type) and issubclass(kind, Solver)):
        raise InputError(f"the solver {settings.solver!r} must be a subclass of Solver")
    return kind, kind.Options.read(settings.solver_options, f"{settings.solver} option")


def with_solver_defaults(settings: Settings) -> Settings:
    """With all the solver's options, as a run stores them. Warns of given ones that do nothing."""
    kind, options = read_solver(settings)
    if settings.batch is not None and not kind.accepts_batch:
        warn_no_effect("batch", f"on the solver {settings.solver}, which does not accept it")
    options.warn_of_unused(settings.solver_options)
    name = "grid" if settings.exact_grid else settings.solver
    return settings.model_copy(
        update={"solver": name, "solver_options": options.model_dump(mode="json")}
    )


def with_grid_budget(settings: Settings, space: Space) -> Settings:
    """An exact grid gets a budget for all of it, with room for replays. It refuses a smaller."""
    if not settings.exact_grid:
        return settings
    size = len(grid_of(space.initial))
    needed = size + size // 10 + ((settings.keep or _KEPT_OF_A_GRID) + 20) * settings.repeats
    if settings.budget is None and settings.episodes is None:
        keep = settings.keep or _KEPT_OF_A_GRID
        return settings.model_copy(update={"episodes": needed, "keep": keep})
    if settings.limit(space.horizon).whole_episodes(space.horizon) < needed:
        raise InputError(
            f"the grid has {size:,} combinations, and needs up to {needed:,} episodes with its "
            "replays. Leave out the budget"
        )
    return settings


def run_search(problem: Problem, run: Run) -> Result:
    """Take a stored search from its checkpoint to its end."""
    work = None
    if not is_over(run):
        kind, options = read_solver(run.settings)
        work = Search(problem, kind(problem, options, run.settings.seed))
    return perform_stored(run, work, read_result)


def is_over(run: Run) -> bool:
    with reading(run.store.folder):
        last = SearchRound(**run.recorder.last_checkpoint["leg"])
    return last.phase == "done" and not last.has_a_sequel(run.budget)


class Search(Work[None]):
    """What it finds is in the run's store."""

    is_guided = True

    def __init__(self, problem: Problem, solver: Solver) -> None:
        self._solver, self._space, self._problem = solver, problem.space, problem
        self.setup = Setup(problem, solver.policy, n_envs=solver.n_envs)

    def prepare(self, run: Run, evaluate: Evaluator) -> None:
        self._run, self._evaluate = run, evaluate
        if self._space.has_ranges:
            evaluate.space = ClosedSpace.of(evaluate.space)
        with reading(run.store.folder):
            start = run.recorder.last_checkpoint
            self._round, self._iteration = SearchRound(**start["leg"]), start["iteration"]
            self._noise = NoiseRecord(**copy.deepcopy(start.get("noise", {})))
            evaluate.noise = self._noise.noise
            self._hints = run.store.read("run")[0].get("hints")
            if start["solver"] is not None:
                self._solver.set_state(start["solver"])
            self._drawing = Drawing(evaluate, self._solver, run.settings.seed, start.get("draws"))
            self._parameters = self._parameter_search(start.get("parameters"))
            self._undisturbed: int = start.get("parameter_episodes", 0)
            self._covering = Covering(evaluate, run.settings.seed, start.get("coverage"))
            self._has_begun: bool = start.get("has_begun", bool(evaluate.tally.episodes))
            if self._parameters is not None or not self._has_begun:
                # The solver may want what an earlier sitting ran.
                evaluate.undisturbed_path = run.recorder.undisturbed_path(evaluate)
        self._solver.prepare(evaluate)
        self._idle = IdleWorkers(run.settings.workers, evaluate.batch, self._solver.accepts_batch)
        self._idle.foresee()

    def _parameter_search(self, state: Tree | None) -> ParameterSearch | None:
        evaluate = self._evaluate
        if not evaluate.tally.episodes and self._round.parameters and not self._solver.is_unbiased:
            state = {"left": self._round.parameters}
        if state is None:
            return None
        return ParameterSearch(self._problem, evaluate, self._run.settings.seed, state)

    def perform(self, run: Run, evaluate: Evaluator) -> None:
        self._finish_the_round()
        if self._round.has_a_sequel(run.budget) and run.recorder.has_time_left:
            sequel = SearchRound.shared(run.settings, self._space)
            sequel.keep = max(sequel.keep, self._round.keep)
            sequel.stop_at_first_failure &= not evaluate.tally.failures
            self._round, self._noise.is_released = sequel, False
            self._save()
            self._finish_the_round()

    def _finish_the_round(self) -> None:
        if self._round.phase == "search":
            self._search()
        if self._round.phase == "verify":
            self._verify()

    def _search(self) -> None:
        current, evaluate, recorder = self._round, self._evaluate, self._run.recorder
        screening = Screening(
            self._run, evaluate, self._noise, current.budget, current.keep, current.checks or 0
        )
        screens = current.checks is not None and not current.stop_at_first_failure
        with evaluate.limited_to(
            current.budget,
            stop_at_first_failure=current.stop_at_first_failure,
            after_batch=screening.after_batch if screens else None,
        ):
            self._hold_back_draws(screening)
            if not evaluate.tally.episodes:
                if self._space.has_mode:
                    recorder.run_undisturbed(evaluate)
                if self._hints is not None:
                    with contextlib.suppress(BudgetSpent):
                        follow_hints(Inputs(**self._hints), evaluate, self._solver)
            if current.checks is not None:
                screening.check_the_undisturbed()
            with evaluate.reporting_requests(self._idle.note_request):
                while self._take_turns(screening) or screening.release():
                    if recorder.is_checkpoint_due:
                        self._save(can_wait=True)
            self._idle.review()
            if current.stop_at_first_failure and evaluate.tally.failures:
                current.ending = "first failure"
            elif isinstance(self._solver, Grid):
                current.ending = "finished" if self._solver.is_complete else "time limit"
            elif evaluate.episodes_left or (screening.held_back and not recorder.has_time_left):
                current.ending = "time limit"
        to_verify = sorted(self._worth_keeping().intersection(recorder.unverified()))
        current.to_verify, current.phase = to_verify, "verify"
        self._save()

    def _worth_keeping(self) -> set[int]:
        """The search of a noisy simulator holds more failures than it will store."""
        archive = self._run.recorder.archive
        if not self._noise.is_noisy:
            return set(archive.failures)
        verified = {index for index, each in archive.failures.items() if each.verified}
        return verified | archive.worth_keeping(self._round.keep, self._noise.doubted)

    def _take_turns(self, screening: Screening) -> bool:
        """One iteration, and then the draws that are due. Says whether there can be another."""
        if self._parameters is not None and self._parameters.is_over:
            self._parameters.hand_over(self._solver)
            self._parameters = None
        first = self._parameters
        if self._covering.owes(*self._points_wanted):
            if can_go_on := self._iterate_undisturbed(self._cover):
                return True
        elif first is None:
            self._has_begun = True
            can_go_on = self._iterate(self._iterate_the_solver)
        elif (can_go_on := self._iterate_undisturbed(first.iterate)) and not first.is_over:
            return True
        if not screening.held_back or not self._run.recorder.has_time_left:
            return can_go_on
        drawing, wanted = self._drawing, self._round.draws or 0
        count = drawing.due(wanted) if can_go_on else drawing.owed(wanted)
        self._hold_back_draws(screening, but_for=count)
        # A noisy simulator's repeats may have taken some of what was held back.
        if count := min(count, self._evaluate.episodes_left):
            self._iterate(lambda _: drawing.draw(count))
        self._hold_back_draws(screening)
        return can_go_on or bool(count)

    def _hold_back_draws(self, screening: Screening, but_for: int = 0) -> None:
        wanted = 0 if self._solver.is_unbiased else self._round.draws or 0
        screening.held_back = self._drawing.owed(wanted) - but_for
        screening.set_limits()

    @property
    def _points_wanted(self) -> tuple[int, int]:
        if self._solver.is_unbiased:  # all its episodes are draws
            return 0, 0
        return self._round.limit_points, self._round.random_points

    def _cover(self, _: np.random.Generator) -> None:
        (self._parameters or self._solver).learn_from(*self._covering.run(*self._points_wanted))

    def _iterate_undisturbed(self, iterate: Callable[[np.random.Generator], Figures]) -> bool:
        """Its episodes test no disturbance, so a pass cannot rest on them."""
        before = self._evaluate.tally.judged
        can_go_on = self._iterate(iterate)
        if self._space.has_disturbance:
            self._undisturbed += self._evaluate.tally.judged - before
        return can_go_on

    def _iterate_the_solver(self, rng: np.random.Generator) -> Figures:
        counts = self._round.draws is not None
        with self._drawing.counting() if counts else contextlib.nullcontext():
            return self._solver.iterate(self._evaluate, rng)

    def _iterate(self, iterate: Callable[[np.random.Generator], Figures]) -> bool:
        """Run one iteration, and say whether there can be another."""
        evaluate, settings = self._evaluate, self._run.settings
        before = evaluate.tally.episodes
        try:
            figures, can_go_on = iterate(solver_rng(settings.seed, self._iteration)), True
        except BudgetSpent:
            figures, can_go_on = None, False
        if evaluate.tally.episodes > before:
            self._run.recorder.add_progress(self._iteration, figures or {})
            self._iteration += 1
        elif can_go_on:
            raise InputError(f"the solver {settings.solver} ran no episode in an iteration")
        return can_go_on

    def _verify(self) -> None:
        current, run = self._round, self._run
        with self._evaluate.limited_to(current.budget, keep=current.keep):
            verification = Verification(
                self._evaluate, run.recorder, current.to_verify, run.settings.repeats
            )
            # Known noise would hide whatever else the checks look for.
            if current.checks is not None and not (current.to_verify and self._noise.is_plain):
                verification.check(run.settings.seed, may_draw=not run.settings.exact_grid)
            if not (confirmed := self._confirm()):
                verification.replay()
        with run.interruptions.held():
            run.recorder.archive.keep_only(self._worth_keeping(), confirmed)
            run.recorder.archive.keeps_all_logs = False
            current.phase = "done"
            self._save()

    def _confirm(self) -> list[Failure]:
        """The kept failures with their rates, if the simulator is noisy."""
        evaluate, recorder, to_verify = self._evaluate, self._run.recorder, self._round.to_verify
        cause = recorder.irregularity and recorder.irregularity.cause
        if (
            not (self._noise.is_noisy and to_verify and evaluate.dispatcher.can_renew)
            or cause == "leak"
        ):
            return []
        repeats, tally = self._run.settings.repeats, evaluate.tally
        # A search that stopped early gets a share of what it ran, and not of its budget.
        allowance = (len(to_verify) + 1) * repeats + to_confirm(tally.episodes, 0)
        recorder.archive.keeps_all_logs = True
        return Confirmation(
            evaluate,
            sorted(recorder.archive.failures.values(), key=lambda each: each.rank),
            self._noise.screened,
            Fresh("simulator" if self._noise.is_plain else "process", self._run.settings.seed),
            min(allowance, evaluate.episodes_left),
        ).run(to_verify, repeats)

    def _save(self, can_wait: bool = False) -> None:
        current, run = self._round, self._run
        is_last = current.phase == "done" and (
            current.ending == "time limit" or not current.has_a_sequel(run.budget)
        )
        state = search_state(current, self._iteration, self._solver.get_state())
        state["noise"], state["draws"] = asdict(self._noise), self._drawing.to_record()
        state["parameters"] = self._parameters and self._parameters.get_state()
        state["parameter_episodes"], state["has_begun"] = self._undisturbed, self._has_begun
        # A grid runs the values that it lists, and owes nothing to the ends of ranges.
        state["coverage"] = None if run.settings.exact_grid else self._covering.to_record()
        run.recorder.note(**{key: state[key] for key in _SHOWN if state[key]})
        status = current.ending if is_last else "unfinished"
        run.checkpoint(self._evaluate, state, status, can_wait)
