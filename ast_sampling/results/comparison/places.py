"""Whether it fails in a part of its parameters where it did not, which no frequency need show.

A scan statistic (Kulldorff 1997) on real episodes. Noise and chaos scatter failures, and a boundary
that shifts leaves them beside the old ones. A new region is a cluster that stands clear of those.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...analysis.draws import Draws
from ...analysis.rises import chance_of_rise
from ...core.arrays import Bools, Floats, Ints, Tree
from ...core.wording import OWN_FAILURE, counted, listed
from ..boundary import Boundary
from ..channels import Channel
from ..result import Result
from ..run_data import RunData
from .figures import failed_by, ways_to_fail
from .sides import Side

_HAIR, _FAR = 0.05, 0.25  # of a range, from the nearest old failure
_FEWEST_FAILURES = 3
_MOST_CENTRES, _MOST_AXES, _MOST_AT_ONCE, _MOST_EPISODES = 48, 6, 3, 4000
_SURE = 0.9  # a model's probability


@dataclass(frozen=True)
class Place:
    """`is_proven` says that the old side survived there, and did not merely miss it."""

    words: str
    is_proven: bool


class _Sample(NamedTuple):
    """Episodes with a verdict, whose disturbance no solver chose."""

    states: Floats
    failed: Bools


class _Cluster(NamedTuple):
    """`old` and `new` are the rows of each side's episodes in it."""

    chance: float
    axes: list[int]
    old: Ints
    new: Ints


def new_place(old: Side, new: Side, level: float) -> Place | None:
    """The clearest. `level` is how often chance alone may make one."""
    ways, found = [None, *ways_to_fail(old, new)], []
    for way in ways:
        then, now = _sample(old, way), _sample(new, way)
        if then is None or now is None or then.states.shape[1] != now.states.shape[1]:
            continue
        for cluster in _clusters(then, now, _is_unforeseen(old, now, way), level / len(ways)):
            is_proven = _is_proven(cluster, then, now, old, new, level / len(ways))
            found.append(Place(_in_words(cluster, now, new.runs[0].problem, way), is_proven))
            if is_proven:
                return found[-1]
    return found[0] if found else None


def has_places(side: Side) -> bool:
    """Whether it has kept where its episodes lay."""
    return _sample(side, None) is not None


def is_decided_by_parameters(side: Side) -> bool:
    """Whether one initial state always ends the same way."""
    return not any(run.may_not_repeat or run.problem["disturbance"]["names"] for run in side.runs)


def _sample(side: Side, way: str | None) -> _Sample | None:
    if side.maps:
        parts = [_of_map(each, way) for each in side.maps]
    else:
        parts = [_of_draws(*each, way) for each in side.streams.values()]
    if not (known := [each for each in parts if each is not None and len(each.states)]):
        return None
    return _Sample(*(np.concatenate(each)[:_MOST_EPISODES] for each in zip(*known, strict=True)))


def _of_map(found: Boundary, way: str | None) -> _Sample | None:
    design = found.design[found.design.judged & (found.design.has_violated | (way is None))]
    failed = failed_by(way, design.failed, design.violated, found.run)
    return None if failed is None else _Sample(found.parameters.states(design.values), failed)


def _of_draws(draws: Draws, run: RunData, way: str | None) -> _Sample | None:
    failed = failed_by(way, draws.failed, draws.violated, run)
    if failed is None or not run.problem["initial_state"]["searched"]:
        return None
    if len(draws.states) or not isinstance(run, Result):
        own = np.flatnonzero(~np.isnan(draws.states[: len(failed)]).any(axis=1))
        return _Sample(draws.states[own], failed[own])
    history = run.history[np.isin(run.history.outcomes, ("failed", "survived"))]
    _, own, rows = np.intersect1d(
        draws.indices[: len(failed)], history.indices, return_indices=True
    )
    return _Sample(history.initial_states[rows], failed[own])


def _is_unforeseen(old: Side, now: _Sample, way: str | None) -> Bools:
    """A map's episodes crowd its boundary, so its model knows better where it already failed."""
    if not old.maps or way is not None:
        return now.failed
    return now.failed & (_predicted(old, now.states) < 0.5)


def _predicted(side: Side, states: Floats) -> Floats:
    found = side.maps[0]
    return found.model.fails(found.parameters.inputs(found.parameters.values(states)))


