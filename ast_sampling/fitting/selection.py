"""Picks among laws by their likelihood on trips that they were not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.disturbances.base import Disturbance
from ..core.errors import InputError
from .log import Log

Recipe = Callable[[Log], list[Disturbance]]
"""Fits independent laws, which are named for the channels of the log that each gives."""

_FOLDS, _BLOCKS = 4, 12
_MOST_FOLDED = 30_000  # steps. Of a longer log, one fold is enough
_MOST_COMPARED = 200_000
_FEWEST_STRETCHES = 8


@dataclass(frozen=True, eq=False)
class Candidate:
    """`scores` holds the log-likelihood of each held-out stretch."""

    channels: tuple[str, ...]
    name: str
    recipe: Recipe
    scores: Floats
    steps: int

    @property
    def score(self) -> float:
        return float(self.scores.sum() / self.steps)

    def beats(self, other: "Candidate") -> bool:
        """By more than a standard error, so that the simpler law stands where it is as good."""
        gains = self.scores - other.scores
        return bool(gains.mean() > gains.std() / np.sqrt(len(gains)) + 1e-9)


class Contest:
    """Try the simplest law first. `best` is the one that stands."""

    best: Candidate

    def __init__(self, log: Log) -> None:
        self.tried: list[Candidate] = []
        if len(log.lengths) < _FEWEST_STRETCHES:
            log = log.cut(max(len(log.values) // _FEWEST_STRETCHES, 1))
        self.log = log = log.thinned(_MOST_COMPARED)
        folds = _folds(log)
        used = np.unique(folds)[: 1 if len(log.values) > _MOST_FOLDED else None]
        self._splits = [(log.only(folds != fold), log.only(folds == fold)) for fold in used]

    def enter(self, name: str, recipe: Recipe) -> Candidate | None:
        """None if there is no such law of this log, as for too many lags."""
        try:
            with np.errstate(all="ignore"):
                scores = np.concatenate(
                    [log_likelihoods(recipe(seen), unseen) for seen, unseen in self._splits]
                )
        except (InputError, np.linalg.LinAlgError):
            if not self.tried:
                raise
            return None
        if self.tried and not np.isfinite(scores).all():
            return None
        steps = sum(len(unseen.values) for _, unseen in self._splits)
        self.tried.append(candidate := Candidate(self.log.names, name, recipe, scores, steps))
        if len(self.tried) == 1 or candidate.beats(self.best):
            self.best = candidate
        return candidate

    def is_won_by(self, name: str, recipe: Recipe) -> bool:
        return self.enter(name, recipe) is self.best


def _folds(log: Log) -> Ints:
    """Each stretch's. A trip stays whole, unless there are too few to share out."""
    steps = np.bincount(log.trips, log.lengths)
    if steps.max() > steps.sum() / 3:
        return log.starts * _BLOCKS // len(log.values) % _FOLDS
    return np.argsort(np.argsort(-steps, kind="stable"))[log.trips] % _FOLDS


def log_likelihoods(laws: list[Disturbance], log: Log) -> Floats:
    """Of each stretch, as an episode of its own."""
    totals, batches = np.zeros(len(log.lengths)), np.ceil(np.log2(log.lengths))
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        ages, lengths = np.arange(log.lengths[rows].max()), log.lengths[rows, None]
        episodes = log.values[log.starts[rows, None] + np.minimum(ages, lengths - 1)]
        for law in laws:
            logs = law.log_likelihood(episodes[..., list(map(log.names.index, law.names))])
            totals[rows] += np.where(ages < lengths, logs, 0).sum(axis=1)
    return totals
