"""How near `auto` comes to the likeliest failure in few episodes, on rough and noisy simulators.

Prints Markdown: each row's own table as it is measured, and then all rows beside their targets. A
cell is the median over the seeds, with the least and the greatest in brackets. A dash means that no
failure was found, or with jitter none that recurs half the time.
"""

import argparse
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from plants import HELD_OUT, OPTIMA, PLANTS, TUNING, arch
from solvers import CROSSWALKS, cell

from ast_sampling import ASTSimulator, load_problem, search

SETS = {"tuning": TUNING, "held-out": HELD_OUT}
WORKERS = 32
LEAST_RECURRENCE = 0.5
Line = tuple[str, str, str]  # of the last table: the measure, the target and what was measured


@dataclass(frozen=True)
class PlantRow:
    measure: str
    target: str
    condition: str
    episodes: int
    batch: int | None = None


PLANT_ROWS = {
    "exact": PlantRow("100 episodes, exact", "median 1.1, worst 1.5", "exact", 100),
    "rounded": PlantRow("100 episodes, rounded", "median 1.1, worst 1.5", "rounded", 100),
    "30": PlantRow("30 episodes, exact", "median 1.5", "exact", 30),
    "30-rounded": PlantRow("30 episodes, rounded", "median 1.5", "rounded", 30),
    "jitter": PlantRow("300 episodes, jitter", "median 1.25, worst 2", "jitter", 300),
    "batch": PlantRow("10 rounds of 32", "median 1.25", "exact", 10 * WORKERS, WORKERS),
}


def search_plant(row: PlantRow, solver: str, name: str, seed: int) -> tuple[float, float, float]:
    """The best surprise over the optimum, how often it recurs, and the seconds an episode."""
    plant, started = PLANTS[name], time.process_time()
    problem = plant.problem(row.condition)
    result = search(problem, solver, episodes=row.episodes, batch=row.batch, seed=seed, workers=0)
    seconds = (time.process_time() - started) / result.episodes
    if (best := result.best) is None or not best.verified:
        return math.inf, 0.0, seconds
    rate = plant.recurrence(best.actions, best.initial_state) if row.condition == "jitter" else 1.0
    return best.surprise / OPTIMA[name] if rate >= LEAST_RECURRENCE else math.inf, rate, seconds


def search_crosswalk(solver: str, name: str, seed: int) -> float:
    best = search(load_problem(name), solver, episodes=200, seed=seed, workers=0).best
    return best.surprise if best and best.verified else math.inf


def episodes_to_falsify(solver: str, episodes: int, name: str, seed: int) -> float:
    problem = arch.problem(name)
    result = search(
        problem, solver, episodes=episodes, seed=seed, workers=0, stop_at_first_failure=True
    )
    return math.ceil(result.first_failure_step / problem.horizon) if result.failures else math.inf


def seconds_of_a_long_search(solver: str, name: str, seed: int) -> float:
    search(name, "random", episodes=10, workers=0)  # compiles the simulator
    started = time.process_time()
    search(name, solver, budget=500_000, seed=seed, workers=0)
    return time.process_time() - started


class Slow(ASTSimulator):
    """A plant whose episodes take a second each. It logs when they start and end."""

    def __init__(self, name: str, log: str) -> None:
        self.name, self.log = name, log
        self.simulator = PLANTS[name].problem().simulator

    def describe_signals(self):
        plant = PLANTS[self.name]  # loads the compiled equations, as a part of starting up
        plant.run(np.zeros((1, 1, len(plant.noise))), np.zeros((1, len(plant.initial))))
        return self.simulator.describe_signals()

    def simulate(self, actions, s_0):
        started = time.time()
        indices, trace = self.simulator.simulate_batch(actions[None], s_0[None])
        time.sleep(1)
        with Path(self.log, str(os.getpid())).open("a") as log:
            print(started, time.time(), file=log)
        return indices[0], {name: values[0] for name, values in trace.items()}


def workers_busy(solver: str, seed: int, workers: int = WORKERS, rounds: int = 10) -> list[float]:
    """On average over the solver's rounds, and with the undisturbed episode and the replays."""
    with tempfile.TemporaryDirectory() as log:
        problem = PLANTS["lane_keeping"].problem().replace(simulator=Slow("lane_keeping", log))
        options = {"workers": workers, "batch": workers, "startup_timeout": 600}
        result = search(problem, solver, episodes=rounds * workers, seed=seed, **options)
        times = np.vstack([np.loadtxt(file, ndmin=2) for file in Path(log).iterdir()])
    times = times[times[:, 0].argsort()]
    searching = times[1 : 1 + result.judged]
    return [np.diff(each).sum() / np.ptp(each) for each in (searching, times)]


