"""How well the episodes with a verdict cover the parameters' ranges."""

import itertools
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, Ints
from .parameters import Parameter, Parameters

_PARTS = 4


@dataclass(frozen=True)
class Range:
    """Of one parameter.

    Attributes:
        lowest, highest: The values that were tried, unless they are names.
        largest_gap: The largest share of its law that holds no episode in one stretch.
        untried: Its levels that have had no episode.
    """

    lowest: float | None
    highest: float | None
    largest_gap: float
    untried: list[str]


@dataclass(frozen=True)
class PairCoverage:
    """Of all pairs of two parameters' quarters or levels, the share `pairs` holds an episode.

    Pairs that the law or the validity rule never gives are not counted.
    """

    ranges: dict[str, Range]
    pairs: float | None


def coverage_of(parameters: Parameters, sample: Floats, tried: Floats) -> PairCoverage:
    columns = list(zip(parameters.each, sample.T, tried.T, strict=True))
    met = possible = 0
    for ours, theirs in itertools.combinations([_parts(*each) for each in columns], 2):
        usual, seen = (ours[side] * 1000 + theirs[side] for side in (0, 1))
        possible += len(np.unique(usual))
        met += len(np.intersect1d(usual, seen))
    ranges = {each[0].name: _range(*each) for each in columns}
    return PairCoverage(ranges, met / possible if possible else None)


def _parts(parameter: Parameter, sample: Floats, tried: Floats) -> tuple[Ints, Ints]:
    edges = np.array(parameter.levels or np.quantile(sample, np.arange(1, _PARTS) / _PARTS))
    return edges.searchsorted(sample), edges.searchsorted(tried)


def _range(parameter: Parameter, sample: Floats, tried: Floats) -> Range:
    untried, missed = np.setdiff1d(parameter.levels, tried), sample[~np.isin(sample, tried)]
    stretches = missed if parameter.labels else np.sort(tried).searchsorted(missed)
    gap = np.unique(stretches, return_counts=True)[1].max(initial=0) / len(sample)
    has_ends = len(tried) and not parameter.labels
    lowest, highest = (float(tried.min()), float(tried.max())) if has_ends else (None, None)
    return Range(
        lowest, highest, float(gap), [parameter.words(level) for level in untried.tolist()]
    )
