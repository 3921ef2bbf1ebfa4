import re
import sys

import gymnasium
import numpy as np
import pytest
from helpers import ROOT, cli_json, run
from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.kinematics import Vehicle

from ast_sampling import (
    BatchSampler,
    Gaussian,
    InputError,
    Problem,
    Uniform,
    check,
    flat_signals,
    load_problem,
    search,
)
from ast_simulators import GymnasiumSystem, Highway
from ast_simulators.adapter import warn_once

EXAMPLES = ROOT / "examples"
NOTHING = np.empty(0)
AHEAD = {"lead": {"lane": 0, "x": 60, "speed": 20}}


def held(simulator, steps, *values, s_0=NOTHING):
    return simulator.simulate(np.tile(values, (steps, 1)).astype(float), s_0)


@pytest.mark.parametrize("seed", range(3))
def test_the_cut_in_is_safe_undisturbed_and_soon_fails(seed):
    result = search(
        "highway-cut-in", budget=20_000, seed=seed, workers=0, stop_at_first_failure=True
    )
    assert result.undisturbed_trace["gap"].min() > 5
    assert result.best.verified
    trace = result.best.trace

    def car(name, row):
        pose = [trace[f"{name}_x"][row], trace[f"{name}_y"][row]], trace[f"{name}_heading"][row]
        return Vehicle(None, *pose)

    def highway_env_sees_a_crash(row):
        return any(car("ego", row)._is_colliding(car(name, row), 0)[0] for name in others)

    others = "cutter", "slow"
    assert [highway_env_sees_a_crash(row) for row in (-2, -1)] == [False, True]


def test_the_cut_in_passes_the_check(tmp_path):
    assert cli_json("check", "highway-cut-in", "--episodes", "8", cwd=tmp_path)["passed"]


def test_the_default_ego_drives_as_in_highway_env_itself():
    road = Road(RoadNetwork.straight_road_network(1, speed_limit=40))
    ego = IDMVehicle(road, [0, 0], speed=29)
    ego.TIME_WANTED = 1.0
    road.vehicles = [ego, IDMVehicle(road, [60, 0], speed=20)]
    simulator = Highway(
        neighbours=AHEAD, lanes=1, driver={"TIME_WANTED": 1.0}, channels=["lead_acceleration"]
    )
    _, trace = held(simulator, 40, 0)
    for x, gap in zip(trace["ego_x"], trace["gap"], strict=True):
        road.act()
        road.step(0.1)
        assert x == pytest.approx(ego.position[0])
        assert gap <= road.vehicles[1].position[0] - x - 5 + 1e-9


def test_neighbours_keep_to_what_tyres_allow_and_never_reverse():
    simulator = Highway(
        ego={"x": -900}, neighbours=AHEAD, channels=["lead_steering", "lead_acceleration"]
    )
    _, trace = held(simulator, 40, 0.3, -50)
    speed = trace["lead_speed"]
    assert speed[:3] == pytest.approx([19.2, 18.4, 17.6])
    assert speed.min() == speed[-1] == pytest.approx(0)
    assert trace["lead_y"][5] > 0, "positive is to the left"
    assert np.abs(speed[:-1] * np.diff(trace["lead_heading"]) / 0.1).max() <= 4


def test_perception_errors_reach_the_controller_and_not_the_car():
    seen = []
    config = {"observation": {"type": "Kinematics", "normalize": False}, "policy_frequency": 5}
    simulator = Highway(
        lambda observation: seen.append(observation) or 1,
        config=config,
        neighbours=AHEAD,
        channels=["lead_sensor_speed", "lead_sensor_x", "lead_sensor_y"],
        initial_state=["lead_x"],
    )
    _, trace = held(simulator, 6, -2, 3, 0.5, s_0=np.array([50.0]))
    assert len(seen) == 3
    assert seen[0][1] == pytest.approx([1, 53, -0.5, 20 - 2 - 29, 0])
    assert (trace["lead_x"][0], trace["lead_y"][0], trace["lead_speed"][0]) == (52, 0, 20)


