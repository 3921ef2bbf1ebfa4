"""Requirements on every form of simulator, and through the commands."""

import numpy as np
import pytest
from helpers import cli, cli_json, findings, write, write_problem
from hypothesis import given
from hypothesis import strategies as st
from signal_toys import FORMS, ByBatches, ByEpisodes, BySteps, OnlySignals, positions, sample
from test_reader import WHOLE_ROUTES, Scripted, check_against_a_plain_loop, path_of
from toys import StepWalk, Walk, walk

from ast_sampling import (
    ASTSimulator,
    GaussianMLPPolicy,
    InputError,
    Signals,
    SimulatorError,
    check,
    load_problem,
    replay,
    resume,
    search,
)
from ast_sampling.core.simulator import defines, routes_of
from ast_simulators import Crosswalk

HORIZON, LIMIT, FLOOR = 12, 3.5, -5
REQUIREMENTS = {
    "comes back": "always(high -> eventually[0, 1s](body.twice < 3))",
    "no 2.5 m drop": "always(pair[1] < 2.5 or once(x > 1))",
    "moves": "eventually(abs(x) > 1.5 or x == 0)",
}


def broken_by_hand(x, has_ended):
    return {
        "comes back": any(x[t] > 2 and min(x[t : t + 3]) >= 1.5 for t in range(len(x) - 2)),
        "no 2.5 m drop": any(x[t] <= -2.5 and max(x[: t + 1]) <= 1 for t in range(len(x))),
        "moves": has_ended and max(abs(x)) <= 1.5,
    }


def problem_of(form, **changes):
    return walk(form(LIMIT, FLOOR), HORIZON, **{"requirements": REQUIREMENTS} | changes)


def assert_judged_as_by_hand(paths):
    causes = set()
    for path in paths:
        x = positions(path)
        crashes, has_ended = x[-1] >= LIMIT, len(x) == HORIZON or x[-1] <= FLOOR
        broken = broken_by_hand(x, has_ended and not crashes)
        assert len(x) == 1 or not any(broken_by_hand(x[:-1], False).values())
        assert path["failure_index"] == (len(x) - 1 if crashes or any(broken.values()) else -1)
        assert {name: flags[-1] for name, flags in path["env_infos"]["violated"].items()} == broken
        assert (path["distance"] <= 0) == (path["outcome"] == "failed")
        causes |= {name for name in broken if broken[name]} | {path["outcome"]}
    assert causes == {*REQUIREMENTS, "failed", "survived"}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_fails_where_a_violation_is_certain_and_says_which(form):
    paths, stepped = (sample(problem_of(each)) for each in (form, BySteps))
    assert_judged_as_by_hand(paths)
    np.testing.assert_array_equal(paths.episodes.distances, stepped.episodes.distances)
    np.testing.assert_equal(*(each.steps["env_infos"]["robustness"] for each in (paths, stepped)))
    assert (report := check(problem_of(form), workers=0)), report


def test_in_a_closed_loop_with_several_simulators():
    problem = problem_of(BySteps)
    policy = GaussianMLPPolicy(problem, hidden_sizes=[2])
    assert_judged_as_by_hand(sample(problem, policy, 3000, loop="closed-hidden", n_envs=3))


def test_the_distance_is_the_least_of_the_robustness_and_the_simulators_own():
    problem = walk(ByEpisodes(limit=6), requirements=["always(x > -5)", "always[0, 1](x < 4)"])
    for path in (path for path in sample(problem) if path["outcome"] == "survived"):
        x = positions(path)
        assert path["distance"] == pytest.approx(min(6 - x.max(), x.min() + 5, 4 - x[:2].max()))


def test_a_failure_of_the_simulators_own_is_at_no_distance():
    class Blind(BySteps, ByEpisodes):
        def get_reward_info(self):
            return {"x": self._x} if hasattr(self, "_x") else {}

    for route in ("episode", "stepwise"):
        episodes = sample(walk(Blind(3), requirements="always(x > -90)"), route=route).episodes
        assert set(episodes.distances[episodes.failed]) == {0}
        assert episodes.distances[episodes.survived].min() > 60


