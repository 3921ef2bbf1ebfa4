"""What formulas mean, on which clock, and which are refused."""

import subprocess
import sys

import numpy as np
import pytest
from formula_trees import (
    BINARY,
    RELATIONS,
    UNARY,
    bounds_of,
    examples,
    failure_index,
    formulas,
    intervals,
    text_of,
    traces,
    truth,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from ast_sampling import ASTSimulator, Gaussian, InputError, Problem, Signals, search
from ast_sampling.core.requirements.formula import Formula
from ast_sampling.core.requirements.syntax import warn_once


@pytest.mark.slow
@examples
@given(
    formulas(list(RELATIONS), UNARY, BINARY, intervals(0, 1, 3, np.inf)),
    traces(st.integers(-1, 1)),
    st.booleans(),
)
def test_it_is_broken_from_the_first_step_that_leaves_no_doubt(tree, trace, has_ended):
    length = len(trace["x"])
    expected = [
        truth(tree, {name: trace[name][:n] for name in trace}, 0, has_ended and n == length)
        is False
        for n in range(1, length + 1)
    ]
    try:
        broken = (bounds_of(text_of(tree), trace, has_ended=has_ended) < 0).tolist()
    except InputError as error:
        if "nothing can break it" not in str(error):
            raise
        broken = [False] * length
    assert broken == expected


RAMP = {"x": range(10)}


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("always(x < 3)", 3),
        ("always(x <= 3)", 4),
        ("always(not x >= 3)", 3),
        ("always(-1 < x < 2)", 2),
        ("always(10 - x + 2 > 7)", 5),
        ("always(x/2*4 < 8)", 4),
        ("always(-x > -2 ** 2 && x != 7);", 4),
        ("always(max(x, 1) * abs(x - 5) ≤ 6)", 7),
        ("always((x + 1) * 2 < 007)", 3),
        ("eventually(x > 20)", 9),
        ("eventually[0, 0.3](x > 20)", 2),
        ("eventually[0, 0.35s](x > 20)", 2),
        ("F[100:400ms](x > 20)", 3),
        ("always[0.25, inf](x > 5)", 2),
        ("always[0, 1e9](x < 8)", 8),
        ("always(x > 3 -> eventually[0, 0.2](x < 0))", 6),
        ("always(x > 7 -> eventually[0, 0.2](x < 0))", -1),
        ("always(x > 7 -> eventually(x < 0))", 9),
        ("eventually[0, 0.5] always[0, 0.2](x < 0)", 4),
        ("x < 4 until x > 6", 4),
        ("x < 20 until x > 30", 9),
        ("x < 20 unless x > 30", -1),
        ("x < 4 W x > 6", 4),
        ("x < 4 unless[0, 0.2] x > 6", -1),
        ("always(x > 0 => x < 4)", 4),
        ("always(sin(x) < 0.9)", 2),
        ("always(cos(x) > -0.5 and tan(x) < 9)", 3),
        ("always(hypot(x, 3) < 5 or atan2(x, 5) < 0.7)", 5),
        ("always(0 < 1 < 5 - x)", 4),
        ("always(x > 4 implies once[0, 0.3](x < 3))", 6),
    ],
)
def test_on_a_ramp_in_steps_of_a_tenth_of_a_second(text, index):
    assert failure_index(text, RAMP, time_step=0.1) == index


@pytest.mark.parametrize(
    "name",
    [
        "s",
        "G",
        "F",
        "U",
        "input",
        "next",
        "abs",
        "out",
        "p0",
        "a.b",
        "x[1]",
        "Δv",
        "in",
        "sin",
        "prev",
        "inf",
    ],
)
def test_no_name_is_reserved(name):
    assert failure_index(f"G({name} < 3 and F[0,1] {name} + 1 > {name})", {name: range(9)}) == 3


def test_backticks_hold_any_name():
    assert failure_index("always(`der(v) & (` < 3)", {"der(v) & (": range(9)}) == 3


def test_flags_and_equalities_do_not_hide_the_margin_of_a_number():
    trace = {"crashed": [0, 0, 1], "gear": [2, 2, 2], "gap": [9, 7, 7]}
    bounds = bounds_of("always(not crashed and gear == 2 and gap > 2)", trace)
    assert bounds.tolist() == [7, 5, -np.inf]
    assert failure_index("always(crashed == false)", trace) == 2


