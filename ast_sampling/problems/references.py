"""Finds the object that `file.py:name` or `module:name` refers to."""

import contextlib
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ..core.choices import suggest
from ..core.errors import InputError, SimulatorError, headline, user_traceback
from ..inventory.files import file_digest
from ..inventory.origins import is_users, module_file
from ..workers.importing import importer, source_spec

# The user's modules that loading a problem has imported, with each one's file and its content then.
_imported: dict[str, tuple[Path, str]] = {}


@contextlib.contextmanager
def user_code(doing: str) -> Iterator[None]:
    """Reports what the user's code raises, with the user's own traceback."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{doing}: {error}") from None
    except (Exception, SystemExit) as error:
        message = f"{doing} failed: {headline(error)}\n{user_traceback(error)}"
        raise SimulatorError(message.rstrip()) from None


def resolve(reference: str, folder: Path) -> tuple[Any, ModuleType, str]:
    """The object, its module, and a reference to it that works from any folder."""
    place, _, name = reference.rpartition(":")
    if place.endswith(".py"):
        file = existing_file(folder / Path(place).expanduser())
        module, place = _import_file(file), str(file)
    elif (file := folder / f"{place}.py").is_file() and place not in sys.modules:
        module, place = _import_file(file.resolve()), str(file.resolve())
    else:
        module = _import_module(place, folder)
    if not hasattr(module, name):
        names = [each for each in vars(module) if not each.startswith("_")]
        raise InputError(f"{place} has no {name!r}. {suggest(name, names)}")
    return getattr(module, name), module, f"{place}:{name}"


def existing_file(file: Path) -> Path:
    try:
        if file.is_file():
            return file.resolve()
        siblings = [each.name for each in file.parent.glob(f"*{file.suffix}")]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {error}") from None
    raise InputError(
        f"there is no file {file}. {suggest(file.name, siblings) if siblings else ''}".strip()
    )


def _import_module(name: str, folder: Path) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{name!r} is neither a .py file nor the name of a module")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    with noting_imports(), user_code(f"importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    raise InputError(f"there is no module {name!r}")


def _import_file(file: Path) -> ModuleType:
    """Import `file` as if it were a script: it can import its neighbours."""
    folder = str(file.parent)
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    importlib.invalidate_caches()
    forget_edited_modules()
    _forget_namesakes(file.parent)
    name = file.stem
    owner = getattr(sys.modules.get(name), "__file__", None)
    is_taken = name in sys.stdlib_module_names or (name in sys.modules and owner != str(file))
    if is_taken or not name.isidentifier():
        name = f"ast_problem_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = source_spec(name, str(file))
    try:
        with noting_imports(), user_code(f"importing {file}"):
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)  # type: ignore[union-attr]
    except BaseException:
        del sys.modules[name]
        raise
    return module


@contextlib.contextmanager
def noting_imports() -> Iterator[None]:
    """The user's modules that the block imports are ours to import again, once they are edited."""
    before = set(sys.modules)
    try:
        yield
    finally:
        for new in sys.modules.keys() - before:
            if (source := module_file(new)) and is_users(source):
                _imported[new] = source, file_digest(source)


def forget_edited_modules() -> None:
    if any(file_digest(file) != content for file, content in _imported.values()):
        _forget_all()


def _forget_namesakes(folder: Path) -> None:
    """Have all imported afresh if `folder` has another module of the same name."""

    def is_hidden(name: str, file: Path) -> bool:
        top = name.partition(".")[0]
        has_namesake = (folder / f"{top}.py").is_file() or (folder / top).is_dir()
        return has_namesake and not file.is_relative_to(folder)

    importer.forget(is_hidden)
    if any(is_hidden(name, file) for name, (file, _) in _imported.items()):
        _forget_all()


def _forget_all() -> None:
    for name in _imported:
        sys.modules.pop(name, None)
    importer.forget(lambda name, _: name in _imported)
    _imported.clear()
