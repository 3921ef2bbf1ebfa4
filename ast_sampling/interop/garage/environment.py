"""A problem as a garage environment."""

from typing import Any

import akro
import garage
import numpy as np

from ...core.arrays import Array, Floats, Tree
from ...core.choices import one_of
from ...core.problem import Problem
from ...core.validate import whole_number
from ...engine.jobs import Loop
from ...problems.loading import ProblemLike
from ...results.result import Result
from ..environment import LARGEST_OBSERVATION, REACH, LearnerEnvironment


class ASTEnvironment(garage.Environment):  # type: ignore[misc]
    """The policy chooses the disturbances of a problem. See docs/learners.md.

    Args:
        loop: In "open", `ASTSampler` draws whole episodes and the workers replay them. In "closed"
            the policy observes the simulator, and in "closed-hidden" they only take turns.
        reach: The standard deviations that an action of 1 stands for.
        seed: For the initial states, if they follow a law.
        options: `out`, `out_under`, `workers`, `keep`, `repeats`, `history_mb`, `timeout`,
            `startup_timeout` and `recycle_after`, as for `search`. A copy, such as a snapshot's,
            does not take `out`.
    """

    # garage writes all that it can reach through `__dict__` to its log, processes and buffers too.
    __slots__ = ("_arguments", "_environment", "_is_first_step", "_spec", "rng")

    def __init__(
        self,
        problem: ProblemLike,
        *,
        loop: Loop = "open",
        reach: float = REACH,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.rng = np.random.default_rng(whole_number("seed", seed, 0))
        self._environment: LearnerEnvironment | None = LearnerEnvironment(
            problem, "garage", loop, reach, options
        )
        if not isinstance(problem, Problem):
            problem = self.result.problem["reference"]  # which finds it from any folder
        self._arguments = (problem, "garage", loop, reach, options | {"out": None})
        self._spec = garage.EnvSpec(
            akro.Box(
                -LARGEST_OBSERVATION, LARGEST_OBSERVATION, (self.environment.observation_size,)
            ),
            akro.Box(-1, 1, (self.environment.space.channels,)),
            self.environment.space.horizon,
        )
        self._is_first_step = True

    @property
    def environment(self) -> LearnerEnvironment:
        if self._environment is None:
            self._environment = LearnerEnvironment(*self._arguments)
        return self._environment

    arena = environment  # as it was released

    @property
    def result(self) -> Result:
        """What has been met so far. Its failures are verified when training ends, or by `close`."""
        return self.environment.recording.result

    @property
    def spec(self) -> Any:
        return self._spec

    @property
    def action_space(self) -> Any:
        return self._spec.action_space

    @property
    def observation_space(self) -> Any:
        return self._spec.observation_space

    @property
    def render_modes(self) -> list[str]:
        return ["rgb_array"]

    def reset(self) -> tuple[Floats, Tree]:
        self._is_first_step = True
        return self.environment.reset(self.rng), {}

    def step(self, action: Floats) -> Any:
        move, kinds = self.environment.step(action), garage.StepType
        kind = kinds.TERMINAL if move.paths else kinds.FIRST if self._is_first_step else kinds.MID
        self._is_first_step = False
        outcome = move.paths[0]["outcome"] if move.paths else None
        info = {
            "disturbance": move.disturbance,
            "is_goal": outcome == "failed",
            "is_error": outcome == "error",
        }
        return garage.EnvStep(self._spec, action, move.reward, move.observation, info, kind)

    def render(self, mode: str) -> Array:
        one_of("mode", mode, self.render_modes)
        return self.environment.render()

    def visualize(self) -> None:
        raise NotImplementedError("there is no window; use render('rgb_array')")

    def close(self) -> None:
        """Replay the kept failures to verify them, finish the run, and end the workers."""
        if self._environment is not None:
            self._environment.close()

    def __del__(self) -> None:
        """garage's own would close, and so simulate, whenever the garbage is collected."""

    def __getstate__(self) -> tuple[Tree, Tree]:
        attributes, slots = super().__getstate__()
        return attributes, slots | {"_environment": None}

    def __setstate__(self, state: tuple[Tree | None, Tree]) -> None:
        attributes, slots = state
        for name, value in ((attributes or {}) | slots).items():
            setattr(self, "_environment" if name == "_arena" else name, value)  # 0.1 called it so
