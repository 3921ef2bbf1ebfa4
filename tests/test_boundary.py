"""What a map finds, on regions that are known."""

import numpy as np
import pytest
import scipy.stats
from boundary_toys import SKID_SHARE, Region, braking, in_a_cube, overlap, states_of

import ast_sampling as ast
from ast_sampling import Cases, Categorical, Combinations, Gaussian, InputError, Problem, Uniform
from ast_sampling.analysis.boundary.design import Design, DesignPurpose
from ast_sampling.analysis.boundary.evidence import accuracy_of, failing_share
from ast_sampling.analysis.boundary.learning import Learned, MapLearner
from ast_sampling.analysis.boundary.parameters import Parameters
from ast_sampling.analysis.boundary.population import Population


def boundary(problem, episodes, **options):
    return ast.boundary(problem, episodes, workers=0, **options)


@pytest.fixture(scope="module")
def found():
    return boundary(braking, 126)  # six are set aside to check that episodes repeat


class TestACorner:
    def test_it_maps_the_region_and_bounds_its_share(self, found):
        assert overlap(found, braking) > 0.9
        assert found.low < SKID_SHARE < found.high < found.low + 0.22
        assert found.share == pytest.approx(SKID_SHARE, abs=0.06)
        assert found.episodes == found.run.episodes == 120

    def test_only_what_matters_is_important(self, found):
        shares = found.importance
        assert list(shares) == ["speed", "grip", "vehicle", "sun"]
        assert shares["vehicle"] + shares["sun"] < 0.05
        assert 0.99 < sum(shares.values()) <= 1
        # Either's total effect is p(1 - p) times the chance that the other lets it decide.
        speed, grip = 0.36 * 0.64 * 0.5, 0.5 * 0.5 * 0.36
        assert shares["speed"] == pytest.approx(speed / (speed + grip), abs=0.08)

    def test_its_threshold_is_the_true_one_and_counts_real_episodes(self, found):
        (threshold,) = found.thresholds
        by_name = {each.parameter: each for each in threshold.conditions}
        speed, grip = by_name.pop("speed"), by_name.pop("grip")
        assert (by_name, speed.up_to, grip.above) == ({}, None, None)
        assert speed.above == pytest.approx(52, abs=1.5)
        assert grip.up_to == pytest.approx(0.6, abs=0.03)
        assert f"speed is above {speed.above:g} km/h" in str(threshold)
        assert f"grip is under {grip.up_to:g}" in str(threshold)
        table = found.table()
        inside = table["initial_state.speed"] > speed.above
        inside &= table["initial_state.grip"] < grip.up_to
        failed = table["outcome"][inside] == "failed"
        assert f"held in {failed.sum()} of the {len(failed)} episodes" in str(found)
        assert threshold.covers > 0.85

    def test_its_coverage_is_that_of_its_episodes(self, found):
        speeds, covered = np.sort(found.table()["initial_state.speed"]), found.coverage.ranges
        assert (covered["speed"].lowest, covered["speed"].highest) == (speeds[0], speeds[-1])
        gap = np.diff([20, *speeds, 70]).max() / 50
        assert covered["speed"].largest_gap == pytest.approx(gap, abs=0.002)
        assert found.coverage.pairs > 0.9

    def test_it_is_tested_only_on_random_episodes(self, found):
        table = found.table()
        assert 30 < found.accuracy.episodes <= (table["purpose"] == "check").sum()
        assert found.accuracy.balanced > 0.75

    def test_it_predicts_from_numbers_names_or_a_mapping(self, found):
        numbers = found.predict(np.array([[65, 1500, 0.3, 2, 10], [30, 1500, 0.9, 0, 10]]))
        assert numbers == pytest.approx([1, 0], abs=0.05)
        rows = [[65, 1500, 0.3, "<b>bike", 10], [30, 1500, 0.9, "car", 10]]
        named = {"grip": [0.3, 0.9], "speed": [65, 30], "vehicle": ["<b>bike", "car"], "sun": 10}
        assert found.predict(rows).tolist() == found.predict(named).tolist() == numbers.tolist()
        assert found.predict(np.empty((0, 5))).shape == (0,)

    @pytest.mark.parametrize(
        ("states", "words"),
        [
            ([[65, 0.3, 0, 10]], r"shape \(n, 5\), with the columns speed, mass"),
            ([65, 1500, 0.3, 0, 10], "shape"),
            ([[65, 900, 0.3, 0, 10]], "mass was 1500 in every episode"),
            ([[np.nan, 1500, 0.3, 0, 10]], "NaN .* speed"),
            ([["fast", 1500, 0.3, 0, 10]], "numbers for speed"),
            ([[65, 1500, 0.3, 0.5, 10]], "vehicle is one of"),
            ([[65, 1500, 0.3, "tram", 10]], "tram"),
            ({"speed": [65]}, "lacks grip, vehicle, sun"),
        ],
    )
    def test_it_refuses_what_it_cannot_predict(self, found, states, words):
        with pytest.raises(InputError, match=words):
            found.predict(states)

    def test_it_says_when_it_extrapolates(self, found, caplog):
        found.predict([[70, 1500, 0.2, 0, 0]])
        assert not caplog.text
        found.predict([[130, 1500, 0.3, 0, 10]])
        assert "speed is outside what was mapped" in caplog.text


