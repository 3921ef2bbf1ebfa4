"""A child process that answers each line with one line, and can neither block nor outlive us."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ast_sampling import set_last_words

MAX_LINE_BYTES = 4_000_000
STDERR_BYTES = 8_000
_READ_BYTES = 2**16  # a pipe's capacity, so that one read empties it
_TICK_SECONDS = 0.02
_EXIT_SECONDS = 2.0  # a worker has 3 to close in
_LAST_WORDS_SECONDS = 0.2


class Broken(Exception):
    """What the child did wrong, worded to follow its name."""


class Child:
    """Serves all three pipes from one loop, so that none can fill up while we wait on another.

    Attributes:
        stderr: The end of what it has written to standard error.
    """

    def __init__(self, command: Sequence[str], cwd: Path) -> None:
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb")
        with os.fdopen(theirs, "rb"):
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=cwd,
                pass_fds=[theirs],
                start_new_session=True,  # Ctrl-C is not for it, and its children die with it
            )
            _kill_when_closed(theirs, self._process.pid)
        pipes: list[Any] = [self._process.stdin, self._process.stdout, self._process.stderr]
        self._stdin, stdout, stderr = self._pipes = pipes
        os.set_blocking(self._stdin.fileno(), False)
        self._stdout, self.stderr = bytearray(), bytearray()
        self._buffers = {stdout.fileno(): self._stdout, stderr.fileno(): self.stderr}
        self._poller = select.poll()
        for file in self._buffers:
            self._poller.register(file, select.POLLIN)

    def ask(self, request: bytes, seconds: float) -> bytes:
        """Send a line, and return the one line that comes back. Blank lines do not count."""
        deadline, unsent = time.monotonic() + seconds, memoryview(request)
        while unsent or (end := self._stdout.find(b"\n")) < 0:
            unsent = unsent and self._write(unsent)
            if len(self._stdout) > MAX_LINE_BYTES:
                raise Broken(f"wrote over {MAX_LINE_BYTES:,} bytes in one answer")
            if time.monotonic() > deadline:
                hint = "end each answer with a new line, and flush it"
                raise Broken(f"did not answer within {seconds:.3g} s. If it is not stuck: {hint}")
            # Asked first, since it may answer and then exit. Its own children may hold the pipes.
            has_ended = self._process.poll() is not None
            if not self._read(0.001 if unsent else _TICK_SECONDS) and has_ended:
                raise Broken(_cause_of_death(self._process.returncode))
        answer, rest = bytes(self._stdout[:end]), bytes(self._stdout[end:]).strip()
        self._stdout.clear()
        if rest:
            raise Broken(f"wrote several lines where one was due\n{quoted(answer)}\n{quoted(rest)}")
        return answer

    def _write(self, unsent: memoryview) -> memoryview:
        try:
            return unsent[self._stdin.write(unsent) or 0 :]
        except BrokenPipeError:  # how it ended is found out while waiting for its answer
            return unsent[:0]

    def _read(self, seconds: float) -> bool:
        """Wait for output, and say whether any came on standard output."""
        size = len(self._stdout)
        for file, _ in self._poller.poll(1000 * seconds):
            if chunk := os.read(file, _READ_BYTES):
                self._buffers[file] += chunk
                if self._buffers[file] is self.stderr:
                    del self.stderr[:-STDERR_BYTES]
                    set_last_words(self.stderr_report())
            else:
                self._poller.unregister(file)
        if not size:
            self._stdout[:] = self._stdout.lstrip()
        return len(self._stdout) > size

    def stderr_report(self) -> str:
        text = self.stderr.decode(errors="replace").replace("\r\n", "\n").strip()
        return f"Its standard error:\n{text}" if text else "It wrote no standard error."

    def close(self, *, is_broken: bool = False) -> None:
        """Close its input, give it time to exit, and then kill it and all that it started."""
        deadline = time.monotonic() + (_LAST_WORDS_SECONDS if is_broken else _EXIT_SECONDS)
        try:
            self._stdin.close()
            while self._process.poll() is None and time.monotonic() < deadline:
                self._read(0.002)
                self._stdout.clear()
            self._read(0)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            for file in (*self._pipes, self._lifeline):
                file.close()


def _kill_when_closed(pipe: int, group: int) -> None:
    """Have the kernel kill `group` when the pipe's other end closes, as when we are killed."""
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def _cause_of_death(status: int) -> str:
    if status < 0:
        return f"died: {signal.strsignal(-status)} (signal {-status})"
    return f"exited with status {status} before it answered"


def quoted(line: bytes) -> str:
    """The start of a line, safe to show."""
    return "It wrote: " + repr(line[:200].strip().decode(errors="replace"))
