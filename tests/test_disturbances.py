import numpy as np
import pytest
from scipy import stats
from toys import Walk, walk

from ast_sampling import (
    BatchSampler,
    Categorical,
    Channels,
    Distribution,
    Gaussian,
    InputError,
    Problem,
    Uniform,
    search,
)

COV = np.array([[4.0, 1.2], [1.2, 1.0]])
LAWS = {
    "gaussian": Gaussian([1e-4, 1e3], mean=[2, -3]),
    "bounded": Gaussian([1, 2], low=-1, high=1.5),
    "full": Gaussian(cov=COV, mean=[1, 2]),
    "autoregressive": Gaussian([1, 2], autocorrelation=[0.9, -0.5], low=-2, high=2),
    "uniform": Uniform([0, -5], [1, 5]),
    "categorical": Categorical([5, 0, 1], [0.1, 0.7, 0.2]),
    "gamma": Distribution(stats.gamma(3, scale=2)),
    "poisson": Distribution(stats.poisson(3.5)),
    "mixed": Channels({"a": Gaussian(1, autocorrelation=0.5), "b": stats.laplace(), "c": 4.0}),
}


def draw(law, episodes=4000, steps=5):
    return law.from_normal(np.random.default_rng(0).standard_normal((episodes, steps, law.size)))


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
class TestEveryLaw:
    def test_normals_give_the_actions_back(self, law):
        actions = draw(law, 50)
        np.testing.assert_allclose(law.from_normal(law.to_normal(actions)), actions, atol=1e-9)

    def test_the_undisturbed_action_has_no_surprise_and_none_has_less(self, law):
        np.testing.assert_allclose(law.surprise(np.tile(law.mode, (1, 5, 1))), 0, atol=1e-12)
        assert law.surprise(draw(law, 50)).min() >= 0

    def test_step_by_step_equals_all_at_once(self, law):
        normals = np.random.default_rng(1).standard_normal((3, 6, law.size))
        previous, steps = None, []
        for step in range(6):
            steps.append(previous := law.from_normal(normals[:, [step]], previous)[:, 0])
        np.testing.assert_array_equal(np.stack(steps, axis=1), law.from_normal(normals))

    def test_far_tails_stay_finite(self, law):
        actions = law.from_normal(np.array([-1e3, -12, 12, 1e3]).repeat(law.size).reshape(1, 4, -1))
        assert np.isfinite(law.measure(actions)).all()


@pytest.mark.parametrize(
    ("name", "log_density"),
    [
        ("gaussian", lambda a: stats.norm([2, -3], [1e-4, 1e3]).logpdf(a).sum(-1)),
        ("bounded", lambda a: stats.norm(0, [1, 2]).logpdf(a).sum(-1)),
        ("full", stats.multivariate_normal([1, 2], COV).logpdf),
        ("uniform", lambda a: np.full(a.shape[:-1], -np.log(10))),
        ("categorical", lambda a: np.log(np.select([a == 5, a == 0], [0.1, 0.7], 0.2))[..., 0]),
        ("gamma", lambda a: stats.gamma(3, scale=2).logpdf(a[..., 0])),
        ("poisson", lambda a: stats.poisson(3.5).logpmf(a[..., 0])),
    ],
)
def test_log_likelihood_is_scipys(name, log_density):
    actions = draw(LAWS[name], 20)
    np.testing.assert_allclose(LAWS[name].log_likelihood(actions), log_density(actions), rtol=1e-9)


def test_draws_follow_their_laws():
    np.testing.assert_allclose(np.cov(draw(LAWS["full"]).reshape(-1, 2).T), COV, rtol=0.05)
    assert stats.kstest(draw(LAWS["gamma"]).ravel(), stats.gamma(3, scale=2).cdf).pvalue > 0.01
    assert stats.kstest(draw(LAWS["uniform"])[..., 0].ravel(), "uniform").pvalue > 0.01
    shares = [(draw(LAWS["categorical"]) == value).mean() for value in (5, 0, 1)]
    np.testing.assert_allclose(shares, [0.1, 0.7, 0.2], atol=0.01)
    assert (draw(LAWS["bounded"])[..., 0] == -1).mean() == pytest.approx(
        stats.norm.cdf(-1), abs=0.01
    )


