"""Simplifying a run's failures, and finding their modes."""

from pathlib import Path

import numpy as np
import pytest
from helpers import cli, cli_json, interrupt_after
from test_seeds import seeded
from toys import Walk, walk

from ast_sampling import (
    ASTSimulator,
    Categorical,
    Gaussian,
    InputError,
    Problem,
    Signals,
    Uniform,
    explain,
    open_run,
    resume,
    search,
)
from ast_sampling.results.explanation import open_explanation
from ast_sampling.results.store import Store

slow = pytest.mark.slow


class Formula(ASTSimulator):
    """Fails at the last step if `margin`, of the actions and initial states, is 0 or less."""

    def __init__(self, margin, time_step=None):
        self.margin, self.time_step = margin, time_step

    def simulate_batch(self, actions, s_0):
        margins = self.margin(actions, s_0).reshape(-1)
        indices = np.where(margins <= 0, actions.shape[1] - 1, -1)
        return indices, {"distance": np.maximum(margins, 0)}

    def describe_signals(self):
        return Signals(self.time_step)


def four_modes(limit=12.5, horizon=1):
    """The two inputs are two channels, or two steps of one."""
    simulator = Formula(lambda a, _: limit - np.abs(a.prod((1, 2))))
    return Problem(simulator, Gaussian(np.ones(2 // horizon)), horizon)


def explained(problem, solver="auto", episodes=400, seed=0, **options):
    search(problem, solver, episodes=episodes, seed=seed, workers=0, out="run")
    return explain("run", problem=problem, **options)


def where(mode):
    return [(each.channel, each.first_step, each.last_step) for each in mode.causes]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in range(1, 4))])
def test_the_four_mode_problem_yields_four_modes(seed):
    modes = explained(four_modes(), seed=seed).modes
    kept = {each.episode: each for each in open_run("run").best_failures}
    assert len({tuple(np.sign(mode.failure.actions[0])) for mode in modes}) == len(modes) == 4
    assert sorted(episode for mode in modes for episode in mode.members) == sorted(kept)
    for mode in modes:
        assert mode.failure.surprise == pytest.approx(12.5, rel=0.04)
        assert abs(mode.simplified.actions.prod()) >= 12.5
        assert all((kept[at].actions * mode.failure.actions > 0).all() for at in mode.members)


@slow
@pytest.mark.parametrize("seed", range(3))
def test_so_it_does_when_the_inputs_are_two_steps(seed):
    modes = explained(four_modes(horizon=2), seed=seed).modes
    assert len({tuple(np.sign(mode.failure.actions[:, 0])) for mode in modes}) == len(modes) == 4
    assert [mode.failure.surprise for mode in modes] == pytest.approx([12.5] * 4, rel=0.04)


def test_modes_that_the_run_never_kept_are_found():
    search(four_modes(), episodes=100, keep=1, workers=0, out="run")
    explanation = explain("run", problem=four_modes())
    assert sorted(len(mode.members) for mode in explanation.modes) == [0, 0, 0, 1]
    assert str(explanation).count("The run kept no failure like it") == 3


@slow
def test_the_four_branches_are_four_modes():
    def margin(actions, _):
        across, along = actions[..., 0] - actions[..., 1], actions.sum(2)
        return np.minimum(3 + 0.1 * across**2 - abs(along) / 2**0.5, 7 / 2**0.5 - abs(across))

    modes = explained(Problem(Formula(margin), Gaussian([1, 1]), 1)).modes
    surprises = [mode.failure.surprise for mode in modes]
    assert surprises == pytest.approx([4.5, 4.5, 6.125, 6.125], rel=0.03)


@slow
def test_one_half_space_is_one_mode_though_each_input_can_fail_alone():
    problem = Problem(Formula(lambda a, _: 5 * 10**0.5 - a.sum(2)), Gaussian(np.ones(10)), 1)
    (mode,) = explained(problem, budget=2000).modes
    assert len(mode.causes) == 10
    assert mode.sentence.endswith(", and 4 more channels are disturbed.")


NAMES = [f"c{i}" for i in range(21)]
NORMALS = Gaussian(np.ones(21), names=NAMES)


