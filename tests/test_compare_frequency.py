"""compare on draws, estimates and maps. Each toy fails in a share that its limits give exactly."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import cli_json
from scipy import stats

from ast_sampling import (
    ASTSimulator,
    Gaussian,
    InputError,
    Problem,
    Uniform,
    boundary,
    campaign,
    compare,
    estimate,
    open_run,
    search,
)
from ast_sampling.analysis.draws import Counts, Draws
from ast_sampling.analysis.rises import paired_rise, rise_between, unpaired_rise
from ast_sampling.results.comparison.difference import compare_scenarios
from ast_sampling.results.comparison.sides import Side


class Band(ASTSimulator):
    """Fails where the speed, plus any noise, lies in the band. It raises in `broken`."""

    def __init__(self, low, high, broken):
        self.low, self.high, self.broken = low, high, broken

    def simulate(self, actions, s_0):
        if self.broken[0] < s_0[0] < self.broken[1]:
            raise RuntimeError("the solver diverged")
        speed = s_0[0] + actions.sum()
        self._distance = max(self.low - speed, speed - self.high)
        trace = {"speed": np.full(len(actions), speed), "sun": np.full(len(actions), s_0[1])}
        return (len(actions) - 1 if self._distance < 0 else -1), trace

    def get_reward_info(self):
        return {"distance": self._distance}


def band(low, high=9.0, noise=None, horizon=2, broken=(0, 0), top=1, **options):
    ranges = {"speed": Uniform(0, top), "sun": Uniform(0, 1)}
    return Problem(Band(low, high, broken), noise and Gaussian(noise), horizon, ranges, **options)


def tail(spreads):
    """Fails with probability `norm.sf(spreads)`, and has no ranges."""
    return Problem(Band(spreads, 1e9, (0, 0)), Gaussian(1.0), 1, {"speed": 0.0, "sun": 0.0})


def searched(problem, solver="random", episodes=400, **options):
    return search(problem, solver, episodes=episodes, workers=0, **options)


def counted(problem, episodes=400, **options):
    return estimate(problem, method="monte-carlo", episodes=episodes, workers=0, **options)


def outcome(old, new, **options):
    comparison = compare(old, new, **options)
    return *(each.change for each in comparison.scenarios), comparison.exit_status


def draws(failing, count=400, seed=0):
    failed = np.isin(np.arange(count), failing)
    return Draws(seed, Counts(count, int(failed.sum())), failed, np.zeros(count, bool))


def as_released(run):
    """Release 0.1 stored no draws, and did not say which laws are ranges."""
    initial = {key: each for key, each in run.problem["initial_state"].items() if key != "is_flat"}
    return replace(run, draws=None, problem=run.problem | {"initial_state": initial})


def test_the_exact_tests_agree_with_scipy():
    paired = paired_rise([(draws(range(12)), draws(range(3, 23)))], 0.025)
    assert (paired.worse, paired.better, paired.rose) == (11, 3, False)
    assert paired.p_value == pytest.approx(stats.binomtest(11, 14, alternative="greater").pvalue)
    unpaired = unpaired_rise(Counts(400, 12), Counts(300, 21), 0.025)
    expected = stats.fisher_exact([[21, 279], [12, 388]], alternative="greater").pvalue
    assert (unpaired.p_value, unpaired.rose) == (pytest.approx(expected), True)


@pytest.mark.parametrize(("before", "after"), [(0.03, 0.03), (0.03, 0.1), (0.5, 0.5)])
def test_alarms_and_bounds_hold_their_levels(before, after):
    rng, rises = np.random.default_rng(0), []
    for hits in rng.binomial(400, (before, after), (300, 2)).tolist():
        old, new = (Counts(400, each) for each in hits)
        figures = ((each.failures / 400, *each.bounds(each.failures)) for each in (old, new))
        rises.append([unpaired_rise(old, new, 0.025), rise_between(*figures, 0.025)])
    for column in zip(*rises, strict=True):
        alarms = np.mean([each.rose for each in column])
        assert alarms > 0.95 if after > before else alarms < 0.04
        assert np.mean([each.most >= after - before for each in column]) > 0.95


@pytest.mark.parametrize(
    "noise", [None, pytest.param(0.01, marks=[pytest.mark.slow, pytest.mark.exhaustive])]
)
def test_a_search_on_ranges_sees_a_rise_and_nothing_else(noise):
    old, other = (searched(band(0.97, noise=noise), "auto", 1000, seed=seed) for seed in (0, 1))
    worse = searched(band(0.85, noise=noise), "auto", 1000)
    assert outcome(old, worse) == outcome(other, worse) == ("likelier", 1)
    assert [compare(it, worse).scenarios[0].test for it in (old, other)] == ["paired", "unpaired"]
    assert outcome(worse, old) == ("better", 0)
    assert outcome(old, other) == outcome(other, old) == ("same", 0)


def test_where_a_failure_lies_in_an_idle_range_is_no_new_kind():
    def with_sun(run, sun):
        moved = [replace(it, initial_state=np.array([0.95, sun])) for it in run.best_failures]
        return replace(run, best_failures=moved)

    for low, noise in ((0.9, None), (1.1, 0.1)):
        old, new = (searched(band(each, noise=noise)) for each in (low, low + 1e-9))
        assert outcome(with_sun(old, 0.01), with_sun(new, 0.99)) == ("same", 0)


def test_a_failure_far_from_all_the_old_ones_is_new():
    comparison = compare(searched(band(0.9)), searched(band(-1, 0.1)))
    assert (comparison.scenarios[0].change, comparison.exit_status) == ("new", 1)
    assert "where speed is 0.0" in str(comparison)


def test_a_requirement_that_newly_breaks_inside_the_ranges_is_new():
    rules = {"lit": "always(sun > 0.05 or speed < 0.5 or speed > 0.9)"}
    old = searched(band(0.9), keep=100)
    assert outcome(old, searched(band(0.925, requirements=rules), keep=100)) == ("new", 1)


def test_pairing_shows_what_two_seeds_cannot():
    old = searched(band(0.5))
    same_seed, other_seed = (replace(old, draws=draws(range(215), seed=seed)) for seed in (0, 1))
    old = replace(old, draws=draws(range(190)))
    assert outcome(old, same_seed) == ("likelier", 1)
    assert outcome(old, same_seed, tolerance=0.5) == outcome(old, other_seed) == ("same", 0)
    assert "within the tolerance" in str(compare(old, same_seed, tolerance=0.5))


def test_same_is_earned():
    old = searched(band(0.9))
    (difference,) = compare(old, old).scenarios
    assert difference.largest_rise == pytest.approx(1 - 0.025 ** (1 / old.draws.counts.episodes))
    assert "could have gone unseen" in str(compare(old, old))
    few = [replace(old, draws=draws(range(3), 30, seed)) for seed in (0, 1)]
    assert outcome(*few) == ("unknown", 3)


def test_runs_without_draws_cannot_pass_inside_the_ranges():
    old, worse, safe = (searched(band(low)) for low in (0.97, 0.6, 2))
    for pair in [(as_released(old), as_released(worse)), (as_released(old), worse)]:
        assert outcome(*pair) == ("unknown", 3)
        assert "nothing could show that it fails more often" in str(compare(*pair))
    assert outcome(as_released(old), safe) == ("better", 0)
    assert outcome(as_released(safe), old) == ("new", 1)
    # That release reported a surprise where the ranges alone fail.
    missed = replace(as_released(old), best_failures=[replace(old.best, surprise=90.0)])
    assert outcome(missed, old) == outcome(old, missed) == ("unknown", 3)
    assert outcome(missed, worse) == ("likelier", 1)


def test_errors_and_ruled_out_episodes_cannot_hide_a_rise():
    old = searched(band(0.95))
    for problem, words in [
        (band(0.9, broken=(0.9, 0.95)), "More episodes end in an error"),
        (band(0.85, validity="always(speed < 0.85 or speed > 0.95)"), "More episodes are ruled"),
        (band(0.85, validity="always(speed < 0.85)"), "More episodes are ruled"),
    ]:
        comparison = compare(old, searched(problem, max_errors=400))
        assert (comparison.exit_status, words in str(comparison)) == (3, True)


def test_a_narrower_problem_cannot_pass_and_another_law_is_refused():
    old = counted(band(0.9, requirements={"lit": "always(sun > 0.01)"}))
    for problem, words in [
        (band(0.9), "'lit' is gone"),
        (band(0.9, requirements={"lit": "always(sun > 0.001)"}), "'lit' has changed"),
        (band(0.9, horizon=1, requirements={"lit": "always(sun > 0.01)"}), "horizon fell"),
    ]:
        comparison = compare(old, counted(problem))
        assert (comparison.exit_status, words in str(comparison)) == (3, True)
    with pytest.raises(InputError, match="The law of the initial state was"):
        compare(old, counted(band(0.9, top=0.95)))


def test_estimates_compare_as_objects_and_as_folders():
    old, worse = counted(band(0.97), out="old"), counted(band(0.85))
    for each in (old, "old", open_run("old"), replace(old), pickle.loads(pickle.dumps(old))):
        assert outcome(each, worse) == ("likelier", 1)
        assert outcome(each, old) == ("same", 0)
    assert outcome(searched(band(0.97)), worse) == ("likelier", 1)
    assert outcome(replace(old, doubt="It is not finished."), old) == ("unknown", 3)
    with pytest.raises(InputError, match="altered copy"):
        compare(old, replace(worse))


def test_estimates_that_saw_nothing_pass_only_under_a_limit():
    old = counted(tail(7))
    assert outcome(old, counted(tail(5))) == ("unknown", 3)
    assert outcome(old, counted(tail(5), high_below=0.05)) == ("same", 0)
    assert outcome(old, counted(tail(1))) == ("new", 1)
    assert outcome(searched(tail(3), "cem"), counted(tail(1))) == ("unknown", 3)


@pytest.mark.slow
def test_rare_estimates_compare_by_their_intervals():
    old, other, worse = (
        estimate(tail(spreads), method="importance", episodes=1500, seed=seed, workers=0, out=out)
        for spreads, seed, out in ((5, 0, "old"), (5, 1, "other"), (4, 2, "worse"))
    )
    assert outcome(old, worse) == ("likelier", 1)
    assert outcome(worse, old) == ("better", 0)
    assert outcome(old, other) == ("same", 0)
    assert "upper bound assumes" in str(compare(old, other))
    assert outcome(old, replace(other, high=other.plain_high)) == ("unknown", 3)


def test_a_rare_requirement_rises_beside_a_common_failure():
    old, new = (
        counted(band(0.5, requirements={"lit": f"always(sun > {limit} or speed > 0.5)"}), 1000)
        for limit in (0, 0.04)
    )
    comparison = compare(old, new)
    assert (comparison.exit_status, "For lit it rose" in str(comparison)) == (1, True)


def test_scenarios_share_one_chance_of_a_false_alarm():
    run = searched(band(0.9))
    old, new = (Side([replace(run, draws=draws(range(hits)))]) for hits in (12, 19))  # p = 1/128
    assert compare_scenarios({"a": old}, {"a": new}, 0.2).exit_status == 1
    many = dict.fromkeys("abcdefgh", old)
    comparison = compare_scenarios(many, many | {"a": new}, 0.2)
    assert (comparison.exit_status, "may be chance" in str(comparison)) == (0, True)


@pytest.mark.slow
def test_campaigns_pool_their_seeds_and_count_each_draw_once():
    for out, limit in (("old", 0.95), ("new", 0.8)):
        plan = {"problems": {"a": band(0.95), "b": band(limit)}, "episodes": 300, "workers": 0}
        jobs = campaign(
            plan | {"solvers": ["cem"], "estimate": {"method": "monte-carlo"}, "seeds": [0, 1]},
            out=out,
        ).jobs
    assert outcome("old", "new") == ("same", "likelier", 1)
    longest = {0: 0, 1: 0}
    for job in (each for each in jobs if each.scenario == "b"):
        longest[job.seed] = max(longest[job.seed], open_run(job.folder).draws.counts.episodes)
    assert f"Of {sum(longest.values())} shared draws" in str(compare("new", "new")).split("b: ")[1]


@pytest.mark.slow
def test_two_maps_say_where_it_got_worse(tmp_path):
    old, worse, moved = (
        boundary(problem, 120, workers=0, out=out)
        for problem, out in ((band(0.8), "old"), (band(0.4), "worse"), (band(-1, 0.2), "moved"))
    )
    (difference,) = cli_json("compare", "old", "worse", cwd=tmp_path, status=1)["scenarios"]
    assert difference["change"] == "likelier"
    assert difference["new_frequency"]["low"] < 0.6 < difference["new_frequency"]["high"]
    (condition,) = difference["regions"][0]["conditions"]
    assert condition["parameter"] == "speed"
    assert (condition["above"], condition["up_to"]) == pytest.approx((0.4, 0.8), abs=0.04)
    assert re.search("worse where speed is above .* but under", str(compare(old, worse)))
    assert outcome(old, old) == ("same", 0)
    assert outcome(old, moved) == ("new", 1)
    assert (
        outcome(searched(band(0.8)), worse) == outcome(old, counted(band(0.4))) == ("likelier", 1)
    )