def test_infinite_signals_compare_and_undefined_ones_give_nan():
    trace = {"ttc": [np.inf, 3], "limit": [np.inf, 0]}
    assert bounds_of("always(ttc > 2)", trace).tolist() == [np.inf, 1]
    assert failure_index("always(ttc >= limit)", trace) == -1
    assert failure_index("always(ttc > limit)", trace) == 0
    assert np.isnan(bounds_of("always(sqrt(ttc - 4) > 0)", trace)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "empty"),
        ("always(x > 2", "never closed"),
        ("always(x > 2))", r"'\)' too many"),
        ("alwys(x > 2)", "Did you mean 'always'"),
        ("x > 2 AND x < 3", "Did you mean 'and'"),
        ("always(x > )", "neither a comparison nor a flag"),
        ("always(x + 1)", "neither a comparison nor a flag"),
        ("always((x > 1) + 1 > 0)", "neither a comparison nor a flag"),
        ("always(abs(x, x) > 1)", "abs takes 1 argument"),
        ("always(1 > 2)", "names no signal"),
        ("always(x = 2)", "compare with =="),
        ("always(x > 2 $)", r"'\$' has no meaning"),
        ("always(x > 2 and)", r"missing or misplaced before '\)'"),
        ("x > 2 or", "missing or misplaced at the end"),
        ("always(x > 2) (once(x > 3))", "'and' is missing"),
        ("always[0, 2h](x > 2)", "not an interval"),
        ("always[-1, 2](x > 2)", "not an interval"),
        ("always[2, 1](x > 2)", "ends before it begins"),
        ("always[0.11, 0.19](x > 2)", "between two steps"),
        ("eventually[0, 1.1](x > 2)", "nothing can break it in 10 steps"),
        ("always(x^2 < 9)", r"write \*\* for a power"),
        ("always(x => 2)", "write >= for at least"),
        ("always(x \N{EN DASH} 1 < 9)", "write - for minus"),
        ("x = 2", "compare with =="),
        ("a = 1; a = 2; x > a", "'a' is defined twice"),
        ("always[0, T](x > 2)", "'T' in an interval must be defined as a number"),
        ("T = -1; always[0, T](x > 2)", "0 or more"),
        ("near = x < 2; near + 1 > x", "'near' is not a number"),
        ("x > 1 and " * 5001, "longer than the limit of 20,000"),
        ("always(" * 601 + "x > 1" + ")" * 601, "limit of 600 levels"),
        ("not " * 601 + "x > 1", "limit of 600 levels"),
        ("abs(" * 601 + "x" + ")" * 601 + " > 1", "limit of 600 levels"),
        ("a = " + "! " * 301 + "x;" + "! " * 301 + "a", "limit of 600 levels"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_formula_is_refused_in_silence(text, message, capfd, caplog):
    with pytest.raises(InputError, match=message):
        Formula(text, 0.1, horizon=10)
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


@pytest.mark.parametrize("interval", ["[0, 2s]", "[0, 0.5]"])
def test_seconds_need_a_time_step(interval):
    with pytest.raises(InputError, match="needs a time step"):
        Formula(f"always{interval}(x > 2)", None, horizon=10)


WORDS = "x y 1 ( ) ( ) not always G F until and or -> [0,1] > == - * ** , abs prev true `a` = ;"


@pytest.mark.slow
@settings(examples, max_examples=400)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=9).map(" ".join))
def test_any_text_is_either_a_formula_or_bad_input(text):
    try:
        formula = Formula(text, 0.5, horizon=10)
    except InputError:
        return
    trace = {name: np.arange(1.0, 5.0) for name in formula.signals}
    assert bounds_of(text, trace, 0.5).shape == (4,)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("not a until b", "(not a) until b"),
        ("always a and b", "(always a) and b"),
        ("a since b unless c until a", "a since (b unless (c until a))"),
        ("a or b and c since a", "a or (b and (c since a))"),
        ("a xor b iff c implies a or b", "a xor (b iff (c implies (a or b)))"),
        ("a => b => c", "(a -> b) -> c"),
    ],
)
def test_operators_bind_in_the_stated_order(text, same):
    for rows in np.random.default_rng(0).integers(0, 2, (20, 3, 4)):
        trace = dict(zip("abc", rows, strict=True))
        np.testing.assert_array_equal(bounds_of(text, trace), bounds_of(same, trace))


class Clock(ASTSimulator):
    def describe_signals(self):
        return Signals(time_step=1.0, units={"t": "s"})

    def reset(self, s_0):
        self.t = 0.0

    def closed_loop_step(self, action):
        self.t += 1.0

    def get_reward_info(self):
        return {"t": self.t}


@pytest.mark.parametrize(
    ("text", "holds"), [("always[0, 4s](t <= 4)", True), ("eventually[0, 4s](t >= 5)", False)]
)
def test_a_search_uses_the_clock_of_the_plots(text, holds):
    problem = Problem(Clock(), Gaussian(std=[1.0]), horizon=10, requirements=text)
    assert (search(problem, "random", episodes=3, workers=0).best is None) == holds


def rows_read(template, time_step, rows_per_step=1):
    """Those at which a false `p` breaks the formula, in 6 steps."""
    traces = 1 - np.eye(6 * rows_per_step)
    options = {"time_step": time_step, "horizon": 6, "rows_per_step": rows_per_step}
    return [i for i, p in enumerate(traces) if failure_index(template, {"p": p}, **options) >= 0]


