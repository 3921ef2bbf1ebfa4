"""A run folder: one SQLite file, changed only by whole transactions. See docs/formats.md."""

import contextlib
import io
import json
import math
import os
import shutil
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from ..core.arrays import Array, Tree
from ..core.errors import InputError
from .folders import LOCK, full_path, lock_folder, reading, writing

FORMAT_VERSION = 2
DATABASE, LOGS = "run.db", "episode-logs"
_APPLICATION_ID = int.from_bytes(b"ASTs")
_TABLES = (
    "run", "progress", "failures", "errors", "journal", "history", "history_steps", "requests",
    "answers",
)  # fmt: skip
_BUSY_SECONDS = 60
_ARRAY = "$array"

Changes: TypeAlias = Mapping[str, Mapping[int | str, Any]]
"""For each table, the records to write by key. None deletes one."""


KINDS = {"search": "a search", "estimate": "an estimate", "boundary": "a boundary map"}
"""What a run can be. Any but a search has a record of that name in the table `run`."""


def kind_of(run: Mapping[Any, Any]) -> str:
    """Given the records of its table `run`."""
    return next((kind for kind in KINDS if kind in run), "search")


class Store:
    """Tables of records by key. With no folder, they last only as long as this object."""

    def __init__(
        self, folder: Path | None, database: sqlite3.Connection, lock: contextlib.ExitStack | None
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
    def open(
        cls, folder: str | os.PathLike[str], *, to_write: bool = False, waits: bool = False
    ) -> Self:
        """With `waits`, it takes its turn after another writer. Otherwise that is refused."""
        folder = full_path("the run folder", folder)
        if not (folder / DATABASE).is_file():
            inner = next(folder.glob(f"*/*/{DATABASE}"), None)  # as in a campaign's
            advice = f". It holds runs, such as {inner.parent}" if inner else ""
            raise InputError(f"{folder} is not a run folder: it has no {DATABASE}{advice}")
        with contextlib.ExitStack() as undo:
            with writing(folder):
                lock = undo.enter_context(lock_folder(folder, waits)) if to_write else None
            with reading(folder):
                database = undo.enter_context(contextlib.closing(_connect(folder)))
                _check_format(folder, database)
            undo.pop_all()
        return cls(folder, database, lock)

    @property
    def kind(self) -> str:
        """One of `KINDS`."""
        with reading(self.folder):
            return kind_of(dict(self._database.execute("SELECT key, NULL FROM run")))

    def read(self, *tables: str) -> list[dict[Any, Any]]:
        """Each table's records by key, all as of one moment."""
        with reading(self.folder), self._database:
            self._database.execute("BEGIN")
            return [{key: decode(*row) for key, *row in self._rows(table)} for table in tables]

    def read_one(self, table: str, key: int | str) -> Any:
        """None if there is no such record."""
        with reading(self.folder):
            query = f"SELECT record, arrays FROM {table} WHERE key = ?"
            rows = self._database.execute(query, (key,)).fetchall()
            return decode(*rows[0]) if rows else None

    def move(self, source: str, target: str, key: int, record: Any) -> bool:
        """Trade a record in `source` for one in `target`, unless it is gone. It needs no lock."""
        row = (key, *encode(record))
        with writing(self.folder), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            if self._database.execute(f"DELETE FROM {source} WHERE key = ?", (key,)).rowcount:
                self._database.execute(f"INSERT INTO {target} VALUES (?, ?, ?)", row)
                return True
        return False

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

    def upgrade(self) -> None:
        """Give a run of an earlier format the tables that it lacks."""
        with writing(self.folder):
            if self._database.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
                _create_tables(self._database)

    def reader(self, *tables: str) -> Callable[[str], Mapping[Any, Any]]:
        """A function that gives the records of any of `tables`, even after this store is closed."""
        if self.folder is not None:
            return partial(_read_from, self.folder)
        return partial(_decode_from, {table: self._rows(table).fetchall() for table in tables})

    def _rows(self, table: str) -> sqlite3.Cursor:
        return self._database.execute(f"SELECT key, record, arrays FROM {table} ORDER BY key")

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


def _read_from(folder: Path, table: str) -> Mapping[Any, Any]:
    with Store.open(folder) as store:
        return store.read(table)[0]


def _decode_from(tables: Mapping[str, list[Any]], table: str) -> Mapping[Any, Any]:
    return {key: decode(*row) for key, *row in tables[table]}


def _new_database(file: str) -> sqlite3.Connection:
    database = sqlite3.connect(file, isolation_level=None)
    database.execute("PRAGMA auto_vacuum = FULL")
    _create_tables(database)
    return database


def _create_tables(database: sqlite3.Connection) -> None:
    tables = (
        f"CREATE TABLE IF NOT EXISTS {name} (key PRIMARY KEY, record TEXT NOT NULL, arrays BLOB);"
        for name in _TABLES
    )
    database.executescript(
        f"BEGIN; PRAGMA application_id = {_APPLICATION_ID};"
        f"PRAGMA user_version = {FORMAT_VERSION}; {''.join(tables)} COMMIT;"
    )


def _connect(folder: Path) -> sqlite3.Connection:
    # Even a reader may have to write, to roll back what a killed writer left half done.
    address = f"{(folder / DATABASE).as_uri()}?mode=rw"
    database = sqlite3.connect(address, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)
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
            f"formats up to {FORMAT_VERSION}; upgrade it"
        )
    if health != "ok":
        raise ValueError(health)
    if database.execute("SELECT 1 FROM sqlite_master WHERE type IN ('view', 'trigger')").fetchone():
        raise ValueError(f"{DATABASE} holds views or triggers")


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


def strict(value: Any) -> Any:
    """`value` in the types that strict JSON has. NaN and infinity become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: strict(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
