"""The robustness of formulas against RTAMT's."""

import sys

import numpy as np
import pytest
from formula_trees import RELATIONS, bounds_of, examples, formulas, intervals, text_of, traces
from hypothesis import given, settings
from hypothesis import strategies as st

from ast_sampling import InputError

if sys.version_info >= (3, 13):
    pytest.skip("RTAMT has no release for this Python", allow_module_level=True)

import rtamt


def looks_past_the_end(tree):
    """Whether RTAMT might take a deadline after the last step for a missed one."""
    name, interval, *operands = tree
    if name in RELATIONS:
        return False
    is_deadline = name in ("always", "eventually", "until") and interval is not None
    return is_deadline or any(map(looks_past_the_end, operands))


@settings(examples, max_examples=250)
@given(
    formulas(
        ["<", "<=", ">", ">="],
        ["not", "prev", "s_prev", "rise", "fall"],
        ["and", "or", "implies"],
        intervals(0, 1, 3),
    ),
    traces(st.integers(-40, 40).map(lambda tenths: tenths / 10)),
)
def test_the_robustness_is_that_of_rtamt(tree, trace):
    if looks_past_the_end(tree):  # so keep the end out of every window's reach
        tree = with_bounded_future(tree)
        trace = {name: np.resize(values, 60) for name, values in trace.items()}
    monitor = rtamt.StlDiscreteTimeOfflineSpecification()
    for name in trace:
        monitor.declare_var(name, "float")
    monitor.spec = text_of(tree)
    monitor.parse()
    times = list(range(len(trace["x"])))
    if len(times) == 1:  # RTAMT needs two steps
        times, trace = [0, 1], {name: np.resize(values, 2) for name, values in trace.items()}
    expected = monitor.evaluate({"time": times} | {n: v.tolist() for n, v in trace.items()})[0][1]
    try:
        ours = bounds_of(text_of(tree), trace)[-1]
    except InputError:  # nothing can break it
        ours = np.inf
    assert ours == pytest.approx(expected)


def with_bounded_future(tree):
    name, interval, *operands = tree
    if name in RELATIONS:
        return tree
    if name in ("always", "eventually", "until"):
        interval = interval or (0, 4)
    return name, interval, *map(with_bounded_future, operands)
