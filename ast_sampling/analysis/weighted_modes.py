"""Sorts an estimate's failures into modes, and names each. It never simulates.

A sampled failure is mostly ordinary noise, so two of one mode look unalike. But that noise is known
to be standard normal: the failures are split only where they spread more widely than it does.
"""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ..core.arrays import Floats, Ints, step_mask
from ..core.space import Space
from .modes import group, signature
from .probability.answer import Failures, effective_count

_MOST_CLUSTERS, _RESAMPLED = 8, 1000
_STANDARD_ERRORS = 3.0  # below which a part of a cluster's centre is taken for noise
_NAMED_SHARE, _MOST_NAMED = 0.15, 3  # of the strongest input's energy


class Modes(NamedTuple):
    """`labels` gives each failure's place in `names`. The likeliest mode is first."""

    labels: Ints
    names: list[str]


def modes_among(failures: Failures, space: Space) -> Modes:
    if not len(failures) or not space.has_mode:
        return Modes(np.zeros(len(failures), int), [])
    features = _features(failures, space)

    def centre(members: Ints) -> tuple[Floats, Floats]:
        own = failures[members]
        mean = np.average(features[members], axis=0, weights=own.weights + np.finfo(float).tiny)
        noise = _STANDARD_ERRORS / math.sqrt(max(effective_count(own.family_weights()), 1))
        mean[np.abs(mean) < noise] = 0
        steps = mean[space.initial_size :].reshape(space.horizon.bit_length(), space.channels)
        return mean[: space.initial_size], steps

    def likeliest_first(sets: list[Ints]) -> list[Ints]:
        return sorted(sets, key=lambda members: -failures.weights[members].sum())

    clusters = likeliest_first(_clusters(features, failures))
    alike = group([signature(*centre(each)) for each in clusters])
    merged = likeliest_first([np.concatenate([clusters[at] for at in each]) for each in alike])
    labels, names = np.zeros(len(failures), int), dict[str, int]()
    for members in merged:
        name = _name(*centre(members), failures[members], space)
        labels[members] = names.setdefault(name, len(names))
    return Modes(labels, list(names))


def _features(failures: Failures, space: Space) -> Floats:
    """The initial normals, and each channel's push in windows that double back from the failure.

    Under the problem's own law these are independent and standard normal.
    """
    initial, steps = space.split(failures.points)
    to_go = failures.episodes.lengths[:, None] - np.arange(space.horizon)
    is_used, pushes = space.disturbance.used_normals(space.horizon), []
    for window in reversed(range(space.horizon.bit_length())):
        inside = (to_go >> window == 1)[..., None] & is_used
        pushes.append((steps * inside).sum(axis=1) / np.sqrt(inside.sum(axis=1).clip(1)))
    return np.hstack([initial, *pushes])


def _clusters(features: Floats, failures: Failures) -> list[Ints]:
    """The members of each, for the number of standard normal clusters that fits best."""
    from scipy.cluster.vq import kmeans2, vq  # slow to load

    shares = np.cumsum(failures.weights) / (failures.weights.sum() or 1)
    rows = shares.searchsorted((np.arange(_RESAMPLED) + 0.5) / _RESAMPLED).clip(0, len(shares) - 1)
    sample, worth = features[rows], min(effective_count(failures.family_weights()), _RESAMPLED)
    best, best_score = sample[:1], -math.inf
    for count in range(1, min(_MOST_CLUSTERS, len(np.unique(sample, axis=0))) + 1):
        with warnings.catch_warnings(action="ignore"):  # of a cluster that is left empty
            centres, labels = kmeans2(sample, count, minit="++", seed=0)
        sizes = np.bincount(labels, minlength=count) / len(sample)
        fits = sample @ centres.T - (centres**2).sum(axis=1) / 2
        price = count * (features.shape[1] + math.log(worth + 1))
        if (score := worth * logsumexp(fits, axis=1, b=sizes).mean() - price) > best_score:
            best, best_score = centres, score
    labels = vq(features, best)[0]
    return [np.flatnonzero(labels == each) for each in np.unique(labels)]


def _name(initial: Floats, steps: Floats, members: Failures, space: Space) -> str:
    """Such as "speed high and grip low"."""
    pushes = [*initial[:, None], *steps.T]
    energies = np.array([each @ each for each in pushes])
    leading = np.flatnonzero(energies > _NAMED_SHARE * energies.max())
    strongest = leading[np.argsort(-energies[leading], kind="stable")[:_MOST_NAMED]]
    words = [_input_in_words(at, pushes[at], members, space) for at in sorted(strongest)]
    if rest := len(leading) - len(words):
        words.append(f"{rest:,} more")
    return " and ".join(words) or "no input in particular"


def _input_in_words(position: int, pushes: Floats, members: Failures, space: Space) -> str:
    is_initial = position < space.initial_size
    law = space.initial if is_initial else space.disturbance
    column = position if is_initial else position - space.initial_size
    name = f"initial {law.names[column]}" if is_initial and space.channels else law.names[column]
    if levels := law.levels()[column]:
        states, actions = space.from_normal(members.points)
        values = states[:, [column]] if is_initial else actions[..., column]
        kept = step_mask(members.episodes.lengths, values.shape[1])
        shares = {
            level: members.weights @ ((values == level) & kept).any(axis=1)
            for level in levels
            if is_initial or level != law.mode[column] or len(levels) == 1
        }
        commonest = max(shares, key=shares.__getitem__)
        return f"{name} at {levels[commonest] or f'{commonest:g}'}"
    energies = pushes * np.abs(pushes)
    if abs(energies.sum()) < np.abs(energies).sum() / 2:
        is_falling = pushes.argmax() < pushes.argmin()
        return f"{name} {'high, then low' if is_falling else 'low, then high'}"
    return f"{name} {'high' if energies.sum() > 0 else 'low'}"
