"""A problem as a Gymnasium environment, so that any RL library can be the adversary."""

from typing import Any

import numpy as np

from ..core.arrays import Array, Floats, Tree
from ..core.choices import one_of
from ..core.errors import InputError
from ..core.plugins import require_extra
from ..engine.jobs import Loop
from ..problems.loading import ProblemLike
from ..results.result import Result
from .environment import LARGEST_OBSERVATION, REACH, LearnerEnvironment

require_extra("gymnasium", __name__, "gymnasium")

import gymnasium  # noqa: E402

__all__ = ["ASTEnv"]

_FRAMES_PER_SECOND = 10  # for a simulator that gives no time step


class ASTEnv(gymnasium.Env):  # type: ignore[misc]
    """The agent chooses the disturbances of a stepwise problem. See docs/learners.md.

    Args:
        loop: In "closed" the agent observes the simulator, and in "closed-hidden" it does not.
            The default is "closed" if the simulator gives an observation.
        reach: The standard deviations that an action of 1 stands for.
        workers: 1 runs the simulator in a process of its own, which may crash or be timed out.
        options: `out`, `out_under`, `keep`, `repeats`, `history_mb`, `timeout`,
            `startup_timeout` and `recycle_after`, as for `search`. A time-out holds for each step.
    """

    metadata: Tree = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        problem: ProblemLike,
        *,
        loop: Loop | None = None,
        reach: float = REACH,
        workers: int = 0,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if loop is not None:
            one_of("loop", loop, ("closed", "closed-hidden"))
        if render_mode is not None:
            one_of("render_mode", render_mode, self.metadata["render_modes"])
        if workers not in (0, 1):
            raise InputError(
                f"workers must be 0 or 1, not {workers!r}. For more, make a vector environment"
            )
        self._environment = LearnerEnvironment(
            problem, "gymnasium", loop, reach, options | {"workers": workers}
        )
        self.render_mode = render_mode
        time_step = self.result.signals.time_step
        fps = 1 / time_step if time_step else _FRAMES_PER_SECOND
        self.metadata = self.metadata | {"render_fps": fps}
        self.action_space = gymnasium.spaces.Box(-1, 1, (self._environment.space.channels,))
        self.observation_space = gymnasium.spaces.Box(
            -LARGEST_OBSERVATION, LARGEST_OBSERVATION, (self._environment.observation_size,)
        )

    @property
    def result(self) -> Result:
        """What has been met so far. Its failures are verified by `close`."""
        return self._environment.recording.result

    def reset(self, *, seed: int | None = None, options: Tree | None = None) -> tuple[Floats, Tree]:
        for name in options or ():
            one_of("option of reset", name, ())
        super().reset(seed=seed)
        return self._environment.reset(self.np_random), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, Tree]:
        move = self._environment.step(action)
        info: Tree = {"disturbance": move.disturbance, "simulator": move.simulator_info}
        if move.paths is None:
            return move.observation, move.reward, False, False, info
        path = move.paths[0]
        info["outcome"] = path["outcome"]
        if error := path["error"]:
            # Were it an ending, a learner would break the simulator to escape the miss penalty.
            return move.observation, move.reward, False, True, info | {"error": error.message}
        if not np.isnan(path["surprise"]):
            info["surprise"] = path["surprise"]
        return move.observation, move.reward, True, False, info

    def render(self) -> Array | None:
        return None if self.render_mode is None else self._environment.render()

    def close(self) -> None:
        """Replay the kept failures to verify them, finish the run, and close the simulator."""
        self._environment.close()
