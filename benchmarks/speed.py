"""The speed and memory figures of docs/benchmarks.md. Run it on an idle machine."""

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from ast_sampling import (
    ASTSimulator,
    BatchSampler,
    Gaussian,
    GaussianLSTMPolicy,
    Problem,
    load_problem,
    search,
)

COMMAND = [sys.executable, "-m", "ast_sampling"]
CROSSWALK = "crosswalk-medium"
EPISODES = 5000
PPO_STEPS = 500_000
PEERS = Path(__file__).parent / "peers"
TOOLBOX = PEERS.parents[1] / ".venv" / "peers" / "toolbox" / "bin" / "python"
# solver, milliseconds an episode, workers, seconds
FEEDING = [("auto", 100, 32, 20), ("auto", 100, 32, 180), ("cem", 100, 32, 20)]
FEEDING += [("random", 100, 32, 20), ("random", 10, 32, 20), ("random", 1, 32, 20)]


class SlowWalk(ASTSimulator):
    """A walk on three channels that takes `seconds` an episode, computing or asleep."""

    def __init__(self, seconds: float, sleeps: bool = False) -> None:
        self.seconds, self.sleeps = seconds, sleeps

    def simulate(self, actions, s_0):
        end = time.perf_counter() + self.seconds
        if self.sleeps:
            time.sleep(self.seconds)
        while time.perf_counter() < end:
            pass
        x = np.cumsum(actions[:, 0] * np.cos(np.arange(50) / 5) + 0.5 * actions[:, 1])
        hits = np.flatnonzero(x >= 30)
        return (int(hits[0]) if hits.size else -1), {"distance": np.maximum(30 - x, 0)}


def slow_walk(seconds: float, sleeps: bool = False) -> Problem:
    return Problem(SlowWalk(seconds, sleeps), Gaussian(np.ones(3)), horizon=50)


def timed(function: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def timed_search(*arguments: object, **options: object) -> float:
    """A stored one, in a fork, so that each pays for what a first search imports."""
    with tempfile.TemporaryDirectory() as folder:
        options["out"] = folder
        fork = multiprocessing.get_context("fork").Process(None, search, None, arguments, options)
        seconds = timed(lambda: (fork.start(), fork.join()))
    if fork.exitcode:
        sys.exit("the search ended in an error")
    return seconds


@contextmanager
def one_core() -> Iterator[None]:
    """For the driver and the workers that it starts, so that wall time is CPU time."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


@cache
def toolbox() -> dict[str, float]:
    """The figures of its fastest set-up, or none if it is not installed."""
    if not Path(options.toolbox).exists():
        print(f"No {options.toolbox}, so no ratios to the Toolbox. See docs/peers.md")
        return {}
    code = "import json, toolbox_speed as it; it.set_seed(0); print(json.dumps(it.medians(100)))"
    with one_core():
        done = subprocess.run([options.toolbox, "-c", code], cwd=PEERS, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode()[-2000:])
    figures = json.loads(done.stdout.splitlines()[-1])
    for name, value in figures.items():
        print(f"the Toolbox: {name}: {value:,.2f}", flush=True)
    return {"ppo" if name.startswith("PPO") else "sampler": each for name, each in figures.items()}


def lstm_sampler() -> dict[str, float]:
    problem = load_problem(CROSSWALK)
    with one_core(), BatchSampler(problem, GaussianLSTMPolicy(problem)) as sampler:
        started = time.perf_counter()
        steps = sum(sampler.obtain_samples(itr, 50_000).lengths.sum() for itr in range(20))
        rate = steps / (time.perf_counter() - started)
    ratio = {"times the Toolbox's speed": rate / toolbox()["sampler"]} if toolbox() else {}
    return {"steps a second": rate} | ratio


def ppo_search() -> dict[str, float]:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["run", "crosswalk-easy", "--solver", "ppo", "--budget", str(PPO_STEPS)]
        subprocess.run([*COMMAND, *arguments], cwd=folder, capture_output=True, check=True)
    seconds = used() - before
    theirs = toolbox().get("ppo", 0) * PPO_STEPS / 50_000
    return {"CPU seconds": seconds} | (
        {"times the Toolbox's speed": theirs / seconds} if theirs else {}
    )


def random_search() -> dict[str, float]:
    problem, steps = load_problem(CROSSWALK), 50_000_000
    simulator, law, rng = problem.simulator, problem.disturbance, np.random.default_rng(0)
    starts = np.tile(problem.initial_state, (500, 1))

    def bare() -> None:
        for _ in range(steps // (500 * 50)):
            simulator.simulate_batch(rng.standard_normal((500, 50, 6)) * law.scale, starts)

    with one_core():
        whole = timed_search(CROSSWALK, "random", budget=steps)
        return {"steps a second": steps / whole, "times the bare kernel": whole / timed(bare)}


def overhead() -> dict[str, float]:
    problem = slow_walk(0.01)
    actions = np.random.default_rng(0).standard_normal((EPISODES, 50, 3))
    bare = timed(lambda: [problem.simulator.simulate(each, ()) for each in actions])
    one, two = (timed_search(problem, episodes=EPISODES, workers=n) for n in (1, 2))
    return {"per cent added": 100 * (one / bare - 1), "times faster with two workers": one / two}


def start_up() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        commands = {"--help": ["--help"], "three episodes": ["run", "walk1d", "--episodes", "3"]}
        options = {"cwd": folder, "capture_output": True, "check": True}
        return {
            f"seconds for {name}": timed(subprocess.run, [*COMMAND, *arguments], **options)
            for name, arguments in commands.items()
        }


def worker_memory() -> dict[str, float]:
    def resident(_: object) -> list[int]:
        return [each.memory_info().rss for each in (psutil.Process(), psutil.Process().parent())]

    problem = load_problem("walk1d")
    with BatchSampler(problem, GaussianLSTMPolicy(problem)) as sampler:
        sampler.obtain_samples(0, 1_000_000)
        worker, keeper = sampler.run_on_workers(resident)[0]
    return {"MB in the worker": worker / 1e6, "MB in its keeper": keeper / 1e6}


def feeding() -> dict[str, float]:
    """The mean number of workers that are inside a sleeping simulator, once all have started."""

    def busy(solver: str, milliseconds: int, workers: int, limit: int) -> float:
        problem = slow_walk(milliseconds / 1000, sleeps=True)
        rows = search(problem, solver, workers=workers, budget="1e9", time_limit=limit).progress
        episodes, seconds = (rows[-1][key] - rows[0][key] for key in ("episodes", "seconds"))
        return episodes * milliseconds / 1000 / seconds

    return {"{}, {} ms, {} workers, {} s".format(*case): busy(*case) for case in FEEDING}


MEASURES = [lstm_sampler, ppo_search, random_search, overhead, start_up]
MEASURES += [worker_memory, feeding]

if __name__ == "__main__":
    names = [measure.__name__ for measure in MEASURES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--toolbox", default=TOOLBOX, help="the Python that has the AST Toolbox")
    options = parser.parse_args()
    for measure in (each for each in MEASURES if each.__name__ in options.only):
        runs = [measure() for _ in range(options.repeats)]
        for name in runs[0]:
            median = statistics.median(run[name] for run in runs)
            print(f"{measure.__name__}: {name}: {median:,.2f}", flush=True)
