"""Explores, and picks a method.

The estimate comes only from episodes run after the choice, so the choice cannot bias it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from ...core.arrays import Floats
from ...core.space import Space
from .answer import Answer
from .basins import are_islands, has_valley, islands, range_inputs
from .chains import Population
from .cooling import amplify, are_unheralded, cool, radius_to_meet
from .guesses import guesses, rare_values
from .importance import Fitting
from .learning import Learning
from .mixture import Mixture
from .monte_carlo import MonteCarlo
from .strata import Stratified
from .subset import Subset, descend
from .trials import Estimator, Trials

Method: TypeAlias = Literal["auto", "monte-carlo", "subset", "importance", "kriging"]
FindModes: TypeAlias = Callable[[int], Floats]
"""Spends up to so many episodes, and gives the likeliest failure of each kind, (modes, size)."""

FEWEST_EPISODES = 200  # for subset simulation and importance sampling
MOST_INPUTS = 100_000  # likewise
FEWEST_TO_KRIGE, MOST_KRIGED = 50, 40  # episodes, and inputs
_MOST_TO_KRIGE = 5000  # episodes. With more, a mixture is as precise, and has a second witness
_FEWEST_FOR_LEVELS = 900
_MOST_TO_EXPLORE = 400_000  # the shares below are of the budget, or of this many episodes
_PILOT, _SEARCH, _COOLING, _FITTING, _WITNESSES = 0.17, 0.08, 0.12, 0.14, 0.17
_SUBSET_PILOT = 400  # episodes, which count the levels of most problems
_PLENTY_OF_FAILURES = 300  # plain sampling is then within 12%, and assumes nothing
_COMMON = 0.02  # only rarer events are worth the other methods' risks
_SUBSET_HANDICAP = 3  # its levels' variances add up to less than it has
_LEARNING = 0.62
_PLENTY_IN_RANGES = 10  # failures among the draws, beside which no island matters
_FEWEST_TO_SWITCH = 180  # episodes left, to try importance sampling after kriging
_SCOUTED_INPUTS = 3  # up to here, the scouts leave no direction unseen
_MOST_DOUBT, _MOST_DOUBT_IF_SCOUTED = 0.45, 3.0
_ISLANDS = "Failures lie in a small region inside the ranges"


@dataclass
class Plan:
    """A method that is ready to sample.

    Attributes:
        checks: What other methods gave while exploring, by what a warning calls each.
        doubt: Why its upper bound cannot be relied on, whatever it samples.
    """

    sampler: Estimator
    checks: dict[str, Answer] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    doubt: str | None = None


def make_plan(method: Method, trials: Trials, find_modes: FindModes, has_hints: bool) -> Plan:
    """With `has_hints`, `find_modes` knows the failures of an earlier run."""
    space, budget = trials.space, min(trials.left, _MOST_TO_EXPLORE)
    can_explore = budget >= FEWEST_TO_KRIGE and space.size <= MOST_INPUTS
    if method == "monte-carlo" or (method == "auto" and not can_explore):
        return Plan(MonteCarlo())
    if method == "subset":
        least = min(_SUBSET_PILOT, 2 * budget // 5)
        return _by_subset(trials, descend(trials, max(int(_PILOT * budget), least)), budget)
    if not space.has_mode:
        return _for_seeds(trials, budget)

    has_basins = (
        len(range_inputs(space)) > 0 and budget >= _FEWEST_FOR_LEVELS and method != "kriging"
    )
    kriges = method == "kriging" or (
        method == "auto" and budget <= _MOST_TO_KRIGE and _suits_kriging(space) and not has_hints
    )
    share = 0.25 if has_basins else 0.05 if kriges or budget >= _FEWEST_FOR_LEVELS else 0.2
    points, drawn = trials.run_nominal(min(int(share * budget) + 5, 3000, trials.most_held))
    failures = int(drawn.failed.sum())
    if method == "auto" and failures / len(drawn) * trials.left >= _PLENTY_OF_FAILURES:
        return Plan(MonteCarlo())
    has_basins &= failures < _PLENTY_IN_RANGES
    if has_basins and (found := islands(trials, points, drawn, min(budget // 4, 1200))):
        warning = f"{_ISLANDS}. Another, to which the distance does not lead, would go unseen."
        return replace(_by_modes(trials, find_modes, [found], False), warnings=(warning,))

    plan, leads = None, []
    if kriges:
        learning = Learning(trials, points, drawn)
        plan = _by_kriging(trials, learning, method == "auto" and budget >= _FEWEST_FOR_LEVELS)
        leads = [learning.mixture] if learning.model and len(learning.failures) else []
    if plan is None or (plan.doubt and method == "auto"):
        if method == "auto" and failures >= max(_COMMON * len(drawn), 1 + (not kriges)):
            return Plan(MonteCarlo())
        if method == "auto" and trials.left < _FEWEST_TO_SWITCH / (2 if rare_values(space) else 1):
            return plan if plan and leads else Plan(MonteCarlo())
        plan = _by_modes(trials, find_modes, leads, may_switch=method == "auto")
    is_settled = failures or plan.doubt or isinstance(plan.sampler, MonteCarlo)
    if not is_settled and has_valley(trials, points, drawn):
        plan.doubt = "Ordinary episodes all but fail, in a way that no larger disturbance shows"
    return plan


def _suits_kriging(space: Space) -> bool:
    return space.size <= MOST_KRIGED and not _has_events(space) and not rare_values(space)


def _has_events(space: Space) -> bool:
    return space.horizon > 1 and any(space.disturbance.levels())


def _for_seeds(trials: Trials, budget: int) -> Plan:
    if budget < _FEWEST_FOR_LEVELS:
        return Plan(MonteCarlo())
    pilot = descend(trials, int(_PILOT * budget))
    if _is_common(pilot, trials) or pilot.levels == 1 or not len(pilot):
        return Plan(MonteCarlo())
    return _by_subset(trials, pilot, budget)


def _is_common(pilot: Population, trials: Trials) -> bool:
    return pilot.probability >= min(_COMMON, _PLENTY_OF_FAILURES / max(trials.left, 1))


def _by_kriging(trials: Trials, learning: Learning, may_give_up: bool) -> Plan:
    budget, size = trials.left, trials.space.size
    learning.learn(min(int(_LEARNING * budget), 260 + 8 * size), may_give_up)
    if learning.model is None:
        why = "Kriging needs a distance that varies"
        return Plan(MonteCarlo(warnings=(f"{why}, so this is plain Monte Carlo.",)), doubt=why)
    sampler = Stratified.of(learning.model, learning.mixture, trials.rng)
    is_scouted, known, doubt = size <= _SCOUTED_INPUTS, learning.failures, None
    if rare_values(trials.space):
        doubt = "A discrete input has a rare value, which the model may not have met"
    elif not learning.is_audited:
        doubt = "Real episodes have not confirmed the model in every direction"
    elif sampler.pool.doubt > (_MOST_DOUBT_IF_SCOUTED if is_scouted else _MOST_DOUBT):
        doubt = "The model is still unsure where the failures are"
    elif sampler.pool.probability < _COMMON / 10 and len(range_inputs(trials.space)) and len(known):
        likeliest = known[np.argsort((known**2).sum(axis=1))[:3]]
        doubt = _ISLANDS if are_islands(trials, likeliest).all() else None
    return Plan(sampler, doubt=doubt)


def _by_subset(trials: Trials, pilot: Population, budget: int) -> Plan:
    if pilot.levels == 1 and pilot.probability >= _COMMON:
        return Plan(MonteCarlo("subset"))  # which its first level is
    if pilot.levels == 1:
        why = "Subset simulation needs a distance that varies, so this is plain Monte Carlo."
        return Plan(MonteCarlo(warnings=(why,)))
    plan = Plan(Subset(pilot.levels if len(pilot) else None))
    if trials.space.has_mode:  # the levels would pass by a mode that the distance hides
        cooled, name = cool(trials, int(_COOLING * budget)), "method that ignores the distance"
        if cooled.scale == 1:
            plan.checks[f"a {name}"] = cooled.answer()
        if are_unheralded(trials, cooled):
            plan.doubt = f"A {name} finds failures of which the distance gives no sign"
    return plan


def _by_modes(
    trials: Trials, find_modes: FindModes, leads: list[Mixture], may_switch: bool
) -> Plan:
    """`leads` are where earlier exploring has met failures."""
    space, budget = trials.space, min(trials.left, _MOST_TO_EXPLORE)
    pilot, found = None, []
    if budget >= _FEWEST_FOR_LEVELS:
        pilot = descend(trials, int(_PILOT * budget))
        if may_switch and _is_common(pilot, trials):
            return Plan(MonteCarlo())
    modes = find_modes(max(int(_SEARCH * budget), min(int(0.35 * budget), 150)))
    if pilot is not None:
        found = [pilot, cool(trials, int(_COOLING * budget))]
    failures = np.vstack([modes[:0], *(each.scale * each.points for each in found)])
    if not (len(modes) or len(failures) or leads or rare_values(space)):
        return Plan(MonteCarlo())
    fitting = Fitting(
        trials, leads + guesses(space, modes, failures), found, int(_FITTING * budget)
    )
    trial, allowance = fitting.trial, int(_WITNESSES * budget)

    # A distance that leads to far less than the mixture has found is hiding the main mode.
    witnesses = None
    if pilot and pilot.levels > 1 and pilot.answer().high >= trial.low:
        witnesses = descend(trials, allowance, pilot.levels)
        variance = _SUBSET_HANDICAP * witnesses.variance * allowance / trials.left
        if may_switch and len(witnesses) and not fitting.is_likely_to_beat(variance, witnesses):
            return Plan(Subset(pilot.levels), {"importance sampling": trial})
    elif found and found[-1].scale == 1 and len(found[-1]):
        witnesses = cool(trials, allowance)
    if witnesses and witnesses.scale == 1:
        return Plan(fitting.sampler(witnesses), {"a second method": witnesses.answer()})
    if _has_events(space):  # amplifying does not lengthen a burst, so it shows none that is missed
        return Plan(fitting.sampler(None))
    count = min(allowance, trials.left // 3, 400)
    scale = radius_to_meet(trial.probability, space.size) / np.sqrt(space.size)
    return Plan(fitting.sampler(amplify(trials, count, scale)[0]))
