"""How true a failure probability is under a law that was fitted to a log, and how fast `fit` is.

Prints Markdown. A cell is the median over the seeds, with the least and the greatest in brackets.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from known_processes import PROCESSES, Floats, excursions
from solvers import cell

from ast_sampling import Disturbance, fit

HORIZON, EPISODES, AT_ONCE = 50, 60_000, 10_000
RARITIES = np.array([1e-2, 1e-3])


def sampled(draw: Callable[[], Floats], episodes: int) -> Floats:
    return np.concatenate([excursions(draw()) for _ in range(episodes // AT_ONCE)])


def under(law: Disturbance, rng: np.random.Generator) -> Floats:
    shape = AT_ONCE, HORIZON, law.size
    return sampled(lambda: law.from_normal(rng.standard_normal(shape)), EPISODES)


def accuracy(name: str, seeds: range, trips: int, steps: int) -> str:
    process, rng = PROCESSES[name], np.random.default_rng(0)
    truth = sampled(lambda: process(rng, AT_ONCE, HORIZON), 5 * EPISODES)
    limits = np.quantile(truth, 1 - RARITIES)

    def ratios(law: Disturbance) -> Floats:
        return (under(law, rng)[:, None] > limits).mean(axis=0) / (truth[:, None] > limits).mean(0)

    rows, chosen, flags = [], Counter[str](), np.zeros(2, int)
    for seed in seeds:
        log = list(process(np.random.default_rng(seed), trips, steps))
        fitted, forced = (fit(log, horizon=HORIZON, law=law) for law in ("auto", "gaussian"))
        rows.append([*ratios(fitted.disturbance), ratios(forced.disturbance)[1]])
        chosen.update(each["law"] for each in fitted.candidates if each["is_chosen"])
        flags += fitted.diagnosis.is_missed, forced.diagnosis.is_missed
    cells = [cell(list(column), 2) for column in zip(*rows, strict=True)]
    flagged = [f"{count} of {len(seeds)}" for count in flags]
    row = [name, chosen.most_common(1)[0][0], *cells[:2], flagged[0], cells[2], flagged[1]]
    return f"| {' | '.join(row)} |"


def speed(name: str) -> str:
    values = PROCESSES[name](np.random.default_rng(0), 200, 5000).reshape(1_000_000, -1)
    rows, names = np.arange(len(values)), ["a", "b"][: values.shape[1]]
    with tempfile.TemporaryDirectory() as folder:
        file, table = Path(folder, "log.csv"), np.c_[rows // 5000, rows % 5000 / 10, values]
        np.savetxt(file, table, "%.6g", ",", header=",".join(["trip", "time", *names]), comments="")
        command = [sys.executable, "-m", "ast_sampling", "fit", str(file), "--columns", *names]
        started = time.perf_counter()
        options = ["--time", "time", "--group", "trip", "--out", f"{folder}/law.toml"]
        subprocess.run([*command, *options], check=True, capture_output=True)
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return f"| {name} | {time.perf_counter() - started:.0f} s | at most {megabytes:.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "speed"])
    parser.add_argument("--kinds", nargs="+", choices=PROCESSES, default=list(PROCESSES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--trips", type=int, default=200)
    parser.add_argument("--steps", type=int, default=500)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    if given.measure == "accuracy":
        print("| log | law chosen | at 1e-2 | at 1e-3 | flagged | Gaussian at 1e-3 | flagged |")
    for name in given.kinds:
        is_speed = given.measure == "speed"
        print(
            speed(name) if is_speed else accuracy(name, seeds, given.trips, given.steps), flush=True
        )


if __name__ == "__main__":
    main()
