"""Problems whose parameters are ranges: searching, ranking, draws, wording and intervals."""

import json
import re

import numpy as np
import pytest
import scipy.stats

from ast_sampling import (
    Actor,
    ASTSimulator,
    Categorical,
    Gaussian,
    Held,
    Problem,
    Signals,
    Study,
    Uniform,
    assert_no_failure,
    check,
    explain,
    open_run,
    replay,
    resume,
    search,
)
from ast_sampling.core.errors import InputError
from ast_sampling.problems.loading import load_problem
from ast_sampling.results.explanation import open_explanation
from ast_sampling.results.store import Store
from ast_sampling.runs.drawing import draws_within
from ast_sampling.runs.recorder import Recorder
from ast_sampling.runs.suite import write_suite

HORIZON = 4
MARGINS = {
    "fast": lambda x: 50 - x[:, 0],  # a quarter of 20 to 60
    "hole": lambda x: np.where((x[:, 0] > 53) & (x[:, 0] < 56), 1, 50 - x[:, 0]),
    "band": lambda x: np.abs(x[:, 0] - 30) - 2,
    "trucks": lambda x: np.where(x[:, 1] == 1, 1, 50 - x[:, 0]),
    "corner": lambda x: (1 - x[:, :3]).max(axis=1) - 0.06,  # 0.02% of the unit cube
    "never": lambda x: 2.5 - x[:, 0] - x[:, 1],
    "gears": lambda x: np.where(np.isin(x[:, 0], (1, 2, 4)), -1.0, 1.0),
    "tail": lambda x: 14 - x[:, 0],
    "always": lambda x: 10 - x[:, 0],
}


class Margin(ASTSimulator):
    """Fails at its last step if the parameters' margin, less the sum of the actions, is used up."""

    def __init__(self, kind="fast", noise=0.0):
        self.kind, self.noise = kind, noise
        self._rng = np.random.default_rng(0)

    def simulate_batch(self, actions, initial_states):
        left = MARGINS[self.kind](initial_states) - actions.sum(axis=(1, 2))
        left = left + self.noise * self._rng.standard_normal(len(left))
        return np.where(left <= 0, HORIZON - 1, -1), {"distance": left}


def posed(margin="fast", disturbance=None, noise=0.0, **parameters):
    parameters = parameters or {"speed": Uniform(20, 60, units="km/h")}
    return Problem(Margin(margin, noise), disturbance, HORIZON, parameters)


def cube(kind):
    return posed(kind, Gaussian(0.1), **{name: Uniform(0, 1) for name in "abcd"})


def found(problem, episodes=200, **options):
    return search(problem, episodes=episodes, workers=0, **options)


def explained(problem, folder, **options):
    found(problem, out=folder / "run")
    return explain(folder / "run", problem=problem, workers=0, **options)


@pytest.mark.parametrize("nothing", [None, {}, {"unused": 0}])
def test_only_the_initial_state_is_searched(nothing):
    best = found(posed("tail", nothing, speed=Gaussian(2.0, mean=8)), 150).best
    assert best.verified
    assert best.surprise == pytest.approx(3**2 / 2, rel=0.02)
    assert best.actions.shape == (HORIZON, len(nothing or ()))


@pytest.mark.parametrize("nothing", [None, {}, {"unused": 0}])
@pytest.mark.parametrize("fixed", [(), [1.0], {"speed": 3}])
def test_a_problem_in_which_nothing_varies_is_refused(nothing, fixed):
    with pytest.raises(InputError, match="nothing to search"):
        Problem(Margin(), nothing, HORIZON, fixed)


@pytest.mark.parametrize("solver", ["random", "cem", "cma-es", "ga", "mcts"])
def test_other_solvers_work_with_no_channel(solver):
    assert found(posed(), 150, solver=solver).best.initial_state[0] >= 50


@pytest.mark.parametrize("solver", ["go-explore", "ppo", "trpo", "backward"])
def test_solvers_of_steps_refuse_a_problem_with_no_channel(solver):
    with pytest.raises(InputError, match="this problem has none"):
        found(posed(), solver=solver)


