"""A run folder: one SQLite file, changed only by whole transactions. See docs/run-format.md."""

import contextlib
import fcntl
import io
import itertools
import json
import math
import os
import re
import shutil
import sqlite3
import time
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import IO, Any, Self, TypeAlias

import numpy as np

from ..core.arrays import Array, Tree
from ..core.episodes import EpisodeError, Episodes
from ..core.errors import ASTError, InputError, StorageError
from ..core.paths import Paths
from ..engine.jobs import Piece

FORMAT_VERSION = 1
DATABASE, LOCK, LOGS = "run.db", "run.lock", "episode-logs"
_APPLICATION_ID = int.from_bytes(b"ASTs")
_TABLES = ("run", "progress", "failures", "errors", "journal")
_BUSY_SECONDS = 60

Changes: TypeAlias = Mapping[str, Mapping[int | str, Any]]
"""For each table, the records to write by key. None deletes one."""


class Store:
    """Tables of records by key. With no folder, they last only as long as this object."""

    def __init__(
        self, folder: Path | None, database: sqlite3.Connection, lock: IO[str] | None
    ) -> None:
        self.folder, self._database, self._lock = folder, database, lock
        self._made_folder = False

    @classmethod
    def create(cls, folder: Path | None, first: Changes) -> Self:
        """A new run, which appears whole or not at all, and never in place of another."""
        if folder is None:
            store = cls(None, _new_database(":memory:"), None)
            store.write(first)
            return store
        if folder.exists() and not folder.is_dir():
            raise InputError(f"out: {folder} is a file, not a folder")
        with writing(folder), contextlib.ExitStack() as undo:
            made_folder = not folder.exists()
            folder.mkdir(parents=True, exist_ok=True)
            lock = undo.enter_context(lock_folder(folder))
            if (folder / DATABASE).exists() or (folder / LOGS).exists():
                raise InputError(
                    f"out: {folder} already holds a run. Resume it, or choose another folder"
                )
            draft = folder / f"{DATABASE}.new"
            draft.unlink(missing_ok=True)
            undo.callback(draft.unlink, missing_ok=True)
            with cls(folder, _new_database(str(draft)), None) as drafted:
                drafted.write(first)
            draft.rename(folder / DATABASE)
            store = cls(folder, _connect(folder), lock)
            store._made_folder = made_folder
            undo.pop_all()
        return store

    @classmethod
    def open(cls, folder: str | os.PathLike[str], *, to_write: bool = False) -> Self:
        folder = full_path("the run folder", folder)
        if not (folder / DATABASE).is_file():
            inner = next(folder.glob(f"*/*/{DATABASE}"), None)  # as in a campaign's
            advice = f". It holds runs, such as {inner.parent}" if inner else ""
            raise InputError(f"{folder} is not a run folder: it has no {DATABASE}{advice}")
        with contextlib.ExitStack() as undo:
            with writing(folder):
                lock = undo.enter_context(lock_folder(folder)) if to_write else None
            with reading(folder):
                database = undo.enter_context(contextlib.closing(_connect(folder)))
                _check_format(folder, database)
            undo.pop_all()
        return cls(folder, database, lock)

    def read(self, *tables: str) -> list[dict[Any, Any]]:
        """Each table's records by key, all as of one moment."""
        with reading(self.folder), self._database:
            self._database.execute("BEGIN")
            queries = (f"SELECT key, record, arrays FROM {table} ORDER BY key" for table in tables)
            return [
                {key: decode(*row) for key, *row in self._database.execute(query)}
                for query in queries
            ]

    def write(self, changes: Changes) -> None:
        with writing(self.folder), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            for table, records in changes.items():
                for key, record in records.items():
                    if record is None:
                        self._database.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
                    else:
                        query = f"REPLACE INTO {table} VALUES (?, ?, ?)"
                        self._database.execute(query, (key, *encode(record)))

    def discard(self, keep_folder: bool) -> None:
        """Remove a run that never began, so that its folder can be used again."""
        if self.folder is not None:
            shutil.rmtree(self.folder / LOGS, ignore_errors=True)
            for name in (DATABASE, LOCK):
                (self.folder / name).unlink(missing_ok=True)
            if self._made_folder or not keep_folder:
                with contextlib.suppress(OSError):
                    self.folder.rmdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._database.close()
        if self._lock is not None:
            self._lock.close()


