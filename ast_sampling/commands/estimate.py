"""The function behind `ast-sampling estimate`, and its result."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from ..analysis.modes import group, signature
from ..analysis.probability.mixture import inputs_used, without_unused
from ..analysis.probability.plan import FEWEST_EPISODES, MOST_INPUTS, Method, estimate_by
from ..analysis.probability.trials import Trials
from ..core.arrays import Floats, Ints
from ..core.choices import one_of
from ..core.episodes import Episodes
from ..core.errors import InputError
from ..core.problem import Problem
from ..core.space import Space
from ..engine.driver.dispatcher import Dispatcher
from ..engine.driver.evaluator import BudgetSpent, Evaluator, Reporter
from ..engine.driver.pool_settings import PoolSettings
from ..engine.driver.tally import Budget, Progress
from ..engine.jobs import Piece
from ..engine.noise import solver_rng
from ..engine.worker.state import Setup
from ..policies.base import Inputs
from ..policies.nominal import NominalPolicy
from ..problems.loading import ProblemLike, locate
from ..results.run_data import counted
from ..results.store import strict
from ..runs.hints import follow_hints, read_hints
from ..runs.loop import read_solver
from ..runs.settings import Settings

_NAMES = {
    "monte-carlo": "Plain Monte Carlo",
    "subset": "Subset simulation",
    "importance": "Importance sampling",
}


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


def estimate(
    problem: ProblemLike,
    *,
    method: Method = "auto",
    budget: int | str | None = None,
    episodes: int | str | None = None,
    seed: int = 0,
    start_from: str | os.PathLike[str] | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Estimate:
    """Estimate the probability that an episode of `problem` fails, with a 95% interval.

    Args:
        problem: A `Problem`, a built-in name, a .toml file, `file.py:name` or `module:name`.
        method: "monte-carlo", "subset" or "importance". "auto" explores, and then picks one.
        budget, episodes: The most simulator steps, or episodes, to spend. Give one.
        start_from: An earlier run, whose failures give importance sampling some of its modes.
        on_progress: Called with the running totals, several times a second.
        options: `workers`, `timeout` and the other options of the workers, as for `search`.
    """
    one_of("method", method, get_args(Method))
    pool = PoolSettings.read(options, "option")
    settings = Settings.read({"budget": budget, "episodes": episodes, "seed": seed}, "option")
    if start_from is not None and method in ("monte-carlo", "subset"):
        raise InputError(f"the method {method} has no use for an earlier run; use importance")
    found = locate(problem, pool.import_timeout)
    # How often it fails does not depend on the reward, and the modes are those of least surprise.
    plain = found.problem.replace(reward=None)
    limit = settings.limit(plain.horizon)
    _check_fit(method, plain.space, limit)
    hints = None if start_from is None else read_hints(start_from, plain.space)

    ledger, setup = _Listener(limit, on_progress), Setup(plain, NominalPolicy(plain))
    # One thread sums in one order on any machine, and leaves the cores to the workers.
    with threadpool_limits(1, "blas"), Dispatcher(setup, **pool.pool_options()) as dispatcher:
        evaluate = WatchedEvaluator(dispatcher, limit, seed=settings.seed, ledger=ledger)
        evaluate.tally = tally = ledger.tally
        trials = Trials(evaluate, np.random.Generator(np.random.SFC64(settings.seed)))
        search = partial(find_modes, plain, evaluate, hints, settings.seed)
        answer = estimate_by(method, trials, search)
        dispatcher.health.check(fewest_episodes=3)

    warnings = list(answer.warnings)
    if evaluate.undisturbed is not None and evaluate.undisturbed.failed.any():
        warnings.insert(0, "It fails with no disturbance at all. Check the scenario.")
    if tally.errors:
        warnings.insert(0, ledger.errors_in_words())
    return Estimate(
        found.name,
        *(answer.probability, answer.low, answer.high, answer.method),
        *(tally.steps, tally.episodes, tally.errors, tally.ruled_out),
        warnings,
        answer.diagnostics,
    )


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


class _Listener(Reporter):
    """Reports progress, and counts the errors by their message."""

    def __init__(self, limit: Budget, on_progress: Callable[[Progress], None] | None) -> None:
        super().__init__(limit, on_progress)
        self._causes: Counter[str] = Counter()

    def record(self, batch: int, piece: Piece, needs_paths: bool) -> None:
        messages = (error.message for error in piece.paths.errors.values())
        self._causes.update(message.partition("\n")[0][:200] for message in messages)

    def errors_in_words(self) -> str:
        # A tie goes by the text, since the order in which errors arrive depends on the workers.
        commonest = max(sorted(self._causes), key=self._causes.__getitem__)
        return (
            f"{self.tally.errors:,} of {counted(self.tally.episodes, 'episode')} ended in an "
            "error. Errors count as survivals in the estimate and the lower bound, and as "
            f"failures in the upper bound. The commonest: {commonest}"
        )


# More than this only polishes the best mode.
_EPISODES, _EPISODES_AN_INPUT, _MOST_EPISODES = 200, 10, 5000
_MOST_MODES = 30


class WatchedEvaluator(Evaluator):
    """Keeps the points that fail, and their lengths, while `failures` is a list."""

    failures: list[tuple[Floats, int]] | None = None

    def __call__(self, normals: Floats, branch_steps: Ints | None = None) -> Episodes:
        episodes = super().__call__(normals, branch_steps)
        if self.failures is not None:
            lengths = episodes.lengths[episodes.failed]
            points = without_unused(normals[episodes.failed], inputs_used(self.space, lengths))
            self.failures += zip(points, lengths, strict=True)
        return episodes


def find_modes(
    problem: Problem, evaluate: WatchedEvaluator, hints: Inputs | None, seed: int, allowance: int
) -> Floats:
    """Spend up to `allowance` episodes. The hints count as modes too, whether or not they fail."""
    space, budget = problem.space, evaluate.budget
    kind, options = read_solver(Settings())
    solver = kind(problem, options, seed)
    allowance = min(allowance, _EPISODES + _EPISODES_AN_INPUT * space.size, _MOST_EPISODES)
    evaluate.budget = Budget(budget.steps, evaluate.tally.episodes + allowance)
    failures: list[tuple[Floats, int]] = []
    evaluate.failures = failures
    with contextlib.suppress(BudgetSpent):
        evaluate.run_undisturbed()
        solver.prepare(evaluate)
        if hints is not None:
            follow_hints(hints, evaluate, solver)
        for iteration in range(allowance):
            solver.iterate(evaluate, solver_rng(seed, iteration))
    evaluate.budget, evaluate.failures = budget, None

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
