"""Finds problems, simulators, laws, rewards and solvers by name, and the extras that they need."""

import importlib.util
import shlex
import sys
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from .allocator import collector_paused
from .choices import one_of
from .errors import InputError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Kind: TypeAlias = Literal["problem", "simulator", "law", "reward", "solver", "format"]


def plugin_names(kind: Kind) -> list[str]:
    return sorted(_entry_points(kind))


def load_plugin(kind: Kind, name: str) -> Any:
    with collector_paused():
        return _entry_points(kind)[one_of(kind, name, _entry_points(kind))].load()


def plugin_name_of(kind: Kind, plugin: type) -> str:
    """The inverse of `load_plugin`, for a class. It imports only those of the same name."""
    for name, entry in _entry_points(kind).items():
        if entry.attr == plugin.__name__ and entry.load() is plugin:
            return name
    raise InputError(f"{plugin.__name__} is no installed {kind}")


@cache
def _entry_points(kind: Kind) -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points  # slow, and most workers never need it

    return {entry.name: entry for entry in entry_points(group=f"ast_sampling.{kind}s")}


def require_extra(extra: str, user: str, *modules: str) -> None:
    """Refuse unless all `modules` are installed, and say how to install the `extra`.

        require_extra("fmi", "my simulator", "fmpy")

    `user` names what needs them.
    """
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        # This Python's pip has the package already, however it came, and so adds only the extra.
        raise InputError(
            f"{user} needs {missing[0]}, which is not installed. "
            f'Run: {shlex.quote(sys.executable)} -m pip install "ast-sampling[{extra}]"'
        )
