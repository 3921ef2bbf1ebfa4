"""Turns a variant, as it was written, into changes to one problem."""

import inspect
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

from ..core.arrays import Tree
from ..core.choices import suggest
from ..core.errors import InputError
from ..core.problem import Problem
from ..core.simulator import ASTSimulator
from ..problems.csv_files import Cell
from ..runs.scenario import initial_names

# The keys of a problem file that a variant may replace, each with an example of what a cell holds.
_WHOLE: dict[str, Any] = {
    "horizon": 1,
    "initial_state": [],
    "disturbance": [],
    "reward": "",
    "requirements": "",
    "validity": "",
    "version": "",
}
# As spreadsheets save them in English, German, French, Spanish, Italian and Dutch.
_TRUTH = dict.fromkeys(("true", "yes", "1", "wahr", "vrai", "verdadero", "vero", "waar"), True)
_TRUTH |= dict.fromkeys(("false", "no", "0", "falsch", "faux", "falso", "onwaar"), False)


@dataclass(frozen=True)
class Variant:
    """`origin` says where it was written, for messages. `values` may hold cells of a table."""

    origin: str
    name: str | None
    values: dict[str, Any]
    encounters_per_hour: float | None = None

    def as_written(self) -> dict[str, Any]:
        """For want of a problem to resolve it against."""
        return {
            tidy(key): value.text if isinstance(value, Cell) else value
            for key, value in self.values.items()
        }

    def resolve(self, problem: Problem) -> dict[str, Any]:
        """Its values by their full keys, in the spelling and the types that `problem` has."""
        current = _current_values(problem)
        resolved = {}
        for written, value in self.values.items():
            key = _full_key(written, current, problem)
            if key in resolved:
                raise InputError(f"{key} is given twice")
            try:
                resolved[key] = _typed(value, current.get(key), problem)
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
        return dict(sorted(resolved.items()))


def changes_of(resolved: dict[str, Any]) -> Tree:
    """The same, as a `Scenario` takes it."""
    changes: Tree = {}
    for key, value in resolved.items():
        part, _, name = key.partition(".")
        if name:
            changes.setdefault(part.replace("_state", "_values"), {})[name] = value
        else:
            changes[part] = value
    return changes


def tidy(key: str) -> str:
    """`Initial state [3]` as `initial_state.3`."""
    return re.sub(r"[\s-]+", "_", re.sub(r"\s*[.\[]\s*", ".", key.strip().rstrip("] "))).lower()


def _current_values(problem: Problem) -> dict[str, Any]:
    """Every key that a variant can set."""
    levels = zip(initial_names(problem), problem.space.initial.levels(), strict=True)
    initial = {f"initial_state.{name}": "" if any(own.values()) else 0.0 for name, own in levels}
    arguments = {f"simulator.{name}": value for name, value in _arguments(problem).items()}
    definitions = {f"definitions.{name}": value for name, value in problem.definitions.items()}
    return _WHOLE | initial | arguments | definitions


def _arguments(problem: Problem) -> dict[str, Any]:
    if isinstance(simulator := problem.simulator, ASTSimulator):
        return dict(simulator.get_parameters())
    if simulator is None:
        return {}
    factory = partial(simulator)
    defaults = {
        each.name: None if each.default is each.empty else each.default
        for each in _parameters(factory)
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    return defaults | factory.keywords


def _parameters(factory: "partial[Any]") -> Collection[inspect.Parameter]:
    if isinstance(kind := factory.func, type):  # its own signature is that of __new__
        factory = partial(kind.__init__, None, *factory.args)  # type: ignore[misc]
    return inspect.signature(factory).parameters.values()


def _full_key(written: str, keys: Collection[str], problem: Problem) -> str:
    names = initial_names(problem)
    by_index = {f"initial_state.{i}": f"initial_state.{name}" for i, name in enumerate(names)}
    if tidy(written) in _WHOLE or tidy(written) in by_index:
        return by_index.get(tidy(written), tidy(written))
    for spell in (str, tidy):  # the exact spelling first, since m and M may both exist
        matches = [
            key for key in keys if spell(written) in (spell(key), spell(key.partition(".")[2]))
        ]
        if len(matches) > 1:
            raise InputError(f"{written!r} could be {' or '.join(matches)}. Write one of these")
        if matches:
            return matches[0]
    if written.startswith("simulator."):  # it may take any keyword, and is asked later
        return written
    short = [key.partition(".")[2] for key in keys]
    choices = {*keys, "name", "notes", *(name for name in short if name.isidentifier())}
    raise InputError(f"there is nothing called {written!r} to vary. {suggest(written, choices)}")


def _typed(value: Any, current: Any, problem: Problem) -> Any:
    """`value`, of the same type as the one that it replaces."""
    if isinstance(value, Cell):
        value = _read_cell(value, current)
    if isinstance(value, str) and any(str(current) == str(file) for file in problem.files):
        return {"path": value}
    # A spreadsheet saves 9.0 as 9, which would make arrays of integers.
    if isinstance(current, float) and type(value) is int:
        return float(value)
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and type(current) is int else value


def _read_cell(cell: Cell, current: Any) -> Any:
    text = cell.text
    if isinstance(current, str):
        return text
    if isinstance(current, bool) or (current is None and text.lower() in ("true", "false")):
        if text.lower() not in _TRUTH:
            raise InputError(f"{text!r:.80} is neither true nor false")
        return _TRUTH[text.lower()]
    if current is not None and not isinstance(current, Real):
        raise InputError("a cell cannot hold this value; list the variants in the campaign's file")
    number = cell.number()
    if number is None and current is None:
        return text
    if number is None or abs(number) >= math.inf:
        raise InputError(f"{text!r:.80} is not a number")
    return number
