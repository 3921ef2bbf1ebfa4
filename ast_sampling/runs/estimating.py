"""An estimate as work for the loop: its stages, the checks that end it, and its stored answer."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import cast

import numpy as np

from ..analysis.modes import group, signature
from ..analysis.probability.estimation import Estimation
from ..analysis.probability.mixture import inputs_used, without_unused
from ..analysis.probability.plan import (
    FEWEST_EPISODES,
    FEWEST_TO_KRIGE,
    MOST_INPUTS,
    MOST_KRIGED,
    Method,
)
from ..core.arrays import Floats, Tree
from ..core.coordinates import Coordinates
from ..core.episodes import Episodes
from ..core.errors import InputError, SimulatorError
from ..core.no_effect import warn_no_effect
from ..core.problem import Problem
from ..core.space import Space
from ..core.wording import counted
from ..engine.driver.evaluator import BudgetSpent, Evaluator
from ..engine.driver.tally import Budget, Tally
from ..engine.noise import solver_rng
from ..engine.worker.state import Setup
from ..policies.base import Inputs
from ..results.estimate import RECORD, Estimate, read_estimate
from ..results.folders import reading
from ..results.summary import error_causes
from ..solvers.auto.solver import NearestFailures
from .archive import SAVED_ERRORS
from .breakdown import among_valid, with_parts
from .hints import follow_hints
from .loop import Run, Work, perform_stored
from .repeatability import RepeatCheck, less_the_checks
from .settings import SEVERITY_BANDS, EstimateSettings

# For finding modes. More than this only polishes the best one.
_EPISODES, _EPISODES_AN_INPUT, _MOST_EPISODES = 200, 10, 5000
_MOST_MODES = 30
# A surrogate dwells on one mode and is slow, so it is only for budgets too small to do without.
_AN_INPUT_WITH_A_SURROGATE, _MOST_WITH_A_SURROGATE = 3, 400


@dataclass
class _Round:
    """Sampling under one budget. As in a search, an interrupted one is finished before the next.

    Attributes:
        bands: Those of the stored answer, once the round is done.
    """

    steps: float
    episodes: float
    is_done: bool = False
    bands: list[float] | None = None

    @property
    def budget(self) -> Budget:
        return Budget(self.steps, self.episodes)


def first_state(settings: EstimateSettings, space: Space) -> Tree:
    """A new estimate's own part of a checkpoint. It refuses one that cannot run."""
    method, limit = settings.method, settings.limit(space.horizon)
    fewest, most = {  # episodes, and inputs
        "subset": (FEWEST_EPISODES, MOST_INPUTS),
        "importance": (FEWEST_EPISODES, MOST_INPUTS),
        "kriging": (FEWEST_TO_KRIGE, MOST_KRIGED),
    }.get(method, (1, space.size))
    if limit.whole_episodes(space.horizon) < fewest:
        raise InputError(
            f"the method {method} needs a budget of at least "
            f"{counted(fewest * space.horizon, 'step')}, or {counted(fewest, 'episode')}"
        )
    if method in ("importance", "kriging") and not space.has_mode:
        raise InputError(f"the method {method} cannot shift seeds. Use auto, subset or monte-carlo")
    if space.size > most:
        raise InputError(
            f"horizon times channels, with the parameters, is {space.size:,}, and the limit for "
            f"the method {method} is {most:,}. Use monte-carlo, or auto"
        )
    return {"round": asdict(_Round(limit.steps, limit.episodes)), "stage": 0, "estimation": None}


def first_records(name: str) -> Tree:
    """What a new estimate says: only that a probability lies between 0 and 1."""
    return {RECORD: Estimate(name, 0.0, 0.0, 1.0, "monte-carlo", 0, 0, 0, 0, [], {}).to_record()}


def run_estimate(problem: Problem, run: Run) -> Estimate:
    """Take a stored estimate from its checkpoint to its end."""
    return perform_stored(run, None if is_over(run) else _Estimating(problem), read_estimate)


def is_over(run: Run) -> bool:
    with reading(run.store.folder):
        last = _Round(**run.recorder.last_checkpoint["round"])
    return last == _Round(run.budget.steps, run.budget.episodes, True, _bands(run))


def _settings(run: Run) -> EstimateSettings:
    assert isinstance(run.settings, EstimateSettings)
    return run.settings


