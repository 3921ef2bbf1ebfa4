"""Problems whose least surprise is known exactly, chosen to be unlike each other.

For a linear condition w . z >= c on standard normals, it is c^2 / (2 |w|^2).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from ast_sampling import ASTSimulator, Categorical, Gaussian, Problem

Floats = NDArray[np.float64]
Margin = Callable[[Floats, Floats], Floats]
"""From actions, (n, steps, channels), and initial states to a value a step that fails at 0."""


class Formula(ASTSimulator):
    """Fails when `margin` reaches 0. It reports `distance`, which is the margin by default."""

    def __init__(self, margin: Margin, distance: Margin | None = None, blind: bool = False) -> None:
        self.margin, self.distance, self.blind = margin, distance, blind

    def simulate_batch(self, actions: Floats, s_0: Floats) -> tuple[Floats, dict[str, Floats]]:
        margins = self.margin(actions, s_0)
        failed = margins <= 0
        indices = np.where(failed.any(axis=1), failed.argmax(axis=1), -1)
        distances = margins if self.distance is None else self.distance(actions, s_0)
        return indices, {} if self.blind else {"distance": np.where(failed, 0.0, distances)}


@dataclass(frozen=True)
class Exact:
    problem: Problem
    optimum: float


def at_the_end(values: Floats, steps: int) -> Floats:
    return np.where(np.arange(steps) == steps - 1, values[:, None], np.inf)


def normals(channels: int) -> Gaussian:
    return Gaussian(np.ones(channels))


def walk(blind: bool = False) -> Exact:
    simulator = Formula(lambda a, _: 30 - np.abs(a[..., 0].cumsum(1)), blind=blind)
    return Exact(Problem(simulator, normals(1), 30), 15)


def ten_inputs(blind: bool = False) -> Exact:
    simulator = Formula(lambda a, _: 5 * np.sqrt(10) - a.sum(2), blind=blind)
    return Exact(Problem(simulator, normals(10), 1), 12.5)


def four_modes(blind: bool = False) -> Exact:
    simulator = Formula(lambda a, _: 12.5 - np.abs(a.prod(2)), blind=blind)
    return Exact(Problem(simulator, normals(2), 1), 12.5)


def four_branches() -> Exact:
    def margin(actions: Floats, _: Floats) -> Floats:
        across, along = actions[..., 0] - actions[..., 1], actions.sum(2)
        return np.minimum(
            3 + 0.1 * across**2 - np.abs(along) / np.sqrt(2), 7 / np.sqrt(2) - np.abs(across)
        )

    return Exact(Problem(Formula(margin), normals(2), 1), 4.5)


def resonance(period: float = 7, blind: bool = False) -> Exact:
    """A lightly damped oscillator on one of three channels, so the optimum oscillates."""
    lags = np.subtract.outer(np.arange(60), np.arange(60))
    response = np.tril(0.98**lags * np.cos(2 * np.pi * lags / period))
    limit = 6 * np.linalg.norm(response[-1])

    def margin(actions: Floats, _: Floats) -> Floats:
        return limit - np.abs(np.einsum("ts,ns->nt", response, actions[..., 1]))

    return Exact(Problem(Formula(margin, blind=blind), normals(3), 60), 18)


def decoy(hidden: bool = False) -> Exact:
    """The distance leads to a mechanism that costs 40.5. The one that costs 12.5 shows in it
    only when nearly there, or, if `hidden`, never."""
    swing = np.sin(np.linspace(0, 3 * np.pi, 40))

    def obvious(actions: Floats, _: Floats) -> Floats:
        return 9 - actions[..., 0].cumsum(1) / np.sqrt(40)

    def better(actions: Floats) -> Floats:
        return 5 - (actions[..., 1] * swing).cumsum(1) / np.linalg.norm(swing)

    def margin(actions: Floats, s_0: Floats) -> Floats:
        return np.minimum(obvious(actions, s_0), 10 * better(actions))

    return Exact(Problem(Formula(margin, obvious if hidden else None), normals(3), 40), 12.5)


def scales(blind: bool = False) -> Exact:
    """Channels whose scales differ by 10^7, with means far from 0, matter alike."""
    std, mean = np.array([1e-4, 1e3, 1.0]), np.array([5.0, -2e4, 0.3])
    simulator = Formula(
        lambda a, _: 6 * np.sqrt(60) - ((a - mean) / std).sum(2).cumsum(1), blind=blind
    )
    return Exact(Problem(simulator, Gaussian(std, mean), 20), 18)


def corner(blind: bool = False) -> Exact:
    """Two conditions on different channels must hold at once."""

    def margin(actions: Floats, _: Floats) -> Floats:
        sums = actions.cumsum(1) / 5
        return np.maximum(4 - sums[..., 0], 3 * (3 + sums[..., 2]))

    return Exact(Problem(Formula(margin, blind=blind), normals(4), 25), 12.5)


def needle(blind: bool = False) -> Exact:
    """Four steps of one channel in twelve matter."""
    simulator = Formula(lambda a, _: at_the_end(10 - a[:, 20:24, 7].sum(1), 40), blind=blind)
    return Exact(Problem(simulator, normals(12), 40), 12.5)


def saturating() -> Exact:
    """A strong channel that saturates at 0.5, and a weak one that must give the rest."""
    law = Gaussian([1.0, 1.0], low=[-0.5, -9], high=[0.5, 9])
    simulator = Formula(lambda a, _: 20 * (3 * 0.5 + 1) - (a @ [3, 1]).cumsum(1))
    return Exact(Problem(simulator, law, 20), 20 * (0.5**2 + 1) / 2)


def drifting() -> Exact:
    """Autoregressive error, whose sum has the variance of all its covariances."""
    variance = (0.9 ** np.abs(np.subtract.outer(range(30), range(30)))).sum()
    simulator = Formula(lambda a, _: 5 * np.sqrt(variance) - a[..., 0].cumsum(1))
    return Exact(Problem(simulator, Gaussian(1.0, autocorrelation=0.9), 30), 12.5)


def skewed() -> Exact:
    """Gamma draws that must sum to 120. Their surprise is convex, so an even split is best."""
    law = stats.gamma(3)
    simulator = Formula(lambda a, _: 120 - a[..., 0].cumsum(1))
    return Exact(Problem(simulator, law, 20), 20 * float(law.logpdf(2) - law.logpdf(6)))


def heavy_tailed() -> Exact:
    """Laplace draws, whose optimum is one spike at the step with the most weight."""
    weights = np.exp(-np.abs(np.arange(20) - 12) / 4)
    simulator = Formula(lambda a, _: 15 - (a[..., 0] * weights).cumsum(1))
    return Exact(Problem(simulator, stats.laplace(), 20), 15)


def dropouts() -> Exact:
    """Each dropout costs log(19) and counts for 4. Trying every number of them finds the best."""
    law = {"dropout": Categorical([0, 1], [0.95, 0.05]), "noise": Gaussian(1.0)}
    simulator = Formula(lambda a, _: 36 - (a @ [4, 1]).cumsum(1))
    optimum = min(k * np.log(19) + max(36 - 4 * k, 0) ** 2 / 40 for k in range(21))
    return Exact(Problem(simulator, law, 20), optimum)


def searched_start() -> Exact:
    """The start has as much variance as all the steps."""
    simulator = Formula(lambda a, s_0: 5 * np.sqrt(50) - (s_0[:, :1] - 3) - a[..., 0].cumsum(1))
    start = {"position": Gaussian(5.0, mean=3.0), "friction": Gaussian(0.1, mean=0.7), "mass": 900}
    return Exact(Problem(simulator, normals(2), 25, start), 12.5)


WITH_DISTANCE: dict[str, Callable[[], Exact]] = {
    "walk": walk,
    "ten-inputs": ten_inputs,
    "four-modes": four_modes,
    "four-branches": four_branches,
    "resonance": resonance,
    "fast-resonance": partial(resonance, 2.3),
    "decoy": decoy,
    "hidden-decoy": partial(decoy, hidden=True),
    "scales": scales,
    "corner": corner,
    "needle": needle,
    "saturating": saturating,
    "drifting": drifting,
    "skewed": skewed,
    "heavy-tailed": heavy_tailed,
    "dropouts": dropouts,
    "searched-start": searched_start,
}
BLIND: dict[str, Callable[[], Exact]] = {
    f"blind-{name}": partial(WITH_DISTANCE[name], blind=True)
    for name in ("walk", "ten-inputs", "four-modes", "resonance", "scales", "corner", "needle")
}
EXACT = WITH_DISTANCE | BLIND
