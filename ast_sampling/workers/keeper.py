"""The process that stands between the driver and one worker.

A worker stuck in C code cannot watch its own clock or notice that the driver was killed, and a
worker that crashed cannot end its children. Its keeper does all three. The keeper runs no user
code and has NumPy imported, so it can fork a replacement in milliseconds.
"""

import atexit
import contextlib
import ctypes
import importlib
import json
import os
import select
import signal
import socket
import sys
import time
import traceback
from dataclasses import dataclass
from typing import Any, NoReturn

import psutil

from ..core.allocator import collector_paused, keep_freed_memory
from .beacon import Beacon
from .line import Line
from .pool import Build
from .serve import DUMP_STACK, STOP, serve
from .shipping import unpack

CLOSE_SECONDS = 3.0
_POLL_SECONDS = 0.05
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


@dataclass(frozen=True)
class Limits:
    """What all the workers of a pool run under."""

    note_size: int
    timeout: float | None
    startup_timeout: float
    preload: list[str]


class Keeper:
    """Runs one worker for each line that the driver sends, until the driver is gone.

    Args:
        build: If the keeper is a fork of the driver. Otherwise it is packed in a file.
    """

    def __init__(
        self,
        limits: Limits,
        index: int,
        driver: int,
        *inherited_files: int,
        build: Build | None = None,
    ) -> None:
        self._build = build or self._unpack_and_build
        self._limits, self._index, self._driver = limits, index, driver
        control, self._setup_file, beacon_file, self._stack_file = inherited_files
        self._control = socket.socket(fileno=control)
        self._beacon = Beacon(limits.note_size, limits.timeout, beacon_file)
        # A byte on this pipe means that a child has ended.
        self._wakeup, wakeup_writer = os.pipe()
        os.set_blocking(wakeup_writer, False)
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # A scheduler may signal every process of a job. The driver decides what happens then.
        signal.signal(signal.SIGTERM, lambda *_: None)
        # Adopt orphans, so that even a child in a session of its own stays in sight.
        _set_on_linux(_PR_SET_CHILD_SUBREAPER, 1)

    def _unpack_and_build(self, index: int, beacon: Beacon) -> Any:
        setup = os.pread(self._setup_file, os.fstat(self._setup_file).st_size, 0)
        return unpack(setup)(index, beacon)

    def run(self) -> None:
        while (line := self._next_line()) is not None:
            os.ftruncate(self._stack_file, 0)
            os.lseek(self._stack_file, 0, os.SEEK_SET)
            self._beacon.light(self._limits.startup_timeout)
            if (worker := os.fork()) == 0:
                self._become_worker(line)
            exit_code, timed_out = self._watch(worker)
            _end_descendants(worker)
            self._beacon.record_end(-signal.SIGKILL if exit_code is None else exit_code, timed_out)
            # Only now does the driver see the line close, with the cause already written.
            os.close(line)

    def _next_line(self) -> int | None:
        while not self._is_called():
            pass
        if os.getppid() != self._driver:
            return None
        lines = socket.recv_fds(self._control, 1, 1)[1]
        return lines[0] if lines else None

    def _is_called(self) -> bool:
        """Wait briefly, and say whether the driver wants a new worker or has gone."""
        return self._sleep(self._control) or os.getppid() != self._driver

    def _sleep(self, *sockets: socket.socket) -> bool:
        poller = select.poll()
        for source in (self._wakeup, *(each.fileno() for each in sockets)):
            poller.register(source, select.POLLIN)
        ready = {file for file, _ in poller.poll(1000 * _POLL_SECONDS)}
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
        return bool(ready - {self._wakeup})

    def _watch(self, worker: int) -> tuple[int | None, bool]:
        """The worker's exit code, or None if it must be killed, and whether it timed out."""
        while (exit_code := _reap(worker)) is None:
            if self._beacon.is_overdue:
                os.kill(worker, DUMP_STACK)
                time.sleep(_POLL_SECONDS)
                return None, True
            if self._is_called():
                os.kill(worker, STOP)
                deadline = time.monotonic() + CLOSE_SECONDS
                while (exit_code := _reap(worker)) is None and time.monotonic() < deadline:
                    self._sleep()
                break
        return exit_code, False

    def _become_worker(self, line: int) -> NoReturn:
        exit_code = 1
        try:
            os.setpgid(0, 0)
            _set_on_linux(_PR_SET_PDEATHSIG, signal.SIGKILL)
            keep_freed_memory()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if "numpy.random" in sys.modules:  # or every replacement would draw the same numbers
                sys.modules["numpy.random"].seed()
            self._control.close()
            os.set_inheritable(line, False)
            own_end = Line(socket.socket(fileno=line))
            serve(own_end, self._index, self._beacon, self._build, self._stack_file)
            exit_code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            with contextlib.suppress(BaseException):
                atexit._run_exitfuncs()
                sys.stdout.flush()
                ctypes.CDLL(None).fflush(None)
            os._exit(exit_code)


def _reap(worker: int) -> int | None:
    """The worker's exit code if it has ended. Adopted orphans that have ended are cleared too."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == worker:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def _end_descendants(worker: int) -> None:
    """Kill the worker's process group, and then whatever has left it."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(worker, signal.SIGKILL)
    deadline = time.monotonic() + CLOSE_SECONDS
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    process.kill()
            time.sleep(0.002)


def _set_on_linux(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, int(value), 0, 0, 0)


def main() -> None:
    limits, *arguments = json.loads(sys.argv.pop())
    with collector_paused():
        for module in limits["preload"]:
            importlib.import_module(module)
    Keeper(Limits(**limits), *arguments).run()
