"""OpenSCENARIO's kinds of position. Heights, pitch and roll are left out: motion is in a plane."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from . import routes, trajectories
from .document import Element
from .roads import Network, OffRoad, Place
from .roads.curves import shifted, wrapped

_HOLDERS = ("Position", "PositionStart", "TargetPosition", "TargetPositionMaster")
# The attributes and the children that each may have.
_PARTS = {
    "Orientation": ("type h p r", ""),
    "InRoutePosition": ("", "FromCurrentEntity FromRoadCoordinates FromLaneCoordinates"),
    "FromRoadCoordinates": ("pathS t", ""),
    "FromLaneCoordinates": ("pathS laneId laneOffset", ""),
    "Route": ("name closed", "ParameterDeclarations Waypoint"),
    "Trajectory": ("name closed", "ParameterDeclarations Shape"),
    "Shape": ("", "Polyline Clothoid ClothoidSpline"),
    "Polyline": ("", "Vertex"),
    "Vertex": ("time", "Position"),
    "Clothoid": ("curvature curvatureDot curvaturePrime length startTime stopTime", "Position"),
    "ClothoidSpline": ("timeEnd", "ClothoidSplineSegment"),
    "ClothoidSplineSegment": (
        "curvatureStart curvatureEnd length hOffset timeStart",
        "PositionStart",
    ),
}


class Context(Protocol):
    """The scenario as it stands. `minor_version` is the 3 of OpenSCENARIO 1.3."""

    @property
    def network(self) -> Network: ...

    @property
    def minor_version(self) -> int: ...

    def place_of(self, name: str, element: Element) -> Place: ...

    def route_of(self, name: str) -> "routes.Route | None": ...


class Kind(NamedTuple):
    """`find` gives the place, with the heading that a relative orientation is counted from."""

    find: Callable[[Element, Context], Place]
    attributes: str
    children: str = "Orientation"


def resolve(element: Element, context: Context) -> Place:
    """The place that a <Position> means now."""
    position = _held_by(element)
    try:
        place = KINDS[position.tag].find(position, context)
    except OffRoad as error:
        position.refuse(f"is not on the roads: {error}")
    if (orientation := position.find("Orientation")) is None:
        return place
    default = "relative" if context.minor_version >= 3 else "absolute"
    is_relative = orientation.choice("type", ("relative", "absolute"), default) == "relative"
    return place.facing(wrapped(orientation.number("h", 0.0) + place.heading * is_relative))


def vertex(element: Element, context: Context) -> tuple[float, float, float | None]:
    """Its point, and its heading if it gives one."""
    position = _held_by(element)
    if position.tag == "WorldPosition":  # recorded paths have thousands, and need no road
        heading = position.number("h") if position.has("h") else None
        return position.number("x"), position.number("y"), heading
    x, y, heading, *_ = resolve(element, context)
    orientation = position.find("Orientation")
    return x, y, heading if orientation is not None and orientation.has("h") else None


def check(element: Element) -> None:
    """Refuse what is not supported in a position, a route or a trajectory, before it is needed."""
    for each in element.walk():
        if each.tag in _HOLDERS:
            _held_by(each)
        elif each.tag in _PARTS:
            each.only(*_PARTS[each.tag])
        if each.tag == "Waypoint":
            each.choice("routeStrategy", ("shortest",), "shortest")


def _held_by(element: Element) -> Element:
    position = element.child()
    if (kind := KINDS.get(position.tag)) is None:
        position.refuse(f"is not supported. Use one of {', '.join(KINDS)}")
    position.only(kind.attributes, kind.children)
    return position


def _world(position: Element, context: Context) -> Place:
    heading = wrapped(position.number("h", 0.0))
    return context.network.locate(position.number("x"), position.number("y"), heading)


def _relative_world(position: Element, context: Context) -> Place:
    origin = _origin(position, context)
    is_own = context.minor_version >= 3 or position.find("Orientation") is not None
    x, y = origin.x + position.number("dx"), origin.y + position.number("dy")
    return context.network.locate(x, y, origin.heading if is_own else 0.0, origin)


def _relative_object(position: Element, context: Context) -> Place:
    origin = _origin(position, context)
    x, y = shifted(*origin[:3], position.number("dx"), position.number("dy"))
    return context.network.locate(x, y, origin.heading, origin)


def _road(position: Element, context: Context) -> Place:
    s, t = position.number("s"), position.number("t")
    return context.network.at_road(position.text("roadId"), s, t)


def _lane(position: Element, context: Context) -> Place:
    road, lane = position.text("roadId"), position.integer("laneId")
    return context.network.at_lane(road, lane, position.number("s"), position.number("offset", 0.0))


def _relative_road(position: Element, context: Context) -> Place:
    origin = _origin(position, context)
    road, there = _further(position, context, origin._replace(direction=1), "ds")
    t = origin.t if there.road is origin.road else there.direction * there.t
    t = there.direction * (t + position.number("dt"))
    return context.network.at_road(road, there.s, t, there.direction)


def _relative_lane(position: Element, context: Context) -> Place:
    if position.has("ds") == position.has("dsLane"):
        position.refuse("needs either ds or dsLane")
    network, name = context.network, "ds" if position.has("ds") else "dsLane"
    origin = network.relane(_origin(position, context))
    direction = 1
    if name == "dsLane" and origin.road is not None and origin.lane:
        direction = origin.road.section_at(origin.s).lanes[origin.lane].traffic
    road, there = _further(
        position, context, origin._replace(direction=direction, offset=0.0), name
    )
    lane = network.lane_beside(there, there.direction * position.integer("dLane"))
    offset = there.direction * position.number("offset", 0.0)
    return network.at_lane(road, lane, there.s, offset, there.direction)


def _route(position: Element, context: Context) -> Place:
    route = routes.read(position.child("RouteRef"), context)
    within = position.child("InRoutePosition").child()
    if within.tag == "FromCurrentEntity":
        if route.distance_of(place := _origin(within, context)) is None:
            raise OffRoad(f"{within.text('entityRef')} is not on the route")
        return place._replace(heading=place.lane_heading)
    stretch, s = route.at(within.number("pathS"))
    if within.tag == "FromRoadCoordinates":
        return context.network.at_road(stretch.road.id, s, within.number("t"))
    lane, offset = within.integer("laneId"), within.number("laneOffset", 0.0)
    return context.network.at_lane(stretch.road.id, lane, s, offset)


def _trajectory(position: Element, context: Context) -> Place:
    path = trajectories.read(position.child("TrajectoryRef"), context)
    if not -1e-6 <= (s := position.number("s")) <= path.length + 1e-6 and not path.is_closed:
        position.refuse(f"has s = {s:g}, outside the trajectory, which is {path.length:g} m long")
    x, y, heading = path.at(s)
    return context.network.locate(*shifted(x, y, heading, 0.0, position.number("t", 0.0)), heading)


def _origin(position: Element, context: Context) -> Place:
    return context.place_of(position.text("entityRef"), position)


def _further(position: Element, context: Context, origin: Place, name: str) -> tuple[str, Place]:
    """The road and the place that the attribute `name` leads to, by the entity's route if any."""
    route = context.route_of(position.text("entityRef"))
    there = context.network.advance(origin, position.number(name), None, route, name == "ds")
    if there.road is None:
        raise OffRoad("the scenario names no road network")
    return there.road.id, there


KINDS = {
    "WorldPosition": Kind(_world, "x y z h p r", ""),
    "RelativeWorldPosition": Kind(_relative_world, "entityRef dx dy dz"),
    "RelativeObjectPosition": Kind(_relative_object, "entityRef dx dy dz"),
    "RoadPosition": Kind(_road, "roadId s t"),
    "RelativeRoadPosition": Kind(_relative_road, "entityRef ds dt"),
    "LanePosition": Kind(_lane, "roadId laneId s offset"),
    "RelativeLanePosition": Kind(_relative_lane, "entityRef dLane ds dsLane offset"),
    "RoutePosition": Kind(_route, "", "RouteRef InRoutePosition Orientation"),
    "TrajectoryPosition": Kind(_trajectory, "s t", "TrajectoryRef Orientation"),
}
