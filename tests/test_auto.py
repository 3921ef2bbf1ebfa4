"""The default solver reaches optima that are known exactly."""

import numpy as np
import pytest
from exact_problems import BLIND, EXACT
from toys import Walk, misbehave, walk

from ast_sampling import Gaussian, check, search


@pytest.mark.parametrize("name", EXACT)
def test_it_comes_close_to_the_optimum_and_never_beats_it(name):
    exact = EXACT[name]()
    episodes = 6000 if name in ("hidden-decoy", "dropouts", "blind-resonance") else 2500
    best = search(exact.problem, episodes=episodes, workers=0).best
    assert best.verified
    assert 1 - 1e-9 <= best.surprise / exact.optimum < (1.3 if name in BLIND else 1.1)


@pytest.mark.parametrize("name", ["easy", "medium", "hard"])
def test_200_episodes_find_a_collision(name):
    assert search(f"crosswalk-{name}", episodes=200, workers=0).best.verified


def test_it_is_far_ahead_of_the_toolbox_under_the_toolboxs_reward():
    results = [
        search("crosswalk-easy", budget="50k", reward="mahalanobis", seed=seed, workers=0)
        for seed in range(3)
    ]
    assert np.median([result.best.return_ for result in results]) > -120


class Fragile(Walk):
    def simulate(self, actions, s_0):
        misbehave("raise" if np.abs(actions).max() > 1.5 else None)
        return super().simulate(actions, s_0)


def test_it_backs_off_from_a_simulator_that_breaks_under_large_disturbances():
    assert search(walk(Fragile()), episodes=500, workers=0).best.surprise < 1.1 * 5 / 3


class Offset(Walk):
    def get_reward_info(self):
        return {"distance": self._distance + self.offset}


@pytest.mark.parametrize("offset", [2, -50])
def test_the_distance_need_not_be_0_where_failing_begins(offset):
    simulator = Offset()
    simulator.offset = offset
    problem = walk(simulator, disturbance=Gaussian([1.0, 1.0], autocorrelation=0.5))
    variance = (0.5 ** np.abs(np.subtract.outer(range(30), range(30)))).sum()
    assert search(problem, episodes=300, workers=0).best.surprise < 1.02 * 50 / variance
    assert check(problem, workers=0)
