"""How often `compare` catches a rise from 3% to 10% of the ranges, and how often it cries wolf.

    python benchmarks/comparisons.py     # searches, on seeds that nothing was tuned on
    python benchmarks/comparisons.py --kinds estimate map
    python benchmarks/comparisons.py --first-seed 0  # those that it was developed on

Each problem's limit is set so that it fails in exactly that share. A false alarm is exit status 1
between two problems that differ, but fail equally often.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
from scipy import optimize, stats

from ast_sampling import (
    ASTSimulator,
    Gaussian,
    Problem,
    Uniform,
    boundary,
    compare,
    estimate,
    search,
)

BEFORE, AFTER = 0.03, 0.10
KINDS = {"search": search, "estimate": estimate, "map": boundary}
NOISES = {"no disturbance": 0.0, "per-step noise": 0.05}
_HORIZON = 10


class Corner(ASTSimulator):
    """Fails where `speed - grip`, plus the noise, passes the limit. `sun` plays no part."""

    def __init__(self, limit, sign=1):
        self.limit, self.sign = limit, sign

    def simulate_batch(self, actions, s_0):
        left = self.limit - (s_0[:, 0] - s_0[:, 1]) - self.sign * actions.sum(axis=(1, 2))
        return np.where(left <= 0, _HORIZON - 1, -1), {"distance": left}


def limit_for(share, noise):
    """The difference of two uniform values has a triangular law."""
    offsets = noise * _HORIZON**0.5 * stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    law = stats.triang(0.5, -1, 2)
    return optimize.brentq(lambda limit: law.sf(limit - offsets).mean() - share, -2, 2)


def problem(share, noise, is_twin=False):
    """A twin fails as often. With noise it does so in other episodes, which pairing cannot mend."""
    ranges = {name: Uniform(0, 1) for name in ("speed", "grip", "sun")}
    simulator = Corner(limit_for(share, noise), -1 if is_twin else 1)
    return Problem(simulator, {"push": Gaussian(noise)} if noise else None, _HORIZON, ranges)


def measure(run, noise, seeds):
    """Exit statuses, by pairing. The pairs of a column share no run."""
    statuses = {name: Counter() for name in ("caught", "caught apart", "alarm", "alarm apart")}
    for seed in seeds:
        old, other = (run(problem(BEFORE, noise), seed=each) for each in (seed, seed + 1))
        worse, twin = (
            run(each, seed=seed) for each in (problem(AFTER, noise), problem(BEFORE, noise, True))
        )
        pairs = (old, worse), (other, worse), (old, twin), (other, twin)
        for counts, pair in zip(statuses.values(), pairs, strict=True):
            counts[compare(*pair).exit_status] += 1
    return statuses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", default=["search"], choices=list(KINDS))
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()

    print(
        "| runs | caught, one seed | caught, two seeds | false alarms, one seed "
        "| false alarms, two seeds | unknown |\n" + "| --- " * 6 + "|"
    )
    first = options.first_seed
    for kind in options.kinds:
        run = partial(KINDS[kind], episodes=options.episodes, workers=0)
        for name, noise in NOISES.items():
            # Each row has seeds of its own, or all would share their luck.
            statuses = measure(run, noise, range(first, first := first + 2 * options.pairs, 2))
            cells = [f"{counts[1]}/{options.pairs}" for counts in statuses.values()]
            unknown = f"{sum(counts[3] for counts in statuses.values())}/{4 * options.pairs}"
            print(f"| {kind}, {name} | {' | '.join(cells)} | {unknown} |", flush=True)


if __name__ == "__main__":
    main()
