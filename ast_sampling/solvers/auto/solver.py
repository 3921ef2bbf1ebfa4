"""Decides what `auto` spends its next episodes on."""

import math
from contextlib import closing
from dataclasses import asdict
from typing import Any

import numpy as np

from ...core.arrays import Floats, Tree
from ...core.coordinates import Coordinates
from ...core.episodes import Episodes
from ...core.options import Count
from ...core.problem import Problem
from ...engine.driver.evaluator import Evaluator
from ...surrogates.choice import Surrogates
from ..base import Solver, SolverOptions
from .guide import Guide
from .leads import Lead, add_lead, waiting
from .mutation import neighbours
from .seeded import SeedClimber
from .shapes import plain_draws
from .stages import IMPROVEMENTS, develop, evolve, explore, revive, sift
from .turns import (
    ConcurrentTurns,
    Pace,
    PointRunner,
    Trial,
    Turn,
    cheapest,
    gains_on,
    most_turns,
    trials_of,
)

# stage: (its share of the episodes, and about how many one turn takes)
_STAGES = {
    "explore": (0.15, 10),
    "sift": (0.14, 20),
    "develop": (0.14, 100),
    "improve": (0.57, 250),
}
_LONGEST_TURN = 0.06  # of the budget left, so that a small one still reaches every stage
_FINISH = 0.15  # this last share of the budget goes to the best failure alone
_LIKENESS, _FINE_LIKENESS = 0.9, 0.97
_WORTHWHILE_GAIN = 0.005
# A lead's cost counts for this much more with each episode that fails to improve it.
_IMPATIENCE = 3e-4
_HEAD_START = 250  # episodes, for a lead that is new
_NEAR_A_HINT = 1.5  # times the squared length of the best
_USUAL_TURN = 65  # episodes, which a turn under way counts for against its stage's share
_DRAWS, _MOST_DRAWS = 8, 100_000
_BEFORE_EVOLVING = {True: 8, False: 150}  # episodes of exploring, by whether there are ranges
_GENERATIONS = 10
_OUTDONE = 0.1
_EAGER_DRAWING = 60
_BATCHES_AN_ITERATION = 8
_ITERATION_PER_TURN = 250  # episodes. An iteration's last turns run with few beside them


