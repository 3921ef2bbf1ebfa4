import os
import sys
import threading

import numpy as np
import pytest
from helpers import assert_same_paths, is_running, run
from hypothesis import given
from hypothesis import strategies as st
from toys import Recording, StepWalk, Walk, walk

from ast_sampling import (
    ASTReward,
    ASTSimulator,
    BatchSampler,
    FixedSequencePolicy,
    Gaussian,
    GaussianLSTMPolicy,
    GaussianMLPPolicy,
    InputError,
    NominalPolicy,
    load_problem,
)
from ast_sampling.core.arrays import leaves
from ast_simulators import Walk1D


def sample(problem, policy=None, steps=600, whole_paths=True, itr=0, **options):
    with BatchSampler(problem, policy, **{"workers": 0} | options) as sampler:
        return sampler.obtain_samples(itr, steps, whole_paths)


class Scripted(ASTSimulator):
    """Fails at the index in its initial state, and reports a nested trace on every route."""

    @staticmethod
    def _trace(actions):
        return {"echo": actions, "deep": {"twice": 2 * actions[..., 0]}}

    def simulate(self, actions, s_0):
        return int(s_0[0]), self._trace(actions)

    def simulate_batch(self, actions, s_0):
        return s_0[:, 0], self._trace(actions)

    def batch_simulate_paths(self, paths, reward_function):
        for path in paths:
            path["failure_index"], path["trace"] = self.simulate(
                path["actions"], path["initial_state"]
            )


@given(
    data=st.data(), horizon=st.integers(1, 12), route=st.sampled_from(["batch", "paths", "episode"])
)
def test_slicing_cuts_every_array_at_the_failure_index(data, horizon, route):
    index = data.draw(st.integers(-1, horizon - 1))
    law = Gaussian(np.ones(data.draw(st.integers(1, 3))))
    problem = walk(Scripted(), horizon, disturbance=law, initial_state=[index], reward=Recording())
    paths = sample(problem, GaussianMLPPolicy(problem, hidden_sizes=[2]), 3 * horizon, route=route)
    kept = index + 1 if index >= 0 else horizon
    assert {len(flat) for _, flat in leaves(paths.steps)} == {kept * len(paths)}
    for path in paths:
        actions = path["actions"]
        assert (len(actions), path["failure_index"]) == (kept, index)
        np.testing.assert_array_equal(path["env_infos"]["deep"]["twice"], 2 * actions[:, 0])
        np.testing.assert_array_equal(path["agent_infos"]["draw"], actions)
        flags = [0] * (kept - 1) + [1100 if index >= 0 else 1000]
        np.testing.assert_allclose(path["rewards"], actions[:, 0] + flags)


def test_every_route_and_loop_gives_the_same_paths():
    problem = load_problem("crosswalk-easy").replace(
        initial_state=Gaussian([0.1, 1, 0.1, 0.1, 1], mean=[0, -5, 1, 11.17, -35])
    )
    expected = sample(problem, steps=2000)
    assert 0 < expected.episodes.failed.sum() < len(expected)
    for route in ("paths", "episode", "stepwise"):
        assert_same_paths(sample(problem, steps=2000, route=route), expected)
    assert_same_paths(sample(problem, steps=2000, loop="closed-hidden", n_envs=7), expected)


@pytest.mark.parametrize("loop", ["open", "closed"])
def test_the_number_of_workers_changes_nothing(loop):
    problem = walk(Walk1D(5), initial_state=Gaussian(1.0))
    one, three, none = (
        sample(problem, GaussianLSTMPolicy(problem), 4000, workers=workers, loop=loop, n_envs=5)
        for workers in (1, 3, 0)
    )
    assert_same_paths(one, three)
    assert_same_paths(one, none)


@pytest.mark.slow
def test_a_batch_that_is_unrolled_in_joined_blocks_is_the_same_however_it_is_cut():
    problem = walk(Walk1D(5), horizon=8, initial_state=Gaussian(1.0))
    policy = GaussianLSTMPolicy(problem)
    whole, cut_up = (sample(problem, policy, 8000, workers=workers) for workers in (0, 3))
    assert_same_paths(whole, cut_up)
    small = sample(problem, policy, 4000)
    np.testing.assert_allclose(whole.actions[: len(small.actions)], small.actions, atol=1e-6)


def test_a_batch_is_the_fewest_whole_paths_and_a_prefix_of_a_larger_one():
    small, large = (sample(walk(Walk(3)), steps=steps) for steps in (500, 3000))
    assert small.lengths[:-1].sum() < 500 <= small.lengths.sum()
    assert_same_paths(small, large[: len(small)])


def test_iterations_and_seeds_draw_different_episodes():
    batches = [sample(walk()), sample(walk(), itr=1), sample(walk(), seed=1)]
    assert len({paths.actions[0, 0] for paths in batches}) == 3


