"""Starts a search from an earlier run's episodes, which may be those of another problem."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.disturbances.base import Disturbance
from ..core.disturbances.categorical import by_name
from ..core.episodes import EpisodeError, Episodes
from ..core.errors import InputError
from ..core.space import Space
from ..engine.driver.evaluator import Evaluator
from ..policies.base import Inputs
from ..results.channels import Channel
from ..results.headline import likelier_explained
from ..results.result import Result, open_run
from ..results.run_data import Failure
from ..solvers.base import Solver

# A fix often only moves the boundary a little, and so does a change of simulator.
_SCALES = (1.03, 1.07, 1.15, 1.3, 1.6, 2.0)
_MOST_SCALED, _MOST_SURVIVORS = 4, 20
_BUDGET_SHARE = 1 / 3


def read_hints(folder: str | os.PathLike[str], space: Space, or_survivors: bool = False) -> Inputs:
    """The failures stored in `folder`, best first, as inputs to a problem with this space.

    With `or_survivors`, a run that has none gives the episodes that came closest.
    """
    earlier = open_run(folder)
    episodes = earlier.best_failures or (_closest_survivors(earlier) if or_survivors else [])
    if met := likelier_explained(earlier):
        episodes = [met, *episodes]
    if not episodes:
        survivors = ", and no survivor with a distance and its actions" if or_survivors else ""
        raise InputError(f"the run in {earlier.folder} holds no failure to start from{survivors}")
    if space.has_mode != earlier.problem["disturbance"]["has_mode"]:
        raise InputError("a problem of seeds can start only from a run of seeds, and the reverse")
    return carry_over(episodes, earlier.problem, space)


def _closest_survivors(run: Result) -> list[Any]:
    history = run.history
    history = history[
        (history.outcomes == "survived") & np.isfinite(history.distances) & history.has_steps
    ]
    closest = history[np.lexsort((history.surprises, history.distances))[:_MOST_SURVIVORS]]
    if (
        len(closest)
        and run.closest_distance is not None
        and closest.distances[0] > run.closest_distance
    ):
        logger.warning(
            "the closest survivor in the run's history is at %.4g; closer ones did not fit in it",
            closest.distances[0],
        )
    return [SimpleNamespace(**each) for each in closest]


def follow_hints(hints: Inputs, evaluate: Evaluator, solver: Solver) -> None:
    """Replay the hints, scale them up until one fails, and pass them to the solver."""
    space, allowance = evaluate.space, max(1, int(evaluate.episodes_left * _BUDGET_SHARE))
    hints = hints[: max(1, allowance // 2)]
    origin = space.to_normal(*space.undisturbed())
    points = [space.to_normal(hints.initial_states, hints.actions)]
    # A value that this problem's disturbance cannot take becomes the nearest that it can.
    nearest = space.from_normal(points[0])
    given = (hints.initial_states, hints.actions)
    exact = [
        np.where(np.isclose(old, new, 1e-9, 0), old, new)
        for old, new in zip(given, nearest, strict=True)
    ]
    episodes = [evaluate.replay(Inputs(exact[0], exact[1])).episodes]
    best = points[0][: max(1, min(_MOST_SCALED, (allowance - len(hints)) // len(_SCALES)))]
    for scale in _SCALES if space.has_mode else ():
        if episodes[-1].failed[0]:
            break
        points.append(origin + scale * (best - origin))
        episodes.append(evaluate(points[-1]))
    solver.start_from(np.vstack(points), Episodes.concatenate(episodes))


logger = logging.getLogger(__name__)


def carry_over(episodes: Sequence[Failure | EpisodeError], stored: Tree, space: Space) -> Inputs:
    """The episodes' inputs in `space`, given the description of the problem that they ran in.

    Channels match by name, or by position if either side names none. New channels and further
    steps are undisturbed. An initial state that is fixed on both sides is the new problem's.
    """
    channels = _match(stored["disturbance"], space.disturbance)
    is_searched = stored["initial_state"]["searched"] or space.initial_size
    initial = _match(stored["initial_state"], space.initial) if is_searched else {}
    if not (stored["disturbance"]["names"] and space.channels):  # so only the parameters can match
        if not initial:
            raise InputError(
                f"the run's initial values ({', '.join(stored['initial_state']['names'])}) match "
                f"none of the problem's ({', '.join(space.initial.names)}), and no channel does"
            )
    elif not channels:
        raise InputError(
            f"the run's channels ({', '.join(stored['disturbance']['names'])}) match none of the "
            f"problem's ({', '.join(space.disturbance.names)})"
        )
    for line in left_out(stored, space):
        logger.warning("%s", line)
    as_state = partial(_rearranged, initial, stored["initial_state"], space.initial)
    as_actions = partial(_rearranged, channels, stored["disturbance"], space.disturbance)
    return Inputs(
        np.array([as_state(each.initial_state) for each in episodes]),
        np.array([space.pad(as_actions(each.actions)) for each in episodes]),
    )


def left_out(stored: Tree, space: Space) -> list[str]:
    """A line for each input of the stored problem that has no place in `space`."""
    laws = [("channel", stored["disturbance"], space.disturbance)]
    if stored["initial_state"]["searched"]:
        laws.append(("initial value", stored["initial_state"], space.initial))
    lines = []
    for kind, old, new in laws:
        columns, levels = {was: now for now, was in _match(old, new).items()}, new.levels()
        for position, name in enumerate(old["names"]):
            if position not in columns:
                lines.append(
                    f"the problem has no {kind} {name!r}, so its stored values are left out"
                )
            elif categories := set(filter(None, levels[columns[position]].values())):
                lines += [
                    f"{name!r} can no longer be {each!r}, so it is undisturbed where it was that"
                    for each in Channel(old, position).levels.values()
                    if each and each not in categories
                ]
    return lines


def _match(old: Tree, new: Disturbance) -> dict[int, int]:
    """For each new column that has one, the old column."""
    if old["is_named"] and new.is_named:
        return {
            i: old["names"].index(name) for i, name in enumerate(new.names) if name in old["names"]
        }
    return {i: i for i in range(new.size)} if len(old["names"]) == new.size else {}


def _rearranged(columns: dict[int, int], old: Tree, new: Disturbance, values: Floats) -> Floats:
    moved, levels = np.tile(new.mode, (*values.shape[:-1], 1)), new.levels()
    moved[..., list(columns)] = values[..., list(columns.values())]
    for now, was in columns.items() if "levels" in old else ():
        moved[..., now] = by_name(
            values[..., was], Channel(old, was).levels, levels[now], new.mode[now]
        )
    return moved
