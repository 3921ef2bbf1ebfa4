"""What a simulator can ask about the place where it runs."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from .arrays import Floats
from .space import Space

# Set by a campaign, whose jobs each number their workers from 0.
WORKER_INDICES = "AST_SAMPLING_WORKER_INDICES"


@dataclass
class WorkerContext:
    """Which worker this is, and which episodes its simulator is running."""

    index: int = 0
    set_last_words: Callable[[str], None] | None = None
    log_root: Path | None = None
    episodes: range = range(1)
    _folders: dict[range, Path] = field(default_factory=dict)
    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def folder(self) -> Path:
        if self.episodes not in self._folders:
            if self.log_root is None:
                self._scratch = tempfile.TemporaryDirectory(prefix="ast-sampling-")
                self.log_root = Path(self._scratch.name)
            folder = self.log_root / folder_name(self.episodes)
            # An episode that is run again after a crash starts with no stale logs.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            self._folders[self.episodes] = folder
        return self._folders[self.episodes]

    def release_folders(self) -> None:
        """Forget the finished episodes' folders, and delete those that no run will keep."""
        self._folders.clear()
        if self._scratch is not None:
            self._scratch.cleanup()
            self._scratch = self.log_root = None


current: ContextVar[WorkerContext] = ContextVar("worker")
_outside_a_worker = WorkerContext()


def worker_index() -> int:
    """This worker's number, from 0.

        port = 2000 + worker_index()

    A replacement keeps the number.
    """
    index, slots = current.get(_outside_a_worker).index, os.environ.get(WORKER_INDICES)
    return int(slots.split(",")[index]) if slots else index


def episode_folder() -> Path:
    """An empty folder for this episode's logs.

        (episode_folder() / "solver.log").write_text("converged")

    A run keeps those of its failures and errors.
    """
    return current.get(_outside_a_worker).folder()


def set_last_words(text: str) -> None:
    """Add `text`, such as the end of a log, to this episode's error.

        set_last_words("loading the map")

    It is shown only if the worker crashes or times out.
    """
    if store := current.get(_outside_a_worker).set_last_words:
        store(text)


@dataclass(frozen=True)
class EpisodePlan:
    """What is known of a problem's episodes before they start.

    Attributes:
        horizon: The most steps in one.
        undisturbed: The action that disturbs nothing. None for a law that has none, as `Seeds`.
        channels: The names of an action's values.
        initial_state: The names of the initial state's values. Each maps to the names that its
            numbers stand for, as in a `Categorical` of texts.
    """

    horizon: int
    undisturbed: Floats | None
    channels: Sequence[str] = ()
    initial_state: Mapping[str, Mapping[float, str]] = field(default_factory=dict)


_spaces: dict[int, Space] = {}  # by the id of a simulator, which need not be hashable


def assign(simulator: object, space: Space) -> None:
    """Note that `simulator` is to run episodes of `space`."""
    _spaces[id(simulator)] = space
    weakref.finalize(simulator, _spaces.pop, id(simulator), None)


def episode_plan(simulator: object) -> EpisodePlan | None:
    """The plan of the problem that a worker runs on `simulator`.

        def reset(self, s_0):
            self.log = np.zeros(episode_plan(self).horizon)

    None for one that is called by hand or by another simulator, whose steps and actions need not
    be the problem's.
    """
    if (space := _spaces.get(id(simulator))) is None:
        return None
    undisturbed = space.disturbance.mode.copy() if space.has_mode else None
    initial_state = {
        name: {number: text for number, text in levels.items() if text is not None}
        for name, levels in zip(space.initial.names, space.initial.levels(), strict=True)
    }
    return EpisodePlan(space.horizon, undisturbed, space.disturbance.names, initial_state)


def folder_name(episodes: range) -> str:
    """`7` for one episode, and `7-12` for episodes simulated in one call."""
    return str(episodes[0]) if len(episodes) == 1 else f"{episodes[0]}-{episodes[-1]}"


def folder_episodes(name: str) -> range:
    """The inverse of `folder_name`. Empty for a name that is not one of ours."""
    first, _, last = name.partition("-")
    if not (first + last).isdecimal() or not first:
        return range(0)
    return range(int(first), int(last or first) + 1)
