"""An FMU as the controller, and the default controller on the public scenario sets."""

import sys

import numpy as np
import pytest
from ego_scenes import play, two_cars
from helpers import ROOT, run, write

from ast_sampling import InputError, check, search
from ast_simulators import OpenScenario

SETS = ROOT.parent / "shared/openscenario"
ALKS = sorted(SETS.glob("alks/*/concrete_scenarios/*.xosc"))
NCAP = sorted([*SETS.glob("ncap/*/NCAP/AEB*/*.xosc"), *SETS.glob("ncap/*/NCAP/CA-*/*.xosc")])
needs_sets = pytest.mark.skipif(not ALKS, reason="the scenario sets are not beside the checkout")

BRAKE = """
from pythonfmu import Fmi2Causality as Kind, Fmi2Slave, Real

class Brake(Fmi2Slave):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.lead_gap = self.v = self.demand = self.effort = 0.0
        for name, kind in [("lead_gap", Kind.input), ("v", Kind.input), ("demand", Kind.output)]:
            self.register_variable(Real(name, causality=kind))

    def do_step(self, time, step):
        self.effort += step * (self.lead_gap < 3 * self.v)
        self.demand = -4 * self.effort
        return True
"""


class Brake:
    effort = 0.0

    def __call__(self, view):
        self.effort += view.time_step * (view.lead.gap < 3 * view.speed)
        return -4 * self.effort


def test_an_fmu_drives_as_the_same_class_does(tmp_path):
    write(tmp_path / "brake.py", BRAKE)
    run([sys.executable, "-m", "pythonfmu", "build", "-f", "brake.py"], tmp_path)
    file, fmu = two_cars(tmp_path, 60), tmp_path / "Brake.fmu"
    with pytest.raises(InputError, match="has the input v"):
        OpenScenario(file, fmu)
    wiring = {"file": fmu, "inputs": {"v": "speed"}}
    with pytest.raises(InputError, match="no output called acceleration"):
        OpenScenario(file, wiring)
    simulator = OpenScenario(file, wiring | {"outputs": {"acceleration": "demand"}})
    expected = play(OpenScenario(file, Brake))[1]["speed"]
    for _ in range(2):
        assert play(simulator)[1]["speed"] == pytest.approx(expected)
    assert expected[-1] == 0
    assert fmu in simulator.files
    simulator.close()


@needs_sets
@pytest.mark.slow
@pytest.mark.parametrize("file", ALKS + NCAP, ids=lambda file: file.stem)
def test_the_default_controller_drives_each_public_scenario(file):
    index, trace = play(OpenScenario(file, time_step=0.1))
    assert not trace["ruled_out"][-1]
    assert np.abs(trace["lane_offset"]).max() < 0.2
    assert index == -1 or trace["avoidable"][-1] == 0


@needs_sets
@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["4_4_1_cut_in", "VRU_CPNCO_2023"])
def test_check_passes_and_a_search_finds_a_verified_failure(name):
    problem = OpenScenario(next(each for each in ALKS + NCAP if name in each.name)).problem()
    report = check(problem)
    assert report, report
    assert search(problem, episodes=200, workers=0, seed=0).best.verified