def total(actions, column, first, last):
    return actions[:, first : last + 1, column].sum(1)


# name: (margin, disturbance, solver, each mode's causes)
PLANTED = {
    "sum": (lambda a, _: 8 - total(a, 7, 10, 14), NORMALS, "auto", [[("c7", 10, 14)]]),
    "in noise": (lambda a, _: 4 - total(a, 7, 10, 14), NORMALS, "random", [[("c7", 10, 14)]]),
    "long": (lambda a, _: 9 - total(a, 7, 2, 26), NORMALS, "random", [[("c7", 2, 26)]]),
    "every step": (lambda a, _: 1 - a[:, 10:15, 7].min(1), NORMALS, "auto", [[("c7", 10, 14)]]),
    "both": (
        lambda a, _: np.maximum(2 - total(a, 7, 10, 14), 2 + total(a, 2, 20, 22)),
        NORMALS,
        "random",
        [[("c2", 20, 22), ("c7", 10, 14)]],
    ),
    "either": (
        lambda a, _: np.minimum(5 - total(a, 7, 10, 14), 4 + total(a, 2, 20, 22)),
        NORMALS,
        "random",
        [[("c2", 20, 22)], [("c7", 10, 14)]],
    ),
    "two windows": (
        lambda a, _: 9 - total(a, 7, 3, 6) - total(a, 7, 20, 24),
        NORMALS,
        "auto",
        [[("c7", 3, 6), ("c7", 20, 24)]],
    ),
    "either window": (
        lambda a, _: 6 - np.maximum(total(a, 7, 5, 9), total(a, 7, 22, 26)),
        NORMALS,
        "auto",
        [[("c7", 5, 9)], [("c7", 22, 26)]],
    ),
    "autocorrelated": (
        lambda a, _: 12 - total(a, 7, 10, 14),
        Gaussian(np.ones(21), names=NAMES, autocorrelation=0.8),
        "auto",
        [[("c7", 10, 14)]],
    ),
    "uniform": (
        lambda a, _: 2.5 - total(a, 7, 10, 14),
        Uniform([-1] * 21, 1, NAMES),
        "random",
        [[("c7", 10, 14)]],
    ),
    "categorical": (
        lambda a, _: 3 - total(a, 0, 10, 12),
        {"dropout": Categorical([0, 1], [0.7, 0.3]), "noise": Gaussian(np.ones(20))},
        "random",
        [[("dropout", 10, 12)]],
    ),
}


@pytest.mark.parametrize(
    "name", [name if name == "sum" else pytest.param(name, marks=slow) for name in PLANTED]
)
@pytest.mark.exhaustive
def test_a_planted_cause_among_20_irrelevant_channels_is_found_exactly(name):
    margin, law, solver, expected = PLANTED[name]
    problem = Problem(Formula(margin), law, 30)
    modes = explained(problem, solver).modes
    assert sorted(map(where, modes)) == expected
    for mode in modes:
        actions = np.zeros((30, 21))
        for cause in mode.causes:
            column = problem.disturbance.names.index(cause.channel)
            actions[cause.first_step : cause.last_step + 1, column] = cause.values
        np.testing.assert_array_equal(mode.simplified.actions, actions)
        assert margin(actions[None], None) <= 0
        assert (mode.is_minimal, mode.simplified.verified) == (True, True)


@slow
def test_the_sentence_has_names_units_seconds_and_the_initial_state():
    def margin(actions, s_0):
        return np.maximum(101_325.5 - s_0[:, 1], 2 - actions[:, 2:5, 1].min(1))

    law = Gaussian([1, 1], names=["rain", "wind"], units=["mm", "m/s"])
    start = {"mass": 9, "pressure": Gaussian(1.0, 101_325, units="Pa"), "grip": Gaussian(1.0)}
    (mode,) = explained(Problem(Formula(margin, 0.1), law, 8, start), budget=2000).modes
    assert where(mode) == [("pressure", None, None), ("wind", 2, 4)]
    assert mode.sentence == (
        "It fails at 0.8 s when wind is 2 m/s from 0.2 to 0.5 s, "
        "and the initial pressure is 101325.5 Pa."
    )


