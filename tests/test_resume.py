"""Real interruptions of the real command."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import COMMAND, cli, findings, is_running, wait_for, write, write_problem
from toys import Walk, walk

from ast_sampling import Gaussian, InputError, open_run, resume, search

SLOW = """
    import pathlib, subprocess

    class Slow(FaultyWalk):
        def __init__(self):
            super().__init__(["raise"], share=0.005)
            child = subprocess.Popen(["sleep", "600"])
            pathlib.Path(f"{{child.pid}}.pid").touch()

        def simulate(self, actions, s_0):
            time.sleep({seconds})
            with open("calls", "a") as calls:
                calls.write(".")
            return super().simulate(actions, s_0)

    problem = walk(Slow)
"""


@contextlib.contextmanager
def running(*arguments):
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def stored(folder="run"):
    return open_run(folder) if Path(folder, "run.db").exists() else None


def kill_and_see_no_process_left(process):
    family = [each.pid for each in psutil.Process(process.pid).children(recursive=True)]
    process.kill()
    process.wait()
    wait_for(lambda: not any(map(is_running, family)))
    wait_for(lambda: not any(is_running(int(file.stem)) for file in Path().glob("*.pid")))


@pytest.mark.slow
def test_each_kill_resumes_to_the_uninterrupted_result(tmp_path):
    problem = write_problem(tmp_path, SLOW.format(seconds=0.005))
    arguments = ["run", problem, "--episodes", "900", "--workers", "2", "--out"]
    with running(*arguments, "whole") as process:
        assert process.wait() == 0
    rng, cut_at = random.Random(0), []
    for kill in range(3):
        with running(*arguments, folder := f"killed-{kill}") as process:
            # By the simulator's count, since a clock may run out after the search has.
            calls = Path("calls").stat().st_size + rng.randrange(1, 700)
            wait_for(lambda: Path("calls").stat().st_size > calls)  # noqa: B023
            kill_and_see_no_process_left(process)
        assert stored(folder).status == "unfinished"
        cut_at.append(stored(folder).episodes)
        cli("resume", folder, cwd=tmp_path)
        assert findings(stored(folder)) == findings(stored("whole"))
        np.testing.assert_equal(stored(folder).history.steps(), stored("whole").history.steps())
    assert 0 < max(cut_at) < 900


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_the_resume_command(tmp_path, number):
    problem = write_problem(tmp_path, SLOW.format(seconds=0.005))
    with running("run", problem, "--budget", "10m", "--out", "my run") as process:
        wait_for(lambda: (result := stored("my run")) and result.steps)
        with pytest.raises(InputError, match="another process is writing"):
            resume("my run")
        process.send_signal(number)
        assert process.wait() == 130
        assert "ast-sampling resume 'my run'" in process.stdout.read()
    assert stored("my run").status == "unfinished"
    assert not any(is_running(int(file.stem)) for file in Path().glob("*.pid"))


@pytest.mark.slow
def test_a_failure_reaches_the_disk_while_the_next_episode_hangs_and_is_not_run_again(tmp_path):
    source = """
        import pathlib

        class HangsAfterFailing(Walk):
            def simulate(self, actions, s_0):
                if pathlib.Path("failed").exists():
                    misbehave("spin")
                index, trace = super().simulate(actions, s_0)
                with open("calls", "a") as calls:
                    calls.write(".")
                if index >= 0 and not pathlib.Path("mended").exists():
                    pathlib.Path("failed").touch()
                # Longer than a piece, so that the failure and the hang are never in one.
                time.sleep(0 if pathlib.Path("mended").exists() else 0.21)
                return index, trace

        problem = walk(HangsAfterFailing(7))
    """
    arguments = ["run", write_problem(tmp_path, source), "--solver", "random", "--episodes", "20"]
    with running(*arguments, "--out", "run") as process:
        wait_for(lambda: (result := stored()) and result.best)
        kill_and_see_no_process_left(process)
    Path("failed").rename("mended")
    assert resume("run").episodes == len(Path("calls").read_text()) == 20


def test_the_budget_can_grow_but_not_shrink():
    first = search("walk1d", "cem", budget=10_000, workers=0, out="run")
    assert findings(resume("run")) == findings(first)
    more = resume("run", budget="30k")
    assert 29_000 < more.steps <= 30_000
    assert more.best.verified
    assert more.best.surprise < first.best.surprise
    assert more.first_failure_step == first.first_failure_step
    with pytest.raises(InputError, match="can only grow"):
        resume("run", budget=20_000)
    with pytest.raises(InputError, match="seed cannot change"):
        resume("run", seed=1)


@pytest.mark.slow
def test_a_time_limit_stops_a_run_that_can_then_go_on():
    first = search("walk1d", "random", budget="1e12", time_limit=1, workers=0, out="run")
    assert first.status == "time limit"
    assert first.best is None or first.best.verified
    assert resume("run", time_limit=2).steps > first.steps


@pytest.mark.slow
def test_a_full_disk_is_a_clear_error_and_leaves_a_run_that_resumes(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    arguments = ["run", "walk1d", "--solver", "cem", "--budget", "20k", "--keep", "100", "--out"]
    done = cli(*arguments, "run", cwd=tmp_path, status=2, preexec_fn=limit_files)
    assert "Is the disk full" in done.stderr
    assert "Traceback" not in done.stderr
    assert stored().status == "unfinished"
    cli(*arguments, "whole", cwd=tmp_path)
    assert findings(resume("run")) == findings(stored("whole"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"horizon": 31}, "horizon was 30 and is now 31"),
        ({"simulator": Walk(11)}, "simulator.limit was 10.0 and is now 11"),
        ({"disturbance": Gaussian(2.0)}, r"disturbance.std was \[1.0\] and is now \[2.0\]"),
        ({"initial_state": [1]}, "initial_state"),
        ({"reward": "mahalanobis"}, "reward.class was 'Surprise'"),
        ({"version": "2"}, "version was '1' and is now '2'"),
    ],
)
def test_changed_settings_are_refused_by_name(change, message):
    problem = walk(version="1")
    search(problem, "random", budget=300, workers=0, out="run")
    with pytest.raises(InputError, match=message):
        resume("run", problem=problem.replace(**change), budget=600)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["edited.py", "edited_neighbour.py", "gains.csv"])
def test_changed_source_and_declared_files_are_refused_by_name(tmp_path, name):
    write(tmp_path / "edited_neighbour.py", "LIMIT = 10\n")
    write(tmp_path / "gains.csv", "1\n")
    source = (
        "from edited_neighbour import LIMIT\nproblem = walk(Walk(LIMIT), files=['gains.csv'])\n"
    )
    search(write_problem(tmp_path, source, "edited.py"), "random", budget=300, workers=0, out="run")
    assert resume("run", budget=600).steps > 300
    with (tmp_path / name).open("a") as file:
        file.write("2\n")
    with pytest.raises(InputError, match=f"{name}.* has changed"):
        resume("run", budget=900)


def test_a_change_to_code_found_through_sys_path_is_refused(tmp_path):
    write(tmp_path / "lib/far_controller.py", "GAIN = 1")
    source = f"sys.path.append({str(tmp_path / 'lib')!r})\nimport far_controller\nproblem = walk()"
    search(write_problem(tmp_path / "case", source), "random", budget=300, workers=0, out="run")
    write(tmp_path / "lib/far_controller.py", "GAIN = 0.5")
    with pytest.raises(InputError, match=r"far_controller\.py has changed"):
        resume("run", budget=900)


class Stateful(Walk):
    def __init__(self, gain, library=os):
        super().__init__()
        self._g, self.started, self.environment = gain, time.time(), library.environ


def test_settings_are_the_constructors_arguments_and_never_state_or_the_environment(monkeypatch):
    monkeypatch.setenv("A_SECRET", "do-not-store-me")
    search(walk(Stateful(1)), "random", budget=300, workers=0, out="run")
    assert b"do-not-store-me" not in Path("run/run.db").read_bytes()
    assert resume("run", problem=walk(Stateful(1)), budget=600).steps > 300
    with pytest.raises(InputError, match="gain was 1 and is now 2"):
        resume("run", problem=walk(Stateful(2)))
