"""Ask and tell. The reference for a study is `search`, on the simulator that answers it."""

import json
import shutil
import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import scipy.stats
from helpers import ROOT, cli, cli_json, findings, run, write
from toys import Walk, walk

from ast_rewards import Dissimilarity, Surprise
from ast_sampling import (
    ASTSimulator,
    Categorical,
    Distribution,
    Gaussian,
    InputError,
    Problem,
    Signals,
    Solver,
    Study,
    Uniform,
    ask,
    compare,
    estimate,
    explain,
    export,
    load_problem,
    open_run,
    open_study,
    replay,
    resume,
    search,
    tell,
    write_report,
)
from ast_sampling.runs import searching

LIMIT, HORIZON = 4.0, 8


def small(**changes):
    return walk(Walk(LIMIT), HORIZON, **changes)


def start(out="rig", solver="random", problem=None, **options):
    posed = (problem or small()).replace(simulator=None)
    return Study(posed, solver, out=out, **{"episodes": 40, "batch": 8} | options)


def outcome(request, simulator=None):
    simulator = simulator or Walk(LIMIT)
    failure_index, trace = simulator.simulate(request.actions, request.initial_state)
    return {"failure_index": failure_index, "trace": trace, **simulator.get_reward_info()}


def answer(study, simulator=None, rounds=None):
    """Each round backwards. Returns the rounds."""
    asked = []
    while len(asked) != rounds and (requests := study.ask()):
        asked.append(requests)
        for request in reversed(requests):
            study.tell(request.id, **outcome(request, simulator))
    return asked


def assert_same_run(ours, theirs):
    assert ours.status != "unfinished"
    assert findings(ours) == findings(theirs)
    for mine, yours in zip(ours.history, theirs.history, strict=True):
        np.testing.assert_equal(mine, yours)


def reference(solver="random", problem=None, **options):
    return search(problem or small(), solver, workers=0, **{"episodes": 40, "batch": 8} | options)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("auto", {}),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("cem", {"solver_options": {"population": 8}, "repeats": 2, "keep": 3}),
                ("mcts", {"episodes": 14}),
                ("ga", {"episodes": None, "budget": 200}),
                ("random", {"stop_at_first_failure": True, "batch": None}),
            ]
        ),
    ],
)
def test_a_study_equals_a_search(solver, options):
    study = start(solver=solver, seed=3, **options)
    rounds = answer(study)
    assert_same_run(study.result(), expected := reference(solver, seed=3, **options))
    assert expected.best.verified
    assert sum(map(len, rounds)) == expected.episodes
    assert_same_run(open_run("rig"), expected)


@pytest.mark.parametrize("limit", [LIMIT, 1000.0])
def test_checking_and_verifying_take_two_rounds(limit):
    with start(None, episodes=20, batch=16, keep=3) as study:
        rounds = answer(study, Walk(limit))
        result = study.result()
    assert_same_run(
        result, reference(problem=walk(Walk(limit), HORIZON), episodes=20, batch=16, keep=3)
    )
    # The undisturbed one and the search. Then the undisturbed one again with the replays or the
    # trial, and the last check.
    assert list(map(len, rounds)) == [1, 14, 4 if limit == LIMIT else 2, 1]
    assert [each.fresh for each in rounds[2]].count(True) == (3 if limit == LIMIT else 0)


class Proposals(Solver):
    iterations = 0

    def iterate(self, evaluate, rng):
        Proposals.iterations += 1
        evaluate.paths(self.shift + rng.standard_normal((evaluate.batch, self.space.size)))

    shift = 0.0


@pytest.fixture
def proposals(monkeypatch):
    monkeypatch.setattr(searching, "load_plugin", lambda *_: Proposals)
    monkeypatch.setattr(Proposals, "iterations", 0)


@pytest.mark.usefixtures("proposals")
def test_the_solver_works_twice_a_round_and_never_for_an_answer():
    study = start()
    answer(study, rounds=3)
    assert Proposals.iterations == 3
    requests = study.ask()
    assert Proposals.iterations == 5
    for request in requests[1:]:
        study.tell(request.id, **outcome(request))
        assert study.ask()[0].id == requests[0].id
    assert Proposals.iterations == 5
    assert [study.result().episodes, study.result().episodes] == [24, 24]
    assert Proposals.iterations == 6


@pytest.mark.usefixtures("proposals")
def test_an_answer_counts_for_what_was_asked_if_the_solver_changes(monkeypatch, caplog):
    study = start()
    _, requests = answer(study, rounds=2)
    monkeypatch.setattr(Proposals, "shift", 1.0)
    history = study.result().history
    assert "other episodes" in caplog.text
    for request, episode in zip(requests, history[1:], strict=True):
        np.testing.assert_array_equal(
            episode["actions"], request.actions[: len(episode["actions"])]
        )


