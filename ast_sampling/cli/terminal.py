"""Standard output, standard error and what shows progress there."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from ..engine.driver.tally import Progress
    from ..results.status import Status

_LOG_SECONDS = 5


@contextlib.contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """Yields standard output, and sends all that others write there to standard error instead.

    That holds for C code and child processes too, and for good: a simulator may print on exit.
    """
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w") as reserved:
        os.dup2(2, 1)
        yield reserved


@contextlib.contextmanager
def progress_bar() -> Iterator["Callable[[Progress], None] | None"]:
    """Yields the function that updates the bar, if there is a terminal to show one on."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
    from rich.progress import Progress as Bar

    columns = (
        BarColumn(20),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
    )
    with Bar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None)

        def update(progress: "Progress") -> None:
            tally = progress.tally
            words = [f"{tally.steps:,} steps"]
            if tally.failures:
                words.append(f"best return {tally.best_return:.4g}")
            elif tally.closest_distance is not None:
                words.append(f"closest {tally.closest_distance:.3g}")
            if tally.errors:
                words.append(f"[red]{tally.errors:,} errors")
            bar.update(task, total=1, completed=progress.fraction, description=", ".join(words))

        yield update


@contextlib.contextmanager
def status_lines() -> Iterator["Callable[[Status], None]"]:
    """Yields the function that shows a status: in place on a terminal, and else as a log."""
    if not sys.stdout.isatty():
        yield _logger_of_changes()
        return
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False, transient=True) as live:
        yield lambda status: live.update(Text(str(status)), refresh=True)


def _logger_of_changes() -> "Callable[[Status], None]":
    logged, due = None, 0.0

    def log(status: "Status") -> None:
        nonlocal logged, due
        if status.saved_at != logged and time.monotonic() >= due:
            logged, due = status.saved_at, time.monotonic() + _LOG_SECONDS
            sys.stdout.write(f"{time.strftime('%X')} {status}\n\n")
            sys.stdout.flush()

    return log