def _clusters(then: _Sample, now: _Sample, is_news: Bools, level: float) -> list[_Cluster]:
    """Those beyond chance, the clearest first."""
    widths = np.ptp(np.vstack([then.states, now.states]), axis=0)
    known = {each.tobytes() for each in then.states[then.failed]}
    centres = [
        row for row in np.flatnonzero(is_news).tolist() if now.states[row].tobytes() not in known
    ]
    if len(centres) < _FEWEST_FAILURES or not (varying := np.flatnonzero(widths).tolist()):
        return []
    then, now = (
        each._replace(states=each.states / np.where(widths, widths, 1)) for each in (then, now)
    )
    # Idle parameters would spread a cluster thin, so it is sought along a few at a time.
    sizes = range(1, min(len(varying), _MOST_AT_ONCE) + 1)
    telling = sorted(varying, key=lambda at: -_bunching(now.states[:, at], centres))[:_MOST_AXES]
    centres = centres[:: -(-len(centres) // _MOST_CENTRES)]
    level /= len(centres) * sum(math.comb(len(varying), size) for size in sizes)
    found = [
        cluster
        for size in sizes
        for axes in itertools.combinations(sorted(telling), size)
        for cluster in _along(list(axes), then, now, centres, level)
    ]
    return sorted(found, key=lambda each: each.chance)


def _bunching(values: Floats, rows: list[int]) -> float:
    """Kuiper's distance of those rows from all."""
    ranks = np.sort(np.sort(values).searchsorted(values[rows])) / len(values)
    return float(np.ptp(ranks - np.arange(len(rows)) / len(rows)))


def _along(
    axes: list[int], then: _Sample, now: _Sample, centres: list[int], level: float
) -> Iterator[_Cluster]:
    """Sets the core of each ball that is free of old failures against the old episodes in it."""
    before, after = then.states[:, axes], now.states[:, axes]
    for centre in after[centres]:
        to_old, to_new = (np.linalg.norm(each - centre, axis=1) for each in (before, after))
        if (reach := to_old[then.failed].min(initial=math.inf)) < _HAIR:
            continue
        near = np.flatnonzero(to_new < min(reach, 1) / 2)
        near = near[to_new[near].argsort(kind="stable")]
        # It ends where survivors begin to outnumber failures, and never among equal points.
        lead = np.cumsum(2 * now.failed[near] - 1)
        edge = to_new[near[np.where(np.diff(to_new[near], append=2), lead, -len(near)).argmax()]]
        core = near[to_new[near] <= edge]
        if (failures := int(now.failed[core].sum())) < _FEWEST_FAILURES:
            continue
        chance = chance_of_rise(0, int((to_old < reach).sum()), failures, len(core))
        if chance > level:
            continue
        if reach < _FAR:
            nearest = before[then.failed][to_old[then.failed].argmin()]
            is_apart = _is_cut_off(centre, nearest, after, now.failed)
            if not (is_apart or _has_moved(before, then.failed, after[now.failed])):
                continue
        outside = to_new[~now.failed & (to_new > edge)].min(initial=reach / 2)
        is_inside = (to_old <= edge) | (to_old < min(outside, reach / 2, 2 * edge))
        yield _Cluster(chance, axes, np.flatnonzero(is_inside), core)


def _is_cut_off(centre: Floats, old_failure: Floats, points: Floats, failed: Bools) -> bool:
    """Whether it survives between the two, so that the old region has not merely grown."""
    stops = np.linspace(centre, old_failure, 9)[3:-1]
    nearest = np.linalg.norm(points - stops[:, None], axis=2).argsort(axis=1)[:, :_FEWEST_FAILURES]
    return bool((~failed[nearest]).all(axis=1).any())


def _has_moved(before: Floats, failed: Bools, failures: Floats) -> bool:
    """Whether most of the new failures lie where it survived."""
    some = failures[:: -(-len(failures) // _MOST_CENTRES)]
    return bool(failed[np.linalg.norm(before - some[:, None], axis=2).argmin(axis=1)].mean() < 0.5)


def _is_proven(
    cluster: _Cluster, then: _Sample, now: _Sample, old: Side, new: Side, level: float
) -> bool:
    failed, survivors = now.failed[cluster.new], then.states[cluster.old]
    if chance_of_rise(0, len(survivors), int(failed.sum()), len(failed)) <= level:
        return True
    if not (len(survivors) and all(map(is_decided_by_parameters, (old, new)))):
        return False
    # With nothing left to chance, an old survivor is proof if it would fail now. Among mixed
    # outcomes one may be chaos.
    flipped = (survivors[:, None] == now.states[cluster.new[failed]]).all(axis=2).any(axis=1)
    if flipped.sum() >= (1 if failed.all() else _FEWEST_FAILURES):
        return True
    return bool(new.maps) and bool((_predicted(new, survivors) > _SURE).any())


def _in_words(cluster: _Cluster, now: _Sample, problem: Tree, way: str | None) -> str:
    states = now.states[cluster.new[now.failed[cluster.new]]]
    spans = [_span(Channel(problem["initial_state"], at), states[:, at]) for at in cluster.axes]
    what = (
        "It fails"
        if way is None
        else f"It fails by {way}"
        if way == OWN_FAILURE
        else f"It breaks {way}"
    )
    return (
        f"{what} in a new place, where {listed(spans)}. There {len(states):,} of "
        f"{counted(len(cluster.new), 'episode')} failed, against 0 of {len(cluster.old):,} before."
    )


def _span(channel: Channel, values: Floats) -> str:
    if any(channel.levels.values()):
        return f"{channel.name} is {listed([*map(channel.value, np.unique(values))], ' or ')}"
    ends = dict.fromkeys(channel.value(each) for each in (values.min(), values.max()))
    return f"{channel.name} is {' to '.join(ends)}"
