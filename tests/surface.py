"""All that a program can rely on, as plain data. Run it to record a release's surface."""

import contextlib
import importlib
import importlib.metadata
import inspect
import json
import pkgutil
import re
import sys
import tempfile
from pathlib import Path

from helpers import cli, cli_json

import ast_sampling
from ast_sampling.runs.settings import Settings

PACKAGES = ("ast_sampling", "ast_simulators", "ast_rewards", "ast_sampling.interop.toolbox")


def arguments(function):
    """Each one's name, whether it can be given by position, and its default."""
    return [
        [each.name, each.kind is each.POSITIONAL_OR_KEYWORD, default(each)]
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def default(parameter):
    return None if parameter.default is parameter.empty else repr(parameter.default)


def is_method(member):
    return inspect.isfunction(member) or inspect.ismethod(member)


def members(kind):
    """Those that our own classes give it, with the arguments of the methods."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("ast_")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return {
        name: arguments(member) if is_method(member := getattr(kind, name, None)) else None
        for name in sorted(names)
        if name in ("__init__", "__call__") or not name.startswith(("_", "model_"))
    }


def public_objects():
    packages = map(importlib.import_module, PACKAGES)
    return {f"{p.__name__}.{name}": getattr(p, name) for p in packages for name in p.__all__}


def names():
    return {
        name: members(each) if inspect.isclass(each) else {"__call__": arguments(each)}
        for name, each in public_objects().items()
    }


def modules():
    """Each module, with the public names that it defines."""
    found = {}
    for package in map(importlib.import_module, PACKAGES[:3]):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.", lambda _: 0):
            found[module.name] = []
    found |= {f"ast_sampling.interop.garage.{name}": [] for name in GARAGE_MODULES}
    for each in public_objects().values():
        found[each.__module__].append(each.__name__)
    del found["ast_sampling.__main__"]
    return found


GARAGE_MODULES = ("compatibility", "environment", "sampler")


def flags():
    commands = re.findall(r"^    (\S+)", cli("--help", cwd=".").stdout, re.MULTILINE)
    return {
        command: sorted(set(re.findall(r"\[(--[^]]+)]", cli(command, "--help", cwd=".").stdout)))
        for command in commands
    }


def options():
    """The defaults of a search's options, and of each solver's."""
    solvers = importlib.metadata.entry_points(group="ast_sampling.solvers")
    classes = {"search": Settings} | {each.name: each.load().Options for each in solvers}
    return {name: kind().model_dump(mode="json") for name, kind in classes.items()}


def entry_points():
    ours = importlib.metadata.distribution("ast-sampling").entry_points
    return {f"{each.group}:{each.name}": each.value for each in ours}


def keys(value, prefix=""):
    if isinstance(value, list):
        return {key for each in value for key in keys(each, prefix)}
    pairs = value.items() if isinstance(value, dict) else ()
    return {key for name, each in pairs for key in {prefix + name} | keys(each, f"{prefix}{name}.")}


def json_keys():
    """Of each command, and of the files that it writes, in the working folder."""
    Path("plan.toml").write_text('problems = ["walk1d"]\nbudget = 600\nsurprise_below = 0')
    commands = [
        "run walk1d --budget 2k --workers 0 --out run",
        "resume run",
        "replay run",
        "check walk1d --workers 0",
        "explain run --budget 5k",
        "estimate walk1d --budget 3k --workers 0",
        "campaign plan.toml --workers 0",
        "compare run run",
        "report run",
        "export run --format json",
        "list",
    ]
    printed = {line.split()[0]: cli_json(*line.split(), cwd=".") for line in commands}
    ast_sampling.export("run", "suite")
    files = {name: json.loads(Path("run", name).read_text()) for name in EXPORTS}
    return {name: sorted(keys(value)) for name, value in (printed | files).items()}


EXPORTS = ("failures.json", "suite.json")

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        parts = (names, modules, flags, options, entry_points, json_keys)
        surface = {part.__name__: part() for part in parts}
    lines = (
        f' "{part}": {{\n'
        + ",\n".join(f'  "{name}": {json.dumps(each)}' for name, each in entries.items())
        + "\n }"
        for part, entries in surface.items()
    )
    sys.stdout.write("{\n" + ",\n".join(lines) + "\n}\n")
