"""Runs the real command, and compares results."""

import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from ast_sampling.core.arrays import leaves

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "ast_sampling"]


def cli(*arguments, cwd, status=0, **options):
    return run([*COMMAND, *arguments], cwd=cwd, status=status, **options)


def run(command, cwd, status=0, timeout=240, **options):
    done = subprocess.run(
        [*map(str, command)], cwd=cwd, capture_output=True, text=True, timeout=timeout, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(*arguments, **options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads(cli(*arguments, "--json", **options).stdout, parse_constant=refuse)


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(textwrap.dedent(text), encoding="utf-8")
    return file


def write_problem(folder, body, name="case.py"):
    """A problem file that can use all of toys.py."""
    header = f"import sys\nsys.path.append({str(ROOT / 'tests')!r})\nfrom toys import *\n"
    write(folder / name, header + textwrap.dedent(body))
    return f"{folder / name}:problem"


def findings(result):
    """All of a result that must not depend on workers or interruptions."""
    summary = result.to_dict()
    del summary["folder"], summary["repeated_episodes"]
    failures = [failure.to_dict() for failure in result.best_failures]
    errors = {index: error.actions.tolist() for index, error in result.saved_errors.items()}
    progress = [{k: v for k, v in row.items() if k != "seconds"} for row in result.progress]
    return summary, failures, errors, progress


def interrupt_after(steps):
    def on_progress(progress):
        if progress.tally.steps > steps:
            raise KeyboardInterrupt

    return on_progress


def assert_same_paths(ours, theirs):
    for name in vars(ours.episodes):
        np.testing.assert_array_equal(getattr(ours.episodes, name), getattr(theirs.episodes, name))
    np.testing.assert_array_equal(ours.initial_states, theirs.initial_states)
    np.testing.assert_equal(dict(leaves(ours.steps)), dict(leaves(theirs.steps)))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def slow_but_for(cases, *quick):
    """Parameters of which only `quick` run in `make test`."""
    return [pytest.param(each, marks=() if each in quick else pytest.mark.slow) for each in cases]
