"""Long episodes and long formulas: the bound stays exact, and the work grows in proportion."""

import copy
import pickle

import numpy as np
import pytest
from formula_trees import bounds_of, failure_index, text_of

from ast_sampling.core.requirements.circuit import Circuit
from ast_sampling.core.requirements.formula import Formula

INF = np.inf
X, Y, Z = ((">", name, 0) for name in "xyz")


def always(body, interval=None):
    return "always", interval, body


def within(interval, body):
    return "eventually", interval, body


def either(left, right):
    return "or", None, left, right


def until(left, right, interval=None):
    return "until", interval, left, right


TREES = [
    always(either(X, within((2, 9), Y))),
    always(either(X, always(Y, (1, 40)))),
    always(either(within((0, 2), X), within((1, 6), Y))),
    always(either(X, until(Y, Z, (1, 12)))),
    always(either(X, ("since", None, Y, ("once", (2, 5), Z)))),
    always(either(X, within((0, 9), always(Y, (0, 3))))),
    always(either(X, within((0, 4), always(Y)))),
    always(either(always(X), always(Y, (2, INF)))),
    always(either(X, until(Y, until(Z, always(X))))),
    always(either(X, ("once", (3, INF), always(Y, (0, 2))))),
    always(("since", None, within((0, 2), X), until(Y, Z))),
    either(always(X, (0, 50)), within((3, 60), always(Y, (0, 4)))),
]


def best_case(tree, trace):
    """The definitions, at every row. Rows that are yet to come are infinitely good."""
    name, interval, *operands = tree
    if name == ">":
        return list(trace[interval])
    parts = [best_case(each, trace) for each in operands]
    (first, last), length = interval or (0, INF), len(parts[0])
    left, right = [*parts[0], INF], [*parts[-1], INF]

    def at(t):
        ahead = range(min(t + first, length), min(t + last, length) + 1)
        back = range(max(0, t - last), t - first + 1)
        match name:
            case "or":
                return max(left[t], right[t])
            case "always":
                return min(right[s] for s in ahead)
            case "eventually":
                return max(right[s] for s in ahead)
            case "once":
                return max((right[s] for s in back), default=-INF)
            case "until":
                return max(min([right[s], *left[t:s]]) for s in ahead)
        return max((min([right[s], *left[s + 1 : t + 1]]) for s in back), default=-INF)

    return [at(t) for t in range(length)]


def sinking(rows, seed=0):
    """Signals that keep reaching new lows, so that the bound keeps moving."""
    values = np.random.default_rng(seed).normal(-0.3, 1, (3, rows)).cumsum(axis=1)
    return dict(zip("xyz", values, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("tree", TREES, ids=text_of)
def test_the_bound_is_that_of_the_definitions_long_after_the_start(tree):
    for seed in range(2):
        trace = sinking(110, seed)
        bounds = bounds_of(text_of(tree), trace, has_ended=False, horizon=110)
        for rows in range(2, 111, 9):
            prefix = {name: values[:rows] for name, values in trace.items()}
            assert bounds[rows - 1] == best_case(tree, prefix)[0]


@pytest.mark.slow
@pytest.mark.parametrize("tree", TREES, ids=text_of)
def test_a_copy_of_a_running_formula_goes_its_own_way(tree):
    formula, trace = Formula(text_of(tree), None, 90), sinking(90)
    running = formula.start()
    running.after_step(trace, 44, False)
    twin = running.copy()
    running.after_step({name: values - 99 for name, values in trace.items()}, 89, False)
    expected = bounds_of(text_of(tree), trace, has_ended=False, horizon=90)[45:]
    assert [twin.after_step(trace, row, False) for row in range(45, 90)] == expected.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("tree", TREES, ids=text_of)
def test_episodes_of_a_batch_are_judged_apart(tree):
    traces, lengths = [sinking(80, seed) for seed in range(3)], [80, 45, 7]
    batch = {name: np.array([trace[name] for trace in traces]) for name in "xyz"}
    is_end = np.arange(80) == np.array(lengths)[:, None] - 1
    together = Formula(text_of(tree), None, 100).after_each_step(batch, is_end)
    for bounds, trace, length in zip(together, traces, lengths, strict=True):
        alone = bounds_of(text_of(tree), {name: trace[name][:length] for name in trace})
        np.testing.assert_array_equal(bounds[:length], alone)


@pytest.mark.slow
@pytest.mark.parametrize("tree", TREES, ids=text_of)
def test_the_values_computed_are_in_proportion_to_the_horizon(tree, monkeypatch):
    evaluate, sizes = Circuit.evaluate, []

    def counting(circuit, value_of):
        def counted(node, inputs):
            sizes.append(np.size(value := value_of(node, inputs)))
            return value

        return evaluate(circuit, counted)

    def work(rows):
        sizes.clear()
        bounds_of(text_of(tree), sinking(rows), horizon=rows)
        return sum(sizes)

    monkeypatch.setattr(Circuit, "evaluate", counting)
    assert work(600) < 4.5 * work(150)


DOUBLING = "".join(f"a{i + 1} = a{i} and once a{i};" for i in range(60))


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "always(" + " iff ".join(["(x < 3)"] * 201) + ")",
        " and ".join(f"always(x < {3 + i})" for i in range(600)),
        "always(" + " + ".join(["x"] * 3000) + " < 9000)",
        "always(" * 600 + "x < 3" + ")" * 600,
        f"a0 = x < 3; {DOUBLING} always a60",
    ],
    ids=["iff", "and", "sum", "nested", "definitions"],
)
def test_a_long_formula(text):
    assert failure_index(text, {"x": range(6)}) == 3
    formula = Formula(text, None, 6)
    for twin in (copy.deepcopy(formula), pickle.loads(pickle.dumps(formula))):
        assert twin.at_end({"x": np.array([[0.0, 3.5]])}, True) < 0
