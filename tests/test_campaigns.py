"""Campaigns, on real processes. A walk of n steps to a limit of L has least surprise L²/2n."""

import csv
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from helpers import (
    COMMAND,
    ROOT,
    cli,
    cli_json,
    findings,
    is_running,
    wait_for,
    write,
    write_problem,
)
from toys import Walk, walk

from ast_sampling import (
    InputError,
    Uniform,
    campaign,
    open_campaign,
    open_run,
    replay,
    resume,
    search,
)

slow = pytest.mark.slow


def in_process(problems="walk1d", **keys):
    return campaign({"problems": problems, "budget": 3000, "workers": 0} | keys)


def verdicts(result):
    return [job.verdict for job in result.jobs]


def start(*arguments):
    return subprocess.Popen([*COMMAND, "campaign", *arguments], stdout=subprocess.PIPE, text=True)


class Climb(Walk):
    """Fails only upwards."""

    def simulate(self, actions, s_0):
        x = s_0[0] + actions[:, 0].cumsum()
        self._distance = max(0.0, self.limit - x.max())
        return (int((x >= self.limit).argmax()) if not self._distance else -1), x


@slow
def test_each_variant_is_searched_and_judged():
    grid = {"horizon": [20], "simulator": {"limit": [10, 20]}, "initial_state.0": [0, 4]}
    result = in_process(walk(Climb()), grid=grid, surprise_below=2)
    exact = [10**2 / 40, 6**2 / 40, 20**2 / 40, 16**2 / 40]
    assert [job.surprise for job in result.jobs] == pytest.approx(exact, rel=0.05)
    assert verdicts(result) == ["passed", "failed", "passed", "passed"]
    assert result.exit_status == 1
    assert open_campaign("runs/campaign") == result
    alone = search(walk(Climb(), 20, initial_state=[4.0]), budget=3000, workers=0)
    assert findings(open_run(result.jobs[1].folder)) == findings(alone)


def test_a_variant_fixes_one_value_of_a_searched_initial_state():
    problem = walk(initial_state={"x": Uniform(-1, 1), "other": Uniform(2, 3)})
    (job,) = in_process(problem, variants=[{"X": 5}]).jobs
    x, other = open_run(job.folder).best.initial_state
    assert x == 5
    assert 2 <= other <= 3


@slow
def test_a_job_is_an_ordinary_run_and_keeps_its_variant():
    (job,) = in_process(variants=[{"threshold": 5}]).jobs
    report = replay(job.folder, workers=0)
    assert (set(report.outcomes), report.changes) == ({"failed"}, [])
    assert set(replay(job.folder, problem="walk1d", workers=0).outcomes) == {"failed"}
    longer = resume(job.folder, budget=4000, workers=0)
    assert longer.best.surprise == pytest.approx(5**2 / 60, rel=0.05)


@slow
def test_only_what_changed_runs_again_and_nothing_is_lost(tmp_path):
    def run(limit, **keys):
        problem = write_problem(tmp_path, f"problem = walk(Walk({limit}))")
        return in_process(problem, solvers="random", **keys)

    (first,) = run(5).jobs
    assert run(5, seeds=2).jobs[0] == first  # its seconds too, so it did not run again
    assert verdicts(run(5, surprise_below=0)) == ["passed"]
    assert verdicts(run(500)) == ["passed"]
    assert run(5, budget=4000).jobs[0].steps > 3000
    assert run(5).jobs == [first]
    assert len(list(Path("runs/campaign/jobs").iterdir())) == 4


def test_a_problem_that_is_edited_meanwhile_is_not_stored_as_the_old_one():
    file = write(Path("p.toml"), 'base = "walk1d"')
    result = campaign(
        {"problems": file, "solvers": "random", "seeds": 2, "budget": 900, "workers": 0},
        on_progress=lambda _: file.write_text('base = "walk1d"\nhorizon = 2'),
    )
    assert verdicts(result) == ["failed", "error"]
    assert "changed while the campaign ran" in result.jobs[1].message


