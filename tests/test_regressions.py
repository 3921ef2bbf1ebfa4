"""compare, regression suites, and the assertion for users' tests."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, write, write_problem
from toys import FaultyWalk, Walk, walk

from ast_sampling import (
    Gaussian,
    InputError,
    Signals,
    assert_no_failure,
    campaign,
    compare,
    export,
    replay,
    search,
)
from ast_sampling.runs.suite import read_suite


class TwoWays(Walk):
    """Fails when the sum of either channel reaches its own limit."""

    def __init__(self, first, second):
        self.limits = np.array([first, second])

    def simulate(self, actions, s_0):
        gaps = (self.limits - np.cumsum(actions, axis=0)).min(axis=1)
        hits = np.flatnonzero(gaps <= 0)
        self._distance = max(0.0, gaps.min())
        return (int(hits[0]) if hits.size else -1), {"gap": gaps}


def run(problem, **options):
    return search(problem, **{"budget": 4000, "workers": 0} | options)


def two_ways(first, second, **options):
    return run(walk(TwoWays(first, second), 10, disturbance=Gaussian(std=[1.0, 1.0])), **options)


def outcome(old, new, **options):
    comparison = compare(old, new, **options)
    return *(each.change for each in comparison.scenarios), comparison.exit_status


def test_new_and_likelier_failures_gate():
    safe = run(walk(Walk(1e9)), solver="random")
    far, near = run(walk(Walk(12))), run(walk(Walk(10)))
    assert outcome(safe, far) == ("new", 1)
    assert outcome(far, near) == ("likelier", 1)
    assert outcome(far, near, tolerance="0.4") == ("same", 0)
    assert outcome(near, far) == outcome(far, safe) == ("better", 0)
    (difference,) = compare(far, near).to_dict()["scenarios"]
    surprises = difference["old_surprise"], difference["new_surprise"]
    assert surprises == pytest.approx((12**2 / 60, 10**2 / 60), rel=0.05)


@pytest.mark.slow
def test_another_seed_raises_no_alarm():
    runs = [two_ways(8, 8, seed=seed) for seed in range(4)]
    assert {outcome(old, new) for old in runs for new in runs} == {("same", 0)}


@pytest.mark.slow
def test_a_new_kind_gates_although_it_is_no_likelier():
    old = two_ways(8, 1e9)
    assert outcome(old, two_ways(1e9, 8, seed=1)) == ("new", 1)
    assert outcome(old, two_ways(1e9, 10)) == ("new", 1)
    enough_for_both = {"budget": 10_000}
    before, after = (two_ways(8, second, **enough_for_both) for second in (1e9, 8.5))
    assert outcome(before, after) == ("new", 1)


def test_errors_and_unfinished_runs_never_pass():
    clean = run(walk(Walk(1e9)), solver="random")
    faulty = run(walk(FaultyWalk(["raise"], limit=1e9)), solver="random")
    for other in (faulty, replace(clean, status="unfinished")):
        assert outcome(clean, other) == outcome(other, clean) == ("unknown", 3)
    assert "the wheel came off" in str(compare(clean, faulty))


def test_another_measure_of_surprise_is_refused():
    old = run(walk(), solver="random")
    with pytest.raises(InputError, match="The disturbance was"):
        compare(old, run(walk(disturbance=Gaussian(std=[2.0])), solver="random"))
    with pytest.raises(InputError, match=r"The time step was 0\.1 and is now 0\.2"):
        compare(replace(old, signals=Signals(0.1)), replace(old, signals=Signals(0.2)))


@pytest.mark.slow
def test_campaigns_are_compared_by_scenario():
    def nightly(out, **limits):
        problems = {name: walk(Walk(limit)) if limit else "no" for name, limit in limits.items()}
        return campaign({"problems": problems, "budget": 3000, "workers": 0}, out=out)

    job = nightly("old", a=10, b=10, c=10, d=10).jobs[0]
    nightly("new", a=10, b=7, c=None, e=10)
    assert outcome("old", "new") == ("same", "likelier", "unknown", "new", "dropped", 1)
    with pytest.raises(InputError, match="two runs or two campaigns"):
        compare(job.folder, "new")


@pytest.mark.slow
def test_a_suite_is_exact_and_replays_in_another_checkout(tmp_path):
    found = run(write_problem(tmp_path / "a/models", "problem = walk(Walk(10))"), out="run")
    export("run", "suite", out="a/tests/suite.json")
    shutil.rmtree("run")
    Path("a").rename("b")
    file = Path("b/tests/suite.json")
    stored = read_suite(file).episodes()[found.best.episode]
    np.testing.assert_array_equal(stored.actions, found.best.actions)
    assert f"    [{float(found.best.actions[0, 0])!r}]," in file.read_text().splitlines()
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))

    report = replay(file, workers=0)
    assert (report.outcomes, report.exit_status) == (["failed"] * len(found.best_failures), 1)
    assert replay(file, problem=walk(Walk(limit=None)), workers=0).exit_status == 3
    assert "cuts failures short" in str(replay(file, problem=walk(horizon=2), workers=0))
    write_problem(tmp_path / "b/models", "problem = walk(Walk(1000))")
    assert "no longer fails" in cli("replay", file, "--workers", 0, cwd=tmp_path).stdout


@pytest.mark.slow
def test_a_suite_of_a_job_keeps_its_variant_and_names_the_requirement(tmp_path):
    write(tmp_path / "a/p.toml", 'base = "walk1d"\nrequirements.near = "always(position < 50)"')
    keys = 'problems = "p.toml"\nbudget = 3000\ngrid = { threshold = 1e9, "initial_state.0" = 45 }'
    (job,) = campaign(write(tmp_path / "a/c.toml", keys), workers=0).jobs
    export(job.folder, "suite", out="a/suite.json")
    shutil.rmtree("runs")
    Path("a").rename("b")
    report = replay("b/suite.json", workers=0)
    assert {tuple(each["violated"]) for each in report.to_dict()["replays"]} == {("near",)}
    assert "breaking near" in str(report)
    assert report.changes == []


def test_a_damaged_suite_is_refused():
    run("walk1d", solver="random", out="run")
    text = export("run", "suite").path.read_text()
    suite = json.loads(text)
    case = suite["failures"][0]
    for content, message in [
        (text[:200], "cannot be read as a suite"),
        ("[]", "no suite_format"),
        (json.dumps(suite | {"suite_format": 2}), "newer ast-sampling"),
        (json.dumps(suite | {"failures": [case, case]}), "the same episode"),
        (json.dumps(suite | {"failures": [case | {"actions": [[1, 2]]}]}), "1 in each action"),
        (json.dumps(suite | {"problem": None}), "--problem"),
    ]:
        Path("suite.json").write_text(content)
        with pytest.raises(InputError, match=message):
            replay("suite.json", workers=0)


def test_the_assertion():
    options = {"budget": 3000, "workers": 0}
    assert assert_no_failure(walk(), surprise_below=1.6, **options).best.surprise >= 10**2 / 60
    for problem, threshold, message in [
        (walk(), 1.8, "no failure with surprise below 1.8"),
        (walk(), None, "Found a failure"),
        (walk(FaultyWalk(["raise"], 0.1)), 1.6, "the wheel came off"),
        (walk(FaultyWalk(["raise"], 1)), None, "the wheel came off"),
    ]:
        with pytest.raises(AssertionError, match=message):
            assert_no_failure(problem, surprise_below=threshold, **options)
