"""Samples an exact number of transitions, pausing an episode between calls."""

import copy
from collections.abc import Callable
from typing import Any

from ..core.arrays import Array, Floats, Tree, map_tree
from ..core.errors import InputError
from ..core.problem import Problem
from ..core.validate import whole_number
from ..engine.driver.stepper import Stepper
from ..engine.jobs import Loop, Timings
from ..engine.noise import block_noise, block_size
from ..engine.worker.paused import Step
from ..policies.base import Policy, Unrolling
from .sampler import Sampler
from .transitions import Transitions

# Each has a simulator and noise of its own, so that none disturbs another's paused episode.
_STREAMS = ("training", "evaluation", "whole episodes")


class _Stream:
    """One episode after another, each of which can be paused at any step."""

    def __init__(self, stepper: Stepper, policy: Policy, noise: Callable[[int], Floats]) -> None:
        self.stepper, self.policy, self._noise = stepper, copy.copy(policy), noise
        self.timings = Timings()
        self.ended: list[dict[str, Any]] = []

    @property
    def steps_taken(self) -> int:
        """In the running episode."""
        return self._unrolling.steps if self.stepper.is_running else 0

    def start(self, training: bool) -> None:
        noise = self._noise(self.stepper.episodes) * training
        self._unrolling = Unrolling(self.policy, noise[None])
        self._hear(self.stepper.reset, self._unrolling.initial_states[0])

    def advance(self) -> Tree | None:
        """The next transition, or None if the step ended in an error."""
        unrolling = self._unrolling
        with self.timings.timing("policy"):
            before = unrolling.observations(self._observed)[0]
            action = unrolling.step(self._observed)[0].copy()
        step = self._hear(self.stepper.step, action)
        if step.piece is not None and step.piece.paths.errors:
            return None
        infos = map_tree(lambda info: info[0, unrolling.steps - 1], unrolling.inputs().agent_infos)
        return {
            "observations": before,
            "actions": action,
            "rewards": step.reward,
            "next_observations": unrolling.observations(self._observed)[0],
            "terminated": step.piece is not None,
            "truncated": False,
            "env_infos": step.info,
            "agent_infos": infos,
        }

    def _hear(self, move: Callable[[Floats], Step], values: Floats) -> Step:
        with self.timings.timing("simulator"):
            step = move(values)
        self._observed = step.observed[None] if step.observed.size else None
        if step.piece is not None:
            self.ended.append(step.piece.paths[0])
        return step


class StepwiseSampler(Sampler):
    """Runs the policy in this process, and the simulator here or in one worker."""

    def __init__(
        self, problem: Problem, policy: Policy | None = None, *, loop: Loop = "closed", **more: Any
    ) -> None:
        super().__init__(problem, policy, loop=loop, **more)
        if loop == "open" or self._n_envs > 1 or self._pool_settings.workers > 1:
            raise InputError(
                f"{type(self).__name__} steps one simulator, so it needs a closed loop, n_envs=1 "
                "and at most one worker. BatchSampler runs many"
            )
        self._streams: dict[str, _Stream] = {}

    def shutdown_worker(self) -> None:
        self._streams = {}
        super().shutdown_worker()

    def _stream(self, name: str) -> _Stream:
        first_pool = self._started()
        if name not in self._streams:
            job, rows = self._draw(0, _STREAMS.index(name)), block_size(self.problem.space)

            def noise(episode: int) -> Floats:
                return block_noise(self.policy, job, episode // rows)[episode % rows]

            stepper = Stepper(self._open_pool() if self._streams else first_pool, self._loop)
            self._streams[name] = _Stream(stepper, self.policy, noise)
        stream = self._streams[name]
        stream.policy.parameters = dict(self.policy.parameters)
        stream.stepper.settings, stream.timings, stream.ended = self._batch_settings, Timings(), []
        return stream

    def _steps(self, count: int, training: bool, period: int = 1) -> Transitions:
        """Steps until `count` spans of `period` steps have ended. An episode's end ends one."""
        stream, rows, spans = self._stream(_STREAMS[not training]), [], 0
        is_span_open = False
        with stream.timings.timing("total"):
            while spans < count:
                if not stream.stepper.is_running:
                    stream.start(training)
                elif (row := stream.advance()) is not None:
                    rows.append(row)
                    is_span_open = stream.steps_taken % period > 0
                    spans += not is_span_open
                else:
                    _mark_cut(rows)
                    spans, is_span_open = spans + is_span_open, False
        return self._transitions(stream, rows, [], training)

    def _episode(self, training: bool, render: bool) -> Transitions:
        stream, rows, frames = self._stream(_STREAMS[2]), [], []
        with stream.timings.timing("total"):
            stream.start(training)
            while not (stream.ended and stream.ended[0]["error"]):
                if render:
                    frames.append(stream.stepper.render())
                if stream.ended:
                    break
                if (row := stream.advance()) is not None:
                    rows.append(row)
        return self._transitions(stream, rows, frames, training)

    def _transitions(
        self, stream: _Stream, rows: list[Tree], frames: list[Array], training: bool
    ) -> Transitions:
        _mark_cut(rows)
        transitions = Transitions.of_rows(rows, stream.ended, frames)
        self._finish(vars(transitions) if training else None, len(rows), stream.timings)
        return transitions


def _mark_cut(rows: list[Tree]) -> None:
    if rows:
        rows[-1]["truncated"] = not rows[-1]["terminated"]


class StepSampler(StepwiseSampler):
    """Collects transitions in a closed loop. It takes the arguments of every sampler.

    In training the policy explores. In evaluation it acts on its mean, and its filters are left
    as they are.
    """

    def obtain_samples(self, steps: int, *, training: bool = True) -> Transitions:
        """Exactly `steps` transitions. The next call goes on from where this one stops."""
        return self._steps(whole_number("steps", steps, 1), training)

    def obtain_episode(self, *, training: bool = True, render: bool = False) -> Transitions:
        """One whole episode. `render` needs a simulator that defines `render`."""
        return self._episode(training, render)
