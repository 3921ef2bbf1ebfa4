"""The storyboard's state machine: stories, acts, maneuver groups, maneuvers, events, actions."""

from collections.abc import Sequence

from . import actions
from .actions.base import Action
from .conditions import Trigger
from .document import Element
from .entities import Entity
from .states import COMPLETE, END, INITIAL, RUNNING, SKIP, STANDBY, START, STOP, Stateful
from .world import World

# tag: its kind, its attributes, the tag of its parts, and its other children
_LEVELS = {
    "Story": ("story", "name", "Act", "ParameterDeclarations"),
    "Act": ("act", "name", "ManeuverGroup", "StartTrigger StopTrigger"),
    "ManeuverGroup": (
        "maneuverGroup",
        "name maximumExecutionCount",
        "Maneuver",
        "Actors CatalogReference",
    ),
    "Maneuver": ("maneuver", "name", "Event", "ParameterDeclarations"),
    "Event": ("event", "name priority maximumExecutionCount", "Action", "StartTrigger"),
}
_PRIORITIES = ("override", "overwrite", "skip", "parallel")


class ActionNode(Stateful):
    """An `<Action>`, which runs once for each actor and is complete when all of those are."""

    def __init__(
        self, element: Element, path: tuple[str, ...], actors: Sequence[Entity], world: World
    ) -> None:
        element.only("name", "GlobalAction PrivateAction")
        super().__init__("action", (*path, element.text("name")), world)
        self._actions = actions.build(element.child(), actors, world)
        world.story_actions += self._actions

    def enter(self) -> None:
        self.change(START, RUNNING)
        for action in self._actions:
            action.begin()

    def step(self, time_step: float) -> None:
        for action in self._actions:
            if action.is_running:
                action.step(time_step)

    def settle(self) -> None:
        if not any(action.is_running for action in self._actions):
            self.change(STOP if any(each.was_stopped for each in self._actions) else END, COMPLETE)

    def stop(self) -> None:
        if self.state == RUNNING:
            for action in self._actions:
                action.stop()
            self.change(STOP, COMPLETE)

    def reset(self) -> None:
        self.state = INITIAL


class Node(Stateful):
    """An element above the actions. It is complete when all its parts are."""

    def __init__(
        self, element: Element, path: tuple[str, ...], actors: Sequence[Entity], world: World
    ) -> None:
        kind, attributes, part, others = _LEVELS[element.tag]
        element.only(attributes, f"{part} {others}")
        super().__init__(kind, (*path, element.text("name")), world)
        self._runs, self._most_runs = 0, element.integer("maximumExecutionCount", 1)
        if self._most_runs < 1:
            element.refuse_value("maximumExecutionCount", "at least 1")
        self._priority = element.choice("priority", _PRIORITIES) if kind == "event" else "parallel"
        self._start = Trigger.of(element, "StartTrigger", world)
        self._stop = Trigger.of(element, "StopTrigger", world)
        if kind == "maneuverGroup":
            actors = _actors(element.child("Actors"), world)
        parts = element.children(part)
        if kind == "maneuverGroup":
            for stray in element.children():
                if stray.tag not in ("Actors", "Maneuver"):
                    stray.refuse(f"is no maneuver, but {element.where} refers to it as one")
        self._nodes = [Node(each, self.path, actors, world) for each in parts if kind != "event"]
        self._actions = [
            ActionNode(each, self.path, actors, world) for each in parts if kind == "event"
        ]
        self._parts: list[Node | ActionNode] = [*self._nodes, *self._actions]

    def enter(self) -> None:
        self.state = STANDBY
        if self._start is None and self.kind != "event":
            self._run()

    def evaluate(self, siblings: Sequence["Node"]) -> None:
        """Start and stop what the triggers say, here and below."""
        if self._stop is not None and self.state == RUNNING and self._stop.fires():
            self.stop()
        if self.state == STANDBY and (self._start is None or self._start.fires()):
            running = [each for each in siblings if each.state == RUNNING]
            if self._priority == "skip" and running:
                self.change(SKIP, STANDBY)
                return
            if self._priority in ("override", "overwrite"):
                for each in running:
                    each.stop()
            self._run()
        if self.state == RUNNING:
            for node in self._nodes:
                if node.state != COMPLETE:
                    node.evaluate(self._nodes)

    def step(self, time_step: float) -> None:
        for part in self._parts:
            if part.state == RUNNING:
                part.step(time_step)

    def settle(self) -> None:
        """End whatever has nothing left to do, from the actions up."""
        is_done = True
        for part in self._parts:
            if part.state == RUNNING:
                part.settle()
            is_done = is_done and part.state == COMPLETE
        if is_done and self._runs >= self._most_runs:
            self.change(END, COMPLETE)
        elif is_done:
            runs = self._runs
            self.reset()
            self._runs = runs
            self.change(END, STANDBY)

    def stop(self) -> None:
        if self.state in (STANDBY, RUNNING):
            for part in self._parts:
                part.stop()
            self.change(STOP, COMPLETE)

    def reset(self) -> None:
        self.state, self._runs = INITIAL, 0
        for part in self._parts:
            part.reset()
        if self._start is not None:
            self._start.reset()

    def _run(self) -> None:
        self._runs += 1
        self.change(START, RUNNING)
        for part in self._parts:
            part.enter()


