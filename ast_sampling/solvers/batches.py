"""How a solver with a round of its own, such as a generation, meets the setting `batch`.

The round grows to a whole number of batches, and is asked for one batch at a time. So a small
`batch` never leaves a solver too few episodes to learn from. With no `batch`, nothing changes.
"""

import math

from ..core.arrays import Floats, Ints
from ..core.episodes import Episodes
from ..core.options import Options
from ..engine.driver.evaluator import Evaluator


def whole_batches(count: int, batch: int | None) -> int:
    """The fewest episodes in whole batches that are at least `count`."""
    return count if batch is None else batch * math.ceil(count / batch)


def batch_rows(count: int, batch: int | None) -> list[slice]:
    size = batch or count
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def evaluate_in_batches(
    evaluate: Evaluator, points: Floats, branch_steps: Ints | None = None
) -> Episodes:
    return Episodes.concatenate(
        [
            evaluate(points[rows], None if branch_steps is None else branch_steps[rows])
            for rows in batch_rows(len(points), evaluate.batch)
        ]
    )


def warn_if_below_batch(options: Options, name: str, batch: int | None) -> None:
    """For an option that sizes a round, which is never less than one batch."""
    if batch is not None and (getattr(options, name) or batch) < batch:
        options.warn_if_changed(name, f"below the setting batch={batch}")
