"""The laws that are tried for a log's flags and categories."""

import itertools
import math
from functools import partial, reduce
from typing import Any

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.disturbances.base import Disturbance
from ..core.disturbances.categorical import Categorical
from ..core.disturbances.combinations import Combinations
from ..core.disturbances.markov import Markov
from .log import Log
from .selection import Contest

_MOST_COMBINATIONS = 64


class DiscreteChannel:
    """One of a whole log, so that a part of the log which lacks a value still has a law for it."""

    def __init__(self, log: Log, name: str) -> None:
        at = log.names.index(name)
        self.name, self._unit, self._values = name, log.units[at], np.unique(log.values[:, at])
        names = log.categories.get(at)
        self.levels: list[Any] = [names[int(it)] if names else it for it in self._values.tolist()]

    def states(self, log: Log) -> Ints:
        return self._values.searchsorted(log.values[:, log.names.index(self.name)])

    def shares(self, log: Log) -> Floats:
        counts = np.bincount(self.states(log), minlength=len(self.levels)) + 0.5
        return counts / counts.sum()

    def transition(self, log: Log) -> Floats:
        return _transition(self.states(log), log, self.shares(log))

    def independent(self, log: Log) -> Categorical:
        return Categorical(self.levels, self.shares(log), self.name, units=self._unit)

    def chain(self, log: Log) -> Markov:
        return Markov(self.levels, self.transition(log), self.name, units=self._unit)


def _transition(states: Ints, log: Log, prior: Floats) -> Floats:
    """One move's worth of `prior` makes what the log lacks rare, and not impossible."""
    count, later = prior.shape[-1], np.flatnonzero(log.ages > 0)
    moves = np.bincount(states[later - 1] * count + states[later], minlength=count**2)
    counts = moves.reshape(count, count) + prior
    return counts / counts.sum(axis=1, keepdims=True)


def _together(channels: list[DiscreteChannel], has_memory: bool, log: Log) -> list[Disturbance]:
    rows = list(map(list, itertools.product(*(each.levels for each in channels))))
    shape = [len(each.levels) for each in channels]
    states = np.ravel_multi_index([each.states(log) for each in channels], shape)
    law: Disturbance
    if has_memory:
        apart = reduce(np.kron, (each.transition(log) for each in channels))
        law = Markov(list(range(len(rows))), _transition(states, log, apart))
    else:
        apart = reduce(np.kron, (each.shares(log) for each in channels))
        counts = np.bincount(states, minlength=len(rows)) + apart
        law = Categorical(list(range(len(rows))), counts / counts.sum())
    return [Combinations(law, rows, log.names, units=log.units)]


def try_discrete_laws(contest: Contest, channels: list[DiscreteChannel]) -> None:
    contest.enter("independent steps", lambda log: [each.independent(log) for each in channels])
    contest.enter("Markov chain", lambda log: [each.chain(log) for each in channels])
    if len(channels) > 1 and math.prod(len(it.levels) for it in channels) <= _MOST_COMBINATIONS:
        contest.enter("independent steps, together", partial(_together, channels, False))
        contest.enter("Markov chain, together", partial(_together, channels, True))
