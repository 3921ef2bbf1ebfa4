"""Carries objects to a fresh interpreter, with what it needs to import their classes."""

import importlib.util
import io
import marshal
import os
import pickle
import sys
from collections import ChainMap
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any, ClassVar, NamedTuple

import cloudpickle

from ..core.errors import InputError, headline


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    # cloudpickle drops the file name of code that it sends, which the user's traceback needs.
    dispatch_table: ClassVar[Any] = ChainMap(
        {CodeType: lambda code: (marshal.loads, (marshal.dumps(code),))},
        cloudpickle.Pickler.dispatch_table,
    )


class _Moving(_Pickler):
    """Sets aside the paths into `files`, which will lie elsewhere on another machine."""

    files: Sequence[Path] = ()

    def persistent_id(self, value: Any) -> tuple[bytes, bool] | None:
        is_path = isinstance(value, Path) or (type(value) is str and value.startswith("/"))
        if is_path and any(map(Path(value).is_relative_to, self.files)):
            return os.fsencode(value), isinstance(value, Path)
        return None


def pack(value: Any, moving: Sequence[Path] = ()) -> bytes:
    """Classes from a script or a notebook go by value, and those from modules by name."""
    payload = io.BytesIO()
    pickler = _Moving(payload) if moving else _Pickler(payload)
    pickler.files = moving
    try:
        pickler.dump(value)
    except Exception as error:
        raise InputError(
            f"the problem cannot be sent to a worker process ({headline(error)}). Give Problem "
            "a function that builds the simulator instead of an instance, or use workers=0"
        ) from None
    specs = (
        getattr(module, "__dict__", {}).get("__spec__") for module in sys.modules.copy().values()
    )
    files = {
        spec.name: spec.origin
        for spec in specs
        if isinstance(spec, ModuleSpec) and isinstance(spec.loader, _SourceLoader)
    }
    return pickle.dumps(Packed(sys.path, files, payload.getvalue()))


class Packed(NamedTuple):
    """What `pack` pickles.

    Attributes:
        files: The files of the modules that no search of `import_path` finds.
        root: The folder that stands for the driver's `/` in the paths that have moved.
    """

    import_path: list[str]
    files: dict[str, Any]
    payload: bytes
    root: str = ""


def unpack(packed: bytes) -> Any:
    sys.path[:], files, payload, root = pickle.loads(packed)
    sys.meta_path.insert(0, _KnownFiles(files))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, moved: tuple[bytes, bool]) -> str | Path:
            path = root + os.fsdecode(moved[0])
            return Path(path) if moved[1] else path

    return Unpickler(io.BytesIO(payload)).load()


class _KnownFiles:
    """Finds modules that the driver loaded straight from a file, as it does a problem's."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        file = self._files.get(name)
        return source_spec(name, file) if file else None


class _SourceLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode misses an edit that keeps the file's size and falls in the same second.
        return self.source_to_code(self.get_data(self.path), self.path)


def source_spec(name: str, file: str) -> ModuleSpec:
    """How to import `file` under `name`."""
    spec = importlib.util.spec_from_file_location(name, file, loader=_SourceLoader(name, file))
    assert spec is not None
    return spec
