"""PPO's update: Adam on the clipped surrogate objective."""

from typing import Any

import keras
import tensorflow as tf

from ...policies.gaussian import GaussianPolicy
from .learner import Learner, Padded, log_likelihoods

# The spreads are a few numbers that must travel far, so they take larger steps than the weights.
_SPREAD_SPEED_UP = 4.0
_LARGEST_LOG_RATIO = 20.0


class ClippedLearner(Learner):
    def __init__(
        self, policy: GaussianPolicy, learning_rate: float, clip_range: float, epochs: int
    ) -> None:
        super().__init__(policy)
        self._clip_range, self._epochs = clip_range, epochs
        named = {name: each for name, each in self.twin.variables.items() if each.trainable}
        self._optimisers = []
        for is_weight, rate in ((True, learning_rate), (False, learning_rate * _SPREAD_SPEED_UP)):
            variables = [each for name, each in named.items() if ("." in name) == is_weight]
            optimiser = keras.optimizers.Adam(rate, global_clipnorm=1.0)
            optimiser.build(variables)
            self._optimisers.append((optimiser, variables))
            self._optimiser_variables += optimiser.variables
        self._run_epochs = tf.function(self._epochs_on, input_signature=[self._padded_spec])

    def _improve(self, batch: Padded) -> dict[str, float]:
        return {"kl": float(self._run_epochs(batch))}

    def _epochs_on(self, batch: Padded) -> Any:
        """Take a gradient step for each epoch. Returns how far the policy had moved by the last."""
        old, kl = tf.zeros_like(batch.weights), tf.constant(0.0)
        for epoch in tf.range(self._epochs):
            with tf.GradientTape() as tape:
                new = log_likelihoods(self.gaussians(batch), batch)
                old = tf.ensure_shape(tf.where(epoch == 0, tf.stop_gradient(new), old), old.shape)
                log_ratio = tf.minimum(new - old, _LARGEST_LOG_RATIO)
                ratio = tf.exp(log_ratio)
                clipped = tf.clip_by_value(ratio, 1 - self._clip_range, 1 + self._clip_range)
                gain = tf.minimum(ratio * batch.advantages, clipped * batch.advantages)
                loss = -tf.reduce_sum(batch.weights * gain)
            gradients = tape.gradient(loss, [variables for _, variables in self._optimisers])
            for (optimiser, variables), own in zip(self._optimisers, gradients, strict=True):
                optimiser.apply(own, variables)
            kl = tf.reduce_sum(batch.weights * (ratio - 1 - log_ratio))
        return kl
