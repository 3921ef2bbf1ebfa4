"""Turns whatever names a problem into the problem, and into a name that finds it again."""

import contextlib
import os
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from ..core.errors import ASTError, InputError
from ..core.plugins import load_plugin, plugin_names
from ..core.problem import Problem
from ..inventory.files import file_log
from ..workers.processes import ProcessPool
from .controllers import Reference, only_avoidable, with_controller
from .formats import format_of
from .problem_file import read_problem_file
from .references import existing_file, forget_edited_modules, resolve, user_code
from .sources import guarded_script

ProblemLike: TypeAlias = Problem | str | os.PathLike[str]


@dataclass(frozen=True)
class Located:
    """A problem, what to call it, the reference that loads it, and the file that defines it."""

    problem: Problem
    name: str
    reference: str | None = None
    source: Path | None = None


def load_problem(problem: ProblemLike, *, controller: Any = None) -> Problem:
    """The problem named by a built-in name, a .toml or .xosc file, `file.py:name` or `module:name`.

        problem = load_problem("cut_in.xosc", controller="controller.py:Cruise")

    `controller` replaces that of a scenario: `file.py:Name`, an FMU, a command or an object.
    """
    return locate(controlled(problem, controller)).problem


def controlled(problem: ProblemLike, controller: Any, avoidable: bool = False) -> ProblemLike:
    """`problem` under these options. If it and the controller are names, so is the result."""
    if controller is None and not avoidable:
        return problem
    named = Reference("", is_avoidable=avoidable)
    if isinstance(controller, str | os.PathLike):
        named = replace(named, controller=Reference.read(f"?controller={controller}").controller)
    elif isinstance(controller, list | tuple):
        named = replace(named, controller=tuple(map(str, controller)))
    elif controller is not None:
        found = locate(problem)
        live = with_controller(found.problem, controller, Path.cwd()).replace(name=found.name)
        return only_avoidable(live) if avoidable else live
    if not isinstance(problem, str | os.PathLike):
        return named.applied_to(locate(problem).problem, Path.cwd())
    old = Reference.read(os.fspath(problem))
    words = named.seen_from(Path.cwd()).controller or old.controller
    return str(Reference(old.problem, words, avoidable or old.is_avoidable))


def locate(
    problem: ProblemLike, startup_timeout: float | None = None, reward: str | None = None
) -> Located:
    """With `startup_timeout`, the user's files are first imported in a process that can be lost."""
    forget_edited_modules()
    if isinstance(problem, Problem):
        found = _locate_live(problem)
    elif isinstance(problem, str | os.PathLike):
        reference = os.fspath(problem)
        if startup_timeout is not None and (
            ":" in reference or Reference.read(reference).problem.lower().endswith(".toml")
        ):
            ProcessPool(
                partial(_try_loading, reference), 1, startup_timeout=startup_timeout
            ).close()
        with file_log().listening():
            found = _load(reference, Path.cwd(), ())
        file_log().take()
    else:
        raise InputError(f"problem must be a Problem or the name of one, not {problem!r:.80}")
    chosen = found.problem if reward is None else found.problem.replace(reward=reward)
    return Located(chosen, chosen.name or found.name, found.reference, found.source)


def _try_loading(reference: str, *_: object) -> None:
    with contextlib.suppress(ASTError):  # the driver can meet these safely, and report them
        _load(reference, Path.cwd(), ())


def _locate_live(problem: Problem) -> Located:
    """A script's problem can be found again if it has a name and the script has a main guard."""
    simulator = problem.simulator
    name = getattr(simulator, "__name__", type(simulator).__name__)
    name = "the system" if simulator is None else name
    if script := guarded_script():
        file, top_level_names = script
        for variable in top_level_names:
            if vars(sys.modules["__main__"]).get(variable) is problem:
                return Located(problem, name, f"{file}:{variable}", file)
    return Located(problem, name)


def _load(reference: str, folder: Path, loading: tuple[Path, ...]) -> Located:
    if (named := Reference.read(reference).seen_from(folder)).problem != reference:
        found = _load(named.problem, folder, loading)
        full = str(replace(named, problem=found.reference or named.problem))
        return replace(found, problem=named.applied_to(found.problem, folder), reference=full)
    if reader := format_of(reference):
        file = existing_file(folder / Path(reference.replace("\\", "/")).expanduser())
        return Located(reader.problem(file), file.stem, str(file))
    if reference.lower().endswith(".toml"):
        file = existing_file(folder / Path(reference).expanduser())
        if file in loading:
            raise InputError(f"{file.name} is its own base")
        bases: list[Located] = []

        def load_base(base: str) -> Problem:
            bases.append(_load(base, file.parent, (*loading, file)))
            return bases[0].problem

        problem = read_problem_file(file, load_base)
        return Located(problem, file.stem, str(file), bases[0].source if bases else None)
    if reference.endswith(".py"):
        raise InputError(f"say which problem in the file to use, as in {reference}:problem")
    if ":" not in reference:
        if reference not in plugin_names("problem") and os.path.isdir(folder / reference):  # noqa: PTH112
            raise InputError(
                f"{reference} is a folder. To run every scenario in it: ast-sampling campaign "
                f"{reference}"
            )
        return Located(
            _as_problem(load_plugin("problem", reference), reference), reference, reference
        )
    value, module, absolute = resolve(reference, folder)
    source = (
        Path(module.__file__) if getattr(module, "__file__", None) and module.__file__ else None
    )
    name = source.stem if source else module.__name__
    return Located(_as_problem(value, reference), name, absolute, source)


def _as_problem(value: Any, reference: str) -> Problem:
    if callable(value) and not isinstance(value, type):
        with user_code(f"calling {reference}"):
            value = value()
    if not isinstance(value, Problem):
        raise InputError(
            f"{reference} must be a Problem or a function that returns one, not {value!r:.80}"
        )
    return value
