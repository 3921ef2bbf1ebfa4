import sys
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import ROOT, run
from own_laws import SteppedTwoLags, TwoLags
from scipy import signal, stats
from toolbox_toys import puck
from toys import StepWalk, misbehave, walk

from ast_sampling import (
    Categorical,
    Gaussian,
    InputError,
    Problem,
    Seeds,
    SimulatorError,
    Uniform,
    open_run,
    replay,
    search,
)
from ast_sampling.interop.gymnasium import ASTEnv


def play(env, action):
    """The rewards of an episode that holds `action`, and its last step."""
    env.reset()
    steps = [env.step(action)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(action))
    return [step[1] for step in steps], steps[-1]


class Hidden(StepWalk):
    def reset(self, s_0):
        super().reset(s_0)


class Seeded(StepWalk):
    def closed_loop_step(self, action):
        return super().closed_loop_step(np.random.default_rng(int(action[0])).normal(size=1))

    def get_reward_info(self):
        return {"log_probability": -1.0}


class Brittle(StepWalk):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def closed_loop_step(self, action):
        misbehave(self.fault if action[0] < 0 else None)
        return super().closed_loop_step(action)


class Drawn(StepWalk):
    def render(self):
        return np.full((2, 2, 3), int(abs(self._x)), np.uint8)


@pytest.mark.parametrize(
    "problem",
    [
        "walk1d",
        "crosswalk-easy",
        walk(Hidden()),
        walk(StepWalk(), horizon=1),
        walk(StepWalk(), initial_state=Uniform(-1, 1), disturbance=Categorical([0, 1])),
        walk(Seeded(), disturbance=Seeds()),
        puck(open_loop=False),
    ],
)
def test_check_env_has_no_complaint(problem):
    with ASTEnv(problem) as env, warnings.catch_warnings(action="error"):
        check_env(env, skip_render_check=True)


def test_failure_and_the_horizon_both_terminate():
    with ASTEnv(walk(StepWalk(), horizon=4), reach=4) as env:
        rewards, (observation, _, terminated, truncated, info) = play(env, [1.0])
        assert rewards == [-8, -8, -8]
        assert observation.tolist() == [0.75, 0, 4, 12]
        assert (terminated, truncated) == (True, False)
        assert (info["outcome"], info["surprise"]) == ("failed", 24)
        assert info["simulator"]["body"]["x"] == 12

        rewards, (_, _, terminated, truncated, info) = play(env, [0.25])
        miss_penalty = (200 + 4 * 4) * (1 + np.log(1 + 6 / 10))
        assert rewards == pytest.approx([-0.5, -0.5, -0.5, -0.5 - miss_penalty])
        assert (terminated, truncated, info["outcome"]) == (True, False, "survived")


@pytest.mark.parametrize(
    ("law", "first", "second"),
    [
        (Gaussian(std=[2.0], mean=1), 5, 5),
        (Gaussian(std=[2.0], high=3), 3, 3),
        (Gaussian(std=[1.0], autocorrelation=0.6), 2, 0.6 * 2 + 0.8 * 2),
        (Uniform(-1, 4), *[5 * stats.norm.cdf(2) - 1] * 2),
        (Categorical([0, 3], [0.9, 0.1]), 3, 3),
        (stats.laplace(), *[stats.laplace.isf(stats.norm.sf(2))] * 2),
    ],
)
def test_the_stored_action_is_the_one_simulated_and_scored(law, first, second):
    problem = walk(StepWalk(), horizon=4, disturbance=law, initial_state=[1.0])
    with ASTEnv(problem, reach=2, out="run") as env:
        rewards, (observation, *_, info) = play(env, [7.0])  # which is clipped to 1
    best = env.result.best
    assert best.actions[:2, 0] == pytest.approx([first, second])
    assert best.actions[-1] == info["disturbance"]
    assert 1 + best.actions.sum() == pytest.approx(observation[-1])
    (again,) = replay("run", problem=problem).paths.values()
    assert again["rewards"] == pytest.approx(rewards)
    assert best.return_ == pytest.approx(sum(rewards))


@pytest.mark.parametrize("workers", [0, 1])
def test_failures_are_saved_at_once_and_verified_on_close(workers):
    env = ASTEnv("walk1d", out="run", keep=2, workers=workers)
    for action in (0.0, 0.5, 0.25, 1.0):
        play(env, [action])
    so_far = open_run("run")
    assert (so_far.status, so_far.best.verified) == ("unfinished", False)
    env.reset()
    env.step([0.0])
    env.close()
    env.close()
    result = open_run("run")
    assert result.to_dict() == env.result.to_dict()
    assert [each.surprise for each in result.best_failures] == [8 * 1.25**2 / 2, 4 * 2.5**2 / 2]
    assert [each.verified for each in result.best_failures] == [True, True]
    assert (result.status, result.failures, result.first_failure_step) == ("finished", 3, 64)
    # The undisturbed episode, the four played, the one left after a step, and two replays.
    assert (result.episodes, result.steps) == (8, 30 + (30 + 4 + 8 + 2) + 1 + (8 + 4))
    assert replay("run", workers=0).outcomes == ["failed", "failed"]
    assert search("walk1d", episodes=50, start_from="run", workers=0).best.surprise < 6.25
    with pytest.raises(InputError, match="closed"):
        env.reset()


