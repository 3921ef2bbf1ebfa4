"""For each solver and problem: the steps to the first failure, and the best surprise by budget.

Each cell is the median over the seeds, with the least and the greatest in brackets. For an exact
problem the surprise is a multiple of the optimum. A dash means that no failure was found.
"""

import argparse
import itertools
import math
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from exact_problems import EXACT
from law_problems import LAWS

from ast_sampling import available, load_problem, search

CROSSWALKS = ["crosswalk-easy", "crosswalk-medium", "crosswalk-hard"]
GROUPS = {"crosswalks": CROSSWALKS, "exact": list(EXACT), "laws": list(LAWS)}
BUDGETS = {"200 episodes": None, "50k": 50_000, "500k": 500_000}
# Without this, a problem of one step would get 500,000 episodes.
MOST_EXACT_EPISODES = 10_000


def run(name: str, solver: str, budget: str, seed: int, reward: str | None) -> tuple[float, float]:
    """The steps to the first failure, and the best failure's score."""
    steps = BUDGETS[budget]
    if name in EXACT | LAWS:
        exact = (EXACT | LAWS)[name]()
        problem, unit = exact.problem, exact.optimum
        steps = steps and min(steps, MOST_EXACT_EPISODES * problem.horizon)
    else:
        problem, unit = load_problem(name), 1.0
    episodes = None if steps else 200
    result = search(
        problem, solver, budget=steps, episodes=episodes, seed=seed, workers=0, reward=reward
    )
    if result.best is None or not result.best.verified:
        return math.inf, math.inf
    return result.first_failure_step, -result.best.return_ / unit


def cell(values: list[float], digits: int, sign: int = 1) -> str:
    def number(value: float) -> str:
        return f"{sign * value:,.{digits}f}" if math.isfinite(value) else "-"

    if not math.isfinite(min(values)):
        return "-"
    return f"{number(np.median(values))} [{number(min(values))}, {number(max(values))}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", default=list(GROUPS), help="names or groups")
    parser.add_argument("--solvers", nargs="+", default=list(available("solvers")))
    parser.add_argument("--budgets", nargs="+", default=list(BUDGETS), choices=BUDGETS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--reward", help="show this reward's return instead of the surprise")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()

    problems = [name for each in options.problems for name in GROUPS.get(each, [each])]
    rows = list(itertools.product(problems, options.solvers))
    print(f"| problem | solver | first failure | {' | '.join(options.budgets)} |")
    print("| --- " * (3 + len(options.budgets)) + "|")
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        futures = {
            (row, budget): [
                pool.submit(run, *row, budget, seed, options.reward)
                for seed in range(options.seeds)
            ]
            for row, budget in itertools.product(rows, options.budgets)
        }
        for row in rows:
            results = [
                [each.result() for each in futures[row, budget]] for budget in options.budgets
            ]
            digits, sign = 2 if row[0] in EXACT | LAWS else 1, -1 if options.reward else 1
            firsts = cell([first for first, _ in results[-1]], 0)
            scores = [cell([score for _, score in each], digits, sign) for each in results]
            print(f"| {' | '.join([*row, firsts, *scores])} |", flush=True)


if __name__ == "__main__":
    main()
