"""Explores, and picks a method.

The estimate comes only from episodes run after the choice, so the choice cannot bias it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ...core.arrays import Floats
from .answer import Answer
from .chains import Population
from .cooling import cool
from .importance import Fitting
from .monte_carlo import MonteCarlo
from .subset import Subset, descend
from .trials import Sampler, Trials

Method: TypeAlias = Literal["auto", "monte-carlo", "subset", "importance", "kriging"]
FindModes: TypeAlias = Callable[[int], Floats]
"""Spends up to so many episodes, and gives the likeliest failure of each kind, (modes, size)."""

FEWEST_EPISODES = 200  # for subset simulation and importance sampling
MOST_INPUTS = 100_000  # likewise
_FEWEST_TO_EXPLORE = 1000
_MOST_TO_EXPLORE = 400_000  # the shares below are of the budget, or of this many episodes
_PILOT, _SEARCH, _COOLING, _FITTING, _WITNESSES = 0.17, 0.08, 0.12, 0.14, 0.17
_SUBSET_PILOT = 400  # episodes, which count the levels of most problems
_PLENTY_OF_FAILURES = 300  # plain sampling is then within 12%, and assumes nothing
_COMMON = 0.02  # only rarer events are worth the other methods' risks
_SUBSET_HANDICAP = 3  # its levels' variances add up to less than it has


@dataclass
class Plan:
    """A method that is ready to sample.

    Attributes:
        checks: What other methods gave while exploring, by what a warning calls each.
    """

    sampler: Sampler
    checks: dict[str, Answer] = field(default_factory=dict)


def make_plan(method: Method, trials: Trials, find_modes: FindModes) -> Plan:
    can_explore = trials.left >= _FEWEST_TO_EXPLORE and trials.space.size <= MOST_INPUTS
    if method == "monte-carlo" or (method == "auto" and not can_explore):
        return Plan(MonteCarlo())
    budget = min(trials.left, _MOST_TO_EXPLORE)
    least = min(_SUBSET_PILOT, 2 * budget // 5) if method == "subset" else 0
    pilot = descend(trials, max(int(_PILOT * budget), least))
    if method == "auto" and (
        pilot.probability >= min(_COMMON, _PLENTY_OF_FAILURES / max(trials.left, 1))
        or (not trials.space.has_mode and (pilot.levels == 1 or not len(pilot)))
    ):
        return Plan(MonteCarlo())
    if method == "subset" or not trials.space.has_mode:
        return _by_subset(trials, pilot, budget)
    return _by_modes(trials, pilot, budget, find_modes, may_switch=method == "auto")


def _by_subset(trials: Trials, pilot: Population, budget: int) -> Plan:
    if pilot.levels == 1 and pilot.probability >= _COMMON:
        return Plan(MonteCarlo("subset"))  # which its first level is
    if pilot.levels == 1:
        why = "Subset simulation needs a distance that varies, so this is plain Monte Carlo."
        return Plan(MonteCarlo(warnings=(why,)))
    # The levels follow the distance, and would pass by a mode that it hides.
    cooled = cool(trials, int(_COOLING * budget)) if trials.space.has_mode else None
    sampler = Subset(pilot.levels if len(pilot) else None)
    if cooled is None or cooled.scale > 1:
        return Plan(sampler)
    return Plan(sampler, {"a method that ignores the distance": cooled.answer()})


def _by_modes(
    trials: Trials, pilot: Population, budget: int, find_modes: FindModes, may_switch: bool
) -> Plan:
    modes = find_modes(int(_SEARCH * budget))
    cooled = cool(trials, int(_COOLING * budget))
    if not (len(modes) or len(pilot) or len(cooled)):
        return Plan(MonteCarlo())
    fitting = Fitting(trials, modes, [pilot, cooled], int(_FITTING * budget))
    trial, allowance = fitting.trial, int(_WITNESSES * budget)

    # A distance that leads to far less than the mixture has found is hiding the main mode.
    is_guided = pilot.levels > 1 and len(pilot) > 0 and pilot.answer().high >= trial.low
    witnesses = descend(trials, allowance, pilot.levels) if is_guided else cool(trials, allowance)
    if may_switch and is_guided and len(witnesses):
        subset_variance = witnesses.variance * allowance / trials.left
        if not fitting.is_likely_to_beat(_SUBSET_HANDICAP * subset_variance, witnesses):
            return Plan(Subset(pilot.levels), {"importance sampling": trial})
    checks = {} if witnesses.scale > 1 else {"a second method": witnesses.answer()}
    return Plan(fitting.sampler(witnesses), checks)
