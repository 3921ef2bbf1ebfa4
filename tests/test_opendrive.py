"""OpenDRIVE roads, against closed forms and SciPy's integrals."""

from math import asinh, atan, cos, hypot, pi, sin, sqrt
from pathlib import Path

import numpy as np
import pytest
from road_files import TWO_WAY, bend, geometry, junction, lane, road, section, straight, write_roads
from scipy.special import fresnel

from ast_sampling import InputError
from ast_simulators.openscenario import routes
from ast_simulators.openscenario.roads import Network, OffRoad, load_network


def network(roads):
    return load_network(write_roads(roads))


def near(*values, within=1e-6):
    return pytest.approx(values, abs=within)


def parabola_length(x, c):
    return x * hypot(1, 2 * c * x) / 2 + asinh(2 * c * x) / (4 * c)


@pytest.mark.parametrize("s", [0, 13.7, 61, 100])
def test_a_spiral_is_fresnels(s):
    roads = network(road(geometry('<spiral curvStart="0" curvEnd="0.1"/>', 100), 100))
    scale = sqrt(pi / 0.001)
    y, x = scale * np.array(fresnel(s / scale))
    place = roads.at_road("0", s, 0)
    assert place[:2] == near(x, y)
    assert cos(place.heading - 0.0005 * s**2) == pytest.approx(1)


@pytest.mark.parametrize("kind", ["poly3", "normalized", "arcLength"])
def test_cubics_are_measured_by_their_length(kind):
    length = parabola_length(40, 0.02)
    unit = 40 if kind == "normalized" else 40 / length
    shape = (
        '<poly3 a="0" b="0" c="0.02" d="0"/>'
        if kind == "poly3"
        else f'<paramPoly3 aU="0" bU="{unit}" cU="0" dU="0" aV="0" bV="0" cV="{0.02 * unit**2}" '
        f'dV="0" pRange="{kind}"/>'
    )
    roads = network(road(geometry(shape, length, x=5, y=7, hdg=pi / 2), length))
    for u in (10, 25, 40):
        place = roads.at_lane("0", 0, parabola_length(u, 0.02))
        assert place[:3] == near(5 - 0.02 * u**2, 7 + u, pi / 2 + atan(0.04 * u), within=1e-3)
        assert roads.curvature(place) == pytest.approx(0.04 / hypot(1, 0.04 * u) ** 3, rel=1e-3)


def test_on_a_bend_each_lane_has_its_own_radius():
    roads = network(bend(50))
    start = roads.at_lane("0", -2, 0)
    place = roads.advance(start, 56)
    assert (*place[:3], place.s) == near(56 * sin(1), 50 - 56 * cos(1), 1, 50)
    assert roads.curvature(place) == pytest.approx(1 / 56)
    assert roads.advance(start, 56, along_reference=True).s == pytest.approx(56)
    assert roads.advance(place, -56)[:3] == near(*start[:3])
    oncoming = roads.at_lane("0", 1, 50)
    assert roads.curvature(oncoming) == pytest.approx(-1 / 48)
    assert roads.separation(start, oncoming) == near(50, 8)
    assert roads.separation(start, oncoming, along_lane=True) == near(56, 8)
    assert roads.separation(oncoming, start, along_lane=True) == near(48, 8)


def test_a_step_from_a_line_onto_an_arc_keeps_its_length():
    plan = geometry("<line/>", 10) + geometry('<arc curvature="0.1"/>', 10, s=10, x=10)
    roads = network(road(plan, 20))
    place = roads.advance(roads.at_lane("0", -2, 9.7), 0.3 + 1.6)
    assert (place.s, roads.advance(place, -1.9).s) == near(11, 9.7)


