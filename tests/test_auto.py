"""The default solver reaches optima that are known exactly."""

import numpy as np
import pytest
from exact_problems import BLIND, EXACT
from helpers import findings, interrupt_after, slow_but_for
from toys import FaultyWalk, Walk, misbehave, walk

from ast_sampling import Gaussian, Interrupted, check, resume, search
from ast_sampling.engine.driver.evaluator import Evaluator
from ast_sampling.runs import recorder


@pytest.mark.parametrize("name", slow_but_for(EXACT, "walk", "corner", "blind-scales", "skewed"))
def test_it_comes_close_to_the_optimum_and_never_beats_it(name):
    exact = EXACT[name]()
    episodes = 6000 if name in ("hidden-decoy", "dropouts", "blind-resonance") else 2500
    best = search(exact.problem, episodes=episodes, workers=0).best
    assert best.verified
    assert 1 - 1e-9 <= best.surprise / exact.optimum < (1.3 if name in BLIND else 1.1)


@pytest.mark.parametrize("name", ["easy", "medium", "hard"])
@pytest.mark.slow
def test_200_episodes_find_a_collision(name):
    options = {"episodes": 200, "workers": 0, "stop_at_first_failure": True}
    assert search(f"crosswalk-{name}", **options).best.verified


@pytest.mark.parametrize(
    ("name", "best_known", "bound"),
    [
        pytest.param("easy", 67.2, 150, marks=pytest.mark.slow),
        pytest.param("medium", 46.1, 56, marks=pytest.mark.slow),
        pytest.param("hard", 87.4, 115, marks=pytest.mark.slow),
    ],
)
@pytest.mark.exhaustive
def test_50k_steps_come_close_to_the_best_known_collision(name, best_known, bound):
    """The next best solver's medians are 247, 71 and 148; see docs/benchmarks.md."""
    results = [search(f"crosswalk-{name}", budget="50k", seed=seed, workers=0) for seed in range(5)]
    assert 0.95 * best_known < np.median([each.best.surprise for each in results]) < bound


@pytest.mark.slow
@pytest.mark.exhaustive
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


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that a solver asks for."""
    sizes, run = [], Evaluator.__call__

    def counted(self, normals):
        sizes.append(len(normals))
        return run(self, normals)

    monkeypatch.setattr(Evaluator, "__call__", counted)
    return sizes


@pytest.mark.slow
@pytest.mark.parametrize("limit", [10, 1e9], ids=["solved", "never fails"])
def test_lanes_make_fewer_batches_once_gains_are_rare(limit, batches):
    def count(**options):
        batches.clear()
        problem = walk(Walk(limit), disturbance=Gaussian(1.0, low=-5, high=5))
        result = search(problem, episodes=4000, workers=0, solver_options=options)
        assert result.best is None if limit > 10 else result.best.surprise < 1.01 * 5 / 3
        return len(batches)

    assert count() < count(max_lanes=1) / 2


@pytest.mark.slow
@pytest.mark.parametrize("checkpoint_seconds", [0, 1e9], ids=["checkpoint", "journal"])
@pytest.mark.exhaustive
def test_a_search_cut_off_with_many_lanes_resumes_to_the_same_end(checkpoint_seconds, monkeypatch):
    problem = walk(FaultyWalk(["raise"], 0.002, limit=6), 10)
    expected = search(problem, episodes=3000, workers=0)

    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", checkpoint_seconds)
    stop = interrupt_after(0.6 * expected.steps)
    with pytest.raises(Interrupted):
        search(problem, episodes=3000, workers=0, out="run", on_progress=stop)
    assert findings(resume("run", problem=problem, workers=2)) == findings(expected)
