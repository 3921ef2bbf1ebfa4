"""Digests of files, and a log of the files that a process loads code or data from."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from .fingerprint import digest

_WRITES = os.O_WRONLY | os.O_RDWR
_EVENTS = frozenset(["open", "ctypes.dlopen", "tempfile.mkdtemp", "tempfile.mkstemp"])
_MOST_FILES, _MOST_SCRATCH = 20_000, 1000


def file_digest(path: Path) -> str:
    """Of a file, or of everything in a folder."""
    if path.is_dir():
        files = sorted(each for each in path.rglob("*") if each.is_file() and each.suffix != ".pyc")
        return digest("".join(f"{each.relative_to(path)}{file_digest(each)}" for each in files))
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return "unreadable"


@lru_cache(maxsize=_MOST_FILES)
def _digest_once(path: Path, *stamp: int) -> str:
    return file_digest(path)


def installed_digest(path: Path) -> str:
    """`file_digest` for the many files of libraries, which are not edited twice in an instant."""
    with contextlib.suppress(OSError):
        status = path.stat()
        return _digest_once(path, status.st_ctime_ns, status.st_size)
    return "unreadable"


class Load(NamedTuple):
    """A file that was read, and the module that it is, if any."""

    module: str | None
    file: str


class FileLog:
    """Hears of what Python opens, however the code asks for it.

    Attributes:
        read: The files that were opened to be read, or loaded as shared libraries, in order.
        scratch: The temporary files and folders that this process has made.
    """

    def __init__(self) -> None:
        self.read: dict[str, None] = {}
        self.scratch: list[str] = []
        self._is_listening = False

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        before, self._is_listening = self._is_listening, True
        try:
            yield
        finally:
            self._is_listening = before

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not self._is_listening or len(self.read) > _MOST_FILES:
            return
        path = arguments[0]
        if not isinstance(path, str | bytes | os.PathLike):
            return
        with contextlib.suppress(OSError):  # the working folder may be gone
            path = os.path.abspath(os.fsdecode(path))  # noqa: PTH100
            if event.startswith("tempfile"):
                self.scratch[_MOST_SCRATCH:] = [path]
            elif event != "open" or not arguments[2] & _WRITES:
                self.read[path] = None

    def take(self) -> list[str]:
        """What was read since the last call."""
        read, self.read = self.read, {}
        return list(read)


@cache
def file_log() -> FileLog:
    """This process's. Python lets a hook be added, but never removed."""
    log = FileLog()
    sys.addaudithook(log.hear)
    return log
