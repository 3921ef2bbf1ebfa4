"""Explores, picks a method, and checks its answer against what the exploring showed.

The estimate comes only from episodes run after the choice, so the choice cannot bias it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeAlias

from ...core.arrays import Floats
from .answer import Answer
from .chains import Population
from .cooling import cool
from .importance import Importance
from .monte_carlo import answer_of, monte_carlo
from .subset import descend, subset
from .trials import Trials

Method: TypeAlias = Literal["auto", "monte-carlo", "subset", "importance"]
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


def estimate_by(method: Method, trials: Trials, find_modes: FindModes) -> Answer:
    """The answer, with errors as survivals in `low` and as failures in `high`."""
    can_explore = trials.left >= _FEWEST_TO_EXPLORE and trials.space.size <= MOST_INPUTS
    if method == "monte-carlo" or (method == "auto" and not can_explore):
        return monte_carlo(trials)
    budget = min(trials.left, _MOST_TO_EXPLORE)
    least = min(_SUBSET_PILOT, 2 * budget // 5) if method == "subset" else 0
    pilot = descend(trials, max(int(_PILOT * budget), least))
    if method == "auto" and (
        pilot.probability >= min(_COMMON, _PLENTY_OF_FAILURES / trials.left)
        or (not trials.space.has_mode and (pilot.levels == 1 or not len(pilot)))
    ):
        return monte_carlo(trials)
    if method == "subset" or not trials.space.has_mode:
        answer = _by_subset(trials, pilot, budget)
    else:
        answer = _by_modes(trials, pilot, budget, find_modes, may_switch=method == "auto")
    return answer if answer.is_exact else _checked(answer, trials)


def _checked(answer: Answer, trials: Trials) -> Answer:
    """Adds what the episodes from the problem's own law say about failures and errors."""
    nominal = trials.nominal
    answer = _reconciled(answer, answer_of(nominal), "plain sampling")
    if not trials.errors:
        return answer
    # Errors have no distance and no known modes, so only plain sampling can bound them.
    return answer.widened(answer.low, answer.high + nominal.bounds(nominal.errors)[1])


def _by_subset(trials: Trials, pilot: Population, budget: int) -> Answer:
    if pilot.levels == 1 and pilot.probability >= _COMMON:
        return replace(monte_carlo(trials), method="subset")  # which its first level is
    if pilot.levels == 1:
        return monte_carlo(trials).warned(
            "Subset simulation needs a distance that varies, so this is plain Monte Carlo."
        )
    # The levels follow the distance, and would pass by a mode that it hides.
    cooled = cool(trials, int(_COOLING * budget)) if trials.space.has_mode else None
    answer = subset(trials, pilot.levels if len(pilot) else None)
    if cooled is None or cooled.scale > 1:
        return answer
    return _reconciled(answer, cooled.answer(), "a method that ignores the distance")


def _by_modes(
    trials: Trials, pilot: Population, budget: int, find_modes: FindModes, may_switch: bool
) -> Answer:
    modes = find_modes(int(_SEARCH * budget))
    cooled = cool(trials, int(_COOLING * budget))
    if not (len(modes) or len(pilot) or len(cooled)):
        return monte_carlo(trials)
    importance = Importance(trials, modes, [pilot, cooled], int(_FITTING * budget))
    trial, allowance = importance.trial.answer(), int(_WITNESSES * budget)

    # A distance that leads to far less than the mixture has found is hiding the main mode.
    is_guided = pilot.levels > 1 and len(pilot) > 0 and pilot.answer().high >= trial.low
    witnesses = descend(trials, allowance, pilot.levels) if is_guided else cool(trials, allowance)
    if may_switch and is_guided and len(witnesses):
        subset_variance = witnesses.variance * allowance / trials.left
        if not importance.is_likely_to_beat(_SUBSET_HANDICAP * subset_variance, witnesses):
            return _reconciled(subset(trials, pilot.levels), trial, "importance sampling")
    answer = importance.finish(witnesses)
    if witnesses.scale > 1:
        return answer
    return _reconciled(answer, witnesses.answer(), "a second method")


def _reconciled(answer: Answer, other: Answer, name: str) -> Answer:
    """A missing mode makes an estimate too low, so an answer must reach up to any other."""
    if (other.probability if answer.warnings else other.low) <= answer.high:
        return answer
    return answer.widened(answer.low, other.high).warned(
        f"A check by {name} gives about {other.probability:.3g}, which is more than this method "
        "found. The interval is widened to hold both."
    )
