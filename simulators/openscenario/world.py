"""What actions and conditions see of a scenario that is being played."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from . import positions
from .document import Element, Value
from .entities import Entity
from .parameters import TYPES, declarations, nearest, typed
from .roads import Network, Place

if TYPE_CHECKING:
    from .actions.base import Action
    from .routes import Route
    from .states import Stateful


class Values:
    """The variables, or the parameters, as actions change them."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._types: dict[str, str] = {}
        self.now: dict[str, Value] = {}

    def declare(self, name: str, kind: str, value: Value, element: Element) -> None:
        if name in self.now:
            element.refuse(f"declares {name} a second time")
        self._types[name] = kind
        self.now[name] = self.typed(name, value, element)

    def named_by(self, element: Element) -> str:
        name = element.text(f"{self._noun}Ref")
        if name not in self.now:
            element.refuse(
                f"names no {self._noun} of the scenario: {name}. {nearest(name, self.now)}"
            )
        return name

    def typed(self, name: str, value: Value, element: Element) -> Value:
        return typed(value, self._types[name], element, name)


class World:
    """The clock, the road, the entities and the variables.

    Attributes:
        time_before: The time a step ago.
        story_actions: All that are not in `<Init>`.
        round: How often the triggers have been evaluated.
        elements: The storyboard's elements, for conditions on their states.
        motions, begun: The actor and the line of each lasting action, and of those that started.
        last_checks: Those that must wait until all the elements are known.
    """

    def __init__(self, root: Element, values: dict[str, Value], network: Network) -> None:
        self.time, self.round, self.network = 0.0, 0, network
        self.minor_version = root.child("FileHeader").integer("revMinor")
        self.time_before = -math.inf
        self.story_actions: list[Action] = []
        self.elements: list[Stateful] = []
        self.motions: set[tuple[str, int]] = set()
        self.begun: set[tuple[str, int]] = set()
        self.last_checks: list[Callable[[], object]] = []
        self.entities: dict[str, Entity] = {}
        listed = root.child("Entities")
        listed.only(children="ScenarioObject")
        for element in listed.children():
            entity = Entity(element, network)
            if self.entities.setdefault(entity.name, entity) is not entity:
                element.refuse(f"declares {entity.name} a second time")
        self.parameters, self.variables = Values("parameter"), Values("variable")
        for name, each in declarations(root).items():
            self.parameters.declare(name, each.text("parameterType"), values[name], each)
        for group in root.children("VariableDeclarations"):
            for each in group.children():
                kind = each.choice("variableType", TYPES)
                self.variables.declare(each.text("name"), kind, each.value("value"), each)

    def entity(self, element: Element, attribute: str = "entityRef") -> Entity:
        if (name := element.text(attribute)) not in self.entities:
            element.refuse(
                f"names no entity of the scenario: {name}. {nearest(name, self.entities)}"
            )
        return self.entities[name]

    def present(self, entity: Entity, element: Element) -> Entity:
        if not entity.is_present:
            element.refuse(f"refers to {entity.name}, which has no position at {self.time:g} s")
        return entity

    def place_of(self, name: str, element: Element) -> Place:
        return self.present(self.entity(element), element).place

    def route_of(self, name: str) -> "Route | None":
        return self.entities[name].route

    def checked(self, element: Element) -> Element:
        """Refuse now what would stop a position, a route or a trajectory when it is used."""
        for each in element.walk():
            for name, text in each.attributes.items():
                if "$" in text and not each.tag.startswith("Parameter"):
                    each.value(name)
            if each.has("entityRef"):
                self.entity(each)
        positions.check(element)
        return element