def print_table(header: list[str], rows: Iterable[Iterable[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def figure(value: float, digits: int = 2) -> str:
    return f"{value:.{digits}f}" if math.isfinite(value) else "-"


class Benchmark:
    """Each method measures a row: it prints the details, and gives lines for the last table."""

    def __init__(self, options: argparse.Namespace, pool: Executor) -> None:
        self.options, self.pool, self.solver = options, pool, options.solver
        self.seeds = range(options.first_seed, options.first_seed + (options.seeds or 5))

    def measured(self, run: Callable, names: Iterable[str], seeds: range | None = None) -> dict:
        futures = {
            name: [self.pool.submit(run, name, seed) for seed in seeds or self.seeds]
            for name in names
        }
        return {name: np.array([each.result() for each in runs]) for name, runs in futures.items()}

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in (self.options.plants or [name])]

    def plants(self, row: PlantRow) -> Iterator[Line]:
        for group in [self.options.set] if self.options.set else SETS:
            runs = self.measured(partial(search_plant, row, self.solver), self.chosen(SETS[group]))
            if not runs:
                continue
            measure = f"{row.measure}, {group} plants"
            print_table(
                [measure, "inputs", "optimum", "best over it", "recurs", "seconds an episode"],
                (
                    [
                        name,
                        str(PLANTS[name].size),
                        figure(OPTIMA[name]),
                        *map(cell, each.T, (2, 2, 3)),
                    ]
                    for name, each in runs.items()
                ),
            )
            ratios, rates, seconds = np.median(list(runs.values()), axis=1).T
            found = f"median {figure(np.median(ratios))}, worst {figure(ratios.max())}"
            yield f"best surprise over the optimum: {measure}", row.target, found
            if row.condition == "jitter":
                found = f"median {np.median(rates):.2f}, least {rates.min():.2f}"
                yield f"how often it recurs: {measure}", "0.5", found
            if row == PLANT_ROWS["exact"]:
                found = f"median {np.median(seconds):.3f}, worst {seconds.max():.3f}"
                yield f"CPU seconds an episode: {measure}", "under 0.3", found

    def busy(self) -> Iterator[Line]:
        searching, whole = np.transpose([workers_busy(self.solver, seed) for seed in self.seeds])
        yield "episodes of 1 s, 32 workers, batch=32: workers busy", "26", cell(searching, 1)
        yield "the same, with the undisturbed episode and verification", "26", cell(whole, 1)

    def crosswalks(self) -> Iterator[Line]:
        runs = self.measured(partial(search_crosswalk, self.solver), CROSSWALKS)
        for name, target in zip(CROSSWALKS, ("120", "52", "105"), strict=True):
            yield f"{name}, best surprise at 200 episodes", target, cell(runs[name], 1)

    def arch(self) -> Iterator[Line]:
        """Ten runs, as in the competition. A mean counts a run that fails as its whole budget."""
        most, names = self.options.arch_episodes, self.chosen(arch.REQUIREMENTS)
        seeds = range(self.seeds.start, self.seeds.start + (self.options.seeds or 10))
        ours, uniform = (
            self.measured(partial(episodes_to_falsify, solver, most), names, seeds)
            for solver in (self.solver, "random")
        )

        def mean(episodes: np.ndarray) -> float:
            return np.minimum(episodes, most).mean()

        def outcome(episodes: np.ndarray) -> str:
            return f"{np.isfinite(episodes).sum()} of {len(seeds)} ({mean(episodes):.1f})"

        print_table(
            [f"falsified within {most:,} (mean episodes)", self.solver, "uniform draws"],
            ([name, outcome(ours[name]), outcome(uniform[name])] for name in names),
        )
        for name in names:
            if name.startswith(("AT1", "AT6")):
                yield f"{name}, mean episodes", "25", figure(mean(ours[name]), 1)
        if "CCx" in names:
            found = f"{(ours['CCx'] <= 100).sum()} of {len(seeds)}"
            yield "CCx, runs that falsify it within 100 episodes", "all", found
        if names:
            ratio, name = max((mean(ours[name]) / mean(uniform[name]), name) for name in names)
            yield "ARCH-COMP, most episodes over uniform draws'", "2", f"{ratio:.2f}, on {name}"

    def time(self) -> Iterator[Line]:
        (runs,) = self.measured(
            partial(seconds_of_a_long_search, self.solver), ["crosswalk-medium"]
        ).values()
        before = self.options.seconds_before
        target = f"{1.5 * before:.1f}" if before else "1.5 times --seconds-before"
        yield "CPU seconds of 500k steps on crosswalk-medium", target, cell(runs, 1)


def main() -> None:
    rows = [*PLANT_ROWS, "busy", "crosswalks", "arch", "time"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", default=rows, choices=rows)
    parser.add_argument("--plants", nargs="+", choices=[*PLANTS, *arch.REQUIREMENTS])
    parser.add_argument("--set", choices=SETS, help="only these plants")
    parser.add_argument("--seeds", type=int, help="how many (default: 5, and 10 for arch)")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="searches at once")
    parser.add_argument("--solver", default="auto")
    parser.add_argument("--arch-episodes", type=int, default=1500, help="the budget of an arch run")
    parser.add_argument("--seconds-before", type=float, help="an earlier release's `time` row")
    options = parser.parse_args()

    lines: list[Line] = []
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        benchmark = Benchmark(options, pool)
        for row in options.rows:
            is_plants = row in PLANT_ROWS
            lines += benchmark.plants(PLANT_ROWS[row]) if is_plants else getattr(benchmark, row)()
    print_table(["measure", "target", "measured"], lines)


if __name__ == "__main__":
    main()
