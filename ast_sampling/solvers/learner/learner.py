"""What every policy update shares: padded batches, and the likelihood of the draws in them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...core.arrays import Array, Floats, pad_steps, step_mask
from ...policies.gaussian import GaussianPolicy
from ...sampling.processor import Samples
from .twin import Twin


class Padded(NamedTuple):
    """Samples as (paths, steps, ...)."""

    observations: Any
    draws: Any
    initial_draws: Any  # (paths, initial_size)
    advantages: Any
    weights: Any  # sum to 1 over the real steps, and are 0 elsewhere


class Learner(ABC):
    """Improves a policy's parameters from samples. It keeps no state of its own between updates."""

    def __init__(self, policy: GaussianPolicy) -> None:
        self.twin = Twin(policy)
        self._optimiser_variables: list[Any] = []
        observation_size, space = len(policy.parameters["observation_mean"]), policy.space
        # Open shapes, so that a graph is traced once.
        self._padded_spec = Padded(
            tf.TensorSpec((None, None, observation_size)),
            tf.TensorSpec((None, None, space.channels)),
            tf.TensorSpec((None, space.initial_size)),
            *[tf.TensorSpec((None, None))] * 2,
        )

    @abstractmethod
    def _improve(self, batch: Padded, rng: np.random.Generator) -> dict[str, float]:
        """Change the twin's weights, and return figures for the run's progress."""

    def update(
        self,
        parameters: Mapping[str, Array],
        optimiser_state: list[Floats],
        samples: Samples,
        rng: np.random.Generator,
    ) -> tuple[dict[str, Array], list[Floats], dict[str, float]]:
        """The new parameters, the new state of the optimiser, and figures about the update."""
        self.twin.load(parameters)
        for variable, value in zip(self._optimiser_variables, optimiser_state, strict=False):
            variable.assign(value)
        figures = self._improve(pad(samples), rng)
        state = [np.asarray(variable.numpy()) for variable in self._optimiser_variables]
        return self.twin.parameters(), state, figures

    def log_likelihoods(self, batch: Padded) -> Any:
        """(paths, steps), up to a constant. The first step includes the initial state's."""
        given = self.twin.variables
        steps = _log_density(batch.draws, self.twin.means(batch.observations), given["log_std"])
        initial = _log_density(batch.initial_draws, given["initial_mean"], given["initial_log_std"])
        return steps + initial[:, None] * tf.one_hot(0, tf.shape(steps)[1])


def _log_density(values: Any, mean: Any, log_std: Any) -> Any:
    return -tf.reduce_sum(0.5 * tf.square((values - mean) / tf.exp(log_std)) + log_std, axis=-1)


def pad(samples: Samples) -> Padded:
    mask = step_mask(samples.lengths, int(samples.lengths.max()))
    infos, steps = samples.agent_infos, len(samples.rewards)
    initial_draws = infos.get("initial_draw", np.zeros((steps, 0)))
    flat = (
        samples.observations,
        infos["draw"],
        initial_draws,
        samples.advantages,
        np.full(steps, 1 / steps),
    )
    batch = Padded(*(pad_steps(values.astype(np.float32), mask) for values in flat))
    return batch._replace(initial_draws=batch.initial_draws[:, 0])
