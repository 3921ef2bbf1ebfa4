"""An option that does nothing is accepted with a warning, and one that does something without."""

import contextlib

import pytest
from helpers import cli, findings, write
from test_seeds import seeded
from toys import StepWalk, walk

import ast_sampling as ast
from ast_rewards import Dissimilarity, Surprise
from ast_sampling.runs.searching import with_solver_defaults
from ast_sampling.runs.settings import Settings

SMALL = {"episodes": 40, "workers": 0}


@pytest.fixture
def warned(caplog):
    """Gives the last word of each option that has been warned of since the last call."""

    def take():
        messages = [each for each in caplog.messages if " has no effect " in each]
        caplog.clear()
        return [each.partition(" has no effect ")[0].split()[-1] for each in messages]

    return take


@pytest.mark.parametrize(
    ("solver", "option", "idle", "useful"),
    [
        ("ppo", {"period": 10}, {}, {"sampler": "hierarchical"}),
        ("trpo", {"tasks": 3}, {"sampler": "step"}, {"sampler": "multi-task"}),
        ("ppo", {"n_envs": 4}, {}, {"loop": "closed-hidden"}),
        ("ppo", {"filter_observations": False}, {"loop": "closed-hidden"}, {"loop": "closed"}),
        ("trpo", {"filter_rewards": True}, {"advantages": "positive"}, {"advantages": "raw"}),
        ("ppo", {"gae_lambda": 0.9}, {"discount": 0}, {}),
        ("ppo", {"objective": "rank"}, {"discount": 0.9}, {}),
        ("ppo", {"clip_range": 0.1}, {"epochs": 1}, {}),
        ("backward", {"patience": 9}, {"stages": 1}, {}),
        ("cem", {"elite_fraction": 0.5}, {"population": 1}, {}),
        ("mcts", {"episodes_per_step": 8}, {}, {"batch": 4}),
        ("cma-es", {}, {"population": 2}, {"population": 4}),
    ],
)
def test_a_solvers_option_is_warned_of_only_beside_some_others(
    solver, option, idle, useful, warned
):
    for others, expected in ((useful, []), (idle, list(option or idle))):
        with_solver_defaults(Settings(solver=solver, solver_options=option | others))
        assert warned() == expected


@pytest.mark.parametrize(
    ("problem", "solver", "options", "usual"),
    [
        (walk(horizon=5), "cma-es", {"knots": 8}, {}),
        (walk(), "cma-es", {"population": 2}, {"population": 4}),
        (walk(horizon=1), "go-explore", {"cell_size": 3}, {}),
        (seeded(5), "auto", {"max_lanes": 2}, {}),
        (walk(), "mcts", {"episodes_per_step": 4}, {"episodes_per_step": 16}),
        pytest.param(walk(horizon=40_000), "auto", {"max_lanes": 2}, {}, marks=pytest.mark.slow),
    ],
)
def test_an_option_that_is_warned_of_changes_nothing(problem, solver, options, usual, warned):
    without = ast.search(problem, solver, solver_options=usual, **SMALL)
    assert warned() == []
    assert findings(ast.search(problem, solver, solver_options=options, **SMALL)) == findings(
        without
    )
    assert warned() == list(options)


def test_a_guiding_reward_needs_a_solver_that_learns(warned):
    for solver, expected in (("cem", []), ("random", ["Dissimilarity"])):
        ast.search(walk(reward=Surprise() + Dissimilarity()), solver, **SMALL)
        assert warned() == expected


@pytest.mark.slow
def test_every_command_warns_of_a_time_out_that_nothing_keeps(warned):
    problem, idle = walk(StepWalk(3), 5), {"startup_timeout": 5, "workers": 0}
    for command in (
        lambda: ast.search(problem, episodes=20, out="run", **idle),
        lambda: ast.resume("run", problem=problem, episodes=30, **idle),
        lambda: ast.replay("run", problem=problem, **idle),
        lambda: ast.explain("run", problem=problem, budget=50, **idle),
        lambda: ast.estimate(problem, episodes=10, **idle),
        lambda: ast.check(problem, episodes=3, **idle),
        lambda: ast.campaign({"problems": [problem], "episodes": 10, "seeds": 2} | idle),
        lambda: ast.BatchSampler(problem, **idle),
    ):
        command()
        assert warned() == ["startup_timeout"]
    ast.resume("run", problem=problem, episodes=40)
    assert warned() == [], "a stored option is not one that was given"


@pytest.mark.slow
def test_options_that_a_command_finds_no_use_for(warned):
    ast.search(walk(StepWalk(3)), out="run", **SMALL)
    ast.resume("run", problem=walk(StepWalk(3)), time_limit=9, max_errors=1)
    assert warned() == ["time_limit"]
    ast.estimate(walk(StepWalk(3)), start_from="run", **SMALL)
    assert warned() == ["run"]
    ast.BatchSampler(walk(), update_filters=True)
    assert warned() == ["update_filters"]

    with contextlib.suppress(AssertionError):
        ast.assert_no_failure(seeded(2), surprise_below=1, out="seeds", **SMALL)
    ast.campaign({"problems": [seeded(2)], "surprise_below": 1} | SMALL)
    ast.explain("seeds", budget=500)
    assert warned() == ["surprise_below", "surprise_below", "budget"]


@pytest.mark.slow
def test_a_strangers_solver_is_warned_of_once_by_its_check(warned):
    class Guesser(ast.Solver):
        class Options(ast.SolverOptions):
            spread: float = 1.0

            def without_effect(self):
                return {"spread": "yet"}

        def iterate(self, evaluate, rng):
            evaluate(rng.standard_normal((8, self.space.size)))

    ast.check_solver(Guesser, solver_options={"spread": 2}, episodes=40)
    assert warned() == ["spread"]


@pytest.mark.slow
def test_the_command_line_warns_for_a_run_and_for_a_campaigns_file(tmp_path):
    words = "run", "walk1d", "--solver", "mcts", "--episodes", "20", "--json"
    done = cli(*words, "--option", "episodes_per_step=2", cwd=tmp_path)
    assert done.stderr.count("WARNING: the option episodes_per_step has no effect below") == 1

    solvers = (
        '[{ use = "cem", population = 1, elite_fraction = 1 }, { use = "cma-es", knots = 900 }]'
    )
    write(tmp_path / "all.toml", f'problems = ["walk1d"]\nepisodes = 20\nsolvers = {solvers}')
    said = cli("campaign", "all.toml", cwd=tmp_path, status=1).stderr
    assert said.count("elite_fraction has no effect") == said.count("knots has no effect") == 1
