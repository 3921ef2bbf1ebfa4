"""`watch`, beside real runs in other processes."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time

import pytest
from helpers import COMMAND, ROOT, cli, cli_json, interrupt_after, wait_for, write, write_problem
from toys import Walk, walk

from ast_sampling import (
    Gaussian,
    InputError,
    Problem,
    Study,
    Uniform,
    boundary,
    campaign,
    estimate,
    open_campaign,
    open_run,
    resume,
    search,
    watch,
)
from ast_sampling.results.folders import lock_folder
from ast_sampling.results.store import Store

# Each episode takes a moment, and some raise, until a file called `go` exists.
HELD_BACK = """
    class Slow(Walk):
        def simulate(self, actions, s_0):
            if not os.path.exists("go"):
                time.sleep(0.05)
                misbehave("raise" if actions[0, 0] > 1.2 else None)
            return super().simulate(actions, s_0)

    problem = walk(Slow(limit=5.0))
"""


@contextlib.contextmanager
def started(*arguments, cwd):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *arguments], cwd=cwd, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def unfinished(folder, **options):
    with pytest.raises(KeyboardInterrupt):
        search(walk(), "random", out=folder, on_progress=interrupt_after(3000), **options)
    return open_run(folder)


def began_ago(folder, seconds):
    with Store.open(folder) as store:
        start = store.read_one("run", "start") | {"time": time.time() - seconds}
        store.write({"run": {"start": start}})


@pytest.mark.slow
def test_it_follows_a_search_to_its_end_and_gives_its_gate(tmp_path):
    problem, seen = write_problem(tmp_path, HELD_BACK), []

    def look(status):
        seen.append(status)
        if status.best and status.errors:
            (tmp_path / "go").touch()

    options = ["--solver", "random", "--episodes", "2000", "--fail-if-found", "--out", "run"]
    with started("run", problem, *options, cwd=tmp_path):
        last = watch(tmp_path / "run", wait=60, on_status=look)

    during = next(each for each in seen if each.best and each.errors)
    assert (during.state, during.budget) == ("running", {"episodes": 2000})
    assert 0 < during.share == during.episodes / 2000 < 1
    assert during.seconds_left > 0
    assert "the wheel came off" in str(during)
    run = open_run(tmp_path / "run")
    assert (last.state, last.exit_status, last.seconds_left) == ("ended", 1, None)
    assert (last.errors, last.best.episode) == (run.errors, run.best.episode)
    assert str(run) in str(last)


@pytest.mark.slow
def test_the_command_logs_a_run_and_says_when_it_was_killed(tmp_path):
    problem = write_problem(tmp_path, HELD_BACK)
    with (
        started("watch", "run", "--wait", "60", cwd=tmp_path) as watcher,
        started("run", problem, "--solver", "random", "--out", "run", cwd=tmp_path) as runner,
    ):
        assert "the search is running" in watcher.stdout.readline()
        runner.send_signal(signal.SIGKILL)
        words = watcher.stdout.read()
        assert watcher.wait() == 3
    assert "no process is working on it" in words
    assert "ast-sampling resume run" in words


@pytest.mark.slow
def test_it_follows_a_campaign_and_tells_of_a_broken_job_at_once(tmp_path):
    write_problem(tmp_path, HELD_BACK)
    write_problem(tmp_path, "problem = walk(FaultyWalk(['raise'], share=1))", "broken.py")
    plan = 'problems = ["broken.py:problem", "case.py:problem"]\nsolvers = ["random"]\nseeds = 1'
    write(tmp_path / "all.toml", f"{plan}\nepisodes = 2000\nworkers = 1\n")
    with started("campaign", "all.toml", "--out", "all", cwd=tmp_path):
        wait_for((tmp_path / "all/campaign.json").exists)
        during = wait_for(lambda: (it := watch(tmp_path / "all", once=True)).best and it)
        (tmp_path / "go").touch()
        last = watch(tmp_path / "all")
    assert (during.state, during.jobs, during.ended_jobs, during.broken_jobs) == (
        "running",
        2,
        1,
        1,
    )
    assert 0.5 < during.share < 1
    assert during.seconds_left > 0
    assert (last.state, last.share, last.exit_status) == ("ended", 1, 1)
    job = open_campaign(tmp_path / "all").jobs[1]
    assert last.best.surprise == job.surprise
    assert last.best_in_words.endswith(job.name)


@pytest.mark.slow
def test_a_campaign_gives_the_likeliest_failure_and_the_totals_of_all_jobs(tmp_path):
    problems = {"far": walk(Walk(10)), "near": walk(Walk(2)), "safe": walk(Walk(1e9))}
    plan = {"problems": problems, "solvers": ["random"], "seeds": 1, "episodes": 100, "workers": 0}
    runs = [open_run(job.folder) for job in campaign(plan, out=tmp_path).jobs]
    status = watch(tmp_path)
    assert status.best.surprise == min(run.best.surprise for run in runs[:2])
    assert ", in near, random, seed 0" in str(status)
    assert status.steps == sum(run.steps for run in runs)

    shutil.rmtree(runs[1].folder)
    status = watch(tmp_path, wait=0)
    assert (status.state, status.ended_jobs, status.share) == ("stopped", 2, 2 / 3)


def test_a_study_waits_for_its_open_requests(tmp_path):
    problem = Problem(None, Gaussian(std=[1.0]), 5)
    with Study(problem, "random", out=tmp_path, episodes=40, batch=8) as study:
        for _ in range(2):
            for request in study.ask():
                study.tell(request.id, -1, distance=2.5)
        first, *others = study.ask()
        study.tell(first.id, -1, distance=2.5)
        status = watch(tmp_path, once=True)
        assert (status.kind, status.state, status.open_requests) == (
            "study",
            "waiting",
            len(others),
        )
        assert status.closest_distance == 2.5

        def answer(_):
            while requests := study.ask():
                for request in requests:
                    study.tell(request.id, -1, distance=1.5)

        assert watch(tmp_path, on_status=answer).state == "ended"


@pytest.mark.slow
def test_the_time_left_follows_the_pace_since_the_run_was_resumed(tmp_path):
    first = unfinished(tmp_path, episodes=1000)
    with pytest.raises(KeyboardInterrupt):
        resume(tmp_path, problem=walk(), on_progress=interrupt_after(first.steps + 3000))
    began_ago(tmp_path, 1e6)
    episodes = open_run(tmp_path).episodes
    with lock_folder(tmp_path):
        status = watch(tmp_path, once=True)
    each = 1e6 / (episodes - first.episodes)
    assert status.seconds_left == pytest.approx(each * (1000 - episodes), rel=1e-3)


def test_a_time_limit_cuts_the_time_left_and_silence_is_told(tmp_path):
    unfinished(tmp_path, episodes=10**6, time_limit=9 * 3600)
    began_ago(tmp_path, 3 * 3600)
    os.utime(tmp_path / "run.db", (time.time() - 1800,) * 2)
    with lock_folder(tmp_path):
        words = str(watch(tmp_path, once=True))
    assert "about 6 h" in words
    assert "has saved nothing for 30 min" in words


@pytest.mark.slow
def test_an_ended_run_is_running_again_as_soon_as_it_is_extended(tmp_path):
    search(walk(), "random", episodes=50, out=tmp_path)
    with lock_folder(tmp_path):  # as `explain` has it
        assert watch(tmp_path).state == "ended"
    seen = []

    def look(_):
        if not seen:
            seen.append(watch(tmp_path, once=True))

    resume(tmp_path, problem=walk(), episodes=200, on_progress=look)
    assert (seen[0].state, seen[0].budget) == ("running", {"episodes": 200})


@pytest.mark.slow
def test_estimates_and_maps_end_with_their_own_answers(tmp_path):
    options = {"method": "monte-carlo", "episodes": 300, "high_below": 1e-3}
    rate = estimate(walk(), out=tmp_path / "rate", **options)
    status = watch(tmp_path / "rate")
    assert (status.probability, status.exit_status) == (rate.interval, 1)
    assert status.result.high == rate.high

    ranges = walk(horizon=2, initial_state={"x": Uniform(0, 20)})
    found = boundary(ranges, episodes=30, out=tmp_path / "map")
    assert str(found) in str(watch(tmp_path / "map"))


def test_a_stopped_gate_is_no_pass_in_json(tmp_path):
    run = unfinished(tmp_path / "run", budget=50_000)
    said = cli_json("watch", "run", "--once", cwd=tmp_path, status=3)
    assert (said["state"], said["budget"]) == ("stopped", {"steps": 50_000})
    assert said["result"] == json.loads(json.dumps(run.to_dict()))


def test_what_the_first_release_stored_can_be_watched(tmp_path):
    stored = shutil.copytree(ROOT / "tests/data/release-0.1", tmp_path / "stored")
    folders = [stored / "campaign", *(each.parent for each in stored.rglob("run.db"))]
    states = {(it.kind, it.state) for it in (watch(each, once=True) for each in folders)}
    assert {("search", "ended"), ("search", "stopped"), ("campaign", "ended")} <= states


def test_one_look_says_that_it_does_not_wait(tmp_path, caplog):
    with pytest.raises(InputError, match="is not a run folder"):
        watch(tmp_path, once=True, wait=20)
    assert "wait has no effect with once" in caplog.text


def test_a_folder_that_holds_no_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a run folder"):
        watch(tmp_path / "typo", wait=0)
    assert not (tmp_path / "typo").exists()
    assert "wait must" in cli("watch", ".", "--wait", "-1", cwd=tmp_path, status=2).stderr
