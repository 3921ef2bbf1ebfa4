"""What a search of ranges must run, what its pass owns up to, and what explain says of them."""

import itertools
import re

import numpy as np
import pytest
import scipy.stats

from ast_sampling import (
    ASTSimulator,
    Categorical,
    Gaussian,
    Mixture,
    Problem,
    Uniform,
    explain,
    open_run,
    replay,
    resume,
    search,
)
from ast_sampling.results.verdict import judge

MARGINS = {
    "top": lambda x: -1 if x[0] >= 60 else 1,
    "bottom": lambda x: -1 if x[0] <= 0 else 1,
    "corner": lambda x: -1 if tuple(x) == (1, 0, 1) else 1,
    "edge": lambda x: -1 if x[0] >= 1 and 0.7 < x[1] < 0.9 else 2 - x[0] + abs(x[1] - 0.8),
    "never": lambda x: 100,
    "disc": lambda x: min(3 - 0.3 * x[2], 40 * (np.hypot(x[0] - 0.8, x[1] - 0.25) - 0.06)),
    "high": lambda x: 0.6 - x[0],
    "breaks": lambda x: 0.6 - x[0] if x[0] <= 0.8 else 1 // 0,
    "sum": lambda x: 1.8 - x[0] - x[1],
    "either": lambda x: min(x[0] - 0.1, 0.9 - x[0]),
    "large": lambda x: 100_000.3 - x[0] if x[0] < 100_000.7 else 1,
}
MATRIX = {
    "kph": Categorical([10, 20, 30, 40, 50, 60, 70, 80]),
    "overlap": scipy.stats.randint(0, 5),
    "light": Categorical(["day", "night"], [0.999, 0.001]),
}


class Margin(ASTSimulator):
    def __init__(self, kind):
        self.kind = kind

    def simulate_batch(self, actions, initial_states):
        left = np.array([MARGINS[self.kind](each) for each in initial_states], float)
        left -= 0.01 * actions.sum(axis=(1, 2))
        return np.where(left < 0, 0, -1), {"distance": left}


def posed(kind, parameters, disturbance=None, **options):
    if isinstance(parameters, str):
        parameters = {name: Uniform(0, 1) for name in parameters}
    return Problem(Margin(kind), disturbance, 1, parameters, **options)


def found(problem, episodes=100, **options):
    return search(problem, episodes=episodes, workers=0, **options)


def explained(problem, folder):
    found(problem, out=folder / "run")
    return explain(folder / "run", problem=problem, workers=0)


@pytest.mark.parametrize("disturbance", [None, Gaussian(1.0)])
@pytest.mark.parametrize(
    ("kind", "law", "end"), [("top", Uniform(10, 60), 60), ("bottom", scipy.stats.uniform(0, 3), 0)]
)
def test_the_exact_ends_of_a_range_are_run(kind, law, end, disturbance):
    best = found(posed(kind, {"kph": law}, disturbance), 20, solver="cem").best
    assert (best.initial_state[0], best.surprise, best.verified) == (end, 0, True)


@pytest.mark.slow
def test_a_failure_at_an_end_replays_and_is_explained(tmp_path):
    problem = posed("top", {"kph": Uniform(10, 60)})
    (mode,) = explained(problem, tmp_path).modes
    assert mode.sentence == "It fails when the initial kph is 60."
    assert set(replay(tmp_path / "run", problem=problem, workers=0).outcomes) == {"failed"}


def test_rounding_in_a_law_does_not_cost_an_end():
    parts = Mixture([Uniform(0, 0.2), Uniform(0.8, 1)], [0.5, 0.5])
    problem = posed("never", {"x": scipy.stats.uniform(0.1, 0.2), "y": parts})
    assert [0.3, 1] in found(problem, 20, solver="cem").history.initial_states.tolist()


def test_corners_are_run():
    assert found(posed("corner", "xyz"), 200, solver="cem").best.initial_state.tolist() == [1, 0, 1]


@pytest.mark.slow
def test_a_solver_that_is_led_to_an_end_reaches_it():
    assert found(posed("edge", "xy"), 300).best.initial_state[0] == 1


@pytest.mark.parametrize(("disturbance", "episodes"), [(None, 120), (Gaussian(1.0), 200)])
def test_each_cell_of_a_matrix_is_run(disturbance, episodes):
    result = found(posed("never", MATRIX, disturbance), episodes, solver="cem")
    cells = set(itertools.product(range(10, 90, 10), range(5), range(2)))
    assert set(map(tuple, result.history.initial_states.tolist())) == cells
    assert "All 80 combinations" in str(result)
    assert judge(result).reason == "No failure was found."


