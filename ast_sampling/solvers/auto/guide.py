"""Leads `auto` by a surrogate: stir the plant, plan the likeliest failure, try it, fit again."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from ...core.arrays import Floats, Tree
from ...surrogates.base import Prospect, Surrogate
from ...surrogates.choice import TRUSTED_DRIFT, Surrogates
from ...surrogates.experience import Sample
from .pursuit import Pursuit
from .shapes import plain_draws, random_direction, retimed
from .turns import Trial, Turn, cosine, size

_OPENING, _LONGEST_OPENING = 4, 14  # episodes before the first plan, and while there is no model
_TRIES_A_PURSUIT, _MOST_PURSUITS = 4, 6  # in a batch
_HOPELESS = 1e5
_SAME_PLAN = 0.93  # a cosine
_USELESS_DRIFT = 0.8
_LEAST_GAIN, _LEAST_APPROACH = 0.997, 0.5
_REST = 20  # episodes, and twice as many each time
_MOST_EPISODES = 600
# A large budget is a sign of a quick simulator, whose user would notice the thinking.
_FITS_TIMES_EPISODES, _FEWEST_FITS, _MOST_FITS = 36_000, 12, 130


@dataclass
class _Standing:
    """Attributes:
    has_the_best: Whether a plan has been the best failure since the guide last rested.
    idle: The guide's episodes since one was a gain.
    wakes_at: The episode until which the other ways have the simulator.
    stretched: How many signals it has driven to an extreme.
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

    def __init__(self, surrogates: Surrogates, episodes: int) -> None:
        self.surrogates, self._pursuits = surrogates, list[Pursuit]()
        fits = int(np.clip(_FITS_TIMES_EPISODES // max(episodes, 1), _FEWEST_FITS, _MOST_FITS))
        self._standing = _Standing(fits)
        self._awaited: list[list[int]] = []  # the samples of each open pursuit's last tries

    @property
    def is_spent(self) -> bool:
        standing = self._standing
        is_in_vain = standing.rests > 4 or self.surrogates.episodes > _MOST_EPISODES
        is_in_vain |= self.surrogates.chart.is_flat and self.surrogates.best.failed
        return standing.is_solved or standing.fits_left <= 0 or is_in_vain

    @property
    def is_ready(self) -> bool:
        return self.surrogates.episodes >= self._standing.wakes_at and not self.is_spent

    async def advance(self, turn: Turn, count: int, boldness: float) -> list[Trial]:
        """Runs `count` episodes, or none if it has nothing to try."""
        seen, standing = self.surrogates, self._standing
        model = self._fitted(turn) if seen.episodes >= _OPENING else None
        if model is None:
            if seen.episodes >= max(_LONGEST_OPENING, 2 * count):
                return self._rest()
            return await turn.run(
                boldness * self._stirring(turn, seen.episodes + i) for i in range(count)
            )
        self._advance_pursuits(model)
        if standing.idle >= self._patience(model) * max(1, count // 8) and not (
            self._open and model.drift < _USELESS_DRIFT
        ):
            return self._rest()

        wanted = int(np.clip(count // _TRIES_A_PURSUIT, 1, _MOST_PURSUITS))
        is_time_to_stretch = standing.idle % 5 >= 3 and not self._open and count == 1
        if len(self._open) < wanted and not is_time_to_stretch:
            self._begin_pursuits(turn, model, wanted - len(self._open))
        width = max(1, 3 * count // 4 // wanted)
        doubt = min(1, 20 * model.drift)
        plans = [plan for each in self._open for plan in each.tries(width, doubt, turn.rng)]
        plans += self._stretches(turn, model, count - len(plans))
        if not plans and model.is_exact:
            standing.is_solved = True
            return []
        points = [*map(seen.chart.points, plans)]
        points += [
            boldness * self._stirring(turn, seen.episodes + i) for i in range(count - len(plans))
        ]
        before = seen.best
        trials = await turn.run(points)
        self._awaited = [
            [seen.samples.index(it.sample) for it in trials[first : first + width] if it.sample]
            for first in range(0, width * len(self._open), width)
        ]
        standing.idle += count
        if self._gains_on(before, turn.brink):
            standing.idle, standing.has_the_best = 0, seen.best.failed
        return trials

    def _patience(self, model: Surrogate) -> int:
        """The episodes that it may go without a gain: more, the better it has done."""
        if self._standing.has_the_best:
            return 40 if model.drift < TRUSTED_DRIFT else 20
        return 10 if model.drift < _USELESS_DRIFT or self.surrogates.best.failed else 2

    def _gains_on(self, before: Sample, brink: float) -> bool:
        if (now := self.surrogates.best).failed:
            return not before.failed or size(now.plan) < _LEAST_GAIN * size(before.plan)
        return now.closeness - brink < _LEAST_APPROACH * (before.closeness - brink)

    @property
    def _open(self) -> list[Pursuit]:
        return [each for each in self._pursuits if not each.is_over]

    @property
    def _shortest(self) -> float:
        best = self.surrogates.best
        return size(best.plan) if best.failed else math.inf

    def _rest(self) -> list[Trial]:
        standing = self._standing
        standing.wakes_at = self.surrogates.episodes + _REST * 2**standing.rests
        standing.idle, standing.rests, standing.has_the_best = 0, standing.rests + 1, False
        for each in self._pursuits:
            each.is_over = True
        return []

    def _fitted(self, turn: Turn) -> Surrogate | None:
        seen, standing = self.surrogates, self._standing
        standing.fits_left -= 1
        focus = self._open[0].plan if len(self._open) == 1 else seen.best.plan
        return seen.fitted(focus, turn.brink, turn.rng)

    def _advance_pursuits(self, model: Surrogate) -> None:
        awaited, self._awaited = self._awaited, []
        for pursuit, places in zip(self._open, awaited, strict=False):
            pursuit.is_over = not places  # they all ended in errors
            if places:
                pursuit.advance(model, [model.samples[i] for i in places], self._shortest)

    def _stirring(self, turn: Turn, number: int) -> Floats:
        """Strong slow shapes reach far, and plain draws stir every frequency."""
        (draw,) = plain_draws(turn, 1)
        if turn.coordinates.is_flat.any() and not self.surrogates.best.failed:
            number = 0  # others make the draws
        if number % 2:
            return draw
        strength = np.exp(turn.rng.uniform(-1, 0.8)) if number else 3.0
        return 0.3 * draw + strength * np.sqrt(len(draw)) * random_direction(
            turn, 0.4 * bool(number)
        )

    def _stretches(self, turn: Turn, model: Surrogate, count: int) -> list[Floats]:
        """Plans that take a signal as far as the best failure's surprise can.

        They show ways to fail, and kinks, that no episode so far has come near.
        """
        standing, radius = self._standing, min(self._shortest, 2 * np.sqrt(turn.space.size))
        plans: list[Floats] = []
        directions = model.extremes(self.surrogates.best) if count else []
        while len(plans) < min(count, len(directions)):
            lap, place = divmod(standing.stretched, len(directions))
            if lap and model.is_exact:
                break
            standing.stretched += 1
            strength = 1.0 if not lap else turn.rng.uniform(0.8, 1.6)
            plans.append(strength * radius * directions[place])
        return plans

    def _begin_pursuits(self, turn: Turn, model: Surrogate, count: int) -> None:
        if model.chart.is_flat:
            return self._begin_descents(turn, model, count)
        if self._should_shrink(best := self.surrogates.best):
            plan = model.refined(best.plan, best, 4, size(best.plan) / 2).plan
            place, count = model.samples.index(best), count - 1
            self._pursuits.append(Pursuit(best.plan, plan, size(best.plan), place, reach=0.5))
        starts, distinct = self._starts(turn, model) if count else np.empty(0), list[Floats]()
        for _, plan in sorted(model.along_rays(starts) if len(starts) else [], key=self._outlook):
            if all(cosine(plan, other) < 0.9 for other in distinct):
                distinct.append(plan)
        # What a start costs says little of where it leads, so some are taken by chance.
        others = turn.rng.permutation(len(distinct[2:]))[: 2 + count] + 2
        found = [
            model.refined(plan, None, 8) for plan in distinct[:2] + [distinct[i] for i in others]
        ]
        for _ in range(min(count, len(found))):
            found.sort(key=self._outlook)
            cost, plan = found.pop(0)
            if (
                cost < self._shortest * (0.997 + 2 * model.drift * (not model.is_exact))
                and cost < _HOPELESS
            ):
                self._pursuits.append(Pursuit(plan, model.on_the_brink(plan, None), cost))

    def _should_shrink(self, best: Sample) -> bool:
        """Whether to work down from a real failure, as the model's own last idea was a mirage."""
        last = self._pursuits[-1] if self._pursuits else None
        is_new = not any(np.array_equal(each.start, best.plan) for each in self._pursuits)
        if last is None or not (best.failed and is_new):
            return False
        return (
            not last.has_failed
            and last.cost < 0.8 * size(best.plan)
            or last.steps > 8
            and last.has_failed
        )

    def _begin_descents(self, turn: Turn, model: Surrogate, count: int) -> None:
        """From the closest episodes that are unlike where earlier pursuits began and ended."""
        for sample in sorted(model.samples, key=model.distance_of):
            others = (plan for each in self._pursuits for plan in (each.start, each.plan))
            reach = math.sqrt(len(sample.plan))
            if count and all(size(sample.plan - other) > reach / 2 for other in others):
                plan, place = (
                    model.deepened(sample.plan, sample, reach),
                    model.samples.index(sample),
                )
                self._pursuits.append(Pursuit(sample.plan, plan, math.inf, place))
                count -= 1

    def _starts(self, turn: Turn, model: Surrogate) -> Floats:
        """Where tangents at several episodes point, and for a curved model other directions too."""
        rng, samples, best = turn.rng, model.samples, self.surrogates.best
        others = [] if model.is_exact else [samples[i] for i in rng.permutation(len(samples))[:3]]
        starts = []
        for sample in dict.fromkeys([best, samples[0], *others]):
            count = 1 if sample in others else 3
            starts += [
                it.plan for it in model.prospects(model.linearise(sample.plan, sample), count)[:4]
            ]
            if sample.failed:
                steps = len(sample.signals) // self.surrogates.logging.rate
                starts.append(
                    retimed(turn, sample.plan, steps, turn.space.horizon, rng.random() < 0.5)
                )
        if starts and not model.is_exact:
            radius = 1.5 * min(self._shortest, float(np.median([*map(size, starts)])))
            if best.failed:
                starts.append(best.plan)
                starts += [best.plan + 0.7 * radius * random_direction(turn, 0.8) for _ in range(3)]
            starts += [-each for each in starts[:6]]  # a plant may be weaker the other way
            starts += [radius * random_direction(turn, 0.5) for _ in range(6)]
        return np.array(starts)

    def _outlook(self, prospect: Prospect) -> float:
        """The model's cost, corrected by what came of pursuits like it."""
        like = [
            each.cost if each.has_failed or not each.is_over else 1.3 * each.cost
            for each in self._pursuits
            if max(cosine(prospect.plan, each.start), cosine(prospect.plan, each.plan)) > _SAME_PLAN
        ]
        return (prospect.cost + max(prospect.cost, min(like, default=0))) / 2 * 1.04 ** len(like)

    def get_state(self) -> Tree:
        return {
            "surrogates": self.surrogates.get_state(),
            "pursuits": [dict(vars(each)) for each in self._pursuits],
            "standing": asdict(self._standing),
            "awaited": self._awaited,
        }

    def set_state(self, state: Tree) -> None:
        self._pursuits = [Pursuit(**each) for each in state["pursuits"]]
        self._standing, self._awaited = _Standing(**state["standing"]), state["awaited"]
