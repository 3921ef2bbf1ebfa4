"""Each plant's least surprise of a failure, from its own equations and none of our solvers.

    cd benchmarks; python -m plants.optima [--store] [NAME...]

A linear plant's is in closed form. For the others, the design-point iteration of Hasofer, Lind,
Rackwitz and Fiessler is run for each way to fail, over failing steps and from several starts. A
switch can hide the optimum from gradients, so the `cma` package then tries to better it. Each
such value is that of a failure, and so is a bound from above. optima.json holds the least
of several seeds; after changing a plant, delete its entry.
"""

import argparse
import json
from dataclasses import dataclass, field

import cma
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize
from scipy.signal import lfilter

from . import OPTIMA, OPTIMA_FILE, PLANTS
from .plant import Plant

SCALES = np.geomspace(0.5, 3, 25)


@dataclass(order=True)
class Found:
    surprise: float
    point: np.ndarray = field(compare=False)


def inputs(plant: Plant, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The actions and initial states at points whose surprise is half their square."""
    starts, steps = np.split(points, [len(plant.initial)], axis=1)
    steps = steps.reshape(len(points), plant.horizon, -1)
    if plant.is_logistic:  # its surprise is 2 log cosh(x / 2)
        steps = 2 * np.sign(steps) * np.arccosh(np.exp(np.minimum(steps**2 / 4, 500)))
    if memory := plant.autocorrelation:
        kicks = np.concatenate([steps[:, :1], np.sqrt(1 - memory**2) * steps[:, 1:]], axis=1)
        steps = lfilter([1], [1, -memory], kicks, axis=1)
    steps = steps.clip(-plant.bound, plant.bound)
    return steps * list(plant.noise.values()), starts * list(plant.initial.values())


def ways(plant: Plant, points: np.ndarray) -> list[np.ndarray]:
    return plant.ways(plant.run(*inputs(plant, points)))


def surprises(plant: Plant, points: np.ndarray) -> np.ndarray:
    """Up to each point's failure, or infinite."""
    fails = plant.margin(plant.run(*inputs(plant, points))) < 0
    used = len(plant.initial) + (fails.argmax(axis=1) + 1) * len(plant.noise)
    squares = points.clip(-plant.bound, plant.bound) ** 2 * (np.arange(plant.size) < used[:, None])
    return np.where(fails.any(axis=1), squares.sum(axis=1) / 2, np.inf)


def closed_form(plant: Plant) -> float:
    """A margin m + g.z is first 0 at the surprise m^2 / 2|g|^2."""
    (margins,) = np.stack(ways(plant, np.eye(plant.size + 1, plant.size, -1)), axis=2)
    slopes = ((margins[1:] - margins[0]) ** 2).sum(axis=0)
    return float(0.5 / (slopes / margins[0] ** 2).max())


def nearest(margins: np.ndarray, slopes: np.ndarray, bound: float) -> np.ndarray:
    """The least z within the bound for which margins + slopes @ z <= 0, by way of the dual."""
    norms = np.linalg.norm(slopes, axis=1) + 1e-9
    margins, slopes = margins / norms, slopes / norms[:, None]

    def point(weights):
        return (-weights @ slopes).clip(-bound, bound)

    def dual(weights):
        z = point(weights)
        excess = margins + slopes @ z
        return -z @ z / 2 - weights @ excess, -excess

    limits = [(0, 50)] * len(margins)
    return point(minimize(dual, np.ones(len(margins)), jac=True, bounds=limits).x)


def on_the_edge(plant: Plant, point: np.ndarray) -> Found:
    """The likeliest failure among the multiples of a point."""
    for scales in (SCALES, np.linspace(0.92, 1, 17), np.linspace(0.995, 1, 17)):
        values = surprises(plant, scales[:, None] * point)
        point = point * scales[values.argmin()]
    return Found(values.min(), point.clip(-plant.bound, plant.bound))


def design_point(plant: Plant, way: int, step: int, point: np.ndarray, iterations: int):
    """The best failure met while seeking the likeliest that fails in this way at this step."""
    used = len(plant.initial) + (step + 1) * len(plant.noise)
    point, best = point * (np.arange(plant.size) < used), Found(np.inf, point)
    for iteration in range(iterations):
        nudges = np.where(point[:used] > 0, -1e-6, 1e-6)  # inwards, for the sake of the bounds
        probes = point + np.eye(used + 1, plant.size, -1) * np.r_[0, nudges][:, None]
        margins = ways(plant, probes)[way][..., step]
        slopes = (margins[:, 1:] - margins[:, :1]) / nudges
        move = nearest(margins[:, 0] - slopes @ point[:used], slopes, plant.bound) - point[:used]
        length = np.linalg.norm(move)
        if length < 1e-3:
            break
        point[:used] += move * min(0.7, 3 * 0.85**iteration / length)
        best = min(best, on_the_edge(plant, point))
    return best


def evolved(plant: Plant, start: Found, sigma: float, rng: np.random.Generator) -> Found:
    """The best failure that the `cma` package meets, with a penalty on the margin that is left."""

    def margins(points):
        return plant.margin(plant.run(*inputs(plant, points))).min(axis=1)

    penalty, best = 6 * start.surprise / margins(np.zeros((1, plant.size)))[0], start
    options = {"popsize": 100, "maxiter": 500, "CMA_diagonal": True, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy(
        start.point, sigma, options | {"seed": rng.integers(1, 9999)}
    )
    while not strategy.stop():
        points = np.array(proposals := strategy.ask())
        costs = (points**2).sum(axis=1) / 2 + penalty * margins(points).clip(0)
        strategy.tell(proposals, costs.tolist())
        point = points[costs.argmin()].clip(-plant.bound, plant.bound)
        best = min(best, Found(surprises(plant, point[None])[0], point))
    return best


def sampled(plant: Plant, rng: np.random.Generator) -> Found:
    """The best failure of many wide and smooth draws."""
    steps = gaussian_filter1d(
        rng.normal(size=(1000, plant.horizon, len(plant.noise))), plant.horizon / 15, axis=1
    )
    points = np.hstack([rng.normal(size=(1000, len(plant.initial))), steps.reshape(1000, -1)])
    points *= rng.uniform(4, 25, (1000, 1)) / np.linalg.norm(points, axis=1, keepdims=True)
    return on_the_edge(plant, points[surprises(plant, points).argmin()])


def shifted(plant: Plant, best: Found) -> Found:
    """Moves the failing step, and the inputs with it."""
    first, last = len(plant.initial), plant.horizon - 1
    for stride in (16, 8, 8, 4, 4, 2, 1, 1, 0):
        fails = [way[:, 0].max(axis=0) < 0 for way in ways(plant, best.point[None])]
        step, way = np.argwhere(np.transpose(fails))[0]
        for shift in {-min(stride, step), min(stride, last - step)}:
            point = np.r_[best.point[:first], np.roll(best.point[first:], shift * len(plant.noise))]
            best = min(best, design_point(plant, way, step + shift, point, 15))
    return best


def searched(plant: Plant, effort: int, seed: int) -> Found:
    rng, last = np.random.default_rng(seed), plant.horizon - 1
    count, origin = len(ways(plant, np.zeros((1, plant.size)))), np.zeros(plant.size)
    starts = [sampled(plant, rng) for _ in range(effort)]
    for step in np.linspace(last, last // 4, effort + 1).astype(int):
        points = origin, 0.4 * rng.normal(size=plant.size)
        tries = (
            design_point(plant, way, step, each, 15) for way in range(count) for each in points
        )
        starts.append(min(tries))
    best = min(evolved(plant, each, 0.2, rng) for each in starts if np.isfinite(each.surprise))
    for sigma in np.geomspace(0.3, 0.03, effort):
        best = evolved(plant, shifted(plant, best), sigma, rng)
    return best


def optimum(plant: Plant, effort: int, seed: int) -> float:
    return closed_form(plant) if plant.is_linear else float(searched(plant, effort, seed).surprise)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(PLANTS))
    parser.add_argument("--effort", type=int, default=3, help="more starts and failing steps")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", action="store_true", help="keep those that are lower")
    options = parser.parse_args()
    for name in options.names:
        value = optimum(PLANTS[name], options.effort, options.seed)
        print(f"{name}: {value:.3f}, stored as {OPTIMA.get(name)}", flush=True)
        if options.store:
            OPTIMA[name] = min(round(value, 3), OPTIMA.get(name, np.inf))
            OPTIMA_FILE.write_text(json.dumps(OPTIMA, indent=2) + "\n")


if __name__ == "__main__":
    main()
