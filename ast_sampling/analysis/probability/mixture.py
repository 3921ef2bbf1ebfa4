"""A mixture of Gaussians to draw episodes from, and how to fit one to failures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.fft import dct, idct

from ...core.arrays import Bools, Floats, Ints
from ...core.space import Space
from .answer import effective_count

_GROUP_COUNTS = (1, 2, 4, 10, 30, 90)
_POINTS_IN_A_GROUP = 4
_MOST_POINTS = 1500
_GROUPING_ROUNDS, _SHARING_ROUNDS = 6, 25
_NEGLIGIBLE_SHARE = 2e-4
_FEWEST_TO_DENOISE = 12
_BLOCK = 512
_NARROW, _NARROWEST, _FEWEST_TO_NARROW = 0.4, 1e-5, 8
_ROOT_TAU = np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Mixture:
    """Use it with a share of the standard normal, or narrow components leave weights unbounded.

    Attributes:
        spikes: For each component `first`, `stride`, `low` and `high`. With a stride, one of the
            inputs `[first::stride]` is drawn evenly between the two: an event at any step.
    """

    centres: Floats  # (components, size)
    spreads: Floats  # likewise
    shares: Floats
    spikes: Floats

    def __len__(self) -> int:
        return len(self.shares)

    @classmethod
    def at(cls, centres: Floats, shares: Floats | None = None, spread: Floats | float = 1) -> Self:
        count = len(centres)
        shares = np.ones(count) if shares is None else shares
        return cls(
            centres, spread * np.ones_like(centres), shares / shares.sum(), np.zeros((count, 4))
        )

    @classmethod
    def amplified(cls, size: int, *spreads: float) -> Self:
        """The problem's own law, at each of these multiples."""
        return cls.at(np.zeros((len(spreads), size)), spread=np.array(spreads)[:, None])

    @classmethod
    def blend(cls, parts: Sequence[Self], shares: Sequence[float] | None = None) -> Self:
        blended = np.concatenate(
            [
                share * each.shares
                for each, share in zip(parts, shares or [1] * len(parts), strict=True)
            ]
        )
        return cls(
            np.vstack([each.centres for each in parts]),
            np.concatenate([each.spreads for each in parts]),
            blended / blended.sum(),
            np.vstack([each.spikes for each in parts]),
        )

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Ints]:
        """Points, and the component of each."""
        chosen = rng.choice(len(self), count, p=self.shares)
        noise = rng.standard_normal((count, self.centres.shape[1]))
        points = self.centres[chosen] + self.spreads[chosen] * noise
        for component, places, low, high in self._spikes():
            rows = np.flatnonzero(chosen == component)
            points[rows, rng.choice(places, len(rows))] = rng.uniform(low, high, len(rows))
        return points, chosen

    def weights(self, points: Floats, used: Ints | None = None) -> Floats:
        """The standard normal's density over this one's, on each point's first `used` values."""
        weights = np.empty(len(points))
        for start in range(0, len(points), _BLOCK):
            rows = slice(start, start + _BLOCK)
            ratios, peaks = self._ratios(points[rows], None if used is None else used[rows])
            weights[rows] = np.exp(-peaks - np.log(ratios @ self.shares))
        return weights

    def reshared(self, points: Floats, used: Ints | None, weights: Floats) -> Self:
        """The same components, with the shares under which the weighted points are likeliest."""
        ratios, shares = self._ratios(points, used)[0], self.shares
        for _ in range(_SHARING_ROUNDS):
            shares = shares * ((weights / (ratios @ shares)) @ ratios) / weights.sum()
        return replace(self, shares=shares).only(shares > _NEGLIGIBLE_SHARE)

    def only(self, kept: Bools) -> Self:
        shares = self.shares[kept] / self.shares[kept].sum()
        return type(self)(self.centres[kept], self.spreads[kept], shares, self.spikes[kept])

    @cached_property
    def _terms(self) -> tuple[Floats, Floats, Floats]:
        """Of the log ratios, as polynomials in the inputs. The constants add up over those."""
        centres, spreads = self.centres.T, self.spreads.T
        constants = np.cumsum((centres / spreads) ** 2 / 2 + np.log(spreads), axis=0)
        return (1 - spreads**-2) / 2, centres / spreads**2, constants

    def _spikes(self) -> Iterator[tuple[int, Ints, float, float]]:
        for component in np.flatnonzero(self.spikes[:, 1]):
            first, stride, low, high = self.spikes[component]
            places = np.arange(int(first), self.centres.shape[1], int(stride))
            yield int(component), places, low, high

    def _ratios(self, points: Floats, used: Ints | None) -> tuple[Floats, Floats]:
        """Each component's density over the standard normal's, as exp(peak) times a row."""
        used = np.full(len(points), points.shape[1]) if used is None else used
        points = without_unused(points, used)
        squares, slopes, constants = self._terms
        logs = points**2 @ squares + points @ slopes - constants[used - 1]
        for component, places, low, high in self._spikes():
            values = points[:, places]
            inside = np.exp(np.clip(values, low, high) ** 2 / 2) * _ROOT_TAU / (high - low)
            ratios = np.where(
                places < used[:, None], inside * (low <= values) * (values <= high), 1
            )
            logs[:, component] = np.log(ratios.mean(axis=1) + 1e-300)
        peaks = logs.max(axis=1)
        return np.exp(np.maximum(logs - peaks[:, None], -600)), peaks


