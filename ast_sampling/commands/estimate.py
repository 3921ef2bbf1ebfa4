"""`ast-sampling estimate`, and its result."""

import contextlib
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any, get_args

import numpy as np

from ..analysis.modes import group, signature
from ..analysis.probability.estimation import Estimation
from ..analysis.probability.mixture import inputs_used, without_unused
from ..analysis.probability.plan import FEWEST_EPISODES, MOST_INPUTS, Method
from ..core.arrays import Floats
from ..core.choices import one_of
from ..core.episodes import Episodes
from ..core.errors import InputError
from ..core.flags import Flag, takes
from ..core.no_effect import warn_no_effect
from ..core.problem import Problem
from ..core.space import Space
from ..core.wording import counted
from ..engine.driver.evaluator import BudgetSpent, Evaluator
from ..engine.driver.script_check import refuse_another_system
from ..engine.driver.tally import Budget, Tally
from ..engine.noise import solver_rng
from ..engine.worker.state import Setup
from ..policies.base import Inputs
from ..problems.describe import describe
from ..problems.loading import locate
from ..results.store import strict
from ..results.summary import error_causes
from ..runs.archive import SAVED_ERRORS
from ..runs.hints import follow_hints, read_hints
from ..runs.loop import Run, Work, create_run
from ..runs.searching import read_solver
from ..runs.settings import Settings
from .parameters import Location, OnProgress, ProblemArgument

_NAMES = {
    "monte-carlo": "Plain Monte Carlo",
    "subset": "Subset simulation",
    "importance": "Importance sampling",
    "kriging": "Sampling guided by kriging",
    "log": "Replaying the log",
}
# For finding modes. More than this only polishes the best one.
_EPISODES, _EPISODES_AN_INPUT, _MOST_EPISODES = 200, 10, 5000
_MOST_MODES = 30


@dataclass(frozen=True)
class Estimate:
    """How often a problem fails under its own disturbance. `str(estimate)` says it in plain words.

    Attributes:
        probability: That one episode fails. An error counts as a survival.
        low, high: Its 95% interval. An error counts as a failure in `high` alone.
        method: The one that gave the estimate. Never "auto".
        steps, episodes, errors, ruled_out: The totals, exploring included.
        warnings: Reasons to doubt it, in plain words.
        diagnostics: The method's own figures; see docs/estimating.md.
    """

    problem: str
    probability: float
    low: float
    high: float
    method: str
    steps: int
    episodes: int
    errors: int
    ruled_out: int
    warnings: list[str]
    diagnostics: dict[str, float]

    exit_status = 0

    def to_dict(self) -> dict[str, Any]:
        return strict(asdict(self))

    def __str__(self) -> str:
        verdict = (
            f"An episode of {self.problem} fails with probability {self.probability:.4g} "
            f"(95% interval: {self.low:.4g} to {self.high:.4g})."
            if self.probability
            else f"An episode of {self.problem} fails with probability at most {self.high:.4g} "
            "(the upper end of a 95% interval)."
        )
        cost = f"{counted(self.steps, 'step')} in {counted(self.episodes, 'episode')}"
        lines = [verdict, f"{_NAMES[self.method]} took {cost}."]
        if self.ruled_out:
            lines.append(f"Ruled out, and so no failures: {counted(self.ruled_out, 'episode')}.")
        return "\n".join([*lines, *(f"WARNING: {warning}" for warning in self.warnings)])


@takes(Settings.fields_for("estimate"))
def estimate(
    problem: ProblemArgument,
    *,
    method: Annotated[Method, Flag("NAME", "auto, monte-carlo, subset or importance")] = "auto",
    start_from: Annotated[
        Location | None, Flag("DIR", "take modes from the failures of an earlier run", "from")
    ] = None,
    on_progress: OnProgress = None,
    **options: Any,
) -> Estimate:
    """Estimate the probability that an episode of `problem` fails, with a 95% interval.

        assert estimate("walk1d", episodes=10_000).high < 0.2

    Args:
        problem: A `Problem`, a built-in name, a .toml file, `file.py:name` or `module:name`.
        method: "monte-carlo", "subset" or "importance". "auto" explores, and then picks one.
        start_from: An earlier run, whose failures give importance sampling some of its modes.
        on_progress: Called with the running totals, several times a second.
    """
    one_of("method", method, get_args(Method))
    settings = Settings.read_for("estimate", options).model_copy(update={"history_mb": 0})
    if start_from is not None and method in ("monte-carlo", "subset"):
        raise InputError(f"the method {method} has no use for an earlier run; use importance")
    found = locate(problem, settings.import_timeout)
    # How often it fails does not depend on the reward, and the modes are those of least surprise.
    plain = found.problem.replace(reward=None, name=found.name)
    _check_fit(method, plain.space, settings.limit(plain.horizon))
    hints = None if start_from is None else read_hints(start_from, plain.space)
    with create_run(None, describe(found, with_identity=False), settings) as store:
        return Run(store, settings, on_progress).perform(_Estimating(plain, method, hints))


