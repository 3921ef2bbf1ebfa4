"""`batch` sets how many different episodes a solver asks for at a time."""

import re
import resource
import shutil

import numpy as np
import pytest
from helpers import ROOT, cli, findings, interrupt_after
from test_seeds import seeded
from toys import BlindWalk, Walk, walk

import ast_sampling as ast
from ast_sampling.engine.driver.dispatcher import Dispatcher
from ast_sampling.report.provenance import search_command, search_facts
from ast_sampling.runs import recorder, searching
from ast_sampling.runs.idle_workers import IdleWorkers

PLAIN = ("random", "cem", "cma-es", "ga", "mcts", "go-explore")
TINY = {"hidden_size": 4, "batch_size": 60, "policy": "mlp"}


@pytest.fixture
def asked(monkeypatch):
    """How many episodes could start at once in each request of a search, but for single checks."""
    sizes, run = [], Dispatcher.run

    def noting(self, batch):
        sizes.append(batch.startable)
        return run(self, batch)

    def search(problem, solver, batch, rounds=6, **options):
        sizes.clear()
        episodes = (rounds + 1) * batch + 10
        result = ast.search(problem, solver, episodes=episodes, batch=batch, workers=0, **options)
        return [size for size in sizes if size > 1][:rounds], result

    monkeypatch.setattr(Dispatcher, "run", noting)
    return search


def assert_all_differ(result, batch, rounds=6):
    history = result.history[~result.history.is_replay][1 : 1 + rounds * batch]
    for first in range(0, len(history), batch):
        assert len({each["actions"].tobytes() for each in history[first : first + batch]}) == batch


@pytest.mark.parametrize("batch", [3, 37])
@pytest.mark.parametrize("solver", [*PLAIN, "auto"])
def test_a_solver_asks_for_a_batch_of_different_episodes(solver, batch, asked):
    problem = seeded(99).replace(horizon=3) if solver == "auto" else walk(horizon=10)
    sizes, result = asked(problem, solver, batch)
    assert sizes == [batch] * 6
    assert_all_differ(result, batch)


@pytest.mark.parametrize("batch", [3, 37])
@pytest.mark.parametrize("simulator", [Walk, BlindWalk])
def test_auto_fills_each_batch_with_a_model_and_without(simulator, batch, asked):
    sizes, result = asked(walk(simulator(), 10), "auto", batch, rounds=12)
    assert sizes == [batch] * 12
    assert_all_differ(result, batch, rounds=3)


def test_a_tree_as_deep_as_the_episode_repeats_none(asked):
    assert_all_differ(asked(walk(horizon=1), "mcts", 32)[1], 32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("trpo", {}),
        ("backward", {}),
        ("ppo", {"sampler": "hierarchical", "loop": "closed"}),
        ("ppo", {"sampler": "multi-task", "tasks": 2}),
    ],
)
def test_a_learner_draws_a_batch_at_a_time(solver, options, asked):
    problem = walk(horizon=10, initial_state=ast.Gaussian(1.0))
    if "loop" in options:
        problem = ast.load_problem("walk1d").replace(horizon=10)
    sizes, result = asked(problem, solver, 5, rounds=8, solver_options=TINY | options)
    assert sizes == [5] * 8
    assert_all_differ(result, 5, rounds=8)


def test_a_generation_grows_to_whole_batches(caplog):
    def run(batch, population):
        options = {"batch": batch, "solver_options": {"population": population}}
        return ast.search("walk1d", "cem", episodes=190, workers=0, **options)

    assert findings(run(32, 50)) == findings(run(None, 64))
    assert not caplog.messages
    assert findings(run(80, 10)) == findings(run(None, 80))
    assert caplog.messages == ["the option population has no effect below the setting batch=80"]


def test_stopping_at_the_first_failure_runs_whole_batches(asked):
    sizes, result = asked(walk(horizon=4), "cem", 20, stop_at_first_failure=True, rounds=4)
    assert (sizes, result.failures) == ([20] * 4, 0)


@pytest.mark.parametrize("solver", ["mcts", pytest.param("cem", marks=pytest.mark.slow)])
def test_a_run_keeps_its_batch_when_resumed_on_workers(solver, monkeypatch):
    options = {"episodes": 250, "batch": 7, "workers": 0}
    whole = ast.search("walk1d", solver, **options)
    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(ast.Interrupted):
        ast.search("walk1d", solver, out="run", on_progress=interrupt_after(3500), **options)
    with pytest.raises(ast.InputError, match="batch cannot change"):
        ast.resume("run", batch=8)
    resumed = ast.resume("run", workers=2 * (solver == "cem"))
    assert findings(resumed) == findings(whole)
    assert "--batch 7" in search_command(resumed)
    assert search_facts(resumed)["Solver"].endswith("7 episodes at a time")


