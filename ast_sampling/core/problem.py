"""A simulator, the disturbances that it meets, and what counts as a good failure."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .arrays import Floats
from .disturbances.base import Disturbance
from .disturbances.channels import as_disturbance, as_disturbance_or_none, is_law
from .disturbances.constant import Constant
from .errors import InputError
from .plugins import load_plugin
from .requirements.monitor import Monitor
from .requirements.rules import (
    Definitions,
    Validity,
    read_definitions,
    read_requirements,
    read_validity,
)
from .requirements.stand_in import StandIn
from .reward import ASTReward, parts_of
from .signals import Signals
from .simulator import ASTSimulator, override_depth, routes_of
from .space import Space
from .validate import MAX_EPISODE_VALUES, MAX_HORIZON, whole_number


class Problem:
    """What to search.

    Args:
        simulator: An instance, which each worker gets a copy of, or a function or class that
            builds one, for simulators that cannot be pickled. None for a `Study` of one that runs
            elsewhere.
        disturbance: The law of one step's action: a `Disturbance`, a frozen SciPy distribution,
            or a mapping from channel names to either. With None, only the initial state is
            searched, and actions have shape (horizon, 0).
        horizon: The most steps in an episode.
        initial_state: Numbers, or a law like `disturbance`, which is then searched too.
        reward: An `ASTReward` or the name of one. The default is "surprise", or for `Seeds`
            "log-likelihood".
        requirements: A formula of signal temporal logic over the trace, a list of them, or a
            mapping from names to them. To break one is to fail.
        validity: A formula, or a function of an episode's initial state, actions and trace. An
            episode for which it is false is ruled out, and is never a failure.
        definitions: Numbers, quantities and sub-formulas by name, for those formulas to use.
        signals: With no simulator, what its `describe_signals` would give.
        name: What summaries and run folders call the problem.
        version, files: Identify the system under test. A run resumes only while they are the same.
    """

    def __init__(
        self,
        simulator: ASTSimulator | Callable[[], ASTSimulator] | None,
        disturbance: Any,
        horizon: int,
        initial_state: Any = (),
        reward: ASTReward | str | None = None,
        *,
        requirements: str | Sequence[str] | Mapping[str, str] | None = None,
        validity: Validity | None = None,
        definitions: Definitions | None = None,
        signals: Signals | None = None,
        name: str | None = None,
        version: str | None = None,
        files: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        self.definitions = read_definitions(definitions)
        self.requirements = read_requirements(requirements, self.definitions)
        self.validity = read_validity(validity, self.definitions)
        if isinstance(simulator, ASTSimulator) or not (simulator is None or callable(simulator)):
            routes_of(simulator, bool(self.requirements))
        self.simulator, self.signals = simulator, _read_signals(signals, simulator)
        self.space = _read_space(disturbance, initial_state, horizon)
        default = "surprise" if self.disturbance.has_density else "log-likelihood"
        self.reward = _read_reward(default if reward is None else reward)
        if not self.disturbance.has_density and self.reward.needs_surprise:
            needy = next(part for _, part in parts_of(self.reward) if part.needs_surprise)
            raise InputError(
                f"seeds have no surprise, which the reward {type(needy).__name__} needs"
            )
        self.name = name
        self.version = version
        self.files = _read_files(files)

    @property
    def disturbance(self) -> Disturbance:
        return self.space.disturbance

    @property
    def horizon(self) -> int:
        return self.space.horizon

    @property
    def initial_state(self) -> Floats | Disturbance:
        return self.space.initial if self.space.initial_size else self.space.initial.mode

    def monitor(self, simulator: ASTSimulator) -> Monitor:
        """What applies the requirements and the validity rule to the episodes of `simulator`."""
        return Monitor(simulator, self.requirements, self.validity, self.space, self.definitions)

    def monitored(self, simulator: ASTSimulator) -> ASTSimulator:
        """`simulator` as this problem judges it, to call by hand."""
        monitor = self.monitor(simulator)
        monitor.refuse_unknown_signals(simulator, self.reward)
        has_rules = self.requirements or self.validity is not None
        return StandIn(simulator, monitor, self.reward) if has_rules else simulator

    def replace(self, **changes: Any) -> "Problem":
        """A problem like this one, with some of the constructor's arguments changed."""
        names = ("simulator", "disturbance", "horizon", "reward", "name", "version", "files")
        rules = ("requirements", "validity", "definitions")
        arguments = {name: getattr(self, name) for name in (*names, *rules)}
        arguments["initial_state"] = self.space.initial
        arguments["signals"] = self.signals if changes.get("simulator") is None else None
        return Problem(**arguments | changes)


def _read_space(disturbance: Any, initial_state: Any, horizon: Any) -> Space:
    if is_law(initial_state):
        initial = as_disturbance(initial_state, "initial_state")
    else:
        initial = Constant(() if initial_state is None else initial_state, field="initial_state")
    space = Space(
        as_disturbance_or_none(disturbance),
        initial,
        whole_number("horizon", horizon, 1, MAX_HORIZON),
    )
    if not (space.has_disturbance or space.has_parameters):
        raise InputError(
            f"disturbance is {'constant' if space.channels else 'missing'} and initial_state is "
            "fixed, so there is nothing to search. Give one of them a law, as in "
            'initial_state={"speed": Uniform(20, 60)}'
        )
    laws = [
        *initial.parts(),
        *(each for each in space.disturbance.parts() if each is not space.disturbance),
    ]
    for law in laws:
        if not (law.has_density and law.has_mode):
            raise InputError(
                f"{type(law).__name__} must be the whole disturbance, not a channel or the "
                "initial state"
            )
    if space.has_mode and not space.disturbance.has_density:
        raise InputError("a law with no density has no mode either; leave has_mode as it is")
    if space.size > MAX_EPISODE_VALUES:
        raise InputError(
            f"horizon times channels is {space.size:,}, and the limit is {MAX_EPISODE_VALUES:,}"
        )
    return space


def _read_signals(signals: Any, simulator: Any) -> Signals | None:
    if signals is not None and simulator is not None:
        raise InputError("signals is for a problem with no simulator; one has describe_signals")
    if not isinstance(signals, Signals | None):
        raise InputError(f"signals must be Signals, not {signals!r:.80}")
    return signals


def _read_reward(reward: Any) -> ASTReward:
    if isinstance(reward, str):
        reward = load_plugin("reward", reward)()
    if not isinstance(reward, ASTReward):
        raise InputError(f"reward must be an ASTReward instance or a name, not {reward!r:.80}")
    for _, part in parts_of(reward):
        base_depth = type(part).__mro__.index(ASTReward)
        if override_depth(part, "give_reward", "give_rewards") > base_depth:
            raise InputError(f"{type(part).__name__} must define give_reward")
    return reward


def _read_files(files: Any) -> tuple[Path, ...]:
    listed = [files] if isinstance(files, str | os.PathLike) else files
    paths = tuple(Path(file).absolute() for file in listed)
    for path in paths:
        if not path.exists():
            raise InputError(f"files: {path} does not exist")
    return paths
