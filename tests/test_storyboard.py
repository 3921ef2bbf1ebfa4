"""Actions, conditions and the state machine, against motion that is worked out by hand."""

import math
from functools import partial

import pytest
from storyboards import (
    act,
    at,
    by_entity,
    by_value,
    declared,
    dynamics,
    end_of,
    event,
    lane,
    nest,
    speed,
    start,
    state_of,
    tag,
    teleport,
    trigger,
    until,
)

from ast_sampling import InputError

near = partial(pytest.approx, abs=0.045)  # two steps, in seconds


def relative_speed(value, kind="delta", continuous=False):
    how = {"speedTargetValueType": kind, "continuous": continuous}
    return tag("RelativeTargetSpeed", entityRef="B", value=value, **how)


def lane_change(target, *how, **more):
    parts = dynamics("LaneChangeActionDynamics", *how), tag("LaneChangeTarget", target)
    return nest("PrivateAction LateralAction", tag("LaneChangeAction", *parts, **more))


def follow(*vertices, timing="<None/>", **more):
    line = [
        tag("Vertex", tag("Position", tag("WorldPosition", x=x, y=y)), time=time)
        for time, x, y in vertices
    ]
    curve = tag("Trajectory", tag("Shape", tag("Polyline", *line)), name="t", closed=False)
    mode = tag("TrajectoryFollowingMode", followingMode="position")
    parts = tag("TrajectoryRef", curve), tag("TimeReference", timing), mode
    return nest("PrivateAction RoutingAction", tag("FollowTrajectoryAction", *parts, **more))


def done(name="e0"):
    return [state_of("action", name, "endTransition")]


@pytest.mark.parametrize(
    ("action", "seconds", "after_a_quarter"),
    [
        (speed(18, "linear", "time", 4), 4, 12),
        (speed(18, "cubic", "time", 4), 4, 11.25),
        (speed(18, "sinusoidal", "time", 4), 4, 14 - 4 * math.sqrt(0.5)),
        (speed(2, "linear", "rate", -2), 4, 8),
        (speed(18, "cubic", "rate", 3), 4, 11.25),
        (speed(18, "linear", "distance", 56), 4, 12),
        (speed(30, "linear", "time", 1), 4, 15),  # the car cannot do more than 5 m/s²
        (speed(90, "linear", "rate", 5), 8, 20),  # nor go faster than 50 m/s
        (speed(relative_speed(-3), "linear", "time", 4), 4, 8),
        (speed(relative_speed(3.6, "factor"), "linear", "time", 4), 4, 12),
    ],
    ids=range(10),
)
def test_a_change_of_speed(action, seconds, after_a_quarter):
    assert until(start(act(event(action))), seconds / 4).speed == pytest.approx(after_a_quarter)
    assert end_of(act(event(action)), stop=done()) == near(seconds)


def test_a_rate_of_zero_keeps_the_speed():
    assert until(start(act(event(speed(20, "linear", "rate", 0)))), 3).x == pytest.approx(40)


@pytest.mark.parametrize(("continuous", "expected"), [(True, 10), (False, 6)])
def test_only_a_continuous_relative_speed_follows_its_reference(continuous, expected):
    player = start(
        act(event(speed(9), when=at(1)), actors="B"),
        A=teleport(lane(10)) + speed(relative_speed(1, continuous=continuous)),
    )
    assert player.entities["A"].speed == 6  # though B comes later in <Init>
    assert until(player, 3).speed == pytest.approx(expected)


@pytest.mark.parametrize(
    ("how", "seconds"),
    [
        (("sinusoidal", "rate", math.pi), 2),
        (("cubic", "time", 2), 2),
        (("linear", "distance", 19.6), 2),
    ],
)
def test_a_lane_change_takes_its_sideways_motion_from_the_speed(how, seconds):
    change = act(event(lane_change(tag("RelativeTargetLane", entityRef="B", value=-1), *how)))
    player = start(change)
    car = until(player, seconds / 2)
    assert (car.y, car.heading < -0.15) == (near(-4), True)
    until(player, 3)
    assert (car.y, car.heading, car.place.lane) == (pytest.approx(-6), 0, -2)
    assert (car.travelled, car.x < 39.7) == (near(30), True)
    assert end_of(change, stop=done()) == near(seconds)


def test_left_is_the_left_of_the_reference_and_an_offset_is_the_roads():
    target = tag("RelativeTargetLane", entityRef="A", value=1)
    change = lane_change(target, "linear", "time", 1, targetLaneOffset=0.5)
    car = until(start(act(event(change)), A=teleport(lane(300, 1)) + speed(10)), 2)
    assert (car.y, math.cos(car.heading), car.x < 290) == (pytest.approx(-1.5), -1, True)


