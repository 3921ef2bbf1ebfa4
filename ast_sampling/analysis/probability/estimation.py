"""An estimate in stages, which has an answer at any time and can be stored between any two."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from ...core.arrays import Floats, Tree
from ...core.episodes import Episodes
from ...engine.driver.evaluator import Evaluator
from ...surrogates.gaussian_process import GaussianProcess, Kernel
from ...surrogates.limit_state import LimitState, Reading
from ..draws import Counts, Draws
from .answer import Answer, Failures, effective_count
from .importance import Importance, Proposal
from .mixture import Mixture
from .monte_carlo import MonteCarlo, answer_of
from .plan import FindModes, Method, Plan, make_plan
from .strata import Stratified
from .subset import Subset
from .trials import Evidence, Trials

# How many times larger a budget must get, before exploring anew pays better than sampling on.
_GROWTH, _GROWTH_IF_WARNED = 4.0, 2.0
_MODES_CARRIED_OVER = 20
_CLEARLY_MORE = 2.0
_PLAIN_SHARE = 0.15  # of the episodes, if some are ruled out: they tell how many are valid
_ENOUGH_FOR_VALIDITY = 500
_STILL_EXPLORING = "It had not finished exploring, so only its plain draws count so far."


class Estimation:
    """Spends the evaluator's budget on `method`.

    Args:
        state: What `get_state` gave. The budget may have grown since.
        has_hints: Whether `find_modes` knows an earlier run's failures, which `auto` should use.
    """

    def __init__(
        self,
        method: Method,
        evaluate: Evaluator,
        seed: int,
        find_modes: FindModes,
        state: Tree | None = None,
        *,
        has_hints: bool = False,
    ) -> None:
        self._method, self._evaluate, self._seed = method, evaluate, seed
        self._find_modes, self._has_hints = find_modes, has_hints
        saved = _restored(state or {})
        nothing = Evidence(Draws(seed), Failures.none(evaluate.space.size), Counts())
        self._evidence: Evidence = saved.get("evidence", nothing)
        self._plan: Plan | None = saved.get("plan")
        self._earlier: Answer | None = saved.get("earlier")  # of a plan that was outgrown
        self._stage: int = saved.get("stage", 0)
        self._planned_for: int = saved.get("planned_for", 0)  # the budget, in episodes
        self._explored: int = saved.get("explored", 0)  # the episodes before the sampling

    def get_state(self) -> Tree:
        names = ("evidence", "plan", "earlier", "stage", "planned_for", "explored")
        return {name: _stored(getattr(self, f"_{name}")) for name in names}

    @property
    def draws(self) -> Draws:
        return self._evidence.draws

    @property
    def unbiased(self) -> Counts:
        """All the episodes that were drawn from the problem's own law."""
        return self._evidence.unbiased

    def advance(self) -> bool:
        """Explore, or sample a batch. Returns whether the budget pays for more."""
        trials = Trials(
            self._evaluate, np.random.default_rng([self._seed, self._stage]), self._evidence
        )
        if not trials.left:
            return False
        budget = self._evaluate.budget.whole_episodes(trials.space.horizon)
        if self._plan is not None and self._is_outgrown(budget):
            self._plan, self._earlier = None, self._reconciled()
        if self._plan is None:
            self._plan = make_plan(self._method, trials, self._modes, self._has_hints)
            self._planned_for, self._explored = budget, self._evaluate.tally.episodes
        elif self._lacks_validity(trials.left) or self._is_hopeless(self._plan, trials.left):
            MonteCarlo().sample(trials)
        else:
            self._plan.sampler.sample(trials)
        self._stage += 1
        return trials.left > 0

    def _is_outgrown(self, budget: int) -> bool:
        growth = budget / max(self._planned_for, 1)
        return growth >= _GROWTH or (growth >= _GROWTH_IF_WARNED and bool(self.answer().warnings))

    def _lacks_validity(self, left: int) -> bool:
        tally = self._evaluate.tally
        wanted = min(_PLAIN_SHARE * (tally.episodes + left), _ENOUGH_FOR_VALIDITY)
        return tally.ruled_out > 0 and self.unbiased.episodes < wanted < left

    def _is_hopeless(self, plan: Plan, left: int) -> bool:
        """Whether it has had most of its share, and the bound will be that of plain sampling."""
        sampled = self._evaluate.tally.episodes - self._explored
        return sampled > (0.6 if plan.doubt else 2) * left and self._reconciled().high == 1

    def _modes(self, allowance: int) -> Floats:
        modes = self._find_modes(allowance)
        if self._earlier is None or not len(known := self._earlier.failures):
            return modes
        likeliest = np.argsort(known.episodes.norms)[:_MODES_CARRIED_OVER]
        return np.vstack([modes, known.points[likeliest]])

    def answer(self) -> Answer:
        """The answer so far, with errors as survivals in `low` and as failures in `high`."""
        answer, unbiased = self._reconciled(), self.unbiased
        if answer.is_exact:
            return answer
        plain = answer_of(unbiased)
        answer = replace(_reconciled(answer, plain, "plain sampling"), plain_high=plain.high)
        if self._evidence.errors:
            # Errors have no distance and no known modes, so only plain sampling can bound them.
            answer = answer.widened(answer.low, answer.high + unbiased.bounds(unbiased.errors)[1])
        if answer.high >= plain.high >= answer.probability:
            return replace(answer, high=plain.high, assumption=None)
        return answer

    def _reconciled(self) -> Answer:
        plan, earlier = self._plan, self._earlier
        answer = plan.sampler.answer(self._evidence) if plan else None
        if plan is None or answer is None:
            if earlier is not None and not earlier.is_exact:
                return earlier
            has_explored = self._evaluate.tally.episodes > self.draws.counts.episodes
            return MonteCarlo(warnings=(_STILL_EXPLORING,) * has_explored).answer(self._evidence)
        if answer.is_exact:
            return answer
        if plan.doubt and answer.high < 1:
            answer = answer.doubted(plan.doubt)
        answer = replace(answer, warnings=(*plan.warnings, *answer.warnings))
        checks = plan.checks | ({"the earlier, smaller budget": earlier} if earlier else {})
        for name, check in checks.items():
            answer = _better(answer, check) if self._method == "auto" else answer
            answer = _reconciled(answer, check, name)
        return answer


