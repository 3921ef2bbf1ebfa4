"""Digests of any Python value, which are equal in any process that builds the same value."""

import copyreg
import ctypes
import functools
import hashlib
import math
import os
import random
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..core.disturbances.base import Disturbance
from ..core.problem import Problem
from ..core.simulator import ASTSimulator, defines
from .holders import mock_settings
from .origins import is_users_module

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# An object of these modules belongs to one process, and is the same there whatever it holds.
_CONNECTIONS = frozenset(
    "_socket asyncio concurrent http multiprocessing socket sqlite3 ssl subprocess".split()  # noqa: SIM905
)
_HANDLES = _CONNECTIONS | {"_io", "io", "mmap", "os", "selectors", "tempfile"}
_STATELESS = frozenset(
    "_abc _pytest _queue _thread hypothesis logging queue threading".split()  # noqa: SIM905
)
_SCALARS = (type(None), bool, int, float, complex)
_IN_EVERY_CLASS = ("__dict__", "__doc__", "__firstlineno__", "__module__", "__slotnames__")

Parts: TypeAlias = tuple[str, Iterable[Any]]


def digest(content: str | bytes | memoryview) -> str:
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:16]


class Print(NamedTuple):
    """`unseen` names the types within the value whose content cannot be read."""

    digest: str
    unseen: frozenset[str] = frozenset()

    @property
    def has_connection(self) -> bool:
        return any(name.partition(".")[0] in _CONNECTIONS for name in self.unseen)


class TooLarge(Exception):
    """A value has more parts than the limit."""


class Fingerprints:
    """Call it with each value. It remembers them, so none may change meanwhile.

    A module's class stands for itself by name, as does a library's function.

    Args:
        rename: Rewrites each text and path first, for paths that differ between machines.
        of_arguments: Whether the state of a random generator counts, and a simulator is what its
            own `get_parameters` says.

    Attributes:
        definitions: The functions, classes and modules that it has met.
        words: The texts that it has met and that could be names.
        generators, problems: Those that it has met.
    """

    def __init__(self, rename: Callable[[str], str] = str, of_arguments: bool = False) -> None:
        self._rename, self._of_arguments = rename, of_arguments
        self.definitions: dict[int, Any] = {}
        self.words: set[str] = set()
        self.generators: list[Any] = []
        self.problems: list[Problem] = []
        self._known: dict[int, tuple[Any, Print]] = {}
        self._open: dict[int, int] = {}
        self._parts_left = math.inf

    def __call__(self, value: Any, limit: float = math.inf) -> Print:
        self._parts_left = limit
        try:
            return self._print(value)
        except RecursionError:
            return Print("too deep", frozenset(["value that is nested too deeply"]))
        finally:
            self._open.clear()

    def _print(self, value: Any) -> Print:
        kind = type(value)
        if kind in _SCALARS:
            return Print(hex(value) if kind is int else repr(value))
        if kind is str:
            if value.isascii() and len(value) < 80:
                self.words.update(value.replace(":", ".").split("."))
            return Print(digest(self._rename(value)))
        if known := self._known.get(id(value)):
            return known[1]
        if id(value) in self._open:
            return Print(f"{len(self._open) - self._open[id(value)]} up")
        self._parts_left -= 1
        if self._parts_left < 0:
            raise TooLarge
        self._open[id(value)] = len(self._open)
        label, parts = self._parts(value)
        prints = [self._print(part) for part in parts]
        del self._open[id(value)]
        digests = [each.digest for each in prints]
        if isinstance(value, set | frozenset):
            digests.sort()
        unseen = {label[1:]} if label.startswith("?") else set()
        found = Print(
            digest(f"{label}{digests}"), frozenset(unseen.union(*(each.unseen for each in prints)))
        )
        self._known[id(value)] = value, found  # which keeps its id from being used again
        return found

    def _parts(self, value: Any) -> Parts:
        """A label, with `?` before it if something is hidden, and the values within."""
        kind = type(value)
        if kind in (list, tuple) and set(map(type, value)) == {float}:
            return kind.__name__, [np.array(value)]
        if kind in (list, tuple, set, frozenset):
            return kind.__name__, list(value)
        if issubclass(kind, set | frozenset):
            return "set", [kind, *value]
        if kind in (dict, MappingProxyType):
            return "dict", [part for item in list(value.items()) for part in item]
        if kind in (bytes, bytearray, memoryview):
            return digest(bytes(value)), ()
        if kind is np.ndarray:
            return _array_parts(value)
        if issubclass(kind, os.PathLike) and not is_users_module(kind.__module__):
            return "path", [str(value)]
        if issubclass(kind, Problem):
            self.problems.append(value)
            return "problem", ()  # the one that a module defines is none of its settings
        if issubclass(kind, FunctionType | type | ModuleType):
            self.definitions[id(value)] = value
            return _definition_parts(value)
        if self._of_arguments and _names_its_parameters(value):
            return "simulator", [kind, dict(value.get_parameters())]
        if issubclass(kind, GENERATORS):
            self.generators.append(value)
            # SciPy's laws hold NumPy's global one, which starts anywhere.
            if not self._of_arguments or value is np.random.mtrand._rand:
                return "generator", ()
        try:
            return _object_parts(value)
        except RecursionError:
            raise
        except Exception:  # an object may do anything when it is asked
            return f"?{_name(kind)}", [kind, attributes_of(value)]


