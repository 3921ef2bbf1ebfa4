"""The function behind `ast-sampling explain`."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..analysis.grids import GridRunner
from ..analysis.modes import group
from ..analysis.survey import Finding, Survey
from ..core.errors import InputError
from ..core.options import Whole
from ..core.problem import Problem
from ..engine.driver.dispatcher import Dispatcher
from ..engine.driver.evaluator import BudgetSpent, Evaluator, Reporter
from ..engine.driver.pool_settings import PoolSettings
from ..engine.driver.tally import Budget, Progress
from ..engine.worker.state import Setup
from ..policies.nominal import NominalPolicy
from ..problems.describe import describe, differences
from ..problems.loading import ProblemLike, locate
from ..results.explanation import (
    Explanation,
    Mode,
    causes_of,
    group_failures,
    save_explanation,
    sentence,
    signature_of,
)
from ..results.result import Result, read_result
from ..results.run_data import Failure, counted, failure_of, violated_in
from ..results.store import Store
from ..runs.settings import Limit
from .search import stored_reference

_FEWEST_EPISODES, _MOST_EPISODES = 500, 4000  # of the default budget, otherwise the run's own
_NOISY_TRIES = 3


class ExplainOptions(PoolSettings):
    budget: Limit | None = None
    seed: Whole = 0


def explain(
    folder: str | os.PathLike[str],
    *,
    budget: int | str | None = None,
    seed: int = 0,
    problem: ProblemLike | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Explanation:
    """Group the failures in `folder` into modes, simplify each, and store that with the run.

    Args:
        budget: The most simulator steps to spend. By default as many as the run took, but
            between 500 and 4,000 whole episodes.
        seed: For the look for modes that the run never met.
        problem: Where the run's problem is now, if it has moved or exists only in Python.
        options: `workers`, `timeout`, `startup_timeout` and `recycle_after`, if not the run's.
    """
    with Store.open(folder, to_write=True) as store:
        run = read_result(store)
        settings = ExplainOptions.changed(run.settings, {"budget": budget, "seed": seed} | options)
        horizon = run.problem["horizon"]
        usual = min(max(run.steps, _FEWEST_EPISODES * horizon), _MOST_EPISODES * horizon)
        explanation = Explanation([], 0, settings.budget or usual, settings.seed)
        if run.best is None:
            note = "The run found no failure to explain. That does not prove that there is none."
            explanation = replace(explanation, notes=[note])
        elif not run.problem["disturbance"]["has_mode"]:
            note = (
                "Seeds have no undisturbed value and no direction, so these failures cannot be "
                "simplified, and only the requirements that they break tell them apart."
            )
            explanation = replace(explanation, modes=_modes(run, [], []), notes=[note])
        else:
            found = _same_problem(run, problem, settings)
            explanation = _surveyed(explanation, run, found, settings, on_progress)
        save_explanation(store, run, explanation)
    return explanation


def _same_problem(run: Result, problem: ProblemLike | None, pool: PoolSettings) -> Problem:
    found = locate(problem or stored_reference(run), pool.import_timeout, run.settings["reward"])
    if changed := differences(run.problem, describe(found)):
        raise InputError(
            "the problem has changed since this run, so its failures cannot be explained:\n  "
            + "\n  ".join(changed)
            + "\nCarry them over to the changed problem with run --from, and explain that run"
        )
    return found.problem


def _surveyed(
    blank: Explanation,
    run: Result,
    problem: Problem,
    pool: PoolSettings,
    on_progress: Callable[[Progress], None] | None,
) -> Explanation:
    kept, reporter = run.best_failures, Reporter(Budget(blank.budget), on_progress)
    is_noisy = any(each.recurrences < each.replays for each in kept)
    setup = Setup(problem, NominalPolicy(problem))
    with Dispatcher(setup, **pool.pool_options(), stop_when_broken=False) as dispatcher:
        evaluate = Evaluator(dispatcher, Budget(blank.budget), ledger=reporter)
        evaluate.tally = tally = reporter.tally
        runner = GridRunner(evaluate, violated_in, _NOISY_TRIES if is_noisy else 1)
        survey = Survey(runner, np.random.default_rng(blank.seed))
        notes = []
        try:
            survey.run(
                [runner.grid(each.initial_state, each.actions) for each in kept],
                [kept.index(mode[0]) for mode in group_failures(kept, run.problem)],
            )
        except BudgetSpent:
            notes.append("The budget ran out, so this answer is partial. Try a larger --budget.")
    if is_noisy:
        notes.append(
            "The simulator is noisy, so a simpler failure counted only if it failed "
            f"{_NOISY_TRIES} times in a row."
        )
    if survey.unreproduced:
        lost = counted(len(survey.unreproduced), "kept failure")
        notes.append(f"Left out: {lost} that did not fail again when replayed.")
    if tally.errors:
        notes.append(
            f"ERRORS: {tally.errors:,} of {counted(tally.episodes, 'episode')} ended in an error. "
            "They did not count as failures, so causes may be simpler than shown."
        )
    return replace(
        blank,
        modes=_modes(run, survey.findings, survey.unreproduced),
        steps=tally.steps,
        errors=tally.errors,
        unreproduced=[kept[position].episode for position in survey.unreproduced],
        notes=notes,
    )


def _modes(run: Result, findings: list[Finding], unreproduced: list[int]) -> list[Mode]:
    """One for each finding. Failures that the budget never reached are grouped by their looks."""
    kept = run.best_failures
    reached = {*unreproduced, *(position for each in findings for position in each.members)}
    unreached = [position for position in range(len(kept)) if position not in reached]
    failures = [_simplest(run, each) for each in findings] + [kept[at] for at in unreached]
    members = [each.members for each in findings] + [[position] for position in unreached]
    signatures = [signature_of(each, run.problem) for each in failures]
    finished, modes = sum(each.is_minimal for each in findings), []  # these come first
    for like in group(signatures, [tuple(each.violated) for each in failures], finished):
        own = [kept[at] for at in sorted(position for each in like for position in members[each])]
        modes.append(_mode(run, failures[like[0]], own, is_minimal=like[0] < finished))
    return sorted(modes, key=lambda mode: mode.failure.rank)


def _simplest(run: Result, finding: Finding) -> Failure:
    trial = finding.simplest
    failure = failure_of(run.episodes + trial.episode, trial.path, trial.norm)
    return replace(failure, replays=finding.replays, recurrences=finding.recurrences)


def _mode(run: Result, simplified: Failure, members: list[Failure], is_minimal: bool) -> Mode:
    best = min([*members, simplified], key=lambda each: (not each.verified, each.rank))
    causes = causes_of(simplified, run)
    words = sentence(simplified, causes, run)
    return Mode(best, simplified, causes, words, [each.episode for each in members], is_minimal)
