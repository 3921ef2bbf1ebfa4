"""What all actions share: starting, ending, and taking an entity over from one another."""

from abc import ABC, abstractmethod

from ..document import Element
from ..entities import Entity
from ..roads import Place
from ..world import World

LONGITUDINAL, LATERAL = frozenset({"longitudinal"}), frozenset({"lateral"})


class Action:
    """An action that is over in the step in which it starts.

    A subclass reads its element when it is made, and there refuses what it cannot play.
    """

    def __init__(self, element: Element, world: World) -> None:
        self.element, self.world = element, world
        self.is_running = self.was_stopped = False

    def begin(self, is_initial: bool = False) -> None:
        self.is_running, self.was_stopped = True, False
        self.start()

    def start(self) -> None:
        """Take effect, or note where things stand."""

    def step(self, time_step: float) -> None:
        """Called before the entities move."""
        self.end()

    def end(self) -> None:
        self.is_running = False

    def stop(self) -> None:
        if self.is_running:
            self.was_stopped = True
            self.end()


class PrivateAction(Action):
    """An action on one entity.

    Attributes:
        suits_a_driver: Whether it still does its job on a driven actor. If not, the user is warned.
    """

    suits_a_driver = False

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, world)
        self.actor = actor


class Motion(PrivateAction):
    """An action that lasts, and has its `domains` of the actor's motion to itself meanwhile."""

    domains = LONGITUDINAL

    def __init__(self, element: Element, actor: Entity, world: World) -> None:
        super().__init__(element, actor, world)
        world.motions.add((actor.name, element.line))

    def begin(self, is_initial: bool = False) -> None:
        for other in list(self.actor.actions):
            if other.domains & self.domains:
                other.stop()
        self.actor.actions.append(self)
        self.world.begun.add((self.actor.name, self.element.line))
        super().begin()

    def step(self, time_step: float) -> None:
        if self.actor.is_present:
            self.advance(time_step)
        else:
            self.stop()

    def advance(self, time_step: float) -> None:
        """Set the actor's speed for this step, and call `end` when the goal is reached."""

    def end(self) -> None:
        if self.is_running:
            self.actor.actions.remove(self)
        super().end()


class Steering(Motion, ABC):
    """A motion that says where its actor goes, which otherwise follows its lane."""

    domains = LATERAL

    def begin(self, is_initial: bool = False) -> None:
        super().begin()
        if self.is_running:
            self.actor.steering = self

    @abstractmethod
    def move(self, time_step: float) -> Place:
        """The actor's scripted place at the end of the step."""

    def keep_up(self, time_step: float) -> None:
        """Called in place of `move` for a driven actor, whose driver overrides the action."""
        self.end()

    def end(self) -> None:
        if self.actor.steering is self:
            self.actor.steering = None
        super().end()