@pytest.mark.parametrize("fails", [False, True])
def test_one_outcome_throughout_gets_the_exact_bound_and_no_causes(fails):
    found = boundary(in_a_cube(lambda *_: 1 - 2 * fails, has_distance=False), 66)
    exact = scipy.stats.binomtest(60 * fails, 60).proportion_ci()
    assert (found.share, found.low, found.high) == pytest.approx((int(fails), *exact))
    assert (set(found.importance.values()), found.thresholds) == ({0}, [])
    assert ("at least 94%" if fails else "may still fail in up to 6.0%") in str(found)
    assert found.predict([[0.5] * 3]) == pytest.approx([int(fails)], abs=0.02)


@pytest.mark.parametrize("episodes", [1, 9])
def test_a_tiny_budget_says_that_it_is_no_map(episodes):
    found = boundary(braking, episodes)
    assert "cannot map 4 parameters" in found.warnings[0]
    assert found.high - found.low > 0.3
    assert found.accuracy.balanced is None


def test_a_slanted_boundary_gets_several_thresholds_whose_figures_are_true():
    problem = in_a_cube(lambda x, y: 1.2 - x - y, 2)
    thresholds = boundary(problem, 40).thresholds
    assert len(thresholds) > 1
    for each in thresholds:
        assert [condition.up_to for condition in each.conditions] == [None, None]
        x, y = (condition.above for condition in each.conditions)
        box = (1 - x) * (1 - y)
        failing = box - max(1.2 - x - y, 0) ** 2 / 2
        assert failing / box > 0.98
        assert (each.rate, each.covers) == pytest.approx((failing / box, failing / 0.32), abs=0.02)


def test_what_a_constraint_excludes_is_never_run():
    def margin(x, y):
        assert x < y
        return 0.5 - x

    found = boundary(in_a_cube(margin, 2, validity=lambda state, *_: state[0] < state[1]), 60)
    assert (found.errors, found.ruled_out) == (0, 0)
    assert found.excluded == pytest.approx(0.5, abs=0.01)
    assert found.low < 0.25 < found.high  # of the triangle, and not 0.125 of the square
    assert "excludes 50% of the initial states" in str(found)


def forgiving(state, actions, signals):
    try:
        return signals["first"][0] < 0.6
    except Exception:
        return False


@pytest.mark.parametrize(
    ("rule", "share"),
    [
        (lambda state, actions, signals: state[0] < 0.75 and signals["first"][0] < 0.6, 0.25),
        (lambda state, actions, signals: isinstance(signals, dict), 0),
        (lambda state, actions, signals: np.ndim(actions) == 2, 0),
        (lambda state, actions, signals: "first" in signals, 0),
        (forgiving, 0),
    ],
)
def test_a_rule_excludes_nothing_for_which_it_needs_the_episode(rule, share):
    population = Population(in_a_cube(min, validity=rule))
    states = np.linspace([0, 0, 0], [1, 1, 1], 100)
    assert population.excludes(states).mean() == share


