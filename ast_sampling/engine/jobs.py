"""What travels between the driver and a worker: jobs one way, finished pieces the other."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeAlias, get_args

from ..core.arrays import Array, Floats, Ints, Tree
from ..core.episodes import EpisodeError, Episodes
from ..core.paths import Paths
from ..core.rows import Rows
from ..inventory.files import Load
from ..policies.base import Inputs

Loop: TypeAlias = Literal["open", "closed", "closed-hidden"]
LOOPS: tuple[Loop, ...] = get_args(Loop)


@dataclass(frozen=True)
class Replay:
    """Episodes whose inputs are given.

    Attributes:
        branch_steps: For each, how many of its first actions later episodes are likely to share.
    """

    inputs: Inputs
    branch_steps: Ints | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def part(self, start: int, stop: int) -> Self:
        branch_steps = None if self.branch_steps is None else self.branch_steps[start:stop]
        return type(self)(self.inputs[start:stop], branch_steps)


@dataclass(frozen=True, eq=False)
class Task:
    """A variant of a scenario.

    Attributes:
        initial_state: Where its episodes start. With None, the policy chooses as usual.
        parameters: What the simulator gets through `set_parameters`.
    """

    initial_state: Any = None
    parameters: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Draw:
    """Episodes that the workers' policy draws, under `parameters`.

    An episode's noise depends only on `seed`, `stream`, `substream` and its row.

    Attributes:
        joined_blocks: How many blocks of noise the policy unrolls as one. It affects rounding.
    """

    rows: range
    parameters: Mapping[str, Array]
    seed: int
    stream: int
    loop: Loop = "open"
    observed_size: int = 0
    task: Task = field(default_factory=Task)
    substream: int = 0
    joined_blocks: int = 1

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, start: int, stop: int) -> Self:
        return replace(self, rows=self.rows[start:stop])


@dataclass(frozen=True)
class TaskDraws:
    """As many episodes for each of several tasks, one task after another.

    Attributes:
        rows: Which of all those episodes to run.
    """

    draws: Sequence[Draw]
    rows: range

    @classmethod
    def of(
        cls, draw: Draw, tasks: Sequence[Task], parameters: Sequence[Mapping[str, Array]]
    ) -> Self:
        """`draw` once for each task, under that task's policy parameters."""
        pairs = enumerate(zip(tasks, parameters, strict=True), 1)
        draws = [replace(draw, task=task, parameters=own, substream=i) for i, (task, own) in pairs]
        return cls(draws, range(len(draws) * len(draw)))

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, start: int, stop: int) -> Draw:
        """The episodes from `start` on, but none beyond the end of its task."""
        task, row = divmod(self.rows[start], len(self.draws[0]))
        return self.draws[task].part(row, row + stop - start)


Job: TypeAlias = Replay | Draw | TaskDraws


@dataclass(frozen=True)
class Fresh:
    """Gives each episode a simulator that has run nothing.

    Attributes:
        level: A new "simulator", in a process that no search has used; a new "process"; or a fork
            of the user's "script", and if that cannot run it, a new simulator.
        reseed: Seeds the random generators that the simulator holds, with the episode's index.
    """

    level: Literal["simulator", "process", "script"] = "simulator"
    reseed: int | None = None


@dataclass(frozen=True)
class BatchSettings:
    """What holds for every episode of a batch.

    Attributes:
        keep: Send back the steps of only this many of the best failures. None sends all paths.
        sends_steps: Also send every episode's actions and trace, for the run's history.
        distance_scale: The unit of the reward's `scaled_distance`.
        log_root: Where `episode_folder` makes its folders.
        route: How to replay, if not by the worker's own choice.
        rows: How the undisturbed episode logged each signal.
    """

    keep: int | None = None
    sends_steps: bool = False
    distance_scale: float = 1.0
    simulator_parameters: Mapping[str, Any] = field(default_factory=dict)
    log_root: Path | None = None
    route: str | None = None
    fresh: Fresh | None = None
    rows: Mapping[str, Rows] = field(default_factory=dict)


@dataclass(frozen=True)
class Piece:
    """Consecutive finished episodes, with the paths that were asked for and every error's.

    Attributes:
        initial_states, steps: Of all its episodes, for the run's history. Each of `steps` has
            the `actions` and the `trace` of some episodes with like traces, with a row a step.
        rows: How its first episode logged each signal.
    """

    episodes: Episodes
    paths: Paths
    initial_states: Floats | None = None
    steps: list[Tree] | None = None
    rows: Mapping[str, Rows] = field(default_factory=dict)

    @property
    def span(self) -> range:
        first = int(self.episodes.indices[0])
        return range(first, first + len(self.episodes))

    @classmethod
    def of_error(cls, index: int, error: EpisodeError) -> Self:
        paths = Paths.of_error(index, error)
        return cls(paths.episodes, paths, paths.initial_states, [])


@dataclass
class Timings:
    """Seconds spent on episodes: in all, and on the policy and the simulator among them."""

    total: float = 0.0
    policy: float = 0.0
    simulator: float = 0.0

    @contextlib.contextmanager
    def timing(self, part: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        vars(self)[part] += time.perf_counter() - started

    def add(self, other: "Timings") -> None:
        for part, seconds in vars(other).items():
            vars(self)[part] += seconds


class Reply(NamedTuple):
    """A worker's answer to a job."""

    piece: Piece
    timings: Timings
    loads: list[Load]
