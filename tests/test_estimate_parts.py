"""An estimate's parts, and the impact speed, against answers that are known exactly."""

import math

import numpy as np
import pytest
from scipy import stats

import ast_sampling as ast
from ast_sampling import Actor, ASTSimulator, Categorical, Gaussian, Held, Problem, Signals, Uniform
from ast_sampling.core.severity import impact_speed

tail = stats.norm.sf


class AtTheEnd(ASTSimulator):
    def __init__(self, margin):
        self.margin = margin

    def simulate_batch(self, actions, s_0):
        margins = self.margin(actions)
        return np.where(margins <= 0, actions.shape[1] - 1, -1), {"distance": margins}


def normals(names):
    return Gaussian(np.ones(len(names)), names=list(names))


def run(problem, episodes=10_000, method="monte-carlo", **options):
    return ast.estimate(problem, episodes=episodes, method=method, workers=0, **options)


def assert_near(part, truth, within=0.3):
    """Half as wide again as the interval, since dozens of them are checked."""
    assert part.value - 1.5 * (part.value - part.low) <= truth
    assert truth <= part.value + 1.5 * (part.high - part.value)
    assert part.value == pytest.approx(truth, rel=within)


@pytest.mark.parametrize("horizon", [1, 50])
def test_each_mode_gets_its_own_probability_whatever_the_noise_beside_it(horizon):
    def margin(actions):
        sums = actions.sum(axis=1) / math.sqrt(horizon)
        return np.minimum(2 - sums[:, 0], 2.3 + sums[:, 2])

    modes = run(Problem(AtTheEnd(margin), normals("abc"), horizon)).by_mode
    assert list(modes) == ["a high", "c low"]
    assert_near(modes["a high"], tail(2))
    assert_near(modes["c low"], tail(2.3))


def test_inputs_that_act_together_are_one_mode():
    result = run(Problem(AtTheEnd(lambda a: 3 - a[:, 0, 0] + a[:, 0, 1]), normals("abc"), 1))
    assert result.by_mode == {"a high and b low": result.interval}


class Echo(ASTSimulator):
    def simulate_batch(self, actions, s_0):
        trace = {"a": actions[..., 0], "b": actions[..., 1]}
        return np.where(actions[:, 0, 0] < -2.2, 0, -1), trace


def test_each_requirement_gets_its_own_probability():
    rules = {"z": "always(a < 1)", "never": "always(a < 99)", "b": "always(b < 2)"}
    result = run(Problem(Echo(), normals("ab"), 1, requirements=rules))
    parts = result.by_requirement
    assert list(parts) == [*rules, "the simulator's own failure"]
    assert_near(parts["z"], tail(1))
    assert_near(parts["b"], tail(2))
    assert_near(parts["the simulator's own failure"], tail(2.2))
    assert parts["never"].value == 0 < parts["never"].high < 1e-3


class Wall(ASTSimulator):
    """Coasts at its initial speed for 4 s, towards a car that is parked 10 m ahead."""

    def describe_signals(self):
        return Signals(0.5, actors=[Actor("ego", "x", is_ego=True), Actor("parked", 14.5)])

    def simulate_batch(self, actions, s_0):
        x = s_0[:, :1] * 0.5 * np.arange(1, 9)
        return np.where(x[:, -1] >= 10, (x >= 10).argmax(axis=1), -1), {"x": x}


def test_a_touch_is_told_from_a_crash():
    problem = Problem(Wall(), None, 8, initial_state={"speed": Uniform(0, 25)})
    saved = run(problem, 4000, out="rate")
    bands = saved.by_severity
    assert bands["under 1 m/s"].value == bands["20 m/s or more"].value == 0
    assert_near(bands["1 to 5 m/s"], 2.5 / 25)
    assert_near(bands["5 to 10 m/s"], 5 / 25)
    assert_near(bands["10 to 20 m/s"], 10 / 25)
    assert_near(bands["no impact, or none known"], 5 / 25)  # it hits in its first step
    assert any("no impact speed" in each for each in saved.warnings)

    again = ast.resume(saved, problem=problem, severity_bands=[8])
    assert (again.interval, again.repeated_episodes) == (saved.interval, saved.repeated_episodes)
    assert_near(again.by_severity["under 8 m/s"], 5.5 / 25)
    # Those whose speed is not known may all be in this band, and in truth they are.
    assert again.by_severity["8 m/s or more"].high > 17 / 25


