"""One contract for every solver, and what each is good at."""

import numpy as np
import pytest
from exact_problems import EXACT
from helpers import findings, interrupt_after
from toys import BlindWalk, FaultyWalk, StepWalk, Walk, walk

from ast_sampling import (
    ASTSimulator,
    Gaussian,
    InputError,
    Interrupted,
    Problem,
    Solver,
    available,
    load_problem,
    resume,
    search,
)
from ast_sampling.runs import recorder
from ast_simulators import Walk1D

LEARNERS = ("ppo", "trpo", "backward")
SMALL = {name: {"hidden_size": 8, "batch_size": 300, "policy": "mlp"} for name in LEARNERS}
SMALL["cma-es"] = {"generations": 20}


def solve(problem, solver, solver_options=None, **settings):
    options = SMALL.get(solver, {}) | (solver_options or {})
    return search(problem, solver, solver_options=options, **{"workers": 0} | settings)


class Brittle(BlindWalk):
    def simulate(self, actions, s_0):
        assert np.abs(actions).max() < 4.5
        return super().simulate(actions, s_0)


SIGNS = np.random.default_rng(0).choice([-1, 1], 12)


class Needle(ASTSimulator):
    """Fails only if every channel pushes its own way. With no hint, no solver finds that."""

    def simulate(self, actions, s_0):
        return (3 if (actions * SIGNS).sum(axis=0).min() >= 4 else -1), None


@pytest.mark.parametrize(
    "solver",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in LEARNERS))
        for name in available("solvers")
    ],
)
class TestEverySolver:
    @pytest.mark.slow
    def test_errors_workers_and_interruptions_change_nothing(self, solver, monkeypatch):
        # A fault goes by the first action, and go-explore tries few different ones.
        faulty = FaultyWalk(["raise", "nan"], 0.05 if solver == "go-explore" else 0.01, limit=6)
        problem = walk(faulty, 10, initial_state=Gaussian(0.5))
        expected = solve(problem, solver, budget=6000)
        assert expected.best.verified
        assert expected.errors
        assert 5000 < expected.steps <= 6000

        monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
        with pytest.raises(Interrupted):
            solve(problem, solver, budget=6000, out="run", on_progress=interrupt_after(3500))
        resumed = resume("run", problem=problem, workers=2)
        assert findings(resumed) == findings(expected)
        np.testing.assert_equal(resumed.history.steps(), expected.history.steps())

    @pytest.mark.slow
    @pytest.mark.exhaustive
    def test_it_does_not_widen_its_way_into_nothing_but_errors(self, solver):
        result = solve(walk(Brittle(1e9), 5), solver, episodes=1000)
        assert result.errors < 0.7 * result.episodes

    def test_the_units_do_not_matter(self, solver):
        unit = 2.0**-20
        scaled = walk(Walk(6 * unit), 10, disturbance=Gaussian(unit))
        small, plain = (solve(each, solver, budget=2000) for each in (scaled, walk(Walk(6), 10)))
        np.testing.assert_allclose(small.best.actions / unit, plain.best.actions)

    @pytest.mark.slow
    def test_it_starts_from_an_earlier_run(self, solver):
        needle = Problem(Needle(), Gaussian(np.ones(len(SIGNS))), horizon=4)
        planted = needle.replace(disturbance=Gaussian(1.0, mean=3 * SIGNS))
        hint = solve(planted, "random", episodes=3, out="earlier").best.actions
        result = solve(needle, solver, episodes=300, start_from="earlier")
        np.testing.assert_array_equal(result.history[1]["actions"], hint)
        if solver == "random":  # which learns nothing, and so shows what chance gives
            assert result.failures == 1
        else:
            assert (result.history[2:].actions * SIGNS).mean() > 0.4
            assert result.best.surprise < 0.9 * (hint**2).sum() / 2

    @pytest.mark.parametrize("limit", [0, 1e9], ids=["always fails", "never fails"])
    def test_one_step_of_one_channel(self, solver, limit):
        result = solve(walk(Walk1D(limit), 1), solver, episodes=400)
        assert (result.episodes >= 390, result.errors) == (True, 0)
        assert (result.best.surprise == 0) if limit == 0 else (result.best is None)


@pytest.mark.parametrize("solver", sorted(available("solvers").keys() - {"random"}))
@pytest.mark.slow
def test_with_no_distance_solvers_widen_until_something_fails(solver):
    assert solve(walk(BlindWalk(25), 10), solver, budget=10_000).best.verified


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("cem", {}),
        ("auto", {}),
        ("cma-es", {"generations": 1000}),
        ("ga", {}),
        ("ga", {"safe_mutation": True}),
        ("trpo", {"policy": "lstm"}),
        ("ppo", {"learning_rate": 0.01, "policy": "lstm"}),
        ("ppo", {"learning_rate": 0.01, "policy": "mlp", "loop": "closed", "n_envs": 10}),
        ("ppo", {"learning_rate": 0.01, "policy": "mlp", "loop": "closed-hidden", "n_envs": 10}),
    ],
    ids=str,
)
@pytest.mark.slow
@pytest.mark.exhaustive
def test_it_beats_random(solver, options):
    problem = walk(StepWalk(11) if "loop" in options else Walk1D(11), 10)  # the optimum is 6.05
    baseline = solve(problem, "random", budget=30_000)
    result = solve(problem, solver, options, budget=30_000)
    assert 6.05 <= result.best.surprise < min(baseline.best.surprise, 7)