def test_which_laws_are_ranges():
    laws = {
        "uniform": Uniform(0, 1),
        "scipys": scipy.stats.uniform(2, 3),
        "whole": scipy.stats.randint(0, 20),
        "equal": Categorical(["car", "truck"]),
        "unequal": Categorical([0, 1], [0.6, 0.4]),
        "rare": Categorical([0, 1], [1 - 1e-9, 1e-9]),
        "normal": Gaussian(1.0),
        "fixed": 3,
    }
    assert posed(**laws).space.flat_parameters.tolist() == [True] * 4 + [False] * 4
    assert Problem(Margin(), Held(Uniform(0, 1), every=2), HORIZON).space.has_ranges
    assert not Problem(Margin(), Gaussian(1.0), HORIZON).space.has_ranges


def test_a_problem_file_needs_no_disturbance(tmp_path):
    file = tmp_path / "ranges.toml"
    file.write_text(
        f'horizon = {HORIZON}\nsimulator = "{__file__}:Margin"\n'
        '[initial_state]\nspeed = { type = "uniform", low = 20, high = 60 }\n'
    )
    assert load_problem(file).space.channels == 0
    file.write_text('base = "walk1d"\ndisturbance = {}\n' + file.read_text().split("\n", 2)[2])
    assert load_problem(file).space.channels == 0


def test_a_run_with_no_channel_replays_and_starts_another(tmp_path):
    result = found(posed(), out=tmp_path / "run")
    assert result.history.initial_states.shape == (len(result.history), 1)
    write_suite(result, tmp_path / "suite.json")
    for stored in ("run", "suite.json"):
        assert set(replay(tmp_path / stored, problem=posed(), workers=0).outcomes) == {"failed"}
    for disturbance in (None, Gaussian(0.1)):
        hinted = found(posed(disturbance=disturbance), 20, start_from=tmp_path / "run")
        assert hinted.first_failure_step == 2 * HORIZON
    with pytest.raises(InputError, match="match none"):
        replay(tmp_path / "run", problem=posed(grip=Uniform(0, 1)), workers=0)


def test_failing_in_the_middle_of_the_ranges_is_no_defect_of_the_adapter():
    report = check(posed("always"), workers=0)
    assert not report.defects
    assert "middle of the ranges" in str(report)


@pytest.mark.parametrize("solver", ["auto", "cem", "mcts"])
def test_a_small_corner_that_needs_no_disturbance_is_found_first(solver):
    best = found(cube("corner"), 600, solver=solver).best
    assert best.surprise == 0
    assert not best.actions.any()


@pytest.mark.slow
def test_a_failure_that_needs_a_disturbance_is_still_made_likely():
    # At the edge of the ranges 0.5 is left, for four steps of deviation 0.1.
    assert found(cube("never"), 600).best.surprise == pytest.approx(0.5**2 / 0.04 / 2, rel=0.1)


def test_inside_the_ranges_the_deepest_failure_is_best():
    result = found(posed(disturbance=Gaussian(0.1)), 400)
    assert result.best.initial_state[0] == pytest.approx(60, abs=0.05)
    ranks = [(each.surprise, each.distance) for each in result.best_failures]
    assert ranks == sorted(ranks)
    assert "inside the ranges" in str(result)
    assert "needs no disturbance" in str(result)
    assert "Surprise" not in str(result)
    with pytest.raises(AssertionError, match=r"inside the ranges, with distance -"):
        assert_no_failure(posed(), episodes=100, workers=0)


class Approach(ASTSimulator):
    """Drives at a standing car 10 m ahead. Its distance is clipped, and so says nothing."""

    def simulate(self, actions, s_0):
        x = s_0[0] * 0.1 * np.arange(1, len(actions) + 1)
        hits, self.left = np.flatnonzero(x >= 10), max(10 - x[-1], 0)
        return (hits[0] if len(hits) else -1), {"x": x}

    def get_reward_info(self):
        return {"distance": self.left}

    def describe_signals(self):
        ego, other = Actor("ego", "x", 0, length=4, is_ego=True), Actor("other", 14, 0, length=4)
        return Signals(time_step=0.1, actors=[ego, other])