def inputs_used(space: Space, lengths: Ints) -> Ints:
    """How many of a point's values an episode of each length has read."""
    return space.initial_size + lengths * space.channels


def without_unused(points: Floats, used: Ints) -> Floats:
    return np.where(np.arange(points.shape[1]) < used[:, None], points, 0.0)


def candidates(
    space: Space, points: Floats, used: Ints, weights: Floats, rng: np.random.Generator
) -> Mixture:
    """Components for these failures, coarse and fine. Fresh episodes will show which are best."""
    rows = rng.permutation(len(points))[:_MOST_POINTS]
    points, used, weights = without_unused(points[rows], used[rows]), used[rows], weights[rows]
    most = min(max(effective_count(weights) / _POINTS_IN_A_GROUP, 1), 8 * space.size)
    parts = [_grouped(points, weights, count, rng) for count in _GROUP_COUNTS if count <= most]
    if space.size >= _FEWEST_TO_DENOISE:
        parts += [replace(each, centres=_denoised(space, each.centres)) for each in parts]
    # In few dimensions, one wide component reaches every mode, found or not.
    spread = np.sqrt(np.average((points**2).sum(axis=1) / used, weights=weights))
    return Mixture.blend([*parts, Mixture.amplified(space.size, max(spread, 1.0))])


def _grouped(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Mixture:
    """Weighted k-means. Small groups get more than their share, so that they are not lost."""
    centres = points[rng.choice(len(points), count, replace=False, p=weights / weights.sum())]
    for _ in range(_GROUPING_ROUNDS):
        nearest = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        members = (nearest == np.unique(nearest)[:, None]) * weights
        centres = members @ points / members.sum(axis=1, keepdims=True)
    masses = members.sum(axis=1)
    usual = Mixture.at(centres, np.sqrt(masses))
    # A group that is tight in some inputs, as on an island, also gets a component of its shape.
    spreads = 1.3 * np.sqrt(np.abs(members @ points**2 / masses[:, None] - centres**2))
    is_sure = masses**2 >= _FEWEST_TO_NARROW * (members**2).sum(axis=1)
    is_tight = (
        (spreads > _NARROWEST) & (spreads < _NARROW) & is_sure[:, None] & (points != 0).all(0)
    )
    if not (rows := is_tight.any(axis=1)).any():
        return usual
    narrow = Mixture.at(centres[rows], np.sqrt(masses[rows]), np.where(is_tight, spreads, 1)[rows])
    return Mixture.blend([usual, narrow], [1, usual.shares[rows].sum()])


def _denoised(space: Space, centres: Floats) -> Floats:
    """Only what stands out from a mean's noise, in time or in frequency: whichever is sparser."""

    def transformed(points: Floats, transform: Callable[..., Floats]) -> Floats:
        initial, steps = space.split(points)
        return np.hstack([initial, transform(steps, axis=1, norm="ortho").reshape(len(points), -1)])

    def shrunk(values: Floats) -> Floats:
        threshold = 3.7 * np.median(np.abs(values), axis=1, keepdims=True)  # 2.5 deviations
        return values * np.maximum(1 - threshold**2 / np.maximum(values**2, 1e-300), 0)

    waves = transformed(centres, dct)
    is_smooth = np.abs(waves).sum(axis=1) < np.abs(centres).sum(axis=1)
    return np.where(is_smooth[:, None], transformed(shrunk(waves), idct), shrunk(centres))
