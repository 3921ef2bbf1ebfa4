"""Carries objects to a fresh interpreter, with what it needs to import their classes."""

import importlib.util
import io
import marshal
import pickle
import sys
from collections import ChainMap
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType
from typing import Any, ClassVar

import cloudpickle

from ..core.errors import InputError, headline


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    # cloudpickle drops the file name of code that it sends, which the user's traceback needs.
    dispatch_table: ClassVar[Any] = ChainMap(
        {CodeType: lambda code: (marshal.loads, (marshal.dumps(code),))},
        cloudpickle.Pickler.dispatch_table,
    )


def pack(value: Any) -> bytes:
    """Classes from a script or a notebook go by value, and those from modules by name."""
    try:
        _Pickler(payload := io.BytesIO()).dump(value)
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
    return pickle.dumps((sys.path, files, payload.getvalue()))


def unpack(packed: bytes) -> Any:
    sys.path[:], files, payload = pickle.loads(packed)
    sys.meta_path.insert(0, _KnownFiles(files))
    return pickle.loads(payload)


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