def test_an_autoregressive_channel_is_the_stationary_process():
    law = Gaussian(2.0, mean=1.0, autocorrelation=0.8)
    cov = 4 * 0.8 ** np.abs(np.subtract.outer(range(5), range(5)))
    actions = draw(law, 20_000)
    np.testing.assert_allclose(np.cov(actions[..., 0].T), cov, atol=0.12)
    expected = stats.multivariate_normal(np.ones(5), cov).logpdf(actions[:9, :, 0])
    np.testing.assert_allclose(law.log_likelihood(actions[:9]).sum(axis=1), expected)


@pytest.mark.parametrize(
    ("frozen", "mode"),
    [
        (stats.gamma(3, scale=2), 4.0),
        (stats.lognorm(0.5), np.exp(-0.25)),
        (stats.expon(), 0.0),
        (stats.truncnorm(-1, 3, loc=2), 2.0),
        (stats.uniform(2, 4), 4.0),
        (stats.beta(2, 5), 0.2),
        (stats.triang(0.25), 0.25),
        (stats.cauchy(7), 7.0),
        (stats.poisson(1000.5), 1000.0),
        (stats.bernoulli(0.01), 0.0),
    ],
)
def test_modes_are_the_textbook_ones(frozen, mode):
    assert Distribution(frozen).mode[0] == pytest.approx(mode, abs=1e-6)


@pytest.mark.parametrize("frozen", [stats.gamma(0.5), stats.beta(0.5, 2), stats.dgamma(0.7)])
def test_an_unbounded_density_is_undisturbed_at_its_median(frozen):
    law = walk(disturbance=frozen).disturbance
    assert law.mode == pytest.approx(frozen.median(), abs=1e-9)
    assert law.surprise(frozen.isf([[[stats.norm.sf(2)]]])).item() == pytest.approx(2)


def test_channels_keep_names_and_units():
    law = Channels({"wind": Gaussian(1, units="m/s"), "gps": Gaussian(1, names=["x", "y"])})
    assert (law.names, law.units) == (("wind", "gps.x", "gps.y"), ("m/s", "", ""))


def test_a_searched_initial_state_counts_in_the_surprise():
    problem = walk(initial_state={"x": Gaussian(3.0), "friction": 0.7})
    with BatchSampler(problem, workers=0) as sampler:
        paths = sampler.obtain_samples(0, 300)
    assert len(set(paths.initial_states[:, 0])) == len(paths)
    for path in paths:
        start, friction = path["initial_state"]
        assert friction == 0.7
        assert path["surprise"] == pytest.approx(
            ((start / 3) ** 2 + (path["actions"] ** 2).sum()) / 2
        )


def test_flat_densities_tie_on_the_smaller_norm():
    problem = walk(Walk(3), horizon=10, disturbance=Uniform(-1, 1))
    failures = search(problem, "random", budget=20_000, workers=0).best_failures
    norms = [(stats.norm.ppf((each.actions + 1) / 2) ** 2).sum() for each in failures]
    assert {each.surprise for each in failures} == {0}
    assert len(norms) > 5
    assert norms == sorted(norms)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Gaussian([1, 0]), "std must be positive"),
        (lambda: Gaussian([1, np.nan]), "std must be finite"),
        (lambda: Gaussian("1"), "std must be numbers"),
        (lambda: Gaussian([1, 1], mean=[0, 0, 0]), "mean has 3 values for 2 channels"),
        (lambda: Gaussian(1, low=1, high=-1), "low must be below high"),
        (lambda: Gaussian(1, low=1), "mean must lie between"),
        (lambda: Gaussian(cov=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: Gaussian(1, autocorrelation=1), "autocorrelation"),
        (lambda: Gaussian([1, 1], names=["a", "a"]), "used twice"),
        (lambda: Categorical([0, 1], [0.5, 0.6]), "sum to 1"),
        (lambda: walk(disturbance={"a": "loud"}), "disturbance: a must be"),
        (lambda: walk(disturbance=stats.dirichlet([1, 2])), "one variable"),
        (lambda: walk(horizon=0), "horizon must be at least 1"),
        (lambda: walk(horizon=10**9), "the limit is 100,000"),
        (lambda: walk(horizon=10**5, disturbance=Gaussian(np.ones(100))), "the limit is 2,000,000"),
        (lambda: walk(reward="suprise"), "Did you mean 'surprise'"),
        (lambda: Problem(object(), Gaussian(1), 3), "must subclass ASTSimulator"),
    ],
)
def test_bad_input_names_the_field(build, message):
    with pytest.raises(InputError, match=message):
        build()
