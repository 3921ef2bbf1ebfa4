import inspect
import os
import pty
import re
import select
import shlex
import subprocess
from typing import Annotated

import pytest
from helpers import COMMAND, cli, cli_json, write_problem

from ast_sampling import InputError, open_run, search
from ast_sampling.cli import arguments
from ast_sampling.cli.arguments import parse
from ast_sampling.core.flags import Argument, Flag, takes
from ast_sampling.runs.settings import Settings


@pytest.mark.slow
def test_the_summarys_command_replays_the_run(tmp_path):
    first, second = (cli("run", "walk1d", "--budget", "3k", cwd=tmp_path) for _ in range(2))
    assert "Found a verified failure of walk1d" in first.stdout
    assert first.stderr == ""
    assert len(list((tmp_path / "runs").iterdir())) == 2
    arguments = shlex.split(second.stdout.partition("Replay it:")[2])[1:]
    assert "still fails: 2" in cli(*arguments, cwd=tmp_path).stdout


@pytest.mark.parametrize("workers", ["0", "1"])
def test_json_is_all_that_is_printed_even_by_a_chatty_simulator(tmp_path, workers):
    source = """
        print("importing")

        class Chatty(Walk):
            def simulate(self, actions, s_0):
                print("from Python")
                ctypes.CDLL(None).puts(b"from C")
                return super().simulate(actions, s_0)

        problem = walk(Chatty(3))
    """
    arguments = ["run", write_problem(tmp_path, source), "--episodes", "9", "--workers", workers]
    result = cli_json(*arguments, "--fail-if-found", cwd=tmp_path, status=1)
    assert result.keys() >= {
        "steps",
        "episodes",
        "failures",
        "errors",
        "nominal_fails",
        "first_failure_step",
    }
    assert result["best"].keys() >= {
        "surprise",
        "log_likelihood",
        "return",
        "initial_state",
        "verified",
    }
    assert len(result["best"]["actions"]) == result["best"]["failure_index"] + 1


def test_replay_against_another_problem_is_a_gate(tmp_path):
    search("walk1d", "random", budget=3000, workers=0, out="run")
    for simulator, status, verdict in [
        ("Walk(10)", 1, "still fails"),
        ("Walk(99)", 0, "no longer fails"),
        ("FaultyWalk(['raise'], 1)", 3, "error"),
    ]:
        problem = write_problem(tmp_path, f"problem = walk({simulator})")
        report = cli_json("replay", "run", "--problem", problem, cwd=tmp_path, status=status)
        assert [each["verdict"] for each in report["replays"]] == [verdict] * 2


def test_a_plain_replay_that_does_not_reproduce_exits_with_1_and_says_what_changed(tmp_path):
    search(write_problem(tmp_path, "problem = walk(Walk(10))"), budget=3000, workers=0, out="run")
    write_problem(tmp_path, "problem = walk(Walk(99))")
    assert "limit was 10 and is now 99" in cli("replay", "run", cwd=tmp_path, status=1).stdout


@pytest.mark.slow
def test_a_broken_simulator_exits_with_3_and_a_failed_check_with_1(tmp_path):
    problem = write_problem(tmp_path, "problem = walk(FaultyWalk(['raise'], 1))")
    assert "the wheel came off" in cli("run", problem, cwd=tmp_path, status=3).stderr
    assert "the wheel came off" in cli("check", problem, cwd=tmp_path, status=1).stdout


def test_bad_input_exits_with_2_before_anything_is_made(tmp_path):
    done = cli("run", "walk1d", "--solver", "randm", cwd=tmp_path, status=2)
    assert done.stderr == "error: unknown solver 'randm'. Did you mean 'random'?\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu walk1d", "Did you mean 'run'"),
        ("run", "PROBLEM"),
        ("run walk1d --budgte 5", "Did you mean '--budget'"),
        ("run walk1d --bud 5", "unknown option --bud"),
        ("run walk1d extra", "unrecognized arguments: extra"),
        ("run walk1d --budget lots", "budget must be a whole number"),
        ("run walk1d --budget 1.5", "budget must be a whole number"),
        ("run walk1d --budget 50,000", "budget must be a whole number"),
        ("run walk1d --budget -5", "budget must be greater than"),
        ("run walk1d --budget 1e30", "budget must be less than"),
        ("run walk1d --budget 40", "budget must be at least 90 steps"),
        ("run walk1d --budget 900 --episodes 9", "not both"),
        ("run walk1d --seed -1", "seed must be"),
        ("run walk1d --workers 9999", "workers must be less than"),
        ("run walk1d --timeout nan", "timeout must be"),
        ("run walk1d --timeout 1 --workers 0", "timeout needs a worker process"),
        ("run walk1d --reward suprise", "Did you mean 'surprise'"),
        ("run walk1d --out=", "out must be a path"),
        ("run walk1d --solver cem --option population=1e12", "population must be less than"),
        ("run walk1d --option 5", "NAME=VALUE"),
        ("run walk1d --solver cem --option populaton=5", "Did you mean 'population'"),
        ("run walk1d --solver ppo --option loop=closd", "Did you mean 'closed'"),
    ],
)
def test_each_bad_argument_is_named(line, message):
    def perform():
        options = parse(line.split())
        del options["command"]
        search(*options.pop("targets"), **options)

    with pytest.raises(InputError, match=message):
        perform()


@pytest.mark.parametrize("budget", ["50k", "50K", "5e4", "50_000", "0.05m", 5e4])
def test_ways_to_write_a_budget(budget):
    assert search("walk1d", "random", budget=budget, workers=0).settings["budget"] == 50_000


def test_list(tmp_path):
    listing = cli_json("list", cwd=tmp_path)
    assert listing["problems"].keys() >= {
        "crosswalk-easy",
        "crosswalk-medium",
        "crosswalk-hard",
        "walk1d",
    }
    assert listing["rewards"].keys() >= {"surprise", "log-likelihood", "mahalanobis"}
    assert listing["solvers"].keys() >= {"auto", "random", "cem", "ppo"}


def test_a_terminal_gets_a_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "run", "walk1d", "--budget", "3k", "--out", "run"]
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = b""
    while select.select([screen], [], [], 0)[0]:
        shown += os.read(screen, 100_000)
    assert f"{open_run('run').steps:,} steps, best return" in shown.decode()


def test_an_options_flag_help_and_signature_come_from_its_declaration(monkeypatch, capsys):
    class Extended(Settings):
        spin: Annotated[float, Flag("TURNS", "how far to spin", also_for=("resume",))] = 2.5

    @takes(Extended.fields_for("resume"))
    def command(folder: Annotated[str, Argument("DIR", "where")], **options):
        """Spins."""

    monkeypatch.setattr(arguments, "function_of", lambda name: command)
    options = parse(["resume", "here", "--spin", "3", "--workers", "2"])
    assert options == {"command": "resume", "targets": ["here"], "spin": "3", "workers": "2"}
    with pytest.raises(SystemExit):
        parse(["resume", "--help"])
    assert re.search(r"--spin TURNS +how far to spin \(default: 2.5\)", capsys.readouterr().out)
    assert inspect.signature(command).parameters["spin"].default == 2.5
    assert "spin: how far to spin" in command.__doc__