@pytest.mark.parametrize(
    ("target", "y"),
    [
        (tag("AbsoluteTargetLaneOffset", value=1), -1),
        (tag("RelativeTargetLaneOffset", entityRef="B", value=3), -3),
    ],
)
def test_a_lane_offset_keeps_to_its_lateral_acceleration(target, y):
    how = tag("LaneOffsetActionDynamics", dynamicsShape="sinusoidal", maxLateralAcc=0.5)
    action = tag("LaneOffsetAction", how, tag("LaneOffsetTarget", target), continuous=False)
    swerve = act(event(nest("PrivateAction LateralAction", action)))
    player = start(swerve, B=teleport(lane(60, -2)))
    assert abs(until(player, 0.2).y + 2) == pytest.approx(0.5 * 0.2**2 / 2, rel=0.01)
    assert until(player, math.pi + 0.05).y == pytest.approx(y)


@pytest.mark.parametrize(
    ("how", "x"),
    [
        ({"distance": 20, "freespace": True}, 36),
        ({"distance": 20, "freespace": False, "displacement": "any"}, 40),
        ({"timeGap": 2, "freespace": True, "displacement": "leadingReferencedEntity"}, 74),
        ({"distance": 20, "freespace": True, "coordinateSystem": "road"}, 36),
    ],
)
def test_a_longitudinal_distance_is_taken_up_and_kept(how, x):
    keep = tag("LongitudinalDistanceAction", entityRef="B", continuous=True, **how)
    keep = nest("PrivateAction LongitudinalAction", keep)
    player = start(act(event(speed(0), when=at(2)), actors="B"), A=teleport(lane(10)) + keep)
    assert (player.entities["A"].x, player.entities["A"].speed) == (pytest.approx(x), 5)
    if "distance" in how:
        assert until(player, 4).x == pytest.approx(x + 10)


def synchronize(goal, final=""):
    ends = tag("TargetPositionMaster", lane(110)), tag("TargetPosition", lane(goal))
    return tag("PrivateAction", tag("SynchronizeAction", *ends, final, masterEntityRef="B"))


@pytest.mark.parametrize("goal", [45, 80, 160], ids=["stop", "linger", "rush"])
@pytest.mark.parametrize("steady", ["", tag("TargetTimeSteadyState", time=1)], ids=["", "steady"])
def test_synchronized_entities_arrive_together(goal, steady):
    final = tag("FinalSpeed", tag("AbsoluteSpeed", steady, value=12))
    player = start(act(event(synchronize(goal, final), when=at(0.1))))
    if steady:
        assert until(player, 9.1).speed == 12
    car = until(player, 10)  # when B is at 110 m
    assert (car.x, car.speed) == (pytest.approx(goal, abs=0.3), pytest.approx(12, abs=0.3))


def test_without_a_final_speed_synchronizing_is_one_steady_acceleration():
    player = start(act(event(synchronize(160))))
    assert until(player, 5).speed == pytest.approx(15, abs=0.1)
    assert until(player, 10).x == pytest.approx(160, abs=0.1)


def test_synchronizing_from_time_zero_picks_the_first_speed():
    steady = tag("TargetDistanceSteadyState", distance=20)
    final = tag("FinalSpeed", tag("AbsoluteSpeed", steady, value=10))
    assert start(act(event(synchronize(130, final)))).entities["A"].speed == pytest.approx(15)


CORNER = (0, 0, 0), (1, 20, 0), (5, 20, 20)


def test_an_untimed_trajectory_is_followed_at_the_entitys_speed():
    path = act(event(follow(*CORNER, initialDistanceOffset=5)))
    car = until(start(path), 2)
    assert (car.x, car.y, car.heading) == pytest.approx((20, 5, math.pi / 2))
    assert end_of(path, stop=done()) == near(3.5)


def test_an_entity_in_reverse_backs_along_its_trajectory():
    car = until(start(A=speed(-2) + follow(*CORNER)), 2)
    assert (car.x, math.cos(car.heading), car.speed) == pytest.approx((4, -1, -2))


@pytest.mark.parametrize(("domain", "y"), [("absolute", 10), ("relative", 7.5)])
def test_a_timed_trajectory_is_scaled_and_offset(domain, y):
    timing = tag("Timing", domainAbsoluteRelative=domain, scale=2, offset=1)
    car = until(start(act(event(follow(*CORNER, timing=timing), when=at(1)))), 7)
    assert (car.x, car.y, car.speed) == pytest.approx((20, y, 2.5))


