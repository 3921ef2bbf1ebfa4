"""The shipped contracts pass what is right, and name each kind of mistake."""

import numpy as np
import pytest
from helpers import ROOT, cli, cli_json
from own_laws import Drift, Laplace, SteppedTwoLags, Tickets, TwoLags, UnitInnovations
from scipy import stats
from test_disturbances import LAWS
from test_solvers import LEARNERS
from toys import walk

from ast_sampling import (
    Categorical,
    Coordinate,
    Gaussian,
    Seeds,
    Solver,
    available,
    check_law,
    check_solver,
)

OWN_LAWS = [TwoLags(), SteppedTwoLags(), Drift(), Laplace(2), Tickets()]
HILL_CLIMBER = f"{ROOT}/examples/own_solver/hill_climber.py:HillClimber"
SMALL = {name: {"hidden_size": 4, "batch_size": 150, "policy": "mlp"} for name in LEARNERS}
SMALL |= {"cma-es": {"generations": 4}, "cem": {"population": 30}, "ga": {"population": 20}}
SMALL["mcts"] = {"episodes_per_step": 16}


@pytest.mark.parametrize(
    "law", [*LAWS.values(), Seeds(), *OWN_LAWS], ids=lambda law: type(law).__name__
)
def test_our_laws_and_an_outsiders_keep_the_contract(law):
    report = check_law(law)
    assert (report.defects, report.notes) == ([], [])


def broken(base, **members):
    return type("Broken", (base,), members)


def overwrite(self, normals, previous=None):
    normals *= 1.0000001
    return normals


def on_the_law(self, normals, previous, state):
    actions, self.bias = Drift.next_actions(
        self, normals, previous, None if previous is None else self.bias
    )
    return actions, None


def in_place(self, normals, previous, state):
    bias = np.zeros_like(normals) if state is None else state
    actions = bias + normals
    bias += normals / 3
    return actions, bias


# By the check that must name it. Spaces tell apart several mistakes for one check.
BROKEN_LAWS = {
    "shapes": broken(UnitInnovations, surprise=lambda self, actions: actions**2 / 2)(),
    "purity": broken(UnitInnovations, from_normal=overwrite)(),
    "stepping": broken(
        TwoLags,
        from_normal=TwoLags.from_normal,
        next_actions=lambda law, normals, previous, state: (
            law.from_normal(normals[:, None], previous)[:, 0],
            None,
        ),
    )(),
    "inverse": broken(
        TwoLags,
        to_normal=lambda self, actions: actions,
        surprise=lambda self, actions: TwoLags().surprise(actions),
    )(),
    "mode": broken(
        UnitInnovations,
        surprise=lambda self, actions: actions[..., 0] ** 2 / 2 + 1,
        log_peaks=lambda self, steps: np.full(steps, stats.norm.logpdf(0) + 1),
    )(),
    "density": broken(TwoLags, surprise=lambda self, actions: actions[..., 0] ** 2 / 2)(),
    "density ": broken(Categorical, surprise=lambda self, actions: actions[..., 0])(
        [0, 1], [0.9, 0.1]
    ),
    "density  ": broken(
        UnitInnovations, surprise=lambda self, actions: np.roll(actions[..., 0] ** 2 / 2, 1, -1)
    )(),
    "stepping ": broken(Drift, next_actions=on_the_law)(),
    "stepping  ": broken(Drift, next_actions=in_place)(),
    "coordinates": broken(
        UnitInnovations, search_coordinates=lambda self, steps: [Coordinate(-5, 5)]
    )(),
    "record": broken(UnitInnovations, parameters=lambda self: None)(),
}


@pytest.mark.parametrize("check", BROKEN_LAWS)
def test_each_mistake_in_a_law_is_named(check):
    assert [each.check for each in check_law(BROKEN_LAWS[check]).defects] == [check.strip()]


def test_a_problems_laws_are_both_checked(tmp_path):
    problem = walk(disturbance=Gaussian(1.0), initial_state=BROKEN_LAWS["record"])
    assert [each.check for each in check_law(problem).defects] == ["record of the initial state"]
    assert cli_json("check-law", f"{ROOT}/tests/own_laws.py:Drift", cwd=tmp_path)["passed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "solver",
    [
        pytest.param(
            each,
            marks=[pytest.mark.exhaustive] * (each in ("trpo", "backward", "cma-es", "random")),
        )
        for each in (*available("solvers"), HILL_CLIMBER)
    ],
    ids=lambda name: name.rpartition(":")[2],
)
def test_our_solvers_and_an_outsiders_keep_the_contract(solver):
    report = check_solver(solver, episodes=200, solver_options=SMALL.get(solver, {}))
    assert (report.defects, report.notes) == ([], [])


class Follower(Solver):
    saved, batch = ("centre",), 5

    def __init__(self, problem, options, seed):
        super().__init__(problem, options, seed)
        self.centre = np.zeros(self.space.size)

    def iterate(self, evaluate, rng):
        points = self.centre + rng.standard_normal((self.batch, self.space.size))
        self.centre = points[self.best(evaluate(points))] / 2

    def best(self, episodes):
        return episodes.ranking()[0]


SHARED = np.random.default_rng(0)
BROKEN_SOLVERS = {
    "searching": broken(Follower, iterate=lambda self, evaluate, rng: None),
    "repeating": broken(
        Follower, iterate=lambda self, evaluate, rng: Follower.iterate(self, evaluate, SHARED)
    ),
    "resuming": broken(Follower, saved=()),
    "resuming ": broken(Follower, saved=(), batch=100),  # longer than the budget that it is given
    "rough problems": broken(
        Follower, best=lambda self, episodes: np.nanargmin(episodes.distances)
    ),
    "units": broken(Follower, best=lambda self, episodes: np.argmax(episodes.distances < 2)),
    "hints": broken(Follower, start_from=lambda self, points, episodes: None),
}


@pytest.mark.slow
@pytest.mark.parametrize("check", BROKEN_SOLVERS)
def test_each_mistake_in_a_solver_is_named_first(check):
    assert check_solver(BROKEN_SOLVERS[check], episodes=40).defects[0].check == check.strip()


@pytest.mark.slow
def test_the_command_checks_a_solver_in_a_file(tmp_path):
    done = cli(
        "check-solver", HILL_CLIMBER, "--option", "step=0.5", "--episodes", "60", cwd=tmp_path
    )
    assert (done.stdout, done.stderr) == ("All checks passed.\n", "")