@pytest.mark.slow
def test_episodes_that_are_ruled_out_are_said_and_are_not_safe(caplog):
    found = boundary(in_a_cube(lambda x, y: 1 - x - y, 2, validity="always(first < 0.6)"), 90)
    assert found.low < 0.3 < found.high  # among the valid. Of all, it is 0.18
    assert found.low > 0.1
    assert f"neither failures nor safe: {found.ruled_out} episodes" in str(found)
    assert found.predict([[0.9, 0.9]]) > 0.5
    assert "mostly ruled out" in caplog.text
    table = found.table()
    assert (table["outcome"][table["purpose"] == "learning"] == "ruled out").mean() < 0.25


def test_errors_are_said_and_raise_the_upper_bound():
    def margin(x, y):
        if y > 0.7:
            raise ValueError("out of range")
        return 1.0

    found = boundary(in_a_cube(margin, 2), 50)
    assert found.failures == found.share == 0
    exact = scipy.stats.binomtest(found.errors, 50).proportion_ci()
    assert found.high == pytest.approx(exact.high)
    assert f"{found.errors} of 50 episodes ended in an error" in found.warnings[0]
    assert "out of range" in found.warnings[0]


def test_with_no_verdict_there_is_no_map():
    found = boundary(in_a_cube(min, validity="always(first > 2)"), 12)
    assert found.exit_status == 3
    assert found.to_dict()["share"] is None
    assert "there is no map" in str(found)
    with pytest.raises(InputError, match="predicts nothing"):
        found.predict([[0.5] * 3])


@pytest.mark.slow
def test_a_rare_name_gets_its_episode():
    ranges = {"x": Uniform(0, 1), "road": Categorical(["dry", "ice", "wet"], [0.5, 1e-6, 0.499999])}
    found = boundary(Problem(Region(lambda x, road: 0.5 - (road == 1), False), None, 1, ranges), 70)
    assert found.predict([[0.5, "ice"]]) > 0.5 > found.predict([[0.5, "wet"]])
    assert found.share < 0.05


@pytest.mark.parametrize("missed", [0.0, 0.03, 0.1, -0.05])
def test_the_interval_holds_however_wrong_and_sure_the_model_is(missed):
    problem, rng = in_a_cube(min, 1), np.random.default_rng(0)
    population, truth = Population(problem), 0.2 + missed
    pool, _ = population.draw(rng, 1)
    nothing = Design.planned(pool.states[:0], DesignPurpose.EARLIER)
    parameters = Parameters.of(problem.space.initial, pool.states)
    learner = MapLearner(population, parameters, Learned(nothing, nothing.values), 0, None)
    sure = scipy.stats.norm.cdf(0.2 - pool.states[:, 0], scale=0.002)
    answers = []
    for _ in range(300):
        _, design = learner._checks(pool, sure, 80, rng)
        design.failed[:] = design.values[:, 0] < truth
        answers.append(failing_share(design))
    shares, lows, highs, _ = np.transpose(answers)
    assert shares.mean() == pytest.approx(truth, abs=0.008)
    assert max((highs < truth).mean(), (lows > truth).mean()) <= 0.04
    assert np.median(highs - lows) < 0.2


def test_accuracy_is_not_flattered_by_a_rare_failure():
    failed = np.arange(60) < 2
    design = Design.planned(np.zeros((60, 1)), DesignPurpose.DRAW, failed=failed, predicted=0.0)
    assert accuracy_of(design).balanced == 0.5
    # One miss where few checks go outweighs nine hits where many do.
    design = Design.planned(
        np.zeros((10, 1)),
        DesignPurpose.CHECK,
        failed=True,
        predicted=[0] + [1] * 9,
        weights=[9] + [1] * 9,
    )
    assert accuracy_of(design).failures.rate == 0.5


@pytest.mark.parametrize(
    ("problem", "options", "words"),
    [
        ("walk1d", {}, "no parameters to map"),
        (in_a_cube(min, 51), {}, "the limit for a map is 50"),
        (braking, {"episodes": "1e6"}, "limit for a map is 100,000 episodes"),
        (braking, {"episodes": 0}, "episodes"),
        (braking, {"solver": "cem"}, "solver"),
        (in_a_cube(min, validity=lambda *_: False), {}, "allows 0 of"),
    ],
)
def test_what_cannot_be_mapped_is_refused_and_leaves_no_folder(problem, options, words, tmp_path):
    with pytest.raises(InputError, match=words):
        ast.boundary(problem, out=tmp_path / "map", **options)
    assert not (tmp_path / "map").exists()


