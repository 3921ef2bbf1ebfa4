"""Our workers as a garage sampler."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import garage
import garage.sampler
import numpy as np

from ...core.arrays import Array, Floats, leaves, stack_trees
from ...core.errors import InputError
from ...core.paths import Paths
from ...core.validate import whole_number
from ...policies.base import Policy, observe
from ..environment import LearnerEnvironment
from .environment import ASTEnvironment

_ACTION = "learner_action"  # as the policy drew it, which is what garage must learn from


class ASTSampler(garage.sampler.Sampler):  # type: ignore[misc]
    """Samples episodes of `env` from a garage policy, which stays in this process.

    The environment's workers simulate, slice at the failure and score. An episode that ends in an
    error is recorded in `env.result`, and left out of the batch.
    """

    def __init__(self, policy: Any, env: ASTEnvironment) -> None:
        if not isinstance(env, ASTEnvironment):
            raise InputError(f"env must be an ASTEnvironment, with no wrapper, not {env!r:.80}")
        if not hasattr(policy, "get_actions"):
            raise InputError(f"policy must be a garage policy, not {policy!r:.80}")
        self._policy, self._env = policy, env
        self.total_env_steps = 0

    @classmethod
    def from_worker_factory(cls, worker_factory: Any, agents: Any, envs: Any) -> Self:
        """The environment has its own workers, so the factory is not used."""
        return cls(agents, envs)

    def obtain_samples(
        self, itr: int, num_samples: int, agent_update: Any, env_update: None = None
    ) -> Any:
        """An `EpisodeBatch` of the fewest whole episodes that hold `num_samples` steps.

        Args:
            agent_update: The policy's new parameter values, a new policy, or None.
        """
        quota = whole_number("num_samples", num_samples, 1)
        if env_update is not None:
            raise InputError("env_update must be None, since a run records one problem")
        if hasattr(agent_update, "get_actions"):
            self._policy = agent_update
        elif agent_update is not None:
            self._policy.set_param_values(agent_update)
        sample = self._replay if self._env.environment.loop == "open" else self._take_turns
        parts, last_observations = zip(*sample(quota), strict=True)
        paths = Paths.concatenate(parts)
        self.total_env_steps += int(paths.lengths.sum())
        return _episode_batch(self._env.spec, paths, np.concatenate(last_observations))

    def _replay(self, quota: int) -> Iterator[tuple[Paths, Floats]]:
        environment, space = self._env.environment, self._env.environment.space
        # Drawing is cheapest in bulk. Only the episodes that are sure to be needed are simulated.
        policy, block = _Drawing(environment, self._policy), math.ceil(quota / space.horizon)
        while quota > 0:
            drawn = policy.unroll(self._env.rng.standard_normal((block, space.size)))
            while len(drawn) and (needed := math.ceil(quota / space.horizon)) > 0:
                paths, drawn = environment.replay(drawn[:needed]), drawn[needed:]
                if paths := paths[~paths.episodes.errored]:
                    quota -= int(paths.lengths.sum())
                    last = paths.actions[paths.starts + paths.lengths - 1]
                    yield paths, observe(space, paths.lengths, paths.initial_states, last, None)

    def _take_turns(self, quota: int) -> Iterator[tuple[Paths, Floats]]:
        environment = self._env.environment
        while quota > 0:
            observation, paths, infos = environment.reset(self._env.rng), None, []
            self._policy.reset()
            while paths is None:
                action, info = self._policy.get_action(observation)
                infos.append(info | {_ACTION: action})
                move = environment.step(action)
                observation, paths = move.observation, move.paths
            if not paths.errors:
                quota -= len(infos)
                steps = paths.steps | {"agent_infos": stack_trees(infos)}
                yield replace(paths, steps=steps), observation[None]

    def shutdown_worker(self) -> None:
        """Verify the kept failures and end the workers. Sampling again starts new ones."""
        self._env.environment.rest()


class _Drawing(Policy):
    """A garage policy in the form that unrolls open-loop episodes. Its noise is its own."""

    def __init__(self, environment: LearnerEnvironment, policy: Any) -> None:
        super().__init__(environment.recording.problem)
        self._environment, self._policy = environment, policy

    def act(
        self, observations: Floats, previous: Floats | None, state: Any, noise: Floats
    ) -> tuple[Floats, Any, dict[str, Array]]:
        if previous is None:
            self._policy.reset(np.ones(len(observations), bool))
        actions, infos = self._policy.get_actions(observations)
        infos = {name: np.asarray(each) for name, each in (infos | {_ACTION: actions}).items()}
        return *self._environment.disturbances(infos[_ACTION], previous, state), infos


def _episode_batch(spec: Any, paths: Paths, last_observations: Floats) -> Any:
    kinds, ends = garage.StepType, paths.starts + paths.lengths - 1
    step_types = np.array([kinds.MID] * len(paths.rewards), dtype=kinds)
    step_types[paths.starts] = kinds.FIRST
    step_types[ends] = kinds.TERMINAL
    is_goal = np.zeros(len(step_types), bool)
    is_goal[ends] = paths.episodes.failed
    agent_infos = dict(paths.agent_infos)
    return garage.EpisodeBatch(
        env_spec=spec,
        episode_infos={"initial_state": paths.initial_states, "surprise": paths.episodes.surprises},
        observations=paths.observations,
        last_observations=last_observations,
        actions=agent_infos.pop(_ACTION),
        rewards=paths.rewards,
        # garage cannot pad or list nested infos.
        env_infos=dict(leaves(paths.env_infos))
        | {"disturbance": paths.actions, "is_goal": is_goal},
        agent_infos=agent_infos,
        step_types=step_types,
        lengths=paths.lengths,
    )