def test_a_simulator_with_only_signals_stops_at_the_violation():
    steps = []

    class Counting(OnlySignals):
        def describe_signals(self):
            return Signals(units={"x": "m"})

        def closed_loop_step(self, action):
            steps.append(action)
            return super().closed_loop_step(action)

    with pytest.raises(InputError, match="is_goal"):
        walk(Counting())
    result = search(walk(Counting(), requirements="always(x < 6)"), budget=6000, workers=0)
    assert len(steps) == result.steps
    assert result.best.violated == ["always(x < 6)"]
    assert result.best.surprise == pytest.approx(6**2 / 60, rel=0.02)


@pytest.mark.parametrize(
    ("requirement", "optimum"),
    [
        ("always(not high)", 2**2 / 40),  # no distance at all
        ("eventually[4.5, 4.5](x < 4)", 4**2 / 18),
        ("always(eventually[0, 2.5](x < 3))", 3**2 / 30),
        ("eventually[4.5, inf](x < 2)", 2**2 / 18),
    ],
)
def test_the_default_solver_finds_the_likeliest_violation(requirement, optimum):
    result = search(walk(ByBatches(), 20, requirements=requirement), budget=8000, workers=0)
    assert result.errors == 0
    assert optimum - 1e-9 <= result.best.surprise < 1.1 * optimum


@pytest.mark.parametrize("simulator", [Walk(), StepWalk(), BySteps(), Crosswalk()])
def test_the_monitor_has_just_the_simulators_routes_and_abilities(simulator):
    monitored = walk(simulator, validity=lambda *_: True).monitored(simulator)
    assert routes_of(monitored) == routes_of(simulator)
    for method in ("simulate", "clone_state", "restore_state", "render"):
        assert defines(monitored, method) == defines(simulator, method)
    assert monitored.get_parameters() == simulator.get_parameters()
    assert monitored.describe_signals() == simulator.describe_signals()


def test_snapshots_change_no_result():
    class NoSnapshots(OnlySignals):
        is_goal = BySteps.is_goal

    with_them, without = (
        search(problem_of(form, name="walk"), "mcts", budget=3000, workers=0)
        for form in (BySteps, NoSnapshots)
    )
    assert findings(with_them) == findings(without)


def test_the_routes_of_one_simulator_still_agree():
    requirement = "always(car_speed < 5 -> eventually[0, 1](car_speed < 4 or distance > 1))"
    problem = load_problem("crosswalk-medium").replace(
        requirements=requirement, validity="always(pedestrian_y > -8)"
    )
    assert (report := check(problem, workers=0)), report


@pytest.mark.parametrize("form", FORMS)
def test_a_validity_formula_judges_the_steps_that_are_kept(form):
    paths = sample(
        problem_of(form, requirements="always(x < 2)", validity="eventually(x < 0) and G(x > -3)")
    )
    is_valid = np.array([-3 < positions(path).min() < 0 for path in paths])
    breaks_it = np.array([positions(path)[-1] >= 2 for path in paths])
    assert (breaks_it & is_valid).any()
    np.testing.assert_array_equal(paths.episodes.ruled_out, ~is_valid)
    np.testing.assert_array_equal(paths.episodes.failed, breaks_it & is_valid)


def test_nan_is_an_error_unless_it_comes_after_the_violation():
    class Diverging(ByEpisodes):
        def simulate(self, actions, s_0):
            x = super().simulate(actions, s_0)[1]["x"]
            return -1, {"x": np.where(np.cumsum(np.cumsum(x > 2)) > 1, np.nan, x)}

    assert search(walk(Diverging(), requirements="G(x < 2)"), budget=900, workers=0).errors == 0
    with pytest.raises(SimulatorError, match="NaN"):
        search(walk(BySteps(), requirements="G(sqrt(x - 9) > 0)"), "random", workers=0)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("key", ["requirements", "validity"])
