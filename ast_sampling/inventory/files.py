"""Digests of files, and a log of the files that a process loads code or data from."""

import contextlib
import hashlib
import os
import sys
import traceback
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from .fingerprint import digest
from .origins import is_users_module

_WRITES = os.O_WRONLY | os.O_APPEND | os.O_TRUNC
_LISTINGS = ("os.listdir", "os.scandir")
_EVENTS = frozenset(
    ["open", "ctypes.dlopen", "sqlite3.connect", "tempfile.mkdtemp", "tempfile.mkstemp", *_LISTINGS]
)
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
        read: The files that were opened to be read or loaded, and the folders that were listed.
        at_import: The same for each of the user's modules, while it was imported.
        scratch: The temporary files and folders that this process has made.
    """

    def __init__(self) -> None:
        self.read: dict[str, None] = {}
        self.at_import: dict[str, set[str]] = {}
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
                self._note(path, event in _LISTINGS)

    def _note(self, path: str, is_listing: bool) -> None:
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(2))]
        # To find a module or a package's metadata, Python lists the folders that hold the runs too.
        if is_listing and (path in sys.path or "importlib" in frames[0].f_code.co_filename):
            return
        self.read[path] = None
        importing = (each.f_globals for each in frames if each.f_code.co_name == "<module>")
        module = next(importing, {}).get("__name__", "__main__")
        if module != "__main__" and is_users_module(module) and not path.endswith((".py", ".pyc")):
            self.at_import.setdefault(module, set()).add(path)

    def is_scratch(self, file: str) -> bool:
        return any(map(file.startswith, self.scratch))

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
