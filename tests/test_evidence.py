"""A pass is earned: a gate, a comparison or a suite with nothing to go on exits with 3."""

import os
import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, cli, write_problem
from toys import Walk, walk

from ast_sampling import Gaussian, Signals, assert_no_failure, compare, export, replay, search

SAFE = walk(Walk(1000))


def never(initial_state, actions, signals):
    return False


def only_undisturbed(initial_state, actions, signals):
    return not actions.any()


def seldom(initial_state, actions, signals):
    return actions[0, 0] > 2.3  # one draw in a hundred


THIN = {
    "all ruled out": (SAFE.replace(validity=never), {}),
    "all but the undisturbed": (SAFE.replace(validity=only_undisturbed), {}),
    "nearly all": (SAFE.replace(validity=seldom), {}),
    "out of time": (SAFE, {"time_limit": 1e-9}),
}


@pytest.mark.parametrize("case", THIN)
def test_next_to_nothing_is_no_pass_and_no_gain(case):
    problem, options = THIN[case]
    options = options | {"solver": "random", "episodes": 300, "workers": 0}
    thin = search(problem, fail_if_found=True, **options)
    assert (thin.verdict, thin.exit_status) == ("error", 3)
    assert str(thin).startswith("No verdict")
    with pytest.raises(AssertionError, match="No verdict"):
        assert_no_failure(problem, **options)
    comparison = compare(search(walk(), "random", episodes=300, workers=0), thin)
    assert (comparison.scenarios[0].change, comparison.exit_status) == ("unknown", 3)


def test_a_rule_that_leaves_half_is_evidence():
    problem = SAFE.replace(validity=lambda _, actions, __: actions[0, 0] >= 0)
    assert search(problem, "random", episodes=100, workers=0, fail_if_found=True).exit_status == 0


class Timed(Walk):
    def __init__(self, limit=5, time_step=0.1):
        self.limit, self.time_step = limit, time_step

    def describe_signals(self):
        return Signals(self.time_step)


WINDY = walk(Timed(), 10, disturbance={"wind": Gaussian(1.0), "other": Gaussian(1.0)})
UNTESTED = {
    "no channel 'wind'": {"disturbance": {"side_wind": Gaussian(1.0), "other": Gaussian(1.0)}},
    "ruled out": {"validity": never},
    "cuts failures short": {"horizon": 1},
    "time step": {"simulator": Timed(1000, 0.01)},
}


@pytest.mark.slow
@pytest.mark.parametrize("reason", UNTESTED)
def test_a_suite_that_no_longer_tests_its_failures_does_not_pass(reason):
    search(WINDY, "random", episodes=120, workers=0, out="run")
    for stored in ("run", export("run", "suite", out="suite.json")):
        report = replay(stored, problem=WINDY.replace(**UNTESTED[reason]), workers=0)
        assert report.exit_status == 3
        assert reason in str(report).partition("No verdict")[2]
        assert replay(stored, problem=WINDY.replace(simulator=Timed(1000)), workers=0)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_full_standard_output_is_not_taken_for_a_failure(flags):
    with Path("/dev/full").open("w") as full:
        command = [*COMMAND, "run", "walk1d", "--episodes", "5", "--workers", "0", *flags]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, os.strerror(28) in done.stderr) == (3, True)


def test_an_internal_error_is_not_taken_for_a_failure(tmp_path):
    body = "import ast_sampling.runs.searching as it\nit.Verification = None\nproblem = walk()"
    problem = write_problem(tmp_path, body)
    done = cli("run", problem, "--episodes", "5", "--workers", "0", cwd=tmp_path, status=3)
    assert "TypeError" in done.stderr


@pytest.mark.parametrize("change", [{"requirements": "always(trace < 1000)"}, {"horizon": 1}])
def test_a_test_that_was_removed_is_no_gain(change):
    strict = SAFE.replace(requirements={"near": "always(trace < 8)"})
    old, new = (
        search(it, "random", episodes=60, workers=0) for it in (strict, strict.replace(**change))
    )
    assert (old.verdict, new.verdict, compare(old, new).exit_status) == ("failed", "passed", 3)