def test_a_failure_that_does_not_recur_is_not_verified():
    class Once(StepWalk):
        def is_goal(self):
            if fails := super().is_goal() and not Path("has failed").exists():
                Path("has failed").touch()
            return fails

    with ASTEnv(walk(Once())) as env:
        play(env, [1.0])
    assert (env.result.best.replays, env.result.best.verified) == (1, False)


@pytest.mark.parametrize(
    ("fault", "kind", "options"),
    [
        ("raise", "exception", {}),
        ("segfault", "crash", {"workers": 1}),
        ("hang", "timeout", {"workers": 1, "timeout": 1}),
    ],
)
def test_an_error_truncates_and_the_next_episode_runs(fault, kind, options):
    with ASTEnv(walk(Brittle(fault)), **options) as env:
        _, (observation, _, terminated, truncated, info) = play(env, [-0.5])
        assert (terminated, truncated, info["outcome"]) == (False, True, "error")
        assert observation in env.observation_space
        assert play(env, [0.5])[1][4]["outcome"] == "failed"
    (error,) = env.result.saved_errors.values()
    assert (error.kind, error.actions[0, 0], env.result.failures) == (kind, -2.5, 1)


def test_a_simulator_that_always_breaks_stops_the_learner():
    with ASTEnv(walk(Brittle("raise"))) as env, pytest.raises(SimulatorError, match="wheel"):
        [play(env, [-1.0]) for _ in range(30)]


def test_the_seed_fixes_the_initial_state_and_it_counts_in_the_surprise():
    with ASTEnv(walk(StepWalk(), initial_state=Gaussian(std=[1.0]))) as env:
        one, other, again = (env.reset(seed=seed)[0][-1] for seed in (1, 2, 1))
        assert one == again != other
        assert env.step([0.0])[1] == pytest.approx(-(one**2) / 2)


def test_a_bad_action_is_refused_and_the_episode_goes_on():
    with ASTEnv("walk1d") as env:
        with pytest.raises(InputError, match="call reset first"):
            env.step([0.0])
        env.reset()
        for action, message in [([np.nan], "finite"), ([0, 0], "shape"), ("left", "numbers")]:
            with pytest.raises(InputError, match=message):
                env.step(action)
        assert env.step([0.25])[0][-1] == 1.25


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (walk(), {}, "to define reset, closed_loop_step, is_goal"),
        (walk(Hidden()), {"loop": "closed"}, "no observation"),
        ("walk1d", {"loop": "open"}, "unknown loop"),
        ("walk1d", {"reach": 0}, "reach must be a positive number"),
        ("walk1d", {"workers": 2}, "vector environment"),
        ("walk1d", {"timeout": 5}, "timeout needs a worker"),
        ("walk1d", {"budget": 5}, "unknown option"),
        ("walk1d", {"render_mode": "human"}, "unknown render_mode"),
    ],
)
def test_bad_input_is_named_and_leaves_no_run(problem, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        ASTEnv(problem, out="run", **options)
    assert not (tmp_path / "run").exists()


def test_frames():
    with ASTEnv(walk(Drawn()), render_mode="rgb_array") as env:
        with pytest.warns(UserWarning, match="not having a spec"):
            check_env(env)
        env.reset()
        env.step([1.0])
        assert (env.render() == 5).all()


def test_a_vector_environment_saves_a_run_for_each(tmp_path):
    envs = gymnasium.vector.SyncVectorEnv([lambda: ASTEnv("walk1d", out_under="runs")] * 2)
    envs.reset(seed=0)
    for _ in range(5):
        envs.step(np.array([[1.0], [0.5]]))
    envs.close()
    assert sorted(open_run(each).failures for each in (tmp_path / "runs").iterdir()) == [1, 2]


def test_the_example(tmp_path):
    run([sys.executable, ROOT / "examples/gymnasium_adversary.py"], tmp_path)
    best = open_run("runs/gymnasium").best
    assert best.verified
    assert 5 / 3 <= best.surprise < 1.9


@pytest.mark.parametrize("law", [TwoLags(), SteppedTwoLags()])
def test_a_law_with_memory_keeps_it_and_the_history_holds_the_finished_episodes(law):
    env = ASTEnv(walk(StepWalk(1e9), 6, disturbance=law), reach=1.0)
    pushes = np.linspace(-1, 1, 6)
    for steps in (6, 2, 6):  # the second is abandoned
        env.reset()
        for push in pushes[:steps]:
            env.step(np.array([push]))
    env.close()
    history = env.result.history
    assert (list(history.indices), history.left_out) == ([0, 1, 3], 1)
    expected = signal.lfilter([1], [1, -1.2, 0.5], pushes)
    np.testing.assert_allclose(history[1:].actions[..., 0], [expected, expected], atol=1e-12)


def test_a_problem_with_no_disturbance_leaves_an_agent_nothing_to_do():
    with pytest.raises(InputError, match="no action to take"):
        ASTEnv(Problem(StepWalk(), None, 5, Gaussian(1.0)))
