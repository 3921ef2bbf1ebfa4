"""OpenSCENARIO's positions, routes and trajectories, against values worked out by hand."""

from math import cos, pi, remainder, sin, sqrt, tau
from pathlib import Path
from types import SimpleNamespace

import pytest
from road_files import bend, junction, write_roads
from scipy.special import fresnel

from ast_sampling import InputError
from ast_simulators.openscenario import positions, trajectories
from ast_simulators.openscenario.document import read
from ast_simulators.openscenario.roads import load_network


def parsed(xml):
    Path("part.xosc").write_text(xml)
    positions.check(element := read("part.xosc"))
    return element


def context(roads=None, ego=("0", -1, 25, 0.5), version=3):
    network = load_network(write_roads(roads or bend(50)))
    return SimpleNamespace(
        network=network,
        minor_version=version,
        place_of=lambda name, element: network.at_lane(*ego),
        route_of=lambda name: None,
    )


def position(kind, inner="", **attributes):
    written = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    return f"<Position><{kind}Position {written}>{inner}</{kind}Position></Position>"


def on_circle(radius, angle, turned=0):
    return radius * sin(angle), 50 - radius * cos(angle), angle + turned


def assert_pose(found, expected):
    assert found[:2] == pytest.approx(expected[:2], abs=1e-6)
    assert remainder(found[2] - expected[2], tau) == pytest.approx(0, abs=1e-6)


def polyline(*vertices, closed="false"):
    inner = "".join(f"<Vertex {time}>{where}</Vertex>" for time, where in vertices)
    return trajectory(f"<Polyline>{inner}</Polyline>", closed)


def trajectory(shape, closed="false"):
    return f'<Trajectory name="t" closed="{closed}"><Shape>{shape}</Shape></Trajectory>'


X, Y, _ = on_circle(51.5, 0.5)  # the ego
RELATIVE, ABSOLUTE = (f'<Orientation type="{kind}" h="1"/>' for kind in ("relative", "absolute"))
CORNER = [("", position("World", x=x, y=y)) for x, y in ((0, 0), (10, 0), (10, 10))]
ALONG = f"<TrajectoryRef>{polyline(*CORNER)}</TrajectoryRef>"
EGO = {"entityRef": "Ego"}


@pytest.mark.parametrize(
    ("xml", "pose"),
    [
        (position("World", x=3, y=4, h=2), (3, 4, 2)),
        (position("Road", roadId=0, s=50, t=3), on_circle(47, 1)),
        (position("Road", RELATIVE, roadId=0, s=50, t=3), on_circle(47, 1, 1)),
        (position("Lane", roadId=0, laneId=-2, s=50, offset=1), on_circle(55, 1)),
        (position("Lane", roadId=0, laneId=1, s=50, offset=1), on_circle(47, 1, pi)),
        (position("Lane", ABSOLUTE, roadId=0, laneId=-1, s=25), on_circle(52, 0.5, 0.5)),
        (position("RelativeWorld", RELATIVE, **EGO, dx=1, dy=2), (X + 1, Y + 2, 1.5)),
        (position("RelativeObject", **EGO, dx=0, dy=2), on_circle(49.5, 0.5)),
        (position("RelativeObject", **EGO, dx=2, dy=0), (X + 2 * cos(0.5), Y + 2 * sin(0.5), 0.5)),
        (position("RelativeRoad", **EGO, ds=25, dt=-1), on_circle(52.5, 1)),
        (position("RelativeLane", **EGO, dLane=-1, ds=-10, offset=1), on_circle(55, 0.3)),
        (position("RelativeLane", **EGO, dLane=1, ds=25), on_circle(48, 1)),
        (position("RelativeLane", **EGO, dLane=-1, dsLane=26), on_circle(56, 1)),
        (position("Trajectory", ALONG + RELATIVE, s=14, t=1), (9, 4, pi / 2 + 1)),
    ],
)
def test_each_kind_of_position(xml, pose):
    assert_pose(positions.resolve(parsed(xml), context()), pose)


@pytest.mark.parametrize(("version", "heading"), [(2, 0.25), (3, 1.25)])
def test_an_orientation_with_no_type_goes_by_the_version(version, heading):
    xml = position("Road", '<Orientation h="0.25"/>', roadId=0, s=50, t=0)
    assert positions.resolve(parsed(xml), context(version=version))[2] == pytest.approx(heading)