class Auto(Solver):
    """Finds failures of several kinds, and makes the most promising ones likelier. The default.

    Failures pass through stages that each cost more and take only the best of the last, as in
    successive halving (Jamieson and Talwalkar 2016).
    """

    class Options(SolverOptions):
        max_lanes: Count = 32  # the most turns side by side

    accepts_seeds = accepts_batch = True

    def __new__(cls, problem: Problem, options: SolverOptions, seed: int) -> Any:
        if problem.space.has_mode:
            return super().__new__(cls)
        options.warn_if_changed("max_lanes", "on seeds")
        return SeedClimber(problem, options, seed)

    def __init__(self, problem: Problem, options: SolverOptions, seed: int) -> None:
        super().__init__(problem, options, seed)
        self._coordinates, self._problem = Coordinates(self.space), problem
        # The leads that wait for each stage.
        self._leads: dict[str, list[Lead]] = {"sift": [], "develop": [], "improve": []}
        self._spent = dict.fromkeys([*_STAGES, "draw", "evolve"], 0)
        self._running = dict.fromkeys(self._spent, 0)
        self._guide: Guide | None = None
        self._has_sought_a_guide, self._decimals = False, 0
        self._is_flat = True  # whether no survivor's distance has differed from the undisturbed one
        self._pace = Pace()
        self._boldness, self._failing_distance = 1.0, -np.inf
        self._best: Trial | None = None
        self._near_miss: Trial | None = None  # a hint that does not fail here
        if most_turns(self.space.size) == 1 < self.options.max_lanes:
            options.warn_if_changed("max_lanes", "on episodes so large that turns run one by one")

    def start_from(self, points: Floats, episodes: Episodes) -> None:
        trials = trials_of(self._coordinates.from_normals(points), episodes)
        if (best := cheapest(*trials)).failed:
            self._best = best
            self._leads["improve"].append(Lead(best, idle=-_HEAD_START))
        # A wild hint may still fail, while the likeliest one misses by only a little.
        is_near = episodes.norms <= _NEAR_A_HINT * episodes.norms[0]
        if not (episodes.failed & is_near).any():
            self._near_miss = trials[next((row for row in episodes.ranking() if is_near[row]), 0)]

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> None:
        self._seek_a_guide(evaluate)
        guide, before = self._guide, evaluate.tally.episodes
        runner = PointRunner(
            evaluate,
            self._coordinates,
            rng,
            self._failing_distance,
            self._decimals,
            guide and guide.surrogates,
        )
        with closing(ConcurrentTurns()) as turns, np.errstate(all="ignore"):
            while True:
                best = self._best
                if guide and guide.is_ready and self._follow_the_guide(guide, runner):
                    # The turns under way wait for it, unless it has left their leads far behind.
                    if not turns or (
                        best and self._best and gains_on(best.cost, self._best.cost, _OUTDONE)
                    ):
                        return
                elif self._start_turns(turns, runner, evaluate.tally.episodes - before):
                    self._run_a_batch(turns, runner)
                else:
                    return

    def _seek_a_guide(self, evaluate: Evaluator) -> None:
        if not self._has_sought_a_guide and (path := evaluate.undisturbed_path):
            time_step = evaluate.dispatcher.signals().time_step
            if surrogates := Surrogates.of(self._problem, self._coordinates, path, time_step):
                self._guide = Guide(surrogates, evaluate.episodes_left)
        self._has_sought_a_guide = True
        if self._guide and self._guide.is_spent:
            self._guide = None

    def _follow_the_guide(self, guide: Guide, runner: PointRunner) -> bool:
        """One batch. Returns whether it had anything to try."""

        async def advance(turn: Turn, count: int) -> None:
            if trials := await guide.advance(turn, count, self._boldness):
                self._adapt_boldness(trials)
                self._note_best(turn)

        # Until something fails, half the episodes in ranges are plain draws.
        is_halved = self._best is None and bool(self._coordinates.is_flat.any())
        count = runner.evaluate.batch or 1 + is_halved
        draws = count // 2 * is_halved
        with closing(ConcurrentTurns()) as turns:
            turns.start(advance(Turn(runner), count - draws))
            if not turns:
                return False
            if draws:
                self._spent["draw"] += draws
                turns.start(self._draw(Turn(runner), draws))
            while turns:
                self._run_a_batch(turns, runner)
        return True

    def _start_turns(self, turns: ConcurrentTurns, runner: PointRunner, spent: int) -> bool:
        """As many as are of use, or as fill a batch. Returns whether any is under way."""
        batch, left = runner.evaluate.batch, runner.evaluate.episodes_left

        def has_room() -> bool:
            if batch is not None:
                return turns.waiting < batch and spent <= _BATCHES_AN_ITERATION * (batch - 1)
            count = min(self._pace.turns_at_once(left, self.space.size), self.options.max_lanes)
            return len(turns) < count and spent <= _ITERATION_PER_TURN * (count - 1)

        while has_room():  # a turn may find that it has nothing to try
            turns.start(self._take_turn(Turn(runner)))
        if batch is not None and 0 < turns.waiting < batch:
            turns.start(self._fill(Turn(runner), batch - turns.waiting))
        return bool(turns)

    def _run_a_batch(self, turns: ConcurrentTurns, runner: PointRunner) -> None:
        trials = runner.run(turns.batch(runner.evaluate.batch))
        self._pace.note(trials)
        self._failing_distance, self._decimals = runner.failing_distance, runner.decimals
        self._is_flat &= not any(
            abs(it.distance - runner.evaluate.undisturbed.distances[0]) > 0
            for it in trials
            if not it.failed
        )
        turns.answer(trials)

    def _is_finishing(self, turn: Turn) -> bool:
        return turn.episodes_left < _FINISH * (turn.episodes_left + sum(self._spent.values()))

    def _next_stage(self, turn: Turn) -> str:
        if self._best is None:
            return self._next_way_to_a_first_failure(turn)
        if self._is_finishing(turn):
            return "improve"

        def use_of_share(stage: str) -> float:
            share, length = _STAGES[stage]
            committed = self._spent[stage] + self._running[stage] * _USUAL_TURN
            return (committed + min(length, _LONGEST_TURN * turn.episodes_left)) / share

        ready = [stage for stage, leads in self._leads.items() if waiting(leads)]
        return min(["explore", *ready], key=use_of_share)

    def _next_way_to_a_first_failure(self, turn: Turn) -> str:
        """Shapes and slopes, and beside them what does well where they mislead."""
        shares = {"explore": 1.0}
        if has_ranges := bool(self._coordinates.is_flat.any()):
            shares["draw"] = 2.0 if sum(self._spent.values()) < _EAGER_DRAWING else 0.7
        elif self._is_flat:
            shares["draw"] = 0.4 if math.isnan(turn.origin.distance) else 1.0
        if not self._is_flat and self._spent["explore"] >= _BEFORE_EVOLVING[has_ranges]:
            shares["evolve"] = 1.0
        return min(
            shares, key=lambda it: (self._spent[it] + self._running[it] * _USUAL_TURN) / shares[it]
        )

    async def _take_turn(self, turn: Turn) -> None:
        stage = self._next_stage(turn)
        self._running[stage] += 1
        try:
            if stage == "explore":
                await self._explore(turn)
            elif stage == "draw":
                await self._draw(turn, _DRAWS + self._spent[stage] // 8)
            elif stage == "evolve":
                self._add_finds(
                    turn,
                    [await evolve(turn, turn.origin, 1.0, _GENERATIONS + self._spent[stage] // 20)],
                )
            elif stage == "improve":
                await self._improve(turn)
            elif lead := waiting(self._leads[stage]):
                await self._follow(turn, lead, stage)
        finally:
            self._running[stage] -= 1
            self._spent[stage] += max(turn.spent, 1)
            self._note_best(turn)

    def _note_best(self, turn: Turn) -> None:
        if turn.best.failed:
            self._best = cheapest(self._best or turn.best, turn.best)

    async def _draw(self, turn: Turn, count: int) -> None:
        self._add_finds(turn, await turn.run(plain_draws(turn, min(count, _MOST_DRAWS))))

    async def _fill(self, turn: Turn, count: int) -> None:
        """For the rest of a batch: changes to the best failure, or else plain draws."""
        if self._best is None:
            await self._draw(turn, count)
        else:
            await turn.run(neighbours(turn, self._best, count))
            self._note_best(turn)

    async def _follow(self, turn: Turn, lead: Lead, stage: str) -> None:
        lead.is_followed = True
        if stage == "sift":
            add_lead(turn, self._leads["develop"], Lead(await sift(turn, lead.trial)), _LIKENESS)
        else:
            self._add_finalist(turn, await develop(turn, lead.trial))

    async def _explore(self, turn: Turn) -> None:
        near_miss, self._near_miss = self._near_miss, None
        if near_miss:
            trials = [await revive(turn, near_miss)]
        else:
            trials = await explore(turn, self._best, self._spent["explore"], self._boldness)
        self._adapt_boldness(trials)
        self._add_finds(turn, trials)

    def _adapt_boldness(self, trials: list[Trial]) -> None:
        # Many simulators break under disturbances far larger than any that they were made for.
        is_too_bold = np.mean([trial.length == 0 for trial in trials]) > 0.5
        self._boldness = (
            max(self._boldness / 4, 0.01) if is_too_bold else min(self._boldness * 1.3, 1)
        )

    def _add_finds(self, turn: Turn, trials: list[Trial]) -> None:
        for trial in trials:
            if trial.failed:
                add_lead(turn, self._leads["sift"], Lead(trial), _LIKENESS)
        self._note_best(turn)

    def _add_finalist(self, turn: Turn, trial: Trial) -> None:
        add_lead(turn, self._leads["improve"], Lead(trial, idle=-_HEAD_START), _FINE_LIKENESS)

    async def _improve(self, turn: Turn) -> None:
        assert self._best is not None
        self._add_finalist(turn, self._best)
        impatience = 0.0 if self._is_finishing(turn) else _IMPATIENCE
        lead = min(
            self._leads["improve"],
            key=lambda each: each.trial.cost + abs(each.trial.cost) * impatience * each.idle,
        )
        way = min(
            IMPROVEMENTS, key=lambda name: (1 + lead.setbacks.get(name, 0)) * IMPROVEMENTS[name][1]
        )
        # Counted now, so that a turn beside this one takes another way.
        lead.setbacks[way] = lead.setbacks.get(way, 0) + 1
        found = await IMPROVEMENTS[way][0](turn, lead.trial)

        if gains_on(lead.trial.cost, turn.best.cost, _WORTHWHILE_GAIN):
            self._pace.stall = 0
            # The failure has changed, so what did not help before may help now.
            lead.setbacks = {name: count / 2 for name, count in lead.setbacks.items()}
            # This way worked, so most of the setback that it was given above is taken back.
            lead.setbacks[way], lead.idle = max(lead.setbacks[way] - 0.3, 0), min(lead.idle, 0)
        else:
            lead.idle += turn.spent
        if turn.best.cost < lead.trial.cost:
            lead.trial = turn.best
        elif found is not None:
            self._add_finalist(turn, found)

    def get_state(self) -> Tree:
        return {
            "leads": {
                stage: [lead.record() for lead in leads] for stage, leads in self._leads.items()
            },
            "spent": self._spent,
            "pace": asdict(self._pace),
            "failing_distance": self._failing_distance,
            "boldness": self._boldness,
            "best": self._best and self._best.record(),
            "near_miss": self._near_miss and self._near_miss.record(),
            "decimals": self._decimals,
            "is_flat": self._is_flat,
            "guide": self._guide and self._guide.get_state(),
        }

    def set_state(self, state: Tree) -> None:
        self._leads = {stage: list(map(Lead.of, leads)) for stage, leads in state["leads"].items()}
        self._spent, self._boldness = self._spent | state["spent"], state["boldness"]
        self._decimals, self._is_flat = state.get("decimals", 0), state.get("is_flat", False)
        self._has_sought_a_guide = True
        if guide := state.get("guide"):
            self._guide = Guide(
                Surrogates.of_state(self._problem, self._coordinates, guide["surrogates"]), 0
            )
            self._guide.set_state(guide)
        self._failing_distance = state["failing_distance"]
        self._pace = Pace(**state.get("pace", {}))
        self._best = state["best"] and Trial(**state["best"])
        self._near_miss = state["near_miss"] and Trial(**state["near_miss"])
