import os

import numpy as np
import pytest
from helpers import findings, slow_but_for
from toys import BlindWalk, Walk, walk

from ast_sampling import Episodes, InputError, open_run, replay, search
from ast_simulators import Walk1D


class Counting(Walk):
    """Writes down the cost of every episode that it really runs."""

    def simulate(self, actions, s_0):
        index, trace = super().simulate(actions, s_0)
        with open("costs", "a") as file:  # noqa: PTH123
            file.write(f"{index + 1 or len(actions)} {int(actions.any())} {int(index >= 0)}\n")
        return index, trace


@pytest.mark.parametrize("budget", slow_but_for([90, 119, 1000, 7777], 90, 119, 1000))
def test_steps_are_those_really_run_and_never_pass_the_budget(budget):
    result = search(walk(Counting(4)), "random", budget=budget, workers=2)
    costs, disturbed, _ = np.loadtxt("costs", int).T
    assert (result.steps, result.episodes) == (costs.sum(), len(costs))
    assert budget - 30 * (2 + len(result.best_failures)) < result.steps <= budget
    # The first is undisturbed. It runs again to see that it repeats, if the budget has room:
    # at the end, and from 50 episodes also at the start.
    assert (disturbed[0], (disturbed == 0).sum()) == (0, 1 + (budget >= 300) + (budget >= 1500))


def test_counts_leave_out_the_replays_that_verify():
    result = search(walk(Counting(8)), "random", episodes=200, workers=0)
    costs, _, failed = np.loadtxt("costs", int).T
    assert result.episodes == len(costs) == 200
    assert result.failures == failed.sum() - len(result.best_failures) - 2  # and two checks
    assert result.first_failure_step == costs[: failed.argmax() + 1].sum()


def test_the_best_failure_is_what_it_says():
    best = search(walk(), "random", budget=20_000, workers=0).best
    position = best.actions[:, 0].cumsum()
    assert best.verified
    assert np.flatnonzero(np.abs(position) >= 10).tolist() == [best.failure_index]
    assert best.surprise == pytest.approx((best.actions**2).sum() / 2) == -best.return_
    assert best.log_likelihood == pytest.approx(
        -best.surprise - len(position) * np.log(2 * np.pi) / 2
    )
    np.testing.assert_array_equal(best.trace["trace"], position)


def test_ranking_is_failures_by_return_then_survivors_by_distance_then_errors():
    rows = [(0, -1, np.nan, np.nan), (9, -1, 2, -1), (9, -1, 1, -5), (3, 2, 0, -1e9), (3, 2, 0, -7)]
    lengths, failure_indices, distances, returns = np.array(rows).T
    zeros = np.zeros(5)
    episodes = Episodes(
        np.arange(5), lengths, failure_indices, distances, zeros, zeros, returns, zeros
    )
    assert episodes.ranking().tolist() == [4, 3, 2, 1, 0]


def test_a_run_folder_holds_it_all_and_is_never_overwritten(tmp_path):
    result = search("walk1d", "cem", budget=20_000, seed=3, workers=0, out="run")
    with pytest.raises(InputError, match="already holds a run"):
        search("walk1d", budget=1000, workers=0, out="run")
    stored = open_run(tmp_path / "run")
    assert findings(stored) == findings(result)
    assert (stored.settings["seed"], stored.versions["numpy"]) == (3, np.__version__)
    assert [row["iteration"] for row in stored.progress] == list(range(len(stored.progress)))
    assert stored.progress[-1]["best_surprise"] == stored.best.surprise
    assert len(stored.best.trace["position"]) == stored.best.failure_index + 1


@pytest.mark.slow
def test_a_long_run_keeps_a_bounded_and_even_progress_table():
    options = {"population": 1}
    rows = search(walk(horizon=1), "cem", episodes=2500, workers=0, solver_options=options).progress
    assert [row["iteration"] for row in rows[:-1]] == list(range(0, rows[-1]["iteration"], 4))


def test_the_summary_never_shows_a_probability_and_says_how_close_it_came():
    found = str(search(walk(), "random", budget=3000, workers=0))
    assert "no probability" in found
    assert "%" not in found
    nothing = search(walk(Walk(100)), "random", budget=3000, workers=0)
    assert nothing.best is None
    assert f"within a distance of {nothing.closest_distance:.4g}" in str(nothing)
    assert 80 < nothing.closest_distance < 100


def count_a_call():
    """In a file, so that a fresh simulator does not start again."""
    with open("calls", "a") as file:  # noqa: PTH123
        file.write(".")
        return file.tell()


class Noisy(BlindWalk):
    """Fails in one call out of three, whatever the actions."""

    def simulate(self, actions, s_0):
        return (0 if count_a_call() % 3 == 0 else -1), None


class FailsOnce(BlindWalk):
    def simulate(self, actions, s_0):
        return (0 if count_a_call() == 3 else -1), None


def test_a_failure_that_does_not_recur_is_unverified_and_still_closes_the_gate():
    result = search(
        walk(FailsOnce()), "random", episodes=20, workers=0, fail_if_found=True, out="run"
    )
    assert (result.best.verified, result.exit_status) == (False, 1)
    assert "UNVERIFIED" in str(result)
    assert replay("run", problem=walk(FailsOnce())).outcomes == ["survived"]


def test_failures_that_recurred_come_first_and_repeats_count_recurrences():
    once = search(walk(Noisy()), "random", episodes=99, keep=6, workers=0).best_failures
    assert [failure.recurrences for failure in once] == [1] * 2 + [0] * 4
    assert not any(failure.verified for failure in once)  # they recur a third of the time
    repeated = search(walk(Noisy()), "random", episodes=99, keep=2, repeats=9, workers=0)
    assert [(each.recurrences, each.replays) for each in repeated.best_failures] == [(3, 9)] * 2
    assert "3 of 9 replays" in str(repeated)


def test_stopping_at_the_first_failure_does_not_depend_on_the_workers():
    results = [
        search(walk(Walk(15)), "random", budget="1m", stop_at_first_failure=True, workers=workers)
        for workers in (0, 2)
    ]
    assert findings(results[0]) == findings(results[1])
    assert (results[0].status, results[0].best.verified) == ("first failure", True)
    assert results[0].steps <= 1.125 * results[0].first_failure_step + 5 * 30


def test_a_python_search_saves_nothing_unless_asked():
    assert search(walk(), "random", budget=300, workers=0).folder is None
    assert not os.listdir()  # noqa: PTH208


class Late(Walk):
    def simulate(self, actions, s_0):
        index, trace = super().simulate(actions, s_0)
        return (min(index + 1, len(actions) - 1) if index >= 0 else -1), trace


def test_replay_pads_so_that_a_later_crash_is_not_mended():
    search(walk(), "random", budget=3000, workers=0, out="run")
    report = replay("run", problem=walk(Late()))
    assert (set(report.outcomes), report.exit_status) == ({"failed"}, 1)


def test_a_walk_with_no_initial_state_starts_at_the_origin():
    actions = np.array([[[2.0], [1.0], [-5.0]]])
    indices, trace = Walk1D(2.5).simulate_batch(actions, np.empty((1, 0)))
    assert (indices.tolist(), trace["position"].tolist()) == ([1], [[2, 3, -2]])