def test_the_default_batch_is_a_horizon_for_each_environment():
    assert sample(walk(Walk(1e9)), steps=None, n_envs=4).lengths.tolist() == [30] * 4


def test_the_array_route_has_no_python_for_each_step_or_episode():
    def calls(horizon, episodes):
        events = []
        with BatchSampler(walk(Walk1D(1e9), horizon), workers=0) as sampler:
            sampler.obtain_samples(0, 5000 * horizon)  # pieces grow to their full size
            sys.setprofile(lambda *event: events.append(event[1]))
            try:
                sampler.obtain_samples(1, horizon * episodes)
            finally:
                sys.setprofile(None)
        return len(events)

    assert calls(horizon=100, episodes=60) < calls(horizon=2, episodes=2) + 50


def test_cutting_marks_only_the_cut_path_as_truncated():
    problem = walk(StepWalk(3))
    whole = sample(problem, steps=200)
    assert whole[-1]["outcome"] == "failed"
    steps = int(whole.lengths.sum()) - 1
    cut = sample(problem, steps=steps, whole_paths=False)
    assert [path["truncated"] for path in cut] == [False] * (len(whole) - 1) + [True]
    assert {len(flat) for _, flat in leaves(cut.steps)} == {steps}
    assert cut[-1]["failure_index"] == -1
    assert cut[-1]["surprise"] == pytest.approx((cut[-1]["actions"] ** 2).sum() / 2)
    np.testing.assert_array_equal(cut.next_observation, whole.observations[-1])
    assert not sample(problem, steps=steps + 1, whole_paths=False)[-1]["truncated"]


class Vandal(Walk):
    def simulate(self, actions, s_0):
        seen = actions.copy()
        actions[:], s_0[:] = 99, 99
        return -1, {"seen": seen}

    def get_reward_info(self):
        return {}


def test_the_stored_action_is_the_one_simulated_and_scored():
    problem = walk(Vandal(), disturbance=Gaussian(2.0, mean=1.0, low=0.0, high=2.0))
    path = sample(problem, GaussianLSTMPolicy(problem))[0]
    np.testing.assert_array_equal(path["actions"], path["env_infos"]["seen"])
    np.testing.assert_allclose(path["actions"], np.clip(1 + 2 * path["agent_infos"]["draw"], 0, 2))
    np.testing.assert_allclose(
        path["rewards"][:-1], -(((path["actions"][:-1, 0] - 1) / 2) ** 2) / 2
    )
    assert path["initial_state"] == [0]


@pytest.mark.parametrize("reward", ["surprise", "log-likelihood"])
def test_only_a_survivors_last_step_gets_the_miss_penalty(reward):
    paths = sample(walk(Walk(6), reward=reward), distance_scale=6)
    assert set(paths.episodes.failed) == {True, False}
    for path in paths:
        expected = (
            -(path["actions"][:, 0] ** 2) / 2 - (reward != "surprise") * np.log(2 * np.pi) / 2
        )
        if path["outcome"] == "survived":
            expected[-1] -= (200 + 4 * 30) * (1 + np.log1p(path["distance"] / 6))
        np.testing.assert_allclose(path["rewards"], expected)


def test_what_policies_observe():
    problem = walk(
        StepWalk(1e9), 4, disturbance=Gaussian(2.0), initial_state=Gaussian(5.0, mean=100)
    )
    for loop, size in (("open", 3), ("closed-hidden", 3), ("closed", 4)):
        path = sample(problem, steps=4, loop=loop)[0]
        (start,), before = path["initial_state"], np.append(0, path["actions"][:-1])
        columns = [np.arange(4) / 4, [(start - 100) / 5] * 4, before / 2, start + before.cumsum()]
        np.testing.assert_allclose(path["observations"], np.transpose(columns[:size]), rtol=1e-6)


def test_a_closed_loop_needs_a_stepwise_simulator_and_no_other_route():
    with pytest.raises(InputError, match="closed loop needs Walk to define reset"):
        sample(walk(), loop="closed", workers=1)
    with pytest.raises(InputError, match="cannot take the route 'batch'"):
        sample(walk(Walk1D()), loop="closed", route="batch")


class Position(ASTReward):
    needs_step_info = True

    def give_reward(self, action, info):
        return info["position"]


def test_a_reward_that_needs_each_steps_info_goes_stepwise_or_is_refused():
    path = sample(walk(Walk1D(), reward=Position()))[0]
    np.testing.assert_allclose(path["rewards"], path["actions"][:, 0].cumsum())
    with pytest.raises(InputError, match="Position needs the simulator's info at every step"):
        sample(walk(reward=Position()))


class EndsEarly(StepWalk):
    def is_terminal(self):
        return self._x < 0


def test_a_survivor_may_end_early_and_keeps_its_least_distance():
    problem = walk(EndsEarly(), reward=Recording())
    for route in ("stepwise", "episode"):
        path = sample(problem, FixedSequencePolicy(problem, [[7], [-8]]), route=route)[0]
        assert (path["outcome"], path["distance"]) == ("survived", 3)
        assert path["rewards"].tolist() == [7, 992]


