"""`auto` learns from whole episodes. The optima are closed forms, or from benchmarks/plants."""

import sys

import numpy as np
import pytest
from helpers import findings, interrupt_after
from plants import OPTIMA, PLANTS, arch

from ast_sampling import ASTSimulator, Gaussian, Interrupted, Problem, Uniform, resume, search
from ast_sampling.runs import recorder

HORIZON, LIMIT = 40, 12.0


def swing(pushes):
    """A lightly damped oscillator, (..., steps)."""
    x = np.zeros((*pushes.shape[:-1], HORIZON + 2))
    for step in range(HORIZON):
        x[..., step + 2] = 1.2 * x[..., step + 1] - 0.95 * x[..., step] + pushes[..., step]
    return x[..., 2:]


RESPONSE = swing(np.eye(HORIZON))  # of each step's x to each push
OPTIMUM = LIMIT**2 / (2 * (RESPONSE[:, -1] ** 2).sum())


class Swing(ASTSimulator):
    """It shows its position and not its speed, and three of its four channels do nothing."""

    def __init__(self, gives="episode", decimals=12):
        self.gives, self.decimals = gives, decimals

    def simulate_batch(self, actions, s_0):
        x = swing(actions[:, :, 0])
        margins, trace = LIMIT - abs(x), {"x": x.round(self.decimals)}
        if self.gives == "nothing":
            return np.full(len(x), -1), trace
        distances = margins if self.gives == "rows" else margins.min(axis=1).clip(0)
        trace = {} if self.gives == "no trace" else trace
        indices = np.where(margins.min(axis=1) < 0, (margins < 0).argmax(axis=1), -1)
        return indices, trace | {"distance": distances.round(self.decimals)}


def swinging(*arguments, **changes):
    return Problem(Swing(*arguments), Gaussian(np.ones(4)), HORIZON, **changes)


@pytest.mark.parametrize(
    "problem",
    [
        swinging("episode"),
        swinging("rows", 3),
        swinging("nothing", requirements=f"always(abs(x) <= {LIMIT})"),
    ],
    ids=["a distance", "rounded rows", "a formula"],
)
def test_25_episodes_find_the_resonance_of_a_partly_observed_plant(problem):
    best = search(problem, episodes=25, workers=0).best
    assert best.verified
    assert 1 - 1e-6 < best.surprise / OPTIMUM < 1.03


def test_a_formula_that_needs_two_things_at_once():
    """x must pass the limit at the last step but three, and its opposite at the last."""
    formula = f"not eventually[36, 36](x > {LIMIT} and next next next x < {-LIMIT})"
    rows = np.array([RESPONSE[:, 36], -RESPONSE[:, 39]])
    least = np.linalg.lstsq(rows, [LIMIT, LIMIT])[0]
    best = search(swinging("nothing", requirements=formula), episodes=25, workers=0).best
    assert best.surprise == pytest.approx(least @ least / 2, rel=0.03)


class Bowl(ASTSimulator):
    """Fails outside an ellipsoid, whose shortest axis is 3, and gives no trace."""

    def simulate_batch(self, actions, s_0):
        size = np.linalg.norm(actions[:, 0] / np.array([5, 3, 6, 8, 5]), axis=1)
        return np.where(size > 1, 0, -1), {"distance": np.stack([1 - size] * 3, 1).round(3)}


def test_few_inputs_and_no_trace_are_kriged():
    best = search(Problem(Bowl(), Gaussian(np.ones(5)), 1), episodes=60, workers=0).best
    assert best.surprise == pytest.approx(3**2 / 2, rel=0.06)


class Crane(ASTSimulator):
    """Fails when the first channel sums to 10 over five steps, give or take some noise."""

    def __init__(self):
        self.rng = np.random.default_rng(1)

    def simulate_batch(self, actions, s_0):
        total = actions[:, 10:15, 0].sum(axis=1) + self.rng.normal(0, 0.1, len(actions))
        return np.where(total >= 10, 19, -1), {"distance": np.maximum(0, 10 - total)}


def test_probes_are_sized_above_the_noise():
    best = search(Problem(Crane(), Gaussian(np.ones(6)), 20), episodes=1000, workers=0).best
    assert best.verified
    assert best.surprise < 1.12 * 10**2 / (2 * 5)


class Window(ASTSimulator):
    """One draw in 32 fails, far from the bounds, and the distance says nothing."""

    def simulate_batch(self, actions, s_0):
        fails = (abs(actions[:, :5, 0] - 0.55) < 0.25).all(axis=1) & (actions[:, 0, 0] != 0.5)
        return np.where(fails, 9, -1), {"distance": np.ones(len(actions))}


def test_it_takes_at_most_about_twice_the_draws_that_chance_does():
    problem, options = Problem(Window(), Uniform(0, 1), 10), {"stop_at_first_failure": True}
    runs = [search(problem, episodes=900, seed=seed, workers=0, **options) for seed in range(12)]
    assert np.median([each.first_failure_step / 10 for each in runs]) < 2 * 32


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "condition", "options"),
    [
        ("pendulum", "rounded", {"episodes": 50}),
        ("platoon", "exact", {"episodes": 50}),
        ("remote_driving", "exact", {"episodes": 320, "batch": 32}),
    ],
)
def test_it_comes_near_the_optimum_of_a_plant(name, condition, options):
    best = search(PLANTS[name].problem(condition), workers=0, **options).best
    assert 0.97 < best.surprise / OPTIMA[name] < 1.25


@pytest.mark.slow
def test_it_plans_through_a_formula_on_a_fine_trace():
    """Uniform draws need about 1,100 episodes."""
    assert search(arch.problem("AT6b"), episodes=30, workers=0).best.verified


@pytest.mark.slow
@pytest.mark.parametrize("checkpoint_seconds", [0, 1e9], ids=["checkpoint", "journal"])
def test_a_search_that_is_stopped_while_it_learns_resumes_to_the_same_end(
    checkpoint_seconds, monkeypatch
):
    problem = PLANTS["pendulum"].problem()
    expected = search(problem, episodes=24, workers=0)
    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", checkpoint_seconds)
    with pytest.raises(Interrupted):
        search(problem, episodes=24, workers=0, out="run", on_progress=interrupt_after(600))
    assert findings(resume("run", problem=problem)) == findings(expected)


def test_the_largest_float_may_stand_for_far_away():
    class Far(ASTSimulator):
        def simulate(self, actions, s_0):
            x = actions[:, 0].cumsum()
            self.distance = sys.float_info.max if x.max() < 0.3 else 12 - x.max()
            return (int(np.argmax(x >= 12)) if x.max() >= 12 else -1), {"x": x}

        def get_reward_info(self):
            return {"distance": self.distance}

    with np.errstate(all="ignore"):
        assert search(Problem(Far(), Gaussian(1.0), 12), episodes=30, workers=0).best.verified