def test_with_actors_the_fastest_impact_is_best():
    result = found(Problem(Approach(), None, 10, {"speed": Uniform(1, 15)}))
    assert result.best.impact_speed == pytest.approx(15, abs=0.1)
    assert "impact speed 15 m/s" in str(result)


def test_draws_give_the_failing_share_of_the_ranges(tmp_path):
    result = found(posed(), 1000, out=tmp_path / "run")
    counts, shown = open_run(tmp_path / "run").draws.counts, result.to_dict()["draws"]
    assert (counts.episodes, result.episodes) == (400, 1000)
    exact = scipy.stats.binomtest(counts.failures, 400).proportion_ci()
    assert (shown["low"], shown["high"]) == pytest.approx(exact)
    assert shown["low"] < 0.25 < shown["high"]
    assert f"failing share of the ranges is {counts.failures / 4:.3g}%" in str(result)


@pytest.mark.slow
def test_one_seed_draws_the_same_whatever_the_solver_and_the_batch():
    one, other = found(posed(), 500), found(posed(), 500, solver="cma-es", batch=25)
    assert len(one.draws.failed) == 100
    assert np.array_equal(one.draws.failed, other.draws.failed)
    assert not np.array_equal(one.draws.failed, found(posed(), 500, seed=1).draws.failed)


def test_draws_are_few_in_small_budgets_and_capped_in_large_ones():
    counts = [draws_within(each, None) for each in (50, 100, 300, 1000, 3000, 10_000, 10**7)]
    assert counts == [0, 10, 36, 400, 400, 1000, 2000]
    assert draws_within(1000, 32) == 416


def test_there_are_no_draws_without_ranges_or_up_to_a_first_failure():
    assert found(posed("tail", speed=Gaussian(2.0, mean=8)), solver="cem").draws is None
    assert found(posed(), stop_at_first_failure=True, solver="random").draws is None


def test_the_random_solvers_episodes_are_draws_on_any_problem():
    result = found(posed("tail", speed=Gaussian(6.0, mean=8)), 1000, solver="random")
    shown = result.to_dict()["draws"]
    assert (shown["episodes"], shown["failures"]) == (result.judged, result.failures)
    assert shown["low"] < scipy.stats.norm.sf(1) < shown["high"]
    assert not shown["of_ranges"]


@pytest.mark.slow
def test_an_extended_run_goes_on_with_its_draws(tmp_path):
    found(posed(), 500, out=tmp_path / "run")
    extended = resume(tmp_path / "run", episodes=1000, problem=posed())
    assert np.array_equal(extended.draws.failed, found(posed(), 1000).draws.failed)


def inputs_of(result):
    history = result.history
    return history.initial_states.tolist(), history.surprises.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("disturbance", [None, Gaussian(0.1)])
def test_a_study_runs_the_episodes_of_a_search(disturbance, tmp_path):
    """Each round resumes from a checkpoint, so this tests resuming at every stage too."""
    problem, options = posed(disturbance=disturbance), {"episodes": 160, "batch": 8}
    with Study(problem.replace(simulator=None), out=tmp_path / "study", **options) as study:
        while requests := study.ask():
            for each in requests:
                left = 50 - each.initial_state[0] - each.actions.sum()
                study.tell(each.id, HORIZON - 1 if left <= 0 else -1, distance=left)
        result = study.result()
    direct = search(problem, workers=0, **options)
    assert result.draws.counts == direct.draws.counts
    assert result.draws.counts.episodes == 16
    assert inputs_of(result) == inputs_of(direct)


def test_explain_gives_and_stores_the_interval(tmp_path):
    problem = posed(disturbance=Gaussian(0.1))
    (mode,) = explained(problem, tmp_path).modes
    assert re.fullmatch(
        r"It fails with no disturbance when the initial speed is from 50(\.0\d)? km/h up\.",
        mode.sentence,
    )
    (interval,) = mode.intervals
    assert 50 <= interval.low < 50.02
    assert (interval.high, interval.others) == (60, [])
    assert open_explanation(tmp_path / "run").modes[0].intervals == [interval]
    assert json.loads(json.dumps(mode.to_dict()))["intervals"][0]["low"] == interval.low

    with Store.open(tmp_path / "run", to_write=True) as store:  # as an earlier version stored it
        record = store.read_one("run", "explanation")
        del record["modes"][0]["intervals"], record["modes"][0]["standing"]
        store.write({"run": {"explanation": record}})
    assert open_explanation(tmp_path / "run").modes[0].intervals == []


