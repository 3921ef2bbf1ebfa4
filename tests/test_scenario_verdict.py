"""Which failures the reference driver excuses, against arithmetic, and how they are worded."""

import itertools

import numpy as np
import pytest
from ego_scenes import car, coast, event, play, put, speed, two_cars, write_scene
from scenario_files import copy_example, listed, write_variation

from ast_sampling import Uniform, search
from ast_simulators import OpenScenario
from ast_simulators.openscenario import AVOIDABLE

G = 9.80665


def avoidable(file, controller=coast, **options):
    index, trace = play(OpenScenario(file, controller, **options), steps=1500)
    assert index >= 0
    return trace["avoidable"][-1]


def braking_lead(folder, gap, rate, pace=16, at=1):
    stories = event("Other", at, speed(0, rate=rate))
    return two_cars(folder, gap, pace, pace, stories=stories, stop=60)


def gap_needed(pace, rate, brakes=0.774 * G):
    """The most that is lost to a braking lead, with the regulation's delay and build-up."""
    time = np.arange(0, 60, 0.01)
    own = np.clip((time - 1.15) * 0.774 * G / 0.6, 0, brakes)
    closing = np.maximum(pace - 0.01 * own.cumsum(), 0) - np.maximum(pace - rate * time, 0)
    return 0.01 * closing.cumsum().max()


def ditch(view):
    return 0.0, 0.1


def stop_and_ram(view):
    return -8.0 if view.time < 10 else 0.5


@pytest.mark.parametrize(
    ("controller", "expected"),
    [
        (coast, 0),
        (lambda view: -8.0 * (view.time > 6.9), 0),
        (ditch, -1),
        (lambda view: 4.0, 1),  # hits it 3 s before it brakes
        (lambda view: 0.4, -1),  # has given away 7 m by then
        (lambda view: 4.0 * (view.time > 6), -1),
        (stop_and_ram, 1),
    ],
)
def test_only_the_same_collision_is_excused(tmp_path, controller, expected):
    assert gap_needed(16, 8) > 11
    file = braking_lead(tmp_path, 10, 8, at=6)
    if controller is stop_and_ram:
        file = two_cars(tmp_path, 25, own=16, stop=60)
    assert avoidable(file, controller, time_step=0.1) == expected


def test_a_collision_with_another_entity_is_no_excuse(tmp_path):
    places = put("Ego", 50, 16) + put("Other", 90, 0, lane=-3) + put("Ahead", 84, 0)
    file = write_scene(tmp_path, car("Ego") + car("Other") + car("Ahead"), places)
    assert avoidable(file) == 0
    assert avoidable(file, lambda view: (0.0, -0.04 * (view.y + 8.75) - 0.5 * view.heading)) == 1


def check_leads(folder, paces, rates, friction):
    for pace, rate in itertools.product(paces, rates):
        edge = gap_needed(pace, rate, min(friction, 0.774) * G)
        for gap in (0.7 * edge, 1.1 * edge + 0.3, 2 * edge + 5, 2 * edge + 20):
            file = braking_lead(folder, gap, rate, pace)
            found = avoidable(file, vehicle={"friction": friction})
            assert found == (gap > edge), (pace, rate, gap, edge)


def test_a_gentler_lead_is_easier_to_avoid(tmp_path):
    check_leads(tmp_path, [16], [1, 1.9, 6], 1)


@pytest.mark.slow
@pytest.mark.parametrize("friction", [1, 0.4])
def test_leads_at_any_speed_and_braking(tmp_path, friction):
    check_leads(tmp_path, [6, 12, 20], [0.5, 1.5, 2.1, 3, 4.5, 8], friction)


@pytest.mark.parametrize("vehicle", [{"friction": 1.5 / G}, {"max_deceleration": 1.5}, {}])
def test_the_reference_driver_has_the_egos_brakes(tmp_path, vehicle):
    edge = 16 * (1.15 + 0.06) + 16**2 / 3  # more than 6 s ahead
    for gap in (edge - 25, edge + 3):
        file = two_cars(tmp_path, gap, own=16, stop=30)
        if not vehicle:
            file.write_text(file.read_text().replace('Deceleration="8"', 'Deceleration="1.5"'))
        brakes_late = lambda view: -8.0 * (view.time > 1.6)  # noqa: E731
        assert avoidable(file, brakes_late, vehicle=vehicle, time_step=0.1) == (gap > edge)


def test_leaving_the_road_is_kept_and_called_so(tmp_path):
    declared = '<ParameterDeclaration name="s" parameterType="double" value="60"/>'
    places = put("Ego", 50, 16, lane=-1) + put("Other", "$s", 0, lane=-1)
    file = write_scene(tmp_path, car("Ego") + car("Other"), places, stop=3, parameters=declared)
    simulator, laws = OpenScenario(file, lambda view: (0.0, 0.3)), {"s": Uniform(75, 80)}
    options = {"episodes": 3, "solver": "random", "workers": 0, "seed": 0}
    text = str(search(simulator.problem(laws, disturbance=None, validity=AVOIDABLE), **options))
    assert "Ego leaves the road at" in text
    assert "This has a departure from the road." in text
    problem = simulator.problem(laws, disturbance=None, requirements="always(lane_offset < 0.2)")
    text = str(search(problem, **options))
    assert "It breaks" in text
    assert "impact speed" not in text


def test_an_exact_grid_is_never_still_improving(tmp_path):
    folder = copy_example(tmp_path)
    write_variation(folder, listed("EgoSpeed_kph", 42, 60), listed("Ahead_m", 20))
    result = search(folder / "varied.xosc", controller=coast, exact_grid=True, workers=0)
    assert result.failures == 1
    assert "still improving" not in str(result)
