"""How well `boundary` maps regions that are known: five parameters, of which three matter.

    python benchmarks/boundaries.py              # the regions and seeds that nothing was tuned on
    python benchmarks/boundaries.py --tuning     # those that the learner's constants were set on

The truth comes from each region's own formula, at 50,000 random points.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.stats

from ast_sampling import ASTSimulator, Categorical, Gaussian, Problem, Uniform, boundary

DISTANCES = {
    "signed": lambda margins: margins,
    "clipped": lambda margins: np.maximum(margins, 0),
    "none": None,
}
_TRUTH_POINTS = 50_000
_VEHICLES = ["car", "truck", "bike", "van"]


@dataclass(frozen=True)
class Region:
    """It fails where `margin(a, b, c)`, plus normal noise of this spread, is negative."""

    margin: Callable[..., Any]
    laws: dict[str, Any] = field(default_factory=dict)
    allows: Callable[..., Any] | None = None
    noise: float = 0.0


def _ball(a, b, c, centre):
    return np.sqrt((a - centre[0]) ** 2 + (b - centre[1]) ** 2 + (c - centre[2]) ** 2)


def _by_name(place, values):
    return np.array(values)[place.astype(int)]


_BRAKING = {"a": Uniform(8, 25), "b": Uniform(0.3, 1.0), "c": Uniform(25, 70)}
TUNING = {
    "curved": Region(lambda a, b, c: c - 0.8 * a - a**2 / (19.6 * b), _BRAKING),
    "corner": Region(lambda a, b, c: np.max([0.5 - a, b - 0.55, 0.4 - c], axis=0)),
    "two islands": Region(
        lambda a, b, c: np.minimum(
            _ball(a, b, c, (0.2, 0.25, 0.3)) - 0.3, _ball(a, b, c, (0.8, 0.8, 0.7)) - 0.27
        )
    ),
    "named": Region(
        lambda a, b, c: _by_name(c, [1.5, 0.9, 1.8, 1.2]) - a - b**2, {"c": Categorical(_VEHICLES)}
    ),
    "constraint": Region(lambda a, b, c: 1.0 - a * b - 0.8 * c, allows=lambda a, b, c: a < b + 0.2),
    "noise": Region(lambda a, b, c: 1.2 - a**2 - 0.7 * b * c - 0.3 * c, noise=0.08),
}
HELD_OUT = {
    "wave": Region(lambda a, b, c: 0.75 + 0.15 * np.sin(5 * a) + 0.3 * (b - 0.5) - c),
    "slot": Region(lambda a, b, c: np.max([np.abs(a - 0.55) - 0.25, 0.35 - b, c - 0.5], axis=0)),
    "ellipsoid": Region(
        lambda a, b, c: ((a - 0.6) / 0.4) ** 2 + ((b - 0.4) / 0.3) ** 2 + ((c - 0.5) / 0.3) ** 2 - 1
    ),
    "two corners": Region(lambda a, b, c: np.minimum(a + b + c - 0.8, 2.75 - a - b - 1.5 * c)),
    "named": Region(
        lambda a, b, c: b - a * _by_name(c, [1.1, 2.0, 0.6]) - 0.02 * a**2,
        {
            "a": Uniform(5, 30),
            "b": Uniform(20, 90),
            "c": Categorical(_VEHICLES[:3], [0.5, 0.2, 0.3]),
        },
    ),
    "constraint": Region(
        lambda a, b, c: c / np.maximum(a - b, 0.1) - 2.5,
        {"a": Uniform(10, 40), "b": Uniform(0, 30), "c": Uniform(10, 100)},
        allows=lambda a, b, c: a > b,
    ),
    "skewed laws": Region(
        lambda a, b, c: c - a * b - 0.015 * a**2,
        {"a": Gaussian(3, mean=20), "b": scipy.stats.lognorm(0.5), "c": Uniform(25, 70)},
    ),
    "noise": Region(lambda a, b, c: 0.4 + 0.6 * b - a * (0.5 + c), noise=0.1),
    "small": Region(lambda a, b, c: _ball(a, b, c, (1.0, 0.0, 0.9)) - 0.35),
}
_ORDER = ("idle", "a", "b", "spare", "c")
_MATTER = [_ORDER.index(name) for name in "abc"]


class Known(ASTSimulator):
    def __init__(self, region, distance):
        self.region, self.distance = region, distance

    def simulate_batch(self, actions, s_0):
        margins = self.region.margin(*s_0[:, _MATTER].T) + actions.sum(axis=(1, 2))
        show = DISTANCES[self.distance]
        return np.where(margins < 0, 0, -1), {"distance": show(margins)} if show else {}


def problem_of(region, distance):
    def is_valid(state, actions, signals):
        return region.allows(*state[_MATTER])

    return Problem(
        Known(region, distance),
        Gaussian(region.noise / 2) if region.noise else None,
        horizon=4,
        initial_state={name: region.laws.get(name, Uniform(0, 1)) for name in _ORDER},
        validity=region.allows and is_valid,
    )


def measure(region, distance, seed, episodes=200):
    problem = problem_of(region, distance)
    normals = np.random.default_rng(12345).standard_normal((_TRUTH_POINTS, len(_ORDER)))
    states = problem.space.initial_states(normals)
    states = states[region.allows(*states[:, _MATTER].T)] if region.allows else states
    margins = region.margin(*states[:, _MATTER].T)
    share = (scipy.stats.norm.cdf(-margins / region.noise) if region.noise else margins < 0).mean()

    started = time.process_time()
    found = boundary(problem, episodes=episodes, seed=seed, workers=0)
    seconds = time.process_time() - started
    fails, mapped = margins[:10_000] < 0, found.predict(states[:10_000]) > 0.5
    return {
        "truth": share,
        "overlap": (fails & mapped).sum() / (fails | mapped).sum(),
        "idle": found.importance["idle"] + found.importance["spare"],
        "covers": found.low <= share <= found.high,
        "error": abs(found.share - share),
        "width": found.high - found.low,
        "seconds": seconds,
    }


def row(title, runs):
    figures = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    overlaps, count = figures["overlap"], len(runs)
    return (
        f"| {title} | {figures['truth'].mean():.1%} | {np.median(overlaps):.3f} | "
        f"{overlaps.min():.3f} | {(overlaps >= 0.85).sum()}/{count} | "
        f"{figures['idle'].max():.1%} | {figures['covers'].sum()}/{count} | "
        f"{np.median(figures['error']):.1%} | "
        f"{np.median(figures['width']):.1%} | {np.median(figures['seconds']):.1f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--distances", nargs="+", default=list(DISTANCES), choices=list(DISTANCES))
    options = parser.parse_args()
    regions, first = (TUNING, 0) if options.tuning else (HELD_OUT, 100)

    print(
        "| region | fails | overlap, median | least | 0.85 or more | idle, most | interval covers "
        "| share's error | interval's width | seconds |\n" + "| --- " * 10 + "|"
    )
    for distance in options.distances:
        every = []
        for name, region in regions.items():
            # Each run has a seed of its own, or all would share their luck.
            seeds = first + len(every) + np.arange(options.seeds)
            runs = [measure(region, distance, int(seed), options.episodes) for seed in seeds]
            print(row(f"{name}, {distance}", runs), flush=True)
            every += runs
        print(row(f"**all, {distance}**", every), flush=True)
        first += len(every)


if __name__ == "__main__":
    main()
