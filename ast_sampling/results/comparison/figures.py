"""What one side knows of how often it fails: in any way, or by breaking one requirement."""

import math
from dataclasses import astuple, dataclass

import numpy as np

from ...analysis.draws import Counts, Draws
from ...core.arrays import Bools
from ...core.wording import OWN_FAILURE
from ..boundary import Boundary
from ..estimate import Estimate, Interval
from ..ranges import frequency
from ..run_data import RunData
from .sides import Side


@dataclass(frozen=True)
class Figures:
    """One side's evidence on one frequency.

    Attributes:
        streams: The draws, by the keys of `Side.streams`.
        interval: The narrower of those draws' and the estimates' or maps'.
        is_more_than_draws: Whether it has a map, or an estimate that did more than count.
    """

    streams: dict[tuple[int, bool], Draws]
    interval: Interval | None
    is_more_than_draws: bool


def total(streams: dict[tuple[int, bool], Draws]) -> Counts:
    return sum((each.counts for each in streams.values()), Counts())


def figures_of(side: Side, among_valid: bool, way: str | None = None) -> Figures:
    """`way` is a requirement, or `OWN_FAILURE`. Without one, every failure counts."""
    drawn = {key: _draws_of(*each, way) for key, each in side.streams.items()}
    streams = {key: each for key, each in drawn.items() if each is not None}
    is_more = bool(side.maps) or any(it.estimate.method != "monte-carlo" for it in side.estimates)
    counts, found = total(streams), []
    # An estimate has weighed its own draws. They are narrower only when they are off by chance.
    is_weighed = is_more and not any(run.draws for run in side.searches)
    if (episodes := counts.episodes - counts.ruled_out * among_valid) and not is_weighed:
        found.append(Interval(*frequency(Counts(episodes, counts.failures, counts.errors))))
    given = [_of_estimate(*each, among_valid, way) for each in side.estimates]
    given += [_of_map(each, way) for each in side.maps]
    if known := [each for each in given if each is not None]:
        found.append(Interval.of_all(known))
    return Figures(streams, min(found, key=lambda it: it.high - it.low, default=None), is_more)


def ways_to_fail(old: Side, new: Side) -> list[str]:
    """Those to test apart, since a rise in one may be lost in the frequency of another."""
    then, now = (_requirements(side.runs[0]) for side in (old, new))
    # One that was added broke nowhere before, unless it may be an old one renamed.
    ways = [name for name in now if name in then or set(then) <= set(now)]
    has_own = bool(now) and any(map(_has_own_failure, (old, new)))
    return ways + [OWN_FAILURE] * has_own if len(now) + has_own > 1 else []


def failed_by(way: str | None, failed: Bools, violated: Bools, run: RunData) -> Bools | None:
    """Which of a run's episodes failed in that way. None if it did not keep what they broke."""
    names = sorted(_requirements(run))
    if way is None or (way == OWN_FAILURE and not names):
        return failed
    if not failed.any() or way not in (*names, OWN_FAILURE):
        return np.zeros_like(failed)
    if len(violated) < len(failed) or violated.shape[1] != len(names):
        return None
    violated = violated[: len(failed)]
    return failed & (~violated.any(axis=1) if way == OWN_FAILURE else violated[:, names.index(way)])


def _requirements(run: RunData) -> list[str]:
    return list(run.problem.get("requirements", {}))


def _has_own_failure(side: Side) -> bool:
    drawn = (_draws_of(*each, OWN_FAILURE) for each in side.streams.values())
    return (
        any(each and each.counts.failures for each in drawn)
        or any(not each.violated for run in side.runs for each in run.best_failures)
        or any(OWN_FAILURE in each.by_requirement for each, _ in side.estimates)
        or any(OWN_FAILURE in each.by_requirement for each in side.maps)
    )


def _draws_of(draws: Draws, run: RunData, way: str | None) -> Draws | None:
    if way is None:
        return draws
    if (failed := failed_by(way, draws.failed, draws.violated, run)) is None:
        return None
    # A long run keeps the outcomes of only its first draws.
    ruled_out = draws.counts.ruled_out * len(failed) // draws.counts.episodes
    counts = Counts(len(failed), int(failed.sum()), int(draws.errored.sum()), ruled_out)
    return Draws(draws.seed, counts, failed, draws.errored)


def _of_estimate(
    estimate: Estimate, run: RunData, among_valid: bool, way: str | None
) -> Interval | None:
    whole = estimate.among_valid if among_valid else estimate.interval
    if way is None or whole is None:
        return whole
    if (part := estimate.by_requirement.get(way)) is None:
        return _unlisted(way, whole, bool(estimate.by_requirement), run)
    factors = zip(astuple(part), astuple(whole), astuple(estimate.interval), strict=True)
    return Interval(*(each * (valid / plain if plain else 1) for each, valid, plain in factors))


def _of_map(found: Boundary, way: str | None) -> Interval | None:
    if math.isnan(found.share):
        return None
    whole = Interval(found.share, found.low, found.high)
    if way is None:
        return whole
    if (part := found.by_requirement.get(way)) is None:
        return _unlisted(way, whole, bool(found.by_requirement), found.run)
    return Interval(part.share, part.low, part.high)


def _unlisted(way: str, whole: Interval, lists_others: bool, run: RunData) -> Interval | None:
    if _requirements(run) and not lists_others:
        return None
    if way == OWN_FAILURE and not lists_others:
        return whole
    # It was never met, so it is no more than the doubt about the whole.
    return Interval(0.0, 0.0, whole.high - whole.low)
