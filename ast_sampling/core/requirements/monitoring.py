"""Puts a monitor around a simulator, with the same forms and abilities as the simulator."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import as_tree
from ..errors import InputError
from ..reader import read_signals
from ..reward import ASTReward
from ..signals import Signals, flat_signals
from ..simulator import ROUTES, ASTSimulator, defines, routes_of
from ..space import Space
from .episodes import Batch, Episode, Paths, batch_traces, pair
from .monitor import Monitor
from .rules import Rules, Validity
from .steps import Cloning, Stepwise, step_signals


def monitored_routes(simulator: Any, has_requirements: bool) -> list[str]:
    """As `routes_of`, but requirements can stand in for `is_goal`."""
    only_steps = (
        isinstance(simulator, ASTSimulator)
        and defines(simulator, "reset", "closed_loop_step")
        and not any(defines(simulator, *methods) for methods in ROUTES.values())
    )
    return ["stepwise"] if only_steps and has_requirements else routes_of(simulator)


def monitor(
    simulator: ASTSimulator,
    requirements: Mapping[str, str],
    validity: Validity | None,
    space: Space,
    reward: ASTReward,
) -> ASTSimulator:
    routes = monitored_routes(simulator, bool(requirements))
    if not isinstance(signals := simulator.describe_signals(), Signals):
        raise InputError(f"describe_signals must return Signals, not {signals!r:.80}")
    rules = Rules(requirements, validity, signals.time_step, space.horizon)
    is_declared = signals.units.keys() >= set(rules.signals)
    known = None if is_declared else _try_for_signals(simulator, routes[0], space, reward)
    if known is not None:
        rules.refuse_unknown_signals(known)

    can_clone = defines(simulator, "clone_state") or defines(simulator, "restore_state")
    forms = {"batch": Batch, "paths": Paths, "episode": Episode}
    steps = Cloning if can_clone else Stepwise
    # The order of a class's bases is the order in which its routes are preferred.
    bases: tuple[type[Monitor], ...] = tuple(forms.get(route, steps) for route in routes)
    monitored = type(type(simulator).__name__, bases, {})(simulator, signals, rules, space.horizon)
    if defines(simulator, "render"):
        monitored.render = simulator.render
    return monitored


def _try_for_signals(
    simulator: ASTSimulator, route: str, space: Space, reward: ASTReward
) -> list[str] | None:
    """The names in an undisturbed trace. None if it errs, as the search will then report."""
    s_0, horizon = space.initial.mode.copy(), space.horizon
    actions = np.tile(space.disturbance.mode, (horizon, 1))
    names = None
    with contextlib.suppress(Exception, SystemExit):
        if route == "stepwise":
            simulator.reset(s_0)
            row = step_signals(simulator, simulator.closed_loop_step(actions[0]))
            names = list(flat_signals(as_tree(row), 0))
        elif route == "batch":
            _, arrays = pair(route, simulator.simulate_batch(actions[None], s_0[None]))
            names = list(flat_signals(batch_traces(arrays, 1, horizon), 2))
        else:
            if route == "episode":
                _, trace = pair(route, simulator.simulate(actions, s_0))
            else:
                paths = [{"initial_state": s_0, "actions": actions}]
                (path,) = simulator.batch_simulate_paths(paths, reward) or paths
                trace = path.get("trace")
            names = list(flat_signals(read_signals(trace, horizon, horizon)))
    return names
