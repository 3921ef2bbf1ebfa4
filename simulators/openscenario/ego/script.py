"""What a scenario does when nobody interferes: how long it lasts, and what happens in it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ast_sampling import InputError, one_of

from ...adapter import warn_once
from ...geometry import gap_at_rest
from ..actions.base import PrivateAction
from ..actions.placing import Teleport
from ..entities import Entity
from ..player import Player

_EGO_NAMES = {"ego", "egovehicle", "egocar", "hero", "vut", "host"}
_LONGEST = 900.0  # s, to wait for a stop trigger
_LONGEST_WITHOUT_TRIGGER = 120.0  # s
_AFTERMATH = 15.0  # s after the last event, in a scenario that never stops


def find_ego(entities: Mapping[str, Entity], name: str | None) -> str:
    """The one that is named, or is called the ego, or alone has a controller, or alone drives."""
    vehicles = [each for each in entities.values() if each.kind == "Vehicle"]
    if name is not None:
        if entities[one_of("entity for ego:", name, entities)] not in vehicles:
            raise InputError(f"the ego must be a vehicle, and {name} is a {entities[name].kind}")
        return name
    called = [each for each in vehicles if each.name.lower().replace("_", "") in _EGO_NAMES]
    found = called or [each for each in vehicles if each.has_controller] or vehicles
    if not found:
        raise InputError("the scenario has no vehicle for a controller to drive")
    if len(found) > 1:
        raise InputError(
            f"the ego could be any of {', '.join(each.name for each in found)}. "
            f'Say which, as in ego = "{found[0].name}"'
        )
    return found[0].name


def warn_of_dropped_actions(player: Player, name: str) -> None:
    """Of all that a new player may ask of the ego, since a driver changes which triggers fire."""
    ego = player.entities[name]
    for action in (*ego.actions, *player.world.story_actions):
        if isinstance(action, PrivateAction) and action.actor is ego and not action.suits_a_driver:
            element = action.element
            if isinstance(action, Teleport):  # without it, the encounter would be another one
                element.refuse(f"cannot move {name}, which a controller drives. Place it in <Init>")
            warn_once(f"{element.where}: <{element.tag}>", f"on {name} once the controller drives")


@dataclass(frozen=True)
class Script:
    """One run with no controller and no disturbance.

    Attributes:
        seconds: Until it stops, or if it never does, until a while after its last event.
        contact: When the ego first touches another, or else -inf.
        met: Which one that is.
        manoeuvres: The actions that others begin before that, as in `Player.begun`.
        moving: The entities that ever move.
        activates: Whether the scenario itself turns the ego's controller on.
        absent: The entities that are never in the scene.
    """

    seconds: float
    contact: float
    met: str | None
    manoeuvres: frozenset[tuple[str, int]]
    moving: frozenset[str]
    activates: bool
    absent: frozenset[str]


def rehearse(player: Player, name: str) -> Script:
    ego = player.entities[name]
    others = [each for each in player.entities.values() if each is not ego]
    longest = _LONGEST if player.has_stop_trigger else _LONGEST_WITHOUT_TRIGGER
    contact, last_event, activates = -math.inf, 0.0, ego.controller_active
    begun, met = set(player.begun), None
    absent = [each for each in others if not each.is_present]
    while not player.is_over and player.time < longest:
        player.step()
        activates = activates or ego.controller_active
        if absent:
            absent = [each for each in absent if not each.is_present]
        if contact < 0:
            if len(player.begun) > len(begun):
                begun, last_event = set(player.begun), player.time
            if met := next((other.name for other in others if _touch(ego, other)), None):
                contact = last_event = player.time
    return Script(
        player.time if player.is_over else last_event + _AFTERMATH,
        contact,
        met,
        frozenset(each for each in begun if each[0] != name),
        frozenset(each.name for each in others if each.travelled > 0),
        activates,
        frozenset(each.name for each in absent),
    )


def _touch(ego: Entity, other: Entity) -> bool:
    reach = ego.length + ego.width + other.length + other.width
    is_near = other.is_present and math.hypot(other.x - ego.x, other.y - ego.y) < reach
    return is_near and gap_at_rest(ego.box, other.box) <= 0
