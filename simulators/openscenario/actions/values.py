"""`<VariableAction>`, and the `<ParameterAction>` that it replaced in version 1.2."""

import operator

from ..document import Element, as_number
from ..world import World
from .base import Action

_CHANGES = {"AddValue": operator.add, "MultiplyByValue": operator.mul}


class SetValue(Action):
    """Sets or changes a value, which conditions see. Attributes keep the value that they had."""

    def __init__(self, element: Element, world: World) -> None:
        super().__init__(element, world)
        element.only("variableRef parameterRef", "SetAction ModifyAction")
        self._values = world.variables if element.tag == "VariableAction" else world.parameters
        self._name = self._values.named_by(element)
        self._how = element.child()
        if self._how.tag == "SetAction":
            self._values.typed(self._name, self._how.value("value"), self._how)
        else:
            self._how = self._how.child("Rule").child(*_CHANGES)
            self._how.number("value")
            if isinstance(self._values.now[self._name], str | bool):
                self._how.refuse(f"needs a number, which {self._name} is not")

    def start(self) -> None:
        how, now = self._how, self._values.now
        value = how.value("value")
        if how.tag in _CHANGES:
            value = _CHANGES[how.tag](as_number(now[self._name]), how.number("value"))
        now[self._name] = self._values.typed(self._name, value, how)
