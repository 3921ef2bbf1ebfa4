"""Simulators that raise, crash, hang, lie and leak, in real processes."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_paths, findings, is_running, slow_but_for
from toys import FaultyWalk, StepWalk, Walk, misbehave, walk

from ast_sampling import (
    ASTReward,
    BatchSampler,
    SimulatorError,
    episode_folder,
    open_run,
    replay,
    resume,
    search,
    worker_index,
)
from ast_simulators import Walk1D

KINDS = {
    "segfault": "crash",
    "exit": "crash",
    "hang": "timeout",
    "spin": "timeout",
    "raise": "exception",
    "sys.exit": "exception",
    "nan": "invalid",
    "nan trace": "invalid",
    "index": "invalid",
}


def sample(problem, steps, **options):
    with BatchSampler(problem, **options) as sampler:
        return sampler.obtain_samples(0, steps)


@pytest.mark.slow
def test_every_kind_of_fault_is_charged_to_its_episode_alone():
    simulator = FaultyWalk(list(KINDS), share=0.012)
    faulty = sample(walk(simulator), 6000, workers=2, timeout=1)
    sound = sample(walk(), 9000, workers=0)[: len(faulty)]
    faults = [simulator.fault_for(path["actions"][0, 0]) for path in sound]
    assert set(faults) == {None, *KINDS}
    assert [path["error"] and path["error"].kind for path in faulty] == [
        KINDS.get(each) for each in faults
    ]
    spared = ~faulty.episodes.errored
    assert_same_paths(faulty[spared], sound[spared])
    for index, error in faulty.errors.items():
        np.testing.assert_array_equal(
            error.actions[: sound.lengths[index]], sound[index]["actions"]
        )
        assert ("in misbehave" in error.traceback) == (
            faults[index] not in ("exit", "nan", "nan trace", "index")
        )


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_faulty_search_is_the_same_for_one_worker_and_two():
    problem = walk(FaultyWalk(["segfault", "hang", "raise", "nan"], share=0.01))
    one, two = (
        search(problem, "random", episodes=300, workers=workers, timeout=1, out=str(workers))
        for workers in (1, 2)
    )
    assert findings(one) == findings(two)
    assert (one.episodes, one.best.verified) == (300, True)
    assert one.errors == len(one.saved_errors) > 5
    assert str(one).startswith(f"ERRORS: {one.errors} of 300")
    assert replay("2", problem=problem, errors=True).outcomes == ["error"] * one.errors


def test_an_error_costs_a_horizon():
    problem = walk(FaultyWalk(["raise"], share=0.3, limit=0))  # every other episode costs 1
    result = search(problem, "random", episodes=100, workers=0)
    assert result.steps == 30 * result.errors + (100 - result.errors)


class FaultyBatch(Walk1D):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def simulate_batch(self, actions, s_0):
        indices, signals = super().simulate_batch(actions, s_0)
        if (culprits := actions[:, 0, 0] > 2).any():
            misbehave(self.fault)
            signals["position"][culprits, 0] = np.nan
        return indices, signals


class FaultyReward(ASTReward):
    def __init__(self, fault):
        self.fault = fault

    def give_reward(self, action, info):
        if info["step"] == 0 and action[0] > 2:
            misbehave(self.fault)
            return np.nan
        return 0.0


class FaultySteps(StepWalk):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def closed_loop_step(self, action):
        if self._x == 0 and action[0] > 2:
            misbehave(self.fault)
            self._x = np.nan
        return super().closed_loop_step(action)


@pytest.mark.parametrize("fault", ["segfault", "raise", "nan"])
@pytest.mark.parametrize("where", slow_but_for(["batch", "reward", "closed loop"], "batch"))
@pytest.mark.exhaustive
@pytest.mark.slow
def test_the_culprit_is_found_among_episodes_that_run_together(where, fault):
    problem, options = {
        "batch": (walk(FaultyBatch(fault)), {}),
        "reward": (walk(Walk1D(), reward=FaultyReward(fault)), {}),
        "closed loop": (walk(FaultySteps(fault)), {"loop": "closed", "n_envs": 8}),
    }[where]
    faulty = sample(problem, 4000, **options)
    firsts = [path["actions"][0, 0] for path in sample(walk(), 6000, workers=0)[: len(faulty)]]
    expected = {index: first for index, first in enumerate(firsts) if first > 2}
    assert expected
    assert {index: error.actions[0, 0] for index, error in faulty.errors.items()} == expected


class RaisesOnCollision(Walk):
    def simulate(self, actions, s_0):
        index, trace = super().simulate(actions, s_0)
        misbehave("raise" if index >= 0 else None)
        return index, trace


def test_a_simulator_that_raises_on_every_collision_does_not_pass_the_gate():
    settings = {"budget": 3000, "workers": 0, "fail_if_found": True}
    result = search(walk(RaisesOnCollision()), "random", **settings)
    assert (result.failures, result.exit_status) == (0, 3)
    assert (
        search(
            walk(RaisesOnCollision()), "random", max_errors=result.errors, **settings
        ).exit_status
        == 0
    )


class NeedsALicence(Walk):
    def simulate(self, actions, s_0):
        misbehave(None if Path("licence").exists() else "raise")
        return super().simulate(actions, s_0)


@pytest.mark.slow
def test_when_nearly_everything_errs_it_stops_early_and_can_go_on_once_mended():
    with pytest.raises(SimulatorError, match=r"(?s)20 of 20 episodes.*toys.py.*the wheel came off"):
        search(walk(NeedsALicence()), "random", budget=30_000, workers=0, out="run")
    assert open_run("run").errors == 20
    Path("licence").touch()
    result = resume("run", problem=walk(NeedsALicence()))
    assert (result.errors, result.best.verified) == (20, True)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "the wheel came off"),
        ("segfault", "Segmentation fault"),
        ("hang", "start-up time-out"),
    ],
)
@pytest.mark.slow
def test_a_simulator_that_cannot_be_built_leaves_no_run(fault, message):
    with pytest.raises(SimulatorError, match=rf"(?s){message}.*in misbehave"):
        search(walk(lambda: misbehave(fault)), "random", startup_timeout=4, out="run")
    assert not Path("run").exists()


class Identifying(Walk):
    def simulate(self, actions, s_0):
        return -1, {"who": [[worker_index(), os.getpid()]] * len(actions)}

    def get_reward_info(self):
        return {}


@pytest.mark.slow
def test_workers_are_recycled_and_keep_their_index():
    who = sample(walk(Identifying(), 1), 30, workers=2, recycle_after=4).env_infos["who"]
    assert set(who[:, 0]) == {0, 1}
    assert np.unique(who[:, 1], return_counts=True)[1].max() == 4


class Parent(FaultyWalk):
    """Starts one ordinary child, and one that leaves the process group."""

    def __init__(self):
        super().__init__(["segfault", "raise"], share=0.05)
        for detached in (False, True):
            child = subprocess.Popen(["sleep", "600"], start_new_session=detached)
            Path(f"{child.pid}.pid").touch()
        earlier = [int(file.stem) for file in Path().glob("*.pid")]
        assert sum(map(is_running, earlier)) == 2, "a replaced worker's children live on"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a keeper adopt orphans")
def test_a_workers_children_end_with_it():
    result = search(walk(Parent), "random", episodes=40)
    children = [int(file.stem) for file in Path().glob("*.pid")]
    assert len(children) >= 2 * result.errors > 0
    assert not any(map(is_running, children))


class Logging(FaultyWalk):
    def simulate(self, actions, s_0):
        time.sleep(0.001)
        np.save(episode_folder() / "actions.npy", actions)
        return super().simulate(actions, s_0)


@pytest.mark.slow
def test_episode_folders_are_kept_for_the_best_failures_and_for_errors():
    result = search(walk(Logging(["segfault"])), "random", episodes=200, workers=2, out="run")
    kept = {each.episode: each for each in result.best_failures} | result.saved_errors
    assert result.errors
    assert {int(folder.name) for folder in Path("run/episode-logs").iterdir()} == set(kept)
    for index, episode in kept.items():
        logged = np.load(f"run/episode-logs/{index}/actions.npy")
        np.testing.assert_array_equal(logged[: len(episode.actions)], episode.actions)


class HiddenNaN(StepWalk):
    def closed_loop_step(self, action):
        return [np.nan] if action[0] > 2 else super().closed_loop_step(action)


class LongTrace(Walk):
    """Its trace starts with the initial state."""

    def simulate_batch(self, actions, s_0):
        steps = np.where(actions[..., 0] > 2, np.nan, actions[..., 0])
        return np.full(len(actions), -1), {"x": np.hstack([s_0, steps])}


@pytest.mark.parametrize(("simulator", "horizon"), [(HiddenNaN(), 1), (LongTrace(), 2)])
def test_nan_is_an_error_wherever_it_shows(simulator, horizon):
    paths = sample(walk(simulator, horizon), 300, workers=0)
    assert paths.errors
    assert all(error.actions.max() > 2 for error in paths.errors.values())
    assert not any(path["actions"].max() > 2 for path in paths if not path["error"])


class BreaksAfterAFailure(Walk):
    def simulate(self, actions, s_0):
        misbehave("raise" if Path("failed").exists() else None)
        index, trace = super().simulate(actions, s_0)
        if index >= 0:
            Path("failed").touch()
        return index, trace


def test_stopping_for_errors_does_not_hide_a_failure():
    with pytest.raises(SimulatorError) as stopped:
        search(walk(BreaksAfterAFailure()), "random", workers=0, fail_if_found=True)
    assert (stopped.value.result.failures, stopped.value.result.exit_status) == (1, 1)
