"""What a scenario asks for is done, or the user is told: none of it passes in silence."""

import math
import sys
from pathlib import Path

import pytest
import storyboards as parts
from ego_scenes import ACTIVATE, car, coast, event, play, put, speed, two_cars, walker, write_scene

from ast_sampling import InputError, campaign, open_campaign
from ast_simulators import OpenScenario
from ast_simulators.openscenario import actions
from ast_simulators.openscenario.actions.base import PrivateAction
from ast_simulators.openscenario.player import Scenario

tag, nest = parts.tag, parts.nest


def placed(name, x, y, heading, pace):
    position = parts.teleport(tag("WorldPosition", x=x, y=y, h=heading))
    return tag("Private", position, speed(pace), entityRef=name)


def first_view(file, **options):
    seen = []
    play(OpenScenario(file, lambda view: seen.append(view) or 0.0, **options), 1)
    return seen[0]


@pytest.mark.parametrize("heading", [1.5707963, 1.5708, 0.3, -2.0])
@pytest.mark.parametrize("curvature", [0, 0.01])
def test_an_entity_that_faces_across_its_lane_goes_that_way(tmp_path, caplog, heading, curvature):
    places = placed("P", 1, -6, heading, 10)
    player = Scenario(write_scene(tmp_path, walker("P"), places, curvature=curvature)).start()
    entity = parts.until(player, 3, "P")
    expected = 1 + 30 * math.cos(heading), -6 + 30 * math.sin(heading), heading
    assert (entity.x, entity.y, entity.heading) == pytest.approx(expected)
    assert "line 3: the lane has no effect on P" in caplog.text


def test_an_ego_that_coasts_hits_a_pedestrian_who_crosses(tmp_path):
    places = put("Ego", 10, 10) + placed("P", 40, -9.3, math.pi / 2, 1.5)
    file = write_scene(tmp_path, car("Ego") + walker("P"), places)
    assert play(OpenScenario(file, coast))[0] in (53, 54)  # 26.8 m at 10 m/s


def test_the_view_has_the_motion_of_one_that_is_askew_and_follows_its_lane(tmp_path):
    places = put("Ego", 10, 10) + put("Other", 50, 8, heading=0.1)
    (other,) = first_view(write_scene(tmp_path, car("Ego") + car("Other"), places)).objects
    assert (other.speed_along, other.speed_across) == pytest.approx((8, 0))


KEEP = {"entityRef": "Other", "distance": 10, "freespace": True, "continuous": True}
GOALS = [tag(each, parts.lane(200)) for each in ("TargetPositionMaster", "TargetPosition")]
DROPPED = {
    "LongitudinalDistanceAction": nest(
        "PrivateAction LongitudinalAction", tag("LongitudinalDistanceAction", **KEEP)
    ),
    "SynchronizeAction": nest(
        "PrivateAction", tag("SynchronizeAction", *GOALS, masterEntityRef="Other")
    ),
    "ActivateControllerAction": ACTIVATE.replace("true", "false"),
    "LaterAction": nest("PrivateAction", tag("LaterAction")),
}


@pytest.mark.parametrize("kind", DROPPED)
def test_an_action_that_a_driven_ego_drops_is_said(tmp_path, caplog, monkeypatch, kind):
    monkeypatch.setitem(actions._PRIVATE, "LaterAction", PrivateAction)
    file = two_cars(tmp_path, 90, stories=event("Ego", 50, DROPPED[kind]), stop=1)
    OpenScenario(file)
    line = file.read_text().rpartition(f"<{kind}")[0].count("\n") + 1
    assert f"scene.xosc, line {line}: <{kind}> has no effect on Ego" in caplog.text


def test_a_teleport_of_the_driven_ego_is_refused(tmp_path):
    file = two_cars(tmp_path, 90, stories=event("Ego", 50, parts.teleport(parts.lane(100))), stop=1)
    line = file.read_text().rpartition("<TeleportAction")[0].count("\n") + 1
    with pytest.raises(InputError, match=f"line {line}: .*cannot move Ego"):
        OpenScenario(file)


def test_actions_that_take_effect_get_no_warning(tmp_path, caplog):
    stories = event("Ego", 1, speed(5)) + event("Ego", 0, ACTIVATE)
    stories += event("Other", 1, parts.teleport(parts.lane(100)))
    OpenScenario(two_cars(tmp_path, 90, stories=stories, stop=2))
    assert not caplog.text


def test_an_entity_that_nothing_places_is_said(tmp_path, caplog):
    file = write_scene(tmp_path, car("Ego") + car("Lost"), put("Ego", 10, 10, offset=0.5), stop=1)
    _, trace = play(OpenScenario(file, coast))
    assert "line 7: Lost has no effect since nothing gives it a position" in caplog.text
    assert trace["distance"][0] == pytest.approx(1.75 - 0.5, abs=0.01)


