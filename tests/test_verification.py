"""A verified failure recurs in a fresh simulator, and a search says when episodes do not repeat."""

from pathlib import Path

import numpy as np
import pytest
from toys import Walk, walk

from ast_sampling import ASTSimulator, open_run, search

TOTAL = [0.0]


class Leaky(ASTSimulator):
    """An episode adds at most 0.1 to an integral that is never reset, so none fails by itself."""

    total = 0.0

    def __init__(self, place, limit=3):
        self.place, self.limit = place, limit

    def simulate(self, actions, s_0):
        start = TOTAL[0] if self.place == "module" else self.total
        x = start + np.cumsum(0.01 * np.abs(np.tanh(actions[:, 0])))
        if self.place == "module":
            TOTAL[0] = x[-1]
        else:
            (self if self.place == "instance" else Leaky).total = x[-1]
        return (int((x >= self.limit).argmax()) if x[-1] >= self.limit else -1), {"x": x}

    def get_reward_info(self):
        return {"distance": self.limit - max(TOTAL[0], self.total)}


@pytest.fixture(autouse=True)
def nothing_has_leaked_yet():
    TOTAL[0] = Leaky.total = 0.0


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("place", ["instance", "class", "module"])
def test_a_failure_that_needs_leaked_state_is_unverified_and_the_leak_is_named(place, workers):
    options = {"episodes": 120, "workers": workers, "fail_if_found": True, "out": "run"}
    search(walk(Leaky(place), 10), "random", **options)
    result = open_run("run")
    assert result.failures
    assert not any(each.verified for each in result.best_failures)
    assert (result.irregularity.cause, result.exit_status) == ("leak", 3)
    assert "State leaks" in str(result)


@pytest.mark.slow
def test_a_leak_that_hides_failures_is_no_pass_and_its_remedy_works():
    problem = walk(Leaky("instance", limit=1000), 10)
    options = {"episodes": 20, "fail_if_found": True}
    assert search(problem, "random", **options).exit_status == 3
    remedied = search(problem, "random", recycle_after=1, **options)
    assert (remedied.irregularity, remedied.exit_status) == (None, 0)


class Noisy(Walk):
    def __init__(self, limit):
        self.limit, self._noise = limit, np.random.default_rng(0)

    def simulate(self, actions, s_0):
        return super().simulate(actions + 0.01 * self._noise.normal(size=actions.shape), s_0)


@pytest.mark.parametrize("workers", [0, 1])
def test_noise_is_said_and_is_no_leak(workers):
    result = search(walk(Noisy(1000)), "random", episodes=40, workers=workers, fail_if_found=True)
    assert (result.irregularity.cause, result.exit_status, result.episodes) == ("noise", 0, 40)
    assert "does not repeat" in str(result)


def test_a_steady_simulator_is_not_accused():
    assert search(walk(), episodes=40).irregularity is None


class LosesItsServer(Walk):
    def simulate(self, actions, s_0):
        with Path("calls").open("a") as file:
            file.write(".")
            if file.tell() == 30:
                raise ConnectionError("lost the server")
        return super().simulate(actions, s_0)


def test_a_replay_that_errs_says_so():
    result = search(walk(LosesItsServer(0.5), 1), "random", episodes=30, workers=0)
    assert not result.best.verified
    assert "Its replay ended in an error: ConnectionError: lost the server" in str(result)
    assert "noisy" not in str(result)


class Wearing(ASTSimulator):
    """It shows nothing but its verdict, and a fresh one cannot fail."""

    def simulate(self, actions, s_0):
        TOTAL[0] += 1
        return (0 if actions[0, 0] > 20 / TOTAL[0] + 0.5 else -1), None


def test_with_no_workers_a_leak_that_only_failures_show_verifies_none():
    result = search(walk(Wearing()), "random", episodes=200, workers=0)
    assert result.failures
    assert not any(each.verified for each in result.best_failures)
    assert "does not repeat" in str(result)
