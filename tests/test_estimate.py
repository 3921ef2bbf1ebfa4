"""Failure probabilities, against those that are known exactly."""

import numpy as np
import pytest
from estimates import AWKWARD, KNOWN, STANDARD, tail, total
from estimates import judged_at_the_end as formula
from exact_problems import EXACT, Formula, normals
from helpers import cli, cli_json, write_problem
from scipy import stats
from toys import FaultyWalk, StepWalk, Walk, walk

from ast_sampling import InputError, Problem, SimulatorError, estimate, search

METHODS = ["auto", "monte-carlo", "subset", "importance", "kriging"]


def run(problem, episodes, **options):
    return estimate(problem, episodes=episodes, **{"workers": 0} | options)


def covers(result, truth):
    return result.low <= truth <= result.high


def test_monte_carlo_counts_and_gives_the_exact_binomial_interval():
    result = run("walk1d", 2000, method="monte-carlo")
    failures = result.diagnostics["sampled_failures"]
    exact = stats.binomtest(failures, 2000).proportion_ci()
    assert (result.probability, result.episodes, result.warnings) == (failures / 2000, 2000, [])
    assert (result.low, result.high) == pytest.approx((exact.low, exact.high))
    assert covers(result, 0.108736)


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_a_problem_that_cannot_fail_gets_a_bound_and_never_a_zero(method, blind):
    never = Formula(lambda a, _: 1 + np.exp(-np.abs(a[..., 0])), blind=blind)
    result = run(Problem(never, normals(1), 2), 1000, method=method)
    assert result.probability == result.low == 0
    assert 3 / 1000 < result.high < 0.05
    assert result.warnings
    assert "at most" in str(result)
    if result.method == "monte-carlo":
        assert result.high == pytest.approx(
            1 - 0.025 ** (1 / result.diagnostics["sampled_episodes"])
        )


@pytest.mark.parametrize("method", METHODS)
def test_a_problem_that_always_fails(method):
    always = Problem(Formula(lambda a, _: -np.abs(a[..., 0])), normals(1), 3)
    result = run(always, 1000, method=method)
    assert 0.8 < result.low <= result.probability <= result.high == 1
    assert (method == "importance") == ("no disturbance at all" in str(result))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("budget", [6007, pytest.param(31_000, marks=pytest.mark.slow)])
def test_the_budget_holds_and_progress_is_reported(method, budget):
    seen = []
    problem = KNOWN["walk-20"]().problem
    result = estimate(problem, method=method, budget=budget, workers=0, on_progress=seen.append)
    assert 0.5 * budget < result.steps <= budget
    assert result.low <= result.probability <= result.high
    assert (seen[-1].tally.steps, seen[-1].fraction) == (result.steps, result.steps / budget)


def test_one_episode_is_enough_for_an_honest_answer():
    result = estimate("walk1d", budget=30, workers=0)
    assert (result.episodes, result.low, result.high) == (1, 0, pytest.approx(0.975))


@pytest.mark.parametrize(
    ("name", "method"),
    [("walk-10", "monte-carlo"), ("ten-inputs", "importance"), ("seeds", "subset")],
)
def test_auto_picks_a_method_that_suits(name, method):
    known = KNOWN[name]()
    result = run(known.problem, 6000)
    assert result.method == method
    assert covers(result, known.probability)
    assert result.high < 20 * result.low


@pytest.mark.slow
@pytest.mark.parametrize("name", STANDARD)
@pytest.mark.exhaustive
def test_the_median_is_near_and_the_intervals_cover(name):
    known = KNOWN[name]()
    seeds = 40 if name == "walk-10" else 8  # an exact interval has no coverage to spare
    results = [run(known.problem, 10_000, seed=seed) for seed in range(seeds)]
    median = np.median([result.probability for result in results])
    assert median == pytest.approx(known.probability, rel=0.2)
    assert sum(covers(result, known.probability) for result in results) >= 7 / 8 * seeds
    assert np.median([result.high / result.low for result in results]) < 5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["walk-20", "four-modes"])
def test_subset_simulation_is_near_and_covers(name):
    known = KNOWN[name]()
    results = [run(known.problem, 30_000, method="subset", seed=seed) for seed in range(20)]
    median = np.median([result.probability for result in results])
    assert median == pytest.approx(known.probability, rel=0.25)
    assert sum(covers(result, known.probability) for result in results) >= 18


# How many times its lower end an interval may reach, where that is more than 6.
ROUGH = {"unequal-modes": 30, "scattered": 22, "any-time": 25, "dense": 50, "island": 45}
ROUGH |= {"dropouts": 75, "exponential": 35, "noisy": 15, "seeds": 9}
# Some of these runs give up on a bound of their own, so their median takes more seeds.
SEEDS = {"scattered": 5, "noisy": 15}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [pytest.param(each, marks=[pytest.mark.exhaustive] * (each == "noisy")) for each in AWKWARD],
)
def test_awkward_problems_are_covered_tightly_or_with_a_warning(name):
    known = KNOWN[name]()
    results = [run(known.problem, 10_000, seed=seed) for seed in range(SEEDS.get(name, 3))]
    assert covers(results[0], known.probability)
    widths = [result.high / result.low for result in results]
    assert np.median(widths) < ROUGH.get(name, 6)
    assert all(result.warnings for result, width in zip(results, widths, strict=True) if width > 10)


def test_inputs_after_a_failure_count_if_the_simulator_reads_them():
    known = KNOWN["hindsight"]()
    result = run(known.problem, 4000, method="importance")
    assert result.probability == pytest.approx(known.probability, rel=0.25)