class Storyboard:
    """All of a `<Storyboard>`. Whatever it cannot play is refused as it is built."""

    def __init__(self, element: Element, world: World) -> None:
        element.only(children="Init Story StopTrigger")
        self._world = world
        self._init = _initial_actions(element.child("Init").child("Actions"), world)
        self._stories = [Node(each, (), (), world) for each in element.children("Story")]
        self._stop = Trigger.of(element, "StopTrigger", world)
        while world.last_checks:
            world.last_checks.pop(0)()

    @property
    def has_stop_trigger(self) -> bool:
        return self._stop is not None

    def begin(self) -> None:
        for action in self._init:
            action.begin(is_initial=True)
        for story in self._stories:
            story.enter()

    def step(self, time_step: float) -> None:
        """Evaluate the triggers, step the actions, move the entities, and end what is done."""
        self._world.round += 1
        stories = self._stories = [each for each in self._stories if each.state == RUNNING]
        for story in stories:
            story.evaluate(())
        if self._init:
            self._init = [each for each in self._init if each.is_running]
            for action in self._init:
                action.step(time_step)
        for story in stories:
            story.step(time_step)
        for entity in self._world.entities.values():
            if entity.is_present:
                entity.move(time_step)
        for story in stories:
            story.settle()

    def should_stop(self) -> bool:
        return self._stop is not None and self._stop.fires()


def _actors(element: Element, world: World) -> list[Entity]:
    element.only("selectTriggeringEntities", "EntityRef")
    if element.flag("selectTriggeringEntities", False):
        element.refuse('with selectTriggeringEntities="true" is not supported. Name the actors')
    return list(dict.fromkeys(world.entity(each) for each in element.children()))


def _initial_actions(element: Element, world: World) -> list[Action]:
    """In the file's order, except that an entity comes after those that it is placed by."""
    element.only(children="GlobalAction Private")
    ordered = [
        action
        for each in element.children("GlobalAction")
        for action in actions.build(each, (), world)
    ]
    own: dict[Entity, list[Action]] = {}
    for private in element.children("Private"):
        private.only("entityRef", "PrivateAction")
        entity = world.entity(private)
        for each in private.children():
            own.setdefault(entity, []).extend(actions.build(each, [entity], world))

    def add(entity: Entity) -> None:
        waiting = own.pop(entity, [])
        for action in waiting if own else ():
            for each in action.element.walk():
                if each.has("entityRef"):
                    add(world.entity(each))
        ordered.extend(waiting)

    while own:
        add(next(iter(own)))
    return ordered
