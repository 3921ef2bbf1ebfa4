"""PPO's update: Adam on the clipped surrogate objective."""

import math
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from ...policies.gaussian import GaussianPolicy
from .learner import Learner, Padded, log_likelihoods

_LARGEST_LOG_RATIO = 20.0
_LARGEST_UNIT = 3.0  # a longer step would scramble the network


class Pace(NamedTuple):
    """How boldly to step."""

    speed_ups: tuple[float, float]  # of the weights, and of the spreads, which must travel far
    momentum: float
    max_kl: float  # the epochs end once the policy has moved this far
    follows_spread: bool  # whether a mean's steps are in units of its standard deviation
    enough_paths: float  # a larger batch gets fewer epochs in proportion, down to two


STEADY = Pace((1, 4), momentum=0.9, max_kl=math.inf, follows_spread=False, enough_paths=math.inf)
BRISK = Pace((10 / 3, 100 / 3), momentum=0.5, max_kl=0.1, follows_spread=True, enough_paths=20)


class ClippedLearner(Learner):
    def __init__(
        self,
        policy: GaussianPolicy,
        learning_rate: float,
        clip_range: float,
        epochs: int,
        pace: Pace,
    ) -> None:
        super().__init__(policy)
        self._rates = [learning_rate * each for each in pace.speed_ups]
        self._clip_range, self._epochs, self._pace = clip_range, epochs, pace
        named = {name: each for name, each in self.twin.variables.items() if each.trainable}
        self._optimisers = []
        for is_weight, rate in zip((True, False), self._rates, strict=True):
            variables = [each for name, each in named.items() if ("." in name) == is_weight]
            optimiser = keras.optimizers.Adam(rate, pace.momentum, global_clipnorm=1.0)
            optimiser.build(variables)
            self._optimisers.append((optimiser, variables))
            self._optimiser_variables += optimiser.variables
        # The epochs loop outside the graphs, since a graph with a loop takes seconds to trace.
        shapes = [[tf.TensorSpec(each.shape) for each in own] for _, own in self._optimisers]
        self._assess = tf.function(
            self._gradients,
            input_signature=[self._padded_spec, self._padded_spec.weights, tf.TensorSpec((), bool)],
            autograph=False,
        )
        self._apply = tf.function(self._step, input_signature=[shapes], autograph=False)

    def _improve(self, batch: Padded) -> dict[str, float]:
        """Take a gradient step for each epoch. Says how far the policy had moved by the last."""
        old, kl = batch.weights, 0.0
        needed = max(2, self._epochs * self._pace.enough_paths / len(batch.weights))
        for epoch in range(int(min(self._epochs, needed))):
            gradients, old, kl = self._assess(batch, old, epoch == 0)
            if kl > self._pace.max_kl:
                break
            self._apply(gradients)
        return {"kl": float(kl)}

    def _gradients(self, batch: Padded, old: Any, is_first: Any) -> tuple[Any, Any, Any]:
        """Those of the loss, the log-likelihoods before the first step, and the KL from them."""
        with tf.GradientTape() as tape:
            new = log_likelihoods(self.gaussians(batch), batch)
            old = tf.where(is_first, tf.stop_gradient(new), old)
            log_ratio = tf.minimum(new - old, _LARGEST_LOG_RATIO)
            ratio = tf.exp(log_ratio)
            clipped = tf.clip_by_value(ratio, 1 - self._clip_range, 1 + self._clip_range)
            gain = tf.minimum(ratio * batch.advantages, clipped * batch.advantages)
            loss = -tf.reduce_sum(batch.weights * gain)
        gradients = tape.gradient(loss, [variables for _, variables in self._optimisers])
        return gradients, old, tf.reduce_sum(batch.weights * (ratio - 1 - log_ratio))

    def _step(self, gradients: list[list[Any]]) -> None:
        named = self.twin.variables
        initial_mean = tf.convert_to_tensor(named["initial_mean"])
        if self._pace.follows_spread:
            rates = self._rates[0] * _unit(tf.reduce_mean(named["log_std"])), self._rates[1]
            for (optimiser, _), rate in zip(self._optimisers, rates, strict=True):
                optimiser.learning_rate.assign(rate)
        for (optimiser, variables), own in zip(self._optimisers, gradients, strict=True):
            optimiser.apply(own, variables)
        if self._pace.follows_spread:
            step = named["initial_mean"] - initial_mean
            named["initial_mean"].assign(initial_mean + step * _unit(named["initial_log_std"]))


def _unit(log_std: Any) -> Any:
    return tf.minimum(tf.exp(log_std), _LARGEST_UNIT)
