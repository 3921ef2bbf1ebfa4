"""Simulators that own their randomness."""

import numpy as np
import pytest
from helpers import findings
from scipy import stats
from test_solvers import interrupt_after
from toys import StepWalk, walk

from ast_sampling import InputError, Interrupted, Seeds, SimulatorError, check, resume, search
from ast_sampling.runs import recorder


def draw(seed):
    return np.random.default_rng(int(seed)).standard_normal()


class SeededWalk(StepWalk):
    def closed_loop_step(self, action):
        self._step = draw(action[0])
        return super().closed_loop_step([self._step])

    def get_reward_info(self):
        log_probability = -(self._step**2) / 2 - np.log(2 * np.pi) / 2
        return {"distance": self.limit - abs(self._x), "log_probability": log_probability}


def seeded(limit):
    return walk(SeededWalk(limit), 10, disturbance=Seeds())


@pytest.mark.parametrize("solver", ["random", "mcts", "go-explore", "auto"])
@pytest.mark.slow
def test_the_log_likelihood_is_the_simulators_and_a_search_resumes(solver, monkeypatch):
    result = search(seeded(5), solver, budget=3000, workers=0)
    best, steps = result.best, [draw(seed) for (seed,) in result.best.actions]
    assert (best.verified, best.surprise, result.nominal_fails) == (True, None, False)
    assert abs(sum(steps)) >= 5
    assert best.return_ == best.log_likelihood == pytest.approx(stats.norm.logpdf(steps).sum())

    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(Interrupted):
        search(
            seeded(5), solver, budget=3000, workers=0, out="run", on_progress=interrupt_after(1500)
        )
    assert findings(resume("run", problem=seeded(5))) == findings(result)


@pytest.mark.parametrize("solver", ["mcts", "auto"])
def test_a_failure_too_rare_for_random_is_found(solver):
    assert search(seeded(14), "random", budget=8000, workers=0).best is None
    assert search(seeded(14), solver, budget=8000, workers=0).best.verified


@pytest.mark.parametrize("solver", ["cem", "cma-es", "ga", "ppo", "trpo", "backward"])
def test_a_solver_that_cannot_says_so_before_it_starts(solver, tmp_path):
    with pytest.raises(InputError, match=f"{solver} cannot search seeds"):
        search(seeded(5), solver, out="run")
    assert not (tmp_path / "run").exists()


def test_what_seeds_need_and_rule_out():
    assert check(seeded(5), workers=0)
    with pytest.raises(SimulatorError, match="must hold 'log_probability'"):
        search(walk(disturbance=Seeds()), workers=0)
    with pytest.raises(InputError, match="seeds have no surprise"):
        seeded(5).replace(reward="surprise")
    with pytest.raises(InputError, match="whole disturbance"):
        walk(disturbance={"a": Seeds()})
