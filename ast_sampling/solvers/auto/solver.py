"""Shares `auto`'s episodes between a guide with a surrogate, and stages that need none."""

from contextlib import closing
from typing import Any, ClassVar

import numpy as np

from ...core.arrays import Floats, Tree
from ...core.coordinates import Coordinates
from ...core.episodes import Episodes
from ...core.options import Count
from ...core.problem import Problem
from ...engine.driver.evaluator import Evaluator
from ...engine.selection import best_first
from ...surrogates.choice import Surrogates
from ..base import Solver, SolverOptions
from .guide import Guide
from .schedule import Schedule
from .seeded import SeedClimber
from .turns import (
    ConcurrentTurns,
    Gauge,
    PointRunner,
    Trial,
    Turn,
    cheapest,
    gains_on,
    most_turns,
    trials_of,
)

_NEAR_A_HINT = 1.5  # times the squared length of the best
_ON_A_HINT = 60  # episodes for the stages, since a new model knows less than a hint that fails
_OUTDONE = 0.1  # a gain by the guide that leaves the turns under way with nothing to add
_ITERATION_PER_TURN = 250  # episodes. An iteration's last turns run with few beside them
_BATCHES_AN_ITERATION = 8
_FINDS_AT_ONCE = 8


class Auto(Solver):
    """Finds failures of several kinds, and makes the most promising ones likelier. The default."""

    class Options(SolverOptions):
        max_lanes: Count = 32  # the most turns side by side

    accepts_seeds = accepts_batch = True
    seeks_severity: ClassVar[bool] = True

    def __new__(cls, problem: Problem, options: SolverOptions, seed: int) -> Any:
        if problem.space.has_mode:
            return super().__new__(cls)
        options.warn_if_changed("max_lanes", "on seeds")
        return SeedClimber(problem, options, seed)

    def __init__(self, problem: Problem, options: SolverOptions, seed: int) -> None:
        super().__init__(problem, options, seed)
        self._problem, self._coordinates = problem, Coordinates(self.space)
        self._schedule = Schedule(self.seeks_severity and bool(self.space.flat_parameters.any()))
        self._gauge = Gauge()
        self._guide: Guide | None = None
        self._is_new, self._is_hinted = True, False
        self._finds: list[Trial] = []
        if most_turns(self.space.size) == 1 < self.options.max_lanes:
            options.warn_if_changed("max_lanes", "on episodes so large that turns run one by one")

    def start_from(self, points: Floats, episodes: Episodes) -> None:
        trials = trials_of(self._coordinates.from_normals(points), episodes)
        # A wild hint may still fail, while the likeliest one misses by only a little.
        is_near = episodes.norms <= _NEAR_A_HINT * episodes.norms[0]
        near_miss = trials[next((row for row in episodes.ranking() if is_near[row]), 0)]
        self._is_hinted = bool(episodes.failed.any())
        is_missed = not (episodes.failed & is_near).any()
        self._schedule.take_hints(cheapest(*trials), near_miss if is_missed else None)

    def learn_from(self, points: Floats, episodes: Episodes) -> None:
        if len(rows := best_first(episodes)[:_FINDS_AT_ONCE]):
            self._finds += trials_of(self._coordinates.from_normals(points[rows]), episodes[rows])

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> None:
        guide, before = self._guide_for(evaluate), evaluate.tally.episodes
        surrogates = guide.surrogates if guide else None
        runner = PointRunner(evaluate, self._coordinates, rng, self._gauge, surrogates)
        if self._finds:
            self._schedule.take_finds(Turn(runner), self._finds)
            self._finds = []
        if self._schedule.worst is not None:
            guide = self._guide = runner.surrogates = None  # it looks only for likelier ones
        with closing(ConcurrentTurns()) as turns:
            while True:
                best = self._schedule.best
                if guide and guide.is_ready and self._follow(guide, runner):
                    now = self._schedule.best
                    if not turns or (best and now and gains_on(best.cost, now.cost, _OUTDONE)):
                        return
                elif self._start_turns(turns, runner, evaluate.tally.episodes - before):
                    self._run_a_batch(turns, runner)
                else:
                    return

    def _guide_for(self, evaluate: Evaluator) -> Guide | None:
        if self._is_new and (path := evaluate.undisturbed_path):
            time_step = evaluate.dispatcher.signals().time_step
            if surrogates := Surrogates.of(self._problem, self._coordinates, path, time_step):
                self._guide = Guide(surrogates, evaluate.episodes_left // (evaluate.batch or 1))
                if self._is_hinted:
                    self._guide.wait(min(_ON_A_HINT, evaluate.episodes_left * 2 // 5))
        self._is_new = False
        if self._guide and self._guide.is_spent:
            self._guide = None
        return self._guide

    def _follow(self, guide: Guide, runner: PointRunner) -> bool:
        """For one batch. Returns whether it had anything to try."""
        schedule = self._schedule

        async def advance(turn: Turn, count: int) -> None:
            if trials := await guide.advance(turn, count, schedule.boldness):
                schedule.adapt_boldness(trials)
                schedule.note_best(turn)

        # Until something fails, half the episodes in ranges are plain draws.
        is_halved = schedule.best is None and bool(self._coordinates.is_flat.any())
        count = runner.evaluate.batch or 1 + is_halved
        draws = count // 2 * is_halved
        with closing(ConcurrentTurns()) as turns:
            with np.errstate(all="ignore"):  # a model may diverge, and is then passed over
                turns.start(advance(Turn(runner), count - draws))
            if not turns:
                return False
            if draws:
                turns.start(schedule.draw_beside_the_guide(Turn(runner), draws))
            while turns:
                self._run_a_batch(turns, runner)
        return True

    def _start_turns(self, turns: ConcurrentTurns, runner: PointRunner, spent: int) -> bool:
        """As many as are of use, or as fill a batch. Returns whether any is under way."""
        batch, left = runner.evaluate.batch, runner.evaluate.episodes_left

        def has_room() -> bool:
            if batch is not None:
                return turns.waiting < batch and spent <= _BATCHES_AN_ITERATION * (batch - 1)
            count = min(
                self._schedule.pace.turns_at_once(left, self.space.size), self.options.max_lanes
            )
            return len(turns) < count and spent <= _ITERATION_PER_TURN * (count - 1)

        while has_room():  # a turn may find that it has nothing to try
            turns.start(self._schedule.take_turn(Turn(runner)))
        if batch is not None and 0 < turns.waiting < batch:
            turns.start(self._schedule.fill(Turn(runner), batch - turns.waiting))
        return bool(turns)

    def _run_a_batch(self, turns: ConcurrentTurns, runner: PointRunner) -> None:
        trials = runner.run(turns.batch(runner.evaluate.batch))
        self._schedule.pace.note(trials)
        turns.answer(trials)

    def get_state(self) -> Tree:
        guide = {"guide": self._guide and self._guide.get_state()}
        own = {
            "opening": [self._is_new, self._is_hinted],
            "finds": [each.record() for each in self._finds],
        }
        return self._schedule.get_state() | vars(self._gauge) | guide | own

    def set_state(self, state: Tree) -> None:
        self._schedule.set_state(state)
        self._gauge = Gauge(**{key: state[key] for key in vars(self._gauge).keys() & state.keys()})
        self._is_new, self._is_hinted = state.get("opening", [False, False])
        self._finds = [Trial(**each) for each in state.get("finds", ())]
        if guide := state.get("guide"):
            seen = Surrogates.of_state(self._problem, self._coordinates, guide["surrogates"])
            self._guide = Guide(seen)
            self._guide.set_state(guide)


class NearestFailures(Auto):
    """Inside ranges too it seeks the failures nearest to the origin, as an estimate needs them."""

    seeks_severity = False