@pytest.mark.parametrize(
    ("text", "time_step", "rows_per_step", "rows"),
    [
        ("always[1s, 2s] p", 0.5, 1, [1, 2, 3]),
        ("always[1, 2] p", 0.5, 1, [1, 2, 3]),
        ("always[0, 1.2] p", 0.5, 1, [0, 1]),
        ("not eventually[2, inf] not p", 0.5, 1, [3, 4, 5]),
        ("p until[1.5, 1.5] (p or not p)", 0.5, 1, [0, 1]),
        ("(p or not p) until[1.5, 1.5] p", 0.5, 1, [2]),
        ("p unless[0, 1] (p and not p)", 0.5, 1, [0, 1]),
        ("always[1, 1] always[0.5, 1] p", 0.5, 1, [2, 3]),
        ("always[2, 2] historically[0.5, 1] p", 0.5, 1, [1, 2]),
        ("next always[0, 0.5] p", 0.5, 1, [1, 2]),
        ("soon = G[0, 1] p; soon and G[2, 2] soon", 0.5, 1, [0, 1, 3, 4, 5]),
        ("always[0, 0s] p", 0.5, 1, [0]),
        ("eventually[0, 0.2] p", 0.5, 1, [0]),
        ("always[0, 0] always[0, 1] p", 0.5, 1, [0, 1]),
        ("always[1, 2] p", None, 1, [1, 2]),
        ("always[1s, 2s] p", 1.0, 4, [3, 4, 5, 6, 7]),
        ("always[0.25, 0.5] p", 1.0, 4, [0, 1]),
        ("always[1, 1] always[0, 0.5] next p", 1.0, 4, [4, 5, 6]),
        ("always[0, 0] p", None, 3, [0, 1, 2]),
        ("always[1, 2] p", None, 3, [3, 4, 5, 6, 7, 8]),
        ("next always[1, 2] p", None, 3, [4, 5, 6, 7]),
        ("always[5, 5] p", None, 3, [15, 16, 17]),
    ],
)
def test_the_rows_that_an_interval_covers(text, time_step, rows_per_step, rows):
    assert rows_read(text, time_step, rows_per_step) == rows


def test_a_deadline_at_the_horizon_can_be_missed():
    assert failure_index("eventually[0, 1s](x > 20)", RAMP, 0.1, horizon=10) == 9


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("always[1s, 1s] prev(x > 20)", "nothing can break"),
        ("always(next(x) - x < 0.5)", "next applies to all of '(x) - x < 0.5'"),
    ],
)
def test_what_release_0_1_accepted_and_cannot_be_meant_is_warned_of(text, warning, caplog):
    warn_once.cache_clear()
    assert failure_index(text, RAMP, time_step=1.0) == -1
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("text", "bounds"),
    [
        ("always(abs(x - prev(x)) < 3)", [3, 2, 1, -1]),
        ("always(prev(x) - x > -3)", [3, 2, 1, -1]),
        ("always(prev(2 * x) > x)", [5, 4, 4, 4]),
        ("always(x - prev(prev(x)) < 5)", [5, 4, 2, -1]),
        ("always(prev(x) + 1 < 8)", [np.inf, 2, 1, -1]),
        ("always(prev(x < 7))", [np.inf, 2, 1, -1]),
    ],
)
def test_prev_in_arithmetic(text, bounds):
    assert bounds_of(text, {"x": [5, 6, 8, 12]}).tolist() == bounds


def test_a_formula_may_begin_with_definitions():
    text = "T = 0.1 * 3; top = 4; over = x - top; high = over > 0; G(high => F[0, T s] not high)"
    assert failure_index(text, RAMP, time_step=0.1) == 8
    assert failure_index("x = 2 * `x`; always(x < `x` + 3)", RAMP) == 3


@pytest.mark.parametrize(
    ("text", "first_nan"),
    [
        ("always[3, 9](x > 0)", None),
        ("x > 0", None),
        ("eventually(x > 0)", 2),
        ("always[4, 9] once(x > 0)", 4),
        ("always(prev(x > 0))", 3),
        ("always(y > 0 or always[0, 1](x > 0))", 2),
    ],
)
def test_nan_counts_from_where_the_formula_reads_it(text, first_nan):
    is_nan = np.isnan(bounds_of(text, {"x": [1, 1, np.nan, 1, 1, 1], "y": [1] * 6}))
    assert is_nan.tolist() == [first_nan is not None and row >= first_nan for row in range(6)]


@pytest.mark.slow
def test_a_problem_with_no_formula_never_imports_the_parser():
    program = "import sys, ast_sampling as a; a.load_problem('walk1d'); exit('lark' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
