"""Works out an FMU's inputs from the disturbance, and from a Python controller if there is one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ast_sampling import InputError, SimulatorError, one_of

from ..adapter import fresh, function, names
from .description import Description, Group, Variable

_SENSOR = "observation."


class Control:
    """Sends each of an action's channels to an input, a command, or what the controller sees.

    Attributes:
        channels: The name of each of an action's values.
        inputs: All that are set for an action: those that only it sets, then the controller's.
        searched: The first of these two kinds.
    """

    def __init__(
        self,
        model: Description,
        listed: Any,
        controller: Any,
        controls: Any,
        outputs: Mapping[str, Variable],
    ) -> None:
        commanded = names("controls", () if controls is None else controls)
        if (controller is None) == bool(commanded):
            raise InputError("give both a controller and controls, the inputs it sets, or neither")
        self._controller = None if controller is None else function("controller", controller)
        self._commanded = Group(model.find("controls", name) for name in commanded)
        self.channels: list[str] = []
        # Where each one's values are in an action.
        self._input_places: dict[Variable, slice] = {}
        self._sensor_places: dict[str, slice] = {}
        for name in names("inputs", listed):
            if name.startswith(_SENSOR) and name not in model.variables:
                if controller is None:
                    raise InputError(f"inputs: {name} needs a controller, which would see it")
                signal = one_of("signal in inputs:", name.removeprefix(_SENSOR), outputs)
                if outputs[signal].dtype.kind != "f":
                    raise InputError(f"inputs: {name} is no real number, so it takes no noise")
                self._sensor_places[signal] = self._place(name, outputs[signal])
            else:
                variable = model.find("inputs", name)
                self._input_places[variable] = self._place(name, variable)
        self.searched = Group(each for each in self._input_places if each.name not in commanded)
        self.inputs = Group([*self.searched.variables, *self._commanded.variables])
        self._searched_places = [self._input_places[each] for each in self.searched.variables]

    def _place(self, name: str, variable: Variable) -> slice:
        self.channels += [name] * variable.size
        return slice(len(self.channels) - variable.size, len(self.channels))

    def new_controller(self) -> Callable[[dict[str, Any]], Any] | None:
        return None if self._controller is None else fresh(self._controller)

    def searched_values(self, action: Sequence[float]) -> list[Any]:
        if len(action) != len(self.channels):
            raise InputError(f"an action has {len(action)} values for the inputs {self.channels}")
        return self.searched.nearest([x for place in self._searched_places for x in action[place]])

    def commanded_values(
        self, action: Sequence[float], controller: Callable[..., Any], signals: dict[str, Any]
    ) -> list[Any]:
        for name, place in self._sensor_places.items():
            signals[name] = signals[name] + np.reshape(action[place], np.shape(signals[name]))
        values: list[float] = []
        commands = self._in_order(controller(signals))
        for variable, command in zip(self._commanded.variables, commands, strict=True):
            array = np.asarray(command)
            fits = array.dtype.kind in "biuf" and array.size == variable.size
            if not fits or not np.isfinite(array).all():
                raise SimulatorError(f"the controller gave {command!r:.80} for {variable.name}")
            error = action[self._input_places[variable]] if variable in self._input_places else 0
            values += (array.ravel() + np.array(error, float)).tolist()
        return self._commanded.nearest(values)

    def _in_order(self, commands: Any) -> Sequence[Any]:
        wanted = [each.name for each in self._commanded.variables]
        if isinstance(commands, Mapping):
            if commands.keys() == set(wanted):
                return [commands[name] for name in wanted]
        elif len(wanted) == 1:
            return [commands]
        elif np.iterable(commands) and len(listed := list(commands)) == len(wanted):
            return listed
        raise SimulatorError(
            f"the controller must give one value for each of {wanted}, not {commands!r:.80}"
        )
