"""Where a run goes, the lock on it, and what to say when it cannot be read or written."""

import contextlib
import errno
import itertools
import logging
import os
import re
import sqlite3
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import ASTError, InputError, StorageError

logger = logging.getLogger(__name__)

LOCK = "run.lock"
_GLANCE_SECONDS = 0.3  # more than `is_being_written` holds a lock, so that it turns no writer away
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


def full_path(field: str, path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"{field} must be a path, not {path!r:.80}")
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111, as Path's raises for ~nobody


def run_folder(
    out: str | os.PathLike[str] | None, out_under: str | os.PathLike[str] | None, name: str
) -> Path | None:
    """Where to save a new run, if anywhere."""
    if out is not None and out_under is not None:
        raise InputError("give either out or out_under, but not both")
    if out_under is not None:
        return _fresh_folder(full_path("out_under", out_under), name)
    return None if out is None else full_path("out", out)


def _fresh_folder(parent: Path, name: str) -> Path:
    """A folder under `parent` that did not exist until now, named for the problem and the time."""
    stem = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:50] + time.strftime("-%Y%m%d-%H%M%S")
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = parent / (stem if number == 1 else f"{stem}-{number}")
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


def lock_folder(folder: Path, waits: bool = False) -> contextlib.ExitStack:
    """Close it to unlock. The system does so when the process ends, however it ends."""
    held = contextlib.ExitStack()
    try:
        held.enter_context(_lock_of(folder, waits))
    except TimeoutError:
        raise InputError(f"another process is writing the run in {folder}") from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        logger.warning(
            "the file system of %s has no locks, so nothing keeps a second process from writing "
            "there. Run only one at a time",
            folder,
        )
    return held


def is_being_written(folder: Path) -> bool:
    """Whether a process has it locked. Where the lock cannot be tried, one may."""
    if not (folder / LOCK).exists():
        return False
    try:
        with _lock_of(folder, waits=False):
            return False
    except OSError:
        return True


def _lock_of(folder: Path, waits: bool) -> contextlib.AbstractContextManager[object]:
    import filelock  # slow, and reading a run needs no lock

    # A marker file would outlast a killed run, which could then not be resumed.
    timeout = -1 if waits else _GLANCE_SECONDS
    return filelock.FileLock(folder / LOCK, timeout, thread_local=False, fallback_to_soft=False)


@contextlib.contextmanager
def reading(folder: Path | None) -> Iterator[None]:
    """Reports whatever goes wrong in making sense of a run as damage to it."""
    damage = (sqlite3.Error, zipfile.BadZipFile, OSError, EOFError, MemoryError, RuntimeError)
    try:
        yield
    except ASTError:
        raise
    except (*damage, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"the run in {folder} is damaged ({type(error).__name__}: {error})"
        ) from None


@contextlib.contextmanager
def writing(folder: Path | None) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise StorageError(
            f"cannot write to {folder}: {error}. Is the disk full, or read-only? Whatever was "
            "saved there before is intact, and can be resumed"
        ) from None
