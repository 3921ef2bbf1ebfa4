"""The one interface to every kind of worker pool."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeAlias

from ..core.errors import InputError
from ..core.faults import Fault
from .beacon import Beacon

Build: TypeAlias = Callable[[int, Beacon], Any]
"""Makes a worker's state from its index and beacon. The state's `close` is called at the end."""


class Pool(ABC):
    """Workers that each build a state once, and then run functions on it, one at a time."""

    size: int

    @abstractmethod
    def idle(self) -> list[int]:
        """The workers that can take a function now."""

    @abstractmethod
    def submit(self, worker: int, function: Callable[..., Any], *arguments: Any) -> None:
        """Have an idle worker run `function(state, *arguments)`."""

    @abstractmethod
    def wait(self, timeout: float) -> dict[int, Any]:
        """The value or `Fault` from each worker that finishes, as soon as one does.

        A worker that died is replaced. Raises if a worker cannot build its state.
        """

    @abstractmethod
    def replace(self, worker: int) -> None:
        """End a worker with all that it started, and start a fresh one under the same index."""

    def rest(self, worker: int) -> None:  # noqa: B027
        """End an idle worker until the next `wait`, if it holds anything on this machine."""

    @abstractmethod
    def close(self) -> None:
        """End every worker, within a deadline."""

    def wait_until_idle(self) -> None:
        while len(self.idle()) < self.size:
            self.wait(1.0)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The value or `Fault` of `function(state, *arguments)` in the first worker."""
        self.wait_until_idle()
        self.submit(0, function, *arguments)
        while not (replies := self.wait(1.0)):
            pass
        return replies[0]

    def run_on_each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The values of `function(state, *arguments)`, in the order of the workers."""
        self.wait_until_idle()
        for worker in range(self.size):
            self.submit(worker, function, *arguments)
        replies: dict[int, Any] = {}
        while len(replies) < self.size:
            replies |= self.wait(1.0)
        for worker, reply in sorted(replies.items()):
            if isinstance(reply, Fault):
                raise reply.as_error(f"worker {worker} failed")
        return [replies[worker] for worker in range(self.size)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def attempt(beacon: Beacon, function: Callable[..., Any], *arguments: Any) -> Any:
    """The value of the call, or the `Fault` that it ended in."""
    try:
        return function(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if (note := beacon.read_note()) is None and isinstance(error, InputError):
            return Fault("refused", str(error))
        return Fault.of(error, note)
    finally:
        beacon.dim()


def close_state(state: Any) -> None:
    if hasattr(state, "close"):
        state.close()
