"""The actions that can be played. To add one, subclass `Action` and give it a row here."""

from collections.abc import Callable, Sequence

from ..document import Element
from ..entities import Entity
from ..world import World
from .base import Action
from .controllers import ActivateController, AssignController, OverrideController
from .distance import LongitudinalDistance
from .lateral import LaneChange, LaneOffset
from .looks import Appearance, Environment, Visibility
from .placing import AddOrDelete, Teleport
from .routing import AcquirePosition, AssignRoute, FollowTrajectory
from .speed import Speed
from .synchronize import Synchronize
from .values import SetValue

_PRIVATE: dict[str, Callable[[Element, Entity, World], Action]] = {
    "AcquirePositionAction": AcquirePosition,
    "ActivateControllerAction": ActivateController,
    "AppearanceAction": Appearance,
    "AssignControllerAction": AssignController,
    "AssignRouteAction": AssignRoute,
    "FollowTrajectoryAction": FollowTrajectory,
    "LaneChangeAction": LaneChange,
    "LaneOffsetAction": LaneOffset,
    "LongitudinalDistanceAction": LongitudinalDistance,
    "OverrideControllerValueAction": OverrideController,
    "SpeedAction": Speed,
    "SynchronizeAction": Synchronize,
    "TeleportAction": Teleport,
    "VisibilityAction": Visibility,
}
_GLOBAL: dict[str, Callable[[Element, World], Action]] = {
    "EntityAction": AddOrDelete,
    "EnvironmentAction": Environment,
    "ParameterAction": SetValue,
    "VariableAction": SetValue,
}
_GROUPS = ("LongitudinalAction", "LateralAction", "RoutingAction")


def build(element: Element, actors: Sequence[Entity], world: World) -> list[Action]:
    """The actions of a `<GlobalAction>`, or of a `<PrivateAction>` for each of the actors."""
    inner = element.child()
    if element.tag == "GlobalAction":
        if inner.tag not in _GLOBAL:
            inner.refuse()
        return [_GLOBAL[inner.tag](inner, world)]
    kinds = [inner.child() if inner.tag in _GROUPS else inner]
    if inner.tag == "ControllerAction":
        kinds = inner.children()
    for kind in kinds:
        if kind.tag not in _PRIVATE:
            kind.refuse()
        if not actors:
            kind.refuse("has no actor. Name one in the <Actors> of its <ManeuverGroup>")
    return [_PRIVATE[kind.tag](kind, actor, world) for actor in actors for kind in kinds]
