"""A few boxes with round edges that lie in the failing region, and hold most of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import Array, Bools, Floats, Ints
from .boxes import BoxSampler, Inside
from .design import Design
from .model import Model
from .parameters import Parameter, Parameters

_MOST_BOXES, _MOST_CONDITIONS, _LEAST_IMPORTANCE = 3, 4, 0.02
_FEWEST_FAILURES, _SURE_FAILURES = 3, 5  # real ones, in a box
_LEAST_ADDED, _LEAST_COVERED, _ENOUGH_COVERED = 0.08, 0.2, 0.35  # of the failing region
_LEAST_WORTH = 0.04  # of a box's gain, for one of its edges
_STARTS, _CUTS = 8, 128
_REFITS, _SLACK = 3, 0.015  # a box is fitted again if its rate on new points is so much lower
_SURE, _LEAST_RATE = 0.98, 0.01
_FAILING_WANTED, _MOST_DRAWN = 400, 2**15  # points, to tell how much fails in all

_Box: TypeAlias = list[Bools]  # for each parameter, the bins that are inside


@dataclass(frozen=True)
class Condition:
    """`parameter` is one of `among`, or is above `above` and at most `up_to`."""

    parameter: str
    words: str
    above: float | None = None
    up_to: float | None = None
    among: list[str] | list[float] | None = None


@dataclass(frozen=True)
class Threshold:
    """Conditions under which it fails. `str(threshold)` is a sentence.

    Attributes:
        episodes, failures: The real ones that meet all the conditions.
        rate: By the model, the share that fails where they are met.
        covers: By the model, the share of all that fails which meets them. None if too little
            fails to tell.
    """

    conditions: list[Condition]
    episodes: int
    failures: int
    rate: float
    covers: float | None

    def __str__(self) -> str:
        verb = f"Fails about {max(round(self.rate * 100), 1)}% of the time"
        if round(self.rate, 2) >= _SURE and self.failures == self.episodes:
            verb = "Fails" if self.failures >= _SURE_FAILURES else "Seems to fail"
        elif self.rate >= 0.85 and self.failures > 0.6 * self.episodes:
            verb = "Mostly fails"
        *others, last = (each.words for each in self.conditions)
        return f"{verb} when {', '.join(others)}{' and ' * bool(others)}{last}"


class _Bins:
    """One parameter's levels, or the stretches between round values."""

    def __init__(self, parameter: Parameter, sample: Floats) -> None:
        self.parameter, self._sample = parameter, sample
        self.cuts = np.array(parameter.levels[:-1]) if parameter.levels else _round_cuts(sample)
        self.size = len(self.cuts) + 1

    def of(self, values: Floats) -> Ints:
        return self.cuts.searchsorted(values)

    def best(self, gains: Array) -> Bools:
        """The levels, or the one stretch, with the greatest sum."""
        if self.parameter.levels:
            return gains > 0
        sums = np.append(0, gains.cumsum())
        stop = int((sums - np.minimum.accumulate(sums)).argmax())
        return np.isin(np.arange(self.size), range(int(sums[: stop + 1].argmin()), stop))

    def around(self, place: int) -> Bools:
        reach = 0 if self.parameter.levels else self.size // 6
        return np.abs(np.arange(self.size) - place) <= reach

    def loosened(self, inside: Bools) -> list[Bools]:
        """Without its condition, or without one of its edges."""
        edges = [np.maximum.accumulate(inside), np.maximum.accumulate(inside[::-1])[::-1]]
        return [np.ones(self.size, bool), *([] if self.parameter.levels else edges)]

    def rounder(self, inside: Bools) -> Iterator[Bools]:
        """Slightly wider, with an edge that has fewer digits."""
        first, last = np.flatnonzero(inside)[[0, -1]]
        for cut, side in () if self.parameter.levels else ((first - 1, -1), (last, 1)):
            for other in (cut + side, cut + 2 * side):
                is_cut = 0 <= cut < len(self.cuts) and 0 <= other < len(self.cuts)
                if is_cut and _digits(self.cuts[other]) < _digits(self.cuts[cut]):
                    bins = np.arange(self.size)
                    yield inside | ((bins > min(cut, other)) & (bins <= max(cut, other)))
                    break

    def condition(self, inside: Bools) -> Condition:
        parameter, places = self.parameter, np.flatnonzero(inside)
        name, say = parameter.name, parameter.words
        if parameter.levels:
            among = np.array(parameter.labels or parameter.levels)[places].tolist()
            *others, last = (say(parameter.levels[each]) for each in places)
            told = f"either {', '.join(others)} or {last}" if others else last
            return Condition(name, f"{name} is {told}", among=among)
        above = None if inside[0] else float(self.cuts[places[0] - 1])
        up_to = None if inside[-1] else float(self.cuts[places[-1]])
        edges = [] if above is None else [f"above {say(above)}"]
        if up_to is not None:
            edges.append(f"{'at most' if up_to in self._sample else 'under'} {say(up_to)}")
        return Condition(name, f"{name} is {' but '.join(edges)}", above, up_to)


