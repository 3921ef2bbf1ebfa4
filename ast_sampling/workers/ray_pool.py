"""A pool of workers on a Ray cluster.

Each actor runs a process pool of one on its node. So time-outs, crashes and stray children are
handled by the code that handles them locally, and only a lost actor is Ray's matter.
"""

import contextlib
import logging
import pickle
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import cloudpickle

from .. import __version__
from ..core.errors import InputError, SimulatorError, headline
from ..core.faults import Fault
from ..core.plugins import require_extra
from .file_bundle import FileBundle
from .keeper import CLOSE_SECONDS, Limits
from .pool import Build, Pool
from .processes import ProcessPool

_CONNECT_SECONDS = 10.0
_STARTS = 3  # of one actor in a row, before its node is taken to be unusable


class RayPool(Pool):
    """Connects to the cluster at `address`, unless this process already has. It starts none.

    Args:
        files: The files and folders that the state needs, beside the user's imported modules.
    """

    def __init__(
        self, build: Build, size: int, address: str, limits: Limits, files: Sequence[Path] = ()
    ) -> None:
        bundle = FileBundle.of(build, files)
        self.size, self._limits, self._ray = size, limits, _connect(address)
        self._bundle = self._ray.put(bundle)
        self._actor_class = self._ray.remote(num_cpus=1)(_Host)
        self._actors: dict[int, Any] = {}
        self._calls: dict[int, Any] = {}
        self._starting: dict[int, int] = {}  # how often each has been started in a row
        self._deadlines: dict[int, float] = {}
        try:
            for worker in range(size):
                self._start(worker)
            self.wait_until_idle()
        except BaseException:
            self.close()
            raise

    def _start(self, worker: int) -> None:
        self._actors[worker] = actor = self._actor_class.remote()
        self._await_start(
            worker, actor.start.remote(self._bundle, worker, self._limits, __version__)
        )

    def _await_start(self, worker: int, call: Any) -> None:
        # An actor that has a place reports sooner, by itself, if the simulator is slow to build.
        self._deadlines[worker] = time.monotonic() + 2 * self._limits.startup_timeout
        self._calls[worker] = call
        self._starting[worker] = self._starting.get(worker, 0) + 1

    def _check_for_room(self) -> None:
        if any(time.monotonic() > self._deadlines[worker] for worker in self._starting):
            raise InputError(
                f"the cluster has room for only {self.size - len(self._starting)} of {self.size} "
                "workers, at one CPU each. Ask for fewer, or raise startup_timeout to wait longer"
            )

    def idle(self) -> list[int]:
        return [worker for worker in range(self.size) if worker not in self._calls]

    def submit(self, worker: int, function: Callable[..., Any], *arguments: Any) -> None:
        # As bytes both ways, so that the actor never imports the user's code.
        request = cloudpickle.dumps((function, arguments))
        self._calls[worker] = self._actors[worker].call.remote(request)

    def wait(self, timeout: float) -> dict[int, Any]:
        workers = {call: worker for worker, call in self._calls.items()}
        if not workers or not self._ray.wait(list(workers), timeout=timeout)[0]:
            self._check_for_room()
            return {}
        replies = {}
        for call in self._ray.wait(list(workers), num_returns=len(workers), timeout=0)[0]:
            worker = workers[call]
            was_starting, reply = worker in self._starting, self._receive(worker)
            if not was_starting:
                replies[worker] = reply
        return replies

    def _receive(self, worker: int) -> Any:
        try:
            reply = self._ray.get(self._calls.pop(worker))
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self._ray.exceptions.RayError as error:
            message = f"a worker on the cluster was lost: {headline(error)}"
            if self._starting.get(worker, 0) >= _STARTS:
                raise SimulatorError(message) from None
            self._start(worker)
            return Fault("crash", message)  # with no note, so no episode gets the blame
        self._starting.pop(worker, None)
        if isinstance(reply, bytes):
            return pickle.loads(reply)
        return reply

    def replace(self, worker: int) -> None:
        if worker in self._starting:
            return
        if worker in self._calls:  # the actor is busy, and would not hear
            self._ray.kill(self._actors[worker])
            self._start(worker)
        else:
            self._await_start(worker, self._actors[worker].replace.remote())

    def close(self) -> None:
        actors, self._actors = self._actors, {}
        with contextlib.suppress(self._ray.exceptions.RayError, ConnectionError):
            idle = [actors[worker] for worker in actors if worker not in self._calls]
            if closing := [actor.close.remote() for actor in idle]:
                self._ray.wait(closing, num_returns=len(closing), timeout=4 * CLOSE_SECONDS)
            for actor in actors.values():
                self._ray.kill(actor)


class _Host:
    """The actor. When it dies, its keeper notices and ends the worker."""

    def start(self, bundle: FileBundle, index: int, limits: Limits, version: str) -> None:
        if version != __version__:
            raise InputError(f"a node has ast-sampling {__version__}, and this machine {version}")
        self._folder = tempfile.TemporaryDirectory(prefix="ast-sampling-")
        packed = bundle.open_in(self._folder.name)
        self._pool = ProcessPool(packed, 1, first_index=index, **vars(limits))

    def call(self, request: bytes) -> bytes | Fault:
        return self._pool.call(_answer, request)

    def replace(self) -> None:
        self._pool.replace(0)
        self._pool.wait_until_idle()

    def close(self) -> None:
        self._pool.close()
        self._folder.cleanup()


def _answer(state: Any, request: bytes) -> bytes:
    function, arguments = pickle.loads(request)
    return cloudpickle.dumps(function(state, *arguments))


def _connect(address: str) -> Any:
    require_extra("ray", "a cluster", "ray")
    import ray

    if not ray.is_initialized():
        if address != "auto":
            _check_reachable(address)
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address=address, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
        with contextlib.suppress(ValueError, TypeError):  # off the main thread, Ray left it alone
            signal.signal(signal.SIGTERM, on_terminate)  # a search saves itself; Ray would exit
    return ray


def _check_reachable(address: str) -> None:
    """Ray retries a wrong address for minutes, and takes some words as an order to start."""
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        host, port = place.hostname, place.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(f"cluster must be HOST:PORT, ray://HOST:PORT or auto, not {address!r}")
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
