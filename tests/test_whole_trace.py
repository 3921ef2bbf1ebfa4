"""All that a simulator logs is judged, drawn and exported, on any route and with any workers."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logging_plants import HORIZON, ROUTES, Plant, problem_of

from ast_sampling import (
    ASTError,
    ASTReward,
    ASTSimulator,
    BatchSampler,
    Gaussian,
    Problem,
    Signals,
    SimulatorError,
    export,
    search,
    write_report,
)


def reference(plant, actions, ceiling, floor):
    """The outcome and length of an episode, by a plain loop."""
    outcome, is_valid = "survived", True
    for length, rows in enumerate(plant.log(actions), 1):  # noqa: B007
        is_valid &= floor is None or rows.min() > floor
        if rows[-1] <= -plant.crash_at or (ceiling is not None and rows.max() >= ceiling):
            outcome = "failed"
            break
    return outcome if is_valid else "ruled out", length


PLANTS = st.builds(
    Plant,
    rows=st.sampled_from([1, 1, 3, 4]),
    declares_rows=st.booleans(),
    form=st.sampled_from(["mapping", "records", "rows"]),
    logs_start=st.booleans(),
    stops_logging=st.booleans(),
    gain=st.sampled_from([0.7, 1.0]),
    crash_at=st.sampled_from([1.0, 2.5, np.inf]),
    index_type=st.sampled_from([int, int, np.int8, float, bool]),
)


def check_against_the_reference(plant, ceiling, floor, workers):
    rules = {"requirements": f"always(x < {ceiling})"} if ceiling is not None else {}
    rules |= {"validity": f"always(x > {floor})"} if floor is not None else {}
    is_unclear = plant.route == "stepwise" and plant.rows > 1 and not plant.declares_rows and rules
    options = {"episodes": 30, "workers": workers, "fail_if_found": True}
    if plant.index_type is bool or is_unclear:
        with pytest.raises(ASTError):
            search(problem_of(plant, **rules), "random", **options)
        return
    result = search(problem_of(plant, **rules), "random", **options)
    outcomes = set()
    for episode in result.history:
        # What follows the kept steps cannot matter, and a wrong cut shows in the length.
        actions = np.vstack([episode["actions"], np.zeros((HORIZON - episode["length"], 1))])
        expected = reference(plant, actions, ceiling, floor)
        assert (episode["outcome"], episode["length"]) == expected
        outcomes.add(expected[0])
    assert result.exit_status == (1 if "failed" in outcomes else 0)
    assert all(each.verified for each in result.best_failures)


@pytest.mark.parametrize(
    ("workers", "examples"),
    [(0, 15), (1, 1), *(pytest.param(*it, marks=pytest.mark.slow) for it in [(0, 100), (1, 4)])],
)
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.exhaustive
def test_every_route_gives_the_verdict_of_a_plain_loop_or_a_refusal(route, workers, examples):
    @settings(max_examples=examples)
    @given(PLANTS, st.sampled_from([1.5, None, 50]), st.sampled_from([-2, None]))
    def check(plant, ceiling, floor):
        plant.route = route
        check_against_the_reference(plant, ceiling, floor, workers)

    check()


def test_plots_and_exports_have_every_row_at_its_own_time():
    plant = Plant(rows=4)
    problem = problem_of(plant, requirements="always(x < 1.5)")
    best = search(problem, "random", episodes=30, workers=0, out="run").best
    logged = plant.log(best.actions).ravel()
    with Path(export("run", "csv", out="failures.csv")).open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if int(row["episode"]) == best.episode]
    assert [float(row["trace.x"]) for row in rows] == logged.tolist()
    assert [float(row["time"]) for row in rows] == (0.125 * np.arange(1, len(rows) + 1)).tolist()
    page = Path(write_report("run")).read_text()
    lines = [each.partition('"')[0] for each in page.split(' d="M')[1:]]
    assert len(logged) in [each.count("L") + 1 for each in lines]


class Ragged(ASTSimulator):
    def simulate(self, actions, s_0):
        return -1, {"x": np.zeros(HORIZON + 3), "y": actions[:, 0]}


class Reads(ASTReward):
    needs_signals = True

    def __init__(self, name):
        self.name = name

    def give_rewards(self, actions, info):
        return info["signals"][self.name]


@pytest.mark.parametrize(
    "reader",
    [
        lambda name: {"requirements": f"always({name} < 9)"},
        lambda name: {"validity": f"always({name} < 9)"},
        lambda name: {"validity": lambda _, __, signals: signals[name].max() < 9},
        lambda name: {"reward": Reads(name)},
    ],
)
def test_a_signal_of_any_other_length_is_refused_only_when_it_is_read(reader):
    def search_reading(name):
        return search(
            Problem(Ragged(), Gaussian(1.0), HORIZON, **reader(name)), workers=0, episodes=30
        )

    with pytest.raises(SimulatorError, match="the signal 'x' has 8 rows for 5 steps"):
        search_reading("x")
    assert search_reading("y").errors == 0


class TwoRates(ASTSimulator):
    """`fast` peaks in the middle of each step, and `slow` counts the steps."""

    def describe_signals(self):
        return Signals(1.0, {"fast": "", "slow": ""}, rows_per_step=2)

    def simulate(self, actions, s_0):
        return -1, {"fast": np.tile([9.0, 0.0], HORIZON), "slow": np.arange(1.0, HORIZON + 1)}

    def reset(self, s_0):
        self._slow = 0.0

    def closed_loop_step(self, action):
        self._slow += 1

    def is_goal(self):
        return False

    def get_reward_info(self):
        return {"fast": [9.0, 0.0], "slow": self._slow} if hasattr(self, "_slow") else {}


@pytest.mark.parametrize("route", ["episode", "stepwise"])
def test_each_formula_has_the_rate_of_its_signals_and_may_not_mix_two(route):
    def path(*requirements):
        problem = Problem(TwoRates(), Gaussian(1.0), HORIZON, requirements=requirements)
        with BatchSampler(problem, route=route, workers=0) as sampler:
            return sampler._collect(sampler._draw(1, 0))[0]

    assert path("always[0, 2.5](slow < 3)", "always[1, 1](fast < 1)")["failure_index"] == -1
    assert path("always[0, 3](slow < 3)", "always[3.5, 3.5](fast < 1)")["failure_index"] == 2
    assert path("always[0, 2](slow < 3)", "always[3.5, 3.5](fast < 1)")["failure_index"] == 3
    assert "Log both at the same rate" in path("always(fast < slow + 9)")["error"].message