def test_subset_simulation_says_when_the_distance_hides_a_mode():
    known = KNOWN["hidden-mode"]()
    results = [run(known.problem, 20_000, method="subset", seed=seed) for seed in range(3)]
    assert np.median([result.probability for result in results]) < known.probability / 3
    assert all(known.probability < result.high for result in results)
    assert all("ignores the distance" in str(result) for result in results)


def test_poor_diagnostics_bring_a_warning_and_the_bound_of_plain_sampling():
    known = KNOWN["dense"]()
    result = run(known.problem, 500, method="importance")
    assert "Raise the budget" in str(result)
    assert result.high > 3 / 500


class Brittle(Formula):
    """Gives NaN, which is an error, when the first input is below `edge`."""

    def __init__(self, limit, edge):
        super().__init__(lambda a, _: limit - a[..., 1])
        self.edge = edge

    def simulate_batch(self, actions, s_0):
        indices, info = super().simulate_batch(actions, s_0)
        return indices, {
            "distance": np.where(actions[..., 0] < self.edge, np.nan, info["distance"])
        }


@pytest.mark.parametrize("method", METHODS)
def test_errors_survive_in_low_and_fail_in_high(method):
    # Seeds 0 and 1 draw 16 failures where 9 are expected, as one stream in 40 does.
    result = run(Problem(Brittle(2.5, edge=-2), normals(2), 1), 1500, method=method, seed=2)
    failing, erring = tail(2.5) * tail(-2), tail(2)
    assert result.low < failing
    assert failing / 3 < result.probability < 3 * failing
    assert failing + erring < result.high < 5 * erring
    assert "holds NaN" in result.warnings[0]


def test_rare_errors_on_the_way_to_a_failure_reach_high():
    class Cliff(Formula):
        def simulate_batch(self, actions, s_0):
            indices, info = super().simulate_batch(actions, s_0)
            return indices, {"distance": np.where(actions[..., 0] < -4, np.nan, info["distance"])}

    result = run(Problem(Cliff(lambda a, _: 5 - np.abs(a[..., 0])), normals(1), 1), 2000)
    assert result.low < tail(5) < tail(5) + tail(4) < result.high


def test_a_simulator_that_breaks_under_any_amplification_still_gets_an_estimate():
    def margin(actions, _):
        return np.where((actions**2).mean(2) > 1.6, np.nan, 4 - actions[..., 0])

    result = run(Problem(Formula(margin), normals(200), 1), 20_000, method="subset")
    assert covers(result, tail(4))
    assert result.errors > 0


def test_a_simulator_that_always_errs_gives_no_estimate():
    with pytest.raises(SimulatorError, match="NaN"):
        run(Problem(Brittle(3, edge=99), normals(2), 1), 10)


def test_ruled_out_episodes_are_no_failures():
    class Fair(Formula):
        def simulate_batch(self, actions, s_0):
            indices, info = super().simulate_batch(actions, s_0)
            return indices, info | {"ruled_out": actions[:, 0, 1] > 0}

    result = run(Problem(Fair(lambda a, _: 4 - a[..., 0]), normals(2), 1), 5000)
    assert result.probability == pytest.approx(tail(4) / 2, rel=0.25)
    assert covers(result, tail(4) / 2)
    assert result.ruled_out > 0


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "subset"])
def test_the_workers_never_change_the_result(method):
    problem = walk(FaultyWalk(["raise"], share=0.003, limit=20))
    results = [estimate(problem, method=method, budget=40_000, workers=n) for n in (0, 2)]
    assert results[0] == results[1]
    assert results[0].errors > 0


def test_neither_the_route_nor_the_reward_changes_the_result():
    problems = [walk(Walk(6), 5), walk(StepWalk(6), 5, reward="mahalanobis")]
    first, second = (run(problem, 300, method="subset") for problem in problems)
    assert first.probability == second.probability > 0
    assert run(problems[0], 300, method="subset", seed=1).probability != first.probability


def test_an_earlier_run_gives_the_modes():
    problem = EXACT["blind-needle"]().problem
    search(EXACT["needle"]().problem, episodes=1000, workers=0, out="run")
    result = run(problem, 1000, start_from="run")
    assert result.probability == pytest.approx(tail(5), rel=0.4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "subsett"}, "Did you mean 'subset'"),
        ({"budget": 29}, "at least 30 steps"),
        ({"method": "subset", "episodes": 199}, "200 episodes"),
        ({"budget": "lots"}, "budget must be a whole number"),
        ({"budget": 100, "episodes": 100}, "not both"),
        ({"seed": -1}, "seed"),
        ({"worker": 2}, "Did you mean 'workers'"),
        ({"method": "subset", "start_from": "run"}, "no use for an earlier run"),
        ({"start_from": "nowhere"}, "nowhere"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        estimate("walk1d", **options)


def test_methods_that_do_not_fit_the_problem_are_refused():
    with pytest.raises(InputError, match="cannot shift seeds"):
        run(KNOWN["seeds"]().problem, 1000, method="importance")
    with pytest.raises(InputError, match="Use monte-carlo"):
        run(formula(total(1), normals(11), 10_000, 0.5).problem, 1000, method="subset")


@pytest.mark.slow
def test_the_command(tmp_path):
    problem = write_problem(tmp_path, "problem = walk(Walk(20))")
    data = cli_json("estimate", problem, "--budget", "60k", "--workers", "2", cwd=tmp_path)
    assert data["low"] < 3.65922e-4 < data["high"] < 10 * data["low"]
    assert (data["method"], data["steps"] <= 60_000) == ("importance", True)
    assert "95% interval" in cli("estimate", "walk1d", "--episodes", "100", cwd=tmp_path).stdout
    assert (
        "Did you mean"
        in cli("estimate", "walk1d", "--method", "sub", cwd=tmp_path, status=2).stderr
    )
