"""Makes one kind of controller of a Python function or class, an FMU or a program."""

import math
import os
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ast_sampling import InputError, SimulatorError, one_of, require_extra

from ...adapter import fresh, function, table
from ...external import TrackedFile, build_each
from ...program import Program
from .cruise import CruiseControl, keep_lane
from .helpers import with_helpers
from .view import Detection, LaneView, View

COMMANDS = ("acceleration", "steering")
_MOST_OBJECTS = 32  # that an FMU has inputs for
_NOTHING_AHEAD = 1000.0  # m

Decide = Callable[[View], Any]


class PythonController:
    def __init__(self, controller: Any) -> None:
        self.settings = function("controller", controller)
        self.files: list[Path] = []

    def start(self, time_step: float) -> Decide:
        """What decides in one episode, with no memory of another."""
        decide = fresh(self.settings)
        if not callable(decide):
            raise InputError(
                f"the controller {type(decide).__name__} needs a method __call__(self, view)"
            )
        return decide

    def close(self) -> None:
        pass


class ProgramController:
    """Speaks the protocol of `Program`, with the request `control` in place of `step`."""

    def __init__(self, command: Any, cwd: Any = ".", answer_timeout: float = 60.0) -> None:
        self._program = Program(command, cwd=cwd, answer_timeout=answer_timeout)
        self._options = {"cwd": Path(cwd).absolute(), "answer_timeout": answer_timeout}
        words = self.settings["command"]
        self.files = [word.path for word in words if isinstance(word, TrackedFile)]

    @property
    def settings(self) -> dict[str, Any]:
        words = self._program.get_parameters()["command"]
        return {"command": [with_helpers(word) for word in words], **self._options}

    def start(self, time_step: float) -> Decide:
        self._program.reset(np.empty(0))
        return self._decide

    def _decide(self, view: View) -> Any:
        nested: dict[str, Any] = {"lane": view.lane._asdict()}
        nested["objects"] = [each._asdict() for each in view.objects]
        lead = view.lead
        nested["lead"] = None if lead is None else lead._asdict()
        return self._program._ask("control", **view._asdict() | nested)

    def close(self) -> None:
        self._program.close()


class FMUController:
    """Sets an FMU's inputs from the view, steps it, and reads its commands.

    Args:
        inputs: What each input is given, for those that are not named after a part of the view.
        outputs: The variable of each command, for those that have other names.
    """

    def __init__(
        self,
        file: Any,
        inputs: Any = None,
        outputs: Any = None,
        parameters: Any = None,
        communication_step: float | None = None,
        restart: str = "reset",
    ) -> None:
        require_extra("fmi", "an FMU", "fmpy")
        from ...fmu.description import Description

        if not isinstance(file, str | os.PathLike):
            raise InputError(f"controller.file must be the path of an FMU, not {file!r:.80}")
        model = Description(Path(file).absolute())
        fixed = table("controller.parameters", parameters)
        own = {
            name: name
            for name, each in model.variables.items()
            if each.causality == "input" and name not in fixed
        }
        self._inputs = own | table("controller.inputs", inputs)
        for name, source in self._inputs.items():
            if not isinstance(source, str) or source not in _READERS:
                raise InputError(
                    f"{model.file.name} has the input {name}, and {source!r:.80} is no part of the "
                    f'view. Say which it is, as in inputs = {{ "{name}" = "speed" }}, or fix it in '
                    f"parameters. The parts are {', '.join(_parts(objects=1))}, and so on"
                )
        self._outputs = {name: name for name in COMMANDS if name in model.variables}
        for command, name in table("controller.outputs", outputs).items():
            self._outputs[one_of("command in controller.outputs:", command, COMMANDS)] = name
        if "acceleration" not in self._outputs:
            raise InputError(
                f"{model.file.name} has no output called acceleration. Say which it is, as in "
                'outputs = { acceleration = "a_demand", steering = "wheel_angle" }'
            )
        for name in self._outputs.values():
            if model.find("outputs", name).causality == "input":
                raise InputError(f"{name} is an input of {model.file.name}, so it is no command")
        self._file, self.files = model.file, [model.file]
        self._options: dict[str, Any] = {
            "parameters": fixed,
            "communication_step": communication_step,
            "restart": restart,
        }
        self._fmu: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fmu": None}  # a copy loads its own

    @property
    def settings(self) -> dict[str, Any]:
        wiring = {"inputs": self._inputs, "outputs": self._outputs}
        return {"file": TrackedFile(self._file), **wiring, **self._options}

    def start(self, time_step: float) -> Decide:
        from ...fmu import FMU

        if self._fmu is None:
            wiring: dict[str, Any] = {"outputs": self._outputs, "time_step": time_step}
            self._fmu = FMU(self._file, list(self._inputs), **wiring, **self._options)
        fmu = self._fmu
        readers = [_READERS[source] for source in self._inputs.values()]
        fmu.reset(np.empty(0))

        def decide(view: View) -> Any:
            fmu.closed_loop_step(np.array([read(view) for read in readers], float))
            if fmu.is_terminal():
                raise SimulatorError(f"{self._file.name} stopped at {view.time:g} s, while driving")
            return fmu.get_reward_info()

        return decide

    def close(self) -> None:
        if self._fmu is not None:
            self._fmu.close()


