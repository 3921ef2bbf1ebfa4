"""Whether a frequency rose between two samples, and how far it may have.

Counts get McNemar's or Fisher's exact test. Everything else uses the method of variance estimates
recovery (Newcombe 1998; Zou and Donner 2008), which combines two intervals into one for their
difference.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import bdtr, ndtri

from .draws import TAIL, Counts, Draws

Figure: TypeAlias = tuple[float, float, float]
"""A value, and the ends of its 95% interval."""

Method: TypeAlias = Literal["paired", "unpaired", "intervals"]


@dataclass(frozen=True)
class Rise:
    """What one test makes of two samples.

    Attributes:
        before, after: The frequencies in what it tested.
        rose, fell: Whether that is beyond chance.
        most: The upper end of a 95% interval for `after - before`, if the new errors were failures.
        p_value: One-sided, for a rise. Intervals give none.
        pairs, worse, better: The shared draws, and those that fail only now, or only before.
    """

    method: Method
    before: float
    after: float
    rose: bool
    fell: bool
    most: float
    p_value: float | None = None
    pairs: int = 0
    worse: int = 0
    better: int = 0


def paired_rise(pairs: Sequence[tuple[Draws, Draws]], level: float) -> Rise:
    """Over the draws that the old and the new of each pair share. `level` is one-sided."""
    cut = [
        np.array([each[: shared(old, new)] for each in (old.failed, new.failed, new.errored)])
        for old, new in pairs
    ]
    before, after, errored = np.hstack(cut)
    worse, better = int((after & ~before).sum()), int((before & ~after).sum())
    at_worst, mended = (
        int(((after | errored) & ~before).sum()),
        int((before & ~after & ~errored).sum()),
    )
    chance, counts = _sign_test(worse, better), Counts(len(before))
    gained, lost = ((each / len(before), *counts.bounds(each)) for each in (at_worst, mended))
    return Rise(
        "paired",
        float(before.mean()),
        float(after.mean()),
        chance <= level,
        _sign_test(mended, at_worst) <= level,
        _most(lost, gained),
        chance,
        len(before),
        worse,
        better,
    )


def shared(old: Draws, new: Draws) -> int:
    """How many draws both have kept the outcome of."""
    return min(len(old.failed), len(new.failed))


def _sign_test(more: int, fewer: int) -> float:
    return float(bdtr(fewer, more + fewer, 0.5)) if more else 1.0


def unpaired_rise(old: Counts, new: Counts, level: float) -> Rise:
    at_worst = new.failures + new.errors
    before, after = old.failures / old.episodes, new.failures / new.episodes
    chance = chance_of_rise(old.failures, old.episodes, new.failures, new.episodes)
    fell = chance_of_rise(at_worst, new.episodes, old.failures, old.episodes) <= level
    most = _most(
        (before, *old.bounds(old.failures)), (at_worst / new.episodes, *new.bounds(at_worst))
    )
    return Rise("unpaired", before, after, chance <= level, fell, most, chance)


def chance_of_rise(old_hits: int, old_episodes: int, new_hits: int, new_episodes: int) -> float:
    """The one-sided p-value of Fisher's exact test."""
    if not new_hits:
        return 1.0
    if not old_hits:  # a scan for new places asks this very often
        return math.prod(
            (new_episodes - each) / (old_episodes + new_episodes - each) for each in range(new_hits)
        )
    from scipy.stats import hypergeom  # slow, and most comparisons do not need it

    episodes, hits = old_episodes + new_episodes, old_hits + new_hits
    return float(hypergeom.sf(new_hits - 1, episodes, hits, new_episodes))


def rise_between(old: Figure, new: Figure, level: float) -> Rise:
    """Common random numbers only make this more cautious."""
    then, now = _at_level(old, level), _at_level(new, level)
    rose, fell = _most(now, then) < 0, _most(then, now) < 0
    return Rise("intervals", old[0], new[0], rose, fell, _most(old, new))


def _most(old: Figure, new: Figure) -> float:
    (before, low, _), (after, _, high) = old, new
    return min(after - before + math.hypot(high - after, before - low), 1 - before)


def _at_level(figure: Figure, level: float) -> Figure:
    """The interval that leaves out only `level` at each end, reckoned as for a rare count."""
    value, low, high = figure
    reach = float(ndtri(level) / ndtri(TAIL))
    low = value * (low / value) ** reach if value else 0.0
    return value, low, min(value + (high - value) * math.log(level) / math.log(TAIL), 1.0)
