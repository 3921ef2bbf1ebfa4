"""Conditions on the clock, on variables and parameters, and on the storyboard itself."""

from collections.abc import Callable
from functools import cached_property

from ..document import Element
from ..parameters import nearest
from ..rules import EPSILON, number_test, value_test
from ..states import COMPLETE, END, RUNNING, SKIP, STANDBY, START, STOP, Stateful
from ..world import World

Test = Callable[[], bool]


def _simulation_time(element: Element, world: World) -> Test:
    element.only("value rule")
    test, rule, due = number_test(element), element.text("rule"), element.number("value") - EPSILON
    if rule in ("equalTo", "notEqualTo"):  # a time between two steps belongs to the later one
        return lambda: (world.time_before < due <= world.time) == (rule == "equalTo")
    return lambda: test(world.time)


def _named_value(element: Element, world: World) -> Test:
    element.only("value rule variableRef parameterRef")
    values = world.variables if element.tag == "VariableCondition" else world.parameters
    name = values.named_by(element)
    test = value_test(element, values.now[name])
    return lambda: test(values.now[name])


class _ElementState:
    """A state holds while it lasts. A transition holds once, just after it is made."""

    def __init__(self, element: Element, world: World) -> None:
        element.only("storyboardElementType storyboardElementRef state")
        self._element, self._world, self._seen = element, world, 0
        self._state = element.choice("state", (STANDBY, RUNNING, COMPLETE, START, END, STOP, SKIP))
        world.last_checks.append(lambda: self._target)

    @cached_property
    def _target(self) -> Stateful:
        element = self._element
        kind = element.choice(
            "storyboardElementType",
            ("story", "act", "maneuverGroup", "maneuver", "event", "action"),
        )
        name = element.text("storyboardElementRef")
        path = tuple(name.split("::"))
        alike = [each for each in self._world.elements if each.kind == kind]
        found = [each for each in alike if each.path[-len(path) :] == path]
        if not found:
            hint = nearest(name, (each.path[-1] for each in alike))
            element.refuse(f"names no {kind} of the storyboard: {name}. {hint}")
        if len(found) > 1:
            paths = " and ".join("::".join(each.path) for each in found)
            element.refuse(f"names {name}, which fits {paths}. Give the longer name")
        return found[0]

    def __call__(self) -> bool:
        target = self._target
        # What ran for less than a step was running too.
        transition = START if self._state == RUNNING else self._state
        count, made = target.transitions.get(transition, (0, 0))
        is_new, self._seen = count != self._seen and made >= self._world.round - 1, count
        return is_new or target.state == self._state


_KINDS: dict[str, Callable[[Element, World], Test]] = {
    "ParameterCondition": _named_value,
    "SimulationTimeCondition": _simulation_time,
    "StoryboardElementStateCondition": _ElementState,
    "VariableCondition": _named_value,
}


def build(element: Element, world: World) -> Test:
    kind = element.child()
    if kind.tag not in _KINDS:
        kind.refuse()
    return _KINDS[kind.tag](kind, world)
