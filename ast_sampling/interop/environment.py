"""A problem as an outside learner meets it: bounded actions in, observations and rewards out."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Array, Floats, Tree
from ..core.choices import one_of
from ..core.errors import InputError
from ..core.paths import Paths
from ..core.validate import numbers, positive
from ..engine.driver.stepper import Stepper
from ..engine.jobs import LOOPS, Loop
from ..policies.base import Inputs, observation_size, observe
from ..problems.loading import ProblemLike
from .recording import Recording

LARGEST_OBSERVATION = float(np.finfo(np.float32).max)
REACH = 5.0


@dataclass(frozen=True)
class Move:
    """What a step gave. `paths` holds the whole episode, once it is over."""

    observation: Floats
    reward: float
    disturbance: Floats
    simulator_info: Tree
    paths: Paths | None


class LearnerEnvironment:
    """What the Gymnasium and the garage environment share.

    An action is a number from -1 to 1 a channel. Times `reach` it is a standard normal, which the
    law maps to a disturbance, so no learner can leave the law's support or has to know its units.

    Args:
        loop: None means "closed" if the simulator gives an observation, or else "closed-hidden".
    """

    def __init__(
        self,
        problem: ProblemLike,
        learner: str,
        loop: Loop | None,
        reach: float,
        options: Mapping[str, Any],
    ) -> None:
        self._reach = positive("reach", reach)
        if loop is not None:
            one_of("loop", loop, LOOPS)
        self.recording = Recording(problem, learner, options)
        self.space = self.recording.problem.space
        self._stepper: Stepper | None = None
        self._steps = 0
        try:
            if not self.space.channels:
                raise InputError(
                    "the problem has no disturbance, so a learner has no action to take. "
                    "Use search or boundary, which vary the initial state"
                )
            self.loop = loop or self._richest_loop()
            observed_size = self.recording.evaluate.dispatcher.observed_size(self.loop)
        except BaseException:
            self.recording.discard()
            raise
        self.recording.begin()
        self.observation_size = observation_size(self.space, observed_size)

    def _richest_loop(self) -> Loop:
        with contextlib.suppress(InputError):
            self.recording.evaluate.dispatcher.observed_size("closed")
            return "closed"
        return "closed-hidden"

    def disturbances(
        self, actions: Floats, previous: Floats | None, law_state: Any
    ) -> tuple[Floats, Any]:
        """A learner's `actions`, (n, channels), in the simulator's units, and the law's state."""
        normals = self._reach * np.clip(numbers("the action", actions), -1, 1)
        return self.space.disturbance.next_actions(normals, previous, law_state)

    def reset(self, rng: np.random.Generator) -> Floats:
        """Start an episode, from an initial state that is drawn from its law."""
        recording = self.recording
        self._abandon()
        if self._stepper is None:
            loop: Loop = "closed-hidden" if self.loop == "open" else self.loop
            self._stepper = Stepper(
                recording.evaluate.dispatcher,
                loop,
                replace(recording.evaluate.settings, sends_steps=True),
            )
        while True:
            noise = rng.standard_normal((1, self.space.initial_size))
            self._initial_states = self.space.initial_states(noise)
            self._previous: Floats | None = None
            self._law_state = None
            self._stepper.episodes = recording.evaluate.tally.episodes
            step = self._stepper.reset(self._initial_states[0])
            if step.piece is None:
                return self._observation(step.observed)
            recording.add(step.piece)

    def step(self, action: Any) -> Move:
        stepper, channels = self._running(), self.space.channels
        if (action := numbers("the action", action)).size != channels:
            raise InputError(f"the action must have shape ({channels},), not {action.shape}")
        self._previous, self._law_state = self.disturbances(
            action.reshape(1, channels), self._previous, self._law_state
        )
        step = stepper.step(self._previous[0])
        self._steps += 1
        observation = self._observation(step.observed)
        if step.piece is not None:
            self._steps = 0
            self.recording.add(step.piece)
        paths = step.piece.paths if step.piece else None
        return Move(observation, step.reward, self._previous[0].copy(), step.info, paths)

    def _running(self) -> Stepper:
        if self._stepper is None or not self._stepper.is_running:
            raise InputError("no episode is running; call reset first")
        return self._stepper

    def _observation(self, observed: Floats) -> Floats:
        observed = np.clip(observed, -LARGEST_OBSERVATION, LARGEST_OBSERVATION)[None]
        return observe(self.space, self._steps, self._initial_states, self._previous, observed)[0]

    def render(self) -> Array:
        if self._stepper is None:
            raise InputError("there is nothing to render; call reset first")
        return self._stepper.render()

    def replay(self, inputs: Inputs) -> Paths:
        self._abandon()
        return self.recording.replay(inputs)

    def _abandon(self) -> None:
        """End the running episode, which has no outcome but has still cost its steps."""
        if self._stepper is not None:
            self._stepper.is_running = False
        if self._steps:
            self.recording.evaluate.tally.steps += self._steps
            self.recording.evaluate.tally.episodes += 1
        self._steps = 0

    def rest(self) -> None:
        """Verify and save, and end the workers until they are needed again."""
        self._abandon()
        self._stepper = None
        self.recording.rest()

    def close(self) -> None:
        self._abandon()
        self._stepper = None
        self.recording.close()
