"""Where it got worse between two maps. The models propose a region, and real episodes back it."""

from dataclasses import dataclass, replace

import numpy as np

from ...analysis.boundary.design import Design
from ...analysis.boundary.model import Classifier
from ...analysis.boundary.thresholds import Condition, thresholds_of
from ...analysis.rises import chance_of_rise
from ...core.arrays import Bools, Floats
from ...core.wording import counted, listed
from ..boundary import Boundary

_NEW_SHARE = 0.5  # of what fails now, that must have been safe for a region to count as new


@dataclass(frozen=True)
class Region:
    """Where, by the two models, it fails more than it did, and the real episodes there."""

    conditions: list[Condition]
    old_episodes: int
    old_failures: int
    new_episodes: int
    new_failures: int

    def __str__(self) -> str:
        place = listed([each.words for each in self.conditions])
        return (
            f"By the models, it got worse where {place}. "
            f"There {self.new_failures:,} of {counted(self.new_episodes, 'episode')} failed, "
            f"against {self.old_failures:,} of {self.old_episodes:,} before."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Worsening(Classifier):
    """How much likelier a failure has become."""

    old: Classifier
    new: Classifier

    def __call__(self, inputs: Floats) -> Floats:
        return np.maximum(self.new(inputs) - self.old(inputs), 0)


def worse_regions(old: Boundary, new: Boundary) -> list[Region]:
    """None if the validity rules differ so that the two models do not take the same inputs."""
    parameters, sample = new.parameters, new.sample
    if not (old.design.judged.any() and new.design.failed.any() and _are_alike(old, new)):
        return []
    worsening = _Worsening(old=old.model.fails, new=new.model.fails)
    # Only a failure that the old map would not have expected backs a region.
    was_safe = old.model.fails(parameters.inputs(new.design.values)) < 0.5
    design = replace(new.design, failed=new.design.failed & was_safe)
    importance = np.max([list(each.importance.values()) for each in (old, new)], axis=0)
    found = thresholds_of(
        replace(new.model, fails=worsening), parameters, importance, sample, design
    )
    names = [each.name for each in parameters.each]

    def tally(design: Design, conditions: list[Condition]) -> tuple[int, int]:
        inside = design.judged
        for each in conditions:
            place = names.index(each.parameter)
            inside = inside & _meets(design.values[:, place], each, new, place)
        return int(inside.sum()), int(design.failed[inside].sum())

    return [
        Region(
            each.conditions,
            *tally(old.design, each.conditions),
            *tally(new.design, each.conditions),
        )
        for each in found
    ]


def has_moved(old: Boundary, new: Boundary, regions: list[Region], level: float) -> bool:
    """Whether it now fails mostly where it did not, which its frequency need not show."""
    if not regions:
        return False
    inputs = new.parameters.inputs(new.sample)
    before, after = old.model.fails(inputs) > 0.5, new.model.fails(inputs) > 0.5
    is_backed = any(
        not it.old_failures
        and chance_of_rise(0, it.old_episodes, it.new_failures, it.new_episodes) <= level
        for it in regions
    )
    return is_backed and bool((after & ~before).sum() > _NEW_SHARE * after.sum())


def _are_alike(old: Boundary, new: Boundary) -> bool:
    if list(old.importance) != list(new.importance):
        return False
    before, after = (each.parameters.inputs(new.sample) for each in (old, new))
    return before.shape == after.shape and np.allclose(before, after)


def _meets(values: Floats, condition: Condition, found: Boundary, place: int) -> Bools:
    if condition.among is not None:
        parameter = found.parameters.each[place]
        levels = dict(zip(parameter.labels or parameter.levels, parameter.levels, strict=True))
        return np.isin(values, [levels[each] for each in condition.among])
    above = -np.inf if condition.above is None else condition.above
    return (values > above) & (values <= (np.inf if condition.up_to is None else condition.up_to))
