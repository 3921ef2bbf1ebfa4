"""Laws with memory, humps, control points and names. Expected values come from SciPy or by hand."""

import csv
import itertools
import json

import numpy as np
import pytest
from exact_problems import Formula
from law_problems import LAWS as PROBLEMS
from scipy import interpolate, linalg, signal, stats

from ast_sampling import (
    Autoregressive,
    Cases,
    Categorical,
    Combinations,
    Distribution,
    Empirical,
    Gaussian,
    GaussianMixture,
    Held,
    InputError,
    Markov,
    Mixture,
    Problem,
    Signals,
    Uniform,
    campaign,
    check_law,
    compare,
    estimate,
    explain,
    export,
    load_problem,
    open_run,
    replay,
    search,
    write_report,
)

DROPOUTS = [[0.99, 0.01], [0.2, 0.8]]
SAMPLES = np.random.default_rng(0).gamma(2, size=60)
LAWS = {
    "markov": lambda: Markov(
        ["dry", "wet", "icy"], [[0.9, 0.1, 0], [0.2, 0.7, 0.1], [0, 0.5, 0.5]]
    ),
    "regimes": lambda: Markov([Gaussian(0.1), Autoregressive([0.5], Gaussian(1, 2))], DROPOUTS),
    "two lags": lambda: Autoregressive([1.6, -0.7], stats.t(4, scale=0.05)),
    "coupled": lambda: Autoregressive(
        [[[0.7, 0.2], [-0.1, 0.5]]], stats.laplace(), mixing=[[1, 0], [0.5, 2]], between=[1, 2]
    ),
    "held": lambda: Held(Markov([0, 1], DROPOUTS), 3),
    "linear": lambda: Held(Uniform(0, 100), 4, "linear"),
    "pchip": lambda: Held(Gaussian([1, 2]), 4, "pchip"),
    "mixture": lambda: Mixture([Gaussian(0.1), Uniform(-5, 5)], [0.99, 0.01]),
    "skewed": lambda: Autoregressive([0.8], stats.expon()),
    "samples": lambda: SAMPLES.tolist(),
    "bounded samples": lambda: Empirical(SAMPLES, low=0),
    "kde": lambda: stats.gaussian_kde(SAMPLES),
    "joint kde": lambda: stats.gaussian_kde(SAMPLES.reshape(2, -1)),
    "new normal": lambda: stats.Normal(mu=2, sigma=3),
    "new mixture": lambda: stats.Mixture([stats.Normal(), stats.Normal(mu=4)]),
    "pole": lambda: stats.weibull_min(0.8),
    "logarithms": lambda: GaussianMixture([[0, 1], [2, 0]], np.eye(2), logarithmic=[True, False]),
    "cases": lambda: Cases(Categorical(["car", "truck"]), [Gaussian(3, 30), Gaussian(1, 22)]),
    "combinations": lambda: Combinations(Markov([0, 1], DROPOUTS), [[0, "a"], [1, "b"]]),
}


def draw(law, episodes, steps):
    return law.from_normal(np.random.default_rng(0).standard_normal((episodes, steps, law.size)))


@pytest.mark.slow
@pytest.mark.parametrize("name", LAWS)
def test_each_keeps_the_contract(name):
    report = check_law(LAWS[name]())
    assert report, report


def test_a_chain_starts_from_its_stationary_law_and_multiplies_its_moves():
    law = Markov([0, 1], DROPOUTS)
    actions = np.array([1.0, 1, 0, 0, 1])[None, :, None]
    assert np.exp(law.log_likelihood(actions)[0]) == pytest.approx([1 / 21, 0.8, 0.2, 0.99, 0.01])
    assert draw(law, 20_000, 2).mean(axis=0) == pytest.approx(1 / 21, abs=0.005)


def test_an_autoregression_is_the_stationary_gaussian_process_about_a_level():
    response = signal.lfilter([0.3], [1, -1.6, 0.7], np.eye(1, 500)[0])
    covariances = [response[lag:] @ response[: 500 - lag] for lag in range(8)]
    exact = stats.multivariate_normal(np.full(8, 2.0), linalg.toeplitz(covariances) + 1.5**2)
    law = Autoregressive([1.6, -0.7], Gaussian(0.3), mean=2, between=1.5)
    actions = draw(law, 4000, 8)
    assert law.log_likelihood(actions).sum(axis=1) == pytest.approx(exact.logpdf(actions[..., 0]))
    assert np.cov(actions[..., 0].T) == pytest.approx(exact.cov, rel=0.08)


def test_once_started_its_innovations_have_their_own_law():
    kick = stats.t(4, scale=0.05)
    law = Autoregressive([1.6, -0.7], kick)
    actions = draw(law, 5, 9)
    kicks = signal.lfilter([1, -1.6, 0.7], [1], actions[..., 0])[:, 2:]
    assert law.log_likelihood(actions)[:, 2:] == pytest.approx(kick.logpdf(kicks))


