"""Probabilities at a slow simulator's budget, and upper bounds that hold where failures hide."""

import numpy as np
import pytest
from estimates import KNOWN, tail
from estimates import judged_at_the_end as formula
from exact_problems import Formula, normals
from scipy import stats

from ast_sampling import (
    Actor,
    Categorical,
    Gaussian,
    InputError,
    Markov,
    Problem,
    Signals,
    Uniform,
    estimate,
    resume,
)
from ast_sampling.analysis.probability.answer import Failures, sum_of_weights
from ast_sampling.analysis.probability.estimation import _better
from ast_sampling.analysis.probability.mixture import Mixture
from ast_sampling.core.episodes import Episodes
from ast_sampling.core.severity import impact_speed
from ast_sampling.surrogates.gaussian_process import GaussianProcess, Kernel
from ast_sampling.surrogates.limit_state import LimitState


def run(known, episodes, **options):
    return estimate(known.problem, episodes=episodes, workers=0, **options)


def is_near(result, known, error, width):
    truth = known.probability
    is_covered = result.low <= truth <= result.high < width * truth
    return is_covered and result.probability == pytest.approx(truth, rel=error)


def mean(actions, channel=0):
    """A standard normal, from all steps."""
    return actions[..., channel].sum(1) / np.sqrt(actions.shape[1])


@pytest.mark.parametrize("name", ["ten-inputs", "four-modes", "four-branches"])
def test_two_hundred_episodes_give_a_rare_probability(name):
    known = KNOWN[name]()
    result = run(known, 200)
    assert result.method == "kriging"
    assert 190 < result.episodes + result.repeated_episodes <= 200
    assert is_near(result, known, 0.15, 2)


