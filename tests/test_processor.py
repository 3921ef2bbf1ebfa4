import copy

import numpy as np
import pytest
from helpers import assert_same_paths
from toys import FaultyWalk, StepWalk, walk

from ast_sampling import (
    Baseline,
    BatchSampler,
    LinearFeatureBaseline,
    SampleProcessor,
    ZeroBaseline,
)


class Known(Baseline):
    def fit(self, observations, steps, returns):
        pass

    def predict(self, observations, steps):
        return 3.0 * observations[:, 2].astype(float) + steps + 1


def sample(simulator=None, whole_paths=True):
    with BatchSampler(walk(simulator or StepWalk(4), 12), workers=0) as sampler:
        return sampler.obtain_samples(0, 403, whole_paths)


@pytest.mark.parametrize("whole_paths", [True, False])
@pytest.mark.parametrize(("discount", "gae_lambda"), [(1, 1), (0.9, 0.7), (0.5, 0)])
def test_returns_and_advantages_match_a_plain_loop(discount, gae_lambda, whole_paths):
    paths, returns, advantages = sample(whole_paths=whole_paths), [], []
    assert paths[-1]["truncated"] != whole_paths
    for path in paths:
        rewards, n = path["rewards"], len(path["rewards"])
        values = list(Known().predict(path["observations"], np.arange(n)))
        values.append(
            Known().predict(paths.next_observation[None], n)[0] if path["truncated"] else 0
        )
        deltas = [rewards[t] + discount * values[t + 1] - values[t] for t in range(n)]
        for t in range(n):
            future = sum(discount ** (k - t) * rewards[k] for k in range(t, n))
            returns.append(future + discount ** (n - t) * values[n])
            advantages.append(
                sum((discount * gae_lambda) ** (k - t) * deltas[k] for k in range(t, n))
            )
    processor = SampleProcessor(Known(), discount=discount, gae_lambda=gae_lambda, advantages="raw")
    samples = processor.process_samples(paths)
    np.testing.assert_allclose(samples.returns, returns)
    np.testing.assert_allclose(samples.advantages, advantages)


def test_by_default_nothing_is_discounted_and_advantages_are_normalised():
    paths = sample()
    samples = SampleProcessor().process_samples(paths, log_prefix="train/")
    np.testing.assert_allclose(samples.returns[paths.starts], paths.episodes.returns)
    assert (samples.advantages.mean(), samples.advantages.std()) == pytest.approx((0, 1))
    assert samples.statistics["train/mean_return"] == pytest.approx(
        paths.rewards.sum() / len(paths)
    )
    assert all(name.startswith("train/") for name in samples.statistics)


def test_positive_advantages():
    advantages = (
        SampleProcessor(ZeroBaseline(), advantages="positive").process_samples(sample()).advantages
    )
    assert 0 < advantages.min() < 1e-6


def test_samples_are_stacked_copies_and_the_input_is_unchanged():
    paths = sample(whole_paths=False)
    before = copy.deepcopy(paths)
    samples = SampleProcessor().process_samples(paths)
    stacked = np.concatenate([path["env_infos"]["body"]["x"] for path in paths])
    np.testing.assert_array_equal(samples.env_infos["body"]["x"], stacked)
    samples.env_infos["body"]["x"][:] = samples.rewards[:] = 0
    assert_same_paths(paths, before)


def test_errors_are_counted_and_add_no_steps():
    paths = sample(FaultyWalk(["raise"], share=0.3))
    samples = SampleProcessor().process_samples(paths)
    assert samples.statistics["errors"] == len(paths) - len(samples.lengths) > 0
    assert np.isfinite(samples.advantages).all()


def test_the_linear_baseline_fits_its_features_in_any_units():
    observations = np.random.default_rng(0).standard_normal((500, 3)) * [1e-6, 1e6, 0]
    steps = np.arange(500) % 50
    returns = 2e6 * observations[:, 0] + (observations[:, 1] / 1e6) ** 2 - 0.01 * steps**2 + 5
    baseline = LinearFeatureBaseline()
    baseline.fit(observations, steps, returns)
    np.testing.assert_allclose(baseline.predict(observations, steps), returns, atol=0.02)