@pytest.mark.parametrize(("time", "is_said"), [(0.5, False), (50, True)])
def test_an_entity_that_is_added_too_late_is_said(tmp_path, caplog, time, is_said):
    add = tag("EntityAction", nest("AddEntityAction Position", parts.lane(90)), entityRef="Late")
    story = event("Ego", time, tag("GlobalAction", add))
    OpenScenario(write_scene(tmp_path, car("Ego") + car("Late"), put("Ego", 10, 10), story, 1))
    assert ("Late has no effect" in caplog.text) == is_said


@pytest.mark.parametrize(("time", "step"), [(1.005, 1.02), (1, 1), (0, 0)])
def test_a_time_between_two_steps_is_equal_to_the_later(time, step):
    assert parts.end_of(stop=[parts.at(time, "equalTo")]) == pytest.approx(step)
    if time:
        falls = parts.at(time, "notEqualTo", edge="falling")
        assert parts.end_of(stop=[falls]) == pytest.approx(step)


def test_equality_that_a_step_may_skip_is_said(caplog):
    parts.start(stop=[parts.by_entity(tag("SpeedCondition", value=7.01, rule="equalTo"))])
    assert "<SpeedCondition> with equalTo has no effect unless" in caplog.text


@pytest.mark.parametrize(("stop", "is_ruled_out"), [(2, False), (10, True)])
def test_an_ego_past_the_end_of_the_road_does_not_pass(tmp_path, stop, is_ruled_out):
    file = write_scene(tmp_path, car("Ego"), put("Ego", 559.5, 20), stop=stop)
    index, trace = play(OpenScenario(file, coast))
    assert (index, trace["ruled_out"][-1]) == (-1, is_ruled_out)
    assert len(trace["speed"]) == 40 + is_ruled_out  # it is at 600 m after 2.025 s


@pytest.mark.parametrize(
    ("y", "reach", "wall", "seen"),
    [(-1, 150, "", True), (5, 150, "", False), (-1, 9, "", False), (-1, 150, "Wall", False)],
)
def test_a_long_vehicle_across_a_narrow_view(tmp_path, y, reach, wall, seen):
    truck = car("Truck").replace('length="4"', 'length="18"').replace('x="1"', 'x="0"')
    places = put("Ego", 10, 10) + placed("Truck", 33, y, 0.8, 0) + (wall and put(wall, 16, 0))
    file = write_scene(tmp_path, car("Ego") + truck + (wall and car(wall)), places, stop=1)
    view = first_view(file, sensor={"field_of_view_degrees": 10, "range": reach})
    assert ("Truck" in [each.name for each in view.objects]) == seen


PROGRAM = """
import json, sys
from parts.gain import BRAKING
for line in sys.stdin:
    asked = json.loads(line)
    answer = {"id": asked["id"]}
    if "objects" in asked:
        answer["acceleration"] = -BRAKING if asked["lead"] and asked["lead"]["gap"] < 20 else 0
    print(json.dumps(answer), flush=True)
"""


def test_a_program_is_given_the_lead_and_is_identified_with_its_sources(tmp_path):
    Path("parts").mkdir()
    Path("parts/__init__.py").touch()
    Path("parts/gain.py").write_text("BRAKING = 8")
    Path("drive.py").write_text(PROGRAM)
    simulator = OpenScenario(two_cars(tmp_path, 21, own=10), [sys.executable, "-S", "drive.py"])
    assert play(simulator, 50)[1]["speed"][-1] == 0
    simulator.close()

    def is_noticed(name):
        before = str(simulator.get_parameters()["controller"]["command"][-1])
        Path(name).write_text("# edited")
        return str(simulator.get_parameters()["controller"]["command"][-1]) != before

    assert [is_noticed(each) for each in ("parts/gain.py", "new.sh", "log.csv")] == [1, 1, 0]


@pytest.mark.slow
def test_a_campaign_notices_a_programs_helper_and_says_what_it_reused(tmp_path):
    file, gain = two_cars(tmp_path, 15, own=10, stop=2), Path("parts/gain.py")
    gain.parent.mkdir()
    Path("parts/__init__.py").touch()
    Path("drive.py").write_text(PROGRAM)
    plan = {"problems": [str(file)], "workers": 0, "exact_grid": True}

    def run(braking):
        gain.write_text(f"BRAKING = {braking}")
        result = campaign(plan, controller=f"'{sys.executable}' -B -S drive.py", out="out")
        assert result.jobs[0].verdict != "error", result
        assert ("Reused 1 of 1 job" in str(result)) == bool(result.reused)
        assert open_campaign("out").to_dict().get("reused", 0) == result.reused
        return result.jobs[0].verdict, result.reused

    assert [run(8), run(8), run(0)] == [("passed", 0), ("passed", 1), ("failed", 0)]
