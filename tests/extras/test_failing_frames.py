"""The pictures of the simulators that need an extra. test_report_answers.py has the others'."""

from pathlib import Path

import pytest
from report_cases import assert_shows_contact, saved

from ast_sampling import Gaussian, Problem
from ast_simulators import sumo


@pytest.mark.parametrize("problem", ["highway-cut-in", "sumo-crossing"])
def test_the_failing_frame_shows_contact(problem):
    saved(problem, solver="auto", episodes=200, stop_at_first_failure=True)
    assert_shows_contact("run")


@pytest.mark.parametrize("time_step", [0.1, 0.5])
def test_sumos_failing_frame_shows_contact_whatever_the_time_step(time_step):
    config = Path(sumo.__file__).with_name("data") / "crossing.sumocfg"
    names = ["pedestrian_pace", "pedestrian_sight"]
    simulator = sumo.Sumo(
        config, "ego", pedestrians=["pedestrian"], time_step=time_step, channels=names
    )
    blind = Gaussian(std=[0.3, 0.01], names=names)
    saved(Problem(simulator, blind, horizon=round(5 / time_step)), episodes=14, keep=4)
    assert_shows_contact("run")
