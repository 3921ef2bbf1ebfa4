"""`ast-sampling boundary`."""

from dataclasses import asdict, replace
from typing import Annotated, Any

import numpy as np

from ..analysis.boundary.design import Design, DesignPurpose
from ..analysis.boundary.earlier import worth_taking
from ..analysis.boundary.learning import Learned, MapLearner
from ..analysis.boundary.parameters import Parameters, columns_to_map
from ..analysis.boundary.population import Population
from ..core.arrays import Tree
from ..core.disturbances.constant import Constant
from ..core.disturbances.uniform import Uniform
from ..core.errors import InputError
from ..core.flags import Flag, takes
from ..core.problem import Problem
from ..engine.driver.evaluator import BudgetSpent, Evaluator
from ..engine.driver.script_check import refuse_another_system
from ..engine.worker.state import Setup
from ..policies.base import Inputs
from ..problems.describe import describe
from ..problems.loading import ProblemLike, controlled, locate
from ..results.boundary import RECORD, STATE, Boundary, endings_of, read_boundary
from ..results.folders import reading, run_folder
from ..results.result import read_result
from ..results.store import Store
from ..runs.loop import Run, Work, create_run, discarding_a_false_start, perform_stored
from ..runs.repeatability import RepeatCheck, less_the_checks
from ..runs.scenario import locate_unchanged
from ..runs.settings import Settings
from .parameters import Controller, Location, NewFolder, OnProgress, ProblemArgument

_EPISODES, _MOST_EPISODES = 200, 100_000
_SAMPLE, _MOST_LEADS = 4096, 16
_KEPT = 1  # failure, until it has served to check that episodes repeat
_REFUSAL = "the earlier run is of another problem, so its episodes say nothing of this one:{}"


@takes(Settings.fields_for("boundary"), episodes=f"how many to run (default: {_EPISODES})")
def boundary(
    problem: ProblemArgument,
    episodes: int | str = _EPISODES,
    *,
    start_from: Annotated[
        Location | None, Flag("DIR", "start from the episodes of a run of this problem", "from")
    ] = None,
    controller: Controller = None,
    out: NewFolder = None,
    out_under: Location | None = None,
    on_progress: OnProgress = None,
    **options: Any,
) -> Boundary:
    """Map where `problem` fails, over the values of its initial state that have a law.

        starts = {"start": Uniform(-12, 12)}
        walk = load_problem("walk1d").replace(initial_state=starts, disturbance=Gaussian(0.1))
        found = boundary(walk, episodes=30, out="runs/map")
        print(found.share, found.predict([[11.0]]))

    Args:
        problem: A `Problem`, a built-in name, a .toml or .xosc file, or `file.py:name`.
        controller: What drives a scenario's ego: `file.py:Name`, an FMU, a command or an object.
        episodes, batch: How many to run in all, and between two fits of the model.
        seed, time_limit, history_mb: As for `search`.
        start_from: A stored run of the same problem, whose episodes the model starts from.
        out: The folder to save the map in. With `out_under`, it gets a new folder in that one.
            With neither, nothing is saved.
        workers, timeout, startup_timeout, recycle_after, cluster: Where and how episodes run.
        on_progress: Called with the running totals, several times a second.
    """
    problem = controlled(problem, controller)
    given = {"episodes": _EPISODES if episodes is None else episodes}
    settings = Settings.read_for("boundary", given | options)
    found = locate(problem, settings.import_timeout)
    _check_budget(settings, found.problem.horizon)
    record, parameters = _ranges_of(found.problem)
    learned = Learned(
        Design.planned(record["sample"][:0], DesignPurpose.EARLIER), parameters.rest[None][:0]
    )
    if start_from is not None:
        learned, record["earlier"] = _earlier(start_from, problem, settings, parameters)
    description = describe(found, with_identity=out is not None or out_under is not None)
    folder = run_folder(out, out_under, found.name)
    state = {STATE: learned.to_record()}
    with create_run(folder, description, settings, state, records={RECORD: record}) as store:
        run = Run(store, settings, on_progress)
        with discarding_a_false_start(run, keep_folder=out is not None):
            return run_boundary(found.problem, run)


def _check_budget(settings: Settings, horizon: int) -> None:
    if (episodes := settings.limit(horizon).whole_episodes(horizon)) > _MOST_EPISODES:
        raise InputError(
            f"the limit for a map is {_MOST_EPISODES:,} episodes, and not {episodes:,}. To narrow "
            "the share further, use estimate"
        )


def _ranges_of(problem: Problem) -> tuple[Tree, Parameters]:
    """The map's record: what a reader needs of the initial state's law and the validity rule."""
    law = problem.space.initial
    columns_to_map(law)
    population = Population(problem)
    allowed, excluded = population.draw(np.random.default_rng(0), _SAMPLE)
    if len(excluded) and not population.excludes(excluded[:_SAMPLE]).all():  # it rolls dice
        allowed, excluded = Population(problem, False).draw(np.random.default_rng(0), _SAMPLE)
    parameters, share = (
        Parameters.of(law, allowed.states),
        len(excluded) / (len(excluded) + len(allowed.states)),
    )
    parts = [part for part in law.parts() if not isinstance(part, Constant)]
    return {
        "parameters": asdict(parameters),
        "sample": parameters.values(allowed.states[:_SAMPLE]),
        "excluded_sample": parameters.values(excluded[:_SAMPLE]),
        "excluded": share,
        "is_independent": not share and all(it.size == 1 or type(it) is Uniform for it in parts),
        "is_flat": all(problem.space.flat_parameters[it.column] for it in parameters.each),
        "earlier": None,
    }, parameters