def _better(answer: Answer, other: Answer) -> Answer:
    """The figure that rests on clearly more independent failures, in an interval for both."""
    ours, theirs = (effective_count(each.failures.family_weights()) for each in (answer, other))
    if theirs < _CLEARLY_MORE * ours + 1 or other.high < answer.low:
        return answer
    return replace(
        answer.widened(other.low, other.high),
        method=other.method,
        probability=other.probability,
        failures=other.failures,
    )


def _reconciled(answer: Answer, other: Answer, name: str) -> Answer:
    """A missing mode makes an estimate too low, so an answer must reach up to any other."""
    if (other.probability if answer.warnings else other.low) <= answer.high:
        return answer
    return answer.widened(answer.low, other.high).warned(
        f"A check by {name} gives about {other.probability:.3g}, which is more than this method "
        "found. The interval is widened to hold both."
    )


# Checkpoints hold these classes' names and fields.
_KINDS = {
    each.__name__: each
    for each in (
        Answer, Counts, Draws, Episodes, Evidence, Failures, Importance, Mixture, MonteCarlo, Plan,
        Proposal, Subset, Stratified, LimitState, GaussianProcess, Kernel, Reading,
    )
}  # fmt: skip


def _stored(value: Any) -> Any:
    if is_dataclass(value):
        parts = {each.name: _stored(getattr(value, each.name)) for each in fields(value)}
        return {"$class": type(value).__name__} | parts
    if isinstance(value, dict):
        return {name: _stored(each) for name, each in value.items()}
    return [_stored(each) for each in value] if isinstance(value, list | tuple) else value


def _restored(value: Any) -> Any:
    if not isinstance(value, dict):
        return [_restored(each) for each in value] if isinstance(value, list) else value
    parts = {name: _restored(each) for name, each in value.items()}
    return _KINDS[parts.pop("$class")](**parts) if "$class" in parts else parts
