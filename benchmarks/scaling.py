"""The time, peak memory and disk space of a run, and of one ten times as long."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from ast_sampling import open_run

RUNS = [
    ("walk1d", "random", 20_000_000),
    ("walk1d", "cem", 5_000_000),
    ("crosswalk-medium", "auto", 500_000),
]


def measure(problem: str, solver: str, budget: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["run", problem, "--solver", solver, "--budget", str(budget), "--out", folder]
        command = [sys.executable, "-m", "ast_sampling", *arguments, "--json"]
        run, memory, disk = psutil.Popen(command, stdout=subprocess.PIPE), 0, 0
        while run.poll() is None:
            with contextlib.suppress(psutil.Error, FileNotFoundError):
                family = [run, *run.children(recursive=True)]
                memory = max(memory, sum(each.memory_info().rss for each in family))
                disk = max(disk, sum(file.stat().st_size for file in Path(folder).iterdir()))
            time.sleep(0.05)
        steps, seconds = json.load(run.stdout)["steps"], open_run(folder).seconds
    figures = f"{steps:,} | {seconds:.1f} | {memory / 1e6:.0f} | {disk / 1e6:.2f}"
    return f"| {problem} | {solver} | {figures} |"


if __name__ == "__main__":
    print("| problem | solver | steps | seconds | peak memory, MB | peak folder, MB |")
    print("| --- " * 6 + "|")
    for problem, solver, budget in RUNS:
        for factor in (1, 10):
            print(measure(problem, solver, factor * budget), flush=True)