def on_route(within, goal="north", strategy="shortest"):
    ends = position("Lane", roadId="west", laneId=-1, s=90), position("Road", roadId=goal, s=0, t=0)
    points = "".join(f'<Waypoint routeStrategy="{strategy}">{each}</Waypoint>' for each in ends)
    route = f'<RouteRef><Route name="r" closed="false">{points}</Route></RouteRef>'
    return position("Route", f"{route}<InRoutePosition>{within}</InRoutePosition>")


@pytest.mark.parametrize(
    ("within", "pose"),
    [
        ('<FromRoadCoordinates pathS="20" t="1"/>', (100 + 9 * sin(1), 10 - 9 * cos(1), 1)),
        (f'<FromLaneCoordinates pathS="{15 + 5 * pi}" laneId="1"/>', (112, 15, pi / 2)),
        ('<FromCurrentEntity entityRef="Ego"/>', (95, -2, 0)),
    ],
)
def test_positions_along_a_route_that_turns(within, pose):
    scene = context(junction(), ("west", -1, 95))
    assert_pose(positions.resolve(parsed(on_route(within)), scene), pose)


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (position("Geo", latitude=0, longitude=0), "<GeoPosition> is not supported"),
        (position("Lane", roadId="west", laneId=-3, s=0), "has no lane -3 .* are -1, 1"),
        (position("Road", roadId=7, s=0, t=0), "no road 7"),
        (position("Road", roadId="west", s=101, t=0), "outside road west, which is 100 m long"),
        (position("RelativeLane", **EGO, dLane=0, ds=-200), "outside road west"),
        (position("RelativeLane", **EGO, dLane=0), "needs either ds or dsLane"),
        (position("Trajectory", ALONG, s=21), "outside the trajectory"),
        (on_route('<FromRoadCoordinates pathS="200" t="0"/>'), "outside the route"),
        (on_route("", strategy="random"), 'routeStrategy="random" is not supported'),
        (trajectory("<Nurbs/>"), "<Nurbs> is not supported"),
    ],
)
def test_a_position_that_cannot_be_is_refused(xml, message):
    with pytest.raises(InputError, match=f"part.xosc, line 1: .*{message}"):
        positions.resolve(parsed(xml), context(junction(), ("west", -1, 95)))


def test_a_timed_polyline_moves_waits_and_turns():
    rows = (1, 0, 3), (3, 10, 3), (5, 10, -3)
    vertices = [(f'time="{t}"', position("World", x=x, y=0, h=h)) for t, x, h in rows]
    path = trajectories.read(parsed(polyline(*vertices)), context())
    assert [path.s_at(time) for time in (0, 2, 4, 9)] == [0, 5, 10, 10]
    assert [path.speed_at(time) for time in (2, 4)] == [5, 0]
    assert_pose(path.pose_at(4), (10, 0, pi))
    assert (path.at(5)[2], path.facing(5)) == (0, 3)
    with pytest.raises(InputError, match="goes back in time, from 5 s to 3 s"):
        trajectories.read(parsed(polyline(*reversed(vertices))), context())


def test_an_open_polyline_runs_on_and_a_closed_one_comes_round():
    path = trajectories.read(parsed(polyline(*CORNER)), context())
    assert_pose(path.at(25), (10, 15, pi / 2))
    assert [path.s_of(*point) for point in ((4, -3), (12, 7), (13, -1))] == [4, 17, 10]
    ring = trajectories.read(parsed(polyline(*CORNER, closed="true")), context())
    assert_pose(ring.at(23 + sqrt(200)), (3, 0, 0))


def test_clothoids_and_their_splines():
    start = position("World", x=1, y=2)
    shape = f'<Clothoid curvature="0" curvaturePrime="{pi / 100}" length="10">{start}</Clothoid>'
    y, x = fresnel(1)
    end = trajectories.read(parsed(trajectory(shape)), context()).at(10)
    assert_pose(end, (1 + 10 * x, 2 + 10 * y, pi / 2))
    segment = '<ClothoidSplineSegment curvatureStart="{0}" curvatureEnd="{0}" length="{1}" {2}/>'
    shape = segment.format(0, 10, 'timeStart="0"') + segment.format(
        0.1, 5 * pi, f'hOffset="{pi / 2}" timeStart="1"'
    )
    scene = context()
    element = parsed(trajectory(f'<ClothoidSpline timeEnd="3">{shape}</ClothoidSpline>'))
    path = trajectories.read(element, scene, scene.network.locate(1, 2, 0))
    assert_pose(path.pose_at(3), (1, 12, pi))
    assert path.s_of(1 + 12 * cos(1), 2 + 12 * sin(1)) == pytest.approx(20)
