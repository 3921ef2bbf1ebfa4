"""The contract between the framework and a simulator."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from .arrays import Array, Floats
from .choices import one_of
from .constructed import arguments_of, remember
from .errors import InputError
from .signals import Signals
from .stepwise import StepwiseEpisode


class ASTSimulator:
    """Wraps a simulator and the system under test. A subclass need not call `__init__`.

    Define `simulate`, or `reset` with `closed_loop_step` and `is_goal`, or both. Everything
    else is optional.
    """

    starts_on_use = False
    """Whether building it is cheap and starts nothing, so that any process may do so."""

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        return remember(super().__new__(cls), positional, named)

    def simulate(self, actions: Floats, s_0: Floats) -> tuple[int, Any]:
        """Run `actions`, (horizon, channels), from the initial state `s_0`.

        Returns the index of the action that caused a failure, or -1, and a trace with one row
        a step: an array, a mapping of named arrays, or None.
        """
        record = StepwiseEpisode(self, s_0, len(actions)).play(actions)
        return record.failure_index, record.trace

    def reset(self, s_0: Floats) -> Any:
        """Start an episode. Returns the observation, or None."""
        raise NotImplementedError(f"{type(self).__name__} does not define reset")

    def closed_loop_step(self, action: Floats) -> Any:
        """Take one step. Returns the observation, or None."""
        raise NotImplementedError(f"{type(self).__name__} does not define closed_loop_step")

    def is_goal(self) -> bool:
        """Whether the last step ended in a failure."""
        raise NotImplementedError(f"{type(self).__name__} does not define is_goal")

    def is_terminal(self) -> bool:
        """Whether the episode can end now, without a failure."""
        return False

    def get_reward_info(self) -> Mapping[str, Any]:
        """Facts about the last `simulate` or step, for the reward.

        `distance` says how close it came to failing, and guides every solver. After `simulate`,
        `steps_run` says that a survivor ended before the horizon.
        """
        return {}

    def simulate_batch(self, actions: Floats, s_0: Floats) -> tuple[Array, Mapping[str, Any]]:
        """Run `actions`, (n, horizon, channels), from `s_0`, (n, state).

        Returns n failure indices and a mapping of arrays. Those of shape (n, horizon, ...) are
        the traces; the others have one row an episode and are its reward info.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define simulate_batch")

    def batch_simulate_paths(self, paths: list[dict[str, Any]], reward_function: Any) -> Any:
        """Run each path's `actions` from its `initial_state`, and set its `failure_index`.

        It may also set a path's `distance`, `trace` and `info`. The framework slices and scores.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define batch_simulate_paths")

    def clone_state(self) -> Any:
        """A snapshot of the running episode, which later steps do not change."""
        raise NotImplementedError(f"{type(self).__name__} does not define clone_state")

    def restore_state(self, state: Any) -> None:
        """Go back to a snapshot, which may be used again later."""
        raise NotImplementedError(f"{type(self).__name__} does not define restore_state")

    def check_channels(self, action: Sequence[str], initial_state: Sequence[str]) -> None:
        """Raise `InputError` if channels of these names, in this order, do not fit."""

    def describe_signals(self) -> Signals:
        """The trace's time step, units and actors, for requirements, rewards and reports."""
        return Signals()

    def render(self) -> Any:
        """A picture of the running episode, as an array of (height, width, 3) bytes."""
        raise NotImplementedError(f"{type(self).__name__} does not define render")

    @property
    def has_own_failure(self) -> bool:
        """False if only a requirement can make it fail. A gate with none then has no verdict."""
        return True

    def get_parameters(self) -> Mapping[str, Any]:
        """The settings that make this simulator what it is.

        By default these are its constructor's arguments, or the attributes of the same names. A
        run records them, and refuses to resume when they differ.
        """
        bound = arguments_of(self)
        bound.apply_defaults()
        taken = bound.signature.parameters
        attributes = {name: vars(self)[name] for name in taken if name in vars(self)}
        return {
            name: value
            for name, value in bound.arguments.items()
            if name not in ("args", "kwargs") or value
        } | attributes

    def set_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Change settings between episodes: by default, attributes that exist."""
        for name, value in parameters.items():
            if not hasattr(self, name):
                one_of("simulator parameter", name, vars(self))
            setattr(self, name, value)

    def close(self) -> None:
        """Release what the simulator holds."""


def defines(simulator: ASTSimulator, *methods: str) -> bool:
    """Whether the simulator has its own version of each of `methods`."""
    return all(
        name in vars(simulator) or getattr(type(simulator), name) is not getattr(ASTSimulator, name)
        for name in methods
    )


ROUTES = {
    "batch": ("simulate_batch",),
    "paths": ("batch_simulate_paths",),
    "episode": ("simulate",),
    "stepwise": ("reset", "closed_loop_step", "is_goal"),
}


def routes_of(simulator: Any, has_requirements: bool = False) -> list[str]:
    """The ways in which `simulator` can be run, the one to prefer first."""
    if not isinstance(simulator, ASTSimulator):
        raise InputError(f"the simulator must subclass ASTSimulator; got {simulator!r:.80}")
    routes = [route for route, methods in ROUTES.items() if defines(simulator, *methods)]
    if not routes and has_requirements and defines(simulator, "reset", "closed_loop_step"):
        return ["stepwise"]  # since they stand in for `is_goal`
    if not routes:
        raise InputError(
            f"{type(simulator).__name__} must define simulate, "
            "or all of reset, closed_loop_step and is_goal"
        )
    also_uses = {"episode": ["get_reward_info"], "stepwise": ["get_reward_info", "is_terminal"]}
    methods = {route: [*ROUTES[route], *also_uses.get(route, [])] for route in routes}
    return sorted(routes, key=lambda route: override_depth(simulator, *methods[route]))


def override_depth(instance: object, *methods: str) -> int:
    """How far up the class hierarchy the nearest of `methods` is defined.

    A subclass that overrides one form of a method must not be bypassed by a faster form that
    it merely inherits.
    """
    owners = (instance, *type(instance).__mro__)
    return next(depth for depth, owner in enumerate(owners) if vars(owner).keys() & methods)