def test_an_unknown_signal_is_refused_before_the_search(form, key):
    with pytest.raises(InputError, match=r"signal 'body\.twise'. Did you mean 'body\.twice'"):
        search(problem_of(form, **{key: "always(body.twise < 3)"}), workers=0)


@pytest.mark.parametrize("requirements", [3, [3], {"a": None}, {"": "x > 1"}, {1: "x > 1"}])
def test_what_is_no_requirement_is_refused(requirements):
    with pytest.raises(InputError, match="must be"):
        walk(requirements=requirements)


def test_from_the_command_line(tmp_path):
    write_problem(tmp_path, "from signal_toys import *\nproblem = walk(BySteps(20))")
    text = 'base = "case.py:problem"\n[requirements]\nlow = "G(x > -50)"\n"high, 2.0" = "G(x < 3)"'
    file = write(tmp_path / "p.toml", text)
    options = "--solver", "cem", "--budget", 3000, "--workers", 1
    found = cli_json("run", file, *options, "--out", "run", cwd=tmp_path)
    assert found["best"]["violated"] == ["high, 2.0"]
    assert resume("run", budget=4000, workers=0).steps > 3000

    write(file, text.replace("x < 3", "x < 18"))
    with pytest.raises(InputError, match=r"high, 2\.0 was 'G\(x < 3\)' and is now 'G\(x < 18\)'"):
        resume("run", budget=5000, workers=0)
    assert replay("run", problem=file, workers=0).outcomes[0] == "survived"

    for formula, message in {"G(pair[2] < 3)": "Did you mean 'pair[", "G(x <)": "neither"}.items():
        write(file, text.replace("G(x < 3)", formula))
        done = cli("run", file, "--out", "refused", cwd=tmp_path, status=2)
        assert message in done.stderr
        assert "Traceback" not in done.stderr
        assert not (tmp_path / "refused").exists()


@given(st.data(), st.sampled_from([3.5, 7.5]))
def test_every_route_gives_the_outcome_of_a_plain_loop(data, limit):
    check_against_a_plain_loop(data, limit)


@pytest.mark.parametrize("route", WHOLE_ROUTES)
def test_a_flag_is_no_failure_index_beside_a_requirement_either(route):
    path = path_of(Scripted(False, {"x": [0.0] * 6}), route, requirements="always(x < 1)")
    assert "the failure index is False" in path["error"].message


@pytest.mark.parametrize("route", ["paths", "episode"])
def test_a_formula_never_judges_only_the_start_of_a_longer_trace(route):
    path = path_of(Scripted(-1, {"x": np.arange(60.0)}), route, requirements="always(x < 50)")
    assert path["failure_index"] == 5  # ten rows a step
    path = path_of(Scripted(-1, {"x": np.arange(58.0)}), route, requirements="always(x < 50)")
    assert path["error"].message.startswith("the signal 'x' has 58 rows for 6 steps")


@pytest.mark.parametrize("simulator", [BySteps(), ByBatches()])
def test_the_monitored_simulator_fails_where_a_requirement_breaks(simulator):
    monitored = walk(simulator, requirements="always(x < 2.5)").monitored(simulator)
    if defines(monitored, "simulate_batch"):
        (index,), _ = monitored.simulate_batch(np.ones((1, 30, 1)), np.zeros((1, 1)))
    else:
        index, _ = monitored.simulate(np.ones((30, 1)), np.zeros(1))
    assert index == 2


def test_one_episodes_odd_signal_spoils_no_other():
    class Squeezing(ASTSimulator):
        def simulate(self, actions, s_0):
            gap = 3 - actions[:, 0].cumsum()
            return -1, {"gap": np.column_stack([gap, gap]) if actions[0, 0] > 1 else gap}

    problem = walk(Squeezing(), 6, requirements="always(gap > 0)")
    history = search(problem, "random", episodes=200, workers=0).history
    singly = search(problem, "random", episodes=200, workers=0, recycle_after=1).history
    assert set(history.outcomes) == {"error", "failed", "survived"}
    np.testing.assert_equal(history.table(), singly.table())
