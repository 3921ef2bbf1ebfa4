"""How a number of episodes ended, one row each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .arrays import Bools, Floats, Ints, concatenate_padded

_ABSENT: Any = None


@dataclass(frozen=True)
class EpisodeError:
    """Why an episode has no verdict, and the inputs that replay it."""

    kind: str  # exception, invalid, crash or timeout
    message: str
    traceback: str
    initial_state: Floats
    actions: Floats


@dataclass(frozen=True, eq=False)
class Episodes:
    """Arrays of shape (episodes,). An error has length 0, and NaN for each measure."""

    indices: Ints
    lengths: Ints
    failure_indices: Ints
    distances: Floats  # NaN when the simulator gives none
    surprises: Floats
    log_likelihoods: Floats
    returns: Floats
    norms: Floats  # squared, in standard-normal coordinates
    ruled_out: Bools = _ABSENT  # survivors that broke the problem's validity rule
    features: Floats = _ABSENT  # (episodes, size), from a guiding reward
    impact_speeds: Floats = _ABSENT  # NaN but for failures that have one; see severity.py
    violated: Bools = _ABSENT  # (episodes, requirements), which a failure broke, in sorted order

    def __post_init__(self) -> None:
        if self.ruled_out is _ABSENT:
            object.__setattr__(self, "ruled_out", np.zeros(len(self), bool))
        if self.features is _ABSENT:
            object.__setattr__(self, "features", np.empty((len(self), 0)))
        if self.impact_speeds is _ABSENT:
            object.__setattr__(self, "impact_speeds", np.full(len(self), np.nan))
        if self.violated is _ABSENT:
            object.__setattr__(self, "violated", np.empty((len(self), 0), bool))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def copy(self) -> Self:
        return type(self)(**{name: column.copy() for name, column in vars(self).items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        rows = [len(part) for part in parts]
        columns = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in vars(parts[0])
            if name not in ("features", "violated")
        }
        # An episode that crashed has no columns of these.
        features = concatenate_padded([part.features for part in parts], rows)
        violated = concatenate_padded([part.violated for part in parts], rows) > 0
        return cls(**columns, features=features, violated=violated)

    @classmethod
    def errors(cls, indices: Ints) -> Self:
        measures = np.full((5, len(indices)), np.nan)
        return cls(indices, np.zeros_like(indices), np.full_like(indices, -1), *measures)

    @property
    def failed(self) -> Bools:
        return self.failure_indices >= 0

    @property
    def errored(self) -> Bools:
        return self.lengths == 0

    @property
    def survived(self) -> Bools:
        return ~self.failed & ~self.errored

    def costs(self, horizon: int) -> Ints:
        """The steps that each is charged: those it kept, or a horizon for an error."""
        return np.where(self.errored, horizon, self.lengths)

    def ranking(self) -> Ints:
        """Rows from best to worst: failures by return, survivors by distance, then errors.

        The ruled out come last among the survivors. Ties go to the higher return, then to the
        smaller norm, then to the earlier row.
        """
        outcome = np.where(self.failed, 0, 1 + self.ruled_out + 2 * self.errored)
        distances = np.where(self.failed, 0.0, self.distances)
        return np.lexsort((self.norms, -self.returns, distances, outcome))