class Stubborn(ast.Solver):
    def iterate(self, evaluate, rng):
        evaluate(rng.standard_normal((1, self.space.size)))


def test_a_plug_in_that_ignores_it_is_warned_of(monkeypatch, caplog):
    monkeypatch.setattr(searching, "load_plugin", lambda kind, name: Stubborn)
    ast.search(walk(), "stubborn", episodes=12, workers=0)
    assert not caplog.messages
    ast.search(walk(), "stubborn", episodes=12, workers=2, batch=8)
    ignored, idle = caplog.messages
    assert ignored.startswith("batch has no effect on the solver stubborn")
    assert idle.endswith("only 1 of 2 workers busy. Use fewer workers")


@pytest.mark.slow
def test_the_step_sampler_ignores_it_and_says_so(caplog):
    options = {"episodes": 30, "workers": 0, "solver_options": TINY | {"sampler": "step"}}
    runs = [ast.search(walk(), "ppo", batch=batch, **options) for batch in (None, 4)]
    assert findings(runs[0]) == findings(runs[1])
    assert [each[:40] for each in caplog.messages] == ["batch has no effect on sampler=step, whi"]


@pytest.mark.parametrize(
    ("workers", "batch", "requests", "advice"),
    [
        (32, 8, [], "8 of 32 .* batch=32 "),
        (32, 40, [], "20 of 32 .* batch=64 "),
        (32, None, [4] * 9, "4 of 32 .* batch=32 "),
        (32, None, [16], "16 of 32 .* batch=32 "),
        (32, 32, [16] * 9, "16 of 32 .* fewer workers"),  # as with very large episodes
        (32, 32, [32] * 9, None),
        (32, 60, [60] * 9, None),
        (32, None, [1, *[128] * 9], None),
        (2, None, [1, 4, 1, 3, 1], None),
        (0, 1, [1] * 9, None),
    ],
)
def test_idle_workers_are_told_of_once(workers, batch, requests, advice, caplog):
    idle = IdleWorkers(workers, batch, accepts_batch=True)
    idle.foresee()
    for episodes in requests:
        idle.note_request(episodes)
    idle.review()
    assert len(caplog.messages) == (advice is not None)
    assert re.search(advice or "", caplog.text)


@pytest.mark.slow
def test_campaigns_and_comparisons_tell_batches_apart():
    def folder(**settings):
        plan = {"problems": ["walk1d"], "solvers": ["mcts"], "episodes": 60, "workers": 0}
        (job,) = ast.campaign(plan | settings, out="campaign").jobs
        return job.folder

    plain, batched = folder(), folder(batch=32)
    assert (folder(batch=None), folder(batch=32)) == (plain, batched) != (plain, plain)
    assert ast.open_run(batched).settings["batch"] == 32

    shutil.copytree(ROOT / "tests/data/release-0.1/explained", "released")
    assert "batch" not in ast.open_run("released").settings
    assert ast.compare("released", "released")


@pytest.mark.slow
def test_another_batch_is_another_search_to_compare():
    """The walk fails upwards or downwards, and a short search may meet only one of the two."""

    def run(batch):
        return ast.search("walk1d", "cma-es", episodes=200, batch=batch, keep=1, workers=0)

    runs = {np.sign((each := run(batch)).best.actions.sum()): each for batch in range(10, 16)}
    (difference,) = ast.compare(runs[1], runs[-1], tolerance=0.99).scenarios
    assert difference.change == "same"
    assert "may just have missed" in difference.notes[-1]


def with_open_files(soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}


@pytest.mark.slow
def test_the_limit_on_open_files_is_raised_and_idle_workers_get_advice(tmp_path):
    words = ("run", "walk1d", "--solver", "cem", "--episodes", 30, "--workers", 4, "--batch", 2)
    done = cli(*words, cwd=tmp_path, **with_open_files(24, 1024))
    assert done.stderr.count("2 of 4 workers busy. A search with batch=4 (--batch 4) would") == 1


@pytest.mark.slow
def test_too_many_workers_are_refused_at_once_and_as_many_as_it_says_fit(tmp_path):
    words, limits = ("run", "walk1d", "--episodes", 30, "--out", "run"), with_open_files(30, 50)
    refusal = cli(*words, "--workers", 512, cwd=tmp_path, status=2, **limits).stderr
    most = int(re.search(r"allows 50\. Use at most workers=(\d+)", refusal)[1])
    assert most > 1
    cli(*words, "--workers", most, cwd=tmp_path, **limits)

    (tmp_path / "one.toml").write_text('problems = ["walk1d"]\nworkers = 512')
    assert "open files" in cli("campaign", "one.toml", cwd=tmp_path, status=2, **limits).stderr
    assert not (tmp_path / "runs").exists()
