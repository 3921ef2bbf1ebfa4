"""Turns signals into exceptions, at moments when the run can take them."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

from ..core.errors import SimulatorError, user_traceback


@contextlib.contextmanager
def _handling(number: signal.Signals, handler: Any) -> Iterator[bool]:
    """Yields whether the handler is in place, which only the main thread can arrange."""
    if threading.current_thread() is not threading.main_thread():
        yield False
        return
    previous = signal.signal(number, handler)
    try:
        yield True
    finally:
        signal.signal(number, signal.SIG_DFL if previous is None else previous)


class Interruptions:
    """Makes Ctrl-C and SIGTERM raise KeyboardInterrupt, but never in the middle of saving."""

    def __init__(self) -> None:
        self._is_requested = False
        self._holds = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with _handling(signal.SIGINT, self._request), _handling(signal.SIGTERM, self._request):
            yield

    def _request(self, *_: object) -> None:
        self._is_requested = True
        self.raise_if_requested()

    def raise_if_requested(self) -> None:
        """Called often, in case a library swallowed the exception."""
        if self._is_requested and not self._holds:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
        self.raise_if_requested()

    def ignore(self) -> None:
        """From here on the run is closing anyway."""
        self._holds += 1


@contextlib.contextmanager
def startup_deadline(seconds: float) -> Iterator[None]:
    """Ends user code that hangs while it is being imported."""

    class Overdue(BaseException):
        """Not an Exception, which a retry loop in that code would catch."""

    def expire(*_: object) -> None:
        raise Overdue

    is_free = not signal.getitimer(signal.ITIMER_REAL)[0]
    with (
        _handling(signal.SIGALRM, expire) if is_free else contextlib.nullcontext(False) as is_armed
    ):
        try:
            if is_armed:
                signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))
            yield
        except Overdue as overdue:
            raise SimulatorError(
                f"loading the problem took longer than the start-up time-out of {seconds:g} s\n"
                + user_traceback(overdue).rstrip().rpartition("\n")[0]
            ) from None
        finally:
            if is_armed:
                signal.setitimer(signal.ITIMER_REAL, 0)
