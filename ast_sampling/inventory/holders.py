"""Objects of the standard library that hold a setting where neither `vars` nor pickle shows it."""

import enum
import functools
import gc
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NamedTuple

ABSENT: Any = object()
CONTENT = "(content)"
"""Stands in a setting's place for what a holder holds."""

Cache: Any = type(functools.cache(id))
_KEPT_ALIVE: list[Any] = []  # a class knows its subclasses only by weak references


class Holder(NamedTuple):
    """`read` gives `ABSENT` if there is nothing in it."""

    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]


def holder_of(value: Any) -> Holder | None:
    kind = type(value)
    if kind is FunctionType:
        return _DISPATCHER if "dispatch" in vars(value) and "registry" in vars(value) else None
    return next((holder for base, holder in _HOLDERS if issubclass(kind, base)), None)


def _cached(loader: Any) -> Any:
    """What it returns when it is called with no arguments, as a loader of settings is."""
    tables = (each for each in gc.get_referents(loader) if type(each) is dict)
    can_be_primed = type(loader.__wrapped__) is FunctionType and not loader.__wrapped__.__closure__
    return loader() if can_be_primed and any(() in table for table in tables) else ABSENT


def _prime(loader: Any, value: Any) -> None:
    """A cache takes a value only from its function, so that function briefly returns this one."""
    function = loader.__wrapped__
    before = function.__code__, function.__defaults__
    function.__code__, function.__defaults__ = (lambda given: given).__code__, (value,)
    try:
        loader.cache_clear()
        loader()
    finally:
        function.__code__, function.__defaults__ = before


def _register(dispatcher: Any, registry: dict[type, Any]) -> None:
    for kind, function in registry.items():
        dispatcher.register(kind, function)


def _public(value: Any) -> dict[str, Any]:
    return {name: each for name, each in vars(value).items() if not name.startswith("_")}


def _update(value: Any, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)


def _subclasses(kind: type) -> Any:
    """Those of the script, which a worker does not run."""
    subclasses: list[type] = type.__subclasses__(kind)
    return [each for each in subclasses if each.__module__ == "__main__"] or ABSENT


CACHES = Holder(_cached, _prime)
_DISPATCHER = Holder(
    lambda it: {kind: each for kind, each in it.registry.items() if kind is not object}, _register
)
_HOLDERS: list[tuple[type, Holder]] = [
    (Cache, CACHES),
    (ContextVar, Holder(lambda it: it.get(ABSENT), ContextVar.set)),
    (threading.local, Holder(lambda it: dict(vars(it)) or ABSENT, _update)),
    (
        threading.Event,
        Holder(threading.Event.is_set, lambda it, on: it.set() if on else it.clear()),
    ),
    (enum.Enum, Holder(lambda it: _public(it) or ABSENT, _update)),
    (type, Holder(_subclasses, lambda _, subclasses: _KEPT_ALIVE.append(subclasses))),
]


def mock_settings(value: Any) -> dict[str, Any] | None:
    """How a mock is set up, without the calls that it has had. None for anything else."""
    mock = sys.modules.get("unittest.mock")
    if mock is None or not issubclass(type(value), mock.NonCallableMock):
        return None
    own, children = vars(value), vars(value)["_mock_children"]
    settings = {name: each for name, each in children.items() if mock_settings(each) is not None}
    settings |= {name: each for name, each in _public(value).items() if name != "method_calls"}
    returned = getattr(own["_mock_delegate"], "return_value", own.get("_mock_return_value"))
    if callable(value) and returned is not mock.DEFAULT:
        settings["return_value"] = returned
    if callable(value) and (effect := value.side_effect or own["_mock_wraps"]) is not None:
        settings["side_effect"] = effect
    return settings
