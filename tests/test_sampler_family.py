"""The multi-task, step and hierarchical samplers, the filters, and each as a learner's option."""

import re
import sys

import numpy as np
import pytest
from helpers import ROOT, assert_same_paths, findings, interrupt_after, run
from toys import Recording, StepWalk, Walk, misbehave, walk

from ast_sampling import (
    ASTReward,
    BatchSampler,
    FixedSequencePolicy,
    GaussianLSTMPolicy,
    GaussianMLPPolicy,
    HierarchicalPolicy,
    HierarchicalSampler,
    InputError,
    MultiTaskSampler,
    NominalPolicy,
    SimulatorError,
    StepSampler,
    Task,
    Uniform,
    load_policy,
    resume,
    search,
)

VARIED = walk(StepWalk(), initial_state=Uniform(-5.0, 5.0))


class Counting(StepWalk):
    steps = 0

    def closed_loop_step(self, action):
        self.steps += 1
        return super().closed_loop_step(action)

    def render(self):
        return np.full((2, 2, 3), self.steps, np.uint8)


class Brittle(StepWalk):
    def __init__(self, fault, above):
        super().__init__()
        self.fault, self.above = fault, above

    def closed_loop_step(self, action):
        misbehave(self.fault if action[0] > self.above else None)
        return super().closed_loop_step(action)


def by_task(problem, policy=None, count=7, parameters=None, **options):
    with MultiTaskSampler(problem, policy, **options) as sampler:
        return sampler.obtain_samples(0, count, parameters), sampler


@pytest.mark.parametrize("loop", ["open", "closed"])
@pytest.mark.slow
def test_every_task_gets_as_many_paths_with_any_number_of_workers(loop):
    options = {"n_tasks": 3, "loop": loop, "n_envs": 4}
    (serial, sampler), (parallel, _) = (
        by_task(VARIED, GaussianLSTMPolicy(VARIED), workers=n, **options) for n in (0, 2)
    )
    for ours, theirs, task in zip(serial, parallel, sampler.tasks, strict=True):
        assert_same_paths(ours, theirs)
        np.testing.assert_array_equal(ours.initial_states, [task.initial_state] * 7)
        np.testing.assert_allclose(ours.observations[:, 1], task.initial_state[0] / 10 * 12**0.5)
    assert len({paths.actions[0, 0].round(3) for paths in serial}) == 3
    figures = sampler.statistics
    assert figures["steps"] == sum(len(paths.rewards) for paths in serial) < 3 * 7 * 30
    assert min(figures.values()) > 0
    assert figures["policy_seconds"] + figures["simulator_seconds"] < figures["worker_seconds"]


def test_each_task_has_its_own_simulator_and_policy_parameters():
    problem = walk()
    policy, slower = (FixedSequencePolicy(problem, np.full((30, 1), push)) for push in (1, 0.5))
    tasks = [Task([1.0], {"limit": 4}), Task(None, {"limit": 6}), Task([1.0], {"limit": 4})]
    own = [policy.parameters, policy.parameters, slower.parameters]
    batches, _ = by_task(problem, policy, 2, own, tasks=tasks, workers=2)
    assert [paths.lengths.tolist() for paths in batches] == [[3, 3], [6, 6], [6, 6]]


def test_static_inputs_carry_the_tasks_parameters():
    problem, tasks = walk(), [Task(parameters={"limit": 50.0})]
    (ours,), _ = by_task(problem, GaussianLSTMPolicy(problem, static_inputs=[0]), tasks=tasks)
    told = GaussianLSTMPolicy(problem, static_inputs=[50])
    (theirs,), _ = by_task(walk(Walk(50.0)), told, tasks=[Task()], workers=0)
    assert_same_paths(ours, theirs)


