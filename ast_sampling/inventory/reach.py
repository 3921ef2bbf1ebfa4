"""Which modules a problem's code can reach, and which names it mentions."""

import dis
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .fingerprint import Fingerprints, members_of, names_in
from .origins import is_tracked, is_users_module


@dataclass(frozen=True)
class Reach:
    """It follows the user's code, and stops at a library's.

    Attributes:
        names: The globals, attributes and short texts in that code, and its classes.
        script_names: The script's globals among them. It has many others, such as its results.
    """

    modules: set[str]
    names: set[str]
    script_names: set[str]

    def globals_of(self, module: str) -> set[str]:
        """Those that it may use."""
        return self.script_names if module == "__main__" else self.names


def reach_of(*roots: Any) -> Reach:
    met = Fingerprints()
    met(roots)
    met([vars(problem) for problem in met.problems])
    modules: dict[str, dict[str, Any]] = {}  # with the globals that are not followed yet
    names, script_names, followed = met.words, set[str](), set[int]()

    def enter(module: Any) -> None:
        if module not in modules and module in sys.modules and is_tracked(module):
            modules[module] = dict(vars(sys.modules[module])) if is_users_module(module) else {}
            enter(module.rpartition(".")[0])

    before = None
    while before != (before := (len(met.definitions), len(names), len(modules), len(followed))):
        for key in met.definitions.keys() - followed:
            followed.add(key)
            definition = met.definitions[key]
            if isinstance(definition, ModuleType):
                enter(definition.__name__)
                continue
            own = script_names if definition.__module__ == "__main__" else names
            own.add(definition.__qualname__.partition(".")[0])
            if isinstance(definition, FunctionType):
                enter(module := definition.__globals__.get("__name__", ""))
                if is_users_module(module):
                    names.update(names_in(definition.__code__))
                if module == "__main__":
                    script_names.update(_globals_in(definition.__code__))
            else:
                enter(definition.__module__)
                met(definition.__bases__)
                if is_users_module(definition.__module__):
                    met(members_of(definition))
        for name in list(names):  # for an import inside a function
            if name != "__main__":
                enter(name)
        for module, variables in list(modules.items()):
            for name in variables.keys() & (script_names if module == "__main__" else names):
                met(variables.pop(name))
    return Reach(set(modules), names, script_names)


def _globals_in(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if "GLOBAL" in step.opname)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_in(constant)
