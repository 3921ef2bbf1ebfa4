"""A controller in a scenario's loop: what it sees, how the ego moves, and how it is judged."""

import math
import sys

import numpy as np
import pytest
from ego_scenes import (
    ACTIVATE,
    car,
    coast,
    crossing,
    event,
    lane_change,
    play,
    put,
    speed,
    two_cars,
    walker,
    write_scene,
)

from ast_sampling import (
    Categorical,
    Gaussian,
    InputError,
    Markov,
    SimulatorError,
    Uniform,
    check,
    search,
)
from ast_simulators import OpenScenario
from ast_simulators.geometry import Box, gap_at_rest, least_gap
from ast_simulators.openscenario import AVOIDABLE, CruiseControl

G = 9.80665
AT_ONCE = {"latency": 0}
GAP = """<ParameterDeclaration name="s" parameterType="double" value="120"><ConstraintGroup>
<ValueConstraint rule="greaterThan" value="55"/></ConstraintGroup></ParameterDeclaration>"""


def views(file, steps=1, channels=None, **options):
    seen = []
    simulator = OpenScenario(file, lambda view: seen.append(view) or 0.0, **options)
    play(simulator, steps, **channels or {})
    return seen


def names_seen(file, **sensor):
    return [each.name for each in views(file, sensor=sensor)[0].objects]


def test_the_quick_gap_agrees_with_the_swept_one():
    rng, gaps = np.random.default_rng(0), []
    for _ in range(300):
        one, other = (Box(*rng.uniform(-4, 4, 3), *rng.uniform(0.2, 6, 2)) for _ in range(2))
        gaps.append(least_gap((one, one), (other, other)))
        assert gap_at_rest(one, other) == pytest.approx(max(gaps[-1], 0), abs=1e-9)
    assert min(gaps) < 0 < max(gaps)


def test_gap_time_to_collision_and_impact_speed(tmp_path):
    index, trace = play(OpenScenario(two_cars(tmp_path, 30.2, pace=5), coast))
    assert index == 60  # 30.2 m at 10 m/s takes 3.02 s
    assert trace["gap"][19] == pytest.approx(20.2)
    assert trace["time_to_collision"][19] == pytest.approx(2.02)
    assert trace["impact_speed"].tolist() == pytest.approx([0] * 60 + [10])
    assert (trace["distance"][:-1] > 0).all()
    assert trace["distance"][-1] < 0
    assert trace["ego_x"][19] == pytest.approx(50 + 1 + 15)


def test_contact_between_two_steps_is_found(tmp_path):
    # The ego covers 53 to 49 m, and after one step 73 to 69 m. The child stands at 60 m.
    places = put("Ego", 50, 40) + put("Child", 60, 0)
    file = write_scene(tmp_path, car("Ego") + walker("Child"), places)
    assert play(OpenScenario(file, coast, time_step=0.5))[0] == 0


def test_the_view_of_a_car_in_the_next_lane(tmp_path):
    view = views(two_cars(tmp_path, 20, pace=5, lane=-1))[0]
    (other,) = view.objects
    assert (view.speed, view.set_speed, view.wheelbase, view.lead) == (15, 15, 2.5, None)
    assert view.lane == pytest.approx((0, 0, 0, 0, 3.5))
    assert other[:2] == ("Other", "car")
    assert other[2:] == pytest.approx((22, 3.5, 0, 5, 4, 2, 20, 3.5, 2, 5, 0))


def test_range_and_field_of_view(tmp_path):
    file = two_cars(
        tmp_path, 20, lane=-1
    )  # its nearest corner is at 20.16 m, its least bearing 5.9°
    assert names_seen(file, range=20.3) == names_seen(file, field_of_view_degrees=12.5) == ["Other"]
    assert names_seen(file, range=20.0) == names_seen(file, field_of_view_degrees=11.5) == []


@pytest.mark.parametrize(
    ("height", "occlusion", "is_seen"), [(1.5, True, False), (0.4, True, True), (1.5, False, True)]
)
def test_a_car_hides_a_child_unless_it_is_low(tmp_path, height, occlusion, is_seen):
    entities = car("Ego") + walker("Child") + car("Van", height)
    file = write_scene(
        tmp_path, entities, put("Ego", 50, 5) + put("Child", 90, 0) + put("Van", 80, 0)
    )
    assert names_seen(file, occlusion=occlusion) == ["Van", "Child"][: 1 + is_seen]


