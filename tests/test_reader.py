"""Every route reads a simulator alike, with and without requirements and a validity rule."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ast_sampling import ASTSimulator, BatchSampler, FixedSequencePolicy, Gaussian, Problem, Signals

HORIZON = 6
WHOLE_ROUTES = ["batch", "paths", "episode"]
RULES = {"bare": {}, "validity": {"validity": lambda *_: True}}


class Scripted(ASTSimulator):
    """Returns the same on every route, whatever its actions."""

    def __init__(self, index=-1, trace=(), info=()):
        self.index, self.trace, self.info = index, dict(trace), dict(info)
        self._step = None

    def describe_signals(self):
        return Signals(units=dict.fromkeys(self.trace, ""))

    def simulate_batch(self, actions, s_0):
        arrays = {name: [each] * len(actions) for name, each in (self.trace | self.info).items()}
        return [self.index] * len(actions), arrays

    def batch_simulate_paths(self, paths, reward_function):
        for path in paths:
            path.update(failure_index=self.index, trace=self.trace, info=self.info)

    def simulate(self, actions, s_0):
        self._step = None
        return self.index, self.trace

    def reset(self, s_0):
        self._step = -1

    def closed_loop_step(self, action):
        self._step += 1

    def is_goal(self):
        return self._step == self.index

    def is_terminal(self):
        return self._step + 1 == self.info.get("steps_run")

    def get_reward_info(self):
        if self._step is None:
            return self.info
        return {name: each[self._step] for name, each in self.trace.items()}


def path_of(simulator, route, **rules):
    problem = Problem(simulator, Gaussian(1.0), HORIZON, **rules)
    policy = FixedSequencePolicy(problem, [[0.0]])
    with BatchSampler(problem, policy, route=route, workers=0) as sampler:
        return sampler._collect(sampler._draw(1, 0))[0]


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@pytest.mark.parametrize("route", WHOLE_ROUTES)
@pytest.mark.parametrize(
    ("returned", "complaint"),
    [
        ({"index": True}, "the failure index is True, not a whole number from -1 to 5"),
        ({"index": False}, "the failure index is False, not"),
        ({"index": 1.5}, "the failure index is 1.5, not"),
        ({"index": "2"}, "the failure index is '2', not"),
        ({"index": HORIZON}, "the failure index is 6, not"),
        ({"info": {"steps_run": 0}}, "steps_run is 0, not a whole number from 1 to 6"),
        ({"info": {"distance": True}}, "the distance must be a number"),
        ({"info": {"distance": np.nan}}, "the distance is NaN"),
        ({"trace": {"distance": [True] * HORIZON}}, "the distance must be a number"),
        ({"info": {"ruled_out": "False"}}, "ruled_out must be True or False, not 'False'"),
        ({"trace": {"x": [0, 0, np.nan, 0, 0, 0]}}, "the trace holds NaN in 'x'"),
    ],
    ids=str,
)
def test_what_cannot_be_true_is_the_same_error(route, rules, returned, complaint):
    assert complaint in path_of(Scripted(**returned), route, **rules)["error"].message


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@pytest.mark.parametrize("answer", [None, "False", (False, "why"), 0.3, -1, len], ids=repr)
def test_is_goal_must_give_a_flag(rules, answer):
    class Odd(Scripted):
        def is_goal(self):
            return answer

    assert "is_goal must be True or False" in path_of(Odd(), "stepwise", **rules)["error"].message


@pytest.mark.parametrize("answer", [np.True_, 1, 2, 1.0, np.array([True])], ids=repr)
def test_a_count_of_collisions_is_a_flag(answer):
    class Counting(Scripted):
        def is_goal(self):
            return answer * (self._step == 3)

    assert path_of(Counting(), "stepwise")["failure_index"] == 3


def check_against_a_plain_loop(data, limit):
    """`limit` is that of the requirement on x, or None for none."""
    values = st.integers(0, 9).map(float)
    x = data.draw(st.lists(values, min_size=HORIZON, max_size=HORIZON))
    gaps = data.draw(st.lists(st.tuples(values, values), min_size=HORIZON, max_size=HORIZON))
    is_out = data.draw(st.lists(st.booleans(), min_size=HORIZON, max_size=HORIZON))
    steps_run = data.draw(st.integers(1, HORIZON))
    index = data.draw(st.sampled_from([-1, steps_run - 1]))
    has_validity = data.draw(st.booleans())

    distance, failed = np.inf, False
    for step in range(steps_run):
        failed = step == index or (limit is not None and x[step] > limit)
        margins = [] if limit is None else [limit - x[step], 0 if failed else np.inf]
        distance = min(distance, *gaps[step], *margins)
        if failed:
            break
    if is_out[step] or (has_validity and sum(x[: step + 1]) > 20):
        failed, distance = False, np.inf
    x[step + 1 :] = [np.nan] * (HORIZON - step - 1)  # whatever follows the end is not looked at

    rules = {} if limit is None else {"requirements": f"always(x <= {limit})"}
    if has_validity:
        rules["validity"] = lambda s_0, actions, trace: bool(trace["x"].sum() <= 20)
    trace = {"x": x, "distance": gaps, "ruled_out": is_out}
    for route in [*WHOLE_ROUTES, "stepwise"]:
        path = path_of(Scripted(index, trace, {"steps_run": steps_run}), route, **rules)
        found = path["failure_index"], len(path["actions"]), path["distance"]
        assert found == (step if failed else -1, step + 1, distance), route


@given(st.data())
def test_every_route_gives_the_outcome_of_a_plain_loop(data):
    check_against_a_plain_loop(data, None)


def test_a_batchs_padding_after_the_end_is_not_read():
    path = path_of(Scripted(1, {"ruled_out": [0, 0, -1, -1, -1, -1]}), "batch")
    assert path["outcome"] == "failed"


@pytest.mark.parametrize("nearest", [0, HORIZON])
def test_distances_that_number_one_more_than_the_steps_all_count(nearest):
    distances = np.where(np.arange(HORIZON + 1) == nearest, 1, 5)
    assert path_of(Scripted(info={"distance": distances}), "episode")["distance"] == 1


@pytest.mark.parametrize("route", WHOLE_ROUTES)
def test_of_several_distances_the_least_counts(route):
    assert path_of(Scripted(info={"distance": [3, 0.5]}), route)["distance"] == 0.5
