import numpy as np
import pytest
from toys import StepWalk, walk

from ast_sampling import (
    BatchSampler,
    FixedSequencePolicy,
    Gaussian,
    GaussianLSTMPolicy,
    GaussianMLPPolicy,
    InputError,
    NominalPolicy,
)
from ast_sampling.policies.coloured import ColouredNoise

PROBLEM = walk(StepWalk(1e9), 8, disturbance=Gaussian([1.0, 3.0]), initial_state=Gaussian([2.0]))
KINDS = {
    "mlp": lambda: GaussianMLPPolicy(PROBLEM, hidden_sizes=(7, 5)),
    "lstm": lambda: GaussianLSTMPolicy(PROBLEM, hidden_size=6),
    "lstm with static inputs": lambda: GaussianLSTMPolicy(
        PROBLEM, hidden_size=6, static_inputs=[1, -2]
    ),
}


def scramble(policy):
    rng = np.random.default_rng(0)
    for values in policy.parameters.values():
        values += rng.uniform(-0.5, 0.5, values.shape)
    return policy


@pytest.mark.parametrize("loop", ["open", "closed"])
@pytest.mark.parametrize("kind", KINDS)
def test_numpy_policies_match_their_keras_twins(kind, loop):
    from ast_sampling.solvers.learner.twin import Twin

    policy = KINDS[kind]()
    with BatchSampler(PROBLEM, policy, workers=0, loop=loop, n_envs=3) as sampler:
        scramble(policy)
        paths = sampler.obtain_samples(0, 80)
    means = Twin(policy).means(paths.observations.reshape(10, 8, -1)).numpy()
    assert np.std(means) > 0.1
    np.testing.assert_allclose(paths.agent_infos["mean"], means.reshape(80, 2), atol=1e-5)


def test_the_fused_lstm_has_the_keras_layers_values_and_gradients():
    from ast_sampling.solvers.learner.twin import Twin, tf

    twin = Twin(scramble(KINDS["lstm"]()))
    start, lstm = twin._layers["start"], twin._layers["lstm"]
    inputs = np.random.default_rng(0).standard_normal((3, 8, 4)).astype(np.float32)

    def by_keras(steps, initial):
        return lstm(steps, initial_state=[start(initial), 0 * start(initial)])

    def values_and_gradients(unroll):
        with tf.GradientTape() as tape:
            loss = tf.sin(3 * unroll(inputs, inputs[:, 0, 1:2]))
        return [loss, *tape.gradient(loss, start.weights + lstm.weights)]

    for ours, theirs in zip(*map(values_and_gradients, (twin._unroll, by_keras)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_no_recurrent_state_leaks_between_episodes():
    policy = scramble(KINDS["lstm"]())
    noise = np.random.default_rng(1).standard_normal((2, PROBLEM.space.size))
    first = policy.unroll(noise).actions
    np.testing.assert_allclose(policy.unroll(noise[::-1]).actions[::-1], first, atol=1e-6)


def test_the_lstm_depends_on_its_previous_action_and_its_initial_and_static_inputs():
    policy = scramble(KINDS["lstm with static inputs"]())
    noise = np.zeros((3, PROBLEM.space.size))
    noise[1, 0] = noise[2, 1] = 1  # the initial state, and the first action
    base, other_start, other_action = policy.unroll(noise).agent_infos["mean"]
    assert (other_start[0] != base[0]).all()
    np.testing.assert_allclose(other_action[0], base[0], atol=1e-7)
    assert (other_action[1] != base[1]).all()
    policy.parameters["static_inputs"] += 1
    assert (policy.unroll(noise).agent_infos["mean"][0] != base).all()


def test_trained_weights_are_not_silently_replaced_in_another_loop():
    with pytest.raises(InputError, match="for 0 observed values"):
        BatchSampler(PROBLEM, scramble(KINDS["mlp"]()), workers=0, loop="closed").start_worker()


def test_a_fixed_sequence_is_padded_with_undisturbed_actions():
    problem = walk(horizon=3, disturbance=Gaussian(1.0, mean=0.5))
    actions = FixedSequencePolicy(problem, [[2.0]]).unroll(np.ones((1, 3))).actions
    assert actions.ravel().tolist() == [2, 0.5, 0.5]


def test_coloured_noise_is_standard_normal_at_each_step_and_remembers():
    problem = walk(StepWalk(1e9), 8)
    policy = ColouredNoise(NominalPolicy(problem))
    noise = np.random.default_rng(0).standard_normal((20_000, policy.noise_size))
    actions = policy.unroll(noise).actions[..., 0]
    np.testing.assert_allclose([actions.mean(0), actions.std(0) - 1], 0, atol=0.03)
    memories = 32 ** np.linspace(0, 1, 1001)  # log-uniform, up to four horizons
    expected = [np.exp(-lag / memories).mean() for lag in range(8)]
    np.testing.assert_allclose(np.corrcoef(actions.T)[0], expected, atol=0.03)
