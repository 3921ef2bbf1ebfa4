"""Which modules a problem's code can reach, and which names it mentions."""

import sys
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from .fingerprint import Fingerprints, members_of, names_in
from .origins import is_tracked, is_users_module


@dataclass(frozen=True)
class Reach:
    """It follows the user's code, and stops at a library's.

    Attributes:
        names: The globals, attributes and short texts in that code, and its classes' members.
    """

    modules: set[str]
    names: set[str]


def reach_of(*roots: Any) -> Reach:
    met = Fingerprints()
    met(roots)
    met([vars(problem) for problem in met.problems])
    modules: dict[str, dict[str, Any]] = {}  # with the globals that are not followed yet
    names, followed = met.words, set()

    def enter(module: Any) -> None:
        if module not in modules and module in sys.modules and is_tracked(module):
            modules[module] = dict(vars(sys.modules[module])) if is_users_module(module) else {}
            enter(module.rpartition(".")[0])

    before = None
    while before != (before := (len(met.definitions), len(names), len(modules))):
        for key in met.definitions.keys() - followed:
            followed.add(key)
            definition = met.definitions[key]
            if isinstance(definition, ModuleType):
                enter(definition.__name__)
            elif isinstance(definition, FunctionType):
                enter(module := definition.__globals__.get("__name__", ""))
                if is_users_module(module):
                    names.update(names_in(definition.__code__))
            else:
                enter(definition.__module__)
                met(definition.__bases__)
                if is_users_module(definition.__module__):
                    met(members_of(definition))
        for name in list(names):  # for an import inside a function
            if name != "__main__":
                enter(name)
        for variables in list(modules.values()):
            for name in variables.keys() & names:
                met(variables.pop(name))
    return Reach(set(modules), names)
