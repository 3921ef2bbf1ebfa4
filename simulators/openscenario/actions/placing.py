"""Actions that put an entity somewhere, or take it away."""

from .. import positions
from ..document import Element
from ..entities import Entity
from ..world import World
from .base import Action, PrivateAction


class Teleport(PrivateAction):
    """Puts the actor at a position. After `<Init>`, that stops whatever was moving it."""

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        element.only(children="Position")
        self._position = world.checked(element.child())
        actor.can_be_placed = True

    def begin(self, is_initial: bool = False) -> None:
        super().begin()
        if not self.actor.is_driven:
            place = positions.resolve(self._position, self.world)
            for action in () if is_initial else list(self.actor.actions):
                action.stop()
            self.actor.keeps_to_lane = False
            self.actor.put(place)


class AddOrDelete(Action):
    """`<EntityAction>`."""

    def __init__(self, element: Element, world: World) -> None:
        super().__init__(element, world)
        element.only("entityRef", "AddEntityAction DeleteEntityAction")
        self._entity, kind = world.entity(element), element.child()
        is_added = kind.tag == "AddEntityAction"
        self._position = world.checked(kind.child("Position")) if is_added else None
        self._entity.can_be_placed |= is_added

    def start(self) -> None:
        entity = self._entity
        if self._position is None:
            entity.is_present, entity.is_deleted = False, True
            for action in list(entity.actions):
                action.stop()
        elif not entity.is_present:
            entity.is_deleted = entity.keeps_to_lane = False
            entity.put(positions.resolve(self._position, self.world))