@pytest.mark.parametrize("is_guided", [True, False])
def test_a_point_is_found_on_its_road(is_guided):
    roads = network(bend(50))
    guide = roads.at_lane("0", -1, 35) if is_guided else None
    place = roads.locate(55 * sin(0.8), 50 - 55 * cos(0.8), 0.9 - pi, guide)
    assert (place.s, place.t, place.lane, place.offset, place.direction) == near(40, -5, -2, 1, -1)


@pytest.mark.parametrize(("rule", "heading"), [("RHT", 0), ("LHT", pi)])
def test_traffic_keeps_to_its_side(rule, heading):
    roads = network(straight(attributes=f'rule="{rule}"'))
    place = roads.advance(roads.at_lane("0", -1, 50), 10)
    assert (place.x, place.y, abs(place.heading)) == near(50 + 10 * cos(heading), -2, heading)


def test_offsets_and_widths_move_a_lanes_centre():
    shift = '<laneOffset s="20" a="0" b="0.1" c="0" d="0"/>'
    roads = network(straight(lanes=shift + section("", lane(-1, 3, c=0.001) + lane(-2))))
    assert roads.at_lane("0", -1, 10).y == pytest.approx(-1.55)
    place = roads.at_lane("0", -2, 30)
    assert place[:3] == near(30, 1 - 3.9 - 2, atan(0.1 - 0.06))
    assert roads.curvature(place) == pytest.approx(-0.002 / hypot(1, 0.04) ** 3)
    length = parabola_length(20, 0.001)  # its slope is 0 at s = 50
    assert roads.advance(place, length).s == pytest.approx(50, abs=1e-4)
    goal = roads.at_lane("0", -2, 50)
    assert roads.separation(place, goal, along_lane=True) == near(length, 0, within=1e-4)


def test_a_lane_is_followed_where_it_is_renumbered_or_ends():
    lanes = section("", lane(-1, after=-2) + lane(-2))
    lanes += section("", lane(-1, 0, b=0.1) + lane(-2), s=50)
    roads = network(straight(lanes=lanes))
    place = roads.advance(roads.at_lane("0", -1, 40), 30, along_reference=True)
    assert (place.lane, place.y) == near(-2, -4)
    assert roads.advance(place, -30, along_reference=True)[:2] == near(40, -2)
    assert roads.advance(roads.at_lane("0", -2, 40), 10.001)[:2] == near(50, -6, within=0.01)


def test_a_junction_is_crossed_straight_or_by_the_route():
    roads = network(junction())
    start, goal = roads.at_lane("west", -1, 90, 0.5), roads.at_lane("north", 1, 80)
    assert roads.advance(start, 50)[:3] == near(140, -1.5, 0)
    route = routes.between(roads, start, goal)
    assert route.length == pytest.approx(30 + 5 * pi)
    assert route.distance_of(goal) == pytest.approx(route.length)
    place = roads.advance(start, 30 + 11.5 * pi / 2, route=route)
    assert (*place[:3], place.lane, place.offset) == near(111.5, 30, pi / 2, 1, -0.5)
    assert roads.advance(place, -30 - 11.5 * pi / 2)[:3] == near(*start[:3])
    assert roads.separation(start, goal) == near(30 + 5 * pi, -0.5)
    assert roads.separation(goal, start, along_lane=True) == near(-30 - 6 * pi, 0.5)


def test_a_driver_who_turns_is_followed_onto_the_road_that_turns():
    roads = network(junction())
    place = roads.at_lane("west", -1, 99)
    for angle in np.linspace(0, 1.5, 30):
        place = roads.locate(100 + 12 * sin(angle), 10 - 12 * cos(angle), angle, place)
    assert (place.road.id, place.lane, place.s) == ("turn", -1, pytest.approx(15))