def full_path(field: str, path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"{field} must be a path, not {path!r:.80}")
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111, as Path's raises for ~nobody


def fresh_folder(parent: Path, name: str) -> Path:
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


def _new_database(file: str) -> sqlite3.Connection:
    database = sqlite3.connect(file, isolation_level=None)
    tables = (
        f"CREATE TABLE {name} (key PRIMARY KEY, record TEXT NOT NULL, arrays BLOB);"
        for name in _TABLES
    )
    database.executescript(
        f"PRAGMA auto_vacuum = FULL; BEGIN; PRAGMA application_id = {_APPLICATION_ID};"
        f"PRAGMA user_version = {FORMAT_VERSION}; {''.join(tables)} COMMIT;"
    )
    return database


def _connect(folder: Path) -> sqlite3.Connection:
    # Even a reader may have to write, to roll back what a killed writer left half done.
    address = f"{(folder / DATABASE).as_uri()}?mode=rw"
    database = sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, uri=True)
    database.execute("PRAGMA trusted_schema = OFF")
    return database


def _check_format(folder: Path, database: sqlite3.Connection) -> None:
    application, version, health = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "quick_check")
    )
    if application != _APPLICATION_ID:
        raise ValueError(f"{DATABASE} is not a run's database")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} was written by a newer ast-sampling, in format {version}. This one reads "
            f"format {FORMAT_VERSION}; upgrade it"
        )
    if health != "ok":
        raise ValueError(health)
    if database.execute("SELECT 1 FROM sqlite_master WHERE type IN ('view', 'trigger')").fetchone():
        raise ValueError(f"{DATABASE} holds views or triggers")


def lock_folder(folder: Path) -> IO[str]:
    """The system releases this lock when its process ends, however it ends."""
    file = (folder / LOCK).open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InputError(f"another process is writing the run in {folder}") from None
    return file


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


_ARRAY = "$array"


def encode(record: Any) -> tuple[str, bytes | None]:
    """JSON in which each array is `{"$array": n}`, and an .npz file that holds it as `arr_n`."""
    arrays: list[Array] = []

    def stand_in(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"a run cannot store {value!r:.80}")
        arrays.append(value)
        return {_ARRAY: len(arrays) - 1}

    text = json.dumps(record, default=stand_in)
    if not arrays:
        return text, None
    file = io.BytesIO()
    np.savez(file, *arrays)
    return text, file.getvalue()


def decode(text: str, arrays: bytes | None) -> Any:
    if arrays is None:
        return json.loads(text)
    with np.load(io.BytesIO(arrays), allow_pickle=False) as file:

        def restore(value: Tree) -> Any:
            return file[f"arr_{value[_ARRAY]}"] if isinstance(value.get(_ARRAY), int) else value

        return json.loads(text, object_hook=restore)


def record_of(instance: Any) -> Tree:
    """A dataclass's fields, uncopied."""
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def piece_record(piece: Piece) -> Tree:
    paths = piece.paths
    return {
        "episodes": record_of(piece.episodes),
        "with_paths": paths.episodes.indices,
        "initial_states": paths.initial_states,
        "steps": paths.steps,
        "errors": [[index, record_of(error)] for index, error in paths.errors.items()],
    }


def read_piece(record: Tree) -> Piece:
    episodes = Episodes(**record["episodes"])
    errors = {index: EpisodeError(**error) for index, error in record["errors"]}
    with_paths = episodes[record["with_paths"] - episodes.indices[0]]
    return Piece(episodes, Paths(with_paths, record["initial_states"], record["steps"], errors))


def strict(value: Any) -> Any:
    """`value` in the types that strict JSON has. NaN and infinity become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: strict(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
