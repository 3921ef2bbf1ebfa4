"""A Gaussian policy that follows a known episode."""

import copy
from typing import Any

import numpy as np

from ..core.arrays import Array, Floats
from .base import Policy
from .gaussian import GaussianPolicy


class GuidedPolicy(Policy):
    """Repeats `guide` exactly for `guided_steps`, and from there adds the network's draws to it.

    Both are parameters, beside the network's own; `guide` is in standard-normal coordinates. The
    agent info `is_free` marks the steps that the network chose.
    """

    def __init__(self, network: GaussianPolicy) -> None:
        self.space, self._network = network.space, network

    @property
    def parameters(self) -> dict[str, Array]:
        return self._network.parameters

    @parameters.setter
    def parameters(self, parameters: dict[str, Array]) -> None:
        self._network = copy.copy(self._network)  # an in-process worker shares the driver's
        self._network.parameters = parameters

    def begin(self, noise: Floats, given: Floats | None = None) -> tuple[Floats, Any]:
        assert given is None, "the guide has its own initial state"
        draw = self._network.draw_initial(noise)
        guide = self.parameters["guide"][: self.space.initial_size]
        initial_states = self.space.initial_states(
            guide + draw * (self.parameters["guided_steps"] == 0)
        )
        return initial_states, (0, self._network.first_state(draw, initial_states), None)

    def act(
        self, observations: Floats, previous: Floats | None, state: Any, noise: Floats
    ) -> tuple[Floats, Any, dict[str, Array]]:
        step, network_state, law_state = state
        infos, network_state = self._network.draw(observations, network_state, noise)
        is_free = step >= self.parameters["guided_steps"]
        normals = (
            self.space.split(self.parameters["guide"][None])[1][:, step] + is_free * infos["draw"]
        )
        actions, law_state = self.space.disturbance.next_actions(normals, previous, law_state)
        infos["is_free"] = np.full(len(noise), is_free)
        return actions, (step + 1, network_state, law_state), infos
