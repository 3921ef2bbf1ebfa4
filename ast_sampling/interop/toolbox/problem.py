"""Makes one `Problem` of the Toolbox's three objects."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from ...core.errors import InputError
from ...core.problem import Problem
from ...core.simulator import override_depth
from ...core.validate import MAX_HORIZON, numbers, whole_number
from .adapters import ClosedLoopToolboxSimulator, OpenLoopToolboxSimulator, ToolboxReward
from .bases import ASTReward, ASTSimulator
from .bounds import Layout, read_space

logger = logging.getLogger(__name__)


def from_toolbox(
    simulator: ASTSimulator | Callable[[], ASTSimulator],
    reward: ASTReward,
    spaces: Any,
    s_0: Any = None,
) -> Problem:
    """The problem that the Toolbox's `ASTEnv` would make of these. See docs/upgrading.md.

        problem = from_toolbox(Drone(max_path_length=12), GustReward(), DroneSpaces(), s_0=[0, 0])

    Args:
        simulator: Its flags choose the loop, and its `max_path_length` is the horizon. For one
            that cannot be pickled, give a function that builds it.
        reward: The Toolbox's `reward_function`.
        spaces: An `ASTSpaces`, or None if the simulator has the spaces itself.
        s_0: The initial state. With None, or `fixed_initial_state=False`, it is searched within
            the observation space.
    """
    is_factory = callable(simulator) and not isinstance(simulator, ASTSimulator)
    built: Any = simulator() if is_factory else simulator  # type: ignore[operator]
    _check(built, reward)
    try:
        spaces = built if spaces is None else spaces
        disturbance, action = read_space(spaces, "action_space")
        initial_state, state = _read_initial_state(built, spaces, s_0)
    finally:
        if is_factory:
            built.close()
    adapt = partial(_adapt, simulator, reward, action, state)
    return Problem(
        adapt if is_factory else adapt(),
        disturbance,
        whole_number("max_path_length", built.c_max_path_length, 1, MAX_HORIZON),
        initial_state,
        ToolboxReward(is_stepwise=not built.open_loop),
        name=type(built).__name__,
    )


def _adapt(simulator: Any, reward: ASTReward, action: Layout, state: Layout) -> Any:
    built = simulator if isinstance(simulator, ASTSimulator) else simulator()
    kind = OpenLoopToolboxSimulator if built.open_loop else ClosedLoopToolboxSimulator
    return kind(built, reward, action, state)


def _read_initial_state(simulator: ASTSimulator, spaces: Any, s_0: Any) -> tuple[Any, Layout]:
    if s_0 is not None and simulator.fixed_initial_state:
        values = numbers("s_0", s_0)
        return values.ravel(), Layout(values.shape)
    if s_0 is not None:
        logger.warning("s_0 is not used, since the simulator has fixed_initial_state=False")
    return read_space(spaces, "observation_space")


def _check(simulator: Any, reward: Any) -> None:
    for field, value, base in (
        ("simulator", simulator, ASTSimulator),
        ("reward", reward, ASTReward),
    ):
        if not isinstance(value, base):
            raise InputError(
                f"{field} must be an instance of a subclass of {__package__}.{base.__name__}, "
                f"not {value!r:.80}"
            )
    name = type(simulator).__name__
    if not hasattr(simulator, "c_max_path_length"):
        raise InputError(f"{name}.__init__ must call super().__init__")
    stepping = [["closed_loop_step", "step"], ["is_goal"]]
    for methods in [["simulate"]] if simulator.open_loop else stepping:
        if not _overrides(simulator, ASTSimulator, *methods):
            raise InputError(
                f"{name} has open_loop={simulator.open_loop}, so it must define {methods[0]}. "
                f"Define it, or pass open_loop={not simulator.open_loop}"
            )
    if not _overrides(simulator, ASTSimulator, "get_reward_info"):
        raise InputError(f"{name} must define get_reward_info")
    if not _overrides(reward, ASTReward, "give_reward"):
        raise InputError(f"{type(reward).__name__} must define give_reward")


def _overrides(instance: object, base: type, *methods: str) -> bool:
    return override_depth(instance, *methods) <= type(instance).__mro__.index(base)