def _digits(value: float) -> int:
    return len(f"{abs(value):.11e}".partition("e")[0].replace(".", "").rstrip("0"))


def _round_cuts(sample: Floats) -> Floats:
    """About evenly many of `sample` lie between each two."""
    quantiles = np.unique(np.quantile(sample, np.linspace(0, 1, _CUTS + 1), method="nearest"))
    if len(quantiles) < 2:
        return np.empty(0)
    cuts = set()
    for place, value in enumerate(quantiles.tolist()):
        near = quantiles[max(place - 4, 0) : place + 5]
        power = 10.0 ** np.floor(np.log10(spacing := np.ptp(near) / (len(near) - 1)))
        step = next(digit * power for digit in (1, 5, 10) if digit * power >= 0.7 * spacing)
        below = np.floor(value / step + 1e-9)
        cuts |= {float(f"{each * step:.12g}") for each in (below, below + 1)}
    rounded = np.array(sorted(cuts))
    return rounded[(rounded >= quantiles[0]) & (rounded < quantiles[-1])]


class _Search:
    """Moves one parameter's edges at a time, to where the model's probability is `purity`."""

    def __init__(self, bins: list[_Bins], sample: Floats, fails: Floats, weights: Floats) -> None:
        self._bins, self._fails, self._weights = bins, fails, weights
        self._places = self.places(sample)

    def places(self, values: Floats) -> list[Ints]:
        return [each.of(own) for each, own in zip(self._bins, values.T, strict=True)]

    def holds(self, box: _Box, places: list[Ints] | None = None) -> Bools:
        pairs = zip(box, places or self._places, strict=True)
        return np.all([inside[own] for inside, own in pairs], axis=0)

    def best_box(self, purity: float, is_covered: Bools) -> _Box | None:
        def gains_at(purity: float) -> Floats:
            gains = self._weights * (self._fails - purity)
            return np.where(is_covered, np.minimum(gains, gains / 20), gains)

        gains = gains_at(purity)
        if not len(hopeful := np.flatnonzero((gains > 0) & ~is_covered)):
            return None
        boxes = []
        for row in hopeful[:: -(-len(hopeful) // _STARTS)]:
            box = [
                each.around(own[row]) for each, own in zip(self._bins, self._places, strict=True)
            ]
            # Shrinking a loose box finds a better one than growing a pure one does.
            for share in (0.3, 0.6, 0.85, 1.0):
                box = self._climb(box, gains_at(share * purity))
            boxes.append(box)
        best = max(boxes, key=lambda box: gains[self.holds(box)].sum())
        return self._simplified(best, gains) if gains[self.holds(best)].sum() > 0 else None

    def shrunk(self, box: _Box, purity: float) -> _Box:
        """Its best part. All the points must lie in it."""
        part = box
        for share in (0.3, 0.6, 0.85, 1.0):
            part = self._climb(part, gains := self._weights * (self._fails - share * purity))
        if gains[self.holds(part)].sum() > 0:
            part = self._simplified(part, gains)
        return [new & old for new, old in zip(part, box, strict=True)]

    def _climb(self, box: _Box, gains: Floats) -> _Box:
        for _ in range(4):
            for place, (bins, own) in enumerate(zip(self._bins, self._places, strict=True)):
                rows = self.holds(_with(box, place, np.ones(bins.size, bool)))
                if (best := bins.best(np.bincount(own[rows], gains[rows], bins.size))).any():
                    box = _with(box, place, best)
        return box

    def _simplified(self, box: _Box, gains: Floats) -> _Box:
        least = (1 - _LEAST_WORTH) * gains[self.holds(box)].sum()
        for place in reversed(range(len(box))):
            for looser in self._bins[place].loosened(box[place]):
                wider = _with(box, place, box[place] | looser)
                if gains[self.holds(wider)].sum() >= least:
                    box = wider
        return box

    def rounded(self, box: _Box, survivors: list[Ints]) -> _Box:
        """The model blurs a sharp edge, so the box stops short of it: at 52.5, where it is 52."""
        for place, bins in enumerate(self._bins):
            for inside in bins.rounder(box[place]):
                wider = _with(box, place, box[place] | inside)
                added = self.holds(wider) & ~self.holds(box)
                is_refuted = (self.holds(wider, survivors) & ~self.holds(box, survivors)).any()
                if not is_refuted and (self._fails[added] - 0.5).sum() >= 0:
                    box = wider
        return box


def _with(box: _Box, place: int, inside: Bools) -> _Box:
    return [*box[:place], inside, *box[place + 1 :]]


class _Scored(NamedTuple):
    """By the model, the share of a box that fails, and the share of the law that fails in it."""

    box: _Box
    rate: float
    failing: float


class _Scorer:
    """Judges boxes on new points. A box dodges the survivors among those that it was fitted to."""

    def __init__(
        self,
        model: Model,
        parameters: Parameters,
        sampler: BoxSampler,
        bins: list[_Bins],
        order: Ints,
    ) -> None:
        self._model, self._parameters, self._sampler = model, parameters, sampler
        self._bins, self._order, self._rng = bins, order, np.random.default_rng(0)

    def _at(self, values: Floats) -> tuple[Floats, Floats]:
        inputs = self._parameters.inputs(values)
        return self._model.fails(inputs), self._model.valid(inputs)

    @cached_property
    def failing(self) -> float:
        """The share of the law that fails."""
        sums: list[float] = []
        count = len(self._sampler.sample)
        while sum(sums) < _FAILING_WANTED and count * len(sums) < _MOST_DRAWN:
            fails, weights = self._at(self._sampler.whole(self._rng, count))
            sums.append(float(fails @ weights))
            if not self._sampler.is_independent:
                break
        return float(np.mean(sums)) / count

    def _inside(self, box: _Box) -> Inside | None:
        sample = self._sampler.sample
        meets = np.ones(sample.shape, bool)
        levels: list[Floats] = [np.empty(0)] * sample.shape[1]
        for place, bins, own in zip(self._order, self._bins, box, strict=True):
            meets[:, place] = own[bins.of(sample[:, place])]
            if bins.parameter.levels:
                levels[place] = np.array(bins.parameter.levels)[own]
        return self._sampler.inside(meets, levels, self._rng)

    def scored(
        self, box: _Box, fitted_rate: float, purity: float, refits: int = _REFITS
    ) -> _Scored | None:
        """It, or a part of it if new points belie `fitted_rate`. None if its rate is unknown."""
        if (inside := self._inside(box)) is None:
            return None
        fails, weights = self._at(inside.values)
        if not weights.any():
            return None
        rate = float(np.average(fails, weights=weights))
        is_held_out = inside.is_lawful and not self._sampler.is_independent  # so none is new
        least = fitted_rate - _SLACK if inside.is_lawful else _SURE
        if rate < least and refits and not is_held_out:
            search = _Search(self._bins, inside.values[:, self._order], fails, weights)
            rows = search.holds(part := search.shrunk(box, purity))
            if weights[rows].any() and not rows.all():
                fitted_rate = float(np.average(fails[rows], weights=weights[rows]))
                return self.scored(part, max(fitted_rate, purity), purity, refits - 1)
        # Only where all fails does it not matter how the points are spread.
        if not inside.is_lawful and rate < _SURE:
            return None
        return _Scored(box, rate, inside.mass * float(np.mean(fails * weights)))


def thresholds_of(
    model: Model,
    parameters: Parameters,
    importance: Floats,
    sample: Floats,
    design: Design,
    sampler: BoxSampler | None = None,
) -> list[Threshold]:
    """Over the few most important parameters. Each box must hold some real failures.

    With no `sampler` the boxes are only proposals, whose `rate` and `covers` are not to be told.
    """
    fails, weights = model.fails(inputs := parameters.inputs(sample)), model.valid(inputs)
    order = np.argsort(-importance, kind="stable")[:_MOST_CONDITIONS]
    order, total = order[importance[order] >= _LEAST_IMPORTANCE], fails @ weights
    if not len(order) or not total:
        return []
    bins = [_Bins(parameters.each[place], sample[:, place]) for place in order]
    search, real = _Search(bins, sample[:, order], fails, weights), design[design.judged]
    real_places = search.places(real.values[:, order])
    scorer = None if sampler is None else _Scorer(model, parameters, sampler, bins, order)

    def score(box: _Box, purity: float) -> tuple[_Box, float, float] | None:
        """The box to state, its rate, and how much it covers."""
        inside = search.holds(box)
        failing = float((fails * weights) @ inside)
        rate = failing / float(weights @ inside)
        if scorer is None:
            return box, rate, failing / float(total)
        scored = scorer.scored(box, rate, purity)
        if scored is None or scored.rate < max(0.9 * purity, _LEAST_RATE):
            return None
        covers = scored.failing / scorer.failing if scored.failing < scorer.failing else 1.0
        return scored.box, scored.rate, covers

    def cover(purity: float) -> tuple[float, list[Threshold]]:
        found: list[Threshold] = []
        is_covered = np.zeros(len(sample), bool)

        def is_worth_telling(box: _Box) -> bool:
            inside, failed = search.holds(box), real.failed[search.holds(box, real_places)]
            adds = (fails * weights) @ (inside & ~is_covered) >= _LEAST_ADDED * total
            return bool(adds and not inside.all() and failed.sum() >= _FEWEST_FAILURES)

        while len(found) < _MOST_BOXES and (box := search.best_box(purity, is_covered)):
            box = search.rounded(box, [own[~real.failed] for own in real_places])
            if not is_worth_telling(box) or not (scored := score(box, purity)):
                break
            box, rate, covers = scored
            if not is_worth_telling(box):
                break
            pairs = zip(bins, box, strict=True)
            conditions = [each.condition(own) for each, own in pairs if not own.all()]
            failed = real.failed[search.holds(box, real_places)]
            found.append(Threshold(conditions, len(failed), int(failed.sum()), rate, covers))
            is_covered |= search.holds(box)
        return float((fails * weights) @ is_covered / total), found

    # With noise, or many parameters, there may be no box in which nearly everything fails.
    base, peak = total / weights.sum(), np.sort(fails)[-16:].mean()
    attempts = []
    for reach, top in ((0.88, 1.0), (0.6, peak), (0.3, peak)):
        attempts.append(cover(base + reach * (top - base)))
        if attempts[-1][0] >= _ENOUGH_COVERED:
            break
    covered, found = max(attempts, key=lambda each: each[0])
    return found if covered >= _LEAST_COVERED else []