def test_errors_delay_and_dropouts_reach_the_controller(tmp_path):
    file = two_cars(tmp_path, 100, pace=5)
    errors = {"sensor_lane": 0.1, "sensor_y": 0.4, "sensor_x": 2, "sensor_speed": -1}
    view = views(file, 21, errors | {"sensor_delay": 0.3})[-1]
    # At 1 s it is shown the scan of 0.6 s, since the sensor's own latency is 0.1 s.
    assert view.objects[0].gap == pytest.approx(100 - 6 + 2, abs=0.01)
    assert view.objects[0].speed_along == pytest.approx(4)
    first = views(file, 1, errors)[0]
    assert (first.lane.offset, first.objects[0].offset) == pytest.approx((0.1, 0.4))
    seen = views(file, 4, {"sensor_dropout": [0, 1, 0.5, 0.1]}, sensor=AT_ONCE)
    assert [len(view.objects) for view in seen] == [1, 0, 0, 1]


def test_others_follow_their_channels_without_jumping_and_the_parked_stay(tmp_path):
    pushes = {"Other_lateral": 0.5, "Other_speed": -2}
    _, trace = play(OpenScenario(two_cars(tmp_path, 80, pace=15), coast), 40, **pushes)
    assert trace["Other_speed"][[0, -1]] == pytest.approx([14.8, 13])
    assert trace["Other_y"][[0, -1]] == pytest.approx([-5.25 + 0.075, -4.75])
    _, trace = play(OpenScenario(two_cars(tmp_path, 80), coast), 40, **pushes)
    assert np.ptp(trace["Other_x"]) == np.ptp(trace["Other_y"]) == 0


@pytest.mark.parametrize("time_step", [0.01, 0.1])
def test_braking_lags_saturates_and_never_reverses(tmp_path, time_step):
    file = two_cars(tmp_path, 80, own=16)
    _, trace = play(OpenScenario(file, lambda view: -50, time_step=time_step))
    # At the file's limit of 8 m/s², with a lag of 0.2 s.
    assert trace["ego_x"][-1] - 51 == pytest.approx(16 + 16 * 0.2 - 8 * 0.2**2 / 2, abs=0.03)
    assert trace["speed"][-1] == 0


def test_steering_gives_a_bicycles_circle_and_the_road_ends(tmp_path):
    file = two_cars(tmp_path, 80, own=5)
    index, trace = play(OpenScenario(file, lambda view: {"acceleration": 0, "steering": -0.1}))
    turning = np.diff(trace["ego_heading"])[-1] / 0.05
    assert turning == pytest.approx(-5 * math.tan(0.1) / 2.5, rel=1e-3)
    assert index >= 0
    assert trace["off_road"][-1] == 1
    assert trace["distance"][-1] == 0
    assert -5.25 - 0.3 < trace["lane_offset"][-1] < -5.25


def test_friction_limits_cornering(tmp_path):
    simulator = OpenScenario(
        two_cars(tmp_path, 80, own=30), lambda view: (0, 0.4), vehicle={"friction": 0.5}
    )
    _, trace = play(simulator, 15)
    assert 30 * np.diff(trace["ego_heading"])[-1] / 0.05 == pytest.approx(0.5 * G)


def test_the_default_keeps_a_curved_lane_and_stops_behind_a_car(tmp_path):
    index, trace = play(OpenScenario(two_cars(tmp_path, 90, curvature=0.01, stop=20)))
    assert index == -1
    assert not trace["ruled_out"].any()
    assert np.abs(trace["lane_offset"]).max() < 0.05
    assert 2 < trace["gap"][-1] < 5
    assert trace["speed"][-1] < 0.2


def test_the_default_passes_a_car_in_the_next_lane_of_a_curve(tmp_path):
    _, trace = play(OpenScenario(two_cars(tmp_path, 60, lane=-3, curvature=0.01)))
    assert trace["speed"].min() == pytest.approx(15)
    assert trace["time_to_collision"].min() == 100


