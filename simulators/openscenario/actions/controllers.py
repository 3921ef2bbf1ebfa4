"""Actions on an entity's controller. The player runs none: it notes what the scenario asks for."""

from ..document import Element
from ..entities import Entity
from ..world import World
from .base import PrivateAction


class ActivateController(PrivateAction):
    """Turns the controller on or off in each domain that it names."""

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        self._domains = {
            domain: element.flag(attribute)
            for domain, attribute in self._read().items()
            if element.has(attribute)
        }
        self.suits_a_driver = all(self._domains.values())  # who never hands a domain back

    def _read(self) -> dict[str, str]:
        """The attribute of each domain."""
        self.element.only(
            "lateral longitudinal lighting animation controllerRef objectControllerRef"
        )
        return {"lateral": "lateral", "longitudinal": "longitudinal"}

    def start(self) -> None:
        for domain, is_active in self._domains.items():
            if is_active:
                self.actor.controller_domains.add(domain)
            else:
                self.actor.controller_domains.discard(domain)


class AssignController(ActivateController):
    """Gives the actor a controller, and may turn it on."""

    def _read(self) -> dict[str, str]:
        self.element.only(
            "activateLateral activateLongitudinal activateLighting activateAnimation",
            "Controller ObjectController CatalogReference",
        )
        self.element.child()
        self.actor.has_controller = True
        return {"lateral": "activateLateral", "longitudinal": "activateLongitudinal"}


class OverrideController(PrivateAction):
    """Version 1.0 demands this beside each assignment, so one that overrides nothing is taken."""

    suits_a_driver = True

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        for each in element.children():
            if each.flag("active"):
                each.refuse('with active="true" is not supported')
