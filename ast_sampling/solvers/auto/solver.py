"""Decides what `auto` spends its next episodes on."""

from contextlib import closing
from dataclasses import asdict
from typing import Any

import numpy as np

from ...core.arrays import Floats, Tree
from ...core.episodes import Episodes
from ...core.options import Count
from ...core.problem import Problem
from ...engine.driver.evaluator import Evaluator
from ..base import Solver, SolverOptions
from ...core.coordinates import Coordinates
from .guided import excite, pursue
from .learning import Learning
from .leads import Lead, add_lead, waiting
from .seeded import SeedClimber
from .stages import IMPROVEMENTS, develop, explore, revive, sift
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
_ITERATION_PER_TURN = 250  # episodes. An iteration's last turns run with few beside them


class Auto(Solver):
    """Finds failures of several kinds, and makes the most promising ones likelier. The default.

    Failures pass through stages that each cost more and take only the best of the last, as in
    successive halving (Jamieson and Talwalkar 2016).
    """

    class Options(SolverOptions):
        max_lanes: Count = 32  # the most turns side by side

    accepts_seeds = True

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
        self._spent = dict.fromkeys(_STAGES, 0)
        self._running = dict.fromkeys(_STAGES, 0)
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
        if not hasattr(self, "_learning"):
            self._learning = Learning(self._problem, self._coordinates, evaluate.undisturbed_path, evaluate.dispatcher.signals().time_step)
        runner = PointRunner(evaluate, self._coordinates, rng, self._failing_distance, self._learning)
        before = evaluate.tally.episodes

        def has_room() -> bool:
            useful = self._pace.turns_at_once(evaluate.episodes_left, self.space.size)
            count, spent = min(useful, self.options.max_lanes), evaluate.tally.episodes - before
            return len(turns) < count and spent <= _ITERATION_PER_TURN * (count - 1)

        with closing(ConcurrentTurns()) as turns:
            while True:
                while has_room():  # a turn may find that it has nothing to try
                    turns.start(self._take_turn(Turn(runner)))
                if not turns:
                    return
                trials = runner.run(turns.batch())
                self._pace.note(trials)
                self._failing_distance = runner.failing_distance
                turns.answer(trials)

    def _is_finishing(self, turn: Turn) -> bool:
        return turn.episodes_left < _FINISH * (turn.episodes_left + sum(self._spent.values()))

    def _next_stage(self, turn: Turn) -> str:
        if self._best is None:
            return "explore"
        if self._is_finishing(turn):
            return "improve"

        def use_of_share(stage: str) -> float:
            share, length = _STAGES[stage]
            committed = self._spent[stage] + self._running[stage] * _USUAL_TURN
            return (committed + min(length, _LONGEST_TURN * turn.episodes_left)) / share

        ready = [stage for stage, leads in self._leads.items() if waiting(leads)]
        return min(["explore", *ready], key=use_of_share)

    async def _take_turn(self, turn: Turn) -> None:
        with np.errstate(all="ignore"):
            if self._learning.episodes >= 4:
                await pursue(turn, self._learning, 1)
            if not turn.spent:
                await excite(turn, self._learning, 1, 1.0)
        return
        stage = self._next_stage(turn)
        self._running[stage] += 1
        try:
            if stage == "explore":
                await self._explore(turn)
            elif stage == "improve":
                await self._improve(turn)
            elif lead := waiting(self._leads[stage]):
                await self._follow(turn, lead, stage)
        finally:
            self._running[stage] -= 1
            self._spent[stage] += max(turn.spent, 1)
            if turn.best.failed:
                self._best = cheapest(self._best or turn.best, turn.best)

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
        # Many simulators break under disturbances far larger than any that they were made for.
        is_too_bold = np.mean([trial.length == 0 for trial in trials]) > 0.5
        self._boldness = (
            max(self._boldness / 4, 0.01) if is_too_bold else min(self._boldness * 1.3, 1)
        )
        for trial in trials:
            if trial.failed:
                add_lead(turn, self._leads["sift"], Lead(trial), _LIKENESS)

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
            "best": self._best and asdict(self._best),
            "near_miss": self._near_miss and asdict(self._near_miss),
        }

    def set_state(self, state: Tree) -> None:
        self._leads = {stage: list(map(Lead.of, leads)) for stage, leads in state["leads"].items()}
        self._spent, self._boldness = state["spent"], state["boldness"]
        self._failing_distance = state["failing_distance"]
        self._pace = Pace(**state.get("pace", {}))
        self._best = state["best"] and Trial(**state["best"])
        self._near_miss = state["near_miss"] and Trial(**state["near_miss"])
