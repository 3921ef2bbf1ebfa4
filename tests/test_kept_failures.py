"""Which failures a run keeps, and how they group without a simulator."""

import numpy as np
import pytest
from helpers import findings
from hypothesis import given
from hypothesis import strategies as st
from test_explain import Formula, four_modes
from toys import Walk, walk

from ast_sampling import Categorical, Gaussian, Problem, search
from ast_sampling.analysis.modes import group, signature
from ast_sampling.engine.selection import choose
from ast_sampling.results.explanation import group_failures


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1), st.integers(1, 12))
def test_choosing_piece_by_piece_is_choosing_at_once(failures, keep):
    kinds, pieces = np.array(failures).T

    def chosen(rows):
        return np.sort(rows[choose(kinds[rows], keep)])

    kept = np.arange(0)
    for piece in range(4):
        kept = chosen(np.union1d(kept, chosen(np.flatnonzero(pieces == piece))))
    assert kept.tolist() == chosen(np.arange(len(kinds))).tolist()
    assert (kept[0], len(kept)) == (0, min(keep, len(kinds)))


def test_a_rare_kind_is_kept_beside_many_better_failures():
    def margin(actions, _):
        return np.minimum(1 - actions[..., 0], 3 + actions[..., 1])

    result = search(Problem(Formula(margin), Gaussian([1, 1]), 1), "random", budget=9000, workers=0)
    actions = np.array([each.actions[0] for each in result.best_failures])
    assert len(actions) == 20
    assert result.best.surprise == result.progress[-1]["best_surprise"] < 0.51
    assert (actions[:5, 0] >= 1).all()
    assert ((actions[:, 0] < 1) & (actions[:, 1] <= -3)).any()


def test_four_places_hold_four_modes():
    kept = search(four_modes(3), "random", budget=5000, keep=4, workers=0).best_failures
    assert len({tuple(np.sign(each.actions[0])) for each in kept}) == 4


def test_twins_are_kept_once_however_the_batch_is_cut():
    problem = walk(Walk(3), 4, disturbance=Categorical([-1, 0, 1]))
    here, apart = (search(problem, "random", budget=8000, workers=count) for count in (0, 2))
    assert findings(here) == findings(apart)
    # Up or down: three moves in a row, or a pause before one of them.
    assert len({each.actions.tobytes() for each in here.best_failures}) == 8
    assert len(here.best_failures) == 8


def test_a_walk_groups_into_up_and_down():
    result = search(walk(), "random", budget=20_000, workers=0)
    modes = group_failures(result.best_failures, result.problem)
    signs = [{np.sign(each.actions.sum()) for each in mode} for mode in modes]
    assert signs in ([{1}, {-1}], [{-1}, {1}])
    assert modes[0][0] is result.best


def pulse(start, stop, column=0, height=1.0):
    steps = np.zeros((40, 3))
    steps[start:stop, column] = height
    return steps


@pytest.mark.parametrize(
    ("one", "other", "modes"),
    [
        (pulse(0, 5), pulse(20, 38, height=0.3), 1),
        (pulse(0, 5), pulse(0, 5, height=-1), 2),
        (pulse(0, 5), pulse(0, 5, column=1), 2),
        (pulse(0, 5) - pulse(5, 10), pulse(5, 10) - pulse(0, 5), 2),
        (pulse(0, 0), pulse(0, 0), 1),
        (pulse(0, 0), pulse(0, 5), 2),
    ],
)
def test_channel_direction_and_order_tell_modes_apart_and_timing_does_not(one, other, modes):
    signatures = [signature(np.zeros(0), steps) for steps in (one, other)]
    assert len(group(signatures)) == modes
    assert group(signatures, labels=["gap", "speed"]) == [[0], [1]]


def test_a_thousand_near_copies_read_as_one():
    noise = np.random.default_rng(0).normal(0, 0.2, (1000, 40, 3))
    signatures = [
        signature(np.zeros(0), pulse(i % 30, i % 30 + 9, 1, 2) + noise[i]) for i in range(1000)
    ]
    assert group(signatures) == [list(range(1000))]
