"""Parameters, expressions, catalogs and refusals, and the command that plays a file."""

import csv
import math
from pathlib import Path

import pytest
from helpers import cli_json, write
from storyboards import (
    act,
    at,
    by_entity,
    by_value,
    car,
    declared,
    event,
    lane,
    nest,
    speed,
    state_of,
    tag,
    teleport,
    write_scenario,
)

from ast_sampling import InputError, play
from ast_simulators.openscenario.parameters import BrokenConstraint
from ast_simulators.openscenario.player import Scenario


def with_parameters(*declarations, **parts):
    return write_scenario(head=tag("ParameterDeclarations", *declarations), **parts)


def value_of(expression, kind="double"):
    known = declared("a", 6), declared("yes", "true", "boolean")
    file = with_parameters(*known, declared("x", f"${{{expression}}}", kind))
    return Scenario(file).values()["x"]


def line_of(text, file="case.xosc"):
    lines = Path(file).read_text().splitlines()
    return max(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("10 - 3 - 2 + 8 / 4 / 2", 6),
        ("-$a * -(1.5e1 - .5)", 87),
        ("-7 % 4", -3),
        ("pow(2, 3) + sqrt(16) + abs(-1) + max(1, 2) + min(1, 2) + sign(-3)", 15),
        ("round(2.6) * 100 + floor(-0.5) * 10 + ceil(0.1)", 291),
        ("round(2.5) * 100 + round(3.5) * 10 + round(-0.5)", 240),  # esmini's rint
        ("sin(pi / 2) + cos(0) + tan(0) + asin(0) + acos(1) + 4 * atan(1)", 2 + math.pi),
        ("$yes or $yes and not $yes", True),
        ("not $yes and false", False),
    ],
)
def test_expressions(expression, value):
    kind = "boolean" if isinstance(value, bool) else "double"
    assert value_of(expression, kind) == pytest.approx(value)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("__import__('os')", "is wrong at"),
        ("2 ** 3", "is wrong at"),
        ("1 +", "ends too early"),
        ("exp(1)", "no function exp"),
        ("a + 1", r"written \$a"),
        ("$b", "no parameter b"),
        ("$x", "before it is declared"),
        ("1 / ($a - 6)", "no finite value"),
        ("pow(9, 999)", "no finite value"),
        ("$yes + 1", "takes numbers"),
        ("not 1", "takes true or false"),
        pytest.param("-" * 1500 + "1", "nested too deeply", id="deep"),
        pytest.param("1+" * 1500 + "1", "at most 2000", id="long"),
    ],
)
def test_a_wrong_expression_is_refused_by_its_line(expression, words):
    with pytest.raises(InputError, match=words) as error:
        value_of(expression)
    assert f"case.xosc, line {line_of('${')}:" in str(error.value)


def test_given_values_reach_derived_parameters_and_keep_the_constraints():
    scenario = Scenario(
        with_parameters(
            declared("kph", 36, "double", {"greaterThan": 0, "lessOrEqual": "${$most * 2}"}),
            declared("most", 45),
            declared("lane", -1, "int", {"equalTo": -1}, {"equalTo": -2}),
            declared("v", "${$kph / 3.6}"),
            A=teleport(lane(10, "$lane")) + speed("$v"),
        )
    )
    first = scenario.start({"kph": "72", "lane": -2.0}).entities["A"]
    assert (first.speed, first.y, scenario.start().entities["A"].speed) == (20, -6, 10)
    assert [scenario.allows({"kph": each}) for each in (0, 90, 91)] == [False, True, False]
    with pytest.raises(BrokenConstraint, match=r"lane is 1, but .* equalTo -1, or equalTo -2"):
        scenario.start({"lane": 1})
    with pytest.raises(InputError, match="Did you mean kph"):
        scenario.start({"kmph": 1})
    for wrong in ({"lane": -1.5}, {"kph": "fast"}, {"kph": math.nan}, {"kph": None}):
        with pytest.raises(InputError, match="cannot give"):
            scenario.start(wrong)


def with_catalog(catalog="cars", entry="$model", parameter="long"):
    own = tag("ParameterDeclarations", declared("long", 4), declared("twice", "${2 * $long}"))
    entries = car(name="small"), car(own, name="lorry", length="$twice")
    write(Path("catalogs/any.xosc"), tag("OpenSCENARIO", tag("Catalog", *entries, name="cars")))
    given = tag("ParameterAssignment", parameterRef=parameter, value="${$long + 1}")
    body = tag(
        "CatalogReference", tag("ParameterAssignments", given), catalogName=catalog, entryName=entry
    )
    return with_parameters(declared("model", "lorry", "string"), declared("long", 5), body=body)


def test_a_catalogs_entry_takes_values_from_where_it_is_used():
    scenario = Scenario(with_catalog())
    assert [scenario.start({"long": each}).entities["A"].length for each in (5, 7)] == [12, 16]
    assert [each.name for each in scenario.files] == ["case.xosc", "any.xosc", "road.xodr"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"catalog": "vans"}, "the catalog vans, which is not in .*catalogs"),
        ({"entry": "bus"}, "the entry bus, but .*any.xosc has only: small, lorry"),
        ({"parameter": "wide"}, "any.xosc, line .* declares no parameter wide"),
    ],
)
def test_what_a_catalog_lacks_is_named(change, words):
    with pytest.raises(InputError, match=words):
        Scenario(with_catalog(**change))