def test_with_a_skewed_innovation_it_starts_where_it_stays():
    actions = draw(LAWS["skewed"](), 4000, 20)[:, [0, 1, -1], 0]
    assert actions.mean(axis=0) == pytest.approx([1 / 0.2] * 3, rel=0.02)
    assert actions.var(axis=0) == pytest.approx([1 / 0.36] * 3, rel=0.1)


def test_two_tables_of_values_with_the_same_quantiles_are_two_laws():
    for name, chances in (("a", [0.95, 0.03, 0.02]), ("b", [0.72, 0.03, 0.25])):
        law = stats.rv_discrete(values=([0, 1, 2], chances))
        problem = Problem(Formula(lambda a, _: 3 - a[..., 0].cumsum(1)), law, 4)
        search(problem, "random", episodes=20, workers=0, out=name)
    with pytest.raises(InputError, match="only under one disturbance model"):
        compare("a", "b")


def test_regimes_sum_over_every_path_that_they_could_have_taken():
    means, spreads, actions = np.array([0, 1]), np.array([0.2, 1]), np.array([0.1, 1.5, 0.7, -0.1])
    total = sum(
        [20 / 21, 1 / 21][path[0]]
        * np.prod([DROPOUTS[last][now] for last, now in itertools.pairwise(path)])
        * stats.norm.pdf(actions, means[path], spreads[path]).prod()
        for path in map(list, itertools.product([0, 1], repeat=4))
    )
    law = Markov([Gaussian(0.2), Gaussian(1, 1)], DROPOUTS)
    assert law.log_likelihood(actions[None, :, None]).sum() == pytest.approx(np.log(total))


@pytest.mark.parametrize("between", ["constant", "linear", "pchip"])
def test_held_values_join_their_control_points_and_only_those_count(between):
    law, knots = Held(Gaussian(2.0), 5, between), np.arange(0, 31, 5)
    actions = draw(law, 3, 31)
    points, inner = actions[:, ::5, 0], np.arange(5, 26)
    if between == "pchip":
        curve = interpolate.pchip_interpolate(knots, points, inner, axis=1)
    else:
        curve = interpolate.interp1d(knots, points, between.replace("constant", "previous"))(inner)
    assert actions[:, inner, 0] == pytest.approx(curve)
    assert law.log_likelihood(actions).sum(1) == pytest.approx(
        stats.norm(0, 2).logpdf(points).sum(1)
    )
    actions[:, 7] += 0.1
    assert np.isinf(law.surprise(actions).sum(axis=1)).all()


@pytest.mark.parametrize("name", ["kde", "new normal", "new mixture", "pole"])
def test_scipys_forms_keep_their_density(name):
    given = LAWS[name]()
    actions = draw(law := Distribution(given), 1, 30)
    expected = given.logpdf(actions.ravel())
    assert law.log_likelihood(actions)[0] == pytest.approx(expected, abs=1e-4)


def test_with_no_finite_peak_a_value_is_as_surprising_as_a_normal_at_its_quantile():
    law = Distribution(frozen := stats.weibull_min(0.8))
    assert law.mode == pytest.approx(frozen.median())
    assert law.surprise(frozen.ppf(stats.norm.cdf([[[-2], [3]]]))) == pytest.approx(
        np.array([[2, 4.5]])
    )


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Markov([0, 1], [[0.9, 0.2], [0.2, 0.8]]), "row 1 of transition"),
        (lambda: Markov([0, 1], [[1, 0], [0, 1]]), "give start"),
        (lambda: Autoregressive([0.5, 0.5], Gaussian(1)), "never settle"),
        (lambda: Autoregressive([0.5], Categorical([0, 1])), "continuous"),
        (lambda: Held(Categorical([0, 1]), 5, "linear"), "no values in between"),
        (lambda: Markov([Gaussian(1), stats.t(3)], DROPOUTS), "regime 2 must be a Gaussian"),
        (lambda: Categorical(["car", "car"]), "different"),
        (lambda: Problem(None, [0.0, 5.0], 3), "30 or more samples"),
    ],
)
def test_a_mistake_is_named(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_auto_comes_within_a_tenth_of_the_optimum(name):
    exact = PROBLEMS[name]()
    best = search(exact.problem, episodes=1250, seed=7, workers=0).best
    assert best.verified
    assert 0.995 < best.surprise / exact.optimum < 1.1


@pytest.mark.parametrize(
    "solver",
    [
        *("random", "cem", "cma-es", "ga", "mcts", "go-explore"),
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("ppo", "trpo", "backward")),
    ],
)
def test_every_solver_scores_what_the_laws_say(solver):
    laws = {name: LAWS[name]() for name in ("markov", "regimes", "two lags", "held", "pole")}
    laws = {"curve": Held(Gaussian(1), 4, "linear")} | laws
    problem = Problem(Formula(lambda a, _: 6 - a[..., -1].cumsum(1)), laws, 7)
    best = search(problem, solver, episodes=120, workers=0).best
    assert best.verified
    assert np.isfinite(best.surprise)
    likelihood = problem.disturbance.log_likelihood(best.actions[None]).sum()
    assert best.log_likelihood == pytest.approx(likelihood)


