"""Takes from a storyboard what moved the other entities, and keeps what it asks of the ego."""

from collections.abc import Iterator
from typing import Any

from lxml import etree
from lxml.builder import E

from ..document import Element
from ..recording import REPLAY_EGO
from .story import STORY, replaying

_PARTS = {
    "Story": ("Act",),
    "Act": ("ManeuverGroup",),
    "ManeuverGroup": ("Maneuver",),
    "Maneuver": ("Event",),
    "Event": ("Action",),
}
_MOVES = {
    "LateralAction",
    "LongitudinalAction",
    "RoutingAction",
    "SynchronizeAction",
    "TeleportAction",
}


def paired(node: Any, element: Element, *tags: str) -> list[tuple[Any, Element]]:
    """The children of an lxml node, each with what it means: parameters and catalogs resolved."""
    pairs = zip(node.iterchildren(etree.Element), element.children(), strict=True)
    return [(each, meant) for each, meant in pairs if not tags or meant.tag in tags]


class Pruning:
    """Changes the node of a <Storyboard> as it is made.

    Attributes:
        actors: The other entities that have lost an action.
        orphans: The conditions that are left, on the state of an element that has changed.
    """

    def __init__(self, node: Any, storyboard: Element, ego: str) -> None:
        self._ego, self._changed = ego, set[str]()
        self._conditions: list[tuple[Any, Element]] = []
        self.actors: set[str] = set()
        for story, meant in paired(node, storyboard, "Story"):
            if meant.text("name") == STORY:  # of an earlier export
                self.actors.update(_named(meant, "EntityRef"))
            if meant.text("name") == STORY or not self._prune(story, meant, []):
                node.remove(story)
        self.orphans = [
            (condition, meant)
            for condition, meant in self._conditions
            if node in condition.iterancestors()
            and any(
                each.text("storyboardElementRef").rpartition("::")[2] in self._changed
                for each in meant.walk()
                if each.tag == "StoryboardElementStateCondition"
            )
        ]

    def _prune(self, node: Any, element: Element, actors: list[str]) -> bool:
        """Whether anything is left of it."""
        if element.tag == "Action" or node.tag == "CatalogReference":
            return self._keeps(node, element, actors)
        parts, before = paired(node, element, *_PARTS[element.tag]), len(self._changed)
        for trigger in paired(node, element, "StartTrigger", "StopTrigger"):
            self._conditions += [each for group in paired(*trigger) for each in paired(*group)]
        if element.tag == "ManeuverGroup":
            ((listed, meant),) = paired(node, element, "Actors")
            actors = list(_named(meant, "EntityRef"))
            for each, reference in paired(listed, meant):
                if reference.text("entityRef") != self._ego:
                    listed.remove(each)
        lost = [each for each, meant in parts if not self._prune(each, meant, actors)]
        for each in lost:
            node.remove(each)
        if lost or len(self._changed) > before:
            self._changed.add(element.text("name"))
        return len(lost) < len(parts)

    def _keeps(self, node: Any, element: Element, actors: list[str]) -> bool:
        """For an action, or a catalog's maneuver, which is kept or dropped whole."""
        kinds = {each.child().tag for each in element.walk() if each.tag == "PrivateAction"}
        others = set(_named(element, "EntityAction")).union(actors if kinds else ()) - {self._ego}
        self.actors |= others
        if others and not (kinds and self._ego in actors):
            self._changed.update(each.text("name") for each in element.walk() if each.has("name"))
            return False
        if kinds & _MOVES:
            _unless_replaying(next(node.iterancestors("Event", "Act")))
        return True


def _named(element: Element, tag: str) -> Iterator[str]:
    return (each.text("entityRef") for each in element.walk() if each.tag == tag)


def _unless_replaying(owner: Any) -> None:
    """What moves the ego would take it off its recorded path."""
    if (trigger := owner.find("StartTrigger")) is None:
        stop = owner.find("StopTrigger")
        owner.insert(len(owner) if stop is None else owner.index(stop), trigger := E.StartTrigger())
    if trigger.find("ConditionGroup") is None:
        trigger.append(E.ConditionGroup())
    for group in trigger.iterchildren("ConditionGroup"):
        if group.find(f"Condition[@name='{REPLAY_EGO}']") is None:
            group.append(replaying(False))
