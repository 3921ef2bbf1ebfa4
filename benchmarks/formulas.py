"""How the cost of a formula grows with the horizon and its size: python benchmarks/formulas.py"""

import time
import tracemalloc
from collections.abc import Callable

import numpy as np

from ast_sampling.core.requirements.formula import Formula

HORIZONS = (1000, 10_000, 100_000)
SHAPES = (
    "always(x > 0)",
    "always(x > 0 implies eventually(y > 0))",
    "always(x > 0 implies eventually[0, 500](y > 0))",
    "always(x > 0 implies (y > 0 until x < 0))",
    "always(x > 0 implies eventually[0, 500] always[0, 5](y > 0))",
    "always(always(x > 0) or always(y > 0))",
)
SIZES = (10, 100, 1000)
CHAINS = {
    "and": lambda n: " and ".join(f"always(x > {i})" for i in range(n)),
    "iff": lambda n: "always(" + " iff ".join(f"x > {i}" for i in range(n)) + ")",
    "+": lambda n: "always(" + " + ".join(["x"] * n) + " > 0)",
}


def whole(text: str, signals: dict[str, np.ndarray]) -> None:
    rows = len(signals["x"])
    batch = {name: values[None] for name, values in signals.items()}
    Formula(text, None, rows).after_each_step(batch, np.arange(rows)[None] == rows - 1)


def stepwise(text: str, signals: dict[str, np.ndarray]) -> None:
    rows = len(signals["x"])
    running = Formula(text, None, rows).start()
    for row in range(rows):
        running.after_step(signals, row, row == rows - 1)


def cost(text: str, horizon: int) -> str:
    """The signals sink, which is the worst case: each row lowers the bound on all before it."""
    walks = np.random.default_rng(0).normal(-0.3, 1, (2, horizon)).cumsum(axis=1)
    signals = dict(zip("xy", walks, strict=True))

    def seconds(route: Callable[..., None]) -> float:
        started = time.process_time()
        route(text, signals)
        return time.process_time() - started

    times = f"{seconds(whole):.3f} / {seconds(stepwise):.3f} s"
    tracemalloc.start()
    whole(text, signals)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{times}, {peak / 1e6:.1f} MB"


if __name__ == "__main__":
    cost(SHAPES[0], 10)  # builds the parser
    print("One episode: processor time whole / stepwise, and the peak memory whole.\n")
    print("| formula |", *(f"{horizon:,} steps |" for horizon in HORIZONS))
    print("| --- | --- | --- | --- |")
    for text in SHAPES:
        print(f"| `{text}` |", *(f"{cost(text, horizon)} |" for horizon in HORIZONS), flush=True)
    print("\n| 1,000 steps, a chain of |", *(f"{size:,} parts |" for size in SIZES))
    print("| --- | --- | --- | --- |")
    for name, chain in CHAINS.items():
        print(f"| `{name}` |", *(f"{cost(chain(size), 1000)} |" for size in SIZES), flush=True)