def test_tasks_can_be_sampled_set_and_updated():
    sampler = MultiTaskSampler(walk(), tasks=lambda rng: Task([rng.uniform(1, 2)]), workers=0)
    first = [task.initial_state[0] for task in sampler.tasks]
    assert len(sampler.sample_tasks(9)) == 9
    sampler.update_tasks()
    sampler.set_task(2, Task([-3.0]))
    with sampler:
        starts = [paths.initial_states[0, 0] for paths in sampler.obtain_samples(0)]
    assert len(set(first + starts)) == 8
    assert starts[2] == -3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "this problem's is fixed"),
        ({"tasks": []}, "tasks is empty"),
        ({"tasks": [[1.0]]}, "must be a Task"),
        ({"tasks": [Task([1, 2])]}, "initial_state has 2 values"),
        ({"tasks": [Task(None, {"limit": 1}), Task()]}, "the same parameters"),
        ({"tasks": [Task(None, {"limt": 1})]}, "Did you mean 'limit'"),
        ({"tasks": [Task()], "parameters": [{}, {}]}, "a list of 1"),
        ({"tasks": [Task()], "worker": 1}, "Did you mean 'workers'"),
    ],
)
def test_bad_tasks_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        by_task(walk(), workers=0, **options)


def test_filters_are_frozen_in_a_batch_merged_in_order_and_saved():
    def collect(workers):
        policy = GaussianMLPPolicy(VARIED)
        options = {"loop": "closed", "workers": workers, "update_filters": True}
        with BatchSampler(VARIED, policy, **options) as sampler:
            return policy, [sampler.obtain_samples(itr, 400) for itr in range(3)]

    (policy, batches), (parallel, _) = collect(0), collect(2)
    with BatchSampler(VARIED, GaussianMLPPolicy(VARIED), loop="closed", workers=0) as unfiltered:
        assert_same_paths(batches[0], unfiltered.obtain_samples(0, 400))
        assert not np.array_equal(batches[1].actions[0], unfiltered.obtain_samples(1).actions[0])
    positions = np.concatenate([paths.observations[:, -1] for paths in batches])
    rewards = np.concatenate([paths.rewards for paths in batches])
    parallel.save("policy")
    loaded = load_policy("policy", VARIED)
    np.testing.assert_equal(loaded.parameters, policy.parameters)
    assert loaded.parameters["observation_mean"][-1] == pytest.approx(positions.mean(), 1e-5)
    assert loaded.parameters["observation_scale"][-1] == pytest.approx(positions.std(), 1e-5)
    assert loaded.filter_rewards(rewards).std() == pytest.approx(1)


@pytest.mark.parametrize(
    "build",
    [
        NominalPolicy,
        lambda problem: FixedSequencePolicy(problem, [[1.0]] * 9, [2.0]),
        lambda problem: GaussianMLPPolicy(problem, hidden_sizes=[3, 4, 5], seed=3),
        lambda problem: GaussianLSTMPolicy(problem, hidden_size=5, static_inputs=[2], seed=3),
        lambda problem: HierarchicalPolicy(GaussianLSTMPolicy(problem, seed=3), period=4),
        lambda problem: HierarchicalPolicy(*map(NominalPolicy, [problem] * 2), period=4),
    ],
)
def test_a_saved_policy_acts_the_same(build):
    def sample(policy):
        with BatchSampler(VARIED, policy, loop="closed", workers=0) as sampler:
            return sampler.obtain_samples(0, 90)

    expected = sample(policy := build(VARIED))
    policy.save("policy.npz")
    assert_same_paths(expected, sample(load_policy("policy.npz", VARIED)))


def test_a_policy_that_does_not_fit_is_refused(tmp_path):
    GaussianLSTMPolicy(VARIED).save("policy.npz")
    (tmp_path / "notes.txt").write_text("no policy")
    search(walk(), episodes=10, workers=0, out="run")
    causes = {"policy.npz": "other channels", "notes.txt": "no .npz", "run": "ppo", "no": "No such"}
    for source, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load_policy(source, "crosswalk-easy")