def test_an_ego_that_starts_from_rest_or_reverses(tmp_path):
    file = write_scene(tmp_path, car("Ego"), put("Ego", 50, 6, rate=2))
    assert play(OpenScenario(file))[1]["speed"][-1] == pytest.approx(6, abs=0.01)
    file = write_scene(
        tmp_path, car("Ego") + walker("Child"), put("Ego", 50, -2) + put("Child", 38, 0)
    )
    assert play(OpenScenario(file, coast))[1]["impact_speed"][-1] == pytest.approx(2)
    index, trace = play(OpenScenario(file))
    assert index == -1
    assert 40 < trace["ego_x"][-1] < 47


def test_the_controller_waits_until_the_scenario_activates_it(tmp_path):
    file = two_cars(tmp_path, 200, stories=event("Ego", 2, ACTIVATE))
    assert views(file, 60)[0].time == pytest.approx(2, abs=0.051)


def ruled_out(file, controller=coast, steps=None, **options):
    index, trace = play(OpenScenario(file, controller, **options), steps)
    assert not (index >= 0 and trace["ruled_out"][-1])
    return trace["ruled_out"][-1]


def test_what_is_neither_a_failure_nor_a_pass(tmp_path):
    assert not ruled_out(two_cars(tmp_path, 30, pace=15))
    assert ruled_out(two_cars(tmp_path, -1, pace=15))  # contact at the start
    assert ruled_out(two_cars(tmp_path, 10, stories=event("Ego", 2, ACTIVATE)))  # not yet driving
    assert ruled_out(two_cars(tmp_path, 30, own=0))  # never moves
    assert ruled_out(two_cars(tmp_path, 90), steps=60)  # the horizon comes 3 s before the crash
    assert ruled_out(two_cars(tmp_path, 140), steps=60)  # and 6.3 s before it
    late = event("Other", 6, lane_change(-2, 2))
    assert ruled_out(two_cars(tmp_path, 30, pace=15, lane=-1, stories=late), steps=60)
    assert not ruled_out(two_cars(tmp_path, 30, pace=15, lane=-1, stories=late), steps=180)
    assert ruled_out(two_cars(tmp_path, 140), lambda view: -8)  # it stops far short of the test


def test_a_stop_trigger_does_not_save_an_ego_about_to_collide(tmp_path):
    assert play(OpenScenario(two_cars(tmp_path, 44.9, stop=2), coast))[0] == 59
    assert len(play(OpenScenario(two_cars(tmp_path, 90, stop=2), coast))[1]["gap"]) == 40


def test_being_run_into_is_no_failure_unless_asked(tmp_path):
    file = two_cars(tmp_path, -20, pace=25)
    assert ruled_out(file)
    assert play(OpenScenario(file, coast, every_contact=True))[1]["impact_speed"][
        -1
    ] == pytest.approx(10)
    places = put("Ego", 50, 1) + crossing("Child", 51.5, -10, 1.5)
    file = write_scene(tmp_path, car("Ego") + walker("Child"), places)
    index, trace = play(OpenScenario(file, lambda view: -8))
    assert index == -1
    assert trace["gap"].min() < 0 < trace["distance"].min()
    assert play(OpenScenario(file, lambda view: -8, every_contact=True))[0] > 0
    # The child reaches its side after 2.4 s, and is still there when it drives off.
    assert play(OpenScenario(file, lambda view: -8 if view.time < 3 else 2))[0] == -1
    backing = two_cars(tmp_path, 10, pace=-3, own=2)
    assert ruled_out(backing, lambda view: -8)
    assert not ruled_out(backing, coast)


def test_which_entity_is_the_ego(tmp_path):
    def ego(one, other, controller="", **options):
        places = put(one, 50, 5) + put(other, 90, 5)
        file = write_scene(tmp_path, car(one) + car(other, controller=controller), places)
        return OpenScenario(file, **options).describe_signals().ego.name

    own = '<ObjectController><Controller name="c"/></ObjectController>'
    assert ego("Lead", "hero") == "hero"
    assert ego("A", "B", own) == "B"
    assert ego("Ego", "B", own) == "Ego"
    assert ego("Ego", "B", ego="B") == "B"
    with pytest.raises(InputError, match="any of A, B"):
        ego("A", "B")