@pytest.mark.slow
def test_a_result_in_the_middle_of_each_round_changes_nothing():
    study, told = start(keep=3), 0
    while requests := study.ask():
        for request in requests[1::2] + requests[::2]:
            study.tell(request.id, **outcome(request))
            told += 1
            assert study.result().episodes <= told
    assert_same_run(study.result(), reference(keep=3))


def test_a_wrong_answer_is_refused_and_loses_nothing():
    study = start(episodes=12)
    answer(study, rounds=1)
    first, second, *_ = requests = study.ask()
    study.tell(float(first.id), **outcome(first))
    wrong = [
        (first.id, {"failure_index": 0}, "answered already"),
        (0, {"failure_index": 0}, "answered already"),
        (999, {"failure_index": 0}, "no request 999"),
        (10**30, {"failure_index": 0}, "no request"),
        (2.5, {"failure_index": 0}, "no request 2.5"),
        (True, {"failure_index": 0}, "no request True"),
        (second.id, {}, "no failure_index"),
        (second.id, {"failure_index": HORIZON}, "from -1 to 7"),
        (second.id, {"failure_index": True}, "from -1 to 7"),
        (second.id, {"failure_index": -1, "distance": np.nan}, "distance is NaN"),
        (second.id, {"failure_index": -1, "distance": "far"}, "must be a number"),
        (second.id, {"failure_index": -1, "trace": [np.nan] * HORIZON}, "holds NaN"),
        (second.id, {"failure_index": -1, "trace": [1.0] * 3}, "3 rows for 8 steps"),
        (second.id, {"failure_index": -1, "error": "smoke"}, "both an error and an outcome"),
        (second.id, {"error": ""}, "must say what went wrong"),
    ]
    for number, told, cause in wrong:
        with pytest.raises(InputError, match=cause):
            study.tell(number, **told)
    assert [each.id for each in study.ask()] == [each.id for each in requests[1:]]
    answer(study)
    assert_same_run(study.result(), reference(episodes=12))


def test_an_error_is_stored_and_denies_a_pass():
    study = start(episodes=12, fail_if_found=True)
    answer(study, Walk(1000), rounds=1)
    request = study.ask()[2]
    study.tell(request.id, error="the rig lost power")
    answer(study, Walk(1000))
    result = study.result()
    assert (result.errors, result.verdict, result.exit_status) == (1, "error", 3)
    assert result.saved_errors[3].message == "the rig lost power"
    np.testing.assert_array_equal(result.saved_errors[3].actions, request.actions)


class Noisy(Walk):
    rng = np.random.default_rng(0)

    def simulate(self, actions, s_0):
        return super().simulate(actions + self.rng.normal(0, 0.01, actions.shape), s_0)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [LIMIT, 1000.0])
def test_every_answer_of_a_noisy_rig_is_an_episode_within_the_budget(limit):
    study = start(episodes=30)
    told = sum(map(len, answer(study, Noisy(limit))))
    assert told == study.result().episodes <= 30
    assert study.result().irregularity.cause == "noise"


@pytest.mark.slow
def test_a_failure_that_does_not_recur_is_not_verified():
    study = start(episodes=20, batch=32)
    answer(study, rounds=2)
    answer(study, Walk(1000))
    assert (study.result().best.replays, study.result().best.verified) == (1, False)


class Logger(ASTSimulator):
    """Never fails by itself, and logs the initial row too."""

    def simulate(self, actions, s_0):
        return -1, {"x": np.cumsum([s_0[0], *actions.sum(axis=1)])}

    def describe_signals(self):
        return Signals(time_step=0.5, units={"x": "m"})


def test_laws_rules_and_rewards_are_stored_as_plain_data():
    problem = Problem(
        Logger(),
        {
            "wind": Gaussian(cov=[[1, 0.3], [0.3, 0.7]], autocorrelation=0.4, names=["u", "v"]),
            "gust": Categorical([1, 0, -1], [0.1, 0.7, 0.2], units="m"),
            "drift": Distribution(scipy.stats.t(4, scale=0.1), units="m"),
            "bias": 0.1,
        },
        HORIZON,
        {"x": Uniform(-1, 1)},
        Surprise(miss_penalty=50) + 2 * Dissimilarity(["x"]),
        requirements={"near": "always[0, 3 s](x < far)"},
        validity="always(x > -2)",
        definitions={"far": 3},
    )
    posed = problem.replace(simulator=None, signals=Logger().describe_signals())
    options = {"episodes": 24, "batch": 12, "solver_options": {"population": 12}}
    Study(posed, "cem", out="rig", **options).close()
    with open_study("rig") as study:
        with pytest.raises(InputError, match="lacks the signal 'x'"):
            study.tell(0, -1, trace={"y": np.zeros(HORIZON)})
        with pytest.raises(InputError, match="lacks the signal 'x'"):
            study.tell(0, -1)
        answer(study, Logger())
        result = study.result()
    assert_same_run(result, reference("cem", problem, **options))
    assert result.ruled_out
    assert (result.best.violated, result.signals.time_step) == (["near"], 0.5)