KINEMATICS = {"type": "Kinematics"}
PICTURES = {
    "type": "GrayscaleObservation",
    "observation_shape": (128, 64),
    "stack_size": 2,
    "weights": [0.3, 0.6, 0.1],
    "scaling": 1.75,
}
TIME_TO_COLLISION = {"type": "TimeToCollision"}


def watched(config, **arguments):
    """A simulator whose controller idles, and the list of what that has seen."""
    seen = []
    return Highway(lambda it: seen.append(it) or 1, config=config, **arguments), seen


@pytest.mark.parametrize(
    ("observation", "training", "lanes", "start"),
    [
        (KINEMATICS, {}, 2, 0),
        (KINEMATICS, {}, 4, -500),
        (KINEMATICS, {}, 4, None),  # as far along the road as on highway-v0
        (KINEMATICS, {"lanes_count": 3, "ego_spacing": 1.5}, 2, 0),
        (KINEMATICS | {"absolute": True, "features": ["x", "y", "long_off", "lat_off"]}, {}, 3, 0),
        (KINEMATICS | {"features_range": {"x": [0, 400], "y": [-5, 5]}}, {}, 2, 0),
        ({"type": "OccupancyGrid"}, {}, 4, 0),
        ({"type": "LidarObservation"}, {}, 2, 0),
        ({"type": "MultiAgentObservation", "observation_config": KINEMATICS}, {}, 2, 0),
        (TIME_TO_COLLISION, {}, 4, 0),
        (PICTURES, {}, 4, 0),
    ],
)
def test_a_policy_sees_what_it_would_on_highway_v0(
    observation, training, lanes, start, monkeypatch
):
    config = {"observation": observation} | training
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    own = {"vehicles_count": 0, "simulation_frequency": 10}
    env = gymnasium.make("highway_env:highway-v0", config=config | own).unwrapped
    env.reset(seed=0 if start is not None else 5)
    x = env.vehicle.position[0]
    env.vehicle = env.action_type.vehicle_class(env.road, [x, 0], 0, 25)
    env.road.vehicles = [env.vehicle]
    env.road.vehicles.append(IDMVehicle(env.road, [x + 21, 4], speed=20, enable_lane_change=False))
    env.define_spaces()
    expected = [env.observation_type.observe(), env.step(1)[0]]

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")  # as on a server
    x = x if start is None else start
    cars = {
        "ego": {"x": x, "speed": 25},
        "neighbours": {"a": {"lane": 1, "x": x + 21, "speed": 20}},
    }
    simulator, seen = watched(config, lanes=lanes, channels=["a_acceleration"], **cars)
    _, trace = held(simulator, 11, 0)
    np.testing.assert_allclose(seen, expected, atol=1e-6)
    assert trace["ego_x"][0] == pytest.approx(x + 2.5)
    simulator.restore_state(simulator.clone_state())


@pytest.mark.parametrize(
    ("observation", "blind"),
    [
        (KINEMATICS, []),
        (KINEMATICS | {"features": ["presence", "x", "y"]}, ["speed"]),
        (KINEMATICS | {"features": ["presence", "x", "vx"]}, ["y"]),
        (KINEMATICS | {"vehicles_count": 1}, ["x", "y", "speed"]),
        ({"type": "OccupancyGrid"}, []),
        ({"type": "OccupancyGrid", "features": ["presence"]}, ["speed"]),
        ({"type": "LidarObservation"}, []),
        (TIME_TO_COLLISION, ["y"]),
        (PICTURES, ["speed"]),
    ],
)
def test_a_sensor_channel_reaches_the_controller_or_is_refused(observation, blind):
    config, cars = {"observation": observation}, {"a": {"lane": 1, "x": 21, "speed": 20}}
    simulator, seen = watched(config, neighbours=cars)
    names = simulator.disturbance().names
    sensors = [f"a_sensor_{kind}" for kind in ("x", "y", "speed") if kind not in blind]
    assert list(names) == ["a_acceleration", "a_steering", *sensors]
    for name in (None, *sensors):
        held(simulator, 1, *(5.0 * (each == name) for each in names))
    assert not any(np.array_equal(seen[0], disturbed) for disturbed in seen[1:])
    for name in (f"a_sensor_{kind}" for kind in blind):
        with pytest.raises(InputError, match=f"{name} cannot reach the controller"):
            watched(config, neighbours=cars, channels=[name])
        with pytest.raises(InputError, match=f"{name} cannot reach the controller"):
            search(Problem(simulator, {name: Uniform(-1, 1)}, 5), workers=0)


