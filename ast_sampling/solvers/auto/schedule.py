"""Decides which stage gets the next turn, and keeps the leads that pass between the stages.

Each stage costs more and takes only the best of the last, as in successive halving (Jamieson and
Talwalkar 2016).
"""

import math
from dataclasses import asdict

import numpy as np

from ...core.arrays import Tree
from .leads import Lead, add_lead, waiting
from .mutation import neighbours
from .ranges import worsen
from .shapes import plain_draws
from .stages import IMPROVEMENTS, develop, evolve, explore, improvements_for, revive, sift
from .turns import Pace, Trial, Turn, cheapest, gains_on, most_severe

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
_USUAL_TURN = 65  # episodes, which a turn under way counts for against its stage's share
_DRAWS, _MOST_DRAWS = 8, 256  # in a turn
_EAGER_DRAWING = 60  # episodes, for which two in three in ranges are plain draws
_BEFORE_EVOLVING = {True: 8, False: 150}  # episodes of exploring, by whether there are ranges
_GENERATIONS = 10
_ELSEWHERE = 0.4


class Schedule:
    """The part of `auto` that needs no model.

    Args:
        seeks_severity: Whether to turn to worse failures once one has no surprise.

    Attributes:
        best: The cheapest failure so far.
        worst: The most severe of those that have no surprise.
        boldness: Scales what is tried at random, and is less than 1 after many errors.
    """

    def __init__(self, seeks_severity: bool) -> None:
        self._seeks_severity = seeks_severity
        self.best: Trial | None = None
        self.worst: Trial | None = None
        self.boldness, self.pace = 1.0, Pace()
        # The leads that wait for each stage.
        self._leads: dict[str, list[Lead]] = {"sift": [], "develop": [], "improve": []}
        self._spent = dict.fromkeys([*_STAGES, "draw", "evolve", "worsen"], 0)
        self._running = dict.fromkeys(self._spent, 0)
        self._near_miss: Trial | None = None

    def take_hints(self, best: Trial, near_miss: Trial | None) -> None:
        """`near_miss` failed in an earlier run, and does not here."""
        self._near_miss = near_miss
        if best.failed:
            self.best = best
            self._leads["improve"].append(Lead(best, idle=-_HEAD_START))

    def take_finds(self, turn: Turn, trials: list[Trial]) -> None:
        """From episodes that no stage asked for."""
        turn.best, turn.worst = cheapest(turn.best, *trials), most_severe(*trials)
        self._add_finds(turn, trials)

    def _is_finishing(self, turn: Turn) -> bool:
        return turn.episodes_left < _FINISH * (turn.episodes_left + sum(self._spent.values()))

    def _next_stage(self, turn: Turn) -> str:
        if self.best is None:
            return self._next_way_to_a_first_failure(turn)
        if self.worst is not None:
            # Nothing can be likelier, so what is left to find is a worse one, here or elsewhere.
            return self._most_behind({"worsen": 2.0, "explore": 1.0, "draw": 0.5})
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
        if has_ranges := bool(turn.coordinates.is_flat.any()):
            shares["draw"] = 2.0 if sum(self._spent.values()) < _EAGER_DRAWING else 0.7
        elif turn.is_level:
            shares["draw"] = 0.4 if math.isnan(turn.origin.distance) else 1.0
        if not turn.is_level and self._spent["explore"] >= _BEFORE_EVOLVING[has_ranges]:
            shares["evolve"] = 1.0
        return self._most_behind(shares)

    def _most_behind(self, shares: dict[str, float]) -> str:
        return min(
            shares, key=lambda it: (self._spent[it] + self._running[it] * _USUAL_TURN) / shares[it]
        )

    async def take_turn(self, turn: Turn) -> None:
        stage = self._next_stage(turn)
        self._running[stage] += 1
        try:
            if stage == "explore":
                await self._explore(turn)
            elif stage == "draw":
                await self.draw(turn, min(_DRAWS + self._spent[stage] // 8, _MOST_DRAWS))
            elif stage == "evolve":
                generations = _GENERATIONS + self._spent[stage] // 20
                self._add_finds(turn, [await evolve(turn, generations)])
            elif stage == "worsen":
                await self._worsen(turn)
            elif stage == "improve":
                await self._improve(turn)
            elif lead := waiting(self._leads[stage]):
                await self._follow(turn, lead, stage)
        finally:
            self._running[stage] -= 1
            self._spent[stage] += max(turn.spent, 1)
            self.note_best(turn)

    def note_best(self, turn: Turn) -> None:
        if turn.best.failed:
            self.best = cheapest(self.best or turn.best, turn.best)
        if self._seeks_severity:
            self.worst = most_severe(self.worst, turn.worst)

    async def draw_beside_the_guide(self, turn: Turn, count: int) -> None:
        self._spent["draw"] += count
        await self.draw(turn, count)

    async def draw(self, turn: Turn, count: int) -> None:
        self._add_finds(turn, await turn.run(plain_draws(turn, count)))

    async def fill(self, turn: Turn, count: int) -> None:
        """For the rest of a batch: changes to the best failure, or else plain draws."""
        if self.best is None:
            await self.draw(turn, count)
        else:
            await turn.run(neighbours(turn, self.best, count))
            self.note_best(turn)

    async def _worsen(self, turn: Turn) -> None:
        """Mostly the worst so far, and now and then a failure in another part of the ranges."""
        assert self.worst is not None
        others = [it.trial for it in self._leads["sift"] if it.trial.severity is not None]
        is_other = others and turn.rng.random() < _ELSEWHERE
        await worsen(turn, others[turn.rng.integers(len(others))] if is_other else self.worst)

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
            trials = await explore(turn, self.best, self._spent["explore"], self.boldness)
        self.adapt_boldness(trials)
        self._add_finds(turn, trials)

    def adapt_boldness(self, trials: list[Trial]) -> None:
        # Many simulators break under disturbances far larger than any that they were made for.
        is_too_bold = np.mean([trial.length == 0 for trial in trials]) > 0.5
        self.boldness = max(self.boldness / 4, 0.01) if is_too_bold else min(self.boldness * 1.3, 1)

    def _add_finds(self, turn: Turn, trials: list[Trial]) -> None:
        for trial in trials:
            if trial.failed:
                add_lead(turn, self._leads["sift"], Lead(trial), _LIKENESS)
        self.note_best(turn)

    def _add_finalist(self, turn: Turn, trial: Trial) -> None:
        add_lead(turn, self._leads["improve"], Lead(trial, idle=-_HEAD_START), _FINE_LIKENESS)

    async def _improve(self, turn: Turn) -> None:
        assert self.best is not None
        self._add_finalist(turn, self.best)
        impatience = 0.0 if self._is_finishing(turn) else _IMPATIENCE
        lead = min(
            self._leads["improve"],
            key=lambda each: each.trial.cost + abs(each.trial.cost) * impatience * each.idle,
        )
        way = min(
            improvements_for(turn),
            key=lambda name: (1 + lead.setbacks.get(name, 0)) * IMPROVEMENTS[name][1],
        )
        # Counted now, so that a turn beside this one takes another way.
        lead.setbacks[way] = lead.setbacks.get(way, 0) + 1
        found = await IMPROVEMENTS[way][0](turn, lead.trial)

        if gains_on(lead.trial.cost, turn.best.cost, _WORTHWHILE_GAIN):
            self.pace.stall = 0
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
            "pace": asdict(self.pace),
            "boldness": self.boldness,
            "best": self.best and self.best.record(),
            "worst": self.worst and self.worst.record(),
            "near_miss": self._near_miss and self._near_miss.record(),
        }

    def set_state(self, state: Tree) -> None:
        self._leads = {stage: list(map(Lead.of, leads)) for stage, leads in state["leads"].items()}
        self._spent, self.boldness = self._spent | state["spent"], state["boldness"]
        self.pace = Pace(**state.get("pace", {}))
        self.best = state["best"] and Trial(**state["best"])
        self.worst = Trial(**state["worst"]) if state.get("worst") else None
        self._near_miss = state["near_miss"] and Trial(**state["near_miss"])
