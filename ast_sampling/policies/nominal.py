"""The policy that disturbs the simulator as the world would."""

from typing import Any

from ..core.arrays import Array, Floats
from .base import Inputs, Policy


class NominalPolicy(Policy):
    """Draws every input from the problem's own disturbance."""

    def act(
        self, observations: Floats, previous: Floats | None, state: Any, noise: Floats
    ) -> tuple[Floats, Any, dict[str, Array]]:
        return *self.space.disturbance.next_actions(noise, previous, state), {}

    def unroll(self, noise: Floats, initial_state: Floats | None = None) -> Inputs:
        initial_states, actions = self.space.from_normal(noise)
        if initial_state is not None:
            initial_states[:] = initial_state
        return Inputs(initial_states, actions)
