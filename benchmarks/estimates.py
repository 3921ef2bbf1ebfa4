"""How near `estimate` comes to probabilities that are known exactly, and how often it covers them.

Each row is over the seeds: the median estimate as a multiple of the truth, the intervals that hold
the truth, the median of high / low, the runs that warned, and the methods that gave the estimates.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from exact_problems import EXACT, Floats, Formula, Margin, at_the_end, normals
from scipy import integrate, stats

from ast_sampling import Categorical, Gaussian, Problem, Seeds, Uniform, estimate

tail = stats.norm.sf


@dataclass(frozen=True)
class Known:
    problem: Problem
    probability: float


def named(name: str, probability: float) -> Known:
    return Known(EXACT[name]().problem, probability)


def walk(limit: float, probability: float, distance: Margin | None = None) -> Known:
    simulator = Formula(lambda a, _: limit - np.abs(a[..., 0].cumsum(1)), distance)
    return Known(Problem(simulator, normals(1), 30), probability)


def judged_at_the_end(
    margin: Margin, law: object, horizon: int, probability: float, start: object = ()
) -> Known:
    simulator = Formula(lambda a, s_0: at_the_end(margin(a, s_0), horizon))
    return Known(Problem(simulator, law, horizon, start), probability)


def any_of(limits: Floats, *, shown: int | None = None) -> Known:
    """Each input has a limit of its own. The distance sees only the first few that are `shown`."""

    def margin(actions: Floats, _: Floats, count: int | None = None) -> Floats:
        return (limits - actions)[..., :count].min(axis=2)

    simulator = Formula(margin, partial(margin, count=shown))
    return Known(Problem(simulator, normals(len(limits)), 1), 1 - stats.norm.cdf(limits).prod())


def scattered() -> Known:
    """20 modes of unequal weight in 40 dimensions, with no symmetry between them."""
    directions = stats.ortho_group.rvs(40, random_state=0)[:20]
    limits = np.linspace(4.5, 5.5, 20)
    probability = 1 - stats.norm.cdf(limits).prod()
    return judged_at_the_end(
        lambda a, _: (limits - a.reshape(-1, 40) @ directions.T).min(1), normals(4), 10, probability
    )


def any_time() -> Known:
    """A spike at any of 100 steps."""
    problem = Problem(Formula(lambda a, _: 5 - a[..., 0]), normals(3), 100)
    return Known(problem, 1 - stats.norm.cdf(5) ** 100)


def dense() -> Known:
    """300 inputs matter, in no pattern."""
    weights = np.random.default_rng(0).standard_normal((50, 6))
    weights /= np.linalg.norm(weights)
    return judged_at_the_end(
        lambda a, _: 4.5 - (a * weights).sum((1, 2)), normals(6), 50, tail(4.5)
    )


def island() -> Known:
    """Only a small square around the undisturbed episode fails."""
    problem = Problem(Formula(lambda a, _: np.abs(a).max(2) - 0.002), normals(2), 1)
    return Known(problem, (1 - 2 * tail(0.002)) ** 2)


def drifting() -> Known:
    deviation = np.sqrt((0.9 ** np.abs(np.subtract.outer(range(30), range(30)))).sum())
    law = Gaussian(1.0, autocorrelation=0.9)
    return judged_at_the_end(lambda a, _: 5 * deviation - a.sum((1, 2)), law, 30, tail(5))


def clipped() -> Known:
    """The strong channel saturates, so the weak one must give the rest."""
    law = Gaussian([1.0, 1.0], low=[-0.5, -99], high=[0.5, 99])
    inside = integrate.quad(lambda x: stats.norm.pdf(x) * tail(6 - 3 * x), -0.5, 0.5)[0]
    probability = inside + tail(0.5) * (tail(4.5) + tail(7.5))
    return judged_at_the_end(lambda a, _: 6 - a[:, 0] @ [3, 1], law, 1, probability)


def noisy() -> Known:
    """The simulator adds noise of its own, with a fifth of the variance."""
    rng = np.random.default_rng(0)

    def margin(actions: Floats, _: Floats) -> Floats:
        return 4.5 * np.sqrt(25) - actions.sum((1, 2)) - rng.normal(0, np.sqrt(5), len(actions))

    return judged_at_the_end(margin, normals(1), 20, tail(4.5))


def hindsight() -> Known:
    """The failure is put at the first step, though every step decides it."""
    simulator = Formula(lambda a, _: 4.5 * np.sqrt(10) - a.sum(1).repeat(10, axis=1))
    return Known(Problem(simulator, normals(1), 10), tail(4.5))


class SeededSum(Formula):
    """Each seed gives one normal, by a hash."""

    def simulate_batch(self, actions: Floats, s_0: Floats) -> tuple[Floats, dict[str, Floats]]:
        draws = stats.norm.ppf((actions.astype(np.int64) * 1103515245 % 2**31 + 0.5) / 2**31)
        indices, info = super().simulate_batch(draws, s_0)
        return indices, info | {"log_probability": stats.norm.logpdf(draws[..., 0])}


def seeded() -> Known:
    simulator = SeededSum(lambda a, _: at_the_end(4.2 * np.sqrt(20) - a.sum((1, 2)), 20))
    return Known(Problem(simulator, Seeds(), 20), tail(4.2))


def stepped(actions: Floats, _: Floats) -> Floats:
    return 7 + np.ceil((30 - np.abs(actions[..., 0].cumsum(1))) / 6)


def total(limit: float) -> Margin:
    return lambda a, s_0: limit - a.sum((1, 2)) - s_0.sum(1)


STANDARD: dict[str, Callable[[], Known]] = {
    "walk-10": partial(walk, 10, 0.108736),
    "walk-20": partial(walk, 20, 3.65922e-4),
    "walk-30": partial(walk, 30, 5.42928e-8),
    "ten-inputs": partial(named, "ten-inputs", 2.86652e-7),
    "four-modes": partial(named, "four-modes", 8.03509e-7),
    "four-branches": partial(named, "four-branches", 2.22280e-3),
}
AWKWARD: dict[str, Callable[[], Known]] = {
    "blind-walk": partial(named, "blind-walk", 5.42928e-8),
    "blind-four-modes": partial(named, "blind-four-modes", 8.03509e-7),
    "stepped-walk": partial(walk, 30, 5.42928e-8, stepped),
    "unequal-modes": partial(any_of, np.linspace(4.5, 5.5, 20)),
    "scattered": scattered,
    "hidden-mode": partial(any_of, np.array([5.5, *[9.0] * 18, 4.5]), shown=1),
    "half-hidden": partial(any_of, np.array([4.8, *[9.0] * 18, 4.8]), shown=1),
    "any-time": any_time,
    "dense": dense,
    "needle": partial(named, "needle", tail(5)),
    "sphere": lambda: judged_at_the_end(
        lambda a, _: 180 - (a**2).sum((1, 2)), normals(2), 50, stats.chi2.sf(180, 100)
    ),
    "island": island,
    "drifting": drifting,
    "clipped": clipped,
    "uniform": partial(judged_at_the_end, total(9), Uniform(0, 1), 10, 1 / 3_628_800),
    "dropouts": partial(
        judged_at_the_end,
        total(8),
        Categorical([0, 1], [0.95, 0.05]),
        20,
        stats.binom.sf(7, 20, 0.05),
    ),
    "exponential": partial(judged_at_the_end, total(32), stats.expon(), 10, stats.gamma.sf(32, 10)),
    "searched-start": partial(
        judged_at_the_end, total(5 * np.sqrt(50)), normals(1), 25, tail(5), Gaussian(5.0)
    ),
    "noisy": noisy,
    "hindsight": hindsight,
    "seeds": seeded,
    "nearly-always": partial(judged_at_the_end, total(-9), normals(1), 9, tail(-3)),
}


def one_step(margin: Callable[..., Floats], law: object, probability: float) -> Known:
    """`margin` takes each input as an array."""
    return judged_at_the_end(lambda a, _: margin(*a[:, 0].T), law, 1, probability)


def average(function: Callable[[float], float], law: Any) -> float:
    return float(law.expect(function, epsabs=0, limit=200))


def parabola(bend: float, depth: float) -> Known:
    probability = average(lambda x: tail(depth + bend * x**2), stats.norm())
    return one_step(lambda x, y, *_: depth + bend * x**2 - y, normals(4), probability)


def planes(combine: Callable[..., Floats], depths: list[float], probability: float) -> Known:
    """At right angles to each other, and askew to all eight inputs."""
    directions = stats.ortho_group.rvs(8, random_state=1)[: len(depths)]
    return one_step(
        lambda *x: combine(depths - np.column_stack(x) @ directions.T, axis=1),
        normals(8),
        probability,
    )


def stopping() -> Known:
    """A range of speeds, a named surface and a reaction time, with no disturbance at all."""
    grips, shares, reaction = np.array([0.9, 0.6, 0.45]), [0.7, 0.25, 0.05], stats.lognorm(0.3)

    def margin(_: Floats, s_0: Floats) -> Floats:
        speed, surface, delay = s_0.T
        return 135 - speed * delay - speed**2 / (2 * 9.81 * grips[surface.astype(int)])

    def chance(speed: float) -> float:
        return float(shares @ reaction.sf(135 / speed - speed / (2 * 9.81 * grips)))

    surface = Categorical(["dry", "wet", "snow"], shares)
    start = {"speed": Uniform(10, 27), "surface": surface, "reaction": reaction}
    return judged_at_the_end(margin, None, 1, average(chance, stats.uniform(10, 17)), start)


# No method was tuned on these. Each has at most ten inputs, and a distance that is clipped at 0.
HELD_OUT: dict[str, Callable[[], Known]] = {
    "convex": partial(parabola, 0.5, 4.0),
    "concave": partial(parabola, -0.15, 5.0),
    "either-plane": partial(planes, np.min, [4.2, 4.4], 1 - tail(-4.2) * tail(-4.4)),
    "both-planes": partial(planes, np.max, [3.0, 3.5], tail(3.0) * tail(3.5)),
    "shell": lambda: one_step(
        lambda *x: 30 - sum(each**2 for each in x), normals(4), stats.chi2.sf(30, 4)
    ),
    "far-ball": lambda: one_step(
        lambda *x: np.sqrt(sum((each - 2.5) ** 2 for each in x)) - 2,
        normals(5),
        stats.ncx2.cdf(4, 5, 5 * 2.5**2),
    ),
    "product": lambda: one_step(
        lambda *x: np.exp(4.8 * 0.3 * np.sqrt(6)) - np.prod(x, axis=0),
        {f"factor_{i}": stats.lognorm(0.3) for i in range(6)},
        tail(4.8),
    ),
    "strength-and-load": lambda: one_step(
        lambda strength, load: strength - load,
        {"strength": stats.weibull_min(12, scale=10), "load": stats.gumbel_r(3, 0.4)},
        average(stats.weibull_min(12, scale=10).cdf, stats.gumbel_r(3, 0.4)),
    ),
    "stopping": stopping,
}
KNOWN = STANDARD | AWKWARD | HELD_OUT
GROUPS = {"standard": list(STANDARD), "awkward": list(AWKWARD), "held-out": list(HELD_OUT)}


def row(name: str, seeds: range, **options: str) -> str:
    known, started = KNOWN[name](), time.process_time()
    results = [estimate(known.problem, seed=seed, workers=0, **options) for seed in seeds]
    truth = known.probability
    methods = Counter(result.method for result in results)
    widths = [result.high / result.low if result.low else np.inf for result in results]
    cells = [
        name,
        f"{truth:.3g}",
        f"{np.median([result.probability for result in results]) / truth:.3f}",
        f"{sum(result.low <= truth <= result.high for result in results)} of {len(seeds)}",
        f"{np.median(widths):.3g}",
        f"{sum(bool(result.warnings) for result in results)}",
        ", ".join(f"{method} {count}" for method, count in methods.most_common()),
        f"{(time.process_time() - started) / len(seeds):.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", default=["standard"], help="names or groups")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--episodes", default="100k")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()

    print("| problem | truth | median | covered | high / low | warned | methods | CPU s a run |")
    print("| --- " * 8 + "|")
    for name in (name for each in options.problems for name in GROUPS.get(each, [each])):
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        print(row(name, seeds, method=options.method, episodes=options.episodes), flush=True)


if __name__ == "__main__":
    main()