@pytest.mark.parametrize("is_in_the_trace", [True, False])
def test_a_simulator_can_give_its_own_impact_speed(is_in_the_trace):
    class Own(ASTSimulator):
        def describe_signals(self):
            return Signals(units={"impact_speed": "km/h"})

        def simulate_batch(self, actions, s_0):
            speeds = 10 * (actions[..., 0] if is_in_the_trace else actions[:, 1, 0])
            return np.where(actions[:, 1, 0] > 1, 1, -1), {"impact_speed": speeds}

    bands = run(Problem(Own(), normals("a"), 2), severity_bands=[20]).by_severity
    assert_near(bands["under 20 km/h"], tail(1) - tail(2))
    assert_near(bands["20 km/h or more"], tail(2))


def speed_between(own, other, rows=1, **actor):
    def logged(path):
        return np.array(path, float).reshape(-1, rows)

    every = {
        "x": logged(own),
        "ox": logged([x for x, _ in other]),
        "oy": logged([y for _, y in other]),
    }
    trace = {name: each[:, -1] for name, each in every.items()} | (
        {"every_row": every} if rows > 1 else {}
    )
    actors = [
        Actor("ego", "x", is_ego=True),
        Actor("far", 0, 50),
        Actor("other", "ox", "oy", **actor),
    ]
    return impact_speed(trace, Signals(1.0, actors=actors, rows_per_step=rows), len(trace["x"]) - 1)


def test_the_impact_speed_is_relative_and_only_where_there_is_contact():
    assert speed_between([0, 30], [(6, 0), (34, 0)]) == pytest.approx(2)
    assert speed_between([0, 4], [(4, -3), (4, 0)]) == pytest.approx(5)
    assert speed_between([0, 30], [(15, 0), (15, 0)]) == pytest.approx(30), "it passes through"
    assert speed_between([0, 0, 6, 10], [(14, 0)] * 4, rows=2) == pytest.approx(8), "it brakes"
    assert math.isnan(speed_between([0, 30], [(15, 3.5), (15, 3.5)])), "in the next lane"
    assert speed_between([0, 30], [(15, 3), (15, 3)], heading=math.pi / 2) == pytest.approx(30)
    assert math.isnan(speed_between([0, 30], [(15, 0), (15, 0)], present=0))
    assert math.isnan(impact_speed({"x": np.zeros(2)}, Signals(1.0), 1))


@pytest.mark.parametrize("method", ["monte-carlo", "importance"])
def test_the_figure_among_valid_episodes_is_beside_the_one_that_counts_all(method):
    class Fair(AtTheEnd):
        def simulate_batch(self, actions, s_0):
            indices, info = super().simulate_batch(actions, s_0)
            return indices, info | {"ruled_out": actions[:, 0, 1] > stats.norm.ppf(0.25)}

    result = run(Problem(Fair(lambda a: 1.5 - a[:, 0, 0]), normals("ab"), 1), 4000, method)
    assert_near(result.interval, tail(1.5) / 4, 0.4)
    assert_near(result.among_valid, tail(1.5), 0.4)
    assert str(result.among_valid) in str(result)


def test_a_bound_names_its_assumption_beside_the_one_that_has_none():
    problem = Problem(AtTheEnd(lambda a: 5 - a[:, 0, 0]), normals("a"), 1)
    guided, plain = run(problem, 2000, "importance"), run(problem, 2000)
    assert guided.high < 1e-4 < 3.6 / 2000 < guided.plain_high < 1
    assert f"assumes {guided.assumption}" in str(guided)
    assert f"assumes nothing is {guided.plain_high:.3g}" in str(guided)
    assert (plain.assumption, plain.plain_high) == (None, plain.high)


