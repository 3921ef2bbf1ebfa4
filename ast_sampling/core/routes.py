"""Calls a simulator by each of its routes. All give equal results.

A simulator always gets copies, so what is stored and scored is what it was handed.
"""

from .arrays import Floats
from .errors import InputError
from .reader import read_batch, read_episode, read_paths
from .reward import ASTReward
from .rows import Layout
from .simulated import Record, Simulated
from .simulator import ROUTES, ASTSimulator


def choose_route(
    simulator: ASTSimulator, routes: list[str], reward: ASTReward, wanted: str | None
) -> str:
    """The route to take: `wanted` if that is given and possible, or else the first of `routes`."""
    need = f"the {wanted} route needs"
    if reward.needs_step_info:
        need = f"{type(reward).__name__} needs the simulator's info at every step, and so"
        if wanted not in (None, "stepwise"):
            raise InputError(f"{need} the stepwise route, not {wanted!r}")
        wanted = "stepwise"
    if wanted is None:
        return routes[0]
    if wanted == "episode" and wanted not in routes and "stepwise" in routes:
        return "stepwise"  # which is what the derived `simulate` does
    if wanted not in routes:
        methods = ", ".join(ROUTES[wanted])
        raise InputError(f"{need} {type(simulator).__name__} to define {methods}")
    return wanted


def run_episode(
    simulator: ASTSimulator, initial_state: Floats, actions: Floats, layout: Layout
) -> Record:
    result = simulator.simulate(actions.copy(), initial_state.copy())
    return read_episode(result, simulator.get_reward_info(), len(actions), layout)


def run_whole(
    simulator: ASTSimulator,
    route: str,
    initial_states: Floats,
    actions: Floats,
    reward: ASTReward,
    layout: Layout,
) -> Simulated:
    """Run episodes by any route but the stepwise one."""
    count, horizon = actions.shape[:2]
    if route == "episode":
        records = [
            run_episode(simulator, *each, layout)
            for each in zip(initial_states, actions, strict=True)
        ]
        return Simulated.of_records(records, horizon)
    initial_states, actions = initial_states.copy(), actions.copy()
    if route == "batch":
        return read_batch(simulator.simulate_batch(actions, initial_states), count, horizon, layout)
    paths = [{"initial_state": initial_states[i], "actions": actions[i]} for i in range(count)]
    returned = simulator.batch_simulate_paths(paths, reward)
    return read_paths(paths if returned is None else list(returned), count, horizon, layout)
