"""Peak memory at a million values an episode: python benchmarks/large_episodes.py --help

Each command runs in a process of its own, with the simulator in it. The least surprise is 8.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import ast_sampling as ast

SHAPES = ("100000x10", "10000x100", "1000x1000", "100x10000")
COMMANDS = ("run", "explain", "report", "export")


class Sum(ast.ASTSimulator):
    """Fails when the first channel's running sum reaches 4 of its final deviations."""

    def simulate(self, actions: Any, s_0: Any) -> Any:
        x = np.cumsum(actions[:, 0]) / np.sqrt(len(actions))
        self._distance = max(0.0, 4 - x.max())
        return (int(np.argmax(x >= 4)) if x.max() >= 4 else -1), {"x": x}

    def get_reward_info(self) -> Any:
        return {"distance": self._distance}


def measured(command: str, shape: str, solver: str, episodes: int, folder: str) -> str:
    horizon, channels = map(int, shape.split("x"))
    problem = ast.Problem(Sum(), ast.Gaussian(np.ones(channels)), horizon)
    if command == "run":
        ast.search(problem, solver, episodes=episodes, workers=0, out=folder)
    elif command == "explain":
        ast.explain(folder, problem=problem)
    elif command == "report":
        ast.write_report(folder)
    else:
        ast.export(folder, "csv")
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"{gigabytes:.1f} GB, {time.process_time():.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="each HORIZONxCHANNELS")
    parser.add_argument("--solvers", nargs="+", default=["auto"])
    parser.add_argument("--only-run", action="store_true")
    parser.add_argument("--episodes", type=int, default=200)
    given = parser.parse_args()
    commands = COMMANDS[:1] if given.only_run else COMMANDS
    print(f"| shape | solver | {' | '.join(commands)} |\n{'| --- ' * (2 + len(commands))}|")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as processes:
        for shape in given.shapes:
            for solver in given.solvers:
                with tempfile.TemporaryDirectory() as folder:
                    case = shape, solver, given.episodes, folder
                    cells = [processes.submit(measured, each, *case).result() for each in commands]
                print(f"| {shape} | {solver} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
