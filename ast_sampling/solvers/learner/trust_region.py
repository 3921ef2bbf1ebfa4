"""TRPO's update: the natural gradient by conjugate gradients, then a line search."""

from typing import Any

import numpy as np
import tensorflow as tf
from scipy.sparse.linalg import LinearOperator, cg

from ...core.arrays import Floats
from ...policies.gaussian import GaussianPolicy
from .learner import Gaussians, Learner, Padded, log_likelihoods

_DAMPING = 0.01
_DIFFERENCE_STEP = 1e-2
_BACKTRACKS, _BACKTRACK_RATIO = 10, 0.7


class TrustRegionLearner(Learner):
    def __init__(self, policy: GaussianPolicy, max_kl: float, steps: int) -> None:
        super().__init__(policy)
        self._max_kl, self._steps = max_kl, steps
        self._variables = self.twin.trainable
        self._sizes = [int(np.prod(variable.shape)) for variable in self._variables]
        flat, laws = (
            tf.TensorSpec((None,)),
            Gaussians(*map(tf.TensorSpec, [(None,) * 3, *[(None,)] * 3])),
        )
        self._laws_at = tf.function(self._gaussians_at, input_signature=[flat, self._padded_spec])
        self._measure = tf.function(
            self._measure_at, input_signature=[flat, self._padded_spec, laws, tf.TensorSpec((2,))]
        )

    def _improve(self, batch: Padded) -> dict[str, float]:
        start = np.concatenate([variable.numpy().ravel() for variable in self._variables])
        old = self._laws_at(start, batch)

        def measure(step: Floats, gain: float = 0.0, kl: float = 0.0) -> list[Any]:
            weights = (start + step).astype(np.float32)
            return [
                each.numpy()
                for each in self._measure(weights, batch, old, np.array([gain, kl], np.float32))
            ]

        def fisher_times(vector: Floats) -> Floats:
            # The divergence's gradient is 0 at the start, so one more gives its curvature.
            # TensorFlow cannot differentiate an LSTM's loop twice at any useful speed.
            scale = _DIFFERENCE_STEP / (np.linalg.norm(vector) + 1e-30)
            return measure(scale * vector, kl=1.0)[2] / scale + _DAMPING * vector

        gain_before, _, gradient = measure(0 * start, gain=1.0)
        fisher = LinearOperator((len(start),) * 2, fisher_times, dtype=np.float64)
        direction = cg(fisher, gradient.astype(np.float64), maxiter=self._steps)[0]
        if (curvature := direction @ fisher_times(direction)) > 0:
            step = direction * np.sqrt(2 * self._max_kl / curvature)
            for backtrack in range(_BACKTRACKS):
                gain, kl, _ = measure(step * _BACKTRACK_RATIO**backtrack)
                if gain > gain_before and kl <= self._max_kl:
                    return {"kl": float(kl)}
        self._laws_at(start, batch)
        return {"kl": 0.0}

    def _gaussians_at(self, weights: Any, batch: Padded) -> Gaussians:
        self._assign(weights)
        return self.gaussians(batch)

    def _assign(self, weights: Any) -> None:
        for variable, values in zip(self._variables, tf.split(weights, self._sizes), strict=True):
            variable.assign(tf.reshape(values, variable.shape))

    def _measure_at(self, weights: Any, batch: Padded, old: Gaussians, mix: Any) -> tuple[Any, ...]:
        """The surrogate gain and the divergence at `weights`, and the gradient of a mix of them."""
        self._assign(weights)
        with tf.GradientTape() as tape:
            new = self.gaussians(batch)
            log_ratio = tf.minimum(log_likelihoods(new, batch) - log_likelihoods(old, batch), 20.0)
            gain = tf.reduce_sum(batch.weights * tf.exp(log_ratio) * batch.advantages)
            steps = _divergence(old.means, old.log_std, new.means, new.log_std)
            initial = _divergence(
                old.initial_mean, old.initial_log_std, new.initial_mean, new.initial_log_std
            )
            kl = (
                tf.reduce_sum(batch.weights[:, 1:] * steps)
                + tf.reduce_sum(batch.weights[:, 0]) * initial
            )
            mixed = mix[0] * gain + mix[1] * kl
        gradients = tape.gradient(mixed, self._variables)
        return gain, kl, tf.concat([tf.reshape(each, [-1]) for each in gradients], axis=0)


def _divergence(mean: Any, log_std: Any, new_mean: Any, new_log_std: Any) -> Any:
    """KL(old || new) for diagonal Gaussians."""
    spread = tf.exp(2 * log_std) + tf.square(mean - new_mean)
    return tf.reduce_sum(
        new_log_std - log_std + spread / (2 * tf.exp(2 * new_log_std)) - 0.5, axis=-1
    )
