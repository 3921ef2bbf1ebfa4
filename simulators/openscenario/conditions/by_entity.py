"""Conditions on a triggering entity. None holds of an entity that is not present."""

import math
from collections.abc import Callable

from ...adapter import warn_once
from ...geometry import gap_at_rest
from .. import positions
from ..distances import ATTRIBUTES, Measure
from ..document import Element
from ..entities import Entity
from ..roads import Place
from ..rules import EPSILON, number_test
from ..world import World

Test = Callable[[Entity], bool]
_Target = Callable[[], Entity | Place | None]
_OBJECT_TYPES = {"vehicle": "Vehicle", "pedestrian": "Pedestrian", "miscellaneous": "MiscObject"}


def _speed(element: Element, world: World) -> Test:
    element.only("value rule direction")
    element.choice("direction", ("longitudinal",), "")
    test = number_test(element)
    return lambda entity: test(entity.speed)


def _relative_speed(element: Element, world: World) -> Test:
    element.only("value rule entityRef")
    test, other = number_test(element), world.entity(element)
    return lambda entity: other.is_present and test(entity.speed - other.speed)


def _acceleration(element: Element, world: World) -> Test:
    element.only("value rule direction")
    element.choice("direction", ("longitudinal",), "")
    test = number_test(element)
    return lambda entity: test(entity.acceleration)


def _stand_still(element: Element, world: World) -> Test:
    element.only("duration")
    duration = element.amount("duration")
    return lambda entity: entity.standing_time > duration + EPSILON


def _traveled_distance(element: Element, world: World) -> Test:
    element.only("value")
    distance = element.number("value")
    return lambda entity: entity.travelled >= distance - EPSILON


def _angle(element: Element, world: World) -> Test:
    element.only("angle angleTolerance angleType coordinateSystem")
    element.choice("angleType", ("heading",))
    element.choice("coordinateSystem", ("world",), "")
    angle, tolerance = element.number("angle"), element.amount("angleTolerance") + EPSILON
    before: dict[Entity, tuple[int, float]] = {}

    def test(entity: Entity) -> bool:
        # A long step can turn an entity right through a narrow tolerance.
        error = math.remainder(entity.heading - angle, math.tau)
        then, last = before.get(entity, (-2, error))
        before[entity] = world.round, error
        has_passed = then == world.round - 1 and last * error < 0 and abs(last - error) < 0.5
        return abs(error) < tolerance or has_passed

    return test


def _collision(element: Element, world: World) -> Test:
    element.only(children="EntityRef ByType")
    if (target := element.child()).tag == "EntityRef":
        others = [world.entity(target)]
    else:
        kind = _OBJECT_TYPES[target.choice("type", _OBJECT_TYPES)]
        others = [each for each in world.entities.values() if each.kind == kind]

    def touch(one: Entity, other: Entity) -> bool:
        reach = math.hypot(one.length, one.width) + math.hypot(other.length, other.width)
        return (
            math.dist(one.centre, other.centre) <= reach / 2
            and gap_at_rest(one.box, other.box) <= EPSILON
        )

    return lambda entity: any(
        other.is_present and other is not entity and touch(entity, other) for other in others
    )


def _target(element: Element, world: World) -> _Target:
    """The entity or the position that an element names, if it is there."""
    if (position := element.find("Position")) is not None:
        world.checked(position)
        needed = [world.entity(each) for each in position.walk() if each.has("entityRef")]
        if not needed:
            place = positions.resolve(position, world)
            return lambda: place
        return lambda: (
            positions.resolve(position, world) if all(each.is_present for each in needed) else None
        )
    other = world.entity(element.find("EntityRef") or element)
    return lambda: other if other.is_present else None


def _distance(element: Element, world: World) -> Test:
    element.only(f"value rule entityRef {ATTRIBUTES}", "Position")
    test, target, measure = number_test(element), _target(element, world), Measure(element)

    def holds(entity: Entity) -> bool:
        if (other := target()) is None:
            return False
        distance = measure.between(entity, other)
        return test(math.inf if distance is None else abs(distance))

    return holds


def _reach_position(element: Element, world: World) -> Test:
    element.only("tolerance", "Position")
    tolerance, target = element.amount("tolerance"), _target(element, world)
    return lambda entity: (
        (goal := target()) is not None
        and math.hypot(goal.x - entity.x, goal.y - entity.y) <= tolerance
    )


def _time_headway(element: Element, world: World) -> Test:
    element.only(f"value rule entityRef {ATTRIBUTES}")
    test, target, measure = number_test(element), _target(element, world), Measure(element)

    def holds(entity: Entity) -> bool:
        if (other := target()) is None or entity.speed < EPSILON:
            return False
        distance = measure.between(entity, other)
        return (
            test(math.inf) if distance is None else distance >= 0 and test(distance / entity.speed)
        )

    return holds


def _time_to_collision(element: Element, world: World) -> Test:
    element.only(f"value rule {ATTRIBUTES}", "TimeToCollisionConditionTarget")
    test, measure = number_test(element), Measure(element)
    target = _target(element.child(), world)

    def holds(entity: Entity) -> bool:
        if (other := target()) is None or (distance := measure.between(entity, other)) is None:
            return False
        closing = measure.closing_speed(entity, other) * math.copysign(1, distance)
        return closing > EPSILON and test(abs(distance) / closing)

    return holds


_KINDS: dict[str, Callable[[Element, World], Test]] = {
    "AccelerationCondition": _acceleration,
    "AngleCondition": _angle,
    "CollisionCondition": _collision,
    "DistanceCondition": _distance,
    "ReachPositionCondition": _reach_position,
    "RelativeDistanceCondition": _distance,
    "RelativeSpeedCondition": _relative_speed,
    "SpeedCondition": _speed,
    "StandStillCondition": _stand_still,
    "TimeHeadwayCondition": _time_headway,
    "TimeToCollisionCondition": _time_to_collision,
    "TraveledDistanceCondition": _traveled_distance,
}


def build(element: Element, world: World) -> Callable[[], bool]:
    element.only(children="TriggeringEntities EntityCondition")
    triggering, kind = element.child("TriggeringEntities"), element.child("EntityCondition").child()
    if kind.tag not in _KINDS:
        kind.refuse()
    test = _KINDS[kind.tag](kind, world)
    if kind.has("rule") and kind.text("rule") == "equalTo" and kind.number("value"):
        warn_once(
            f"{kind.where}: <{kind.tag}> with equalTo",
            "unless a step lands on that very value. Use greaterOrEqual or lessOrEqual",
        )
    rule = all if triggering.choice("triggeringEntitiesRule", ("any", "all")) == "all" else any
    entities = [world.entity(each) for each in triggering.children()]
    if not entities:
        triggering.refuse("needs <EntityRef>")
    if len(entities) == 1:
        return lambda: entities[0].is_present and test(entities[0])
    return lambda: rule(each.is_present and test(each) for each in entities)
