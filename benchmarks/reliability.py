"""`estimate` on sets of problems with known probabilities, with OpenTURNS on the same problems.

    python benchmarks/reliability.py PATH/reliability.py --episodes 200 --most-inputs 10 --peers

A set is "held-out", from estimates.py, or a file. That has either `CASES` and `problem(name)`, as
the 24 cases of otbenchmark have, or `P`, a mapping from names to (probability, problem). `--peers`
needs `pip install openturns`.
"""

import argparse
import logging
import runpy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from estimates import HELD_OUT, Known

from ast_sampling import Problem, estimate

RARE = 1e-6


class Outcome(NamedTuple):
    probability: float
    low: float
    high: float
    episodes: int
    is_warned: bool = False


def read_set(name: str) -> dict[str, Known]:
    if name == "held-out":
        return {each: make() for each, make in HELD_OUT.items()}
    found = runpy.run_path(name)
    if "CASES" in found:
        cases = found["CASES"].items()
        return {each: Known(found["problem"](each), case.probability) for each, case in cases}
    return {each: Known(problem, truth) for each, (truth, problem) in found["P"].items()}


def ours(problem: Problem, episodes: int, seed: int) -> Outcome:
    found = estimate(problem, episodes=episodes, seed=seed, workers=0)
    return Outcome(found.probability, found.low, found.high, found.episodes, bool(found.warnings))


class Peer:
    """A problem as an event of OpenTURNS, over the same standard normals as ours."""

    def __init__(self, problem: Problem, seed: int) -> None:
        import openturns as ot

        ot.Log.Show(ot.Log.NONE)
        ot.RandomGenerator.SetSeed(seed)
        self.ot, self.problem, self.calls, size = ot, problem, 0, problem.space.size
        self.unit = 1.0
        function = ot.PythonFunction(size, 1, func_sample=self.margins)
        margin = ot.CompositeRandomVector(function, ot.RandomVector(ot.Normal(size)))
        self.event = ot.ThresholdEvent(margin, ot.LessOrEqual(), 0.0)

    def margins(self, points: Any) -> np.ndarray:
        self.calls += len(points)
        starts, actions = self.problem.space.from_normal(np.array(points))
        distances = self.problem.simulator.simulate_batch(actions, starts)[1]["distance"]
        return np.reshape(distances, (len(points), -1)).min(axis=1, keepdims=True) / self.unit

    def outcome(self, sampling: Any, draws: int) -> Outcome:
        sampling.setMaximumOuterSampling(1)
        sampling.setBlockSize(draws)
        sampling.run()
        result = sampling.getResult()
        middle, half = result.getProbabilityEstimate(), result.getConfidenceLength(0.95) / 2
        return Outcome(middle, middle - half, middle + half, self.calls)


def subset(peer: Peer, episodes: int, truth: float) -> Outcome:
    """It is told how many levels it needs, so that it spends about the same as we do."""
    levels = int(np.ceil(-np.log10(truth)))
    return peer.outcome(peer.ot.SubsetSampling(peer.event), episodes // levels // 10 * 10)


def form(peer: Peer, episodes: int, truth: float) -> Outcome:
    """The design point within half of the budget, and then importance sampling around it."""
    peer.unit = abs(float(peer.margins(np.zeros((1, peer.problem.space.size)))[0, 0])) or 1.0
    optimiser = peer.ot.AbdoRackwitz()
    optimiser.setMaximumAbsoluteError(1e-2)  # importance sampling needs no finer point
    optimiser.setMaximumConstraintError(1e-2)
    optimiser.setMaximumIterationNumber(max(episodes // (4 * peer.problem.space.size + 4), 1))
    optimiser.setCheckStatus(False)
    optimiser.setStartingPoint([0.1] * peer.problem.space.size)
    analysis = peer.ot.FORM(optimiser, peer.event)
    analysis.run()
    sampling = peer.ot.PostAnalyticalImportanceSampling(analysis.getResult())
    return peer.outcome(sampling, max(episodes - peer.calls, episodes // 2))


def theirs(method: Callable[..., Outcome], known: Known, episodes: int, seed: int) -> Outcome:
    peer = Peer(known.problem, seed)
    try:
        return method(peer, episodes, known.probability)
    except (RuntimeError, TypeError):  # how it says that it has not converged
        return Outcome(0.0, 0.0, 0.0, peer.calls, is_warned=True)


def row(name: str, runs: list[tuple[float, Outcome]]) -> str:
    truths = np.array([truth for truth, _ in runs])
    found, low, high, episodes, is_warned = np.array([each for _, each in runs], float).T
    is_far_off = (truths > 2 * high) | (truths < low / 2)
    is_rare = truths < RARE
    cells = [
        name,
        f"{np.median(np.abs(found / truths - 1)):.1%}",
        f"{((low <= truths) & (truths <= high)).sum()} of {len(runs)}",
        f"{np.median((high / truths)[is_rare]):.3g}" if is_rare.any() else "",
        f"{is_warned.sum():.0f}",
        f"{(is_far_off & (is_warned == 0)).sum()}",
        f"{np.median(episodes):.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--most-inputs", type=float, default=np.inf)
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    cases = read_set(options.set)
    cases = {name: it for name, it in cases.items() if it.problem.space.size <= options.most_inputs}

    print(
        "| | median error | covered | high / truth, if rare | warned | silent misses | episodes |"
    )
    print("| --- " * 7 + "|")
    everything = []
    for name, known in cases.items():
        runs = [(known.probability, ours(known.problem, options.episodes, seed)) for seed in seeds]
        print(row(name, runs), flush=True)
        everything += runs
    print(row("all", everything), flush=True)
    for method in (subset, form) if options.peers else ():
        runs = [
            (known.probability, theirs(method, known, options.episodes, seed))
            for known in cases.values()
            for seed in seeds
        ]
        print(row(f"OpenTURNS, {method.__name__}", runs), flush=True)


if __name__ == "__main__":
    main()
