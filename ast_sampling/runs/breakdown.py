"""An estimate's parts, from the failures that it has already run."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..analysis.draws import Counts
from ..analysis.probability.answer import Answer
from ..analysis.probability.monte_carlo import answer_of
from ..analysis.weighted_modes import modes_among
from ..analysis.wider_spread import with_wider_spread
from ..core.arrays import Bools
from ..core.problem import Problem
from ..core.severity import impact_speed_unit
from ..core.signals import Signals
from ..core.wording import OWN_FAILURE
from ..results.estimate import Estimate, Interval

_NO_IMPACT = "no impact, or none known"
_UNKNOWN_SPEEDS = (
    "Some of the simulator's own failures have no impact speed, so they count in the upper bound "
    "of every band of severity. If they are crashes, give it an impact_speed signal."
)


def interval_of(answer: Answer) -> Interval:
    return Interval(answer.probability, answer.low, answer.high)


def among_valid(answer: Answer, unbiased: Counts, any_ruled_out: bool) -> Interval | None:
    """None if none of the `unbiased` episodes was valid."""
    if not any_ruled_out:
        return interval_of(answer)
    if not (valid := unbiased.episodes - unbiased.ruled_out):
        return None
    if answer.is_exact:
        return interval_of(answer_of(replace(unbiased, episodes=valid, ruled_out=0)))
    # An error may have been either.
    least, most = unbiased.bounds(valid - unbiased.errors)[0], unbiased.bounds(valid)[1]
    value = min(answer.probability * unbiased.episodes / valid, 1.0)
    high = answer.high / least if least > answer.high else 1.0
    return Interval(value, min(answer.low / most, value), high)


def with_parts(
    estimate: Estimate, answer: Answer, problem: Problem, signals: Signals, bands: Sequence[float]
) -> Estimate:
    def parts(masks: dict[str, Bools]) -> dict[str, Interval]:
        return {name: interval_of(answer.part(mask)) for name, mask in masks.items()}

    modes = modes_among(answer.failures, problem.space)
    wider = with_wider_spread(answer, problem.space, modes.labels)
    by_severity = _by_severity(answer, signals, bands)
    is_unsure = bool(by_severity and _may_be_crashes(answer).any())
    return replace(
        estimate,
        warnings=estimate.warnings + [_UNKNOWN_SPEEDS] * is_unsure,
        by_mode=parts({name: modes.labels == at for at, name in enumerate(modes.names)}),
        by_requirement=parts(_by_requirement(answer, list(problem.requirements))),
        by_severity=by_severity,
        wider_spread={name: it.figures and Interval(*it.figures) for name, it in wider.items()},
        wider_spread_basis={name: each.basis for name, each in wider.items()},
    )


def _by_requirement(answer: Answer, names: list[str]) -> dict[str, Bools]:
    if not (names and len(answer.failures)):
        return dict.fromkeys(names, np.empty(0, bool))
    violated = answer.failures.episodes.violated
    columns = dict(zip(sorted(names), violated.T, strict=True))
    is_own = np.asarray(~violated.any(axis=1))
    return {name: columns[name] for name in names} | ({OWN_FAILURE: is_own} if is_own.any() else {})


def _by_severity(answer: Answer, signals: Signals, bands: Sequence[float]) -> dict[str, Interval]:
    speeds, unit = answer.failures.episodes.impact_speeds, impact_speed_unit(signals)
    # With no speed at all, nothing shows that a crash would have had one.
    if (has_none := np.isnan(speeds)).all():
        return {}
    masks = {f"under {bands[0]:g} {unit}": speeds < bands[0]}
    for low, high in itertools.pairwise(bands):
        masks[f"{low:g} to {high:g} {unit}"] = (low <= speeds) & (speeds < high)
    masks[f"{bands[-1]:g} {unit} or more"] = speeds >= bands[-1]
    unknown = _may_be_crashes(answer)
    parts = {
        name: replace(interval_of(answer.part(mask)), high=answer.part(mask | unknown).high)
        for name, mask in masks.items()
    }
    return parts | ({_NO_IMPACT: interval_of(answer.part(has_none))} if has_none.any() else {})


def _may_be_crashes(answer: Answer) -> Bools:
    """The simulator's own failures with no impact speed, as with an actor that is not shown."""
    episodes = answer.failures.episodes
    return np.isnan(episodes.impact_speeds) & ~episodes.violated.any(axis=1)
