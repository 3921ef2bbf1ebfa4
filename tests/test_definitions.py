"""Named constants, quantities and sub-formulas, which a problem's formulas share."""

import math

import numpy as np
import pytest
from helpers import write, write_problem
from signal_toys import FORMS, BySteps, positions, sample
from toys import walk

from ast_sampling import InputError, campaign, resume, search
from ast_sampling.report.provenance import requirement_facts

# Out of order, and `high` hides a signal.
DEFINITIONS = {
    "high": "slack < 0",
    "slack": "top - x",
    "top": 1.5,
    "patience": "2 * tick",
    "tick": 0.5,
    "floor": -3,
}


@pytest.mark.parametrize("form", FORMS)
def test_they_serve_the_requirements_and_the_validity_rule(form):
    problem = walk(
        form(99, -99),
        12,
        definitions=DEFINITIONS,
        requirements="always(high => eventually[0, patience](not high))",
        validity="always(x > floor)",
    )
    paths = sample(problem.replace(name="copy"), steps=600)
    walks = [positions(path) for path in paths]
    is_valid = np.array([x.min() > -3 for x in walks])
    is_stuck = np.array([len(x) >= 3 and x[-3:].min() > 1.5 for x in walks])
    assert (is_stuck & is_valid).any()
    assert not is_valid.all()
    assert not any(x[t : t + 3].min() > 1.5 for x in walks for t in range(len(x) - 3))
    np.testing.assert_array_equal(paths.episodes.ruled_out, ~is_valid)
    np.testing.assert_array_equal(paths.episodes.failed, is_stuck & is_valid)


@pytest.mark.parametrize(
    ("definitions", "message"),
    [
        (["a"], "must be a table"),
        ({1: 2}, "must be text"),
        ({"a": True}, "must be a number or a formula"),
        ({"a": math.nan}, "must be a number or a formula"),
        ({"a": 10**400}, "must be a number or a formula"),
        ({"a": np.ones(2)}, "must be a number or a formula"),
        ({"top speed": 3}, "must be one word"),
        ({"True": 3}, "not true, false or inf"),
        ({"a": "x <"}, "the definition 'a': .* neither a comparison nor a flag"),
        ({"a": "b", "b": "F[0, a] x"}, "go in a circle: a uses b uses a"),
        ({"x": "x + 1"}, "goes in backticks"),
        ({"x": 2}, "'x < 3' names no signal"),
    ],
)
def test_bad_ones_are_refused(definitions, message):
    with pytest.raises(InputError, match=message):
        walk(definitions=definitions, requirements="always(x < 3)")


def test_a_misspelt_one_is_named():
    problem = walk(BySteps(), definitions={"ceiling": 3}, requirements="always(x < celing)")
    with pytest.raises(InputError, match="Did you mean 'ceiling'"):
        search(problem, workers=0)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_those_of_a_problem_file_reach_the_workers_and_count_for_resuming(tmp_path):
    write_problem(tmp_path, "from signal_toys import *\nproblem = walk(BySteps(20))")
    text = 'base = "case.py:problem"\nrequirements = "G(-far < x < top)"\n'
    text += "[definitions]\ntop = 3\nfar = inf"
    file = write(tmp_path / "p.toml", text)
    result = search(file, budget=3000, workers=1, out="run")
    assert result.best.trace["x"][-1] >= 3 > result.best.trace["x"][:-1].max()
    assert requirement_facts(result)["Definition of top"] == "3.0"
    assert resume("run", budget=3500, workers=0).steps > 3000

    write(file, text.replace("top = 3", "top = 4"))
    with pytest.raises(InputError, match=r"definitions\.top was 3\.0 and is now 4\.0"):
        resume("run", budget=4000, workers=0)


def test_a_campaign_varies_one_and_keeps_the_others():
    limits = {"top": 3, "bottom": -1000}
    problem = walk(
        BySteps(1000), definitions=limits, requirements="G(min(top - x, x - bottom, 1) > 0)"
    )
    plan = {"problems": {"walk": problem}, "grid": {"definitions.top": [3, 1000]}, "workers": 0}
    jobs = campaign(plan | {"episodes": 30, "solvers": ["random"]}, out="jobs").jobs
    assert [job.verdict for job in jobs] == ["failed", "passed"]
