"""Real child processes, which behave and misbehave."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, ROOT, cli, findings, is_running, run, wait_for, write
from toys import StepWalk

from ast_sampling import Gaussian, InputError, Problem, SimulatorError, check, resume, search
from ast_simulators import Program

NOTHING = np.zeros(0)
SCRIPT = """
    import json, sys
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps({"id": request["id"]} | ANSWERS[request["type"]]()), flush=True)
"""


@pytest.fixture(scope="module")
def child(tmp_path_factory):
    folder = tmp_path_factory.mktemp("child")
    run(["cc", "-w", "-o", "child", ROOT / "tests/data/faulty_child.c"], folder)
    return folder / "child"


@pytest.fixture(autouse=True)
def leaves_no_process(tmp_path):
    yield
    wait_for(lambda: not any(map(is_running, processes(tmp_path))), 10)


def processes(folder):
    return [int(pid) for file in folder.glob("pids") for pid in file.read_text().split()]


def walk(*command, **arguments):
    return Problem(Program(command, **arguments), Gaussian(1.0), 10)


def script(answers, name="child.py"):
    return write(Path(name), f"\n    ANSWERS = {answers}{SCRIPT}")


class OneSidedWalk(StepWalk):
    def is_goal(self):
        return self._x >= self.limit

    def get_reward_info(self):
        return {"distance": self.limit - self._x}


@pytest.mark.parametrize(("manner", "workers"), [("", 2), ("windows", 0), ("flood", 0)])
def test_a_program_is_searched_as_its_twin_in_python_is(child, tmp_path, manner, workers):
    twin = Problem(OneSidedWalk(4), Gaussian(1.0), 10, [0.0])
    options = {"solver": "random", "budget": 400}
    expected = search(twin, workers=0, **options)
    result = search(walk(child, "none", manner), workers=workers, **options)
    assert (result.errors, result.failures) == (0, expected.failures)
    np.testing.assert_array_equal(result.best.actions, expected.best.actions)
    np.testing.assert_array_equal(result.best.trace["x"], np.cumsum(result.best.actions))
    # One child a worker, and its own. Each replay but the check of a used one starts another.
    started = max(workers, 1) + result.replays - 1
    assert 2 * max(workers, 1) < len(processes(tmp_path)) <= 2 * started


def test_requests_are_as_documented_and_every_key_of_an_answer_is_used():
    answers = """{
        "start": lambda: print(line, file=open("log", "a"), end="") or
            {"time_step": 0.5, "units": {"v": "m/s²"}},
        "reset": lambda: print(line, file=open("log", "a"), end="") or {"observation": [1, 2]},
        "step": lambda: print(line, file=open("log", "a"), end="") or
            {"done": True, "distance": 3, "signals": {"v": [1, 2.5], "on": True}},
    }"""
    simulator = Program([sys.executable, script(answers)], actors=[{"name": "a", "x": "v[0]"}])
    signals = simulator.describe_signals()
    assert (signals.time_step, signals.units, signals.actors[0].x) == (0.5, {"v": "m/s²"}, "v[0]")
    index, trace = simulator.simulate(np.array([[0.1, 1e-20], [0, 0]]), np.array([2.0]))
    assert index == -1
    np.testing.assert_equal(trace, {"v": [[1, 2.5]], "on": [True], "distance": [3]})
    assert Path("log").read_text().splitlines() == [
        '{"id":1,"type":"start","protocol":1,"worker":0}',
        '{"id":2,"type":"reset","initial_state":[2.0]}',
        '{"id":3,"type":"step","action":[0.1,1e-20]}',
    ]
    assert simulator.reset(NOTHING) == [1, 2]
    simulator.close()


def test_lines_longer_than_a_pipe_pass_both_ways():
    echo = '{"start": dict, "reset": lambda: {"observation": request["initial_state"]}}'
    simulator = Program([sys.executable, script(echo)])
    state = np.random.default_rng(0).standard_normal(10_000)
    assert simulator.reset(state) == state.tolist()
    simulator.close()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("exit", "exited with status 7"),
        ("segfault", r"died: .* \(signal 11\)"),
        ("hang", "did not answer within 0.5 s"),
        ("close", "did not answer"),
        ("endless", "wrote over 4,000,000 bytes"),
        ("twice", "wrote several lines"),
        ("late", 'wrote several lines|wrote a line without the "id"'),
        ("Loading...", "not JSON.*\nIt wrote: 'Loading...'"),
        ('{"id":%ld,"distance":nan}', "not JSON"),
        ("[" * 100_000, "not JSON"),
        (b'{"id":%ld,"signals":{"\xe9":1}}'.decode(errors="surrogateescape"), "not UTF-8"),
        ("[%ld]", "not a JSON object"),
        ('{"id":1}', 'without the "id"'),
        ('{"id":%ld,"fail":true}', "the key 'fail'. Its keys are id, failed"),
        ('{"id":%ld,"failed":"false"}', '"failed" must be true or false'),
        ('{"id":%ld,"failed":null}', '"failed" must be true or false'),
        ('{"id":%ld,"distance":NaN}', '"distance" must be a finite number'),
        ('{"id":%ld,"distance":1e999}', '"distance" must be a finite number'),
        ('{"id":%ld,"distance":true}', '"distance" must be a finite number'),
        ('{"id":%ld,"signals":{"x":[1,NaN]}}', '"signals" must be'),
        ('{"id":%ld,"signals":{"x":"1"}}', '"signals" must be'),
        ('{"id":%ld,"signals":[1]}', '"signals" must be'),
        ('{"id":%ld,"signals":{"distance":1}}', "kept for the distance to failure"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_fault_raises_with_stderr_and_the_next_episode_has_a_fresh_child(child, fault, message):
    waits = {"answer_timeout": 0.5} if fault in ("hang", "close") else {}
    simulator = Program([child, fault], **waits)
    with pytest.raises(SimulatorError) as raised:
        simulator.simulate(np.array([[2.5], [0], [0]]), NOTHING)
    assert re.search(message, str(raised.value))
    assert str(raised.value).endswith("Its standard error:\nthe wheel came off \ufffd")
    assert simulator.simulate(np.ones((9, 1)), NOTHING)[0] == 3
    simulator.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "arguments", "options"),
    [
        ("segfault", {}, {"workers": 0}),
        ("rubbish", {}, {"workers": 2}),
        ("hang", {"answer_timeout": 1}, {"workers": 0}),
        ("hang", {"answer_timeout": 1}, {"workers": 2}),
        ("hang", {}, {"workers": 2, "timeout": 1}),
    ],
)
def test_a_fault_is_an_error_outcome_and_the_search_goes_on(child, fault, arguments, options):
    result = search(walk(child, fault, **arguments), solver="random", budget=200, **options)
    assert result.best.verified
    assert result.errors == len(result.saved_errors) > 0
    for error in result.saved_errors.values():
        assert error.actions.max() > 2
        assert "the wheel came off" in error.message


@pytest.mark.slow
def test_errors_are_the_same_with_any_number_of_workers(child):
    results = [
        search(walk(child, "exit", "flood"), solver="random", budget=200, workers=workers)
        for workers in (0, 2)
    ]
    assert findings(results[0]) == findings(results[1])
    for result in results:
        (message,) = {error.message for error in result.saved_errors.values()}
        assert message.endswith("9\nthe wheel came off \ufffd")
        assert len(message) < 9000


@pytest.mark.slow
def test_a_child_that_ignores_the_end_of_its_input_is_killed(child, tmp_path):
    search(walk(child, "none", "linger"), budget=100, workers=0)
    assert Path("hanging").exists()
    assert not is_running(processes(tmp_path)[0])


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_a_stuck_child_does_not_outlive_a_killed_search(child, tmp_path, workers):
    problem = f"""
        horizon = 10
        simulator = {{ use = "program", command = ["{child}", "hang"] }}
        disturbance = {{ type = "gaussian", std = 2 }}
    """
    command = [*COMMAND, "run", write(tmp_path / "p.toml", problem), f"--workers={workers}"]
    with subprocess.Popen(command) as driver:
        wait_for(Path("hanging").exists)
        assert all(map(is_running, processes(tmp_path)))
        driver.kill()
    wait_for(lambda: not any(map(is_running, processes(tmp_path))))


def test_no_shell_reads_the_command():
    words = ["$HOME; touch made", "*", "a b", 7, "x" * 5000]
    answers = '{"start": lambda: {"units": dict(enumerate(sys.argv[1:]))}}'
    script(answers, "other folder/child.py")
    simulator = Program([sys.executable, "child.py", *words], cwd="other folder")
    assert list(simulator.describe_signals().units.values()) == [*map(str, words)]
    assert simulator.get_parameters()["command"][2:] == [*map(str, words)]
    simulator.close()


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        ([], {}, "command must be a list"),
        (["cc", {"path": "a"}], {}, "command must be a list"),
        (["no-such-program"], {}, "no program 'no-such-program' on the PATH"),
        ("./sim --fast", {}, "give it as a list of words"),
        (["./data"], {}, "not executable"),
        (["data"], {}, r"write \./data"),
        (["cc"], {"cwd": "data"}, "cwd must be a folder"),
        (["cc"], {"answer_timeout": 0}, "answer_timeout must be a number"),
    ],
)
def test_wrong_arguments_are_refused(command, arguments, message):
    Path("data").touch()
    with pytest.raises(InputError, match=message):
        Program(command, **arguments)


def test_a_program_that_cannot_start_stops_the_search():
    write(Path("sim"), "MZ").chmod(0o755)
    with pytest.raises(InputError, match="sim cannot be started: Exec format error"):
        search(walk("./sim"), workers=0)
    with pytest.raises(SimulatorError, match=r"(?s)could not be built.*status 1.*no licence"):
        search(walk(sys.executable, "-c", "exit('no licence')"), workers=0)


@pytest.mark.slow
@pytest.mark.parametrize("changed", ["child", "gains.csv"])
def test_a_run_is_not_resumed_after_the_program_or_its_files_change(child, changed):
    shutil.copy(child, "child"), Path("gains.csv").touch()
    command = "./child", "none", "gains.csv"
    problem = f"""
        horizon = 10
        simulator = {{ use = "program", command = {list(command)} }}
        disturbance = {{ type = "gaussian", std = 1 }}
    """
    search(write(Path("p.toml"), problem), budget=100, workers=0, out="run")
    assert resume("run", budget=200).steps > 100
    with Path(changed).open("ab") as file:
        file.write(b"0")
    with pytest.raises(InputError, match=f"simulator.command: the file {changed} has changed"):
        resume("run")


@pytest.mark.slow
def test_the_c_example_is_safe_undisturbed_and_fails_disturbed(tmp_path):
    folder = shutil.copytree(ROOT / "examples/c_program", tmp_path / "my models é")
    build = ["cc", "-Wall", "-Wextra", "-Werror", "-o", "lane_keeping", "lane_keeping.c", "-lm"]
    run(build, folder)
    assert (report := check(folder / "problem.toml")), report
    result = search(folder / "problem.toml", budget=5000, out="run")
    assert not result.nominal_fails
    assert result.best.verified
    assert abs(result.best.trace["y"][-1]) >= 0.85 > abs(result.best.trace["y"][:-1]).max()
    assert (result.signals.time_step, result.signals.unit_of("y")) == (0.1, "m")

    run([*build, "-O2"], folder)
    assert (
        "the file lane_keeping has changed" in cli("resume", "run", cwd=tmp_path, status=2).stderr
    )


def test_a_program_gets_empty_actions_if_only_its_start_is_searched():
    answers = """{
        "start": dict,
        "reset": lambda: globals().update(x=request["initial_state"][0]) or {},
        "step": lambda: {"failed": request["action"] == [] and x > 2, "distance": 2 - x},
    }"""
    problem = Problem(Program([sys.executable, script(answers)]), None, 2, Gaussian(1.0))
    assert search(problem, episodes=40, workers=0).best.surprise == pytest.approx(2, rel=0.05)
