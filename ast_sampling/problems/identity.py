"""Digests of all that makes a problem the system that it is. `changes.py` compares them."""

import argparse
import functools
import inspect
import os
import pickle
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..core.arrays import Tree
from ..core.problem import Problem
from ..core.reward import parts_of
from ..core.simulator import ASTSimulator, defines
from ..inventory.fingerprint import Fingerprints, Print, digest, home_of
from ..inventory.holders import CONTENT
from ..inventory.origins import is_users_module, tracked_modules
from ..inventory.reach import Reach, reach_of
from ..inventory.settings import Place, places_in, read_settings
from ..workers.importing import importer
from .controllers import Reference
from .sources import outside_influences
from .text_files import read_text

PROBLEM_FILE = "the problem file"
_NUMBER = re.compile(r"-?0x.*|-?[\d.]+(e.\d+)?|True|False")  # as a fingerprint
_OF_A_MOMENT = re.compile(r"time|pid|start", re.IGNORECASE)
_PREFIX = re.compile(r"[A-Za-z]\w+_")
_OF_A_SHELL = ("_", "HOME", "OLDPWD", "PATH", "PWD", "PYTEST_CURRENT_TEST", "USER")


def identify(problem: Problem, reference: str | None = None) -> Tree:
    """Plain data, with digests by name.

    firm          If one of these differs, the system does.
    loose         These may differ for the same system, as a time of day or a counter does.
    modules       A firm and a loose digest of each other module, which counts if a worker used it.
    unidentified  What holds something that cannot be read.
    script        The running script, if the problem reaches it, by the name it has as a module.
    """
    reach, identity = reach_of(problem), _Identity()
    identity.add_arguments(problem)
    if (file := Reference.read(reference or "").problem).lower().endswith(".toml"):
        table = tomllib.loads(read_text(Path(file)))
        identity.add(PROBLEM_FILE, sorted((table | {"name": None}).items()))
    prefixes = tuple(name.upper() for name in reach.names if _PREFIX.fullmatch(name))
    for name in sorted(os.environ.keys() - set(_OF_A_SHELL)):
        if name in reach.names or name.upper().startswith(prefixes):
            identity.add(f"the environment variable {name}", os.environ[name], is_firm=False)
    own = sorted(filter(is_users_module, reach.modules))
    for module in own:
        identity.add_settings(module, reach)
    return {
        "python": sys.implementation.cache_tag,
        "firm": identity.firm,
        "loose": identity.loose,
        "modules": {
            name: _summary(each) for name, each in _other_modules(reach) if name not in own
        },
        "unidentified": identity.unidentified,
        "script": home_of("__main__") if "__main__" in own else None,
    }


class _Identity:
    def __init__(self) -> None:
        self.firm: dict[str, str] = {}
        self.loose: dict[str, str] = {}
        self.unidentified: list[str] = []
        self._arguments, self._state = Fingerprints(of_arguments=True), Fingerprints()

    def add(self, name: str, value: Any, is_firm: bool = True, is_argument: bool = False) -> None:
        found = (self._arguments if is_argument else self._state)(value)
        (self.firm if is_firm else self.loose)[name] = found.digest
        if found.unseen and (is_firm or is_argument):
            self.unidentified.append(f"{name}, which holds a {min(found.unseen)}")

    def add_arguments(self, problem: Problem) -> None:
        given = {f"simulator.{name}": each for name, each in _arguments(problem.simulator).items()}
        given |= {"disturbance": problem.disturbance, "initial_state": problem.space.initial}
        given["validity"] = problem.validity
        for name, value in given.items():
            self.add(name, value, is_argument=True)
        simulator = problem.simulator
        if isinstance(simulator, ASTSimulator) and not defines(simulator, "get_parameters"):
            for name, value in vars(simulator).items():
                if f"simulator.{name}" not in given:
                    self.add(f"simulator.{name}", value, is_firm=False)
        for number, (weight, part) in enumerate(parts_of(problem.reward)):
            field, taken = f"reward{number or ''}", _parameters(type(part))
            self.add(field, (weight, type(part)))
            for name, value in vars(part).items():
                is_given = name.lstrip("_") in taken or not name.startswith("_")
                self.add(f"{field}.{name}", value, is_given, is_given)

    def add_settings(self, module: str, reach: Reach) -> None:
        unsteady, home = {CONTENT, *outside_influences(module)}, home_of(module)
        others = []
        for place, value in places_in(sys.modules[module]):
            if place[0] not in reach.globals_of(module):
                others.append((place, value))
            elif isinstance(value, argparse.Namespace):  # most flags are the script's own matter
                for flag in sorted(vars(value).keys() & reach.names):
                    self.add(".".join([home, *place, flag]), vars(value)[flag])
            else:
                self.add(".".join([home, *place]), value, is_firm=unsteady.isdisjoint(place))
        if module != "__main__" and not reach.names.isdisjoint(("getattr", "globals", "vars")):
            self.add(f"a setting of {home}", others, is_firm=False)


def _arguments(simulator: Any) -> Mapping[str, Any]:
    """The same for an instance as for its class with those arguments."""
    if simulator is None:
        return {}
    if isinstance(simulator, ASTSimulator):
        return {"class": type(simulator), **simulator.get_parameters()}
    factory = functools.partial(simulator)
    # Python does not flatten a partial whose attributes have been looked at.
    kind = getattr(factory.func, "func", factory.func)
    if getattr(kind, "starts_on_use", False):  # it knows its own files best
        return _arguments(factory())
    if not isinstance(factory.func, type):
        return {"function": factory.func, "arguments": factory.args, **factory.keywords}
    parameters = _parameters(factory.func)
    defaults = {name: each.default for name, each in parameters.items()}
    positional = {"arguments": factory.args} if factory.args else {}
    return {"class": factory.func, **defaults, **positional, **factory.keywords}


def _parameters(kind: type[Any]) -> dict[str, inspect.Parameter]:
    _, *parameters = inspect.signature(kind.__init__).parameters.values()
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {each.name: each for each in parameters if each.kind not in variadic}


def _other_modules(reach: Reach) -> Iterator[tuple[str, dict[Place, Print]]]:
    """Those that are imported, and in a campaign's runner those that its driver has imported."""
    imported, prints = tracked_modules(reach.modules), Fingerprints()
    for name in importer.modules.keys() - imported.keys():
        carried = pickle.loads(importer.modules[name]).settings
        yield name, {place: each.print for place, each in carried.items()}
    for name, module in imported.items():
        yield name, {place: each.print for place, each in read_settings(module, prints).items()}


def _summary(settings: Mapping[Place, Print]) -> list[str]:
    """Its public numbers are firm, and whatever else is public is loose."""
    firm, loose = list[Any](), list[Any]()
    for place, (value, _) in sorted(settings.items()):
        if not any(each.startswith("_") for each in place):
            is_firm = _NUMBER.fullmatch(value) and not _OF_A_MOMENT.search(place[-1])
            (firm if is_firm else loose).append((place, value))
    return [digest(repr(firm))[:10], digest(repr(loose))[:10]]