def _earlier(
    folder: Location, problem: ProblemLike, settings: Settings, parameters: Parameters
) -> tuple[Learned, Tree]:
    """What a map can take from the run in `folder`, and a note of it."""
    with Store.open(folder) as store:
        mapped = read_boundary(store) if store.kind == RECORD else None
        run = read_result(store)
    same, _ = locate_unchanged(run, problem, settings.import_timeout, _REFUSAL, is_gate=True)
    is_spoilt = run.irregularity and run.irregularity.cause in ("leak", "another system")
    if is_spoilt or (mapped is not None and mapped.doubt):
        raise InputError(f"the earlier run's episodes cannot be trusted. {run.irregularity}")
    if mapped is not None:
        values, ended = mapped.design.values, vars(mapped.design)
    else:
        history = run.history[~run.history.is_replay]
        values, ended = parameters.values(history.initial_states), endings_of(history)
    if not len(values):
        raise InputError(
            f"the run in {run.folder} has stored no episodes to start from: it was made by "
            "ast-sampling 0.1 or with --history-mb 0, or has only just begun"
        )
    columns = {name: ended[name] for name in ("failed", "errored", "ruled_out", "distances")}
    design = Design.planned(values, DesignPurpose.EARLIER, **columns)
    if mapped is not None:
        design = replace(design, violated=ended["violated"], has_violated=ended["has_violated"])

    # Only a map draws each disturbance from its law. Others' outcomes would bias the probability.
    if is_steered := same.space.has_disturbance and mapped is None:
        nearest = design[design.judged][np.argsort(design.distances[design.judged])[:_MOST_LEADS]]
        leads = worth_taking(parameters, design[design.failed] or nearest, _MOST_LEADS).values
        learned = Learned(design[:0], parameters.states(leads))
    else:
        learned = Learned(worth_taking(parameters, design), parameters.states(values[:0]))
    taken = len(learned.design) + len(learned.leads)
    note = {"folder": str(run.folder), "episodes": len(design), "taken": taken}
    return learned, note | {"is_steered": is_steered}


def run_boundary(problem: Problem, run: Run) -> Boundary:
    """Take a stored map from its checkpoint to the end of its budget."""
    _check_budget(run.settings, problem.horizon)
    is_over = not _episodes_left(run, problem.horizon) and run.recorder.status == "finished"
    return perform_stored(run, None if is_over else _Mapping(problem), read_boundary)


def _episodes_left(run: Run, horizon: int) -> int:
    tally, budget = run.recorder.tally, less_the_checks(run.budget, horizon, _KEPT)
    return budget.less(tally.episodes, tally.steps).whole_episodes(horizon)


class _Mapping(Work[None]):
    """What it finds is in the run's store."""

    def __init__(self, problem: Problem) -> None:
        self.setup = Setup(problem.replace(reward=None))  # where it fails does not depend on that

    def prepare(self, run: Run, evaluate: Evaluator) -> None:
        settings, space = run.settings, evaluate.space
        with reading(run.store.folder):
            record = run.store.read_one("run", RECORD)
            parameters = Parameters.of_record(record["parameters"])
            learned = Learned.of_record(run.recorder.last_checkpoint[STATE])
            population = Population(self.setup.problem, bool(record["excluded"]))
            allowed = parameters.states(record["sample"][:1])
        self._learner = MapLearner(population, parameters, learned, settings.seed, settings.batch)
        self._may_run_the_middle = (
            space.has_mode and not population.excludes(space.undisturbed()[0]).any()
        )
        _, actions = space.from_normal(np.random.default_rng(0).standard_normal((1, space.size)))
        refuse_another_system(evaluate, Inputs(allowed, actions))

    def perform(self, run: Run, evaluate: Evaluator) -> None:
        check = RepeatCheck(evaluate, run.recorder, run.settings.seed)
        if self._may_run_the_middle:
            check.run_undisturbed()
        try:
            with evaluate.limited_to(run.budget, keep=_KEPT):
                self._map(run, evaluate)
        except BudgetSpent:
            check.verify(self._learner.trial())
            run.recorder.commit(status="time limit")
            return
        check.verify(self._learner.trial())
        run.recorder.archive.keep_only([])
        self._save(run, evaluate, "finished")

    def _map(self, run: Run, evaluate: Evaluator) -> None:
        learner, horizon = self._learner, evaluate.space.horizon
        if not evaluate.tally.episodes and learner.learned.plan is None:
            learner.refit()  # to an earlier run's episodes
        while (left := _episodes_left(run, horizon)) or learner.learned.plan is not None:
            if (plan := learner.learned.plan) is None:
                plan = learner.make_plan(left)
                # The journal holds outcomes only, so its points are stored before any of them runs.
                self._save(run, evaluate, "unfinished")
            episodes = evaluate(learner.points(plan))
            learner.learn(plan, episodes, is_last=not _episodes_left(run, horizon))

    def _save(self, run: Run, evaluate: Evaluator, status: str) -> None:
        if draws := self._learner.draws:
            run.recorder.note(draws=draws.to_record())
        run.checkpoint(evaluate, {STATE: self._learner.learned.to_record()}, status)
