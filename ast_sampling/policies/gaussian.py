"""What the learnable policies share: a Gaussian, in standard-normal coordinates, on a network."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.arrays import Array, Floats
from ..core.errors import InputError
from ..core.problem import Problem
from ..core.validate import whole_number
from .base import Policy, observation_size


class GaussianPolicy(Policy):
    """Draws `mean + exp(log_std) * noise` and maps that draw through the disturbance.

    Before training it is close to the nominal policy. The agent infos hold the raw `draw`, which
    bounds have not clipped, with its `mean` and `log_std`, and the `initial_draw` when the
    policy drew the initial state.

    Running filters keep the simulator's values, whatever their units, near mean 0 and deviation
    1. They are parameters, and change only in `update_filters`.
    """

    def __init__(self, problem: Problem, seed: int) -> None:
        super().__init__(problem)
        self._seed = whole_number("seed", seed, 0)
        self._initialise(observed_size=0)

    @abstractmethod
    def _new_network(self, inputs: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Untrained weights for observations of this size."""

    @abstractmethod
    def _means(self, observations: Floats, state: Any) -> tuple[Floats, Any]:
        """The network's output for filtered observations, and its next state."""

    def _first_network_state(self, initial_inputs: Floats) -> Any:
        return None

    def _initialise(self, observed_size: int) -> None:
        inputs = observation_size(self.space, observed_size)
        parameters = self._new_network(inputs, np.random.default_rng(self._seed)) | {
            "log_std": np.zeros(self.space.channels),
            "initial_mean": np.zeros(self.space.initial_size),
            "initial_log_std": np.zeros(self.space.initial_size),
            "observation_mean": np.zeros(inputs),
            "observation_scale": np.ones(inputs),
        }
        self.parameters = {name: value.astype(np.float32) for name, value in parameters.items()}
        self.parameters["observation_moments"] = no_moments(observed_size)
        self.parameters["reward_moments"] = no_moments()

    def watch(self, observed_size: int) -> None:
        made_for = len(self.parameters["observation_mean"]) - observation_size(self.space)
        if made_for == observed_size:
            return
        # Untrained weights can be drawn again for the wider observation. Trained ones cannot.
        given = self.parameters
        self._initialise(made_for)
        is_untrained = all(
            np.array_equal(given[name], new) for name, new in self.parameters.items()
        )
        self.parameters = given
        if not is_untrained:
            raise InputError(
                f"this policy's weights are for {made_for} observed values of the simulator, "
                f"but this loop gives {observed_size}"
            )
        self._initialise(observed_size)

    def update_filters(self, steps: Mapping[str, Any]) -> None:
        if not len(steps["rewards"]):
            return
        # The values before these are standardised already.
        own, old = observation_size(self.space), self.parameters
        moments = with_values(old["observation_moments"], steps["observations"][:, own:])
        rewards = steps["rewards"][np.isfinite(steps["rewards"])]
        self.parameters = old | {
            "observation_moments": moments,
            "observation_mean": np.append(np.zeros(own), moments[1]).astype(np.float32),
            "observation_scale": np.append(np.ones(own), scale_of(moments)).astype(np.float32),
            "reward_moments": with_values(old["reward_moments"], rewards),
        }

    def filter_rewards(self, rewards: Floats) -> Floats:
        """`rewards` in units of their running deviation. A shift would favour some lengths."""
        return rewards / scale_of(self.parameters["reward_moments"])

    def draw_initial(self, noise: Floats) -> Floats:
        return self.parameters["initial_mean"] + np.exp(self.parameters["initial_log_std"]) * noise

    def first_state(self, initial_draw: Floats | None, initial_states: Floats) -> Any:
        initial_inputs = self.space.initial.standardise(initial_states).astype(np.float32)
        return initial_draw, self._first_network_state(initial_inputs), None  # the law's comes last

    def draw(self, observations: Floats, state: Any, noise: Floats) -> tuple[dict[str, Array], Any]:
        """One step's agent infos, which hold the draw, and the next state."""
        weights, (initial_draw, network_state, law_state) = self.parameters, state
        filtered = (observations - weights["observation_mean"]) / weights["observation_scale"]
        means, network_state = self._means(filtered, network_state)
        log_std = weights["log_std"]
        infos = {"draw": means + np.exp(log_std) * noise, "mean": means, "log_std": log_std[None]}
        if self.space.initial_size and initial_draw is not None:
            infos["initial_draw"] = initial_draw
        return infos, (initial_draw, network_state, law_state)

    def begin(self, noise: Floats, given: Floats | None = None) -> tuple[Floats, Any]:
        if given is not None:
            return given, self.first_state(None, given)
        initial_states = self.space.initial_states(draw := self.draw_initial(noise))
        return initial_states, self.first_state(draw, initial_states)

    def act(
        self, observations: Floats, previous: Floats | None, state: Any, noise: Floats
    ) -> tuple[Floats, Any, dict[str, Array]]:
        infos, (*own, law_state) = self.draw(observations, state, noise)
        actions, law_state = self.space.disturbance.next_actions(infos["draw"], previous, law_state)
        return actions, (*own, law_state), infos


def dense(
    name: str, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1.0
) -> dict[str, Floats]:
    """A layer's weights, by Glorot's rule."""
    limit = gain * np.sqrt(6 / (inputs + outputs))
    kernel = rng.uniform(-limit, limit, (inputs, outputs))
    return {f"{name}.kernel": kernel, f"{name}.bias": np.zeros(outputs)}


def apply_dense(weights: dict[str, Array], name: str, inputs: Floats) -> Floats:
    return inputs @ weights[f"{name}.kernel"] + weights[f"{name}.bias"]


# Small enough that an untrained policy is nearly nominal.
OUTPUT_GAIN = 0.01


def no_moments(*shape: int) -> Floats:
    """The count, mean and variance of no values, (3, *shape)."""
    return np.zeros((3, *shape))


def with_values(moments: Floats, values: Floats) -> Floats:
    """`moments` merged with those of `values`, (n, *shape)."""
    if not len(values):
        return moments
    count, mean, variance = moments
    values = values.astype(np.float64)
    share, shift = len(values) / (count + len(values)), values.mean(axis=0) - mean
    variance = (1 - share) * (variance + share * shift**2) + share * values.var(axis=0)
    return np.array([count + len(values), mean + share * shift, variance])


def scale_of(moments: Floats) -> Floats:
    """The standard deviation, or for a value that has never varied, its size."""
    _, mean, variance = moments
    spread = np.sqrt(variance)
    return np.where(spread > 1e-5 * np.abs(mean), spread, np.maximum(np.abs(mean), 1))
