"""The pictures of the simulators that need an extra. test_report_answers.py has the others'."""

import pytest
from report_cases import assert_shows_contact, saved


@pytest.mark.parametrize(("problem", "episodes"), [("highway-cut-in", 60), ("sumo-crossing", 60)])
def test_the_failing_frame_shows_contact(problem, episodes):
    saved(problem, solver="auto", episodes=episodes, workers=1, keep=10)
    assert_shows_contact("run")
