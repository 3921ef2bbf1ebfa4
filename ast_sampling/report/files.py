"""Where a report or an export goes, and how it gets there whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..campaigns.result import JUNIT, MANIFEST, TABLE
from ..core.errors import InputError, StorageError
from ..results.folders import LOCK, full_path
from ..results.store import DATABASE, LOGS

Location = str | os.PathLike[str]
# By the file that tells a run's folder, or a campaign's.
_OWN_FILES = {
    DATABASE: (DATABASE, LOCK, LOGS, "variant.json", "varied_problem.py"),
    MANIFEST: (MANIFEST, LOCK, TABLE, JUNIT),
}


@dataclass(frozen=True)
class Written:
    """A file or a folder that was written, and the `files` in it. It can be used as a path."""

    path: Path
    files: list[Path]
    exit_status = 0

    def to_dict(self) -> dict[str, Any]:
        return {"path": str(self.path), "files": [str(file) for file in self.files]}

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path) if self.files else "There is nothing to export: no file was written."


def output_file(out: Location | None, folder: Path, name: str) -> Path:
    """`out`, or else the file `name` in the folder that `out` names, or in `folder`."""
    path = folder if out is None else full_path("out", out)
    is_folder = path.is_dir() or os.fspath(out or "").endswith("/")
    return path / name if is_folder else path


def output_folder(out: Location | None, folder: Path, name: str) -> Path:
    path = folder / name if out is None else full_path("out", out)
    if path.exists() and not path.is_dir():
        raise InputError(f"out: {path} is a file, not a folder")
    return path


@contextlib.contextmanager
def whole_file(file: Path) -> Iterator[Path]:
    """Yields a path beside `file` to write, which takes its place if nothing goes wrong."""
    target = Path(os.path.realpath(file))
    if target.exists() and not target.is_file():
        raise InputError(f"out: {file} is not an ordinary file")
    if _belongs_to_a_run(target):
        raise InputError(f"out: {file} is one of a run's own files. Choose another name")
    draft = target.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"cannot write {file}: {error.strerror or error}") from None


def _belongs_to_a_run(file: Path) -> bool:
    # By prefix, for SQLite's journal too, and in any case, as some file systems ignore it.
    return any(
        path.name.lower().startswith(names) and (path.parent / sign).exists()
        for path in (file, *file.parents)
        for sign, names in _OWN_FILES.items()
    )
