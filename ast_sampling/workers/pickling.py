"""Pickles for a worker. What a script or a notebook defines goes by value, and the rest by name."""

import functools
import importlib
import io
import marshal
import os
import pickle
import sys
from collections import ChainMap
from collections.abc import Sequence
from pathlib import Path
from types import CellType, CodeType, FunctionType
from typing import Any, ClassVar

import cloudpickle

from ..inventory.fingerprint import attributes_of, is_importable
from ..inventory.holders import ABSENT, CACHES, Cache, mock_settings

_FUNCTION_FIELDS = ("__defaults__", "__kwdefaults__", "__module__", "__qualname__", "__dict__")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    # cloudpickle drops the file name of code that it sends, which the user's traceback needs.
    dispatch_table: ClassVar[Any] = ChainMap(
        {CodeType: lambda code: (marshal.loads, (marshal.dumps(code),))},
        cloudpickle.Pickler.dispatch_table,
    )
    moving: Sequence[Path] = ()
    replaced: Any = None

    def reducer_override(self, value: Any) -> Any:
        """cloudpickle gives a module's lambda a copy of its globals, which others do not see."""
        if type(value) is FunctionType and mock_settings(vars(value).get("mock")) is not None:
            return _calling, (vars(value)["mock"],)  # as `autospec` makes
        if type(value) is FunctionType and (value is self.replaced or not is_importable(value)):
            module = value.__globals__.get("__name__", "__main__")
            if module != "__main__" and attributes_of(sys.modules.get(module)) is value.__globals__:
                fields = {name: getattr(value, name) for name in _FUNCTION_FIELDS}
                arguments = value.__code__, module, value.__name__
                return _function, arguments, (fields, value.__closure__), None, None, _fill
            return self._dynamic_function_reduce(value)
        if (settings := mock_settings(value)) is not None:
            return _mock, (), settings, None, None, _configure
        if type(value) is Cache and (value.__module__ == "__main__" or not is_importable(value)):
            content = [each for each in [CACHES.read(value)] if each is not ABSENT]
            return _cache, (value.__wrapped__, value.cache_parameters(), *content)
        return super().reducer_override(value)


class _Moving(_Pickler):
    """Sets aside the paths into `moving`, which will lie elsewhere on another machine."""

    def persistent_id(self, value: Any) -> tuple[bytes, bool] | None:
        is_path = isinstance(value, Path) or (type(value) is str and value.startswith("/"))
        if is_path and any(map(Path(value).is_relative_to, self.moving)):
            return os.fsencode(value), isinstance(value, Path)
        return None


def _mock() -> Any:
    from unittest.mock import MagicMock  # slow to import

    return MagicMock()


def _calling(mock: Any) -> Any:
    return lambda *arguments, **named: mock(*arguments, **named)


def _configure(mock: Any, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        setattr(mock, name, value)


def _cache(function: FunctionType, parameters: dict[str, Any], content: Any = ABSENT) -> Any:
    cache = functools.lru_cache(**parameters)(function)
    if content is not ABSENT:
        CACHES.write(cache, content)
    return cache


def _function(code: CodeType, module: str, name: str) -> FunctionType:
    cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(importlib.import_module(module)), name, None, cells)


def _fill(function: FunctionType, state: tuple[dict[str, Any], Any]) -> None:
    fields, cells = state
    for name, value in fields.items():
        setattr(function, name, value)
    copy_cells(cells, function)


def copy_cells(cells: Sequence[CellType] | None, function: FunctionType) -> None:
    for cell, own in zip(cells or (), function.__closure__ or (), strict=True):
        if cell != CellType():
            own.cell_contents = cell.cell_contents


def dumps(value: Any, moving: Sequence[Path] = (), by_value: bool = False) -> bytes:
    """`by_value` is for a function whose name leads to another in a fresh import."""
    stream = io.BytesIO()
    pickler = _Moving(stream) if moving else _Pickler(stream)
    pickler.moving, pickler.replaced = moving, value if by_value else None
    pickler.dump(value)
    return stream.getvalue()


def loads(pickled: bytes, root: str = "") -> Any:
    """`root` stands for the driver's `/` in the paths that have moved."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, moved: tuple[bytes, bool]) -> str | Path:
            path = root + os.fsdecode(moved[0])
            return Path(path) if moved[1] else path

    return Unpickler(io.BytesIO(pickled)).load()
