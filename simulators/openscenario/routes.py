"""OpenSCENARIO's routes: the shortest way with the traffic through each waypoint."""

from collections.abc import Sequence
from itertools import pairwise

from . import positions
from .document import Element
from .roads import Network, OffRoad, Place
from .roads.ways import Route, Stretch, shortest_way, stretches_of

__all__ = ["Route", "between", "read"]


def read(element: Element, context: "positions.Context") -> Route:
    """From a <Route>, or the element that holds one."""
    route = element if element.tag == "Route" else element.child("Route")
    waypoints = route.children("Waypoint")
    if len(waypoints) < 2:
        route.refuse("needs two or more waypoints")
    places = [positions.resolve(each.child("Position"), context) for each in waypoints]
    try:
        return _through(places + places[:1] * route.flag("closed", False))
    except OffRoad as error:
        route.refuse(f"cannot be followed: {error}")


def between(network: Network, start: Place, goal: Place) -> Route:
    """Raises `OffRoad` if no way leads there."""
    return _through([start, goal])


def _through(places: Sequence[Place]) -> Route:
    # The first waypoint's heading says which way to set off, unless that way leads nowhere.
    for direction in (places[0].direction, -places[0].direction):
        stretches: list[Stretch] = []
        for start, goal in pairwise(places):
            if (
                leg := _leg(start, stretches[-1].direction if stretches else direction, goal)
            ) is None:
                break
            if stretches:
                leg[0] = leg[0]._replace(start=stretches.pop().start)
            stretches += leg
        else:
            return Route(stretches)
    raise OffRoad(f"no way leads from {start.road} at s = {start.s:g} to {goal.road} at {goal.s:g}")


def _leg(start: Place, direction: int, goal: Place) -> list[Stretch] | None:
    if start.road is None or goal.road is None:
        raise OffRoad("the scenario names no road network")
    if start.road is goal.road and (goal.s - start.s) * direction >= 0:
        return stretches_of(start, direction, [], goal.s)
    for is_lawful in (True, False):
        if way := shortest_way(start.road, direction, goal.road, is_lawful):
            return stretches_of(start, direction, way, goal.s)
    return None
