"""A problem as plain data: for the record, and to say in words how it has changed."""

import enum
import functools
import inspect
import os
from collections.abc import Mapping
from dataclasses import asdict
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..core.arrays import Bools, Tree
from ..core.disturbances.base import Disturbance
from ..core.reward import ASTReward
from ..core.simulator import ASTSimulator
from ..inventory.files import file_digest
from ..inventory.fingerprint import digest
from ..inventory.origins import is_users
from .identity import identify
from .loading import Located
from .sources import code_digest, file_of, source_digests

_DEPTH, _LAW_DEPTH = 5, 20
_LONGEST_LIST = 200


def describe(found: Located, with_identity: bool = True) -> Tree:
    """The identity takes time, and is of use only to a run that is stored."""
    problem, space, describer = found.problem, found.problem.space, _Describer()
    description = {
        "name": found.name,
        "reference": found.reference,
        "horizon": problem.horizon,
        "disturbance": describer.law(space.disturbance, space.flat_channels),
        "initial_state": describer.law(space.initial, space.flat_parameters)
        | {"searched": bool(space.initial_size)},
        "simulator": describer.plain(problem.simulator),
        "is_batched": _is_batched(problem.simulator),
        "reward": describer.plain(problem.reward),
        "requirements": dict(problem.requirements),
        "validity": describer.plain(problem.validity),
        "definitions": describer.plain(problem.definitions),
        "version": describer.plain(problem.version),
        "files": {
            f"{i + 1} ({path.name})": file_digest(path) for i, path in enumerate(problem.files)
        },
    }
    if problem.signals is not None:
        description["signals"] = describer.plain(problem.signals.to_record())
    files = {definition: file_of(definition) for definition in describer.definitions}
    roots = [
        file for file in (*files.values(), found.source) if file is not None and is_users(file)
    ]
    in_script = [
        each for each, file in files.items() if file is None and each.__module__ == "__main__"
    ]
    if with_identity:
        description["identity"] = identify(problem, found.reference)
        description["folder"] = str(roots[0].parent) if roots else ""
        description["paths"] = describer.paths  # where the files are that it knows only by name
    return description | {
        "source": source_digests(roots),
        "code": {each.__qualname__: code_digest(each) for each in in_script},
    }


def _is_batched(simulator: Any) -> bool:
    """Whether it has `simulate_batch`, as far as can be told without building it."""
    kind = simulator.func if isinstance(simulator, functools.partial) else simulator
    kind = kind if isinstance(kind, type) else type(kind)
    return issubclass(kind, ASTSimulator) and kind.simulate_batch is not ASTSimulator.simulate_batch


class _Describer:
    """Turns settings into plain data, and notes the classes and functions that it meets."""

    def __init__(self) -> None:
        self.definitions: dict[Any, None] = {}
        self.paths: dict[str, str] = {}

    def law(self, law: Disturbance, is_flat: Bools) -> Tree:
        self.definitions |= {kind: None for part in law.parts() for kind in type(part).__mro__}
        description = {
            "law": self.plain(law.parameters(), _LAW_DEPTH),
            "names": list(law.names),
            "is_named": law.is_named,
            "has_mode": law.has_mode,
            "units": list(law.units),
            "mode": law.mode.tolist(),
            "scale": law.scale.tolist(),
        }
        if is_flat.any():
            description["is_flat"] = is_flat.tolist()
        if any(levels := law.levels()):
            description["levels"] = [list(map(list, each.items())) for each in levels]
        if any(logged := law.logged()):
            description["logged"] = [each and asdict(each) for each in logged]
        return description

    def plain(self, value: Any, depth: int = _DEPTH) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            is_long = value.size > _LONGEST_LIST and not value.dtype.hasobject
            value = f"array {digest(value.tobytes())}" if is_long else value.tolist()
        if isinstance(value, os.PathLike) and str(value) != os.fsdecode(value):
            self.paths[str(value)] = os.fsdecode(value)
        if isinstance(value, enum.Enum | os.PathLike) or (
            isinstance(value, float) and value != value
        ):
            return str(value)
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if not depth:
            return type(value).__name__
        inner = functools.partial(self.plain, depth=depth - 1)
        if isinstance(value, ModuleType):
            return f"module {value.__name__}"
        if isinstance(value, dict):
            return {str(inner(name)): inner(each) for name, each in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            items = [inner(each) for each in value]
            items = sorted(items, key=repr) if isinstance(value, set | frozenset) else items
            return f"list {digest(repr(items))}" if len(items) > _LONGEST_LIST else items
        return {name: inner(each) for name, each in self._parts(value).items()}

    def _parts(self, value: Any) -> Mapping[str, Any]:
        if isinstance(value, functools.partial):
            if getattr(value.func, "starts_on_use", False):  # it knows its own files best
                return self._parts(value())
            positional = {"arguments": value.args} if value.args else {}
            return {**self._parts(value.func), **positional, **value.keywords}
        if isinstance(value, MethodType):
            return {**self._parts(value.__func__), "self": value.__self__}
        if isinstance(value, FunctionType):
            self.definitions[value] = None
            cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
            captured = {name: cell.cell_contents for name, cell in cells if _is_filled(cell)}
            return {"function": value.__name__, "defaults": value.__defaults__, **captured}
        if isinstance(wrapped := inspect.getattr_static(value, "__wrapped__", None), FunctionType):
            self.definitions[wrapped] = None  # such as a controller that Numba has compiled
        kind = value if isinstance(value, type) else type(value)
        self.definitions |= dict.fromkeys(kind.__mro__)
        if isinstance(value, type):
            return {"class": kind.__name__, **_defaults(kind)}
        if isinstance(value, ASTSimulator):
            return {"class": kind.__name__, **value.get_parameters()}
        # A library's object may lead anywhere, even to the environment, and runs get shared.
        is_foreign = (file := file_of(kind)) is not None and not is_users(file)
        if is_foreign and not isinstance(value, ASTReward):
            return {"class": kind.__name__}
        attributes = getattr(value, "__dict__", {}).items()
        return {"class": kind.__name__} | {
            name: each for name, each in attributes if name[:1] != "_"
        }


def _defaults(kind: type[Any]) -> dict[str, Any]:
    """A simulator class's default arguments, so that it reads the same as an instance of it."""
    if not issubclass(kind, ASTSimulator):
        return {}
    parameters = inspect.signature(kind.__init__).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _is_filled(cell: CellType) -> bool:
    try:
        return cell.cell_contents is cell.cell_contents
    except ValueError:
        return False