def test_real_episodes_correct_the_model():
    class Fair(Formula):
        def simulate_batch(self, actions, s_0):
            indices, info = super().simulate_batch(actions, s_0)
            return indices, info | {"ruled_out": np.sin(1e4 * actions[:, 0, 1]) > 0}

    result = estimate(
        Problem(Fair(lambda a, _: 4 - a[..., 0]), normals(2), 1), episodes=1000, workers=0
    )
    assert result.diagnostics["model_probability"] == pytest.approx(tail(4), rel=0.1)
    assert result.probability == pytest.approx(tail(4) / 2, rel=0.2)
    assert result.high < 0.75 * tail(4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_mode_that_the_distance_hides_from_the_model_reaches_high(seed):
    def margin(actions, _):
        return np.minimum(5 - mean(actions), np.where(mean(actions, 1) > 4, -1, 99))

    result = run(formula(margin, normals(2), 10, None), 300, seed=seed)
    assert result.high > tail(4)
    assert result.high < 0.1, "a method in doubt leaves episodes for a plain bound"
    assert "fails with probability at most" in str(result)


@pytest.mark.slow
def test_many_inputs_get_an_estimate_from_few_episodes():
    """A spike at any step, either way."""
    problem = Problem(Formula(lambda a, _: 5 - np.abs(a[..., 0])), normals(1), 60)
    result = estimate(problem, episodes=900, workers=0)
    assert result.method == "importance"
    assert 1 / 2 < result.probability / (120 * tail(5)) < 2


FAULTS = {
    "last": Categorical([0, 1], [1 - 1e-6, 1e-6]),
    "between": Categorical([0, 1, 2], [0.6, 1e-6, 0.4 - 1e-6]),
    "chain": Markov([0, 1], [[1 - 1e-6, 1e-6], [1, 0]]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_rare_fault_counts_at_every_step(fault):
    def margin(actions, _):
        return np.where((actions[..., 1] == 1).any(1), -1, 5 - mean(actions))

    law = {"noise": normals(1), "fault": FAULTS[fault]}
    known = formula(margin, law, 10, 1 - (1 - 1e-6) ** 10 * tail(-5))
    assert is_near(run(known, 10_000), known, 0.2, 5)


def test_a_rare_named_parameter_is_tried_on_a_small_budget():
    def margin(actions, s_0):
        return np.where(s_0[:, 0] == 1, -1, 5 - mean(actions))

    surface = Categorical(["dry", "oil", "wet"], [0.6, 1e-5, 0.4 - 1e-5])
    known = formula(margin, normals(1), 4, 1e-5 + tail(5), {"surface": surface})
    result = run(known, 600)
    assert result.low < known.probability < result.high
    assert result.probability == pytest.approx(known.probability, rel=0.5)


@pytest.mark.slow
def test_a_gentle_margin_does_not_mask_a_likelier_way_to_fail():
    known = formula(
        lambda a, _: np.minimum(0.01 * (3.5 - a[:, 0, 0]), 3.1 - a[:, 0, 1]), normals(3), 1, None
    )
    highs = [run(known, 100, seed=seed).high for seed in range(12)]
    assert min(highs) > 1 - tail(-3.5) * tail(-3.1)


@pytest.mark.slow
def test_bursts_that_the_distance_does_not_show_are_counted():
    """Eight frames in a row are lost."""

    def margin(actions, _):
        bursts = np.lib.stride_tricks.sliding_window_view(actions[..., 1], 8, axis=1)
        return np.where(bursts.all(2).any(1), -1, 4 - mean(actions))

    law = {"wind": Gaussian(1.0), "lost": Markov([0, 1], [[0.998, 0.002], [0.4, 0.6]])}
    # A burst is under way at the first step, or begins at one of the next twelve.
    lost = 0.002 / 0.402
    truth = (lost + 12 * (1 - lost) * 0.002) * 0.6**7 + tail(4)
    results = [run(formula(margin, law, 20, None), 1000, seed=seed) for seed in range(6)]
    assert all(each.high > truth for each in results)
    assert 1 / 3 < np.median([each.probability for each in results]) / truth < 3


@pytest.mark.parametrize("wall", [10.1, 11.0, 12.4])
def test_a_car_that_is_stopped_at_contact_keeps_its_impact_speed(wall):
    actors = [Actor("car", "x", is_ego=True), Actor("wall", wall + 4.5)]
    trace = {"x": np.minimum(2.5 * np.arange(1, 6), wall)}
    assert impact_speed(trace, Signals(0.1, actors=actors), 4) == pytest.approx(25, abs=1.5)


def two_balls():
    """The larger one lies in a basin that is a hundredth of the ranges."""

    def margin(_, s_0):
        steep = np.linalg.norm(s_0 - [0.3, 0.6, 0.7], axis=1) - 0.015
        return np.minimum(5 * steep, np.linalg.norm(s_0 - [0.8, 0.2, 0.4], axis=1) - 0.01)

    volume = 4 / 3 * np.pi * (0.015**3 + 0.01**3)
    return formula(margin, None, 1, volume, Uniform([0] * 3, [1] * 3))


@pytest.mark.parametrize("seed", range(2))
def test_a_second_small_region_of_the_ranges_is_found(seed):
    result = run(known := two_balls(), 20_000, seed=seed)
    assert is_near(result, known, 0.3, 100)
    assert "small region inside the ranges" in str(result)


def test_a_thin_band_among_ordinary_episodes_reaches_high():
    def margin(actions, _):
        return np.minimum(abs(actions[:, 0, 1] - 1.0001) - 1e-4, 4.5 - mean(actions))

    result = run(formula(margin, normals(2), 10, None), 10_000)
    assert result.high > tail(1) - tail(1.0002)
    assert "all but fail" in str(result)


def test_kriging_refuses_what_it_cannot_model():
    with pytest.raises(InputError, match="kriging"):
        run(KNOWN["dense"](), 1000, method="kriging")
    with pytest.raises(InputError, match="kriging"):
        run(KNOWN["ten-inputs"](), 20, method="kriging")
    blind = run(KNOWN["blind-four-modes"](), 200, method="kriging")
    assert blind.method == "monte-carlo"
    assert "needs a distance" in str(blind)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "first"), [("kriging", 300), ("importance", 8000), ("subset", 15_000)]
)
def test_every_method_samples_on_from_its_stored_state(method, first):
    known = KNOWN["ten-inputs"]()
    before = run(known, first, method=method, out="run")
    after = resume("run", problem=known.problem, episodes=int(1.9 * first), workers=0)
    assert after.method == method
    assert after.low < known.probability < after.high
    figure = "effective_families" if method == "subset" else "sampled_failures"
    assert after.diagnostics[figure] > before.diagnostics[figure]


def test_the_figure_with_more_failures_behind_it_is_reported():
    def answer(method, count, probability):
        weights = np.full(count, probability / count)
        failures = Failures(
            np.zeros((count, 1)), Episodes.errors(np.arange(count)), weights, np.arange(count)
        )
        return sum_of_weights(method, weights).resting_on(failures)

    rough, fine = answer("subset", 2, 1e-7), answer("importance", 40, 1e-6)
    for best in _better(rough, fine), _better(fine, rough):
        assert (best.method, best.probability) == ("importance", pytest.approx(1e-6))


def test_a_mixture_with_spikes_and_narrow_parts_weighs_back_to_the_normal():
    narrow = Mixture.at(np.array([[1.0, 0, 0, 0]]), spread=np.array([0.01, 1, 1, 1]))
    spike = Mixture(np.zeros((1, 4)), np.ones((1, 4)), np.ones(1), np.array([[1, 2, 4, 5.0]]))
    mixture = Mixture.blend([Mixture.amplified(4, 1), narrow, spike])
    points = mixture.draw(np.random.default_rng(0), 60_000)[0]
    weights = mixture.weights(points)
    is_spike = (np.abs(points[:, 1::2] - 4.5) < 0.5).any(1)
    assert (weights * is_spike).mean() == pytest.approx(2 * (tail(4) - tail(5)), rel=0.05)
    is_inside = np.abs(points[:, 0] - 1) < 0.01
    assert (weights * is_inside).mean() == pytest.approx(tail(0.99) - tail(1.01), rel=0.05)


def test_a_sign_gives_the_moments_of_a_normal_that_is_cut_at_zero():
    point, kernel = np.array([[0.3, -1.0]]), Kernel.usual(2)
    (centre,), (deviation,) = GaussianProcess.of(point, np.zeros(1), np.ones(1), kernel).predict(
        point
    )
    half = stats.halfnorm(scale=np.sqrt(kernel.at(point)[0]))
    assert (centre, deviation) == pytest.approx((half.mean(), half.std()), rel=1e-2)


DISTANCES = {
    "signed": (lambda margins, rng: margins, 0.95),
    "clipped": (lambda margins, rng: margins.clip(0), 0.9),
    "offset": (lambda margins, rng: margins.clip(0) + 7, 0.9),
    "none": (lambda margins, rng: margins * np.nan, 0.6),
    "useless": (lambda margins, rng: rng.random(len(margins)), 0.6),
}


@pytest.mark.parametrize("kind", DISTANCES)
def test_the_limit_state_takes_what_a_distance_offers(kind):
    rng, (distances, overlap) = np.random.default_rng(0), DISTANCES[kind]
    inputs, unseen = rng.uniform(-1.7, 1.7, (150, 3)), rng.uniform(-1.7, 1.7, (4000, 3))
    margins, truth = (0.8 - x[:, 0] * x[:, 1] for x in (inputs, unseen))
    foreseen = LimitState.fit(inputs, margins < 0, distances(margins, rng)).scores(unseen) > 0
    assert (foreseen & (truth < 0)).sum() > overlap * (foreseen | (truth < 0)).sum()


@pytest.mark.slow
def test_an_audit_is_not_passed_on_episodes_that_are_ruled_out():
    """A cliff that the distance hides lies just inside what the validity rule allows."""

    class Fenced(Formula):
        def simulate_batch(self, actions, s_0):
            indices, info = super().simulate_batch(actions, s_0)
            return indices, info | {"ruled_out": np.abs(actions[:, 0, 1:]).max(1) > 5.2}

    simulator = Fenced(lambda a, _: np.where(a[..., 1] > 4, -1, 5 - a[..., 0]))
    problem = Problem(simulator, normals(4), 1)
    seeds = [*range(6), 106, 108]  # with the last two, the model is lost at its second audit
    highs = [estimate(problem, episodes=150, workers=0, seed=seed).high for seed in seeds]
    assert min(highs) > tail(4) - tail(5.2)
