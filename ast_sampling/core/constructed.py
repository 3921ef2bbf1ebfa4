"""Remembers the arguments that a simulator, a law or a reward was built with."""

import inspect
import weakref
from typing import Any, TypeVar

Instance = TypeVar("Instance")

# Kept outside the instances, which are pickled while their arguments need not be.
_arguments: dict[int, tuple[tuple[Any, ...], dict[str, Any]]] = {}


def remember(instance: Instance, positional: tuple[Any, ...], named: dict[str, Any]) -> Instance:
    """For a class's `__new__` to return."""
    if positional or named:
        if type(instance).__init__ is object.__init__:
            raise TypeError(f"{type(instance).__name__}() takes no arguments")
        _arguments[id(instance)] = positional, named
        weakref.finalize(instance, _arguments.pop, id(instance), None)
    return instance


def arguments_of(instance: Any) -> inspect.BoundArguments:
    """A copy of an instance has none."""
    positional, named = _arguments.get(id(instance), ((), {}))
    return inspect.signature(instance.__init__).bind_partial(*positional, **named)
