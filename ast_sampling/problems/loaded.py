"""The modules that a run's workers really imported, and the files that they really read."""

import contextlib
import importlib.util
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from ..core.arrays import Tree
from ..core.problem import Problem
from ..inventory.files import Load, file_digest, file_log, installed_digest
from ..inventory.fingerprint import digest
from ..inventory.origins import is_ours, is_users, is_users_module, our_folders, tracked_modules
from ..inventory.reach import reach_of
from .sources import source_digest

_SYSTEM = (
    "/dev/",
    "/etc/",
    "/lib",
    "/proc/",
    "/run/",
    "/sys/",
    "/usr/lib",
    "/usr/share/",
    sys.base_prefix + "/lib",
)
_MOST_FILES = 10_000


class Loaded:
    """Collects them as `record`, which the run stores.

    modules  Each one's file and digest, by name.
    files    The digest of each other file, unless it was written while the run went on.
    """

    def __init__(self, record: Tree) -> None:
        self.record: Tree = {"modules": {}, "files": {}} | record
        self._started = time.time()

    def add(self, loads: Iterable[Load]) -> bool:
        """Returns whether any is new."""
        modules, files = self.record["modules"], self.record["files"]
        before = len(modules), len(files)
        for module, file in loads:
            if module is not None:
                if is_ours(module):  # a later release must resume the run
                    modules[module] = ["", ""]
                elif module not in modules and Path(file).is_file():
                    modules[module] = [file, _digest(Path(file))]
            elif len(files) > _MOST_FILES:
                files["(too many to list)"] = ""
            elif (file := _source_of(file)) not in files and self._is_input(file):
                files[file] = _digest(Path(file))
        return before != (len(modules), len(files))

    def _is_input(self, file: str) -> bool:
        path = Path(file)
        with contextlib.suppress(OSError):
            # One that was looked for in vain may be there the next time.
            is_old = not path.exists() or path.stat().st_mtime < self._started
            is_a_tools = file.startswith(_SYSTEM + our_folders()) or "__pycache__" in path.parts
            return is_old and is_users(path) and not is_a_tools
        return False


def _source_of(file: str) -> str:
    with contextlib.suppress(ValueError):
        return importlib.util.source_from_cache(file) if file.endswith(".pyc") else file
    return file


def _digest(file: Path) -> str:
    if file.is_dir():
        return digest(repr(sorted({each.name for each in file.iterdir()} - {"__pycache__"})))
    if not is_users(file):
        return installed_digest(file)
    return source_digest(file) if file.suffix == ".py" else file_digest(file)


def imported_already(problem: Problem, in_process: bool) -> Iterator[Load]:
    """The modules that the problem may use, and that no worker need import."""
    reach = reach_of(problem)
    is_dynamic = not reach.names.isdisjoint(("import_module", "__import__", "modules"))
    for name, module in tracked_modules().items():
        may_be_used = in_process and (is_dynamic or not is_users_module(name))
        is_passing = name.startswith("ast_problem_") or file_log().is_scratch(str(module.__file__))
        if (name in reach.modules or may_be_used) and not is_passing:
            yield Load(name, str(module.__file__))
        if name in reach.modules:
            yield from (Load(None, file) for file in sorted(file_log().at_import.get(name, ())))


def changed_modules(record: Tree, import_path: Sequence[str], move: tuple[str, str]) -> list[str]:
    """By name. `move` is the folder that the problem was in, and the one that it is in now."""
    return [
        name
        for name, (file, before) in record.get("modules", {}).items()
        if file and _digest(_find(name, import_path) or _moved(file, *move)) != before
    ]


def changed_files(record: Tree, move: tuple[str, str]) -> list[str]:
    files = record.get("files", {}).items()
    return [file for file, before in files if _digest(_moved(file, *move)) != before]


def _find(name: str, import_path: Sequence[str]) -> Path | None:
    """The file that importing it would run. Nothing is imported."""
    path: Sequence[str] | None = import_path
    for part in name.split("."):
        if path is None or (spec := PathFinder.find_spec(part, path)) is None:
            return None
        path = spec.submodule_search_locations
    return Path(spec.origin) if spec and spec.origin else None


def _moved(file: str, old: str, new: str) -> Path:
    moved = Path(os.path.normpath(Path(new, os.path.relpath(file, old)))) if old and new else None
    return moved if moved is not None and moved.exists() else Path(file)
