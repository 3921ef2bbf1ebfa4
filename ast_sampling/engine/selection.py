"""Chooses the failures worth keeping: the best few, and then the best of each kind.

A worker chooses among a piece's failures, and the driver among all that it is sent. A failure that
is chosen from a set is chosen from any part of it too, so the cuts and their order do not matter.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Floats, Ints, step_mask
from ..core.episodes import Episodes
from ..core.ranges import severities
from ..core.space import Space
from ..policies.base import Inputs

_SECOND_CHANNEL_SHARE = 0.05  # of the strongest one's energy, below which it does not count
_FARTHEST = 1e100  # usual spreads. A heavy tail's square would overflow


@dataclass(frozen=True)
class Kinds:
    """Sorts failures roughly, each on its own: by the two strongest channels and their signs.

    Attributes:
        modes, scales: Those of the initial state's channels, and then of the disturbance's.
    """

    modes: Floats
    scales: Floats
    has_mode: bool

    @classmethod
    def of(cls, space: Space) -> Self:
        laws = space.initial, space.disturbance
        modes, scales = np.hstack([(law.mode, law.scale) for law in laws])
        return cls(modes, scales, space.has_mode)

    def __call__(self, initial_states: Floats, actions: Floats, lengths: Ints) -> Ints:
        """A number for each failure's kind. `actions` holds their kept steps, end to end."""
        if not self.has_mode:  # and so no direction
            return np.zeros_like(lengths)
        size, starts = initial_states.shape[1], np.cumsum(lengths) - lengths
        initial = (initial_states - self.modes[:size]) / self.scales[:size]
        steps = (actions - self.modes[size:]) / self.scales[size:]
        initial, steps = initial.clip(-_FARTHEST, _FARTHEST), steps.clip(-_FARTHEST, _FARTHEST)
        pushes = steps * np.abs(steps)
        energies = np.hstack([initial**2, np.add.reduceat(np.abs(pushes), starts)])
        is_up = np.hstack([initial, np.add.reduceat(pushes, starts)]) > 0
        rows = np.arange(len(lengths))
        first = energies.argmax(axis=1)
        energies[rows, first] *= _SECOND_CHANNEL_SHARE
        second = energies.argmax(axis=1)
        one, other = (2 * channel + is_up[rows, channel] for channel in (first, second))
        return np.minimum(one, other) * 2 * len(self.modes) + np.maximum(one, other)


def ranks(episodes: Episodes) -> list[Floats]:
    """What failures sort by, the best first: return, surprise, severity, and then their norm."""
    worst = severities(episodes.impact_speeds, episodes.distances)
    return [-episodes.returns, np.nan_to_num(episodes.surprises), -worst, episodes.norms]


def best_first(episodes: Episodes) -> Ints:
    """The rows of the failures."""
    rows = np.flatnonzero(episodes.failed)
    return rows[np.lexsort(ranks(episodes[rows])[::-1])]


def choose(kinds: Ints, keep: int) -> Ints:
    """Which `keep` to keep of failures that differ from each other and come best first.

    About a quarter are simply the best. The others are each kind's best, then its second best...
    """
    best = min((keep - 1) // 4, len(kinds))
    order = np.argsort(kinds[best:], kind="stable")
    in_order = kinds[best:][order]
    places = np.arange(len(order)) - np.searchsorted(in_order, in_order)
    return np.concatenate(
        [np.arange(best), best + order[np.lexsort((order, places))][: keep - best]]
    )


def rows_to_send(
    space: Space, episodes: Episodes, inputs: Inputs, keep: int | None
) -> slice | Ints:
    """All rows, or else the errors and the failures worth keeping."""
    if keep is None:
        return slice(None)
    rows: Ints = np.flatnonzero(episodes.failed & (keep > 0))
    if len(rows) > keep:
        rows = _distinct(rows[best_first(episodes[rows])], episodes, inputs)
        lengths = episodes.lengths[rows]
        steps = inputs.actions.take(rows, axis=0).reshape(len(rows) * space.horizon, space.channels)
        actions = steps.compress(step_mask(lengths, space.horizon).ravel(), axis=0)
        rows = rows[choose(Kinds.of(space)(inputs.initial_states[rows], actions, lengths), keep)]
    is_sent = episodes.errored
    is_sent[rows] = True
    return np.flatnonzero(is_sent)


def identity(initial_state: Floats, actions: Floats) -> bytes:
    """What two failures share if they are the same."""
    return initial_state.tobytes() + actions.tobytes()


def _distinct(rows: Ints, episodes: Episodes, inputs: Inputs) -> Ints:
    if len(np.unique(episodes.norms[rows])) == len(rows):
        return rows
    firsts: dict[bytes, int] = {}
    for row in rows.tolist():
        actions = inputs.actions[row, : episodes.lengths[row]]
        firsts.setdefault(identity(inputs.initial_states[row], actions), row)
    return np.array(list(firsts.values()))