def _names_its_parameters(value: Any) -> bool:
    return issubclass(type(value), ASTSimulator) and defines(value, "get_parameters")


def _array_parts(array: np.ndarray[Any, Any]) -> Parts:
    label = f"array {array.dtype} {array.shape}"
    if array.dtype.names:  # whose padding holds anything
        return label, [array[name] for name in array.dtype.names]
    if array.dtype.hasobject or array.dtype.char in "gG":
        return label, [array.astype(str) if array.dtype.char in "gG" else array.tolist()]
    return f"{label} {digest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)}", ()


def _definition_parts(value: Any) -> Parts:
    if isinstance(value, ModuleType):
        name = vars(value).get("__name__", "")
        if sys.modules.get(name) is value:
            return f"module {home_of(name)}", ()
        return "module", [{key: each for key, each in vars(value).items() if key[:2] != "__"}]
    if isinstance(value, type):
        is_a_librarys = value.__module__ in sys.modules and not is_users_module(value.__module__)
        if is_a_librarys or is_importable(value):
            return f"class {_name(value)}", ()
        return f"class {value.__qualname__}", [value.__bases__, members_of(value)]
    module = value.__globals__.get("__name__", "")
    is_in_module = attributes_of(sys.modules.get(module)) is value.__globals__
    if is_in_module and not is_users_module(module) and is_importable(value):
        wrapped = vars(value).get("__wrapped__")
        return f"function {_name(value)}", [value.__defaults__, value.__kwdefaults__, wrapped]
    settings = {name: each for name, each in vars(value).items() if name != "pytestmark"}
    if not is_in_module:  # as after `runpy`, so nothing else reads its globals
        used = sorted(value.__globals__.keys() & set(names_in(value.__code__)))
        settings |= {name: value.__globals__[name] for name in used}
    parts = value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, settings
    return f"function {home_of(module)}", parts


def _object_parts(value: Any) -> Parts:
    kind = type(value)
    package = str(kind.__module__).partition(".")[0]
    if kind is CodeType:
        return f"code {value.co_code.hex()} {value.co_names}", value.co_consts
    if (settings := mock_settings(value)) is not None:
        return "mock", [settings]
    if kind is CellType:
        with suppress(ValueError):
            return "cell", [value.cell_contents]
        return "empty cell", ()
    if kind is MethodType:
        return "method", [value.__func__, value.__self__]
    if kind is property:
        return "property", [value.fget, value.fset]
    if kind in (staticmethod, classmethod):
        return kind.__name__, [value.__func__]
    if issubclass(kind, functools.cached_property):
        return "cached property", [value.func]
    if issubclass(kind, weakref.ref):
        return "reference", [value()]
    if issubclass(kind, Disturbance):  # without what it has worked out since it was built
        return "law", [kind, value.parameters()]
    if issubclass(kind, ctypes.CDLL):
        return "library", [value._name]
    if isinstance(wrapped := attributes_of(value).get("__wrapped__"), FunctionType):
        return _name(kind), [wrapped]  # such as a function that Numba has compiled
    if package in _STATELESS and not is_users_module(kind.__module__):
        return _name(kind), ()
    if package in _HANDLES and not is_users_module(kind.__module__):
        return f"?{_name(kind)}", ()
    if hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray):
        return _name(kind), [np.array(value.tolist())]  # a tensor's pickle holds addresses
    return _reduced(value)


def _reduced(value: Any) -> Parts:
    """What a copy of it would be made from."""
    with warnings.catch_warnings(action="ignore"):
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return f"name {getattr(value, '__module__', '')}.{reduced}", [attributes_of(value)]
    build, arguments, state, items, entries = (*reduced, None, None, None)[:5]
    if type(state) is dict and all(type(name) is str for name in state):
        state = dict(sorted(state.items()))
    return "object", [type(value), build, arguments, state, list(items or ()), list(entries or ())]


def attributes_of(value: Any) -> dict[str, Any]:
    """Its `__dict__`, if it has one. No code of its own runs."""
    try:
        own = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return own if type(own) is dict else {}


def members_of(kind: type[Any]) -> dict[str, Any]:
    """What a class's body defined, or was assigned to it since."""
    return {
        name: member
        for name, member in vars(kind).items()
        if name not in _IN_EVERY_CLASS
        and not type(member).__name__.endswith("_descriptor")
        and (name[:2] != "__" or isinstance(member, FunctionType | classmethod | staticmethod))
    }


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that it uses."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def is_importable(definition: Any) -> bool:
    """Whether a class or function is what its own name leads to."""
    found: Any = sys.modules.get(str(definition.__module__))
    for name in definition.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return getattr(found, "__func__", found) is definition if found is not None else False


def home_of(module: str) -> str:
    """A module's name. A script, or a file that is loaded by its path, is named as if imported."""
    if module == "__main__" or module.startswith("ast_problem_"):
        file = attributes_of(sys.modules.get(module)).get("__file__")
        return Path(os.fspath(file)).stem if file else module
    return module


def _name(definition: Any) -> str:
    return f"{home_of(str(definition.__module__))}.{definition.__qualname__}"