@pytest.mark.parametrize(
    ("solver", "options"),
    [("mcts", {}), ("mcts", {"blind_value": True}), ("go-explore", {})],
    ids=str,
)
def test_branching_solvers_beat_random_where_failures_are_rare(solver, options):
    problem = walk(Walk1D(20), 10)  # the optimum is 20
    assert solve(problem, "random", budget=30_000).best is None
    assert 20 <= solve(problem, solver, options, budget=30_000).best.surprise < 26


class CountsSteps(StepWalk):
    steps_run = 0

    def closed_loop_step(self, action):
        CountsSteps.steps_run += 1
        return super().closed_loop_step(action)


class Clones(CountsSteps):
    def clone_state(self):
        return self._x

    def restore_state(self, state):
        self._x = state


@pytest.mark.parametrize("solver", ["mcts", "go-explore"])
def test_clone_and_restore_skip_steps_and_change_no_result(solver):
    results, steps_run = [], []
    for simulator in (CountsSteps(), Clones()):
        CountsSteps.steps_run = 0
        results.append(solve(walk(simulator, 10), solver, budget=5000))
        steps_run.append(CountsSteps.steps_run)
    assert findings(results[0]) == findings(results[1])
    assert steps_run[0] == results[0].steps > 1.3 * steps_run[1]


def test_backward_improves_on_a_known_failure_that_random_cannot_find():
    problem = walk(Walk1D(20), 10)
    assert solve(problem, "random", budget=20_000).best is None
    known = solve(problem, "mcts", episodes=150, out="known").best.surprise
    result = solve(problem, "backward", {"learning_rate": 0.01}, budget=20_000, start_from="known")
    assert result.best.surprise - 20 < (known - 20) / 2
    starts = [row["start"] for row in result.progress if "start" in row]
    assert starts == sorted(starts, reverse=True)
    assert starts[0] > starts[-1] == 0


def test_ppo_searches_the_initial_state():
    problem = walk(Walk1D(5), 2, disturbance=Gaussian(0.01), initial_state=Gaussian(1.0))
    assert solve(problem, "ppo", budget=15_000).best.surprise < 1.1 * 12.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"loop": "closed", "n_envs": 25}, marks=pytest.mark.exhaustive)],
    ids=str,
)
def test_ppo_finds_a_collision_and_its_surprise_falls(options):
    result = search("crosswalk-medium", "ppo", budget=250_000, solver_options=options)
    surprises = [
        row["mean_failure_surprise"] for row in result.progress if "mean_failure_surprise" in row
    ]
    assert result.best.verified
    assert np.mean(surprises[-5:]) < 0.7 * np.mean(surprises[:5])


# The AST Toolbox's better solver, as docs/peers.md measures it. Ours must beat that.
TOOLBOX = [
    (load_problem("crosswalk-medium"), 25_000, 143.88),
    (EXACT["four-modes"]().problem, 500, 13.05),
]


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["mcts", "ppo"])
@pytest.mark.parametrize(("problem", "budget", "theirs"), TOOLBOX, ids=["crosswalk", "four-modes"])
def test_it_beats_the_toolbox_at_a_small_budget(solver, problem, budget, theirs):
    runs = [search(problem, solver, budget=budget, seed=seed, workers=0) for seed in range(3)]
    assert np.median([run.best.surprise for run in runs]) < theirs


@pytest.mark.slow
def test_ppo_learns_from_returns_when_asked_and_then_starts_narrow():
    options = {"budget": 5000, "workers": 0}
    assert search("crosswalk-medium", "ppo", **options).best
    plain = search("crosswalk-medium", "ppo", solver_options={"objective": "return"}, **options)
    assert plain.best is None


class Narrow(Walk):
    def simulate(self, actions, s_0):
        assert np.abs(actions).max() < 2.5
        return super().simulate(actions, s_0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_ppo_comes_back_from_inputs_that_raise(seed):
    result = search(walk(Narrow(15), 10), "ppo", episodes=600, seed=seed, workers=0)
    assert result.best.surprise < 1.15 * 15**2 / 20


def test_a_class_is_refused_with_the_way_to_name_it():
    for solver in (Solver, "mine.py:Climber"):
        with pytest.raises(InputError, match="entry point"):
            search(walk(), solver)
