"""A problem's name with a controller after it, as in `cut_in.xosc?controller=mine.py:Cruise`.

`--controller` and `--avoidable` become part of the name, so a stored run finds both again.
"""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ..core.errors import InputError
from ..core.plugins import load_plugin
from ..core.problem import Problem
from .problem_file import ProblemReader, takes_argument

_PARTS = re.compile(r"(.*?)(\?avoidable)?(?:\?controller=(.*))?", re.DOTALL)
_OBJECT = re.compile(r"(.+\.py|[\w.]+)(:\w+)")


@dataclass(frozen=True)
class Reference:
    """`controller` is one word for Python code or an FMU, and a program's words otherwise."""

    problem: str
    controller: tuple[str, ...] = ()
    is_avoidable: bool = False

    @classmethod
    def read(cls, text: str) -> Self:
        problem, avoidable, controller = _PARTS.fullmatch(text).groups()  # type: ignore[union-attr]
        return cls(problem, () if controller is None else _words(controller), bool(avoidable))

    def __str__(self) -> str:
        controller = f"?controller={shlex.join(self.controller)}" if self.controller else ""
        return self.problem + "?avoidable" * self.is_avoidable + controller

    def with_files(self, move: Callable[[str], str], folder: Path) -> Self:
        """With `move` applied to each word of the controller that names a file, from `folder`."""
        words = (move(each) if names_a_file(each, folder) else each for each in self.controller)
        return replace(self, controller=tuple(words))

    def seen_from(self, folder: Path) -> Self:
        """With the controller's files named in full. Links stay: one may be a virtual Python."""
        return self.with_files(lambda word: os.path.normpath(folder / word), folder)

    def applied_to(self, problem: Problem, folder: Path) -> Problem:
        if self.controller:
            problem = with_controller(problem, _as_argument(self.controller, folder), folder)
        return only_avoidable(problem) if self.is_avoidable else problem


def names_a_file(word: str, folder: Path) -> bool:
    return os.path.isfile(folder / re.sub(r"(?<=\.py):\w+$", "", word))  # noqa: PTH113 never raises


def with_controller(problem: Problem, controller: Any, folder: Path) -> Problem:
    """`controller` is a value of a problem file, or an object."""
    if not takes_argument(problem.simulator, "controller"):
        raise InputError("this problem's simulator takes no controller. A scenario file's does")
    table = {"base": "", "simulator": {"controller": controller}}
    return ProblemReader(folder).problem(table, lambda _: problem).replace(name=problem.name)


def only_avoidable(problem: Problem) -> Problem:
    added = load_plugin("format", "xosc").AVOIDABLE
    if callable(rule := problem.validity):
        raise InputError(f"avoidable cannot be added to a validity function. Have it test {added}")
    return problem.replace(validity=f"({rule}) and {added}" if rule else added)


def _words(text: str) -> tuple[str, ...]:
    if names_a_file(text, Path.cwd()):  # whose path may have spaces
        return (text,)
    try:
        words = tuple(shlex.split(text))
    except ValueError as error:
        raise InputError(f"the controller {text!r:.80} cannot be read: {error}") from None
    if not words:
        raise InputError("the controller is empty. Name file.py:Name, an FMU or a program")
    return words


def _as_argument(words: tuple[str, ...], folder: Path) -> Any:
    """As a problem file would have it, so that the same files identify the system."""
    first, is_alone = words[0], len(words) == 1
    if is_alone and _OBJECT.fullmatch(first):
        return {"use": first}
    if is_alone and first.lower().endswith(".fmu"):
        return {"path": first}
    if is_alone and first.endswith(".py"):
        raise InputError(
            f"say which controller in the file to use, as in {Path(first).name}:Controller. To "
            f'run it as a program, write "python {Path(first).name}"'
        )
    files = [each for each in words if names_a_file(each, folder)]
    command = [{"path": each} if each in files else each for each in words]
    if not files:
        return command
    # Not the current folder, which differs when the run is resumed. A script outranks its Python.
    program = next((each for each in files if each.endswith((".py", ".sh", ".jar"))), files[0])
    return {"command": command, "cwd": str((folder / program).parent)}
