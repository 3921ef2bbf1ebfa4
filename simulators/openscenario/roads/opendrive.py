"""Reading an OpenDRIVE file. Markings, signs, objects and surfaces move nobody, and are skipped."""

import os
from functools import lru_cache
from itertools import pairwise
from math import dist
from pathlib import Path

import numpy as np

from ..document import Element, read
from .curves import (
    MOST_LENGTH,
    MOST_TURN,
    Chain,
    Clothoid,
    Coefficients,
    CubicCurve,
    Curve,
    Pose,
    Profile,
    wrapped,
)
from .network import Network
from .road import Exit, Road, RoadLane, Section

_SHAPES = ("line", "arc", "spiral", "poly3", "paramPoly3")
_ENDS = {"successor": 1, "predecessor": -1}
_CONTACTS = {"start": 1, "end": -1}  # the direction in which one enters a road there
_MOST_GAP = 0.5  # between curves that should meet, in metres
_MOST_SLOPE = 0.15  # at which lengths seen from above are about 1% short
_HEADROOM = 2.5  # roads that cross this far apart in height are a bridge, in metres


def load_network(path: str | os.PathLike[str]) -> Network:
    """The roads of a file. It is read again only when it has changed."""
    try:
        status = Path(path).stat()
    except OSError:
        return _network(read(path, "road"))
    return _cached(Path(path), (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=16)
def _cached(path: Path, version: tuple[int, ...]) -> Network:
    return _network(read(path, "road"))


def read_clothoid(
    element: Element, start: Pose, curvature: float, end: float, length: float
) -> Curve:
    if not 0 < length <= MOST_LENGTH:
        element.refuse(f"needs a length above 0 and up to {MOST_LENGTH:g} m, not {length:g}")
    if length * max(abs(curvature), abs(end)) > MOST_TURN:
        element.refuse(f"is too tightly curved: length times curvature is over {MOST_TURN:g}")
    return Clothoid(start, length, curvature, end)


def _network(root: Element) -> Network:
    if root.tag != "OpenDRIVE":
        root.refuse("is not the root of an OpenDRIVE file")
    for element in root.walk():
        if element.tag == "include":
            element.refuse()
    roads: dict[str, Road] = {}
    elements, length = root.children("road"), 0.0
    for element in elements:
        if (length := length + abs(element.number("length"))) > MOST_LENGTH:
            element.refuse(f"makes the roads longer than {MOST_LENGTH / 1000:g} km in all")
        if (road := _road(element)).id in roads:
            element.refuse(f"has the id {road.id}, which another road has")
        roads[road.id] = road
    if not roads:
        root.refuse("has no <road>")
    for element in elements:
        _link(element, roads)
    for junction in root.children("junction"):
        _connect(junction, roads)
    for road in roads.values():
        for ways in road.exits.values():
            ways.sort(key=_turn)
    _check_level(elements, roads)
    return Network(roads.values())


def _road(element: Element) -> Road:
    if (length := element.number("length")) <= 0:
        element.refuse_value("length", "a number above 0")
    is_left_hand = element.choice("rule", ("RHT", "LHT"), "RHT") == "LHT"
    lanes = element.child("lanes")
    shift = _profile(lanes.children("laneOffset"), "s")
    parts = _in_order(lanes.children("laneSection"), "s")
    starts = [0.0, *(min(each.number("s"), length) for each in parts[1:]), length]
    sections = [
        _section(part, start, end, shift, is_left_hand)
        for part, (start, end) in zip(parts, pairwise(starts), strict=False)
        if end > start
    ]
    if not sections:
        lanes.refuse("needs <laneSection>")
    for before, after in pairwise(sections):  # files often give a link from one side only
        for here, direction, there in ((before, 1, after), (after, -1, before)):
            for number, lane in here.lanes.items():
                back = [n for n, each in there.lanes.items() if number in each.links[-direction]]
                lane.links[direction] = lane.links[direction] or back
    junction = element.text("junction", "-1")
    line = _reference_line(element.child("planView"), length)
    return Road(
        element.text("id"), line, sections, None if junction == "-1" else junction, is_left_hand
    )


def _reference_line(plan: Element, length: float) -> Chain:
    parts = [each for each in _in_order(plan.children("geometry"), "s") if each.number("length")]
    if not parts:
        plan.refuse("needs <geometry>")
    curves, starts = [_curve(each) for each in parts], [each.number("s") for each in parts]
    if abs(starts[0]) > _MOST_GAP:
        parts[0].refuse_value("s", "0, as the road's first,")
    for part, curve, start, end in zip(parts, curves, starts, [*starts[1:], length], strict=True):
        if abs(start + curve.length - end) > _MOST_GAP:
            part.refuse(f"ends at s = {start + curve.length:g}, and should end at {end:g}")
    for part, (before, after) in zip(parts[1:], pairwise(curves), strict=True):
        if (gap := dist(before.at(before.length)[:2], after.at(0)[:2])) > _MOST_GAP:
            part.refuse(f"starts {gap:.3g} m from the end of the one before")
    return Chain(starts, curves, length)


def _curve(geometry: Element) -> Curve:
    start = geometry.number("x"), geometry.number("y"), geometry.number("hdg")
    geometry.only(" ".join(geometry.attributes), " ".join((*_SHAPES, "userData", "dataQuality")))
    shape, length = geometry.child(*_SHAPES), geometry.number("length")
    if not 0 < length <= MOST_LENGTH:
        geometry.refuse_value("length", f"a number from 0 to {MOST_LENGTH:g}")
    if shape.tag == "poly3":
        return CubicCurve(start, length, (0.0, 1.0, 0.0, 0.0), _coefficients(shape), None)
    if shape.tag == "paramPoly3":
        is_unit = shape.choice("pRange", ("normalized", "arcLength"), "normalized") == "normalized"
        u, v = _coefficients(shape, "U"), _coefficients(shape, "V")
        curve = CubicCurve(start, length, u, v, 1.0 if is_unit else length)
        if not abs(curve.true_length - length) <= max(_MOST_GAP, 0.05 * length):
            shape.refuse(f"is {curve.true_length:g} m long, not {length:g} m. Check its pRange")
        return curve
    if shape.tag == "spiral":
        return read_clothoid(
            shape, start, shape.number("curvStart"), shape.number("curvEnd"), length
        )
    curvature = shape.number("curvature") if shape.tag == "arc" else 0.0
    return read_clothoid(shape, start, curvature, curvature, length)


def _section(part: Element, start: float, end: float, shift: Profile, is_left: bool) -> Section:
    if part.flag("singleSide", False):
        part.refuse("with singleSide is not supported. Give the lanes of both sides")
    lanes = {}
    for name, side in (("left", 1), ("right", -1)):
        found = [lane for each in part.children(name) for lane in each.children("lane")]
        for count, lane in enumerate(sorted(found, key=lambda x: side * x.integer("id")), 1):
            if lane.integer("id") != side * count:
                lane.refuse_value("id", f"{side * count}, since lanes count from the centre,")
            lanes[side * count] = _lane(lane, start, side if is_left else -side)
    if not lanes:
        part.refuse("has no lane to the left or the right")
    return Section(start, end, lanes, shift)


def _lane(lane: Element, start: float, traffic: int) -> RoadLane:
    if not (widths := lane.children("width")):
        for border in lane.children("border"):
            border.refuse("is not supported. Give the lane a <width>")
        lane.refuse("needs <width>")
    links = {
        direction: [each.integer("id") for x in lane.children("link") for each in x.children(name)]
        for name, direction in _ENDS.items()
    }
    if lane.choice("direction", ("standard", "reversed", "both"), "standard") == "reversed":
        traffic = -traffic
    return RoadLane(
        lane.text("type", "driving"), _profile(widths, "sOffset", start), links, traffic
    )


def _profile(pieces: list[Element], name: str, start: float = 0.0) -> Profile:
    return Profile([(start + x.number(name), _coefficients(x)) for x in _in_order(pieces, name)])


def _coefficients(element: Element, suffix: str = "") -> Coefficients:
    a, b, c, d = (element.number(name + suffix) for name in "abcd")
    return a, b, c, d


def _in_order(elements: list[Element], name: str) -> list[Element]:
    return sorted(elements, key=lambda each: each.number(name))


def _link(element: Element, roads: dict[str, Road]) -> None:
    road = roads[element.text("id")]
    for link in (each for parent in element.children("link") for each in parent.children(*_ENDS)):
        if link.has("elementS"):
            link.refuse("with elementS, into the middle of a road, is not supported")
        if link.choice("elementType", ("road", "junction"), "road") == "road":
            direction = _ENDS[link.tag]
            lanes = road.section_at(road.end(direction)).lanes
            pairs = [(n, other) for n, lane in lanes.items() for other in lane.links[direction]]
            _join(link, road, direction, _named(link, "elementId", roads), pairs)


def _connect(junction: Element, roads: dict[str, Road]) -> None:
    kind = junction.choice("type", ("default", "direct", "crossing"), "default")
    for connection in junction.children("connection"):
        road = _named(connection, "incomingRoad", roads)
        other = _named(connection, "linkedRoad" if kind == "direct" else "connectingRoad", roads)
        pairs = [(x.integer("from"), x.integer("to")) for x in connection.children("laneLink")]
        _join(connection, road, None, other, pairs)


def _named(element: Element, attribute: str, roads: dict[str, Road]) -> Road:
    if (name := element.text(attribute)) not in roads:
        element.refuse(f"names the road {name}, which is not in the file")
    return roads[name]


def _join(
    link: Element, road: Road, leaving: int | None, other: Road, pairs: list[tuple[int, int]]
) -> None:
    """Add the exits both ways. An end that the file does not name is the nearer one."""
    contact = _CONTACTS.get(link.choice("contactPoint", _CONTACTS, ""))
    leaving, entering = min(
        ((a, b) for a in (1, -1) for b in (1, -1) if leaving in (None, a) and contact in (None, b)),
        key=lambda x: dist(road.line.at(road.end(x[0]))[:2], other.line.at(other.end(-x[1]))[:2]),
    )
    here, there = road.section_at(road.end(leaving)), other.section_at(other.end(-entering))
    pairs = [(a, b) for a, b in pairs if a in here.lanes and b in there.lanes]
    for start, direction, goal, onward, lanes in (
        (road, leaving, other, entering, pairs),
        (other, -entering, road, -leaving, [(b, a) for a, b in pairs]),
    ):
        ways = start.exits[direction]
        way = next((each for each in ways if (each.road, each.direction) == (goal, onward)), None)
        if way is None:
            ways.append(way := Exit(goal, onward, {}))
        for old, new in lanes:
            way.lanes.setdefault(old, new)


def _turn(way: Exit) -> float:
    line = way.road.line
    return abs(wrapped(line.at(line.length)[2] - line.at(0)[2]))


def _check_level(elements: list[Element], roads: dict[str, Road]) -> None:
    """Motion is in a plane, so steep roads would be too short, and cars on a bridge would crash."""
    points, owners = [], []
    if not any(
        each.tag in ("elevation", "superelevation")
        for element in elements
        for each in element.walk()
    ):
        return
    for element, road in zip(elements, roads.values(), strict=True):
        stations = road.line.stations(2.0)
        heights = _gentle(element, "elevationProfile", "elevation", 1, stations)
        _gentle(element, "lateralProfile", "superelevation", 0, stations)
        points += [(*road.line.at(s)[:2], heights.at(s)[0]) for s in stations]
        owners += [element] * len(stations)
    if np.ptp((table := np.array(points))[:, 2]) > _HEADROOM:
        from scipy.spatial import KDTree

        pairs = KDTree(table[:, :2]).query_pairs(2.0, output_type="ndarray")
        for a, b in pairs[abs(table[pairs[:, 0], 2] - table[pairs[:, 1], 2]) > _HEADROOM].tolist():
            other = owners[b].text("id")
            owners[a].refuse(f"passes over or under road {other}. Only one level is supported")


def _gentle(road: Element, group: str, tag: str, derivative: int, stations: list[float]) -> Profile:
    pieces = [each for parent in road.children(group) for each in parent.children(tag)]
    profile = _profile(pieces, "s")
    if (slope := max(abs(profile.at(s)[derivative]) for s in stations)) > _MOST_SLOPE:
        pieces[0].refuse(f"reaches a slope of {slope:.0%}. Up to {_MOST_SLOPE:.0%} is supported")
    return profile
