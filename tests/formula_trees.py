"""Random formulas and traces, and the meaning of a formula written out step by step."""

import operator

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from ast_sampling.core.requirements.formula import Formula

RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
WINDOWS = ["always", "eventually", "historically", "once"]
UNARY = ["not", "next", "s_next", "prev", "s_prev", "rise", "fall"]
BINARY = ["and", "or", "implies", "iff", "xor"]
examples = settings(derandomize=True, deadline=None, database=None, max_examples=600)


def formulas(relations, unary, binary, intervals):
    """Trees of (operator, interval, operands...)."""
    atoms = st.tuples(
        st.sampled_from(relations), st.sampled_from("xy"), st.sampled_from([-1, 0, 1])
    )

    def grow(inner):
        return (
            st.tuples(st.sampled_from(unary), st.none(), inner)
            | st.tuples(st.sampled_from(binary), st.none(), inner, inner)
            | st.tuples(st.sampled_from(WINDOWS), intervals, inner)
            | st.tuples(st.sampled_from(["until", "since"]), intervals, inner, inner)
        )

    trees = st.recursive(atoms, grow, max_leaves=5)
    return trees | st.tuples(st.just("always"), st.none(), trees)


def intervals(*lengths):
    bounded = st.tuples(st.integers(0, 2), st.sampled_from(lengths))
    return st.none() | bounded.map(lambda pair: (pair[0], sum(pair)))


def traces(values):
    rows = st.lists(st.tuples(values, values), min_size=1, max_size=9)
    return rows.map(lambda rows: dict(zip("xy", np.array(rows, float).T, strict=True)))


def text_of(tree):
    name, interval, *operands = tree
    if name in RELATIONS:
        return f"{tree[1]} {name} {tree[2]}"
    name += "[{},{}]".format(*interval) if interval else ""
    *left, right = (f"({text_of(each)})" for each in operands)
    return " ".join([*left, name, right])


def negated(value):
    return None if value is None else not value


def all_of(values):
    values = list(values)
    return False if False in values else None if None in values else True


def any_of(values):
    return negated(all_of(map(negated, values)))


def truth(tree, trace, t, has_ended):
    """True, False, or None if the steps in `trace` leave it open."""
    name, interval, *operands = tree
    if name in RELATIONS:
        return bool(RELATIONS[name](trace[tree[1]][t], tree[2]))
    length = len(trace["x"])

    def at(step, operand=0):
        return truth(operands[operand], trace, step, has_ended) if step < length else None

    first, last = interval or (0, np.inf)
    if name in ("always", "eventually", "until"):
        steps = list(range(t + first, int(min(t + last + 1, length))))
        if t + last >= length and not (has_ended and last == np.inf):
            steps.append(max(length, t + first))
    else:
        steps = list(range(int(max(0, t - last)), t - first + 1))
    match name:
        case "always" | "historically":
            return all_of(map(at, steps))
        case "eventually" | "once":
            return any_of(map(at, steps))
        case "until":
            return any_of(all_of([at(s, 1), *map(at, range(t, s))]) for s in steps)
        case "since":
            return any_of(all_of([at(s, 1), *map(at, range(s + 1, t + 1))]) for s in steps)
        case "not":
            return negated(at(t))
        case "next":
            return at(t + 1)
        case "s_next":
            return False if has_ended and t + 1 == length else at(t + 1)
        case "prev" | "s_prev":
            return at(t - 1) if t else name == "prev"
        case "rise":
            return all_of([at(t), negated(at(t - 1)) if t else True])
        case "fall":
            return all_of([negated(at(t)), at(t - 1) if t else True])
        case "and":
            return all_of([at(t), at(t, 1)])
        case "or":
            return any_of([at(t), at(t, 1)])
        case "implies":
            return any_of([negated(at(t)), at(t, 1)])
    return None if None in (at(t), at(t, 1)) else (at(t) == at(t, 1)) == (name == "iff")


def bounds_of(text, trace, time_step=None, has_ended=True, horizon=100, **options):
    """The bound after each row, which must be the same all at once and row by row."""
    trace = {name: np.array(values, float) for name, values in trace.items()}
    length = len(next(iter(trace.values())))
    formula = Formula(text, time_step, horizon, **options)
    is_end = (np.arange(length) == length - 1) & has_ended
    batch = {name: values[None] for name, values in trace.items()}
    (at_once,) = formula.after_each_step(batch, is_end[None])
    running = formula.start()
    by_rows = [running.after_step(trace, row, is_end[row]) for row in range(length)]
    np.testing.assert_array_equal(at_once, by_rows)
    if has_ended:
        np.testing.assert_array_equal(formula.at_end(batch, True), at_once[-1:])
    return at_once


def failure_index(*arguments, **options):
    return next(iter(np.flatnonzero(bounds_of(*arguments, **options) < 0)), -1)
