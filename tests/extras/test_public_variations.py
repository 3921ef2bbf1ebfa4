"""The variation files of the public ALKS and Euro NCAP sets, which are kept beside the checkout."""

import numpy as np
import pytest
from helpers import ROOT

from ast_sampling import load_problem
from ast_sampling.solvers.grid import grid_of
from ast_simulators.openscenario.constraints import named_values
from ast_simulators.openscenario.player import Scenario
from ast_simulators.openscenario.variations import Variation

SETS = ROOT.parent / "shared/openscenario"
pytestmark = pytest.mark.skipif(not SETS.is_dir(), reason="the public sets are not here")


def test_all_load_and_their_draws_keep_the_constraints():
    files = [it for it in SETS.rglob("*.xosc") if b"<ParameterValueDistribution" in it.read_bytes()]
    assert len(files) == 124
    for file in files:
        problem = load_problem(file)
        variation, space = Variation(file), problem.space
        scenario, law = Scenario(variation.scenario_file), space.initial
        normals = np.random.default_rng(0).standard_normal((20, space.initial_size))
        for state in space.initial_states(normals):
            values = named_values(law.names, law.levels(), state)
            assert scenario.allows(variation.fixed | values), file


def test_the_grid_of_the_cut_in():
    (file,) = SETS.glob("alks/*/*4_4_1*variation.xosc")
    # The other car is at 10 km/h in 5 pairs of speeds, which rules out a lateral 3 m/s. It is
    # faster in 10, with all 6 lateral speeds. The remaining parameters have 350 combinations.
    assert len(grid_of(load_problem(file).space.initial)) == (5 * 5 + 10 * 6) * 350
