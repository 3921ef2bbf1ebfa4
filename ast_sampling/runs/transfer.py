"""Carries stored episodes over to a problem that may differ from theirs."""

import logging
from collections.abc import Sequence

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.disturbances.base import Disturbance
from ..core.episodes import EpisodeError
from ..core.errors import InputError
from ..core.space import Space
from ..policies.base import Inputs
from .result import Failure

logger = logging.getLogger(__name__)


def carry_over(episodes: Sequence[Failure | EpisodeError], stored: Tree, space: Space) -> Inputs:
    """The episodes' inputs in `space`, given the description of the problem that they ran in.

    Channels match by name, or by position if either side names none. New channels and further
    steps are undisturbed. An initial state that is fixed on both sides is the new problem's.
    """
    channels = _match(stored["disturbance"], space.disturbance)
    if not channels:
        raise InputError(
            f"the run's channels ({', '.join(stored['disturbance']['names'])}) match none of the "
            f"problem's ({', '.join(space.disturbance.names)})"
        )
    for old, name in enumerate(stored["disturbance"]["names"]):
        if old not in channels.values():
            logger.warning("the problem has no channel %r, so its stored values are left out", name)
    is_searched = stored["initial_state"]["searched"] or space.initial_size
    initial = _match(stored["initial_state"], space.initial) if is_searched else {}
    return Inputs(
        np.array([_rearranged(each.initial_state, initial, space.initial) for each in episodes]),
        np.array(
            [space.pad(_rearranged(each.actions, channels, space.disturbance)) for each in episodes]
        ),
    )


def _match(old: Tree, new: Disturbance) -> dict[int, int]:
    """For each new column that has one, the old column."""
    if old["is_named"] and new.is_named:
        return {
            i: old["names"].index(name) for i, name in enumerate(new.names) if name in old["names"]
        }
    return {i: i for i in range(new.size)} if len(old["names"]) == new.size else {}


def _rearranged(values: Floats, columns: dict[int, int], law: Disturbance) -> Floats:
    moved = np.tile(law.mode, (*values.shape[:-1], 1))
    moved[..., list(columns)] = values[..., list(columns.values())]
    return moved
