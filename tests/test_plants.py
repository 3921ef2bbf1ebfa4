"""The benchmark's plants are judged as their optima assume."""

import numpy as np
import pytest
from plants import OPTIMA, PLANTS, TUNING, arch, optima

import ast_sampling as ast

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name", ["lane_keeping", "remote_driving", "battery_cooling", "rollover", "drone", "crane"]
)
def test_a_problem_has_the_verdicts_and_surprises_of_its_equations(name):
    plant = TUNING[name]
    problem, edge = plant.problem(), optima.sampled(plant, np.random.default_rng(0))
    points = np.outer([0.2, 1.0], edge.point).clip(-plant.bound, plant.bound)
    actions, starts = optima.inputs(plant, points)
    indices = problem.monitored(problem.simulator).simulate_batch(actions, starts)[0]
    fails = plant.margin(plant.run(actions, starts)) < 0
    assert fails.any(axis=1).tolist() == [False, True]
    assert list(indices) == [-1, fails[1].argmax()]
    surprise = problem.disturbance.surprise(actions)[1, : indices[1] + 1].sum()
    surprise += (points[1, : len(plant.initial)] ** 2).sum() / 2
    assert surprise == pytest.approx(optima.surprises(plant, points)[1])
    assert surprise > OPTIMA[name]


def test_the_iteration_reaches_the_closed_form():
    plant = PLANTS["lane_keeping"]
    found = optima.design_point(plant, 0, plant.horizon - 1, np.zeros(plant.size), 15)
    assert found.surprise == pytest.approx(optima.closed_form(plant), rel=1e-3)
    assert optima.closed_form(plant) == pytest.approx(OPTIMA["lane_keeping"], abs=1e-3)

    (actions,), (start,) = optima.inputs(plant, found.point[None])
    rates = [plant.recurrence(scale * actions, start) for scale in (0.95, 1, 1.05)]
    assert rates == pytest.approx([0, 0.5, 1], abs=0.05)


def test_the_chasing_cars_are_judged_on_their_fine_trace():
    best = ast.search(arch.problem("CC1"), episodes=40, workers=0).best
    gaps = best.trace["every_row"]["gap_4"]
    assert gaps.shape[1] == 50
    assert gaps[:-1].max() <= 40 < gaps[-1].max()
