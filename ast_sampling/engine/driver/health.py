"""Notices when a simulator is too broken to go on."""

from ...core.episodes import EpisodeError
from ...core.errors import SimulatorError
from ..jobs import Piece

_FEWEST_EPISODES = 20
_ERROR_SHARE = 0.9
_ERRORS_IN_A_ROW = 250  # enough for a solver to notice that it has gone too far, and come back


class Health:
    """Counts only the errors since the workers started, so a mended simulator gets its chance."""

    def __init__(self, good_episodes: int = 0, stop_when_broken: bool = True) -> None:
        self.episodes, self.errors, self._may_stop = good_episodes, 0, stop_when_broken
        self._in_a_row = 0
        self._last: EpisodeError | None = None

    def note(self, piece: Piece) -> None:
        errors = piece.paths.errors
        self.episodes += len(piece.episodes)
        self.errors += len(errors)
        # A worker stops where the simulator errs, so errors mostly come last in their piece.
        self._in_a_row = len(errors) + (self._in_a_row if len(errors) == len(piece.episodes) else 0)
        self._last = next(reversed(errors.values()), self._last)

    def check(self, fewest_episodes: int = _FEWEST_EPISODES) -> None:
        if self._last is None or not self._may_stop:
            return
        if self._in_a_row >= _ERRORS_IN_A_ROW:
            count = f"the last {self._in_a_row} episodes"
        elif self.episodes >= fewest_episodes and self.errors >= _ERROR_SHARE * self.episodes:
            count = f"{self.errors} of {self.episodes} episodes"
        else:
            return
        cause = f"{self._last.message}\n{self._last.traceback}".rstrip()
        raise SimulatorError(f"{count} ended in an error. The last one: {cause}")