class Graded(Walk):
    """Breaks another requirement if it fails early."""

    def simulate(self, actions, s_0):
        index, _ = super().simulate(np.maximum(actions, 0), s_0)
        is_early = np.full(len(actions), index < 3)
        return index, {"violated": {"early": is_early, "late": ~is_early}}


def test_a_simplified_failure_breaks_the_same_requirement():
    search(walk(Graded(3), 6), "random", episodes=30, keep=12, workers=0, out="run")
    kept = {each.episode: each for each in open_run("run").best_failures}
    late, early = explain("run", problem=walk(Graded(3), 6)).modes
    assert late.sentence.startswith('It breaks "late" at step 6 when channel_0 is 0.5')
    assert early.sentence.startswith('It breaks "early" at step 3 when channel_0 is 1')
    assert {kept[episode].violated[0] for episode in early.members} == {"early"}


class Counting(Walk):
    steps = 0

    def simulate(self, actions, s_0):
        index, trace = super().simulate(actions, s_0)
        Counting.steps += index + 1 or len(actions)
        return index, trace


@slow
@pytest.mark.parametrize("budget", [1, 30, 200, 1000])
def test_a_small_budget_is_never_passed_and_gives_a_partial_answer(budget):
    result = search(walk(Counting()), "random", budget=9000, workers=0, out="run")
    Counting.steps, seen = 0, []
    explanation = explain("run", problem=walk(Counting()), budget=budget, on_progress=seen.append)
    assert budget - 30 < explanation.steps == Counting.steps <= budget == explanation.budget
    assert seen[-1].fraction == explanation.steps / budget
    assert "The budget ran out" in str(explanation)
    assert "NOT fully simplified" in str(explanation)
    assert sum(len(mode.members) for mode in explanation.modes) == len(result.best_failures)
    ends = sorted(mode.simplified.trace["trace"][-1] for mode in explanation.modes)
    assert np.sign(ends).tolist() == [-1, 1]
    assert min(np.abs(ends)) >= 10


def test_it_is_stored_with_the_run_until_the_run_goes_on():
    before = search("walk1d", budget=6000, workers=0, out="run")
    assert open_explanation("run") is None
    explanation = explain("run")
    assert sorted(np.sign(mode.causes[0].values[0]) for mode in explanation.modes) == [-1, 1]
    for mode in explanation.modes:
        assert where(mode) == [("step", 0, 29)]
        assert mode.simplified.surprise == pytest.approx(5 / 3, rel=0.01)
    stored = open_explanation("run")
    assert (stored.to_dict(), str(stored)) == (explanation.to_dict(), str(explanation))
    assert abs(stored.modes[0].simplified.trace["position"][-1]) >= 10
    assert resume("run").to_dict() == before.to_dict()
    assert open_explanation("run") is not None
    resume("run", budget=7000)
    assert open_explanation("run") is None


@slow
def test_the_command_gives_one_answer_on_any_number_of_workers():
    cli("run", "crosswalk-medium", "--budget", "30k", "--timeout", "60", "--out", "run", cwd=".")
    here, apart = (
        cli_json("explain", "run", "--budget", "30k", "--workers", count, cwd=".")
        for count in (0, 2)
    )
    assert here == apart
    assert 1 <= len(here["modes"]) <= 4
    channels = {cause["channel"] for cause in here["modes"][0]["causes"]}
    assert "pedestrian_acceleration_y" in channels
    assert not channels & {"sensor_speed_x", "sensor_speed_y"}  # which the tracker ignores


def test_a_run_with_no_failure_needs_no_simulator():
    search(walk(Walk(100)), "random", budget=300, workers=0, out="run")
    explanation = explain("run")
    assert (explanation.modes, explanation.steps, explanation.exit_status) == ([], 0, 0)
    assert "no failure to explain" in str(explanation)


def test_an_undisturbed_failure_has_no_cause():
    (mode,) = explained(walk(initial_state=[10.0]), "random", episodes=200).modes
    assert (mode.causes, len(mode.members)) == ([], 5)
    assert mode.sentence == "It fails at step 1 with no disturbance at all."


