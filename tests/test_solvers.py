"""One contract for every solver, and what each is good at."""

import numpy as np
import pytest
from helpers import findings
from toys import BlindWalk, FaultyWalk, StepWalk, Walk, walk

from ast_sampling import Gaussian, Interrupted, available, resume, search
from ast_sampling.runs import recorder
from ast_simulators import Walk1D

SMALL = {"ppo": {"hidden_size": 8, "batch_size": 300}}


def solve(problem, solver, solver_options=None, **settings):
    options = SMALL.get(solver, {}) | (solver_options or {})
    return search(problem, solver, solver_options=options, **{"workers": 0} | settings)


def interrupt_after(steps):
    def on_progress(progress):
        if progress.tally.steps > steps:
            raise KeyboardInterrupt

    return on_progress


@pytest.mark.parametrize("solver", available("solvers"))
class TestEverySolver:
    def test_errors_workers_and_interruptions_change_nothing(self, solver, monkeypatch):
        problem = walk(FaultyWalk(["raise", "nan"], 0.01, limit=6), 10, initial_state=Gaussian(0.5))
        expected = solve(problem, solver, budget=6000)
        assert expected.best.verified
        assert expected.errors
        assert 5000 < expected.steps <= 6000

        monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
        with pytest.raises(Interrupted):
            solve(problem, solver, budget=6000, out="run", on_progress=interrupt_after(3500))
        assert findings(resume("run", problem=problem, workers=2)) == findings(expected)

    def test_the_units_do_not_matter(self, solver):
        unit = 2.0**-20
        scaled = walk(Walk(6 * unit), 10, disturbance=Gaussian(unit))
        small, plain = (solve(each, solver, budget=2000) for each in (scaled, walk(Walk(6), 10)))
        np.testing.assert_allclose(small.best.actions / unit, plain.best.actions)


@pytest.mark.parametrize("solver", sorted(available("solvers").keys() - {"random"}))
def test_with_no_distance_solvers_widen_until_something_fails(solver):
    assert solve(walk(BlindWalk(25), 10), solver, budget=10_000).best.verified


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("cem", {}),
        ("ppo", {"learning_rate": 0.01}),
        ("ppo", {"learning_rate": 0.01, "policy": "mlp", "loop": "closed", "n_envs": 10}),
        ("ppo", {"learning_rate": 0.01, "policy": "mlp", "loop": "closed-hidden", "n_envs": 10}),
    ],
    ids=str,
)
def test_it_beats_random(solver, options):
    problem = walk(StepWalk(11) if "loop" in options else Walk1D(11), 10)  # the optimum is 6.05
    baseline = solve(problem, "random", budget=30_000)
    result = solve(problem, solver, options, budget=30_000)
    assert 6.05 <= result.best.surprise < min(baseline.best.surprise, 7)


def test_ppo_searches_the_initial_state():
    problem = walk(Walk1D(5), 2, disturbance=Gaussian(0.01), initial_state=Gaussian(1.0))
    assert solve(problem, "ppo", budget=15_000).best.surprise < 1.1 * 12.5


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"loop": "closed", "n_envs": 25}], ids=str)
def test_ppo_finds_a_collision_and_its_surprise_falls(options):
    result = search("crosswalk-medium", "ppo", budget=250_000, solver_options=options)
    surprises = [
        row["mean_failure_surprise"] for row in result.progress if "mean_failure_surprise" in row
    ]
    assert result.best.verified
    assert np.mean(surprises[-5:]) < 0.7 * np.mean(surprises[:5])
