"""Starting from an earlier run: `run --from`."""

import numpy as np
import pytest
from helpers import cli_json, findings
from test_solvers import interrupt_after
from toys import BlindWalk, Walk, walk

from ast_sampling import Gaussian, InputError, Interrupted, Uniform, replay, resume, search

NAMED = {"wind": Gaussian(1.0), "rain": Gaussian(1.0)}


class SecondChannel(Walk):
    def simulate(self, actions, s_0):
        return super().simulate(actions[:, 1:], s_0)


@pytest.fixture
def earlier():
    return search(walk(Walk(30), disturbance=NAMED), episodes=400, workers=0, out="earlier")


def test_channels_match_by_name(earlier):
    problem = walk(SecondChannel(30), 40, disturbance={"fog": Uniform(1, 3), "wind": Gaussian(1.0)})
    result = search(problem, "random", episodes=50, workers=0, start_from="earlier")
    assert result.first_failure_step == 40 + 30
    np.testing.assert_array_equal(result.best.actions[:, 1], earlier.best.actions[:, 0])
    assert set(result.best.actions[:, 0]) == {2}


def test_a_fix_that_only_moves_the_boundary_is_found_out(earlier):
    mended = walk(Walk(33), disturbance=NAMED)
    assert replay("earlier", problem=mended, workers=0).outcomes[0] == "survived"
    assert search(mended, "random", episodes=100, workers=0).best is None
    result = search(mended, "random", episodes=100, workers=0, start_from="earlier")
    assert result.best.surprise == pytest.approx(1.15**2 * earlier.best.surprise, rel=0.05)


@pytest.mark.usefixtures("earlier")
def test_a_resumed_run_does_not_need_the_earlier_one(tmp_path):
    problem = walk(Walk(33), disturbance=NAMED)
    settings = {"episodes": 200, "workers": 0, "start_from": "earlier"}
    expected = search(problem, **settings)
    with pytest.raises(Interrupted):
        search(problem, out="run", on_progress=interrupt_after(100), **settings)
    (tmp_path / "earlier/run.db").unlink()
    assert findings(resume("run", problem=problem)) == findings(expected)


@pytest.mark.usefixtures("earlier")
def test_runs_that_have_nothing_to_offer_are_refused():
    with pytest.raises(InputError, match=r"\(wind, rain\) match none of the problem's \(step\)"):
        search("walk1d", start_from="earlier")
    search(walk(BlindWalk(1e9)), "random", episodes=5, workers=0, out="empty")
    with pytest.raises(InputError, match="holds no failure"):
        search("walk1d", start_from="empty")


@pytest.mark.slow
def test_from_the_command_line(tmp_path):
    first = search("walk1d", budget=5000, workers=0, out="first")
    arguments = ["run", "walk1d", "--from", "first", "--solver", "random", "--episodes", "9"]
    assert cli_json(*arguments, cwd=tmp_path)["best"]["surprise"] == first.best.surprise
