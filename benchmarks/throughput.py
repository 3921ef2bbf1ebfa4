"""Simulator steps a second on the crosswalk, with the driver and its worker on one core."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable

from ast_sampling import BatchSampler, GaussianLSTMPolicy, load_problem, search


def whole_random_search() -> float:
    """From starting the worker to the stored, verified result."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        steps = search("crosswalk-medium", "random", budget=30_000_000, out=folder).steps
        return steps / (time.perf_counter() - started)


def lstm_sampler() -> float:
    """Whole paths from a running worker, in batches of 10,000 steps."""
    problem = load_problem("crosswalk-medium")
    with BatchSampler(problem, GaussianLSTMPolicy(problem, hidden_size=64)) as sampler:
        started = time.perf_counter()
        steps = sum(sampler.obtain_samples(itr, 10_000).lengths.sum() for itr in range(100))
        return steps / (time.perf_counter() - started)


def report(name: str, measure: Callable[[], float]) -> None:
    speeds = [measure() for _ in range(3)]
    print(
        f"{name}: {statistics.median(speeds):,.0f} steps/s [{min(speeds):,.0f}, {max(speeds):,.0f}]"
    )


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    report("random, the whole search", whole_random_search)
    report("BatchSampler with a 64-unit LSTM", lstm_sampler)
