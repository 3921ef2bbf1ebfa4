"""Adds a guiding reward's bonus to what a solver sees, and to nothing that is stored."""

from dataclasses import replace

import numpy as np

from ...core.arrays import Floats
from ...core.episodes import Episodes
from ...core.errors import InputError
from ...core.reward import GuidingReward
from ..jobs import Piece

_FOUND_PER_BATCH, _MOST_FOUND = 8, 256


class Guidance:
    """`found` has the features of earlier batches' failures, so timing changes no bonus."""

    def __init__(self, weight: float, reward: GuidingReward, found: Floats | None) -> None:
        self._weight, self._reward = weight, reward
        self.found = found

    def guided(self, pieces: list[Piece]) -> list[Piece]:
        """A whole batch with its bonuses. Its best failures count as found from now on."""
        episodes = Episodes.concatenate([piece.episodes for piece in pieces])
        if not (failures := episodes[episodes.failed]):
            return pieces
        best, found = failures.features[failures.ranking()[:_FOUND_PER_BATCH]], self.found
        if found is None:
            self.found = best
            return pieces
        # Thinned evenly, so that the search does not forget where it began.
        self.found = np.vstack([found[:: 2 if len(found) > _MOST_FOUND else 1], best])
        bonuses = np.zeros(len(episodes))
        bonuses[episodes.failed] = self._weight * self._reward.bonus(failures.features, found)
        if not np.isfinite(bonuses).all():
            raise InputError(f"{type(self._reward).__name__} gave a bonus that is not finite")
        return [_with_bonuses(piece, bonuses, int(episodes.indices[0])) for piece in pieces]


def _with_bonuses(piece: Piece, bonuses: Floats, first: int) -> Piece:
    def raised(episodes: Episodes) -> Episodes:
        return replace(episodes, returns=episodes.returns + bonuses[episodes.indices - first])

    paths, failed = piece.paths, piece.paths.episodes.failed
    rewards = paths.rewards.copy()
    rewards[(paths.starts + paths.lengths - 1)[failed]] += bonuses[
        paths.episodes.indices[failed] - first
    ]
    paths = replace(
        paths, episodes=raised(paths.episodes), steps=paths.steps | {"rewards": rewards}
    )
    return Piece(raised(piece.episodes), paths, rows=piece.rows)