def starts_gently(initial_state, actions, trace):
    return bool(actions[0, 0] < 0.5)


@pytest.mark.slow
def test_a_problem_with_the_users_code_says_what_to_pass():
    posed = small(validity=starts_gently).replace(simulator=None)
    start(problem=posed, episodes=12).close()
    with pytest.raises(InputError, match="pass problem="):
        open_study("rig")
    with pytest.raises(InputError, match="horizon was 8 and is now 9"):
        open_study("rig", problem=posed.replace(horizon=9))
    study = open_study("rig", problem=posed)
    answer(study)
    assert_same_run(study.result(), reference(problem=small(validity=starts_gently), episodes=12))
    assert study.result().ruled_out


def test_what_cannot_be_a_study_is_refused_before_a_folder_is_left(tmp_path):
    class EachStep(Surprise):
        needs_step_info = True

    with pytest.raises(InputError, match="told of whole episodes"):
        start(problem=small(reward=EachStep()))
    with pytest.raises(InputError, match="unknown option of a study 'workers'"):
        start(workers=4)
    with pytest.raises(InputError, match=r"time.step"):
        start(problem=small(requirements="always[0, 2 s](x < 3)"))
    for command in (search, estimate):
        with pytest.raises(InputError, match="simulator is missing"):
            command(small().replace(simulator=None))
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("proposals")
def test_a_closed_loop_is_refused(monkeypatch):
    monkeypatch.setattr(Proposals, "prepare", lambda _, evaluate: evaluate.observed_size("closed"))
    with pytest.raises(InputError, match="a study asks for whole episodes"):
        start()


@pytest.mark.slow
def test_a_study_is_an_ordinary_run():
    study = start(problem=small(name="Walk"))
    answer(study, rounds=2)
    assert "ast-sampling ask rig" in str(study.result())
    assert "ast-sampling ask" in write_report("rig").path.read_text()
    with pytest.raises(InputError, match="Go on with ask and tell"):
        resume("rig")
    answer(study)
    searched = reference(out="searched")
    assert compare("searched", "rig")
    assert export("rig", "csv").path.read_text() == export("searched", "csv").path.read_text()
    with pytest.raises(InputError, match="--problem"):
        replay("rig")
    assert replay("rig", problem=small(), workers=0).outcomes == ["failed"]
    for folder in ("rig", "searched"):  # both, since a result tells what explaining met
        assert explain(folder, problem=small(), workers=0, budget=1000).modes
    with pytest.raises(InputError, match="is no study"):
        open_study(searched)

    assert resume("rig", episodes=60).status == "unfinished"
    answer(study)
    assert_same_run(study.result(), resume("searched", problem=small(), episodes=60))


def as_json(request):
    told = outcome(request)
    return json.dumps(told | {"id": request.id, "trace": told["trace"].tolist()})


def test_answer_files(tmp_path):
    study = start()
    answer(study, rounds=1)
    a, b, c, d, *rest = study.ask()
    assert tell("rig", write(tmp_path / "a", f"{as_json(a)}\n{as_json(b)}")).accepted == [1, 2]
    wrong = {
        "answered already": json.loads(as_json(a)),
        "Did you mean 'distance'": {"id": d.id, "failure_index": -1, "distanse": 1},
        "holds NaN": {"id": d.id, "failure_index": -1, "trace": {"x": [None] * HORIZON}},
        "other actions": c.to_dict() | {"id": d.id, "failure_index": -1},
        "with an id": {"failure_index": -1},
    }
    right = c.to_dict() | json.loads(as_json(c))
    told = tell("rig", write(tmp_path / "b", json.dumps([*wrong.values(), right])))
    assert (told.accepted, told.exit_status) == ([c.id], 2)
    for cause, refusal in zip(wrong, told.refused, strict=True):
        assert cause in refusal
    for text, cause in {as_json(d)[:-9]: "line 1", '{"id": 4, "id": 5}': "twice", "": "no"}.items():
        with pytest.raises(InputError, match=cause):
            tell("rig", write(tmp_path / "c", text))
    assert [each.id for each in ask("rig").requests] == [each.id for each in (d, *rest)]


PROBLEM_FILE = """
    horizon = 8
    initial_state = [0.0]
    disturbance = { type = "gaussian", std = 1.0 }

    [signals]
    time_step = 0.5
    actors = [{ name = "walker", x = "trace", kind = "pedestrian" }]
"""


