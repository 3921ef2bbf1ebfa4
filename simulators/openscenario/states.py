"""The states that every element of a storyboard goes through."""

from .world import World

INITIAL, STANDBY, RUNNING, COMPLETE = "initState", "standbyState", "runningState", "completeState"
START, END, STOP, SKIP = "startTransition", "endTransition", "stopTransition", "skipTransition"


class Stateful:
    """An element's state, and the transitions that it has made.

    Attributes:
        kind: As `storyboardElementType` has it.
        path: The names from its story's down to its own.
        transitions: For each, how often it was made, and the round in which it last was.
    """

    def __init__(self, kind: str, path: tuple[str, ...], world: World) -> None:
        self.kind, self.path, self.world = kind, path, world
        self.state = INITIAL
        self.transitions: dict[str, tuple[int, int]] = dict.fromkeys(
            (START, END, STOP, SKIP), (0, 0)
        )
        world.elements.append(self)

    def change(self, transition: str, state: str) -> None:
        self.transitions[transition] = self.transitions[transition][0] + 1, self.world.round
        self.state = state
