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
        hidden = np.tanh(apply_dense(self.parameters, "start", initial_inputs))
        return hidden, np.zeros_like(hidden)

    def _means(self, observations: Floats, state: Any) -> tuple[Floats, Any]:
        weights, size, per_step = self.parameters, self.hidden_size, observations.shape[1]
        hidden, cell = state
        kernel = weights["lstm.kernel"]
        gates = observations @ kernel[:per_step]
        gates += hidden @ weights["lstm.recurrent_kernel"]
        gates += weights["lstm.bias"] + weights["static_inputs"] @ kernel[per_step:]
        # tanh(x) = 2 sigmoid(2x) - 1, so one exponential serves all four gates. NumPy computes
        # it in half the time of a tanh.
        gates *= self._exponents
        with np.errstate(over="ignore"):
            np.exp(gates, out=gates)
        gates += 1
        np.reciprocal(gates, out=gates)
        admit, forget, candidate, output = gates.reshape(-1, 4, size).transpose(1, 0, 2).copy()
        cell = forget * cell + admit * (2 * candidate - 1)
        hidden = output * np.tanh(cell)
        return apply_dense(weights, "output", hidden), (hidden, cell)