def test_a_pass_says_that_it_left_cells_out_and_a_longer_run_goes_on(tmp_path):
    problem = posed("never", MATRIX)
    found(problem, 50, solver="cem", out=tmp_path / "run")
    result = open_run(tmp_path / "run")
    assert result.verdict == "passed"
    for words in (str(result), judge(result).reason):
        assert re.search(r"NOT every combination .* \d\d of 80", words)
    assert "All 80" in str(resume(tmp_path / "run", episodes=200, problem=problem))


def test_a_pass_says_what_share_could_have_gone_unseen():
    result = found(posed("never", "xy", Gaussian(1.0)), 200, solver="cem")
    count, share = re.search(r"(\d+) random points.* up to ([\d.]+)%", str(result)).groups()
    assert float(share) == pytest.approx(100 * (1 - 0.025 ** (1 / int(count))), abs=0.06)
    assert "4 of the 4 corners" in str(result)
    assert "ends of the ranges were NOT" in str(found(posed("never", "xy"), solver="random"))


@pytest.mark.slow
def test_a_small_region_that_needs_no_disturbance_is_mostly_found():
    problem = posed("disc", "wxyz", Gaussian(1.0))
    runs = [found(problem, 200, solver="cem", seed=seed).best for seed in range(10)]
    assert sum(bool(best and best.surprise == 0) for best in runs) >= 8


@pytest.mark.slow
@pytest.mark.parametrize("stop", [5, 40, 55])
def test_a_search_stopped_in_its_opening_ends_as_an_unbroken_one(stop, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.tally.episodes >= stop:
            raise KeyboardInterrupt

    monkeypatch.setattr("ast_sampling.runs.recorder.Recorder.is_checkpoint_due", True)
    problem = posed("disc", "wxyz", Gaussian(1.0))
    with pytest.raises(KeyboardInterrupt):
        found(problem, 200, out=tmp_path / "run", on_progress=interrupt)
    resumed, whole = resume(tmp_path / "run", problem=problem), found(problem, 200)
    assert resumed.coverage == whole.coverage
    assert np.array_equal(resumed.history.initial_states, whole.history.initial_states)


def is_slow_enough(initial_state, actions, trace):
    return bool(initial_state[0] <= 0.8)


@pytest.mark.parametrize(
    ("kind", "validity", "why"),
    [("breaks", None, "end in an error"), ("high", is_slow_enough, "are ruled out")],
)
def test_an_interval_says_why_it_ends(kind, validity, why, tmp_path):
    (mode,) = explained(posed(kind, "x", validity=validity), tmp_path).modes
    assert re.search(rf"Where x is from 0\.800\d up, episodes {why}", mode.sentence)


def test_intervals_are_no_box_and_a_severity_names_its_point(tmp_path):
    mode = explained(posed("sum", "xy"), tmp_path).modes[0]
    point, alone = mode.sentence.split("With only one of these moved")
    assert sum(map(float, re.findall(r"\d\.?\d*", point))) > 1.799
    assert "or if the initial y is from" in alone
    assert "distance -0.2, at x 1 and y 1." in mode.standing


def test_two_modes_lead_with_their_own_stretches(tmp_path):
    modes = explained(posed("either", "x"), tmp_path).modes
    low, high = sorted((each.sentence.split(". ")[0] for each in modes), reverse=True)
    assert re.fullmatch(r"It fails when the initial x is up to 0\.(1|099\d*)", low)
    assert re.fullmatch(r"It fails when the initial x is from 0\.9\d* up", high)


def test_a_value_has_digits_enough_for_its_range():
    result = found(posed("large", {"x": Uniform(100_000, 100_001)}), solver="cem")
    shown = float(re.search(r"x is (\d+(?:\.\d+)?)", str(result))[1])
    assert shown == pytest.approx(result.best.initial_state[0], abs=1e-3, rel=0)


@pytest.mark.parametrize(
    ("other", "is_share"), [(scipy.stats.loguniform(0.1, 1), False), (3, True)]
)
def test_only_even_draws_give_a_share_of_the_ranges(other, is_share):
    words = str(found(posed("high", {"x": Uniform(0, 1), "y": other}), solver="cem"))
    assert "unbiased draws" in words
    assert ("share of the ranges" in words) == is_share
