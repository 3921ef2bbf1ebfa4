"""Very large episodes run in parts. benchmarks/large_episodes.py measures their memory."""

import tracemalloc

import numpy as np
import pytest
from helpers import findings
from toys import Walk, walk

from ast_sampling import Gaussian, search
from ast_sampling.core.space import Space


@pytest.mark.parametrize("solver", ["cem", "mcts"])
def test_a_batch_in_parts_finds_what_it_would_whole(solver, monkeypatch):
    problem = walk(disturbance=Gaussian(np.ones(7)))
    whole = search(problem, solver, episodes=190, workers=0)
    sizes, from_normal = [], Space.from_normal
    monkeypatch.setattr(
        Space, "from_normal", lambda *it: sizes.append(len(it[1])) or from_normal(*it)
    )
    monkeypatch.setattr("ast_sampling.engine.driver.evaluator._VALUES_AT_ONCE", 3 * 30 * 7)
    assert findings(search(problem, solver, episodes=190, workers=0)) == findings(whole)
    assert max(sizes) == 3


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_million_values_an_episode_fit_in_what_is_documented():
    # A walk of n steps reaches 4 √n most likely by 4 / √n at each, with a surprise of 8.
    problem = walk(Walk(400.0), 10_000, disturbance=Gaussian(np.ones(100)))
    tracemalloc.start()
    try:
        result = search(problem, episodes=200, workers=0, out="run")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.best.surprise == pytest.approx(8, rel=0.02)
    assert peak < 2e9
