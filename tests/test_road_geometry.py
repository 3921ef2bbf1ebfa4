import math
import sys

import numpy as np
import pytest
from helpers import ROOT, run
from scipy.spatial.distance import cdist

from ast_simulators.geometry import Box, least_gap, lines_cross


def still(box):
    return box, box


def outline(box):
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1 + 1j])
    points = np.linspace(corners[:-1], corners[1:], 41).ravel()
    local = (points.real * box.length + 1j * points.imag * box.width) / 2
    placed = box.x + 1j * box.y + local * np.exp(1j * box.heading)
    return np.column_stack([placed.real, placed.imag])


@pytest.mark.parametrize(
    ("other", "gap"),
    [
        (Box(10, 0, 0, 4, 2), 6),
        (Box(7, 6, 0, 4, 2), 5),  # corner to corner, 3 by 4
        (Box(0, -5, math.pi / 2, 4, 2), 2),
        (Box(5, 0, math.pi / 4, 2, 2), 3 - math.sqrt(2)),
        (Box(-4, 0, math.pi, 4, 2), 0),
        (Box(3.5, 0.2, 0, 4, 2), -0.5),
    ],
)
def test_the_gap_between_boxes_at_rest(other, gap):
    assert least_gap(still(Box(0, 0, 0, 4, 2)), still(other)) == pytest.approx(gap, abs=1e-12)


def test_a_car_that_passes_through_a_pedestrian_within_one_step_has_touched():
    car = Box(-10, 0, 0, 4, 2), Box(10, 0, 0, 4, 2)
    assert least_gap(car, still(Box(0, 0.5, 0, 0.5, 0.5))) == pytest.approx(-0.75)
    assert least_gap(car, still(Box(0, 1.5, 0, 0.5, 0.5))) == pytest.approx(0.25)


def test_moving_and_turning_boxes_agree_with_sampled_outlines():
    rng = np.random.default_rng(0)
    for _ in range(12):
        starts = rng.uniform([-9, -9, -4, 2, 1], [9, 9, 4, 5, 2], (2, 5))
        ends = starts + rng.uniform(-1, 1, (2, 5)) * [4, 4, 0.5, 0, 0]
        poses = np.linspace(starts, ends, 40)
        sampled = min(cdist(outline(Box(*a)), outline(Box(*b))).min() for a, b in poses)
        moves = [(Box(*start), Box(*end)) for start, end in zip(starts, ends, strict=True)]
        assert max(least_gap(*moves), 0) == pytest.approx(sampled, abs=0.06)


@pytest.mark.parametrize(
    ("other", "crosses"),
    [
        ([(5, -1), (5, 1)], True),
        ([(10, -1), (10, 1)], True),  # through a point of the line
        ([(12, 9), (12, 5), (30, 5)], True),
        ([(0, 1), (9, 1)], False),
        ([(2, 0), (8, 0)], False),
        ([(-1, -1), (-1, 1)], False),
    ],
)
def test_whether_two_lines_cross(other, crosses):
    line = [(0, 0), (10, 0), (20, 10)]
    assert lines_cross(line, other) == lines_cross(other, line) == crosses


WITHOUT_LIBRARIES = """
import sys
sys.modules.update(gymnasium=None, highway_env=None, libsumo=None, pygame=None)
from ast_sampling import InputError, available, load_problem
print(available("problems"), available("simulators"))
for problem in sys.argv[1:]:
    try:
        load_problem(problem)
    except InputError as error:
        print(error)
"""


def test_without_their_libraries_the_adapters_are_listed_and_say_what_to_install(tmp_path):
    problems = "highway-cut-in", "sumo-crossing", f"{ROOT}/examples/cart_pole.py:problem"
    output = run([sys.executable, "-c", WITHOUT_LIBRARIES, *problems], tmp_path).stdout
    assert "Cannot be loaded" not in output
    for extra in ("highway", "sumo", "gymnasium"):
        assert f'pip install "ast-sampling[{extra}]"' in output