def test_timing_needs_times():
    timing = tag("Timing", domainAbsoluteRelative="relative", scale=1, offset=0)
    with pytest.raises(InputError, match="<Timing> needs a trajectory whose times"):
        start(act(event(follow((0, 0, 0), (0, 9, 0), timing=timing), when=at(99))))


def test_entities_come_and_go():
    add = tag("AddEntityAction", tag("Position", lane(200)))
    add, delete = (
        tag("GlobalAction", tag("EntityAction", each, entityRef="B"))
        for each in (add, "<DeleteEntityAction/>")
    )
    player = start(act(event(add, when=at(1)), event(delete, when=at(2), name="f")), B="")
    assert [until(player, time, "B").is_present for time in (0.5, 1.5, 2.5)] == [False, True, False]
    assert player.entities["B"].x == 200


def test_a_teleport_stops_what_moved_the_entity():
    events = event(speed(0, "linear", "rate", 1)), event(teleport(lane(200)), when=at(2), name="f")
    car = until(start(act(*events)), 3)
    assert (car.x, car.speed) == pytest.approx((208, 8))


def test_an_entity_stops_where_the_road_ends():
    car = until(start(A=teleport(lane(490)) + speed(10)), 2)
    assert (car.x, car.speed) == (pytest.approx(500, abs=0.21), 0)


def gap(kind, value, freespace=True, **more):
    return tag(kind, entityRef="B", value=value, freespace=freespace, rule="lessThan", **more)


POINT = tag("Position", lane(50))
CONDITIONS = {
    "gap": (gap("RelativeDistanceCondition", 26, relativeDistanceType="longitudinal"), 4),
    "axles": (gap("RelativeDistanceCondition", 25, False, relativeDistanceType="longitudinal"), 5),
    "straight": (gap("RelativeDistanceCondition", 26, relativeDistanceType="euclidianDistance"), 4),
    "lateral": (gap("RelativeDistanceCondition", 1, relativeDistanceType="lateral"), 0),
    "headway": (gap("TimeHeadwayCondition", 2.6, alongRoute=True), 4),
    "time to collision": (
        tag(
            "TimeToCollisionCondition",
            tag("TimeToCollisionConditionTarget", tag("EntityRef", entityRef="B")),
            value=2,
            freespace=True,
            rule="lessThan",
        ),
        7.2,
    ),
    "collision": (tag("CollisionCondition", tag("EntityRef", entityRef="B")), 9.2),
    "with any car": (tag("CollisionCondition", tag("ByType", type="vehicle")), 9.2),
    "with a walker": (tag("CollisionCondition", tag("ByType", type="pedestrian")), None),
    "travelled": (tag("TraveledDistanceCondition", value=25), 2.5),
    "reach": (tag("ReachPositionCondition", POINT, tolerance=5), 3.5),
    "distance": (tag("DistanceCondition", POINT, value=7, freespace=True, rule="lessThan"), 3),
}


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_condition_on_where_entities_are(name):
    inner, time = CONDITIONS[name]
    assert end_of(stop=[by_entity(inner)]) == (None if time is None else near(time))


@pytest.mark.parametrize(
    ("test", "time"),
    [
        (by_entity(tag("SpeedCondition", value=6, rule="lessThan")), 3),
        (by_entity(tag("SpeedCondition", value=6, rule="lessThan"), "AB"), 0),
        (by_entity(tag("SpeedCondition", value=6, rule="lessThan"), "AB", "all"), 3),
        (by_entity(tag("RelativeSpeedCondition", entityRef="B", value=-1, rule="lessThan")), 4),
        (by_entity(tag("AccelerationCondition", value=-1, rule="lessThan")), 1),
        (by_entity(tag("StandStillCondition", duration=1.5)), 7.5),
        (state_of("event", "e", "startTransition"), 1),
        (state_of("event", "story::act::group::maneuver::e", "runningState", edge="falling"), 6),
        (state_of("story", "story", "completeState", delay=2), 8),
        (state_of("action", "e0", "endTransition", delay=0.51), 6.51),
        (state_of("action", "e0", "stopTransition"), None),
        (at(0, edge="rising"), None),
        (at(2, "lessThan", edge="risingOrFalling"), 2),
        (at(2, edge="rising") + at(3), None),
        (at(2, edge="rising", delay=1) + at(3), 3),
    ],
    ids=range(15),
)
def test_conditions_edges_and_delays_while_braking_from_1_to_6_seconds(test, time):
    braking = act(event(speed(0, "linear", "rate", 2), when=at(1)))
    assert end_of(braking, stop=[test]) == (None if time is None else near(time))


def test_any_group_of_conditions_fires_a_trigger():
    assert end_of(stop=[at(5), at(2), at(7)]) == pytest.approx(2)


