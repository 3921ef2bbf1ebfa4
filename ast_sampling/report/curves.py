"""A run's progress and its solver's training curves, as events for TensorBoard."""

import tempfile
import time
from pathlib import Path

from ..core.plugins import require_extra
from ..engine.driver.tally import Tally
from ..results.result import Result
from ..results.store import record_of
from .files import whole_file

_NAME = "events.out.tfevents.{}.ast-sampling"


def write_events(result: Result, folder: Path) -> Path:
    """Write one event file in `folder`, in place of any that an earlier export left there."""
    require_extra("tensorboard", "the format tensorboard", "tensorboardX")
    from tensorboardX import SummaryWriter

    earlier = list(folder.glob(_NAME.format("*")))
    # A TensorBoard that is already running notices a new name, but not new content.
    file = folder / _NAME.format(time.time_ns())
    totals, began = {*record_of(Tally()), "iteration", "seconds"}, time.time() - result.seconds
    with whole_file(file) as draft, tempfile.TemporaryDirectory() as scratch:
        with SummaryWriter(scratch) as writer:
            for row in result.progress:
                for name, value in row.items():
                    if value is not None and name != "steps":
                        tag = f"{'search' if name in totals else 'solver'}/{name}"
                        writer.add_scalar(tag, value, row["steps"], began + row["seconds"])
        draft.write_bytes(next(Path(scratch).iterdir()).read_bytes())
    for each in earlier:
        each.unlink(missing_ok=True)
    return file
