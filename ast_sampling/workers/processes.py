"""A pool of worker processes on this machine."""

import atexit
import contextlib
import gc
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, Any

import cloudpickle
import psutil

from ..core.errors import InputError, user_stack
from ..core.faults import Fault
from .beacon import Beacon
from .keeper import CLOSE_SECONDS, Keeper, Limits
from .line import Line, readable
from .open_files import allow_open_files
from .pool import Build, Pool
from .shipping import pack

_PACKAGE_PARENT = str(Path(__file__).parents[2])
_START_KEEPER = (
    f"import sys; sys.path.append({_PACKAGE_PARENT!r}); "
    "from ast_sampling.workers.keeper import main; main()"
)
# Workers are the parallelism. Threads in each would fight over the cores and make forking unsafe.
_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class ProcessPool(Pool):
    """Survives crashes and hangs. No worker, and no child of one, outlives the pool.

    Args:
        build: As it is, or as `pack` made it.
        timeout: The seconds for which a worker's beacon may stay lit.
        startup_timeout: The seconds in which a worker must build its state.
        preload: Modules, safe to fork with, that replacements need not import again.
        first_index: What the first worker calls itself, in a pool that is part of a larger one.
        forked: Start from forks of this process, which have all its state but not its threads.
    """

    def __init__(
        self,
        build: Build | bytes,
        size: int,
        *,
        note_size: int = 0,
        timeout: float | None = None,
        startup_timeout: float = 120.0,
        preload: Sequence[str] = (),
        first_index: int = 0,
        forked: bool = False,
    ) -> None:
        if not hasattr(os, "fork"):
            raise InputError(
                "worker processes need fork, which this system lacks. Use workers=0, or WSL"
            )
        allow_open_files(size)
        self.size = size
        self._workers: list[_Worker] = []
        self._close = weakref.finalize(self, _close_all, self._workers, os.getpid())
        setup = build if forked or isinstance(build, bytes) else pack(build)
        limits = Limits(note_size, timeout, startup_timeout, list(preload))
        try:
            for index in range(first_index, first_index + size):
                self._workers.append(_Worker(index, setup, limits))
            self.wait_until_idle()
        except BaseException:
            self.close()
            raise

    def idle(self) -> list[int]:
        return [index for index, worker in enumerate(self._workers) if worker.status == "idle"]

    def submit(self, worker: int, function: Callable[..., Any], *arguments: Any) -> None:
        self._workers[worker].send(cloudpickle.dumps((function, arguments)))

    def wait(self, timeout: float) -> dict[int, Any]:
        for worker in self._workers:
            if worker.status == "resting":
                worker.restart()
        ready = readable([worker.line for worker in self._workers], timeout)
        replies = {}
        for index, worker in enumerate(self._workers):
            if worker.line in ready:
                status, reply = worker.status, worker.receive()
                if status == "busy":
                    replies[index] = reply
                elif status == "starting" and reply is not None:
                    raise reply.as_error("the simulator could not be built")
        return replies

    def replace(self, worker: int) -> None:
        self._workers[worker].restart()

    def rest(self, worker: int) -> None:
        self._workers[worker].rest()

    def close(self) -> None:
        self._close()


class _Worker:
    """The driver's handle on a keeper, and on whichever worker it runs now."""

    def __init__(self, index: int, setup: Build | bytes, limits: Limits) -> None:
        self._index, self._limits = index, limits
        self._build: Build | None = None if isinstance(setup, bytes) else setup
        packed = setup if isinstance(setup, bytes) else b""
        contents = (packed, bytes(Beacon.bytes_for(limits.note_size)), b"")
        self._files = _, beacon_file, self._stack_file = tuple(map(_shared_file, contents))
        self._beacon = Beacon(limits.note_size, limits.timeout, beacon_file.fileno())
        self._start_keeper()
        self._start_worker()

    def _start_keeper(self) -> None:
        self._control, keepers_end = socket.socketpair()
        with keepers_end:
            files = [keepers_end.fileno(), *(file.fileno() for file in self._files)]
            arguments = self._index, os.getpid(), *files
            self._keeper: subprocess.Popen[bytes] | psutil.Process
            if self._build is not None:
                keep = partial(Keeper, self._limits, *arguments, build=self._build)
                self._keeper = _fork(keep, self._control)
                return
            given = json.dumps([asdict(self._limits), *arguments])
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", "-c", _START_KEEPER, given],
                stdin=subprocess.DEVNULL,
                pass_fds=files,
                env=os.environ | _ONE_THREAD,
                # Ctrl-C is for the driver, which saves the run and then ends the workers.
                start_new_session=True,
            )

    def _start_worker(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
            except ConnectionError:  # someone killed the keeper
                self._control.close()
                self._keeper.wait()
                self._start_keeper()
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
        self.line = Line(ours)
        self.status = "starting"

    def restart(self) -> None:
        if self.status != "starting":
            self.line.close()
            self._start_worker()

    def rest(self) -> None:
        if self.status == "idle":
            self.line.socket.shutdown(socket.SHUT_WR)
            readable([self.line], 2 * CLOSE_SECONDS)  # the keeper hangs up once all is ended
            self.status = "resting"

    def send(self, request: bytes) -> None:
        self.status = "busy"
        with contextlib.suppress(ConnectionError):  # a death shows when the reply is read
            self.line.send(request)

    def receive(self) -> Any:
        try:
            reply = self.line.receive()
        except (EOFError, OSError):
            fault = self._post_mortem()
            self.restart()
            return fault
        self.status = "idle"
        return pickle.loads(reply)

    def _post_mortem(self) -> Fault:
        exit_code, timed_out = self._beacon.read_end()
        stack = user_stack(os.pread(self._stack_file.fileno(), 65536, 0).decode(errors="replace"))
        if timed_out and self.status == "starting":
            message = (
                f"it took longer than the start-up time-out of {self._limits.startup_timeout:g} s"
            )
        elif timed_out:
            message = f"the episode took longer than the time-out of {self._limits.timeout:g} s"
        elif exit_code < 0:
            message = f"the process died: {signal.strsignal(-exit_code)} (signal {-exit_code})"
        else:
            message = f"the process exited with status {exit_code}"
        message = f"{message}\n{self._beacon.read_last_words()}".rstrip()
        return Fault("timeout" if timed_out else "crash", message, stack, self._beacon.read_note())

    def hang_up(self) -> None:
        self.line.close()
        self._control.close()
        for file in self._files:
            file.close()

    def join(self) -> None:
        try:
            self._keeper.wait(3 * CLOSE_SECONDS)
        except (subprocess.TimeoutExpired, psutil.TimeoutExpired):
            self._keeper.kill()
            self._keeper.wait()


def _fork(keep: Callable[[], Keeper], drivers_end: socket.socket) -> psutil.Process:
    for stream in (sys.stdout, sys.stderr):  # or the fork would write what they hold again
        with contextlib.suppress(Exception):
            stream.flush()
    # Python warns that another thread may hold a lock. The worker then runs into its time-out.
    with warnings.catch_warnings(action="ignore"):
        if pid := os.fork():
            return psutil.Process(pid)
    try:
        os.setsid()
        drivers_end.close()
        # Neither may close or delete what is the driver's.
        atexit._clear()
        gc.freeze()
        keep().run()
    finally:
        os._exit(0)


def _shared_file(content: bytes) -> IO[bytes]:
    """A file with no name, so that none is left behind however the run ends."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.flush()
    return file


def _close_all(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:  # a fork of the driver is exiting
        return
    for worker in workers:
        worker.hang_up()
    for worker in workers:
        worker.join()
