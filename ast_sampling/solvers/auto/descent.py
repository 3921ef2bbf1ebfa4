"""Makes a failure likelier by fitting planes to the boundary and stepping to their nearest point.

With one plane this is the design-point iteration of structural reliability (Hasofer and Lind
1974; Rackwitz and Fiessler 1978). Failures often need several conditions at once, so planes are
kept, as in the supporting hyperplane method (Veinott 1967).
"""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats
from ...surrogates import planning
from .boundary import Plane, cross, plane_by_distance, plane_by_verdicts
from .turns import Trial, Turn, cheapest, size

_PLANES = 8
# A plane that misses the failure by more than this many brackets is no guide to it.
_WIDEST_JUMP = 3


@dataclass(frozen=True)
class Effort:
    """How hard a descent tries."""

    rounds: int
    orders: int  # the most cosines a channel
    waste: float  # the share of a gradient's square that may go unmeasured in a channel
    tolerance: float  # a fraction of the distance from the origin
    at_jumps: bool = False  # whether to measure by verdicts where the distance jumps


async def descend(turn: Turn, start: Trial, effort: Effort, hold: bool = False) -> Trial:
    """The cheapest failure met on the way from `start` towards the origin.

    With `hold`, channels that no plane sees stay as they are, since they may work through a jump.
    """
    best, inside, outside = start, start, turn.origin
    planes: list[Plane] = []
    for _ in range(effort.rounds):
        hit, miss = await cross(turn, inside, outside, 3 * effort.tolerance)
        best = cheapest(best, hit)
        if (plane := await _plane(turn, hit, miss, effort)) is None:
            break
        slack = max(effort.tolerance, turn.blur) * size(hit.point)
        # The region need not be convex: a plane that cuts off a known failure no longer holds.
        planes = [old for old in planes[1 - _PLANES :] if old.depth(hit.point) > -3 * slack] + [
            plane
        ]
        margins = slack * np.array([0.3, 4, 16])
        held = turn.kept(hit) * hold
        held[: turn.space.initial_size] = 0
        turn.steps(held)[
            :, np.any([turn.steps(each.normal).any(axis=0) for each in planes], axis=0)
        ] = 0
        targets = [nearest(turn, planes, margin, held) for margin in margins]
        if size(targets[0]) > size(turn.kept(best)) - slack / 2:
            return cheapest(best, *await turn.run(targets[:1]))
        *tried, middle = await turn.run([*targets, (inside.point + hit.point) / 2])
        best = cheapest(best, *tried)
        failures = [trial for trial in (*tried[1:], tried[0], middle) if trial.failed]
        inside = failures[0] if failures else inside
        if tried[0].failed:
            outside, planes = turn.origin, planes[:-1]
            inside = tried[0] if inside is middle else inside
        else:
            outside = tried[0]
    hit, _ = await cross(turn, inside, outside, effort.tolerance)
    return cheapest(best, hit)


async def tangent(turn: Turn, failure: Trial, effort: Effort) -> Plane | None:
    """The boundary, where the line from the origin to a failure crosses it."""
    return await _plane(
        turn, *await cross(turn, failure, turn.origin, 3 * effort.tolerance), effort
    )


async def _plane(turn: Turn, hit: Trial, miss: Trial, effort: Effort) -> Plane | None:
    """The boundary between a failure and a survivor near it. None if it is too dear to measure."""
    if not (width := size(hit.point - miss.point)):
        return None
    # A distance that has hardly fallen on the brink of failing is about some other mechanism.
    is_blind = not turn.gap(miss) < 0.7 * turn.gap(turn.origin)
    if is_blind and turn.origin.distance != math.inf:
        return await plane_by_verdicts(turn, hit, miss, effort.orders, effort.waste)
    plane = await plane_by_distance(turn, miss, hit.length, effort.orders, effort.waste)
    shortfall = math.inf if plane is None else -plane.depth(hit.point) / width
    if plane is None or (shortfall > 1 and effort.at_jumps):
        return await plane_by_verdicts(turn, hit, miss, effort.orders, effort.waste)
    if shortfall > _WIDEST_JUMP:
        return None
    return Plane(plane.normal, min(plane.offset, float(plane.normal @ hit.point)))


async def approach(turn: Turn, trial: Trial, effort: Effort) -> Trial:
    """Follow the distance down from a survivor. Returns a failure, or the closest that it came."""
    planes: list[Plane] = []
    for _ in range(effort.rounds):
        plane = await plane_by_distance(
            turn, trial, turn.space.horizon, effort.orders, effort.waste
        )
        if plane is None:
            break
        planes.append(plane)
        margin = 0.02 * size(trial.point) - 0.1 * plane.depth(trial.point)
        step = nearest(turn, planes, margin, trial.point) - trial.point
        tried = await turn.run(
            [nearest(turn, planes, margin), *(trial.point + np.outer([0.4, 1, 2], step))]
        )
        if (found := cheapest(*tried)).failed:
            return found
        trial = min(tried, key=lambda each: np.nan_to_num(each.distance, nan=np.inf))
    return trial


def nearest(turn: Turn, planes: list[Plane], margin: float, centre: Floats | None = None) -> Floats:
    """The point nearest to `centre`, or the origin, in bounds and `margin` past each plane."""
    normals = np.array([plane.normal for plane in planes])
    offsets = np.array([plane.offset for plane in planes]) + margin
    centre = turn.origin.point if centre is None else centre
    return planning.nearest(normals, offsets, centre, turn.coordinates.low, turn.coordinates.high)
