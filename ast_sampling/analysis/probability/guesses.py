"""Where else failures may lie, given those that were met.

A mixture that is only fitted holds the steps, the signs and the rare values that happened to be
drawn. The same event at another step is often just as likely.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from ...core.arrays import Floats
from ...core.disturbances.base import Disturbance
from ...core.space import Space
from .mixture import Mixture

_RARE = 0.01  # of an episode: plain draws meet the likelier values
_FAR, _CLEAR_LEAD, _OUT_OF_REACH = 3.5, 1.0, 20.0  # normals
_OFFSETS = np.geomspace(1e-13, 1.0, 120)
_MOST_CHANNELS, _MOST_SPIKES = 64, 40
_MODES_SHIFTED, _MOST_SHIFTS, _SHIFTED_VALUES = 3, 64, 2**18
_KEPT_ENERGY = 0.88
_BURSTS, _MARGIN, _PUSHES = (4, 10), 0.9, np.arange(-4, 7, 0.1)  # steps, and normals


def guesses(space: Space, modes: Floats, failures: Floats) -> list[Mixture]:
    """`modes` are the likeliest failures of their kinds, best first, and `failures` are typical."""
    found = [rare_values(space), _bursts(space), _at_any_step(space, np.vstack([modes, failures]))]
    if len(modes):
        norms = (modes**2).sum(axis=1)
        # Rough modes overstate how unlikely they are, so the shares fall gently.
        shares = np.exp((norms.min() - norms) / 6) + 1e-3
        copies = [_both_ways(modes, shares), _shifted(space, modes[:_MODES_SHIFTED], shares)]
        found.append(Mixture.blend([each for each in copies if each]))
    return [each for each in found if each]


def _both_ways(centres: Floats, shares: Floats) -> Mixture:
    return Mixture.blend([Mixture.at(centres, shares), Mixture.at(-centres, shares)], [3, 2])


def _shifted(space: Space, modes: Floats, shares: Floats) -> Mixture | None:
    """Each mode, earlier and later, as far as most of its disturbance stays in the episode."""
    horizon, copies, their_shares = space.horizon, [], []
    most = max(min(_MOST_SHIFTS, _SHIFTED_VALUES // space.size), 1)
    for mode, steps, share in zip(modes, space.split(modes)[1], shares, strict=False):
        energies = np.convolve((steps**2).sum(axis=1)[::-1], np.ones(horizon))
        shifts = np.flatnonzero(energies > _KEPT_ENERGY * (mode @ mode)) - (horizon - 1)
        padded = np.pad(steps, ((horizon, horizon), (0, 0)))
        chosen = shifts[shifts != 0][:: len(shifts) // most + 1]
        copies += [padded[horizon - shift :][:horizon].ravel() for shift in chosen]
        their_shares += [share * len(shifts) / max(len(chosen), 1)] * len(chosen)
    if not copies:
        return None
    return _both_ways(np.pad(copies, ((0, 0), (space.initial_size, 0))), np.array(their_shares))


def _bursts(space: Space) -> Mixture | None:
    """Stretches of steps in which a discrete channel tends to stay away from its usual value."""
    law, horizon, centres = space.disturbance, space.horizon, []
    channels = [channel for channel, levels in enumerate(law.levels()) if levels and horizon > 1]
    most = max(min(_MOST_SHIFTS, _SHIFTED_VALUES // space.size) // max(len(channels), 1), 2)
    for channel, sign in product(channels[:_MOST_CHANNELS], (1, -1)):
        if (onset := _push_to_leave(law, channel, sign, 0.0)) is None:
            continue
        stay = _push_to_leave(law, channel, sign, onset + 0.1) or 0.0
        for length, start in product(_BURSTS, range(0, horizon, horizon // most + 1)):
            steps = np.zeros((horizon, law.size))
            steps[start : start + length, channel] = sign * max(stay + _MARGIN, 0.0)
            steps[start, channel] = sign * (onset + _MARGIN / 2)
            centres.append(steps.ravel())
    return Mixture.at(np.pad(centres, ((0, 0), (space.initial_size, 0)))) if centres else None


def _push_to_leave(law: Disturbance, channel: int, sign: int, before: float) -> float | None:
    """The least normal that gives an unusual value on this side, after a step at `before`."""
    normals = np.zeros((len(_PUSHES), 3, law.size))
    normals[:, 1, channel], normals[:, 2, channel] = sign * before, sign * _PUSHES
    is_unusual = sign * (law.from_normal(normals)[:, 2, channel] - law.mode[channel]) > 0
    return float(_PUSHES[is_unusual.argmax()]) if is_unusual.any() else None


def rare_values(space: Space) -> Mixture | None:
    """Episodes in which a discrete channel or parameter takes one of its rare values."""
    spikes = [
        (channel, space.size, *cell)
        for channel, *cell in (_rare_cells(space.initial, 1) if space.initial_size else ())
    ]
    spikes += [
        (space.initial_size + channel, space.channels, *cell)
        for channel, *cell in _rare_cells(space.disturbance, space.horizon)
    ]
    return _mixture(space, spikes)


def _rare_cells(law: Disturbance, horizon: int) -> Iterator[tuple[int, float, float]]:
    """The channel of each, and the normals that give it after an undisturbed step."""
    steps = min(horizon, 2)
    for channel, levels in enumerate(law.levels()[:_MOST_CHANNELS]):
        for value in levels:
            actions = np.tile(law.mode, (1, steps, 1))
            actions[0, -1, channel] = value
            centre = law.to_normal(actions)
            shifts = np.concatenate([-_OFFSETS[::-1], _OFFSETS])
            normals = np.repeat(centre, len(shifts), axis=0)
            normals[:, -1, channel] += shifts
            cell = normals[law.from_normal(normals)[:, -1, channel] == value, -1, channel]
            if len(cell) > 1 and np.ptp(cell) * np.exp(-(cell**2).min() / 2) < 2.5 * _RARE:
                # A little wider, since the offsets find its edges only roughly.
                yield channel, cell[0] - np.ptp(cell) / 6, cell[-1] + np.ptp(cell) / 6


def _at_any_step(space: Space, failures: Floats) -> Mixture | None:
    """For the failures in which one value stands out, that value at every other step."""
    steps = failures[:, space.initial_size :]
    if space.horizon < 2 or steps.shape[1] < 2:
        return None
    places = np.abs(steps).argmax(axis=1)
    second, first = np.sort(np.abs(steps), axis=1)[:, -2:].T
    stands_out = (first > _FAR) & (first > second + _CLEAR_LEAD)
    channels, values = places % space.channels, steps[np.arange(len(steps)), places]
    spikes = []
    for channel, sign in np.unique(np.c_[channels, np.sign(values)][stands_out], axis=0):
        least = first[stands_out & (channels == channel) & (sign * values > 0)].min()
        ends = sorted([sign * (least - 0.4), sign * (least + 1.0)])
        spikes.append((space.initial_size + channel, space.channels, *ends))
    return _mixture(space, spikes)


def _mixture(space: Space, spikes: list[tuple[float, ...]]) -> Mixture | None:
    spikes = [each for each in spikes if abs(each[2]) < _OUT_OF_REACH]
    if not spikes:
        return None
    likeliest = sorted(spikes, key=lambda each: abs(each[2] + each[3]))[:_MOST_SPIKES]
    return replace(Mixture.at(np.zeros((len(likeliest), space.size))), spikes=np.array(likeliest))