@pytest.mark.parametrize(("kind", "spans"), [("hole", [[50, 53], [56, 60]]), ("band", [[28, 32]])])
def test_an_interval_ends_where_the_failure_does(kind, spans, tmp_path):
    for mode in explained(posed(kind), tmp_path).modes:
        (interval,) = mode.intervals
        assert np.allclose(
            sorted([[interval.low, interval.high], *interval.others]), spans, 0, 0.02
        )
        said = [float(each) for each in re.findall(r"\d+(?:\.\d+)?", mode.sentence)]
        assert said == pytest.approx([each for each in np.ravel(spans) if each < 60], abs=0.03)
        assert (MARGINS[kind](np.array(said)[:, None]) <= 0).all()


def test_numbered_categories_are_told_apart(tmp_path):
    words = str(explained(posed("gears", gear=Categorical([1, 2, 3, 4, 5])), tmp_path))
    assert "gear is up to 2, or 4" in words
    assert "evenly spread" not in words


def test_named_and_idle_parameters_are_explained(tmp_path):
    kinds = Categorical(["car", "truck", "bus"])
    problem = posed("trucks", speed=Uniform(20, 60), kind=kinds, rain=Uniform(0, 1), mass=1500)
    mode = explained(problem, tmp_path).modes[0]
    speed, kind, rain = mode.intervals
    assert (kind.categories, rain.is_everywhere) == (["car", "bus"], True)
    assert speed.low == pytest.approx(50, abs=0.02)
    assert "the initial kind is car or bus" in mode.sentence
    assert "every tested value of rain" in mode.sentence


@pytest.mark.slow
def test_an_interval_with_no_end_says_how_far_it_was_tested(tmp_path):
    words = str(explained(posed("tail", speed=Gaussian(2.0, mean=8)), tmp_path))
    assert re.search(r"speed is from 14(\.0\d)? up, as far as the 16(\.\d+)? that was", words)


@pytest.mark.slow
def test_a_noisy_interval_keeps_to_where_failing_is_likely(tmp_path):
    explanation = explained(posed(noise=0.5), tmp_path)
    interval = explanation.modes[0].intervals[0]
    low, high = max([[interval.low, interval.high], *interval.others])
    assert 49.5 < low < 52
    assert high == 60
    assert "a value in an interval" in str(explanation)


def test_an_interval_is_left_out_if_the_budget_cannot_pay_for_it(tmp_path):
    explanation = explained(posed(), tmp_path, budget=6 * HORIZON)
    assert not any(mode.intervals for mode in explanation.modes)
    assert "before every parameter had its interval" in str(explanation)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [12, 60, 130])
def test_an_interrupted_search_resumes_to_the_same_draws_and_failures(stop, tmp_path):
    def interrupt(progress):
        if progress.tally.episodes >= stop:
            raise KeyboardInterrupt

    problem = posed(disturbance=Gaussian(0.1))
    with pytest.raises(KeyboardInterrupt):
        found(problem, 300, out=tmp_path / "run", on_progress=interrupt)
    resumed, whole = resume(tmp_path / "run", problem=problem), found(problem, 300)
    assert np.array_equal(resumed.draws.failed, whole.draws.failed)
    assert inputs_of(resumed) == inputs_of(whole)


def test_a_pass_cannot_rest_on_the_parameters_alone(monkeypatch):
    """The time is up after 40 episodes, before any has had a disturbance."""
    monkeypatch.setattr(Recorder, "has_time_left", property(lambda it: it.tally.episodes < 40))
    result = found(cube("never"), 100_000)
    assert (result.status, result.judged, result.verdict) == ("time limit", 0, "error")
