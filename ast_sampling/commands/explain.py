"""`ast-sampling explain`."""

import contextlib
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from ..analysis.grids import NOISY_TRIES, GridRunner
from ..analysis.intervals import (
    FEWEST_SCANNED,
    MOST_SCANNED,
    TO_NARROW,
    FailingInterval,
    Sweeps,
)
from ..analysis.modes import group
from ..analysis.survey import Finding, Survey
from ..campaigns.explanation import CampaignExplanation, JobExplanation
from ..campaigns.result import JUNIT, Job, is_campaign, open_campaign
from ..core.arrays import Tree
from ..core.choices import one_of
from ..core.errors import InputError, SimulatorError
from ..core.flags import Argument, Flag, takes
from ..core.no_effect import warn_no_effect
from ..core.options import Whole
from ..core.problem import Problem
from ..core.wording import counted
from ..engine.driver.evaluator import BudgetSpent, Evaluator
from ..engine.driver.pool_settings import PoolSettings
from ..engine.worker.state import Setup
from ..problems.loading import ProblemLike
from ..report.junit import write_verdicts
from ..results.causes import causes_of, inputs_with, roundings, sentence, standing
from ..results.explanation import (
    Explanation,
    Mode,
    group_failures,
    open_explanation,
    progress_mark,
    save_explanation,
    signature_of,
)
from ..results.folders import full_path, lock_folder, writing
from ..results.ranges import has_ranges
from ..results.result import Result, open_run, read_result
from ..results.run_data import Failure, failure_of, violated_in
from ..results.store import Store
from ..runs.loop import Run, Work, create_run
from ..runs.scenario import Scenario, locate_unchanged
from ..runs.settings import Limit, Settings
from .parameters import Location, OnProgress, OtherProblem

_FEWEST_EPISODES, _MOST_EPISODES = 500, 4000  # of the default budget, otherwise the run's own
_A_PARAMETER = 3 * (MOST_SCANNED + TO_NARROW)  # more episodes, for the intervals of a few modes
_TO_ROUND = 8  # episodes, for the rounded causes of a few modes
_SLOW_EPISODE_SECONDS = 0.02  # a faster one is sooner run again than saved
_SECONDS_A_VALUE = 1e-6  # and so is a large one
_UNDER_WAY = "explaining"  # the folder, in the run's, of an explanation that is not finished
_REFUSAL = (
    "the problem has changed since this run, so its failures cannot be explained:{}"
    "Carry them over to the changed problem with run --from, and explain that run"
)


class ExplainOptions(PoolSettings):
    budget: Annotated[
        Limit | None,
        Flag("STEPS", "the most steps (default: the run's, but 500 to 4,000 horizons)"),
    ] = None
    seed: Annotated[Whole, Flag("N", "for the look for modes that the run never met")] = 0


@takes(ExplainOptions.model_fields, as_before=True)
def explain(
    folder: Annotated[Location, Argument("DIR", "the folder of a run or a campaign")],
    *,
    budget: int | str | None = None,
    seed: int = 0,
    problem: OtherProblem = None,
    on_progress: OnProgress = None,
    **options: Any,
) -> Any:
    """Group the failures in `folder` into modes, simplify each, and store that with the run.

        for mode in explain("runs/first").modes:
            print(mode.sentence)

    It returns an `Explanation`, or for a campaign a `CampaignExplanation`, with one for each job.

    Args:
        folder: A run's or a campaign's.
        budget: The most simulator steps, for each job of a campaign.
        seed: That of the look for modes that the run never met.
        problem: Where the run's problem is now, if it has moved or exists only in Python. For a
            campaign of several problems, a mapping from their names. Each job applies its variant.
        on_progress: Called with the running totals.
        workers, timeout, startup_timeout, recycle_after, cluster: Where episodes run. By default,
            as in the run.
    """
    options = {"budget": budget, "seed": seed} | options
    if is_campaign(folder):
        return _explain_campaign(full_path("the folder", folder), problem, on_progress, options)
    return _explain_run(folder, problem, on_progress, options)


def _explain_campaign(
    folder: Path, problem: Any, on_progress: OnProgress, options: Tree
) -> CampaignExplanation:
    ExplainOptions.changed({"workers": 1}, options)  # a mistake in these is no one job's
    with writing(folder):
        lock = lock_folder(folder)
    with lock:
        before = open_campaign(folder).jobs
        problems, answers, refusals = _by_name(problem, before), [], []
        try:
            for done, job in enumerate(before):
                progress = _as_a_part(on_progress, done, len(before))
                try:
                    answers.append(_explain_job(job, problems.get(job.problem), progress, options))
                except (InputError, SimulatorError) as error:
                    answers.append(JobExplanation(job, doubt=str(error)))
                    refusals += [error] * isinstance(error, InputError)
        finally:
            after = open_campaign(folder)
            if (folder / JUNIT).exists():  # explaining may have met a failure that fails a job
                with writing(folder):
                    write_verdicts(after)
    if refusals and not any(each.explanation for each in answers):
        raise refusals[0]
    jobs = [
        replace(each, job=job, has_passed_before=each.job.verdict == "passed" != job.verdict)
        for each, job in zip(answers, after.jobs, strict=True)
    ]
    return CampaignExplanation(after, jobs)