def test_a_lane_change_that_the_controller_overrides_is_said(tmp_path, caplog):
    OpenScenario(two_cars(tmp_path, 90, stories=event("Ego", 1, lane_change(-1, 2))))
    assert "<LaneChangeAction> has no effect on Ego once the controller drives" in caplog.text


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (None, "must return .acceleration, steering."),
        ((1, 2, 3), "not .1, 2, 3."),
        ({"acceleration": 1, "steer": 0}, "'steer'"),
        ((math.nan, 0), "acceleration must be a finite number, not nan"),
        (True, "acceleration must be a finite number, not True"),
        ((0, "left"), "steering must be a finite number"),
        ((0, 15), "in radians"),
    ],
)
def test_odd_answers_are_errors(tmp_path, answer, complaint):
    with pytest.raises(SimulatorError, match=complaint):
        play(OpenScenario(two_cars(tmp_path, 50), lambda view: answer))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"controller": "mine.py"}, "controller must be"),
        ({"sensor": {"rang": 5}}, "range"),
        ({"sensor": {"field_of_view_degrees": 400}}, "from 0 to 360"),
        ({"vehicle": {"max_deceleration": -8}}, "vehicle.max_deceleration"),
        ({"channels": ["Other_sped"]}, "Other_speed"),
        ({"initial_state": ["gap"]}, "scenario parameter"),
        ({"ego": "Egon"}, "Ego"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, complaint):
    with pytest.raises(InputError, match=complaint):
        OpenScenario(two_cars(tmp_path, 50), **options)


class Tiring:
    calls = 0

    def __call__(self, view):
        self.calls += 1
        return np.array([-0.01 * self.calls, 0])


@pytest.mark.parametrize("controller", [Tiring, Tiring()])
def test_a_controller_is_new_in_each_episode(tmp_path, controller):
    simulator = OpenScenario(two_cars(tmp_path, 90), controller)
    first, second = (play(simulator, 40)[1]["speed"] for _ in range(2))
    assert first.tolist() == second.tolist()
    assert first[-1] < 15


PROGRAM = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    answer = {"id": request["id"]}
    if request["type"] == "reset":
        calls = 0
    elif request["type"] == "control":
        calls += 1
        near = request["objects"][0]["gap"] < 40
        answer |= {sys.argv[1]: -0.1 * calls * near, "steering": -request["lane"]["offset"]}
    print(json.dumps(answer), flush=True)
"""


def test_a_program_drives_as_the_same_function_does(tmp_path):
    def own(view):
        return -0.1 * round(view.time / 0.05 + 1) * (view.objects[0].gap < 40), -view.lane.offset

    file = two_cars(tmp_path, 50)
    expected = play(OpenScenario(file, own), 60)[1]["speed"]
    simulator = OpenScenario(file, [sys.executable, "-c", PROGRAM, "acceleration"])
    for _ in range(2):
        assert play(simulator, 60)[1]["speed"] == pytest.approx(expected)
    simulator.close()
    with pytest.raises(SimulatorError, match="'brake'"):
        play(OpenScenario(file, {"command": [sys.executable, "-c", PROGRAM, "brake"]}))


def test_an_exported_failures_errors_of_perception_are_added(tmp_path):
    declared = "".join(
        f'<ParameterDeclaration name="{name}" parameterType="{kind}" value="{value}"/>'
        for name, kind, value in [
            ("AST_PerceptionErrors", "boolean", "true"),
            ("AST_TimeStep", "double", 0.05),
            ("AST_Recorded_sensor_x", "string", "1 2"),
        ]
    )
    file = two_cars(tmp_path, 50, pace=15, parameters=declared)
    seen = views(file, 3, {"sensor_x": 0.5}, sensor=AT_ONCE)
    assert [view.objects[0].gap for view in seen] == pytest.approx([51.5, 52.5, 50.5])


def verdict(file):
    index, trace = play(OpenScenario(file, coast, time_step=0.02))
    assert index >= 0
    assert (trace["avoidable"][:-1] == -1).all()
    return trace["avoidable"][-1], trace["reference_applies"][-1]


def braking_way(pace, delay, braking=0.774 * G):
    """Through the regulation's delay, its build-up of 0.6 s, and full braking."""
    return pace * (delay + 0.6) - braking * 0.6**2 / 6 + (pace - braking * 0.3) ** 2 / (2 * braking)


