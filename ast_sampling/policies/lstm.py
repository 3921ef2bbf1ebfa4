"""A recurrent policy, with the gate order and weight layout of Keras."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats
from ..core.problem import Problem
from ..core.validate import vector, whole_number
from .gaussian import OUTPUT_GAIN, GaussianPolicy, apply_dense, dense


class GaussianLSTMPolicy(GaussianPolicy):
    """Takes its mean from an LSTM over three kinds of input.

    Per-step inputs are the observations, which feed back the previous action. The initial input
    is the standardised initial state, and sets the first hidden state. `static_inputs` describe
    the scenario and enter at every step; they travel with the parameters.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        hidden_size: int = 64,
        static_inputs: ArrayLike = (),
        seed: int = 0,
    ) -> None:
        self.hidden_size = whole_number("hidden_size", hidden_size, 1)
        self._static_inputs = vector("static_inputs", static_inputs)
        self._exponents = np.repeat(np.array([-1, -1, -2, -1], np.float32), self.hidden_size)
        super().__init__(problem, seed)

    def _new_network(self, inputs: int, rng: np.random.Generator) -> dict[str, Floats]:
        size = self.hidden_size
        weights = dense("lstm", inputs + len(self._static_inputs), 4 * size, rng)
        weights["lstm.bias"][size : 2 * size] = 1  # remember by default
        weights["lstm.recurrent_kernel"] = np.linalg.qr(rng.standard_normal((4 * size, size)))[
            0
        ].T.copy()
        weights["static_inputs"] = self._static_inputs
        weights |= dense("start", self.space.initial.size, size, rng)
        return weights | dense("output", size, self.space.channels, rng, OUTPUT_GAIN)

    def _first_network_state(self, initial_inputs: Floats) -> Any:
        hidden = np.tanh(apply_dense(self.parameters, "start", initial_inputs)).T
        ones = np.ones((1, len(initial_inputs)), np.float32)
        return hidden, np.zeros(hidden.shape, np.float32), ones, None, None

    def _fused_weights(self) -> Floats:
        """One matrix from the column (observation, hidden state, 1) to the gates' exponents."""
        weights = self.parameters
        kernel, per_step = weights["lstm.kernel"], len(weights["observation_mean"])
        bias = weights["lstm.bias"] + weights["static_inputs"] @ kernel[per_step:]
        stacked = np.vstack([kernel[:per_step], weights["lstm.recurrent_kernel"], bias])
        return np.ascontiguousarray((stacked * self._exponents).T)

    def _means(self, observations: Floats, state: Any) -> tuple[Floats, Any]:
        # Each episode is a column, so that each gate is one block of memory.
        hidden, cell, ones, fused, source = state
        if source is not self.parameters:
            fused, source = self._fused_weights(), self.parameters
        gates = fused @ np.concatenate([observations.T, hidden, ones])
        # A sigmoid is 1 / (1 + exp(-x)), and tanh(x) = 2 sigmoid(2x) - 1, so one exponential serves
        # all four gates. NumPy computes it in half the time of a tanh.
        with np.errstate(over="ignore"):
            np.exp(gates, out=gates)
        gates += 1
        admit, forget, candidate, output = gates.reshape(4, self.hidden_size, -1)
        cell = cell / forget + (2 / candidate - 1) / admit
        hidden = np.tanh(cell) / output
        means = apply_dense(self.parameters, "output", hidden.T)
        return means, (hidden, cell, ones, fused, source)
