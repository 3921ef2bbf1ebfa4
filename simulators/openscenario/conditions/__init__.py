"""Triggers, and the edges and delays of their conditions.

A kind of condition is a function in `by_entity.py` or `by_value.py`, with a row in its table.
"""

from collections import deque
from collections.abc import Callable

from ..document import Element
from ..rules import EPSILON
from ..world import World
from . import by_entity, by_value

_EDGES: dict[str, Callable[[bool, bool], bool]] = {
    "none": lambda before, now: now,
    "rising": lambda before, now: now and not before,
    "falling": lambda before, now: before and not now,
    "risingOrFalling": lambda before, now: before != now,
}


class Condition:
    """A test, as its edge and its delay pass it on. The first evaluation sees no edge."""

    def __init__(self, element: Element, world: World) -> None:
        element.only("name delay conditionEdge", "ByEntityCondition ByValueCondition")
        self._world, self._delay = world, element.amount("delay")
        self._edge = _EDGES[element.choice("conditionEdge", _EDGES)]
        inner = element.child()
        self._test = (by_entity if inner.tag == "ByEntityCondition" else by_value).build(
            inner, world
        )
        self.reset()

    def reset(self) -> None:
        self._before: bool | None = None
        self._changes: deque[tuple[float, bool]] = deque()
        self._newest = self._delayed = False

    def holds(self) -> bool:
        now = self._test()
        value = self._edge(now if self._before is None else self._before, now)
        self._before = now
        if not self._delay:
            return value
        time, changes = self._world.time, self._changes
        if value != self._newest:
            self._newest = value
            changes.append((time + self._delay - EPSILON, value))
        was_true = False  # an edge must not be lost between two steps
        while changes and changes[0][0] <= time:
            self._delayed = changes.popleft()[1]
            was_true = was_true or self._delayed
        return was_true or self._delayed


class Trigger:
    """Fires when all the conditions of any one group hold."""

    def __init__(self, element: Element, world: World) -> None:
        element.only(children="ConditionGroup")
        self._groups = []
        for group in element.children():
            group.only(children="Condition")
            if not group.written:
                group.refuse("needs <Condition>")
            self._groups.append([Condition(each, world) for each in group.children()])

    @classmethod
    def of(cls, owner: Element, tag: str, world: World) -> "Trigger | None":
        """None if the owner has no such trigger, or an empty one."""
        element = owner.find(tag)
        return cls(element, world) if element is not None and element.written else None

    def fires(self) -> bool:
        # Every condition is evaluated, or its edge and its delay would miss a step.
        fires = False
        for group in self._groups:
            holds = True
            for condition in group:
                holds &= condition.holds()
            fires |= holds
        return fires

    def reset(self) -> None:
        for group in self._groups:
            for condition in group:
                condition.reset()