def _by_name(problem: Any, jobs: list[Job]) -> Mapping[str, ProblemLike]:
    names = list(dict.fromkeys(job.problem for job in jobs))
    if isinstance(problem, Mapping):
        return {one_of("problem", name, names): each for name, each in problem.items()}
    if problem is not None and len(names) > 1:
        raise InputError(
            f"the campaign has several problems: {', '.join(names)}. In Python, give problem= a "
            "mapping from those names. Or explain one job's folder"
        )
    return dict.fromkeys(names, problem)


def _as_a_part(on_progress: OnProgress, done: int, parts: int) -> OnProgress:
    if on_progress is None:
        return None
    return lambda it: on_progress(replace(it, fraction=(done + it.fraction) / parts))


def _explain_job(
    job: Job, problem: ProblemLike | None, on_progress: OnProgress, options: Tree
) -> JobExplanation:
    """An answer to the same question is kept, so that the command goes on where it stopped."""
    doubt = job.doubt and job.doubt.partition("\n")[0]
    if job.folder is None or (run := open_run(job.folder)).best is None:
        return JobExplanation(job, doubt=doubt)
    given, found = ExplainOptions.changed(run.settings, options), open_explanation(run)
    question = given.budget or _usual_budget(run), given.seed
    if found is None or found.errors or (found.budget, found.seed) != question:
        if problem is not None:
            problem = Scenario.of_run(run).locate(problem, given.import_timeout).problem
        found = _explain_run(run, problem, on_progress, options)
    if found.exit_status:
        doubt = "Errors left nothing to explain."
    return JobExplanation(job, found, doubt)


def _usual_budget(run: Result) -> int:
    horizon, initial = run.problem["horizon"], run.problem["initial_state"]
    usual: int = min(max(run.steps, _FEWEST_EPISODES * horizon), _MOST_EPISODES * horizon)
    usual += initial["searched"] * len(initial["names"]) * _A_PARAMETER * horizon
    return usual * (NOISY_TRIES if run.is_noisy else 1)


def _explain_run(
    folder: Location, problem: ProblemLike | None, on_progress: OnProgress, options: Tree
) -> Explanation:
    with Store.open(folder, to_write=True) as store:
        run = read_result(store)
        if run.kind == "boundary":
            raise InputError(
                f"the run in {run.folder} is a boundary map, which keeps no failures to explain. "
                "Search with run --from, and explain that run"
            )
        given = ExplainOptions.changed(run.settings, options)
        explanation = Explanation([], 0, given.budget or _usual_budget(run), given.seed, run=run)
        if run.best is None:
            note = "The run found no failure to explain. That does not prove that there is none."
            explanation = replace(explanation, notes=[note])
        elif not run.problem["disturbance"]["has_mode"]:
            note = (
                "Seeds have no undisturbed value and no direction, so these failures cannot be "
                "simplified, and only the requirements that they break tell them apart."
            )
            explanation = replace(explanation, modes=_modes(run, [], []), notes=[note])
            idle = {"budget": given.budget, "seed": given.seed, "problem": problem}
            for name, is_given in idle.items():
                if is_given:
                    warn_no_effect(f"the option {name}", "on seeds, where nothing is simulated")
        else:
            same, _ = locate_unchanged(run, problem, given.import_timeout, _REFUSAL)
            settings = Settings.model_validate(
                given.model_dump() | {"budget": explanation.budget, "history_mb": 0}
            )
            with _own_store(run, settings) as own:
                explanation = Run(own, settings, on_progress).perform(
                    _Explaining(same, run, explanation)
                )
        save_explanation(store, run, explanation)
        shutil.rmtree(Path(run, _UNDER_WAY), ignore_errors=True)
    return explanation


def _own_store(run: Result, settings: Settings) -> Store:
    """Where explaining records its episodes, so that the same command goes on if it is stopped."""
    folder, question = Path(run, _UNDER_WAY), [settings.budget, settings.seed, *progress_mark(run)]
    with contextlib.suppress(InputError):  # there is none, or it is damaged
        with Store.open(folder) as earlier:
            is_same = earlier.read("run")[0]["checkpoint"].get("question") == question
        if is_same:
            return Store.open(folder, to_write=True)
    shutil.rmtree(folder, ignore_errors=True)
    values = run.problem["horizon"] * len(run.problem["disturbance"]["names"])
    slow = _SLOW_EPISODE_SECONDS + _SECONDS_A_VALUE * values
    is_slow = run.seconds > slow * run.episodes / max(run.settings["workers"], 1)
    return create_run(folder if is_slow else None, run.problem, settings, {"question": question})