@pytest.mark.parametrize(("spare", "avoidable"), [(0.6, 1), (-0.6, 0)])
def test_the_reference_driver_meets_the_regulations_arithmetic(tmp_path, spare, avoidable):
    # A lead brakes at 8 m/s², from 1 s.
    gap = braking_way(16, 0.4 + 0.75) - 16**2 / 16 + spare
    file = two_cars(tmp_path, gap, 16, 16, stories=event("Other", 1, speed(0, rate=8)))
    assert verdict(file) == (avoidable, 1)
    # A car 8 m/s slower cuts in at 1 m/s. Its centre has strayed 0.375 m after about 0.25 s, since
    # it is 1 m ahead of the axle and turned by 1/8.
    gap = braking_way(8, 0.25 + 0.4 + 0.75) + 8 + spare
    file = two_cars(tmp_path, gap, 8, 16, lane=-1, stories=event("Other", 1, lane_change(-2, 3.5)))
    assert verdict(file) == (avoidable, 1)
    # A standing car in plain view is not among the regulation's cases.
    assert verdict(two_cars(tmp_path, braking_way(16, 1.15) + spare, own=16)) == (avoidable, 0)


def test_the_regulations_own_results_and_its_top_speed(tmp_path):
    """At 2 s of headway, it survives a lead's hard braking, and a cut-out."""
    stop = event("Other", 1, speed(0, rate=8))
    assert verdict(two_cars(tmp_path, 33.3, 16.65, 16.65, stories=stop)) == (1, 1)
    assert verdict(two_cars(tmp_path, 50, 25, 25, stories=stop)) == (1, 0)
    places = put("Ego", 50, 16) + put("Lead", 86, 16) + put("Parked", 160, 0)
    leaves = event("Lead", 3, lane_change(-1, 1.5))
    file = write_scene(tmp_path, car("Ego") + car("Lead") + car("Parked"), places, leaves)
    assert verdict(file) == (1, 1)


def test_the_reference_driver_cannot_see_through_a_parked_car(tmp_path):
    places = put("Ego", 20, 14) + crossing("Child", 93, -5.25 - 7.5, 1.5)
    entities = car("Ego") + walker("Child")
    assert verdict(write_scene(tmp_path, entities, places)) == (1, 0)
    for index in range(12):
        entities += car(f"Van{index}", height=2.5)
        places += put(f"Van{index}", 89 - 4.2 * index, 0, offset=-2.5)
    assert verdict(write_scene(tmp_path, entities, places)) == (0, 0)


def standing_car(folder):
    places = put("Ego", 50, 16) + put("Other", "$s", 0)
    return write_scene(folder, car("Ego") + car("Other"), places, stop=4, parameters=GAP)


def test_the_validity_rule_keeps_only_avoidable_collisions(tmp_path):
    simulator, edge = (
        OpenScenario(standing_car(tmp_path), coast, time_step=0.1),
        54 + braking_way(16, 1.15),
    )
    problem = simulator.problem({"s": Uniform(50, 110)}, disturbance=None, validity=AVOIDABLE)
    result = search(problem, episodes=30, solver="random", workers=0, seed=0)
    assert result.ruled_out > 10
    assert result.best.avoidable
    assert min(each.initial_state[0] for each in result.best_failures) > edge - 2


def test_names_reach_a_parameter_and_any_law_reaches_a_channel(tmp_path):
    declared = '<ParameterDeclaration name="lane" parameterType="string" value="-1"/>'
    places = put("Ego", 50, 16) + put("Other", 70, 5, lane="$lane")
    file = write_scene(tmp_path, car("Ego") + car("Other"), places, stop=3, parameters=declared)
    laws = {
        "sensor_dropout": Markov([0, 1], [[0.9, 0.1], [0.5, 0.5]]),
        "Other_speed": Gaussian(0.1),
    }
    problem = OpenScenario(file, coast).problem(
        {"lane": Categorical(["-1", "-2", "-3"])}, disturbance=laws
    )
    best = search(problem, episodes=12, solver="random", workers=0, seed=0).best
    assert best.trace["Other_y"][-1] == pytest.approx(-5.25)
    assert best.trace["Other_speed"] == pytest.approx(5 + best.actions[:, 1], abs=0.3)


@pytest.mark.slow
def test_check_passes_and_a_search_breaks_the_default(tmp_path):
    simulator = OpenScenario(standing_car(tmp_path), CruiseControl(time_gap=1.0), time_step=0.1)
    problem = simulator.problem({"s": Gaussian(15, 90)})
    report = check(problem, workers=0)
    assert report, report
    assert search(problem, episodes=60, solver="random", workers=0, seed=0).best is not None