class FinalDistance(ASTReward):
    def give_reward(self, action, info):
        return -info["distance"]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_steps_are_exact_go_on_across_calls_and_equal_a_batchs(workers):
    problem = walk(Counting(limit=5), reward=Recording())
    with StepSampler(problem, GaussianLSTMPolicy(problem), workers=workers) as sampler:
        parts = [sampler.obtain_samples(17)]
        sampler.obtain_episode()
        sampler.obtain_samples(4, training=False)
        parts += [sampler.obtain_samples(count) for count in (1, 82)]
        assert sampler.run_on_workers(lambda worker: worker.simulator.steps) == [100]
    with BatchSampler(problem, GaussianLSTMPolicy(problem), loop="closed", workers=0) as sampler:
        paths = sampler.obtain_samples(0, 100, whole_paths=False)

    def joined(name):
        return np.concatenate([getattr(part, name) for part in parts])

    assert [len(part) for part in parts] == [17, 1, 82]
    np.testing.assert_array_equal(joined("actions"), paths.actions)
    np.testing.assert_array_equal(joined("observations"), paths.observations)
    np.testing.assert_allclose(joined("rewards"), paths.rewards)
    ended, cuts = joined("terminated"), np.isin(np.arange(100), [16, 17, 99])
    np.testing.assert_array_equal(ended, paths.rewards > 500)
    np.testing.assert_array_equal(joined("truncated"), cuts & ~ended)
    positions = joined("observations")[:, -1] + joined("actions")[:, 0]
    np.testing.assert_allclose(joined("next_observations")[:, -1], positions, atol=1e-5)
    outcomes = [path["outcome"] for part in parts for path in part.paths]
    assert outcomes == [path["outcome"] for path in paths][: ended.sum()]
    assert "failed" in outcomes


def test_a_paused_episode_goes_on_with_the_policy_as_it_is_now():
    policy = FixedSequencePolicy(problem := walk(StepWalk()), np.full((30, 1), 1.0))
    with StepSampler(problem, policy, workers=0) as sampler:
        sampler.obtain_samples(4)
        policy.parameters["actions"] *= 2
        batch = sampler.obtain_samples(3)
    assert batch.env_infos["body"]["x"].tolist() == [6, 8, 10]
    assert batch.terminated.tolist() == [False, False, True]


def test_a_reward_that_looks_back_from_the_end_keeps_its_total():
    with StepSampler(walk(StepWalk(), reward=FinalDistance()), workers=0) as sampler:
        episode = sampler.obtain_episode()
    closest = (10 - np.abs(episode.actions.cumsum())).min()
    assert episode.rewards.sum() == pytest.approx(-closest * len(episode))


def test_evaluation_acts_on_the_mean_leaves_the_filters_and_renders():
    policy = GaussianMLPPolicy(problem := walk(Counting()))
    with StepSampler(problem, policy, update_filters=True) as sampler:
        episode = sampler.obtain_episode(training=False, render=True)
        assert policy.parameters["reward_moments"][0] == 0
        sampler.obtain_samples(5)
        assert policy.parameters["reward_moments"][0] == 5
    np.testing.assert_array_equal(episode.actions, episode.agent_infos["mean"])
    assert [frame[0, 0, 0] for frame in episode.frames] == list(range(31))
    assert (episode.terminated[-1], episode.truncated.any()) == (True, False)
    with StepSampler(VARIED, workers=0) as sampler, pytest.raises(InputError, match="render"):
        sampler.obtain_episode(render=True)


@pytest.mark.parametrize(("fault", "kind"), [("raise", "exception"), ("segfault", "crash")])
@pytest.mark.slow
def test_an_error_ends_its_episode_and_sampling_goes_on(fault, kind):
    with StepSampler(walk(Brittle(fault, 1.8))) as sampler:
        batch = sampler.obtain_samples(150)
    errors = [path["error"] for path in batch.paths if path["error"]]
    assert len(batch) == 150
    assert {error.kind for error in errors} == {kind}
    assert all(error.actions.max() > 1.8 >= batch.actions.max() for error in errors)
    starts_anew = batch.observations[1:, 0] == 0
    np.testing.assert_array_equal((batch.terminated | batch.truncated)[:-1], starts_anew)


def test_a_simulator_that_always_errs_stops_the_step_sampler():
    with StepSampler(walk(Brittle("raise", -99)), workers=0) as sampler:
        assert len(sampler.obtain_episode()) == 0
        with pytest.raises(SimulatorError, match="the wheel came off"):
            sampler.obtain_samples(5)