def test_a_problem_file_needs_no_simulator(tmp_path):
    problem = load_problem(write(tmp_path / "rig.toml", PROBLEM_FILE))
    assert (problem.simulator, problem.signals.actors[0].kind) == (None, "pedestrian")
    with pytest.raises(InputError, match="time_step"):
        load_problem(write(tmp_path / "rig.toml", PROBLEM_FILE.replace("time_step", "timestep")))


@pytest.mark.slow
def test_another_process_finds_the_users_code_through_the_problem_file(tmp_path):
    rule = write(tmp_path / "rule.py", "def is_valid(state, actions, trace):\n    return True\n")
    write(tmp_path / "rig.toml", 'validity = { use = "rule.py:is_valid" }' + PROBLEM_FILE)
    cli("study", "rig.toml", "--out", "rig", cwd=tmp_path)
    assert "1 open request" in cli("ask", "rig", cwd=tmp_path).stdout
    rule.write_text(rule.read_text().replace("True", "False"))
    assert "rule.py has changed" in cli("ask", "rig", cwd=tmp_path, status=2).stderr


@pytest.mark.slow
def test_the_command_line(tmp_path):
    write(tmp_path / "rig.toml", PROBLEM_FILE)
    options = ["--solver", "random", "--episodes", "40", "--batch", "8", "--fail-if-found"]
    cli("study", "rig.toml", "--out", "rig", *options, cwd=tmp_path)
    (tmp_path / "rig.toml").unlink()
    (request,) = cli_json("ask", "rig", "--out", "jobs", cwd=tmp_path, status=3)["requests"]
    assert request == {"id": 0, "initial_state": [0], "actions": [[0]] * 8, "fresh": False}
    assert json.loads((tmp_path / "jobs/0.json").read_text()) == request
    write(tmp_path / "0.json", as_json(ask("rig").requests[0]))
    assert cli_json("tell", "rig", "0.json", cwd=tmp_path) == {"accepted": [0], "refused": []}
    assert "answered already" in cli("tell", "rig", "0.json", cwd=tmp_path, status=2).stderr
    answer(open_study("rig"))
    ended = cli_json("ask", "rig", cwd=tmp_path, status=1)
    assert (ended["requests"], ended["best"]) == ([], reference().best.to_dict())


MACHINE = f"""
    import os, random, signal, sys
    sys.path.append({str(ROOT / "tests")!r})
    from toys import Walk
    from ast_sampling import InputError, open_study
    from ast_sampling.results import store

    def die_while_writing(record, encode=store.encode, left=[int(sys.argv[1])]):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
        return encode(record)

    store.encode = die_while_writing
    study, simulator = open_study("rig"), Walk({LIMIT})
    while requests := study.ask():
        for request in random.Random(sys.argv[1]).sample(requests, len(requests)):
            index, trace = simulator.simulate(request.actions, request.initial_state)
            try:
                study.tell(request.id, index, trace=trace, **simulator.get_reward_info())
                print(request.id, flush=True)
            except InputError as error:
                assert "answered already" in str(error), error
"""


@pytest.mark.slow
def test_processes_that_race_and_are_killed_lose_and_repeat_nothing(tmp_path):
    start(keep=3).close()
    script, accepted = write(tmp_path / "machine.py", MACHINE), Counter()
    for writes, status in (([3, 7, 12], -signal.SIGKILL), ([-1, -2, -3], 0)):
        machines = [
            subprocess.Popen([sys.executable, script, str(count)], stdout=subprocess.PIPE)
            for count in writes
        ]
        for machine in machines:
            accepted.update(map(int, machine.communicate(timeout=120)[0].split()))
            assert machine.returncode == status
    assert_same_run(open_run("rig"), expected := reference(keep=3))
    assert accepted == Counter(range(expected.episodes))


def test_a_stored_half_finished_study_goes_on():
    """It was told the undisturbed episode, and of the next round an error and three outcomes."""
    shutil.copytree(ROOT / "tests/data/study-format-2", "rig")
    study = open_study("rig")
    assert [each.id for each in study.ask()] == [1, 3, 5, 7]
    assert sum(map(len, answer(study))) + 5 == study.result().episodes == 20
    result = study.result()
    assert result.saved_errors[2].message == "the rig lost power"
    assert result.best.verified
    assert abs(result.best.actions.sum()) >= LIMIT
    assert result.best.surprise == pytest.approx((result.best.actions**2).sum() / 2)


@pytest.mark.slow
def test_the_job_farm_example(tmp_path):
    example = ROOT / "examples/job_farm"
    summary = run([sys.executable, example / "farm.py", "30"], tmp_path).stdout
    assert "Found a verified failure" in summary
    assert 'It breaks the requirement "keeps its distance"' in summary