def test_a_scripts_constants_reach_the_cars_and_its_sizes_are_refused(monkeypatch):
    def hardest_braking(**driver):
        simulator = Highway(neighbours=AHEAD, lanes=1, channels=["lead_steering"], driver=driver)
        return -held(simulator, 5, 0)[1]["acceleration"].min()

    monkeypatch.setattr(IDMVehicle, "ACC_MAX", 1)
    assert (hardest_braking(), hardest_braking(ACC_MAX=2), IDMVehicle.ACC_MAX) == (1, 2, 1)
    monkeypatch.setattr(Vehicle, "LENGTH", 12.0)
    with pytest.raises(InputError, match="LENGTH has been set to 12"):
        hardest_braking()


def test_an_intersection_keeps_its_constants_to_itself(monkeypatch, caplog):
    names = "DISTANCE_WANTED", "COMFORT_ACC_MAX", "COMFORT_ACC_MIN"
    usual = [getattr(IDMVehicle, name) for name in names]
    for name, value in zip(names, usual, strict=True):
        monkeypatch.setattr(IDMVehicle, name, value)  # so that they are put back
    junction = "highway_env:intersection-v0"
    system = GymnasiumSystem(junction, lambda _: 1, ["action"], failure="terminated")
    _, trace = system.simulate(np.zeros((2, 1)), NOTHING)
    assert [getattr(IDMVehicle, name) for name in names] == usual

    env = gymnasium.make(junction)
    env.reset(seed=0)
    np.testing.assert_array_equal(trace["observation"], [env.step(1)[0] for _ in range(2)])
    Highway().describe_signals()
    assert "an intersection of highway-env has set" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ({}, []),
        ({"controller": abs, "lanes": 4}, []),
        ({"controller": abs, "config": {"lanes_count": 4}}, []),
        ({"controller": abs, "config": {"observation": KINEMATICS | {"normalize": False}}}, []),
        ({"controller": abs, "lanes": 3}, ["lanes=3"]),
        (
            {"controller": abs, "lanes": 4, "config": {"observation": KINEMATICS | {"cars": 3}}},
            ["config.observation.cars"],
        ),
        (
            {"controller": abs, "lanes": 4, "config": {"policy_frequency": 15}},
            ["config.policy_frequency=15"],
        ),
        ({"driver": {"TAU_LATERAL": 1, "POLITENESS": 1}}, ["driver.TAU_LATERAL"]),
        ({"driver": {"POLITENESS": 1}, "lanes": 1, "neighbours": AHEAD}, ["driver.POLITENESS"]),
        ({"neighbours": {"a": AHEAD["lead"] | {"change_at": 1}}}, ["a.change_at"]),
        (
            {"initial_state": ["cutter_change_at", "slow_change_at"]},
            ["slow_change_at in initial_state"],
        ),
    ],
)
def test_an_argument_with_no_effect_is_warned_of(arguments, options, caplog):
    warn_once.cache_clear()
    Highway(**arguments)
    assert [message.partition(" has no effect")[0] for message in caplog.messages] == options


def test_a_searched_speed_is_never_backwards():
    simulator = Highway(channels=["slow_steering"], initial_state=["slow_speed"])
    assert held(simulator, 1, 0, s_0=np.array([-5.0]))[1]["slow_x"] == [85]


def test_a_crash_between_neighbours_ends_the_episode_without_failing():
    cars = {"a": {"lane": 0, "x": 500, "speed": 0}, "b": {"lane": 0, "x": 480, "speed": 30}}
    index, trace = held(Highway(neighbours=cars, channels=["a_steering"]), 40, 0)
    assert (index, len(trace["gap"])) == (-1, 6)


