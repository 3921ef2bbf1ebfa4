"""A population of episodes within an ever rarer set, and the Markov chains that refill it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from ...core.arrays import Bools, Floats, Ints
from ...core.episodes import Episodes
from ..draws import TAIL
from .answer import Answer, Failures, effective_count, sum_of_weights
from .trials import Trials

FAILED = -math.inf
"""The score of a failure. Whatever its distance, it lies within every level."""

_COLUMNS = ("points", "episodes", "families", "chains")
_SHORTEST_CHAIN, _LONGEST_CHAIN = 3, 30
_ACCEPTANCE = 0.35
_MOST_REMEMBERED = 1000
_NUDGE, _REDRAW, _JUMP = range(3)
_MOVE_SHARES = {True: (0.7, 0.2, 0.1), False: (0.0, 0.95, 0.05)}  # a nudge needs a direction
# The levels' variances add up only if the chains forget where they began, and they do not quite.
_VARIANCE_ALLOWANCE = 3.0


def scores_of(episodes: Episodes) -> Floats:
    """Each one's distance. An error is a survivor, and as far from failing as can be."""
    distances = np.nan_to_num(episodes.distances, nan=np.inf, posinf=np.inf)
    return np.where(episodes.failed, FAILED, distances)


@dataclass(frozen=True)
class Population:
    """Equally weighted points from the problem's law, given that they lie in some set.

    Attributes:
        families: The independent episode from which each descends.
        chains: The chain that each was last drawn by.
        probability: The set's.
        variance: That of the logarithm of `probability`, if the levels were independent.
        stages: The points and the probability after each narrowing of the set.
        scale: The episodes ran at this multiple of their points.
    """

    points: Floats
    episodes: Episodes
    families: Ints
    chains: Ints
    probability: float = 1.0
    variance: float = 0.0
    stages: tuple[tuple[Floats, float], ...] = ()
    scale: float = 1.0

    def __len__(self) -> int:
        return len(self.points)

    @classmethod
    def of(cls, points: Floats, episodes: Episodes) -> Self:
        rows = np.arange(len(points))
        return cls(points, episodes, episodes.indices, rows)

    @property
    def scores(self) -> Floats:
        return scores_of(self.episodes)

    def __getitem__(self, rows: Ints | Bools) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    def narrowed(self, inside: Bools) -> Self:
        """Those that lie in a smaller set."""
        kept, probability = self[inside], self.probability * float(inside.mean())
        gains = np.bincount(self.chains, inside / max(len(kept), 1) - 1 / len(self))
        return replace(
            kept,
            probability=probability,
            variance=self.variance + float(gains @ gains),
            stages=(*self.stages, (kept.points[:_MOST_REMEMBERED].copy(), probability)),
        )

    @property
    def levels(self) -> int:
        return len(self.stages)

    def forerunners(self) -> Floats:
        """The points of halfway, stretched to here. They hold modes that died out since."""
        points, probability = self.stages[(self.levels - 1) // 2]
        now, then = ndtri(np.minimum([self.probability, probability], 0.3))
        return self.scale * now / then * points

    @property
    def family_weights(self) -> Floats:
        """What each family adds to the probability. They are all but independent."""
        return (
            np.unique(self.families, return_counts=True)[1] * self.probability / max(len(self), 1)
        )

    @property
    def effective_families(self) -> float:
        return effective_count(self.family_weights)

    def answer(self) -> Answer:
        """The set's probability. Few families hide their variance, so the levels' counts too."""
        spread = ndtri(1 - TAIL) * math.sqrt(_VARIANCE_ALLOWANCE * self.variance)
        answer = sum_of_weights("subset", self.family_weights).widened(
            self.probability * math.exp(-spread), self.probability * math.exp(spread)
        )
        failures = Failures(self.points, self.episodes, np.ones(len(self)), self.families)
        return answer.resting_on(failures[np.arange(0, len(self), len(self) // failures.room + 1)])


class Chains:
    """Moves that leave the standard normal as it is, so one is accepted if it stays in the set."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._strides = {_NUDGE: 0.6, _REDRAW: 0.3}

    def refill(self, seeds: Population, count: int, level: float) -> Population:
        """Run up to `count` episodes, moving from `seeds` wherever the score is within `level`."""
        length = min(max(math.ceil(count / len(seeds)), _SHORTEST_CHAIN), _LONGEST_CHAIN, count)
        rows = np.resize(self._trials.rng.permutation(len(seeds)), count // length)
        states = [replace(seeds[rows], chains=np.arange(len(rows)))]
        for _ in range(length):
            states.append(self._step(states[-1], level))
        return replace(
            seeds,
            points=np.concatenate([each.points for each in states]),
            episodes=Episodes.concatenate([each.episodes for each in states]),
            families=np.tile(states[0].families, len(states)),
            chains=np.tile(states[0].chains, len(states)),
        )

    def _step(self, now: Population, level: float) -> Population:
        trials = self._trials
        moves = trials.rng.choice(3, len(now), p=_MOVE_SHARES[trials.space.has_mode])
        proposed = now.points.copy()
        for move, propose in enumerate((self._nudged, self._redrawn, self._jumped)):
            proposed[moves == move] = propose(now.points[moves == move])
        episodes = trials.run(now.scale * proposed)
        accepted = scores_of(episodes) <= level
        for move, stride in self._strides.items():
            surplus = (accepted[moves == move] - _ACCEPTANCE).sum() / ((moves == move).sum() + 10)
            self._strides[move] = min(stride * math.exp(surplus), 1.0)
        rows = np.arange(len(now)) + len(now) * accepted
        return replace(
            now,
            points=np.where(accepted[:, None], proposed, now.points),
            episodes=Episodes.concatenate([now.episodes, episodes])[rows],
        )

    def _nudged(self, points: Floats) -> Floats:
        """Preconditioned Crank-Nicolson, which works alike in any number of dimensions."""
        rng = self._trials.rng
        strides = np.minimum(self._strides[_NUDGE] * rng.lognormal(0, 0.4, (len(points), 1)), 1)
        return np.sqrt(1 - strides**2) * points + strides * rng.standard_normal(points.shape)

    def _redrawn(self, points: Floats) -> Floats:
        """A few coordinates afresh, which suits seeds, categories and single spikes."""
        rng = self._trials.rng
        lots = rng.random(points.shape)
        chosen = lots <= np.maximum(lots.min(axis=1, keepdims=True), self._strides[_REDRAW])
        points[chosen] = rng.standard_normal(chosen.sum())
        return points

    def _jumped(self, points: Floats) -> Floats:
        """Reversed, at another time or on other channels: where other modes often lie."""
        rng, space, count = self._trials.rng, self._trials.space, len(points)
        initial, steps = space.split(points)
        kinds = ["reverse"] + ["time"] * (space.horizon > 1) + ["channel"] * (space.channels > 1)
        kind = rng.choice(kinds, (count, 1))

        def rolled(size: int, name: str) -> Ints:
            shifts = rng.choice([-1, 1], (count, 1)) * (size ** rng.random((count, 1))).astype(int)
            return (np.arange(size) + (kind == name) * shifts) % size

        times, channels = rolled(space.horizon, "time"), rolled(space.channels, "channel")
        steps = steps[np.arange(count)[:, None, None], times[:, :, None], channels[:, None]]
        width = space.initial_size + space.channels
        is_chosen = (rng.random((count, width)) < 0.5) | (rng.random((count, 1)) < 0.5)
        signs = np.where(is_chosen & (kind == "reverse"), -1.0, 1.0)
        steps *= signs[:, None, space.initial_size :]
        flat = steps.reshape(count, space.horizon * space.channels)
        return np.hstack([initial * signs[:, : space.initial_size], flat])
