"""A module's settings: its globals and its classes' attributes, which a script may have changed."""

import enum
import sys
from collections.abc import Collection, Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

from .fingerprint import Fingerprints, Print, TooLarge, members_of
from .holders import ABSENT, CONTENT, holder_of
from .origins import is_tracked, is_users_module

Place: TypeAlias = tuple[str, ...]
"""The names that lead from a module to a setting, such as `("IDMVehicle", "ACC_MAX")`."""

_MOST_PARTS = 50_000  # in a library's value. More is a table of its own, and slow to read.


class Setting(NamedTuple):
    value: Any
    print: Print


def read_settings(
    module: ModuleType, fingerprints: Fingerprints, only: Collection[str] | None = None
) -> dict[Place, Setting]:
    """All of a user's module. Of a library, not what it defined or imported and has left alone."""
    is_users = is_users_module(module.__name__)
    settings = {}
    for place, value in places_in(module, only):
        if is_users:
            settings[place] = Setting(value, fingerprints(value))
        elif not _is_as_imported(module, place, value):
            try:
                settings[place] = Setting(value, fingerprints(value, _MOST_PARTS))
            except TooLarge:
                continue
    return settings


def places_in(
    module: ModuleType, only: Collection[str] | None = None
) -> Iterator[tuple[Place, Any]]:
    """Each setting, or those under `only` these globals."""
    home = module.__name__
    is_tests = "@pytest_ar" in vars(module)
    for name, value in list(vars(module).items()):
        is_submodule = type(value) is ModuleType and value.__name__ == f"{home}.{name}"
        is_test = is_tests and name.startswith("test") and callable(value)
        is_wanted = only is None or name in only
        if is_wanted and not (name.startswith(("__", "@")) or is_submodule or is_test):
            yield from _within(home, (name,), value)


def _within(home: str, place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
    if not (issubclass(type(value), type) and _is_defined_at(home, place, value)):
        yield place, value
    else:
        members = value.__members__ if issubclass(value, enum.Enum) else members_of(value)
        for name, member in members.items():
            yield from _within(home, (*place, name), member)
    holder = is_users_module(home) and holder_of(value)
    if holder and (content := holder.read(value)) is not ABSENT:
        yield (*place, CONTENT), content


def _is_defined_at(home: str, place: Place, definition: Any) -> bool:
    return bool(definition.__module__ == home and definition.__qualname__ == ".".join(place))


def _is_as_imported(module: ModuleType, place: Place, value: Any) -> bool:
    kind = type(value)
    if kind in (staticmethod, classmethod, property):
        value = value.fget if kind is property else value.__func__
        kind = type(value)
    if kind is FunctionType:
        # Not by `__module__` and `__name__`, which a wrapper copies from what it replaces.
        owner, name = value.__globals__.get("__name__", ""), value.__code__.co_qualname
        if owner == module.__name__:
            return bool(name == ".".join(place) and not value.__defaults__)
        return not is_tracked(owner) and name == place[-1]
    if issubclass(kind, type):
        return not is_tracked(value.__module__) and value.__name__ == place[-1]
    if kind is ModuleType:
        return value.__name__ == "__main__" or not is_tracked(value.__name__)
    is_a_standard_stream = any(value is each for each in (sys.stdin, sys.stdout, sys.stderr))
    return is_a_standard_stream or kind.__module__ in ("typing", "__future__", "logging")