class NeverFails(Walk1D):
    def simulate(self, actions, s_0):
        return -1, None

    def get_reward_info(self):
        return {}


def test_an_override_is_not_bypassed_by_an_inherited_faster_route():
    assert not sample(walk(NeverFails(0.1))).episodes.failed.any()
    ends_at_once = type("EndsAtOnce", (Walk1D,), {"is_terminal": lambda _: True})
    assert set(sample(walk(ends_at_once())).lengths) == {1}


class Crowd(StepWalk):
    def get_reward_info(self):
        return {"mode": "far", "others": [1.0] * (1 + (self._x > 0))} | (
            {"gap": 2} if self._x > 0 else {}
        )


def test_signals_that_come_and_go_are_blank_where_missing():
    problem = walk(Crowd(), 2)
    infos = sample(problem, FixedSequencePolicy(problem, [[-1], [2]]))[0]["env_infos"]
    np.testing.assert_equal(
        infos, {"mode": ["far"] * 2, "others": [[1, np.nan], [1, 1]], "gap": [np.nan, 2]}
    )


class Unpicklable(Walk):
    def __init__(self):
        super().__init__()
        self._lock, self._calls = threading.Lock(), 0

    def simulate(self, actions, s_0):
        self._calls += 1
        return super().simulate(actions, s_0)


class WhereScored(ASTReward):
    def give_reward(self, action, info):
        return os.getpid()


def test_workers_build_once_keep_their_state_and_do_the_scoring():
    problem = walk(Unpicklable, reward=WhereScored())
    with BatchSampler(problem, NominalPolicy(problem), workers=2) as sampler:
        batches = [sampler.obtain_samples(itr, 900) for itr in range(3)]
        states = sampler.run_on_workers(
            lambda worker: (worker.index, os.getpid(), worker.simulator._calls)
        )
    indices, pids, calls = zip(*states, strict=True)
    assert indices == (0, 1)
    assert sum(calls) == sum(map(len, batches))  # and so no surplus was simulated
    assert {pid for paths in batches for pid in paths.rewards} == set(pids)
    assert os.getpid() not in pids
    assert not any(map(is_running, pids))


def test_a_simulator_that_cannot_be_pickled_needs_a_factory_or_no_workers():
    with pytest.raises(InputError, match="function that builds the simulator"):
        sample(walk(Unpicklable()), workers=1)
    assert_same_paths(sample(walk(Unpicklable())), sample(walk()))


def test_policy_and_simulator_parameters_travel_and_reach_replacements():
    problem = walk()
    policy = FixedSequencePolicy(problem, np.ones((30, 1)))
    with BatchSampler(problem, policy, workers=2, recycle_after=1) as sampler:
        assert set(sampler.obtain_samples(0, 40).lengths) == {10}
        policy.parameters["actions"] *= 2
        assert set(sampler.obtain_samples(0, 40).lengths) == {5}
        sampler.set_simulator_parameters({"limit": 4})
        assert set(sampler.obtain_samples(0, 8).lengths) == {2}
        sampler.set_simulator_parameters({"limt": 4})
        with pytest.raises(InputError, match="Did you mean 'limit'"):
            sampler.obtain_samples(0, 8)


@pytest.mark.slow
def test_classes_from_a_notebook_reach_the_workers(tmp_path):
    cell = """
from ast_sampling import *
class Here(ASTSimulator):
    def simulate(self, actions, s_0):
        return 2, None
with BatchSampler(Problem(Here(), Gaussian(1.0), 5), workers=2) as sampler:
    print(sampler.obtain_samples(0, 9).lengths)
"""
    assert run([sys.executable, "-"], tmp_path, input=cell).stdout == "[3 3 3]\n"


@pytest.mark.parametrize("form", ["whole", "rows", "batch"])
def test_a_trace_that_begins_with_the_initial_state_lines_up_with_the_steps(form):
    class FromTheStart(Walk):
        def simulate(self, actions, s_0):
            index, x = super().simulate(actions, s_0)
            x = np.append(s_0, x)
            return index, [{"x": each} for each in x] if form == "rows" else {"x": x}

    class InBatches(FromTheStart):
        def simulate_batch(self, actions, s_0):
            indices, traces = zip(*map(self.simulate, actions, s_0), strict=True)
            return indices, {"x": np.array([trace["x"] for trace in traces])}

    simulator = (InBatches if form == "batch" else FromTheStart)(limit=4.0)
    with BatchSampler(walk(simulator, horizon=12), workers=0) as sampler:
        paths = sampler.obtain_samples(0, 300)
    assert {path["outcome"] for path in paths} == {"failed", "survived"}
    for path in paths:
        np.testing.assert_allclose(path["env_infos"]["x"], path["actions"].cumsum())
