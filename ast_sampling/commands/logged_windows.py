"""Replays a log's own windows through a simulator: a check on `estimate` that needs no law."""

import numpy as np

from ..analysis.draws import Counts
from ..analysis.probability.monte_carlo import answer_of
from ..core.arrays import Floats
from ..core.disturbances.logged import is_same_step
from ..core.errors import InputError
from ..core.problem import Problem
from ..engine.driver.evaluator import Evaluator
from ..engine.driver.script_check import refuse_another_system
from ..engine.worker.state import Setup
from ..fitting.log import Log
from ..fitting.matching import matched, names_for
from ..policies.base import Inputs
from ..problems.describe import describe
from ..problems.loading import ProblemLike, locate
from ..results.estimate import Estimate
from ..runs.breakdown import among_valid
from ..runs.estimating import error_warnings
from ..runs.loop import Run, Work, create_run
from ..runs.settings import Settings

_VALUES_AT_ONCE = 2**20


def replay_windows(log: Log, problem: ProblemLike, settings: Settings) -> Estimate:
    found = locate(problem, settings.import_timeout)
    plain = found.problem.replace(reward=None, name=found.name)
    is_initial = set(log.names) <= set(names_for(log, plain.space.initial))
    is_events = log.lengths.max() == 1 and (plain.horizon > 1 or is_initial)
    log, channels = matched(log, plain.space.initial if is_events else plain.disturbance)
    windows, _ = log.windows(1 if is_events else plain.horizon)
    if not len(windows):
        raise InputError(f"no stretch of the log is as long as the horizon, {plain.horizon} steps")
    work = _Replaying(plain, windows, channels, log.time_step, is_events)
    spare = 10  # for the checks that come with any run
    update = {"history_mb": 0, "budget": None, "episodes": len(windows) + spare}
    settings = settings.model_copy(update=update)
    with create_run(None, describe(found, with_identity=False), settings) as store:
        return Run(store, settings, None).perform(work)


class _Replaying(Work[Estimate]):
    """All that the log does not give is drawn from the problem's own laws."""

    def __init__(
        self,
        problem: Problem,
        windows: Floats,
        channels: list[int],
        time_step: float | None,
        is_events: bool,
    ) -> None:
        self.setup, self._windows, self._channels = Setup(problem), windows, channels
        self._time_step, self._is_events = time_step, is_events

    def perform(self, run: Run, evaluate: Evaluator) -> Estimate:
        space, tally, counts = evaluate.space, evaluate.tally, Counts()
        own, theirs = self._time_step, evaluate.dispatcher.signals().time_step
        if not is_same_step(own, theirs):
            raise InputError(f"the log's time step is {own:g} s, and the simulator's {theirs:g} s")
        rng, stride = np.random.default_rng(run.settings.seed), 1 + _VALUES_AT_ONCE // space.size
        for windows in np.split(self._windows, range(stride, len(self._windows), stride)):
            inputs = Inputs(*space.from_normal(rng.standard_normal((len(windows), space.size))))
            replaced = inputs.initial_states[:, None] if self._is_events else inputs.actions
            replaced[..., self._channels] = windows
            counts += Counts.of(evaluate.replay(inputs).episodes)
        refuse_another_system(evaluate)
        answer = answer_of(counts)
        warnings = error_warnings(run, tally)
        if not self._is_events:
            warnings.append(
                "The interval takes the windows for independent, and may be too narrow."
            )
        return Estimate(
            str(self.setup.problem.name),
            *(answer.probability, answer.low, answer.high, "log"),
            *(tally.steps, tally.episodes, tally.errors, tally.ruled_out),
            warnings,
            {"windows": counts.episodes, "failures": counts.failures},
            None if self._is_events else "that the log's windows are independent",
            answer.high if self._is_events else 1.0,
            among_valid=among_valid(answer, counts, counts.ruled_out > 0),
        )