def test_a_missing_scenario_is_named():
    with pytest.raises(InputError, match=r"cannot read the scenario .*none\.xosc"):
        play("none.xosc")


def test_a_missing_road_is_named():
    file = write_scenario()
    Path("road.xodr").unlink()
    with pytest.raises(
        InputError, match=r"<LogicFile> names the road .*road\.xodr, which is missing"
    ):
        Scenario(file)


def environment(*parts):
    return nest("GlobalAction EnvironmentAction", tag("Environment", *parts, name="e"))


UNSUPPORTED = {
    "<SpeedProfileAction": nest("PrivateAction LongitudinalAction", tag("SpeedProfileAction")),
    "<TrafficAction": tag("GlobalAction", tag("TrafficAction")),
    "<UserDefinedAction": tag("UserDefinedAction"),
    "<GeoPosition": teleport(tag("GeoPosition")),
    "<RoadCondition": environment(tag("RoadCondition", frictionScaleFactor=0.4)),
    "<VisibilityAction": tag("PrivateAction", tag("VisibilityAction", sensors=False, traffic=True)),
    "jerky": speed(1, "jerky"),
    "followingMode": speed(1).replace("dynamicsShape", 'followingMode="follow" dynamicsShape'),
    "surge": speed(1).replace("<AbsoluteTargetSpeed", '<AbsoluteTargetSpeed surge="1"'),
    "Nobody": teleport(tag("RelativeObjectPosition", entityRef="Nobody", dx=0, dy=0)),
    "$unknown": teleport(lane("$unknown")),
    "<TimeOfDayCondition": by_value("TimeOfDayCondition"),
    "<OffroadCondition": by_entity(tag("OffroadCondition", duration=1)),
    "vertical": by_entity(tag("SpeedCondition", value=1, rule="lessThan", direction="vertical")),
    "nothing": state_of("event", "nothing", "endTransition"),
}


@pytest.mark.parametrize("word", UNSUPPORTED)
def test_what_cannot_be_played_is_refused_before_it_is_due(word):
    part = UNSUPPORTED[word]
    late = event(speed(1), when=part) if part.startswith("<Condition") else event(part, when=at(99))
    with pytest.raises(InputError) as error:
        Scenario(write_scenario(act(late)))
    assert f"case.xosc, line {line_of(word)}: " in str(error.value)
    assert word in str(error.value)


def test_looks_are_passed_over():
    lights = nest("PrivateAction AppearanceAction", tag("LightStateAction"))
    file = write_scenario(act(event(lights, environment(tag("Weather")), speed(0))))
    assert play(file, seconds=1).poses["A"][-1].tolist() == [1, 11, -2, 0, 0]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('revMinor="3"', 'revMinor="4"', "version 1.4"),
        ("</Entities>", "", "line .*not well-formed"),
        ("<OpenSCENARIO>", '<!DOCTYPE a [<!ENTITY e "1">]><OpenSCENARIO>', "are not expanded"),
        ('name="B"', 'name="A"', "declares A a second time"),
        (teleport(lane(60)), "", "gives B no position"),
        ('s="60"', 's="6,0"', "needs a finite number for s"),
    ],
    ids=range(6),
)
def test_a_faulty_file(old, new, words):
    file = write_scenario()
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=words):
        play(file, seconds=1)


@pytest.mark.parametrize("is_late", [False, True])
def test_an_orientation_that_esmini_would_miss_is_warned_of(is_late, caplog):
    ends = (tag("Waypoint", tag("Position", lane(s)), routeStrategy="shortest") for s in (0, 90))
    parts = [tag("InRoutePosition", tag("FromLaneCoordinates", laneId=-1, pathS=5))]
    parts.insert(is_late, tag("Orientation", h=1, type="relative"))
    route = tag("RouteRef", tag("Route", *ends, name="r", closed=False))
    file = write_scenario(A=teleport(tag("RoutePosition", route, *parts)))
    assert Scenario(file).start().entities["A"].heading == (0 if is_late else 1)
    assert (f"line {line_of('<Orientation')}: <Orientation> has no" in caplog.text) == is_late


def test_the_command_writes_the_centres_at_every_step_until_the_scenario_ends(tmp_path):
    file = with_parameters(declared("v", 1), A=teleport(lane(10)) + speed("$v"), stop=[at(1)])
    options = "--time-step", 0.5, "--parameter", "v=4", "--out", "poses.csv"
    answer = cli_json("play", file, *options, cwd=tmp_path)
    assert (answer["seconds"], answer["has_ended"], answer["parameters"]) == (1, True, {"v": 4})
    header, *rows = csv.reader(Path("poses.csv").read_text().splitlines())
    assert header == ["time", "entity", "x", "y", "heading", "speed"]
    assert [(float(row[0]), row[1], float(row[2])) for row in rows] == [
        *[(0, "A", 11), (0, "B", 61), (0.5, "A", 13)],
        *[(0.5, "B", 63.5), (1, "A", 15), (1, "B", 66)],
    ]


def test_a_play_that_is_cut_short_says_so():
    played = play(write_scenario(stop=[at(5)]), seconds=0.3, time_step=0.1)
    assert played.poses["A"][:, 0].tolist() == [0, 0.1, 0.2, 0.3]
    assert not played.has_ended
    assert "had not ended" in str(played)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time_step": 0}, "time_step"),
        ({"time_step": 1e-9}, "steps"),
        ({"out": "road.xodr"}, "own"),
    ],
)
def test_wrong_options(options, words):
    with pytest.raises(InputError, match=words):
        play(write_scenario(), **options)
