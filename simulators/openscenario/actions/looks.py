"""Actions that change only how things look, and so are passed over."""

from ..document import Element
from ..entities import Entity
from ..world import World
from .base import Action, PrivateAction


class Appearance(PrivateAction):
    """Lights and animations."""

    suits_a_driver = True


class Visibility(PrivateAction):
    """Hiding an entity from the picture. To hide it from sensors or traffic is more than looks."""

    suits_a_driver = True

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        for name in ("sensors", "traffic"):
            if not element.flag(name):
                element.refuse(f'with {name}="false" is not supported')


class Environment(Action):
    """Weather and the time of day. A change of friction is more than looks."""

    def __init__(self, element: Element, world: World) -> None:
        super().__init__(element, world)
        road = element.child("Environment").find("RoadCondition")
        if road is not None and road.number("frictionScaleFactor") != 1:
            road.refuse("with a frictionScaleFactor other than 1 is not supported")
