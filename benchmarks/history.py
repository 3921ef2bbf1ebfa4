"""What storing every episode costs the fastest search there is: python benchmarks/history.py"""

import statistics
import tempfile
import time
from pathlib import Path

from ast_sampling import search

ROUNDS = 5


def timed(budget: int, workers: int, history_mb: float | None) -> tuple[float, float]:
    """Seconds, and the folder's megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        options = {"budget": budget, "workers": workers, "history_mb": history_mb}
        search("crosswalk-medium", "random", out=folder, **options)
        return time.perf_counter() - started, Path(folder, "run.db").stat().st_size / 1e6


if __name__ == "__main__":
    timed(10_000, 0, 0)  # compiles the kernel
    print("| steps | workers | seconds with none | with the default | folder, MB |")
    print("| --- | --- | --- | --- | --- |")
    for budget, workers in (
        (100_000, 0),
        (100_000, 1),
        (3_000_000, 0),
        (3_000_000, 1),
    ):
        # In pairs, since the machine's speed drifts.
        pairs = [[timed(budget, workers, size) for size in (0, None)] for _ in range(ROUNDS)]
        seconds = statistics.median(without[0] for without, _ in pairs)
        change = statistics.median(stored[0] / without[0] - 1 for without, stored in pairs)
        print(f"| {budget:,} | {workers} | {seconds:.2f} | {change:+.0%} | {pairs[0][1][1]:.0f} |")