class _Explaining(Work[Explanation]):
    stop_when_broken = False

    def __init__(self, problem: Problem, searched: Result, blank: Explanation) -> None:
        self.setup, self._searched, self._blank = Setup(problem), searched, blank

    def perform(self, run: Run, evaluate: Evaluator) -> Explanation:
        searched, kept, tally = self._searched, self._searched.best_failures, evaluate.tally
        evaluate.expect_rows(searched.rows)
        runner = GridRunner(evaluate, violated_in, searched.is_noisy)
        survey = Survey(runner, np.random.default_rng(self._blank.seed))
        notes, sweeps = [], Sweeps(runner)
        tries = NOISY_TRIES if runner.is_noisy else 1
        # Of a small budget only ranges get a part, since their failures say little without it.
        left, is_ranged = evaluate.episodes_left, evaluate.space.flat_parameters.any()
        spare = max(left - _FEWEST_EPISODES * tries, left // 2 if is_ranged else 0)
        reserve = min(len(sweeps.columns) * _A_PARAMETER * tries, spare)
        reserve += min(_TO_ROUND * tries, left // 50)
        try:
            with evaluate.limited_to(evaluate.budget.less(0, reserve * evaluate.space.horizon)):
                survey.run(
                    [runner.grid(each.initial_state, each.actions) for each in kept],
                    [kept.index(mode[0]) for mode in group_failures(kept, searched.problem)],
                )
        except BudgetSpent:
            notes.append("The budget ran out, so this answer is partial. Try a larger --budget.")
        modes = _modes(searched, survey.findings, survey.unreproduced)
        if not (sweeps.columns and has_ranges(searched.problem)):  # a region needs the exact values
            modes = [self._in_round_numbers(mode, runner) for mode in modes]
        if sweeps.columns:
            modes = self._with_intervals(modes, runner, sweeps, evaluate, notes)
        if runner.is_noisy:
            what = "a simpler failure" + ", or a value in an interval," * bool(sweeps.columns)
            notes.append(
                f"The simulator is noisy, so {what} counted only if it failed "
                f"{NOISY_TRIES} times in a row."
            )
        if survey.unreproduced:
            lost = counted(len(survey.unreproduced), "kept failure")
            notes.append(f"Left out: {lost} that did not fail again when replayed.")
        if tally.errors:
            notes.append(
                f"ERRORS: {tally.errors:,} of {counted(tally.episodes, 'episode')} ended in an "
                "error. They did not count as failures, so causes may be simpler than shown."
            )
        return replace(
            self._blank,
            modes=modes,
            steps=tally.steps,
            errors=tally.errors,
            unreproduced=[kept[position].episode for position in survey.unreproduced],
            notes=notes,
        )

    def _in_round_numbers(self, mode: Mode, runner: GridRunner) -> Mode:
        """Its sentence drops "about" if the numbers that a reader sees fail in the same way."""
        failure, run = mode.simplified, self._searched
        way = tuple(failure.violated), len(failure.actions)
        with contextlib.suppress(BudgetSpent):
            for causes in roundings(mode.causes, run):
                trial = runner.attempt(runner.grid(*inputs_with(causes, failure, run)))
                if trial and (trial.label, trial.length) == way:
                    return replace(mode, sentence=sentence(failure, causes, run))
        return mode

    def _with_intervals(
        self,
        modes: list[Mode],
        runner: GridRunner,
        sweeps: Sweeps,
        evaluate: Evaluator,
        notes: list[str],
    ) -> list[Mode]:
        tries = len(modes) * len(sweeps.columns) * (NOISY_TRIES if runner.is_noisy else 1)
        affordable = evaluate.episodes_left // max(tries, 1) - TO_NARROW
        scanned = min(max(affordable, FEWEST_SCANNED), MOST_SCANNED)
        found: list[list[FailingInterval]] = [[] for _ in modes]
        try:
            for mode, own in zip(modes, found, strict=True):
                failure = mode.simplified
                grid = runner.grid(failure.initial_state, failure.actions)
                for column in sweeps.columns:
                    if interval := sweeps.interval(grid, tuple(failure.violated), column, scanned):
                        own.append(interval)
        except BudgetSpent:
            notes.append("The budget ran out before every parameter had its interval.")
        law = runner.space.initial
        if any(not law.levels()[law.names.index(it.parameter)] for own in found for it in own):
            notes.append(
                f"An interval rests on {scanned} evenly spread values and on bisection at its "
                "ends, with the other inputs held. A gap between two of them would not show."
            )
        return [
            self._told_with(own, mode, len(modes) == 1)
            for mode, own in zip(modes, found, strict=True)
        ]

    def _told_with(self, intervals: list[FailingInterval], mode: Mode, is_only: bool) -> Mode:
        if has_ranges((run := self._searched).problem):  # or they follow the sentence
            words = sentence(mode.simplified, mode.causes, run, intervals, is_only)
            mode = replace(mode, sentence=words)
        return replace(mode, intervals=intervals)


def _modes(run: Result, findings: list[Finding], unreproduced: list[int]) -> list[Mode]:
    """One for each finding. Failures that the budget never reached are grouped by their looks."""
    kept = run.best_failures
    reached = {*unreproduced, *(position for each in findings for position in each.members)}
    unreached = [
        position
        for position, each in enumerate(kept)
        if position not in reached and (each.verified or not run.is_noisy)
    ]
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
    episodes = [each.episode for each in members]
    return Mode(
        best, simplified, causes, words, episodes, is_minimal, [], standing(best, run, simplified)
    )