def _parts(objects: int) -> dict[str, Callable[[View], float]]:
    """The view as single numbers. `acceleration` and `steering` are the commands' names."""

    def of_object(pick: Callable[[View], Detection | None], field: str) -> Callable[[View], float]:
        absent = _NOTHING_AHEAD if field in ("gap", "x") else 0.0
        return lambda view: absent if (one := pick(view)) is None else getattr(one, field, 1.0)

    def of_view(field: str, in_lane: bool = False) -> Callable[[View], float]:
        return lambda view: getattr(view.lane if in_lane else view, field)

    def nth(index: int) -> Callable[[View], Detection | None]:
        return lambda view: view.objects[index] if index < len(view.objects) else None

    parts = {f"ego_{name}" if name in COMMANDS else name: of_view(name) for name in _OWN}
    parts |= {f"lane_{name}": of_view(name, in_lane=True) for name in LaneView._fields}
    parts["object_count"] = lambda view: len(view.objects)
    picks: dict[str, Callable[[View], Detection | None]] = {"lead": lambda view: view.lead}
    picks |= {f"object{index + 1}": nth(index) for index in range(objects)}
    for label, pick in picks.items():
        parts |= {f"{label}_{name}": of_object(pick, name) for name in _OF_AN_OBJECT}
    return parts


_OWN = [name for name in View._fields if name not in ("lane", "objects")]
_OF_AN_OBJECT = ["present", *(name for name in Detection._fields if name not in ("name", "kind"))]
_READERS = _parts(_MOST_OBJECTS)

Controller = PythonController | ProgramController | FMUController


def read_controller(given: Any) -> Controller:
    if given is None or callable(given):
        return PythonController(CruiseControl if given is None else given)
    if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".fmu":
        return FMUController(given)
    if isinstance(given, list | tuple | os.PathLike):
        return ProgramController(given)
    if isinstance(given, Mapping) and "file" in given:
        return build_each("controller", FMUController, [given])[0]
    if isinstance(given, Mapping) and "command" in given:
        return build_each("controller", ProgramController, [given])[0]
    raise InputError(
        "controller must be a function or a class, the path of an FMU, or a program's command as a "
        f"list of words, not {given!r:.80}. In a problem file, a function is "
        'controller = { use = "file.py:name" }'
    )


def read_commands(answer: Any, view: View) -> tuple[float, float]:
    """The acceleration and the steering. Given no steering, the built-in lane keeping steers."""
    if type(answer) is tuple and len(answer) == 2:
        acceleration, steering = answer
    elif isinstance(answer, Mapping) and "acceleration" in answer and answer.keys() <= {*COMMANDS}:
        acceleration, steering = answer["acceleration"], answer.get("steering")
    elif isinstance(answer, tuple | list | np.ndarray) and _is_pair(answer):
        acceleration, steering = answer
    elif isinstance(answer, Real):
        acceleration, steering = answer, None
    else:
        raise SimulatorError(
            "the controller must return (acceleration, steering), a mapping with those names, or "
            f"an acceleration alone, not {answer!r:.80}"
        )
    acceleration = _finite("acceleration", acceleration)
    steering = keep_lane(view) if steering is None else _finite("steering", steering)
    if abs(steering) > math.pi:
        raise SimulatorError(
            f"the controller's steering is {steering:.3g}, which is over half a turn. It must be "
            "the angle of the front wheels, in radians"
        )
    return acceleration, steering


def _is_pair(answer: Any) -> bool:
    return answer.shape == (2,) if isinstance(answer, np.ndarray) else len(answer) == 2


def _finite(name: str, value: Any) -> float:
    is_number = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not is_number or not math.isfinite(value):
        raise SimulatorError(f"the controller's {name} must be a finite number, not {value!r:.80}")
    return float(value)