def islands(a, b, c, *_):
    return np.minimum(np.hypot(a - 0.2, b - 0.3), np.hypot(a - 0.8, c - 0.7)) - 0.2


_TRUCKS = Cases(Categorical(["car", "truck"]), [Gaussian(3, mean=30), Gaussian(1, mean=22)])
_WEATHER = Combinations(Categorical([0, 1, 2]), [["day", "dry"], ["night", "dry"], ["day", "wet"]])
_REGIONS = {
    "islands, no distance": (in_a_cube(islands, 5, has_distance=False), ["p3", "p4"], 0.75),
    "twenty": (in_a_cube(lambda *p: 1.2 - p[3] - p[7] * p[11], 20), ["p0", "p1", "p19"], 0.9),
    "one": (in_a_cube(lambda x: 0.62 - x, 1, has_distance=False), [], 0.97),
    "unordered names": (
        Problem(
            Region(lambda kind, x, _: np.array([0.9, 0.3, 0.7, 0.2])[np.int64(kind)] - x, False),
            None,
            1,
            {"kind": Categorical(list("abcd")), "x": Uniform(0, 1), "idle": Uniform(0, 1)},
        ),
        ["idle"],
        0.9,
    ),
    "correlated": (
        Problem(Region(lambda a, b: 1 - a), None, 1, Gaussian(cov=[[1, 0.9], [0.9, 1]])),
        ["channel_1"],
        0.95,
    ),
    "cases": (Problem(Region(lambda it, v: 34 - 11 * it - v), None, 1, _TRUCKS), [], 0.95),
    "combinations": (Problem(Region(lambda _, road: 0.5 - road), None, 1, _WEATHER), [], 0.99),
    "decades": (
        Problem(Region(lambda x: 0.01 - x, False), None, 1, scipy.stats.loguniform(1e-4, 1e2)),
        [],
        0.97,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", _REGIONS)
def test_it_maps_any_law(name):
    problem, idle, least = _REGIONS[name]
    found = boundary(problem, 200 if "islands" in name else 120, seed=1)
    assert overlap(found, problem) > least
    assert sum(found.importance[each] for each in idle) < 0.05
    share = (problem.simulator.margin(*states_of(problem).T) < 0).mean()
    assert found.low - 0.02 < share < found.high + 0.02


@pytest.mark.slow
def test_with_noise_the_map_is_a_probability():
    problem = in_a_cube(lambda x, y: 0.6 - x, 2, Gaussian(0.15))
    found, xs = boundary(problem, 200), np.linspace(0, 1, 21)
    truth = scipy.stats.norm.cdf(xs, 0.6, 0.15)
    assert found.predict({"p0": xs, "p1": 0.5}) == pytest.approx(truth, abs=0.15)
    assert "of episodes across the ranges" in str(found)


@pytest.mark.slow
def test_pure_chance_has_no_causes():
    found = boundary(in_a_cube(lambda *_: 0.5, 4, Gaussian(1.0)), 150)
    assert (set(found.importance.values()), found.thresholds) == ({0}, [])
    assert "do not show which parameters matter" in str(found)
    assert found.predict(np.eye(4)) == pytest.approx([scipy.stats.norm.cdf(-0.5)] * 4, abs=0.13)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_useless_distance_does_no_harm():
    class Misleading(Region):
        def get_reward_info(self):
            return {"distance": abs(np.sin(1e4 * self._distance))}

    problem = braking.replace(simulator=Misleading(braking.simulator.margin))
    assert overlap(boundary(problem, 200), problem) > 0.85


@pytest.mark.slow
@pytest.mark.exhaustive
def test_more_episodes_than_the_model_holds_still_narrow_the_interval():
    problem = in_a_cube(lambda x, y: 1.4 - x - y, 2)
    found = boundary(problem, 1500, batch=300)
    assert overlap(found, problem) > 0.97
    assert (found.low, found.high) == pytest.approx((0.18, 0.18), abs=0.012)