class Blackout(Formula):
    """Fails once ten frames in a row are dropped, unless that begins in the first 2.1 s."""

    def __init__(self):
        counted = np.arange(31) >= 21
        super().__init__(lambda a, _: 10 - (a[..., 0] * counted).cumsum(1))

    def describe_signals(self):
        return Signals(time_step=0.1)


@pytest.mark.slow
def test_a_burst_is_told_as_a_burst_and_its_probability_is_the_chains():
    problem = Problem(Blackout, {"dropout": Markov([0, 1], DROPOUTS), "noise": Gaussian(1)}, 31)
    result = search(problem, episodes=300, workers=0, out="run")
    assert "dropout is 1 for " in str(result)
    assert "usual spread" not in str(result)
    sentence = explain("run", problem=problem, workers=0).modes[0].sentence
    assert sentence == "It fails at 3.1 s when dropout is 1 for 10 steps from 2.1 s."
    found = estimate(problem, episodes=20_000, workers=0)
    assert found.low < 0.8**9 / 21 < found.high < 3 * found.low


@pytest.mark.slow
@pytest.mark.parametrize(("between", "span"), [("constant", (10, 14)), ("linear", (6, 14))])
def test_explain_keeps_only_the_control_point_that_matters(between, span):
    def margin(actions, _):
        return np.where(np.arange(30) == 25, 3 - actions[:, 10:11, 0], np.inf)

    problem = Problem(Formula(margin), Held(Gaussian([1, 1]), 5, between), 30)
    search(problem, "cem", episodes=600, workers=0, out="run")
    mode = explain("run", problem=problem, workers=0).modes[0]
    assert [(each.first_step, each.last_step) for each in mode.causes] == [span]
    assert mode.simplified.surprise == pytest.approx(4.5, rel=0.02)


def test_a_rare_sum_of_correlated_noise_is_estimated():
    found = estimate(PROBLEMS["two-lags"]().problem, episodes=6000, workers=0)
    assert found.low < stats.norm.sf(5) < found.high
    assert found.probability == pytest.approx(stats.norm.sf(5), rel=0.3)


def vehicles(names):
    truck = names.index("truck")
    simulator = Formula(lambda a, s_0: np.where(s_0 == truck, 2.0, 99) - a[..., 0].cumsum(1))
    chances = np.where(np.array(names) == "truck", 1, 4.0)
    return Problem(simulator, Gaussian(1), 4, {"kind": Categorical(names, chances / chances.sum())})


@pytest.mark.slow
def test_categories_are_shown_and_carried_over_by_name():
    result = search(before := vehicles(["car", "truck"]), episodes=60, workers=0, out="run")
    assert "In the initial state, kind is truck." in str(result)
    assert "initial kind is truck" in explain("run", problem=before, workers=0).modes[0].sentence
    assert "truck (undisturbed: car)" in write_report("run").path.read_text()
    with export("run", "csv").path.open() as stream:
        assert next(csv.DictReader(stream))["initial_state.kind"] == "truck"
    assert json.loads(export("run", "json").path.read_text())["categories"] == {
        "kind": ["car", "truck"]
    }
    for stored in ("run", export("run", "suite").path):
        again = replay(stored, problem=vehicles(["truck", "bus", "car"]), workers=0)
        assert again.exit_status == 1


def test_a_campaign_varies_a_category_by_name():
    plan = {"problems": {"p": vehicles(["car", "truck"])}, "grid": {"kind": ["car", "truck"]}}
    jobs = campaign(plan | {"episodes": 20, "solvers": "random", "workers": 0}, out="all").jobs
    states = [open_run(each.folder).problem["initial_state"]["mode"] for each in jobs]
    assert states == [[0], [1]]


def test_a_problem_file_nests_laws_and_compare_sees_a_change_deep_inside(tmp_path):
    text = """
        base = "walk1d"
        [disturbance.step]
        type = "held"
        every = 2
        law.type = "markov"
        law.transition = [[0.9, 0.1], [0.2, 0.8]]
        law.values = [
        {type = "gaussian", std = 1},
        {type = "autoregressive", coefficients = [0.5], innovation = {type = "gaussian", std = 3}},
        ]
    """
    (tmp_path / "a.toml").write_text(text)
    (tmp_path / "b.toml").write_text(text.replace("std = 3", "std = 4"))
    regimes = [Gaussian(1), Autoregressive([0.5], Gaussian(3))]
    expected = Held(Markov(regimes, [[0.9, 0.1], [0.2, 0.8]]), 2)
    assert np.array_equal(draw(load_problem("a.toml").disturbance, 3, 9), draw(expected, 3, 9))
    for name in "ab":
        search(f"{name}.toml", "random", episodes=40, workers=0, out=name)
    with pytest.raises(InputError, match="only under one disturbance model"):
        compare("a", "b")
    search("a.toml", "random", episodes=40, workers=0, out="again")
    assert compare("a", "again").exit_status == 0
