"""A problem for each kind of law, whose least surprise is worked out without that law's code."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from exact_problems import Exact, Floats, Formula, at_the_end
from scipy import interpolate, linalg, optimize, signal, stats

from ast_sampling import (
    Autoregressive,
    Categorical,
    Gaussian,
    Held,
    Markov,
    Mixture,
    Problem,
)

STEPS = 40
TIMES = np.arange(STEPS)
WEIGHTS = np.exp(-(((TIMES - 30) / 6) ** 2))
DROPOUTS = [[0.99, 0.01], [0.2, 0.8]]
Batched = Callable[[Floats], Floats]


def weighted(law: object, limit: float) -> Problem:
    """Fails if the weighted sum of all the actions reaches `limit`."""
    simulator = Formula(lambda a, _: at_the_end(limit - a.sum(2) @ WEIGHTS, STEPS))
    return Problem(simulator, law, STEPS)


def least(
    surprise: Batched, total: Batched, limit: float, starts: Iterable[Floats], reach: float = np.inf
) -> float:
    """The least surprise at which `total` reaches `limit`, within `reach` of any start."""

    def slopes(function: Batched, point: Floats) -> Floats:
        nudges = 1e-6 * np.eye(len(point))
        return (function(point + nudges) - function(point - nudges)) / 2e-6

    rule = {"type": "eq", "fun": lambda x: total(x[None])[0] - limit, "jac": partial(slopes, total)}
    found = [
        optimize.minimize(
            lambda x: surprise(x[None])[0],
            start,
            jac=partial(slopes, surprise),
            bounds=optimize.Bounds(start - reach, start + reach),
            constraints=rule,
        )
        for start in starts
    ]
    return min(each.fun for each in found if abs(rule["fun"](each.x)) < 1e-4)


def spikes(weights: Floats, limit: float, counts: Iterable[int]) -> list[Floats]:
    """Starts that reach the limit with only the weightiest few steps."""
    ranks = np.argsort(np.argsort(-weights))
    shapes = (np.where(ranks < count, weights, 0) for count in counts)
    return [limit * each / (each @ weights) for each in shapes]


def responses(*lags: float) -> Floats:
    """Of each step to each innovation, from long before the first."""
    return signal.lfilter([1], [1, *-np.array(lags)], np.eye(STEPS + 300), axis=0)[300:]


def burst() -> Exact:
    """Ten dropouts in a row fill a leaky store. One under way at the start is likeliest."""
    simulator = Formula(lambda a, _: 6.5 - signal.lfilter([1], [1, -0.9], a[..., 0]))
    problem = Problem(simulator, Markov([0, 1], DROPOUTS), STEPS)
    return Exact(problem, np.log(20) + 9 * np.log(0.99 / 0.8))


def burst_and_noise() -> Exact:
    """Every single burst is tried, with noise for the rest. A second would cost more."""

    def surprise(first: int, stop: int) -> float:
        burst = np.log(99 if first else 20) + (stop - first - 1) * np.log(0.99 / 0.8)
        rest = max(20 - 2 * WEIGHTS[first:stop].sum(), 0) ** 2 / (2 * WEIGHTS @ WEIGHTS)
        return burst + (stop < STEPS) * np.log(0.99 / 0.2) + rest

    law = {"dropout": Markov([0, 2], DROPOUTS), "noise": Gaussian(1.0)}
    optimum = min(surprise(first, stop) for stop in TIMES + 1 for first in range(stop))
    return Exact(weighted(law, 20), optimum)


def two_lags() -> Exact:
    limit = 5 * np.linalg.norm(WEIGHTS @ responses(1.6, -0.7))
    return Exact(weighted(Autoregressive([1.6, -0.7], Gaussian(1.0)), limit), 12.5)


def lags_and_tails() -> Exact:
    """The weights come late, so how the process starts does not matter."""
    kick, gains = stats.t(4), (WEIGHTS @ responses(1.2, -0.5))[300:]
    optimum = least(
        lambda x: (kick.logpdf(0) - kick.logpdf(x)).sum(1),
        lambda x: x @ gains,
        80,
        spikes(gains, 80, [1, 2, 3, STEPS]),
    )
    return Exact(weighted(Autoregressive([1.2, -0.5], kick), 80), optimum)


def coupled_levels() -> Exact:
    lag, noise = np.array([[0.7, 0.2], [-0.1, 0.5]]), np.array([[1, 0.5], [0.5, 2]])
    settled = linalg.solve_discrete_lyapunov(lag, noise)
    covariances = [(np.linalg.matrix_power(lag, gap) @ settled).sum() for gap in TIMES]
    variance = WEIGHTS @ (linalg.toeplitz(covariances) + 1.0**2 + 2.0**2) @ WEIGHTS
    law = Autoregressive([lag], Gaussian(cov=noise), between=[1.0, 2.0])
    return Exact(weighted(law, 5 * variance**0.5), 12.5)


def held(between: str) -> Exact:
    knots = np.arange(0, STEPS + 10, 5)

    def total(points: Floats) -> Floats:
        if between == "pchip":
            return interpolate.pchip_interpolate(knots, points, TIMES, axis=1) @ WEIGHTS
        kind = "previous" if between == "constant" else between
        return interpolate.interp1d(knots, points, kind)(TIMES) @ WEIGHTS

    optimum = least(lambda x: (x**2).sum(1) / 2, total, 30, [np.interp(knots, TIMES, WEIGHTS)])
    return Exact(weighted(Held(Gaussian(1.0), 5, between), 30), optimum)


def of_density(law: object, log_density: Batched, limit: float) -> Exact:
    grid = np.linspace(-2, 2, 4001)
    peak, mode = log_density(grid).max(), grid[log_density(grid).argmax()]
    starts = spikes(WEIGHTS, limit - mode * WEIGHTS.sum(), [1, 2, 3, 4, 5, 7, STEPS])
    optimum = least(
        lambda x: (peak - log_density(x)).sum(1),
        lambda x: x @ WEIGHTS,
        limit,
        mode + np.array(starts),
        reach=1.0,
    )
    return Exact(weighted(law, limit), optimum)


def glitches() -> Exact:
    law = Mixture([Gaussian(0.1), Gaussian(1.5)], [0.98, 0.02])
    calm, wild = stats.norm(0, 0.1), stats.norm(0, 1.5)
    return of_density(
        law, lambda x: np.logaddexp(np.log(0.98) + calm.logpdf(x), np.log(0.02) + wild.logpdf(x)), 7
    )


def kernels() -> Exact:
    rng = np.random.default_rng(0)
    law = stats.gaussian_kde(np.append(rng.normal(0, 0.3, 90), rng.normal(3, 0.3, 10)))
    return of_density(law, lambda x: law.logpdf(x.ravel()).reshape(x.shape), 12)


def no_peak() -> Exact:
    """A value is as surprising as a normal at the same quantile."""
    law = stats.weibull_min(0.8)
    optimum = least(
        lambda z: (z**2).sum(1) / 2,
        lambda z: law.isf(stats.norm.sf(z.clip(-8, 8))) @ WEIGHTS,
        35,
        spikes(WEIGHTS, 5, [1, 2, STEPS]),
    )
    return Exact(weighted(law, 35), optimum)


def regimes() -> Exact:
    spreads, moves = np.array([0.2, 1.0]), np.array([[0.99, 0.01], [0.1, 0.9]])

    def log_likelihoods(actions: Floats) -> Floats:
        belief, logs = np.array([10, 1]) / 11, []
        for densities in stats.norm.pdf(actions.T[..., None].clip(-30, 30), 0, spreads):
            logs.append(np.log((joint := belief * densities).sum(1)))
            belief = joint / joint.sum(1, keepdims=True) @ moves
        return np.array(logs).T

    rest = log_likelihoods(np.zeros((1, STEPS)))
    optimum = least(
        lambda x: np.maximum(rest - log_likelihoods(x), 0).sum(1),
        lambda x: x @ WEIGHTS,
        12,
        spikes(WEIGHTS, 12, [3, 5, 7, 9]),
    )
    return Exact(weighted(Markov([*map(Gaussian, spreads)], moves), 12), optimum)


def named_start() -> Exact:
    """A truck is rare, but brings failure nearer than it is worth."""
    nearer = np.array([0, 2, -1]) * np.sqrt(20)
    simulator = Formula(
        lambda a, s_0: 6 * np.sqrt(20) - nearer[s_0.astype(int)] - a[..., 0].cumsum(1)
    )
    start = {"vehicle": Categorical(["car", "truck", "bicycle"], [0.8, 0.05, 0.15])}
    return Exact(Problem(simulator, stats.Normal(), 20, start), np.log(16) + 8)


LAWS: dict[str, Callable[[], Exact]] = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(burst, burst_and_noise, regimes, two_lags, lags_and_tails, coupled_levels),
        *(glitches, kernels, no_peak, named_start),
    )
} | {f"held-{between}": partial(held, between) for between in ("constant", "linear", "pchip")}
