"""A simulator in any language, which talks JSON lines on its standard input and output."""

import math
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ast_sampling import (
    Actor,
    ASTSimulator,
    InputError,
    Lane,
    Signals,
    SimulatorError,
    worker_index,
)

from ..adapter import Floats, number
from ..external import TrackedFile, build_each
from .child import Broken, Child
from .protocol import VERSION, read_answer, request_line


class Program(ASTSimulator):
    """Runs a program that speaks the protocol of docs/programs.md, one for each worker.

    Args:
        command: The executable and its arguments. No shell reads them.
        cwd: The folder to run it in, from which relative paths in `command` start.
        answer_timeout: The seconds that it may take over one answer.
        actors, lanes: What its signals show, for rewards and reports.
    """

    starts_on_use = True

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str] | float] | os.PathLike[str],
        *,
        cwd: str | os.PathLike[str] = ".",
        answer_timeout: float = 60.0,
        actors: Sequence[Actor | Mapping[str, Any]] = (),
        lanes: Sequence[Lane | Mapping[str, Any]] = (),
    ) -> None:
        if not isinstance(cwd, str | os.PathLike) or not Path(cwd).is_dir():
            raise InputError(f"cwd must be a folder that exists, not {cwd!r}")
        self._cwd = Path(cwd).absolute()
        self._command = _read_command(command, self._cwd)
        self._answer_timeout = number("answer_timeout", answer_timeout, 0.001, math.inf)
        self._actors = build_each("actors", Actor, actors)
        self._lanes = build_each("lanes", Lane, lanes)
        self._child: Child | None = None
        self._requests = 0
        self._greeting: dict[str, Any] = {}
        self._answer: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_child": None}  # a copy starts its own

    def get_parameters(self) -> dict[str, Any]:
        files = {word: self._cwd / word for word in self._command}
        tracked = {word: TrackedFile(file) for word, file in files.items() if _is_file(file)}
        command = [tracked.get(word, word) for word in self._command]
        return dict(super().get_parameters()) | {"command": command}

    def describe_signals(self) -> Signals:
        self._start()
        time_step, units = self._greeting.get("time_step"), self._greeting.get("units", {})
        return Signals(time_step, units, self._actors, self._lanes)

    def reset(self, s_0: Floats) -> Any:
        self._start().stderr.clear()
        return self._ask("reset", initial_state=s_0.tolist()).get("observation")

    def closed_loop_step(self, action: Floats) -> Any:
        self._answer = self._ask("step", action=action.tolist())
        return self._answer.get("observation")

    def is_goal(self) -> bool:
        return self._answer.get("failed", False)

    def is_terminal(self) -> bool:
        return self._answer.get("done", False)

    def get_reward_info(self) -> dict[str, Any]:
        info = dict(self._answer.get("signals", {}))
        if "distance" in self._answer:
            info["distance"] = self._answer["distance"]
        # JSON has one kind of number, and C prints 2.0 as 2.
        return {name: _as_floats(value) for name, value in info.items()}

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.close()

    def _start(self) -> Child:
        if self._child is None:
            try:
                self._child = Child(self._command, self._cwd)
            except OSError as error:
                raise InputError(
                    f"{self._command[0]} cannot be started: {error.strerror}. It must be built "
                    "for this system, or be a script whose #! line names an installed program"
                ) from None
            self._requests = 0
            self._greeting = self._ask("start", protocol=VERSION, worker=worker_index())
        return self._child

    def _ask(self, kind: str, **content: Any) -> dict[str, Any]:
        if (child := self._child) is None:
            raise SimulatorError("the program is not running; call reset first")
        self._requests += 1
        request = request_line(self._requests, kind, content)
        try:
            return read_answer(child.ask(request, self._answer_timeout), self._requests, kind)
        except BaseException as error:  # after Ctrl-C too, its next line answers an old request
            self._child = None
            child.close(is_broken=True)
            if not isinstance(error, Broken):
                raise
            name = Path(self._command[0]).name
            raise SimulatorError(f"{name} {error}\n{child.stderr_report()}") from None


def _read_command(command: Any, cwd: Path) -> list[str]:
    words = [command] if isinstance(command, str | os.PathLike) else command
    if not isinstance(words, list | tuple) or not words or not all(map(_is_word, words)):
        raise InputError(f"command must be a list of texts, paths or numbers, not {command!r:.80}")
    name, *arguments = (
        os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in words
    )
    is_path = isinstance(words[0], os.PathLike) or os.sep in name
    if executable := shutil.which(cwd / name if is_path else name):
        return [str(Path(executable).absolute()), *arguments]
    if not _is_file(cwd / name):
        where = f"in {cwd}" if is_path else "on the PATH"
        hint = ". No shell reads the command, so give it as a list of words" if " " in name else ""
        raise InputError(f"command: there is no program {name!r} {where}{hint}")
    if is_path:
        raise InputError(
            f"command: {name} is not executable. Use chmod +x, or name its interpreter"
        )
    raise InputError(f"command: {name} is not on the PATH. For the file here, write ./{name}")


def _is_word(word: Any) -> bool:
    if isinstance(word, str):
        return "\0" not in word
    return isinstance(word, os.PathLike | int | float) and not isinstance(word, bool)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # an argument may be too long to be a file's name
        return False


def _as_floats(value: Any) -> Any:
    if isinstance(value, list):
        return [float(each) for each in value]
    return value if isinstance(value, bool) else float(value)