def test_signals_describe_the_trace_and_the_picture_shows_the_road():
    simulator = Highway(channels=["slow_steering"])
    signals, (_, trace) = simulator.describe_signals(), held(simulator, 3, 0)
    assert signals.units.keys() == trace.keys()
    assert (signals.time_step, signals.ego.length, signals.ego.width) == (0.1, 5, 2)
    lanes = [lane.points[0][1] for lane in signals.lanes]
    assert [actor.poses(flat_signals(trace)).y[0] for actor in signals.actors] == [0, -4, -4]
    assert (lanes, trace["road_margin"][0]) == ([0, -4], 1)
    picture = simulator.render()
    assert picture.shape == (150, 600, 3)
    assert len(np.unique(picture.reshape(-1, 3), axis=0)) > 3


def test_parameters_can_change_between_episodes():
    simulator = Highway(channels=["slow_steering"])
    simulator.set_parameters({"ego": {"speed": 10}})
    assert held(simulator, 1, 0)[1]["ego_x"] == pytest.approx([1])


@pytest.mark.exhaustive
def test_the_examples_fail_only_when_disturbed(tmp_path):
    merge = load_problem(EXAMPLES / "highway_merge.toml")
    result = search(merge, budget=20_000, workers=0, stop_at_first_failure=True)
    assert result.best.verified
    assert not result.nominal_fails
    assert check(f"{EXAMPLES}/highway_controller.py:problem", episodes=3, workers=0)
    assert (
        "verified failure"
        in run([sys.executable, EXAMPLES / "highway_controller.py"], tmp_path).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"channels": ["cutter_steer"]}, "Did you mean 'cutter_steering'"),
        ({"initial_state": ["cutter_lane"]}, "unknown name in initial_state"),
        ({"neighbours": {"a": {"lane": 2, "x": 0, "speed": 1}}}, "a.lane must be a number from"),
        ({"neighbours": {"a": {"lane": 1, "x": 0}}}, "a.speed is missing"),
        ({"neighbours": {}}, "one or more cars"),
        ({"ego": {"sped": 3}}, "Did you mean 'speed'"),
        ({"driver": {"time_wanted": 2}}, "Did you mean 'TIME_WANTED'"),
        ({"driver": {"ACC_MAX": 9}, "controller": abs}, "not both"),
        ({"config": {"observation": {"type": "Sonar"}}, "controller": abs}, "refuses config"),
        ({"config": {"lane_count": 3}, "controller": abs}, "Did you mean 'lanes_count'"),
        ({"config": {"lanes_count": 0}, "controller": abs}, "config.lanes_count must be"),
        ({"time_step": 1}, "time_step must be"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Highway(**arguments).describe_signals()


def test_a_laws_names_choose_the_channels_and_a_wrong_order_is_refused():
    law = {"slow_acceleration": 0.0, "cutter_acceleration": Uniform(-3.0, -2.9)}
    with BatchSampler(Problem(Highway(), law, 5), workers=0) as sampler:
        signals = sampler.obtain_samples(0).env_infos
    assert signals["cutter_speed"][-1] < 23 - 1
    assert signals["slow_speed"][-1] == pytest.approx(21, abs=0.1)
    with pytest.raises(InputError, match="must match in number and order"):
        search(Problem(Highway(channels=[*law][::-1]), law, 5), workers=0)
    with pytest.raises(InputError, match="Did you mean 'slow_steering'"):
        search(Problem(Highway(), law | {"slow_stearing": 0.0}, 5), workers=0)


def test_a_neighbour_with_no_speed_stands():
    parked = {"parked": {"lane": 0, "x": 300, "speed": 0}}
    simulator = Highway(neighbours=parked, channels=["parked_acceleration"])
    assert set(held(simulator, 20, 0.0)[1]["parked_x"]) == {300}


def test_with_no_disturbance_only_the_start_is_searched():
    problem = Problem(Highway(initial_state=["slow_speed"]), None, 2, Gaussian(1.0, mean=20))
    result = search(problem, "random", episodes=5, workers=0)
    assert (result.errors, result.episodes) == (0, 5)
    assert len(set(result.history.distances.tolist())) > 1