def test_a_held_manoeuvres_reward_includes_the_failure_step():
    problem = walk(StepWalk(), reward=Recording())
    policy = HierarchicalPolicy(FixedSequencePolicy(problem, [[1.0], [0.5], [2.0]]), period=4)
    with HierarchicalSampler(problem, policy, workers=0) as sampler:
        high, low = sampler.obtain_episode()
    assert low.actions[:, 0].tolist() == [1] * 4 + [0.5] * 4 + [2] * 2
    assert high.rewards.tolist() == [4, 2, 4 + 1100]
    assert high.rewards.sum() == low.rewards.sum() == high.paths[0]["return"]
    assert high.terminated.tolist() == [False, False, True]
    assert high.next_observations[:, -1].tolist() == [4, 6, 10]


def test_the_low_level_sees_the_manoeuvre_and_draws_its_own_noise():
    problem = walk(Brittle("raise", 2.2))
    policy = HierarchicalPolicy(GaussianLSTMPolicy(problem), GaussianMLPPolicy(problem), period=4)
    with HierarchicalSampler(problem, policy, workers=0, update_filters=True) as sampler:
        high, low = sampler.obtain_samples(60)
    is_decision = low.agent_infos["is_decision"]
    assert len(high) == 60
    assert any(path["error"] for path in high.paths)
    assert high.rewards.sum() == pytest.approx(low.rewards.sum())
    held = high.actions[is_decision.cumsum() - 1, 0]
    np.testing.assert_allclose(low.observations[:, -1], held, rtol=1e-6)
    assert abs(np.corrcoef(high.actions[:, 0], low.actions[is_decision, 0])[0, 1]) < 0.4
    counts = [level.parameters["reward_moments"][0] for level in (policy.high, policy.low)]
    assert counts == [60, len(low)]


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": "step", "loop": "closed", "filter_rewards": True},
        {"sampler": "multi-task", "tasks": 4},
        {"sampler": "hierarchical", "period": 3},
    ],
    ids=lambda options: options["sampler"],
)
@pytest.mark.slow
@pytest.mark.exhaustive
def test_each_sampler_is_an_option_of_a_learner_and_resumes(options):
    own = {"solver_options": options | {"batch_size": 240, "policy": "mlp", "hidden_size": 8}}
    result = search(VARIED, "ppo", budget=4000, workers=0, out="whole", keep=1, **own)
    assert result.best.verified
    updates = [row for row in result.progress if "paths" in row]  # the range is tried first
    before = result.progress[result.progress.index(updates[0]) - 1]["steps"]
    assert len(updates) > 5
    if options["sampler"] == "multi-task":
        assert {row["paths"] for row in updates} == {8}
    if options["sampler"] == "step":  # under one episode is left over
        assert all(0 <= row["steps"] - before - 240 * n < 30 for n, row in enumerate(updates, 1))
    policy = load_policy("whole", VARIED)
    assert isinstance(policy, HierarchicalPolicy) == (options["sampler"] == "hierarchical")

    stop = interrupt_after(1500)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("ast_sampling.runs.recorder.CHECKPOINT_SECONDS", 0)
        search(VARIED, "ppo", budget=4000, out="cut", keep=1, on_progress=stop, **own)
    assert findings(resume("cut", problem=VARIED, workers=2)) == findings(result)


def example(name, folder):
    return run([sys.executable, ROOT / "examples" / name], folder).stdout


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_multi_task_example_beats_chance_on_unseen_starts(tmp_path):
    chance, trained = np.reshape(re.findall(r"\d\.\d+", example("multi_task.py", tmp_path)), (2, 4))
    assert (trained.astype(float) > np.maximum(chance.astype(float) + 0.2, 0.8)).all()


@pytest.mark.slow
def test_the_step_and_asynchronous_examples(tmp_path):
    *batches, totals = example("step_samplers.py", tmp_path).splitlines()
    assert batches == ["30 steps, 0 ended", "30 steps, 1 ended", "30 steps, 0 ended"]
    assert re.fullmatch(r"5 manoeuvres: (\S+); 50 steps: \1", totals)
    assert "have seen 1500 steps" in example("asynchronous.py", tmp_path)