def test_seeds_get_a_clear_answer():
    explanation = explained(seeded(5), "random")
    (mode,) = explanation.modes
    assert (mode.causes, mode.is_minimal, explanation.steps) == ([], False, 0)
    assert mode.failure.episode == open_run("run").best.episode
    assert "Seeds have no undisturbed value" in str(open_explanation("run"))


def test_what_cannot_be_explained_is_refused_and_the_last_answer_stays():
    earlier = explained(walk(), "random", episodes=100, budget=90)
    for options, message in [
        ({"problem": walk(Walk(11))}, "simulator.limit was 10.0 and is now 11"),
        ({}, "was made in Python"),
        ({"budget": "lots"}, "budget must be a whole number"),
        ({"budget": 0}, "budget must be greater"),
        ({"seed": -1}, "seed must be greater"),
        ({"worker": 2}, "unknown option 'worker'"),
    ]:
        with pytest.raises(InputError, match=message):
            explain("run", **options)
    with Store.open("run", to_write=True), pytest.raises(InputError, match="another process"):
        explain("run", problem=walk())
    assert open_explanation("run").to_dict() == earlier.to_dict()


class Moody(Walk):
    """Files in the working folder change it, as its parameters do not show."""

    def simulate(self, actions, s_0):
        if Path("broken").exists() or (Path("brittle").exists() and not actions[0].any()):
            raise ZeroDivisionError("the wheel came off")
        index, trace = super().simulate(actions, s_0)
        return (-1 if Path("mended").exists() else index), trace


@pytest.mark.parametrize(
    ("mood", "modes", "status"), [("brittle", 2, 0), ("broken", 0, 3), ("mended", 0, 0)]
)
def test_errors_and_failures_that_do_not_recur_are_never_causes(mood, modes, status):
    problem = walk(Moody(4), 5)
    kept = search(problem, "random", episodes=200, workers=0, out="run").best_failures
    Path(mood).touch()
    explanation = explain("run", problem=problem)
    assert (len(explanation.modes), explanation.exit_status) == (modes, status)
    assert ("ERRORS" in str(explanation)) == (explanation.errors > 0) == (mood != "mended")
    assert sorted(explanation.unreproduced) == sorted(each.episode for each in kept if not modes)
    assert all(mode.simplified.actions[0].any() for mode in explanation.modes)


class Flaky(Formula):
    """One episode in seven fails for no reason."""

    calls = 0

    def simulate_batch(self, actions, s_0):
        indices, info = super().simulate_batch(actions, s_0)
        self.calls += len(actions)
        return np.where((self.calls - np.arange(len(actions))) % 7, indices, 7), info


@slow
def test_noise_does_not_pass_for_a_simpler_cause():
    problem = Problem(Flaky(lambda a, _: 1 - total(a, 1, 2, 4)), Gaussian([1, 1]), 8)
    search(problem, "random", episodes=100, keep=12, workers=0, out="run")
    explanation = explain("run", problem=problem, budget=8000)
    assert "The simulator is noisy" in str(explanation)
    assert list(map(where, explanation.modes)) == [[("channel_1", 2, 4)]]
    assert explanation.unreproduced


class Counted(Walk):
    calls = 0

    def simulate(self, actions, s_0):
        Counted.calls += 1
        return super().simulate(actions, s_0)


@pytest.mark.parametrize(("seed", "goes_on"), [(0, True), (1, False)])
@pytest.mark.slow
def test_a_slow_explanation_that_is_stopped_goes_on_where_it_was(seed, goes_on, monkeypatch):
    monkeypatch.setattr("ast_sampling.commands.explain._SLOW_EPISODE_SECONDS", 0)
    problem = walk(Counted())
    search(problem, episodes=100, workers=0, out="run")
    Counted.calls, options = 0, {"problem": problem, "budget": 3000}
    expected = explain("run", seed=seed, **options).to_dict()
    calls, Counted.calls = Counted.calls, 0
    with pytest.raises(KeyboardInterrupt):
        explain("run", on_progress=interrupt_after(1500), **options)
    before = Counted.calls
    assert 0 < before < calls
    assert explain("run", seed=seed, **options).to_dict() == expected
    assert Counted.calls == (calls if goes_on else before + calls)
    assert not Path("run/explaining").exists()