def test_a_ring_has_no_end_and_other_roads_do():
    link = '<link><successor elementType="road" elementId="0" contactPoint="start"/></link>'
    lanes = section("", lane(-1, after=-1))
    ring = network(bend(50, 100 * pi, more=link, lanes=lanes))
    start = ring.at_lane("0", -1, 310)
    assert ring.advance(start, 104 * pi)[:2] == near(*start[:2])
    assert ring.separation(start, ring.at_lane("0", -1, 5)) == near(100 * pi - 305, 0)
    roads = network(straight())
    beyond = roads.advance(roads.at_lane("0", -1, 95), 10)
    assert beyond.is_past_end
    assert beyond[:2] == near(105, -2)


def test_with_no_roads_a_place_goes_straight_on():
    place = Network().advance(Network().locate(1, 2, pi / 2), 10, offset=1)
    assert place[:3] == near(0, 12, pi / 2)
    with pytest.raises(OffRoad, match="names no road network"):
        Network().at_lane("0", -1, 0)


def test_the_lanes_that_are_drawn_lie_on_the_road():
    lanes = section(lane(1, kind="sidewalk"), lane(-1, 3) + lane(-2, 0, b=0.04))
    through, *widening = network(bend(50, lanes=lanes)).lanes_to_draw()
    points = np.array(through.points)
    chords = (points[1:] + points[:-1]) / 2
    assert np.hypot(*(np.vstack([points, chords]) - [0, 50]).T) == pytest.approx(51.5, abs=0.05)
    assert tuple(points[-1]) == near(51.5 * sin(2), 50 - 51.5 * cos(2), within=1e-3)
    assert [each.width for each in widening] == pytest.approx(np.arange(1, 17) / 4, abs=0.1)
    assert [len(each.points) for each in network(straight(5000)).lanes_to_draw()] == [2, 2, 2]


def height(a=0, b=0):
    return f'<elevationProfile><elevation s="0" a="{a}" b="{b}" c="0" d="0"/></elevationProfile>'


BRIDGE = road(geometry("<line/>", 100, x=50, y=-50, hdg=pi / 2), 100, name=1, more=height(6))
MIDWAY = '<link><successor elementType="road" elementId="0" elementS="5"/></link>'


@pytest.mark.parametrize(
    ("roads", "message"),
    [
        (straight(lanes=TWO_WAY.replace("width", "border")), "line 5: <border> is not supported"),
        (straight(lanes=TWO_WAY.replace('s="0"', 's="0" singleSide="true"')), "singleSide"),
        (straight(lanes=section("", lane(-2))), "<lane> needs -1"),
        (straight(more=MIDWAY), "line 3: <successor> with elementS"),
        (straight(more=MIDWAY.replace('"0" elementS="5"', '"9"')), "names the road 9"),
        (straight(more=height(b=0.3)), "line 3: <elevation> reaches a slope of 30%"),
        (straight() + BRIDGE, "passes over or under road"),
        (straight() * 2, "which another road has"),
        (straight(1e12), "longer than 1000 km"),
        (straight() + '<include file="more.xodr"/>', "<include> is not supported"),
        (straight() + '<junction id="1" type="virtual"/>', 'type="virtual" is not supported'),
        (road(geometry("<nurbs/>", 100), 100), "line 4: <nurbs> is not supported"),
        (road(geometry("<line/>", 60), 100), "ends at s = 60, and should end at 100"),
        (road(geometry("<line/>", 60) + geometry("<line/>", 40, s=60), 100), "starts 60 m from"),
        (road(geometry('<spiral curvStart="0" curvEnd="1e9"/>', 100), 100), "too tightly curved"),
    ],
)
def test_what_would_mislead_is_refused_with_its_place(roads, message):
    with pytest.raises(InputError, match=message) as refusal:
        network(roads)
    assert "road.xodr, line" in str(refusal.value)


def test_a_gentle_hill_is_flat_and_a_changed_file_is_read_again():
    roads = network(straight(more=height(b=0.05)))
    assert roads is load_network(Path("road.xodr").absolute())
    assert roads.at_lane("0", -1, 100)[:2] == near(100, -2)
    assert network(straight(200)).roads["0"].length == 200
