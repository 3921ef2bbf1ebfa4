"""`<LongitudinalDistanceAction>`."""

from ..distances import Measure
from ..document import Element
from ..entities import Entity
from ..world import World
from .base import Motion

_REACHED = 0.1  # m
_SIDES = {"trailingReferencedEntity": 1, "leadingReferencedEntity": -1, "any": 0}


class LongitudinalDistance(Motion):
    """Puts the actor at a distance from another entity, and gives it that one's speed."""

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        element.only(
            "entityRef distance timeGap freespace continuous displacement coordinateSystem"
        )
        if element.has("distance") == element.has("timeGap"):
            element.refuse("needs either distance or timeGap")
        self._other, self._measure = world.entity(element), Measure(element, "longitudinal")
        self._distance, self._time_gap = element.amount("distance", 0), element.amount("timeGap", 0)
        self._is_continuous = element.flag("continuous")
        self._displacement = element.choice("displacement", _SIDES, "trailingReferencedEntity")

    def start(self) -> None:
        self._side = _SIDES[self._displacement]

    def advance(self, time_step: float) -> None:
        actor, other = self.actor, self._other
        if actor.is_driven or not other.is_present:
            self.stop()
            return
        actor.set_speed(other.speed)
        actor.target_speed = other.speed
        excess = self._excess()
        if abs(excess) < _REACHED and not self._is_continuous:
            self.end()
        # On a bend, a metre along the lane is not a metre of the distance.
        for _ in range(8):
            actor.put(actor.along_lane(excess))
            if abs(excess) < _REACHED or abs(excess := self._excess()) < 1e-3:
                break

    def _excess(self) -> float:
        """How far the actor must move forward."""
        if (span := self._measure.span(self.actor, self._other)) is None:
            self.element.refuse(f"finds no road from {self.actor.name} to {self._other.name}")
        self._side = self._side or (1 if sum(span) >= 0 else -1)
        wanted = self._distance + self._time_gap * abs(self._other.speed)
        return span[0] - wanted if self._side > 0 else span[1] + wanted
