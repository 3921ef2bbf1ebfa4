"""How unlikely a failure is, in words and on a scale that an engineer knows."""

import math
from typing import NamedTuple

from ..core.ranges import NO_SURPRISE
from ..core.wording import counted
from ..results.ranges import has_ranges, is_inside_ranges, ranges_of
from ..results.run_data import Failure, RunData
from .charts import Axis

_SHORTEST = 6  # standard deviations


class Unlikeliness(NamedTuple):
    """`place` and those of the `ticks` are percentages of the scale. It may have no scale."""

    title: str
    words: str
    place: float = 0.0
    ticks: tuple[tuple[float, str], ...] = ()


def unlikeliness_of(failure: Failure, run: RunData) -> Unlikeliness:
    if (surprise := failure.surprise) is None:
        return Unlikeliness(
            "How unlikely it is cannot be told",
            "Its inputs are seeds, which have no size. It has log-likelihood "
            f"{failure.log_likelihood:.4g}, which only ranks failures of this problem.",
        )
    if is_inside_ranges(failure, run.problem):
        law = run.problem["disturbance"]
        calm = " and needs no disturbance" * bool(law["names"] and not ranges_of(law))
        return Unlikeliness(
            f"It lies inside the ranges{calm}",
            "No value in a range is more surprising than another, and ranges do not say how often "
            "each is met.",
        )
    if surprise < NO_SURPRISE:
        return Unlikeliness("It needs no disturbance", "No input is likelier: it has surprise 0.")
    if run.draws and run.draws.counts.failures and not has_ranges(run.problem):
        counts = run.draws.counts
        # Plain noise on many inputs has a large surprise, which the scale would show as rare.
        return Unlikeliness(
            f"It fails by chance: {counts.failures:,} of {counted(counts.episodes, 'draw')} did",
            f"Those were drawn from its own laws. This one has surprise {surprise:.4g}, where 0 is "
            "undisturbed. Ordinary noise has surprise too, so that is no probability.",
        )
    # One Gaussian value that lies z standard deviations out has a surprise of z² / 2.
    deviations = math.sqrt(2 * surprise)
    axis = Axis(0, max(_SHORTEST, 1.25 * deviations) if surprise < math.inf else _SHORTEST)
    subject = "The disturbance that it needs beyond the ranges" if has_ranges(run.problem) else ""
    if not subject:
        is_started = run.problem["initial_state"]["searched"]
        subject = "Its start and disturbance" if is_started else "Its whole disturbance"
    rounded = float(f"{deviations:.2g}")
    return Unlikeliness(
        f"As unlikely as one value {rounded:,g} standard deviations from its mean",
        f"{subject}: surprise {surprise:.4g}, where 0 is undisturbed. That is the same fall in "
        "density as for one Gaussian value so far out. It is no probability: other failures may "
        "be common, and only an estimate says how often it fails.",
        float(axis.place(deviations)),
        tuple(axis.ticks()),
    )
