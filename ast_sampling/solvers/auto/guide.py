"""Leads `auto` by a surrogate: stir the plant, plan the likeliest failure, try it, fit again."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from ...core.arrays import Floats, Tree
from ...surrogates.base import Surrogate, best_of
from ...surrogates.choice import TRUSTED_DRIFT, Surrogates
from ...surrogates.experience import Sample
from .prospecting import new_pursuits
from .pursuit import Pursuit
from .shapes import plain_draws, random_direction
from .turns import Trial, Turn, size

_OPENING, _LONGEST_OPENING = 4, 14  # episodes before the first plan, and while there is no model
_TRIES_A_PURSUIT, _MOST_PURSUITS = 4, 6  # in a batch
_USELESS_DRIFT = 0.8
_LEAST_GAIN, _LEAST_APPROACH = 0.997, 0.5  # times the best length, and the closest distance
_REST, _MOST_RESTS = 20, 4  # episodes, and twice as many each time
_MOST_EPISODES = 600
# A large budget is a sign of a quick simulator, whose user would notice the thinking.
_FITS_TIMES_ROUNDS, _FEWEST_FITS, _MOST_FITS = 20_000, 8, 110
_USUAL_SIZE = 700  # values in an episode. A fit to more takes longer


@dataclass
class _Standing:
    """How the guide has done.

    Attributes:
        has_the_best: Whether a plan has been the best failure since it last rested.
        idle: Its episodes since one was a gain.
        wakes_at: The episode until which the stages have the simulator.
        stretched: How many signals it has driven to an extreme.
        is_solved: Whether an exact model has nothing better to offer.
    """

    fits_left: int
    has_the_best: bool = False
    idle: int = 0
    rests: int = 0
    wakes_at: int = 0
    stretched: int = 0
    is_solved: bool = False


class Guide:
    """Each `advance` is one batch, so all that it knows between two is in its state."""

    def __init__(self, surrogates: Surrogates, rounds: int = 1) -> None:
        self.surrogates = surrogates
        affordable = _FITS_TIMES_ROUNDS / max(rounds, 1) / max(1, surrogates.size / _USUAL_SIZE)
        fits = min(max(int(affordable), _FEWEST_FITS), _MOST_FITS)
        self._standing = _Standing(fits)
        self._pursuits: list[Pursuit] = []
        self._awaited: list[list[int]] = []  # the samples of each open pursuit's last tries

    @property
    def is_spent(self) -> bool:
        standing, seen = self._standing, self.surrogates
        is_done = standing.is_solved or (seen.chart.is_flat and self._best.failed)
        is_in_vain = standing.rests > _MOST_RESTS or seen.episodes > _MOST_EPISODES
        return is_done or is_in_vain or standing.fits_left <= 0

    @property
    def is_ready(self) -> bool:
        return self.surrogates.episodes >= self._standing.wakes_at and not self.is_spent

    @property
    def _best(self) -> Sample:
        return best_of(self.surrogates.samples)

    @property
    def _open(self) -> list[Pursuit]:
        return [each for each in self._pursuits if not each.is_over]

    def wait(self, episodes: int) -> None:
        """Leave so many to the stages first, and learn from those."""
        self._standing.wakes_at = episodes

    async def advance(self, turn: Turn, count: int, boldness: float) -> list[Trial]:
        """Runs `count` episodes, or none if it has nothing to try."""
        seen, standing, before = self.surrogates, self._standing, self._best
        wanted = min(max(count // _TRIES_A_PURSUIT, 1), _MOST_PURSUITS)
        width = max(1, 3 * count // 4 // wanted)
        if (plans := self._plans(turn, count, wanted, width)) is None:
            return []
        stirring = (self._stirring(turn, seen.episodes + i) for i in range(count - len(plans)))
        trials = await turn.run(
            [*map(seen.chart.points, plans), *(boldness * each for each in stirring)]
        )
        self._awaited = [
            [seen.samples.index(each.sample) for each in trials[first:][:width] if each.sample]
            for first in range(0, width * len(self._open), width)
        ]
        if plans and self._gains_on(before, turn.brink):
            standing.idle, standing.has_the_best = 0, self._best.failed
        return trials

    def _plans(self, turn: Turn, count: int, wanted: int, width: int) -> list[Floats] | None:
        """`width` tries for each of `wanted` pursuits, and then stretches. None to stand back."""
        seen, standing = self.surrogates, self._standing
        if seen.episodes < _OPENING:
            return []
        standing.fits_left -= 1
        focus = self._open[0].plan if len(self._open) == 1 else self._best.plan
        if (model := seen.fitted(focus, turn.brink, turn.rng)) is None:
            return [] if seen.episodes < max(_LONGEST_OPENING, 2 * count) else self._rest()
        self._advance_pursuits(model)
        is_under_way = self._open and model.drift < _USELESS_DRIFT
        if standing.idle >= self._patience(model) * max(1, count // 8) and not is_under_way:
            return self._rest()

        is_time_to_stretch = count == 1 and standing.idle % 5 >= 3
        if len(self._open) < wanted and not is_time_to_stretch:
            self._pursuits += new_pursuits(turn, model, self._pursuits, wanted - len(self._open))
        doubt = min(1, 20 * model.drift)
        plans = [plan for each in self._open for plan in each.tries(width, doubt, turn.rng)]
        plans += self._stretches(turn, model, count - len(plans))
        standing.idle += count
        standing.is_solved = model.is_exact and not (plans or is_time_to_stretch)
        return None if standing.is_solved else plans

    def _advance_pursuits(self, model: Surrogate) -> None:
        awaited, self._awaited = self._awaited, []
        for pursuit, places in zip(self._open, awaited, strict=False):
            pursuit.is_over = not places  # they all ended in errors
            if places:
                pursuit.advance(model, [model.samples[i] for i in places], model.record)

    def _patience(self, model: Surrogate) -> int:
        """The episodes that it may go without a gain: more, the better it has done."""
        if self._standing.has_the_best:
            return 40 if model.drift < TRUSTED_DRIFT else 20
        return 10 if model.drift < _USELESS_DRIFT or model.best.failed else 2

    def _gains_on(self, before: Sample, brink: float) -> bool:
        if (now := self._best).failed:
            return not before.failed or size(now.plan) < _LEAST_GAIN * size(before.plan)
        return now.closeness - brink < _LEAST_APPROACH * (before.closeness - brink)

    def _rest(self) -> list[Floats] | None:
        standing = self._standing
        standing.wakes_at = self.surrogates.episodes + _REST * 2**standing.rests
        standing.idle, standing.rests, standing.has_the_best = 0, standing.rests + 1, False
        for each in self._pursuits:
            each.is_over = True
        return None

    def _stirring(self, turn: Turn, number: int) -> Floats:
        """Strong slow shapes reach far, and plain draws stir every frequency."""
        (draw,) = plain_draws(turn, 1)
        if turn.coordinates.is_flat.any() and not self._best.failed:
            number = 0  # the solver makes draws of its own then
        if number % 2:
            return draw
        strength, variety = (np.exp(turn.rng.uniform(-1, 0.8)), 0.4) if number else (3.0, 0.0)
        return 0.3 * draw + strength * math.sqrt(len(draw)) * random_direction(turn, variety)

    def _stretches(self, turn: Turn, model: Surrogate, count: int) -> list[Floats]:
        """Plans that take a signal as far as the best failure's surprise can.

        They show ways to fail, and kinks, that no episode so far has come near.
        """
        standing, radius = self._standing, min(model.record, 2 * math.sqrt(turn.space.size))
        directions, plans = model.extremes() if count else [], []
        for _ in range(min(count, len(directions))):
            lap, place = divmod(standing.stretched, len(directions))
            if not (lap and model.is_exact):
                standing.stretched += 1
                plans.append(
                    (turn.rng.uniform(0.8, 1.6) if lap else 1) * radius * directions[place]
                )
        return plans

    def get_state(self) -> Tree:
        return {
            "surrogates": self.surrogates.get_state(),
            "pursuits": [dict(vars(each)) for each in self._pursuits],
            "standing": asdict(self._standing),
            "awaited": self._awaited,
        }

    def set_state(self, state: Tree) -> None:
        """But for that of `surrogates`."""
        self._pursuits = [Pursuit(**each) for each in state["pursuits"]]
        self._standing, self._awaited = _Standing(**state["standing"]), state["awaited"]
