"""A pool of one worker inside the calling process, where debuggers and profilers reach it."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from threadpoolctl import ThreadpoolController

from ..core.faults import Fault
from ..inventory.fingerprint import Fingerprints
from ..inventory.origins import is_users_module
from ..inventory.reach import Reach
from .beacon import Beacon
from .carrying import CarriedModule, Receiver, carry
from .pool import Build, Pool, attempt, close_state

logger = logging.getLogger(__name__)


class InProcessPool(Pool):
    """Survives exceptions, but neither a crash nor a hang.

    Args:
        reach: What `rewinding` covers.
    """

    size = 1

    def __init__(self, build: Build, *, note_size: int = 0, reach: Reach | None = None) -> None:
        self._build = build
        self._threads = ThreadpoolController()
        self._beacon = Beacon(note_size, None)
        self._call: tuple[Any, ...] | None = None
        self._state: Any = None
        self._reach = reach or Reach(set(), set(), set())
        self._at_start = self._settings()
        self.replace(0)

    def idle(self) -> list[int]:
        return [] if self._call else [0]

    def submit(self, worker: int, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = (function, self._state, *arguments)

    def wait(self, timeout: float) -> dict[int, Any]:
        call, self._call = self._call, None
        # As in a worker process, since the number of threads changes how sums round.
        with self._threads.limit(limits=1, user_api="blas"):
            return {0: attempt(self._beacon, *call)} if call else {}

    def replace(self, worker: int) -> None:
        self.close()
        state = attempt(self._beacon, self._build, 0, self._beacon)
        if isinstance(state, Fault):
            raise state.as_error("the simulator could not be built")
        self._state = state

    @contextlib.contextmanager
    def rewinding(self) -> Iterator[Callable[[], None]]:
        """Yields what puts the user's modules back as they were at the start, for this block."""
        latest = self._settings()
        try:
            yield lambda: Receiver().receive(self._at_start)
        finally:
            Receiver().receive(latest)

    @property
    def has_drifted(self) -> bool:
        """Whether episodes have changed the user's modules."""

        def prints(modules: list[tuple[ModuleType, CarriedModule]]) -> list[Any]:
            return [{at: each.print for at, each in its.settings.items()} for _, its in modules]

        return prints(self._settings()) != prints(self._at_start)

    def _settings(self) -> list[tuple[ModuleType, CarriedModule]]:
        prints, reach = Fingerprints(), self._reach
        modules = {name: sys.modules[name] for name in reach.modules if is_users_module(name)}
        return [
            (module, carry(module, prints, only=reach.globals_of(name)))
            for name, module in modules.items()
        ]

    def close(self) -> None:
        state, self._state, self._call = self._state, None, None
        if fault := attempt(self._beacon, close_state, state):
            logger.warning("closing the simulator failed: %s", fault.message)