def _bands(run: Run) -> list[float]:
    return _settings(run).severity_bands or [*SEVERITY_BANDS]


class _Estimating(Work[None]):
    """Its answer is in the run's store."""

    def __init__(self, problem: Problem) -> None:
        # How often it fails does not depend on the reward, and modes are those of least surprise.
        self.setup = Setup(problem.replace(reward=None))
        self._is_share = problem.space.has_ranges and bool(Coordinates(problem.space).is_flat.all())

    def prepare(self, run: Run, evaluate: Evaluator) -> None:
        self._run, self._evaluate, settings = run, evaluate, _settings(run)
        self._signals = evaluate.dispatcher.signals()
        with reading(run.store.folder):
            start, hints = run.recorder.last_checkpoint, run.store.read_one("run", "hints")
            self._round, self._stage = _Round(**start["round"]), start["stage"]
            self._name = run.store.read_one("run", RECORD)["problem"]
            self._hints = hints and Inputs(**hints)
            self._estimation = Estimation(
                cast(Method, settings.method),
                evaluate,
                settings.seed,
                self._find_modes,
                start["estimation"],
                has_hints=hints is not None,
            )

    def perform(self, run: Run, evaluate: Evaluator) -> None:
        try:
            if not self._round.is_done:
                self._finish_the_round()
            if self._round.budget != run.budget:
                self._round = _Round(run.budget.steps, run.budget.episodes)
                self._save("unfinished")
                self._finish_the_round()
            self._round.bands = _bands(run)
            self._save("finished")
        except BudgetSpent:
            if run.recorder.has_time_left:
                raise
            self._stop("time limit")
        except (KeyboardInterrupt, SimulatorError):
            run.interruptions.ignore()
            if run.recorder.status != "finished":
                self._stop("unfinished")
            raise
        else:
            self._warn_of_unused_options()

    def _finish_the_round(self) -> None:
        evaluate, recorder = self._evaluate, self._run.recorder
        check = RepeatCheck(evaluate, recorder, self._run.settings.seed)
        check.run_undisturbed()
        with evaluate.limited_to(self._budget_to_sample(), keep=self._keep):
            while self._advance():
                if not recorder.has_time_left:
                    raise BudgetSpent
                if recorder.is_checkpoint_due and self._run.store.folder is not None:
                    self._save("unfinished")
        check.verify()
        self._round.is_done = True

    def _budget_to_sample(self) -> Budget:
        """Less what the checks usually take. One who asks for a count gets exactly that many."""
        if _settings(self._run).method == "monte-carlo":
            return self._round.budget
        # However many failures are kept, since saving must not change the answer.
        return less_the_checks(self._round.budget, self._horizon, keep=1)

    @property
    def _keep(self) -> int:
        settings = self._run.settings.model_copy(
            update={"budget": None, "episodes": self._round.budget.whole_episodes(self._horizon)}
        )
        return settings.failures_wanted(self._horizon)

    @property
    def _horizon(self) -> int:
        return self.setup.problem.horizon

    def _advance(self) -> bool:
        is_more = self._estimation.advance()
        if self._run.store.folder is not None:
            answer = self._estimation.answer()
            figures = {name: getattr(answer, name) for name in ("probability", "low", "high")}
            self._run.recorder.add_progress(self._stage, figures)
        self._stage += 1
        return is_more

    def _save(self, status: str) -> None:
        state = {"round": asdict(self._round), "stage": self._stage}
        self._note_the_answer(has_ended=status == "finished")
        self._run.checkpoint(
            self._evaluate, state | {"estimation": self._estimation.get_state()}, status
        )

    def _stop(self, status: str) -> None:
        """In the middle of a stage there is an answer, but no checkpoint."""
        self._note_the_answer(has_ended=True)
        self._run.recorder.commit(status=status)

    def _note_the_answer(self, has_ended: bool) -> None:
        estimation, tally = self._estimation, self._evaluate.tally
        answer, problem = estimation.answer(), self.setup.problem
        estimate = Estimate(
            self._name,
            *(answer.probability, answer.low, answer.high, answer.method),
            *(tally.steps, tally.episodes, tally.errors, tally.ruled_out),
            [
                *error_warnings(self._run, tally),
                *self._warnings(),
                *answer.warnings,
                *self._of_logs(),
            ],
            answer.diagnostics,
            answer.assumption,
            answer.plain_high,
            self._is_share,
            among_valid(answer, estimation.unbiased, tally.ruled_out > 0),
        )
        if has_ended:  # the parts take too long to work out every second
            estimate = with_parts(estimate, answer, problem, self._signals, _bands(self._run))
        self._has_severity = bool(estimate.by_severity) or not estimate.probability
        self._run.recorder.note(estimate=estimate.to_record(), draws=estimation.draws.to_record())

    def _warnings(self) -> Iterator[str]:
        odd, undisturbed = self._run.recorder.irregularity, self._evaluate.undisturbed
        if odd is not None and odd.cause != "noise":  # which counts in the probability
            yield str(odd)
        has_no_middle = self._evaluate.space.flat_parameters.any()  # no value in a range is usual
        if undisturbed is not None and undisturbed.failed.any() and not has_no_middle:
            yield "It fails with no disturbance at all. Check the scenario."

    def _of_logs(self) -> dict[str, None]:
        problem = self.setup.problem
        laws = (problem.disturbance, problem.horizon), (problem.space.initial, 1)
        logged = ((each, steps) for law, steps in laws for each in law.logged() if each)
        return dict.fromkeys(doubt for each, steps in logged for doubt in each.doubts(steps))

    def _warn_of_unused_options(self) -> None:
        if self._hints is not None and self._evaluate.undisturbed is None:  # no modes were sought
            method = self._estimation.answer().method
            warn_no_effect("the earlier run", f"on {method}, the method that auto chose")
        if _settings(self._run).severity_bands and not self._has_severity:
            warn_no_effect("severity_bands", "without actors that touch, or an impact_speed signal")

    def _find_modes(self, allowance: int) -> Floats:
        """Has the solver spend up to `allowance` episodes on each mode's likeliest failure.

        The hints count as modes too, whether or not they fail.
        """
        evaluate, hints, seed = self._evaluate, self._hints, self._run.settings.seed
        space = evaluate.space
        solver = NearestFailures(self.setup.problem, NearestFailures.Options(), seed)
        allowance = min(allowance, _EPISODES + _EPISODES_AN_INPUT * space.size, _MOST_EPISODES)
        budget = Budget(evaluate.budget.steps, evaluate.tally.episodes + allowance)
        failures: list[tuple[Floats, int]] = []

        def note_failures(normals: Floats, episodes: Episodes) -> None:
            lengths = episodes.lengths[episodes.failed]
            points = without_unused(normals[episodes.failed], inputs_used(space, lengths))
            failures.extend(zip(points, lengths, strict=True))

        with (
            evaluate.limited_to(budget, keep=self._keep, on_result=note_failures),
            contextlib.suppress(BudgetSpent),
        ):
            evaluate.run_undisturbed()
            if allowance >= min(
                _AN_INPUT_WITH_A_SURROGATE * space.size, _MOST_WITH_A_SURROGATE + 1
            ):
                evaluate.undisturbed_path = None
            solver.prepare(evaluate)
            if hints is not None:
                follow_hints(hints, evaluate, solver)
            for iteration in range(allowance):
                solver.iterate(evaluate, solver_rng(seed, iteration))
        if not self._run.recorder.has_time_left:  # so these are not the modes that it would find
            raise BudgetSpent

        failures.sort(key=lambda failure: float(failure[0] @ failure[0]))
        signatures = []
        for point, length in failures:
            initial, steps = space.split(point[None])
            signatures.append(signature(initial[0], steps[0, :length]))
        leaders = [failures[members[0]][0] for members in group(signatures)[:_MOST_MODES]]
        modes = np.reshape(leaders, (-1, space.size))
        if hints is None:
            return modes
        hinted = space.to_normal(hints.initial_states, hints.actions)
        return np.vstack([modes, hinted[:_MOST_MODES]])


def error_warnings(run: Run, tally: Tally) -> list[str]:
    if not tally.errors:
        return []
    ((commonest, _),) = error_causes(run.recorder.archive.errors).most_common(1)
    among = f" of the first {SAVED_ERRORS}" if tally.errors > SAVED_ERRORS else ""
    return [
        f"{tally.errors:,} of {counted(tally.episodes, 'episode')} ended in an error. "
        "Errors count as survivals in the estimate and the lower bound, and as failures "
        f"in the upper bound. The commonest{among}: {commonest}"
    ]