def test_an_angle():
    turned = tag("AngleCondition", angle=math.pi / 2, angleTolerance=0.01, angleType="heading")
    assert end_of(act(event(follow(*CORNER))), stop=[by_entity(turned)]) == near(2)


@pytest.mark.parametrize(
    ("priority", "y", "final"), [("parallel", -6, 6), ("override", -6, 9), ("skip", -2, 6)]
)
def test_an_events_priority(priority, y, final):
    change = lane_change(tag("AbsoluteTargetLane", value=-2), "linear", "time", 1)
    second = event(change, when=at(1), name="f", priority=priority)
    player = start(act(event(speed(6, "linear", "time", 4)), second))
    assert (until(player, 4).y, player.entities["A"].speed) == pytest.approx((y, final))
    assert until(player, 6).y == pytest.approx(-6)


def test_a_newer_action_in_the_same_domain_stops_the_older():
    events = event(speed(0, "linear", "time", 9)), event(speed(20), when=at(1), name="f")
    assert until(start(act(*events)), 3).speed == 20
    assert end_of(act(*events), stop=[state_of("action", "e0", "stopTransition")]) == near(1)


def test_an_act_starts_and_stops_its_events_for_every_actor():
    triggers = trigger("StartTrigger", at(1)) + trigger("StopTrigger", at(3))
    player = start(act(event(speed(0, "linear", "rate", 1)), actors="AB", triggers=triggers))
    assert [until(player, 5, name).speed for name in "AB"] == pytest.approx([8, 3])


@pytest.mark.parametrize(("events", "groups"), [(3, 1), (1, 3)])
def test_events_and_groups_run_as_often_as_they_may(events, groups):
    faster = relative_speed(1).replace('"B"', '"A"')
    story = act(
        event(speed(faster, "linear", "time", 1), maximumExecutionCount=events), runs=groups
    )
    assert until(start(story), 5).speed == pytest.approx(13)


@pytest.mark.parametrize("noun", ["Variable", "Parameter"])
def test_values_are_set_changed_and_tested(noun):
    name = {f"{noun.lower()}Ref": "n"}
    hows = tag("SetAction", value=3), nest("ModifyAction Rule", tag("MultiplyByValue", value=2))
    first, second = (tag("GlobalAction", tag(f"{noun}Action", how, **name)) for how in hows)
    head = tag("ParameterDeclarations", declared("n", 0)) + tag(
        "VariableDeclarations", tag("VariableDeclaration", name="n", variableType="int", value=0)
    )
    story = act(event(first, when=at(1)), event(second, when=at(2), name="f"), actors="")
    stop = by_value(f"{noun}Condition", rule="equalTo", value=6, **name)
    assert end_of(story, head=head, stop=[stop]) == near(2)


def test_the_player_tells_which_motions_have_not_begun():
    player = start(act(event(speed(0), when=at(1)), actors="B"))
    assert [name for name, _ in player.motions - player.begun] == ["B"]
    until(player, 1.1)
    assert player.motions == player.begun


def test_the_scenario_says_when_the_controller_takes_over():
    activate = tag("ActivateControllerAction", longitudinal=True, lateral=False)
    player = start(act(event(nest("PrivateAction ControllerAction", activate), when=at(1))))
    assert not until(player, 0.9).controller_active
    assert until(player, 1.1).controller_domains == {"longitudinal"}


def test_triggers_see_a_driven_entity_and_actions_do_not_move_it():
    passed = by_entity(tag("TraveledDistanceCondition", value=30))
    player = start(act(event(speed(0), teleport(lane(300)), when=at(0.5))), stop=[passed])
    car = player.entities["A"]
    car.is_driven = True
    while not player.is_over and player.time < 5:
        car.drive(car.x + 20 * 0.02, car.y - 0.04, 0.0, 20.0)
        player.step()
    assert (player.time, car.speed, car.target_speed) == (near(1.5), 20, 0)
    assert (car.place.lane, car.place.s) == (-2, pytest.approx(40, abs=0.5))
    car.is_driven, x, y = False, car.x, car.y
    assert (until(player, player.time + 1).x, car.y) == pytest.approx((x + 20, y))


def test_disturbances_add_to_the_script_and_move_nothing_that_stands():
    player = start(B=teleport(lane(60)))
    for each in player.entities.values():
        each.speed_disturbance = 2.0
    player.entities["A"].lateral_disturbance = -3.0
    car = until(player, 1)
    assert (car.x, car.y, car.speed, car.place.lane) == pytest.approx((22, -5, 12, -2))
    assert player.entities["B"].x == 60
    car.speed_disturbance = car.lateral_disturbance = 0.0
    assert (until(player, 2).x, car.y) == pytest.approx((32, -2))