class Licensed(Walk):
    def simulate(self, actions, s_0):
        Path("licence").read_text()
        return super().simulate(actions, s_0)


@slow
def test_a_job_of_errors_never_passes_and_starts_over_once_they_are_gone():
    keys = {"problems": walk(Licensed(1000)), "solvers": "random", "max_errors": 1000}
    result = in_process(**keys)
    assert (verdicts(result), result.exit_status) == (["error"], 3)
    assert "FileNotFoundError" in str(result)
    assert in_process(**keys).rows == result.rows
    Path("licence").touch()
    assert [(job.verdict, job.errors) for job in in_process(**keys).jobs] == [("passed", 0)]


def test_names_stay_text():
    name = '=SUM(A1)</testcase> & "x" ../\x07é'
    problems = {"../up": "walk1d", "gone": "missing.py:problem"}
    result = in_process(problems, variants=[{"name": name}], solvers="random")
    assert result.jobs[0].folder.parent == result.folder / "jobs"
    with (result.folder / "results.csv").open(encoding="utf-8") as file:
        assert [row["name"] for row in csv.DictReader(file)] == [f"'{name}"] * 2
    root = ElementTree.parse(result.folder / "junit.xml").getroot()
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["2", "1", "1"]
    failed, broken = root.iter("testcase")
    assert failed.get("name") == f"../up [{name}], random, seed 0".replace("\x07", "")
    assert "there is no file" in broken.find("error").get("message")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seed": 1}, "Did you mean 'seeds'?"),
        ({"seeds": [1, 1]}, "the seed 1 comes twice"),
        ({"problems": []}, "problems is empty"),
        ({"problems": "wlak1d"}, "Did you mean 'walk1d'?"),
        ({"solvers": [{"use": "cem", "popluation": 9}]}, "Did you mean 'population'?"),
        ({"grid": {"horizon": [9, 0]}}, "horizon must be at least 1"),
        ({"grid": {"initial_state.1": [0]}}, "nothing called 'initial_state.1'"),
        ({"grid": {"simulator.limit": [1]}}, "unknown key in simulator: 'limit'"),
        ({"grid": {"horizon": range(1, 999), "threshold": range(999)}}, "the limit is 100,000"),
        ({"variants": "table.csv"}, "table.csv, row 4, for walk1d: horizon: 'x' is not a number"),
        ({"variants": [{"horizon": 9}, {"Horizon": 9.0}]}, "is already in variant 1"),
        ({"surprise_below": 5, "stop_at_first_failure": True}, "cannot go with surprise_below"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(keys, message):
    Path("table.csv").write_text("horizon\n20\n\nx\n")
    with pytest.raises(InputError, match=re.escape(message)):
        in_process(**keys)
    assert not Path("runs").exists()


@slow
def test_broken_jobs_stop_no_other(tmp_path):
    bodies = {
        "import": "import no_such_module",
        "import-crash": "misbehave('segfault')",
        "import-hang": "misbehave('spin')",
        "crashes": "problem = walk(FaultyWalk(['segfault'], limit=1000))",
        "raises": "problem = walk(FaultyWalk(['raise'], share=1))",
    }
    problems = {name: write_problem(tmp_path, body, f"{name}.py") for name, body in bodies.items()}
    keys = {"solvers": "random", "episodes": 200, "workers": 2, "startup_timeout": 8}
    result = campaign({"problems": problems | {"live": walk(Walk(1000))}} | keys)
    assert (verdicts(result), result.exit_status) == (["error"] * 5 + ["passed"], 3)
    causes = ["no_such_module", "Segmentation", "startup_timeout", "Segmentation", "wheel came off"]
    for job, cause in zip(result.jobs, causes, strict=False):
        assert cause in job.message
    alone = search(problems["crashes"], "random", episodes=200)
    assert findings(open_run(result.jobs[3].folder)) == findings(alone)


@slow
def test_an_episode_that_hangs_is_ended(tmp_path):
    problem = write_problem(tmp_path, "problem = walk(FaultyWalk(['spin'], 0.02, limit=1000))")
    (job,) = campaign({"problems": problem, "solvers": "random", "episodes": 80, "timeout": 1}).jobs
    assert job.verdict == "error"
    assert "time-out of 1 s" in job.message


@slow
def test_the_last_job_takes_over_the_idle_workers_and_ctrl_c_saves_it(tmp_path):
    write_problem(
        tmp_path,
        """
        from pathlib import Path

        class Slow(Walk):
            def simulate(self, actions, s_0):
                Path(f"pid-{os.getppid()}").touch()
                time.sleep(0.1)
                return super().simulate(actions, s_0)

        problem = walk(Slow(1e9))
        """,
    )
    keys = 'problems = ["case.py:problem", "walk1d"]\nsolvers = "random"\nepisodes = 5000'
    process = start(write(tmp_path / "c.toml", keys), "--workers", "2")
    try:
        # One runner at first, and then two workers under keepers of their own.
        wait_for(lambda: len(list(tmp_path.glob("pid-*"))) == 3, 120)
    finally:
        process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
    assert process.returncode == 130
    assert "1 failed, 1 unfinished" in output
    assert open_run(open_campaign("runs/c").jobs[0].folder).episodes > 0
    assert ElementTree.parse("runs/c/junit.xml").find(".//error").get("type") == "unfinished"


@slow
@pytest.mark.exhaustive
def test_a_hundred_jobs_killed_halfway_end_with_the_same_table(tmp_path):
    write_problem(
        tmp_path,
        """
        def build(limit=10.0):
            return FaultyWalk(["raise"], share=1) if limit == 13 else Walk(limit)

        problem = walk(build)
        """,
    )
    keys = 'problems = "case.py:problem"\nsolvers = "random"\nepisodes = 60\nsurprise_below = 3'
    file = write(tmp_path / "c.toml", f"{keys}\ngrid.limit = {list(range(1, 101))}")
    whole = cli_json("campaign", file, "--out", "whole", "--workers", 2, cwd=tmp_path, status=1)
    assert [job["simulator.limit"] for job in whole["jobs"] if job["verdict"] == "error"] == [13]

    process = start(file, "--workers", "2")
    try:
        wait_for(lambda: len(list(tmp_path.glob("runs/c/jobs/*/run.db"))) >= 50, 200)
        family = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.kill()
        process.communicate()
    assert "unfinished" in verdicts(open_campaign("runs/c"))
    cli("campaign", file, cwd=tmp_path, status=1)
    assert Path("runs/c/results.csv").read_text() == Path("whole/results.csv").read_text()
    assert not any(is_running(each.pid) for each in family)


@slow
@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_example(tmp_path):
    jobs = campaign(ROOT / "examples/campaign.toml", workers=0).jobs
    assert [job.variant["name"] for job in jobs] == ["town"] * 4 + ["limit"] * 4
    for job in jobs:
        run = open_run(job.folder)
        assert run.problem["simulator"]["braking"] == job.variant["simulator.braking"]
        assert run.problem["initial_state"]["mode"][3] == job.variant["initial_state.3"]
        assert job.verdict == "passed"


@pytest.mark.slow
def test_jobs_that_run_at_once_have_different_worker_indices(tmp_path):
    problem = write_problem(
        tmp_path,
        f"""
        from pathlib import Path
        from ast_sampling import worker_index
        MEETING = Path({str(tmp_path)!r})
        class Waiting(Walk):
            def simulate(self, actions, s_0):
                (MEETING / f"index-{{worker_index()}}").touch()
                while len(list(MEETING.glob("index-*"))) < 2:
                    time.sleep(0.01)
                return super().simulate(actions, s_0)
        problem = walk(Waiting(limit=1e6))
        """,
    )
    plan = {"problems": [problem], "seeds": 2, "episodes": 5, "workers": 2, "timeout": 30}
    assert [job.verdict for job in campaign(plan).jobs] == ["passed"] * 2