class _Estimating(Work[Estimate]):
    def __init__(self, problem: Problem, method: Method, hints: Inputs | None) -> None:
        self.setup, self._method, self._hints = Setup(problem), method, hints

    def perform(self, run: Run, evaluate: Evaluator) -> Estimate:
        problem, seed, tally = self.setup.problem, run.settings.seed, evaluate.tally
        search = partial(_find_modes, problem, evaluate, self._hints, seed)
        estimation = Estimation(self._method, evaluate, seed, search)
        while estimation.advance():
            pass
        answer = estimation.answer()
        refuse_another_system(evaluate)
        if self._hints is not None and evaluate.undisturbed is None:  # no modes were looked for
            warn_no_effect("the earlier run", f"on {answer.method}, the method that auto chose")

        warnings = list(answer.warnings)
        if evaluate.undisturbed is not None and evaluate.undisturbed.failed.any():
            warnings.insert(0, "It fails with no disturbance at all. Check the scenario.")
        laws = (problem.disturbance, problem.horizon), (problem.space.initial, 1)
        logged = ((each, steps) for law, steps in laws for each in law.logged() if each)
        warnings += dict.fromkeys(doubt for each, steps in logged for doubt in each.doubts(steps))
        return Estimate(
            str(problem.name),
            *(answer.probability, answer.low, answer.high, answer.method),
            *(tally.steps, tally.episodes, tally.errors, tally.ruled_out),
            error_warnings(run, tally) + warnings,
            answer.diagnostics,
        )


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


def _check_fit(method: str, space: Space, limit: Budget) -> None:
    is_plain = method in ("auto", "monte-carlo")
    if limit.whole_episodes(space.horizon) < (fewest := 1 if is_plain else FEWEST_EPISODES):
        raise InputError(
            f"the method {method} needs a budget of at least "
            f"{counted(fewest * space.horizon, 'step')}, or {counted(fewest, 'episode')}"
        )
    if method == "importance" and not space.has_mode:
        raise InputError("importance sampling cannot shift seeds. Use auto, subset or monte-carlo")
    if not is_plain and space.size > MOST_INPUTS:
        raise InputError(
            f"horizon times channels is {space.size:,}, and the limit for the method {method} is "
            f"{MOST_INPUTS:,}. Use monte-carlo"
        )


def _find_modes(
    problem: Problem, evaluate: Evaluator, hints: Inputs | None, seed: int, allowance: int
) -> Floats:
    """Has the default solver spend up to `allowance` episodes on each mode's likeliest failure.

    The hints count as modes too, whether or not they fail.
    """
    space = problem.space
    kind, options = read_solver(Settings())
    solver = kind(problem, options, seed)
    allowance = min(allowance, _EPISODES + _EPISODES_AN_INPUT * space.size, _MOST_EPISODES)
    budget = Budget(evaluate.budget.steps, evaluate.tally.episodes + allowance)
    failures: list[tuple[Floats, int]] = []

    def note_failures(normals: Floats, episodes: Episodes) -> None:
        lengths = episodes.lengths[episodes.failed]
        points = without_unused(normals[episodes.failed], inputs_used(space, lengths))
        failures.extend(zip(points, lengths, strict=True))

    with evaluate.limited_to(budget, on_result=note_failures), contextlib.suppress(BudgetSpent):
        evaluate.run_undisturbed()
        evaluate.undisturbed_path = None  # a surrogate dwells on one mode, and all are wanted
        solver.prepare(evaluate)
        if hints is not None:
            follow_hints(hints, evaluate, solver)
        for iteration in range(allowance):
            solver.iterate(evaluate, solver_rng(seed, iteration))

    failures.sort(key=lambda failure: float(failure[0] @ failure[0]))
    signatures = []
    for point, length in failures:
        initial, steps = space.split(point[None])
        signatures.append(signature(initial[0], steps[0, :length]))
    leaders = [failures[members[0]][0] for members in group(signatures)[:_MOST_MODES]]
    modes = np.reshape(leaders, (-1, space.size))
    if hints is None:
        return modes
    return np.vstack([modes, space.to_normal(hints.initial_states, hints.actions)[:_MOST_MODES]])
