"""Subset simulation: a rare event as a chain of likely ones.

Each level keeps the tenth of the episodes that came closest to failing, and refills from them.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Floats
from .answer import Answer, Failures, sum_of_weights
from .chains import FAILED, Chains, Population
from .monte_carlo import MonteCarlo
from .trials import Estimator, Evidence, Trials

_KEPT = 0.1
_FEWEST_IN_A_LEVEL = 50
_UNKNOWN_LEVELS = 8
_FEW_FAMILIES = 10


def descend(trials: Trials, allowance: int, levels: int | None = None) -> Population:
    """The failures that `allowance` episodes lead to, in about `levels` levels if that is known.

    There are none if the distance gives no lead, or if the allowance ends too soon.
    """
    floor, chains = trials.left - allowance, Chains(trials)

    def next_size(done: int) -> int:
        left = trials.left - floor
        to_go = _UNKNOWN_LEVELS if levels is None else max(levels - done, 1) + 0.5
        return min(max(int(left / to_go), _FEWEST_IN_A_LEVEL), left, trials.most_held)

    population = Population.of(*trials.run_nominal(next_size(0)))
    while (level := _next_level(population.scores)) > FAILED:
        inside = population.scores <= level
        size = next_size(population.levels + 1)
        if size < _FEWEST_IN_A_LEVEL / 2 or (inside.all() and not population.levels):
            break
        seeds = population if inside.all() else population.narrowed(inside)
        population = chains.refill(seeds, size, level)
    return population.narrowed(population.scores == FAILED)


def _next_level(scores: Floats) -> float:
    level = float(np.quantile(scores, _KEPT, method="lower"))
    below = scores[scores < level]
    is_plateau = (scores <= level).mean() > 0.5
    return float(below.max()) if is_plateau and len(below) else level


@dataclass
class Subset(Estimator):
    """Independent descents: several if one would not fit in memory, or after an extension.

    Attributes:
        levels: How many a descent needs, if a pilot has shown that.
        sizes: The episodes that each descent was allowed.
    """

    levels: int | None
    descents: list[Answer] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)

    def sample(self, trials: Trials) -> None:
        if self.sizes and trials.left < self.sizes[0] / 2:  # too few to get as far
            MonteCarlo().sample(trials)
            return
        most = trials.most_held * ((self.levels or _UNKNOWN_LEVELS) + 1)
        size = trials.left // math.ceil(trials.left / most)
        failures = descend(trials, size, self.levels)
        families = failures.effective_families
        self.descents.append(failures.answer().noting(levels=failures.levels, families=families))
        self.sizes.append(size)

    def answer(self, evidence: Evidence) -> Answer | None:
        if not self.descents:
            return None
        shares = np.array(self.sizes) / sum(self.sizes)
        failures = Failures.concatenate(
            [
                each.failures.summing_to(share * each.probability)
                for each, share in zip(self.descents, shares, strict=True)
            ]
        )
        low, high = shares @ [(each.low, each.high) for each in self.descents]
        families = sum(each.diagnostics["families"] for each in self.descents)
        answer = sum_of_weights("subset", failures.family_weights()).widened(low, high)
        answer = answer.resting_on(failures).noting(
            levels=self.descents[-1].diagnostics["levels"], effective_families=families
        )
        if not families:
            return answer.doubted("The levels reached no failure")
        if families < _FEW_FAMILIES:
            return answer.warned(
                f"The failures descend from only about {families:.0f} of the first episodes, so a "
                "way to fail may be missing. Raise the budget."
            )
        return answer
