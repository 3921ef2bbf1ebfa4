"""What the evaluator tells of each finished piece, and to whom."""

from typing import NamedTuple

from ...inventory.files import Load
from ..jobs import Job, Piece
from .tally import Tally


class Purpose(NamedTuple):
    """Why a piece was run.

    Attributes:
        keep: How many of the run's best failures are to be kept.
        needs_paths: Whether the caller asked for every step, and so would again after a restart.
        is_replay: Whether it only runs earlier inputs again.
    """

    keep: int
    needs_paths: bool = False
    is_replay: bool = False


class Ledger:
    """Hears of every finished piece. This one keeps only the totals; a run's ledger stores them."""

    def __init__(self, tally: Tally | None = None) -> None:
        self.tally = tally or Tally()
        self.repeated_episodes = 0

    @property
    def wants_steps(self) -> bool:
        """Whether it has a use for the actions and traces of all episodes."""
        return False

    def recall(self, batch: int, job: Job) -> list[Piece]:
        """The pieces already finished of the batch that starts at this episode."""
        return []

    def record(self, batch: int, piece: Piece, purpose: Purpose) -> None:
        """Take note of a piece, new or recalled."""

    def note_loads(self, loads: list[Load]) -> None:
        """Take note of what the workers have imported or read."""

    def use_the_wait(self) -> None:
        """Called while the workers are busy, when work that can be put off costs no time."""

    def tick(self) -> bool:
        """Called several times a second. Returns whether more episodes may start."""
        return True
