"""Noise that switches between hidden regimes, such as calm and brisk driving (Hamilton 1989)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import InputError
from .autoregressive import Autoregressive
from .base import Disturbance, Labels
from .chain import HOLD, read_chain
from .channels import as_disturbance
from .coordinate import Coordinate
from .forecast import Dynamics, Forecast, Memory, times
from .from_rest import MeasuredFromRest
from .gaussian import Gaussian
from .quantiles import LARGEST_NORMAL
from .rosenblatt import measured, normals_of, points_at

_MOST_MOMENTS = 3000  # regimes times the square of lags times channels


class Regimes(MeasuredFromRest):
    """Each step follows one of `laws`, which a hidden Markov chain picks.

        lead = Regimes([Gaussian(0.1), Gaussian(1.0)], transition=[[0.99, 0.01], [0.1, 0.9]])

    The likelihood is that of the actions, summed over all the regimes that they may have been in.

    Args:
        laws: Each an unbounded `Gaussian`, or an `Autoregressive` with such innovations.
        transition, start: As for `Markov`.
    """

    law_arguments = ("laws",)

    def __init__(
        self,
        laws: Sequence[Any],
        transition: ArrayLike,
        names: Labels = None,
        *,
        start: ArrayLike | None = None,
        units: Labels = None,
    ) -> None:
        if not isinstance(laws, list | tuple) or len(laws) < 2:
            raise InputError("there must be a list of two or more regimes")
        self.laws = [as_disturbance(law, f"regime {i}") for i, law in enumerate(laws, 1)]
        processes = [_as_process(law, f"regime {i}") for i, law in enumerate(self.laws, 1)]
        if len({law.size for law in processes}) > 1:
            raise InputError("all regimes must have the same number of channels")
        self.transition, self.start = read_chain(transition, start, len(laws))
        self._order = max(law.dynamics.order for law in processes)
        self._dynamics = [law.dynamics.padded(self._order) for law in processes]
        self._forecasts = [
            Forecast.of(dynamics, moments, law.between)
            for law, dynamics, moments in zip(
                processes, self._dynamics, self._moments(), strict=True
            )
        ]
        centres = np.array([law.mode for law in processes])
        lasting = self.log_likelihood(np.repeat(centres[:, None], HOLD, axis=1)).sum(axis=1)
        means, roots = self._expected([each.begin(1) for each in self._forecasts])
        squares = (roots**2).sum(axis=2) + (means[0] - self.start @ means[0]) ** 2
        first = self.laws[0]
        super().__init__(
            centres[lasting.argmax()],
            np.sqrt(self.start @ squares),
            first.names if names is None and first.is_named else names,
            first.units if units is None else units,
        )

    def _moments(self) -> list[tuple[Floats, Floats]]:
        """The long-run mean and covariance of `order` steps that end in each regime."""
        matrices, intercepts, noises = map(
            np.array, zip(*(each.companion() for each in self._dynamics), strict=True)
        )
        count, width = intercepts.shape
        if count * width**2 > _MOST_MOMENTS:
            raise InputError(
                f"the limit for regimes times (lags times channels)² is {_MOST_MOMENTS:,}"
            )
        flows = (self.start[:, None] * self.transition).T + 1e-300 * np.eye(count)
        origins = flows / flows.sum(axis=1, keepdims=True)

        def settled(maps: Floats, constants: Floats) -> Floats:
            size = constants.size
            system = np.einsum("ji,jab->jaib", origins, maps).reshape(size, size)
            solution = np.linalg.solve(np.eye(size) - system, constants.ravel())
            return solution.reshape(constants.shape)

        means = settled(matrices, intercepts)
        # About each regime's own mean, so that a large one does not swamp a small variance.
        gaps = np.einsum("jab,ib->jia", matrices, means) + (intercepts - means)[:, None]
        noises = noises + np.einsum("ji,jia,jib->jab", origins, gaps, gaps)
        covariances = settled(np.array([np.kron(each, each) for each in matrices]), noises)
        if width and np.linalg.eigvalsh(covariances).min() <= 0:
            raise InputError("switching between these regimes makes the noise grow without bound")
        return list(zip(means, covariances, strict=True))

    def _expected(self, memories: list[Memory]) -> tuple[Floats, Floats]:
        step, pairs = memories[0].step, zip(self._forecasts, memories, strict=True)
        means = np.stack([forecast.expected(memory) for forecast, memory in pairs], axis=1)
        return means, np.array([each.terms(step).roots[step] for each in self._forecasts])

    def _weights_at(self, step: int, before: Floats) -> Floats:
        """The first `order` steps are drawn together, from one regime."""
        weights = before if step < max(self._order, 1) else times(self.transition.T, before)
        return np.maximum(weights, 1e-300)

    def next_actions(
        self, normals: Floats, previous: Floats | None, state: Any
    ) -> tuple[Floats, Any]:
        if state is None or previous is None:
            weights = np.tile(self.start, (len(normals), 1))
            memories = [each.begin(len(normals)) for each in self._forecasts]
        else:
            memories, mixture, drawn, weights = state
            if not np.array_equal(previous, drawn):  # a policy took other actions
                weights = measured(previous, *mixture)[2]
            pairs = zip(self._forecasts, memories, strict=True)
            memories = [forecast.after(memory, previous) for forecast, memory in pairs]
        mixture = self._weights_at(memories[0].step, weights), *self._expected(memories)
        actions, weights = points_at(normals, *mixture)
        return actions, (memories, mixture, actions.copy(), weights)

    def _filtered(self, actions: Floats) -> tuple[Floats, Floats]:
        """The probabilities on either side of each value, and each step's log density."""
        episodes, steps = actions.reshape(-1, *actions.shape[-2:]), actions.shape[-2]
        means = np.stack([episodes - each.errors(episodes) for each in self._forecasts], axis=2)
        roots = np.stack([each.terms(steps).roots for each in self._forecasts], axis=1)
        tails, logs = np.empty((*episodes.shape, 2)), np.empty(episodes.shape[:2])
        weights = np.tile(self.start, (len(episodes), 1))
        for step in range(steps):
            tails[:, step], logs[:, step], weights = measured(
                episodes[:, step], self._weights_at(step, weights), means[:, step], roots[step]
            )
        return tails.reshape(*actions.shape, 2), logs.reshape(actions.shape[:-1])

    def to_normal(self, actions: Floats) -> Floats:
        return normals_of(self._filtered(actions)[0])

    def log_likelihood(self, actions: Floats) -> Floats:
        return self._filtered(actions)[1]

    def search_coordinates(self, steps: int) -> list[Coordinate]:
        return [Coordinate(-LARGEST_NORMAL, LARGEST_NORMAL)] * self.size

    def stand_in(self) -> Disturbance:
        """The regime that reaches furthest, moved to the undisturbed value."""

        def widened(dynamics: Dynamics, forecast: Forecast) -> Autoregressive:
            shift = dynamics.leak @ (dynamics.mean - self.mode)
            innovation = Gaussian(cov=dynamics.covariance + np.outer(shift, shift))
            return Autoregressive(
                dynamics.coefficients, innovation, mean=self.mode, between=forecast.between
            )

        processes = map(widened, self._dynamics, self._forecasts)
        return max(processes, key=lambda law: float((law.scale / self.scale).sum()))

    def parameters(self) -> dict[str, Any]:
        regimes = {f"regime {i}": law.parameters() for i, law in enumerate(self.laws, 1)}
        return {"type": "regimes", **regimes, "transition": self.transition, "start": self.start}


def _as_process(law: Disturbance, field: str) -> Autoregressive:
    noise = law.innovation if isinstance(law, Autoregressive) else law
    if all(type(part) is Gaussian and part.is_plain for part in noise.parts()):
        return law if isinstance(law, Autoregressive) else Autoregressive([], law)
    raise InputError(
        f"{field} must be a Gaussian with no bounds or autocorrelation, or an Autoregressive with "
        "such an innovation. For heavier tails, add a wider regime"
    )
