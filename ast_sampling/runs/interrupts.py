"""Turns signals into exceptions, at moments when the run can take them."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def _handling(number: signal.Signals, handler: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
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