@pytest.mark.parametrize(
    ("horizon", "basis"),
    [(1, "reweighted"), (10, "reweighted"), (100, "extrapolated from the slope")],
)
@pytest.mark.parametrize(
    ("index", "method"),
    [(1.5, "monte-carlo"), pytest.param(4, "importance", marks=pytest.mark.slow)],
)
def test_a_wider_spread_is_told_at_any_horizon(horizon, basis, index, method):
    def margin(actions):
        return index - (2 * actions[..., 0] + actions[..., 1]).sum(axis=1) / math.sqrt(5 * horizon)

    result = run(Problem(AtTheEnd(margin), normals("abc"), horizon), 12_000, method)
    assert 11_990 < result.episodes <= 12_000
    for name, variance in {"a": 4 * 1.44 + 1, "b": 4 + 1.44, "c": 5}.items():
        assert_near(
            result.wider_spread[name], tail(index * math.sqrt(5 / variance)), 0.2 + horizon / 200
        )
        assert result.wider_spread_basis[name] == basis
    assert result.wider_spread["a"].low > result.probability


CORRELATED = Gaussian(cov=[[1, 0.8], [0.8, 1]], names=["a", "b"])


@pytest.mark.parametrize(
    ("law", "horizon", "margin", "truth"),
    [
        # Scaling its normals instead would give 0.0298.
        ({"a": stats.t(2)}, 1, lambda a: 6 - a[:, 0, 0], stats.t.sf(6 / 1.2, 2)),
        ({"a": stats.expon()}, 5, lambda a: 9 - a.sum((1, 2)), stats.gamma.sf(9 / 1.2, 5)),
        (Gaussian([1], high=1.6, names="a"), 1, lambda a: 1.6 - a[:, 0, 0], tail(1.6 / 1.2)),
        (CORRELATED, 1, lambda a: 2.5 - a.sum((1, 2)), tail(2.5 / math.sqrt(2.44 + 2 * 0.96))),
        ({"a": Held(Gaussian([1]), 10)}, 40, lambda a: 15 - a.sum((1, 2)) / 2, tail(1.5 / 1.2)),
    ],
)
@pytest.mark.slow
def test_a_wider_spread_follows_the_law_s_own_density(law, horizon, margin, truth):
    result = run(Problem(AtTheEnd(margin), law, horizon), 20_000)
    assert_near(result.wider_spread["a"], truth, 0.15)


@pytest.mark.slow
def test_a_long_horizon_s_modes_each_follow_their_own_slope():
    problem = Problem(AtTheEnd(lambda a: 2 - a.sum(axis=1).max(axis=1) / 10), normals("ab"), 100)
    truth = 1 - stats.norm.cdf(2) * stats.norm.cdf(2 / 1.2)
    assert_near(run(problem).wider_spread["a"], truth, 0.4)


def test_it_says_where_a_wider_spread_cannot_be_told():
    laws = {"flat": Uniform(0, 1), "cut": stats.truncnorm(-2, 2), "count": stats.poisson(3)}
    laws |= {"kind": Categorical([0, 1], [0.9, 0.1]), "positive": stats.lognorm(0.5), "fixed": 1.0}
    problem = Problem(
        AtTheEnd(lambda a: 0.5 - a[:, 0, 0]), laws, 1, initial_state={"gap": stats.norm()}
    )
    result = run(problem, 400)
    assert [name for name, each in result.wider_spread.items() if each] == ["initial_state.gap"]
    reasons = result.wider_spread_basis
    assert all("bounded" in reasons[name] for name in ("flat", "cut", "positive"))
    assert all("discrete" in reasons[name] for name in ("count", "kind"))
    assert "fixed" not in reasons
    assert "It cannot be told for flat" in str(result)
    few = run(Problem(AtTheEnd(lambda a: 2 - a[:, 0, 0]), normals("a"), 1), 150)
    assert (few.wider_spread, few.wider_spread_basis) == (
        {"a": None},
        {"a": "too few failures were sampled"},
    )
