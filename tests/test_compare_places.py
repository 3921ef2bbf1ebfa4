"""compare on what the failing share hides: one requirement's rise, and failures in a new place."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from ast_sampling import (
    ASTSimulator,
    Categorical,
    Problem,
    Uniform,
    boundary,
    compare,
    estimate,
    open_run,
    search,
)
from ast_sampling.analysis.draws import Counts, Draws
from ast_sampling.analysis.rises import chance_of_rise
from ast_sampling.core.episodes import Episodes

RANGES = {"x": Uniform(0, 1), "y": Uniform(0, 1), "sun": Uniform(0, 1)}
RULES = {"no_crash": "always(gap > 0)", "comfort": "always(x < 0.7)"}
SHAPES = {
    "edge": lambda x, y, at: at - x,
    "band": lambda x, y, at: abs(x - at) - 0.05,
    "island": lambda x, y, radius: np.minimum(0.7 - x, np.hypot(x - 0.15, y - 0.5) - radius),
    "chaos": lambda x, y, phase: (1e4 * x + 3e4 * y + phase) % 1 - 0.1,
    "rough edge": lambda x, y, phase: 0.8 - x + 0.2 * np.sin(1e5 * y + phase),
}


class Shape(ASTSimulator):
    """`gap` is under 0 inside the shape, where it also fails by itself if `crashes`."""

    def __init__(self, shape, size, crashes=True):
        self.shape, self.size, self.crashes = shape, size, crashes

    def simulate_batch(self, actions, s_0):
        gap = SHAPES[self.shape](s_0[:, 0], s_0[:, 1], self.size)
        trace = {"gap": gap[:, None], "x": s_0[:, :1], "distance": gap}
        return np.where((gap < 0) & self.crashes, 0, -1), trace


class Latch(Shape):
    """After a near miss it brakes early, in all later episodes too."""

    def simulate_batch(self, actions, s_0):
        told = super().simulate_batch(actions, s_0)
        if (s_0[:, 0] > 0.6).any():
            self.size = 0.8
        return told


def posed(shape, size, rules=None, ranges=RANGES):
    return Problem(Shape(shape, size, not rules), None, 1, ranges, requirements=rules or {})


def drawn(problem, episodes=400, **options):
    return estimate(problem, method="monte-carlo", episodes=episodes, workers=0, **options)


def searched(problem, solver="random", episodes=400, **options):
    return search(problem, solver, episodes=episodes, workers=0, **options)


def mapped(problem):
    return boundary(problem, 120, workers=0)


def change(old, new, **options):
    return compare(old, new, **options).scenarios[0].change


@pytest.mark.slow
def test_a_requirement_rises_inside_the_failing_region_of_another():
    old, new = (searched(posed("edge", at, RULES), out=f"{at}") for at in (0.99, 0.75))
    comparison = compare("0.99", "0.75")
    assert comparison.exit_status == 1
    assert "0 failed only now" in str(comparison)
    share = re.search(r"For no_crash it rose from .* to ([\d.]+)%", str(comparison))[1]
    assert float(share) == pytest.approx(25, abs=6)
    assert "For comfort" not in str(comparison)
    assert change(new, old) == change(old, old) == "same"
    assert change(old, drawn(posed("edge", 0.75, RULES), seed=1)) == "likelier"

    record = open_run("0.99").draws.to_record()
    bare = Draws.of_record({key: record[key] for key in ("seed", "counts", "failed", "errored")})
    comparison = compare(replace(old, draws=bare), new)
    assert (comparison.exit_status, "did not keep which" in str(comparison)) == (3, True)


def test_the_simulators_own_failures_rise_while_a_requirement_is_mended():
    rules = {"comfort": "always(gap < 0 or x < 0.7)"}
    old, new = (
        drawn(Problem(Shape("edge", at), None, 1, RANGES, requirements=rules)) for at in (2, 0.8)
    )
    assert "For the simulator's own failure it rose" in str(compare(old, new))


def test_draws_keep_their_rows_through_errors_and_do_not_resume_with_a_gap():
    crashed = Episodes.errors(np.arange(2))
    broke = replace(Episodes.errors(np.array([2])), violated=np.array([[False, True]]))
    draws = Draws(0)
    for each in (crashed, broke, crashed):
        draws.add(each)
    assert np.argwhere(draws.violated).tolist() == [[2, 1]]
    bare = Draws(0, draws.counts, draws.failed, draws.errored)
    bare.add(broke)
    assert len(bare.violated) == len(bare.indices) == 0


@pytest.mark.slow
def test_failures_that_moved_are_new():
    old, new = (searched(posed("band", at), "cem", 1000) for at in (0.95, 0.55))
    comparison = compare(old, new)
    assert (comparison.scenarios[0].change, comparison.exit_status) == ("new", 1)
    ends = re.search(r"new place, where x is ([\d.]+) to ([\d.]+)\. ", str(comparison)).groups()
    assert [*map(float, ends)] == pytest.approx([0.5, 0.6], abs=0.02)
    assert change(old, drawn(posed("band", 0.55), seed=1)) == "new"
    assert change(searched(posed("band", 0.95)), new) == "new"
    bare = Draws(0, old.draws.counts, old.draws.failed, old.draws.errored)
    assert change(replace(old, draws=bare), new) == "unknown"


def test_an_island_is_new_within_the_tolerance_and_growth_is_not():
    old = drawn(posed("island", 0), 1000)
    assert change(old, drawn(posed("island", 0.08), 1000)) == "new"  # from 30% to 32%
    assert change(old, drawn(posed("edge", 0.58), 1000), tolerance=0.9) == "same"


def test_one_requirement_moves_inside_the_failing_region_of_another():
    old, new = (drawn(posed("band", at, RULES)) for at in (0.95, 0.75))
    assert "It breaks no_crash in a new place" in str(compare(old, new))


def test_a_new_place_is_told_by_its_name():
    ranges = {"x": Categorical(["car", "bus", "van"]), "y": Uniform(0, 1)}
    old, new = (drawn(posed("band", at, ranges=ranges)) for at in (0, 1))
    assert "new place, where x is bus." in str(compare(old, new))


@pytest.mark.parametrize(
    ("shape", "before", "after"),
    [("edge", 0.7, 0.685), ("band", 0.5, 0.52), ("chaos", 0, 0.5), ("rough edge", 0, np.pi)],
)
def test_chaos_and_a_hair_make_no_new_place(shape, before, after):
    old = drawn(posed(shape, before), 1000)
    for seed in (0, 1):
        assert change(old, drawn(posed(shape, after), 1000, seed=seed)) == "same"


def test_fishers_test_with_no_old_failure():
    expected = stats.fisher_exact([[5, 2], [0, 30]], alternative="greater").pvalue
    assert chance_of_rise(0, 30, 5, 7) == pytest.approx(expected)


def test_an_interval_has_one_unit():
    run = searched(posed("edge", 0.99), episodes=100)
    failed = np.arange(400) < 1  # 0.25%, whose interval starts at 1 - 0.975 ** (1 / 400)
    run = replace(run, draws=Draws(0, Counts(400, 1), failed, np.zeros(400, bool)))
    assert "was 0.25% (0.00633% to 1.38%)" in str(compare(run, run))


@pytest.mark.slow
def test_maps_show_an_island_and_a_requirement():
    flat = {name: RANGES[name] for name in "xy"}
    old, island = (mapped(posed("island", radius, ranges=flat)) for radius in (0, 0.13))
    assert change(old, island) == "new"
    assert change(old, mapped(posed("edge", 0.69, ranges=flat))) == "same"
    old, new = (mapped(posed("edge", at, RULES, flat)) for at in (2, 0.75))
    assert "For no_crash it rose from at most" in str(compare(old, new))


@pytest.mark.slow
def test_a_map_whose_state_leaks_cannot_pass():
    old, new = (
        mapped(Problem(each, None, 1, RANGES)) for each in (Shape("edge", 0.8), Latch("edge", 0.5))
    )
    comparison = compare(old, new)
    assert (comparison.exit_status, "State leaks" in str(comparison)) == (3, True)
