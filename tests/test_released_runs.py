"""What a release stored still works. That release wrote the fixtures; never make them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

import ast_sampling as ast

RUNS = ("killed", "explained", "learner", "seeds")
PROBLEMS = {"seeds": "seeded.py:problem"}  # it has moved since
OPTIMUM = 10**2 / 30 / 2  # of walk1d


@pytest.fixture(autouse=True)
def _fixtures(tmp_path):
    shutil.copytree(ROOT / "tests/data/release-0.1", tmp_path, dirs_exist_ok=True)


def expected(name):
    """What the release itself read from the fixture."""
    return json.loads(Path(f"expected/{name}.json").read_text())


def assert_holds(today, released):
    """Every value is as it was, at any depth. There may be new keys."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(today[key], value)
    elif isinstance(released, list):
        for pair in zip(today, released, strict=True):
            assert_holds(*pair)
    else:
        assert today == released


def contents(result):
    kept = [each.to_dict() for each in result.best_failures]
    return result.to_dict() | {"kept": kept, "progress_rows": len(result.progress)}


@pytest.mark.parametrize("name", RUNS)
class TestEveryRun:
    def test_it_opens_whole_and_is_left_as_it_is(self, name):
        before = Path(name, "run.db").read_bytes()
        result, released = ast.open_run(name), expected(name)
        for extra in ("uninterrupted", "explanation", "policy_actions"):
            released.pop(extra, None)
        assert_holds(contents(result), released)
        assert all(
            len(each.trace["distance"]) == len(each.actions) for each in result.best_failures
        )
        assert Path(name, "run.db").read_bytes() == before

    def test_it_replays(self, name):
        report = ast.replay(name, problem=PROBLEMS.get(name))
        assert report.outcomes == ["failed"] * len(expected(name)["kept"])
        assert report.changes == []

    def test_it_reports(self, name):
        best = expected(name)["best"]
        page = Path(ast.write_report(name)).read_text()
        assert f"{best['surprise'] or best['log_likelihood']:.4g}" in page

    def test_it_goes_on_and_compares_with_what_it_was(self, name):
        shutil.copytree(name, "before")
        more = {"episodes": 2 * expected(name)["episodes"] + 400}
        result = ast.resume(name, problem=PROBLEMS.get(name), **more)
        assert (result.status, result.best.verified) == ("finished", True)
        assert result.episodes > more["episodes"] - 20
        assert result.best.return_ >= expected(name)["best"]["return"]
        (difference,) = ast.compare("before", name).scenarios
        assert difference.old_surprise == expected(name)["best"]["surprise"]
        assert difference.new_surprise == result.best.surprise


def test_the_killed_run_ends_as_the_uninterrupted_one_did():
    result, whole = ast.resume("killed"), expected("killed")["uninterrupted"]
    assert (result.status, result.episodes) == ("finished", whole["episodes"])
    assert result.first_failure_step == whole["first_failure_step"]
    assert OPTIMUM <= result.best.surprise == pytest.approx(whole["best"]["surprise"], rel=1e-3)


def test_the_explanation_opens_is_reported_and_can_be_made_again():
    released = expected("explained")["explanation"]
    assert_holds(ast.open_explanation("explained").to_dict(), released)
    assert "pedestrian_acceleration_y is" in Path(ast.write_report("explained")).read_text()
    causes = {each["channel"] for each in released["modes"][0]["causes"]}
    assert {each.channel for each in ast.explain("explained").modes[0].causes} == causes


@pytest.mark.parametrize("source", ["learner", "policy.npz"])
def test_the_learners_policy_acts_as_it_did(source):
    problem = ast.load_problem("walk1d")
    with ast.BatchSampler(problem, ast.load_policy(source, problem), workers=0, seed=3) as sampler:
        actions = sampler.obtain_samples(0, 1).actions
    np.testing.assert_allclose(actions, expected("learner")["policy_actions"], atol=1e-5)


def test_the_campaign_opens_reports_goes_on_and_compares():
    assert_holds(ast.open_campaign("campaign").rows, expected("campaign"))
    assert "1 of 2 jobs failed" in Path(ast.write_report("campaign")).read_text()
    shutil.copytree("campaign", "before")
    again = ast.campaign("campaign.toml", out="campaign", workers=0)
    assert [job.verdict for job in again.jobs] == ["failed", "passed"]
    assert [each.change for each in ast.compare("before", "campaign").scenarios] == ["same"] * 2


def test_a_campaigns_job_replays_and_resumes_in_its_variant():
    job = ast.open_campaign("campaign").jobs[1]
    assert ast.replay(job.folder).outcomes == ["failed"] * 2
    result = ast.resume(job.folder, budget=9000)  # although its folder has moved
    assert 44**2 / 60 <= result.best.surprise < job.surprise  # from 1 to 45 in 30 steps


def test_the_suite_replays():
    report = ast.replay("suite.json", workers=0)
    assert (report.outcomes, report.changes) == (["failed"] * 3, [])
    surprises = [each["surprise"] for each in expected("explained")["kept"]]
    assert [path["surprise"] for path in report.paths.values()] == pytest.approx(surprises)
