"""Carries a problem, with the user's source and data files, to a machine that has none of them."""

import os
import pickle
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil

from ..core.errors import InputError
from ..inventory.origins import is_users, module_file
from ..inventory.reach import reach_of
from .importing import Source
from .shipping import Packed, pack

MAX_BYTES = 2**30
_OF_A_MACHINE = re.compile(r"HOME|USER|PWD|TMPDIR|(LD_LIBRARY_|PYTHON)?PATH|(RAY|CUDA)_.*")


@dataclass(frozen=True)
class FileBundle:
    """`contents` holds each file's bytes and permissions, by its path on the driver."""

    packed: bytes
    contents: dict[str, tuple[bytes, int]]
    working_folder: str
    environment: dict[str, str]

    @classmethod
    def of(cls, value: Any, declared: Sequence[Path]) -> Self:
        """`value`, the `declared` files and folders, and the user's modules that are imported."""
        declared = list({*declared, *(path.resolve() for path in declared)})
        files = {file for path in (*declared, *_users_sources()) for file in _files_in(path)}
        if (size := sum(file.stat().st_size for file in files)) > MAX_BYTES:
            raise InputError(
                f"the problem's files are {size:,} bytes, and at most {MAX_BYTES:,} can be sent "
                "to a cluster. Put the large ones on the nodes, and leave them out of files="
            )
        contents = {str(file): (file.read_bytes(), file.stat().st_mode) for file in files}
        return cls(
            pack(value, moving=declared),
            contents,
            str(Path.cwd()),
            _environment(reach_of(value).names),
        )

    def open_in(self, root: str) -> bytes:
        """Lay the files out under `root`, move there, and return what `unpack` reads."""
        for name, (content, permissions) in self.contents.items():
            file = Path(root + name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            file.chmod(permissions)
        Path(root + self.working_folder).mkdir(parents=True, exist_ok=True)
        os.chdir(root + self.working_folder)
        packed: Packed = pickle.loads(self.packed)
        folders = [os.path.join(self.working_folder, entry) for entry in packed.import_path]  # noqa: PTH118
        import_path = [root + folder for folder in folders if is_users(Path(folder))] + sys.path
        sources = {name: Source(root + file, text) for name, (file, text) in packed.sources.items()}
        os.environ.update(self.environment)
        return pickle.dumps(packed._replace(import_path=import_path, sources=sources, root=root))


def _environment(names: Collection[str]) -> dict[str, str]:
    """The variables that this program has set or mentions, but for those of a machine."""
    at_start = psutil.Process().environ()
    return {
        name: value
        for name, value in os.environ.items()
        if (name in names or at_start.get(name) != value) and not _OF_A_MACHINE.fullmatch(name)
    }


def _users_sources() -> Iterator[Path]:
    """Each imported file of the user's, and its neighbours, which a function may import later."""
    files = {file.absolute() for name in list(sys.modules) if (file := module_file(name))}
    for folder in {file.parent for file in files if is_users(file)}:
        yield from (file for file in folder.glob("*.py") if os.access(file, os.R_OK))


def _files_in(path: Path) -> list[Path]:
    return [each for each in (path.rglob("*") if path.is_dir() else [path]) if each.is_file()]
