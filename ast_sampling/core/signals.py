"""What a simulator's trace means: its clock, its units, and who moves in it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from .arrays import Array, Floats, Tree, leaves
from .choices import one_of
from .errors import InputError
from .rows import EVERY_ROW
from .validate import numbers, positive, whole_number

ACTOR_KINDS = ("car", "truck", "bicycle", "pedestrian")

Source: TypeAlias = str | float
"""The name of a signal, or a value that never changes."""


class Poses(NamedTuple):
    x: Floats
    y: Floats
    heading: Floats


@dataclass(frozen=True)
class Actor:
    """A road user, seen from above as a rectangle.

    Attributes:
        x, y: Its centre, in metres.
        heading: In radians, anticlockwise from the x axis.
        length, width: In metres, along and across its heading.
        is_ego: Whether it is the system under test.
        present: 0 at the steps where it is not in the scene.
    """

    name: str
    x: Source
    y: Source = 0.0
    heading: Source = 0.0
    kind: str = "car"
    length: float = 4.5
    width: float = 1.8
    is_ego: bool = False
    present: Source = 1.0

    def __post_init__(self) -> None:
        one_of("kind of actor", self.kind, ACTOR_KINDS)
        for name in ("length", "width"):
            positive(f"the {name} of {self.name}", getattr(self, name))
        for name in (*Poses._fields, "present"):
            if not isinstance(source := getattr(self, name), str):
                numbers(f"the {name} of {self.name}", source)

    def poses(self, signals: Mapping[str, Array]) -> Poses:
        """Its pose at each step, from the `flat_signals` of a trace. NaN while it is absent."""
        shape = np.shape(next(iter(signals.values()), ()))
        *pose, present = (
            signals[one_of(f"signal of {self.name}:", source, signals)]
            if isinstance(source, str)
            else np.full(shape, float(source))
            for source in (self.x, self.y, self.heading, self.present)
        )
        return Poses(*(np.where(present > 0, values, np.nan) for values in pose))


@dataclass(frozen=True)
class Lane:
    """A strip of road to draw under the actors: the (x, y) of its centre line, in metres."""

    points: Sequence[Sequence[float]]
    width: float = 3.5

    def __post_init__(self) -> None:
        positive("the width of a lane", self.width)
        points = numbers("the points of a lane", self.points)
        if points.shape[1:] != (2,) or len(points) < 2:
            raise InputError("a lane needs two or more points, each an x and a y")
        object.__setattr__(self, "points", points.tolist())


@dataclass(frozen=True)
class Signals:
    """Describes a trace, whose row k is the state after action k, at (k + 1) * `time_step`.

    Attributes:
        time_step: The length of an action, in seconds.
        units: The unit of each signal, by name.
        rows_per_step: For a simulator that logs several times an action, at even intervals.
    """

    time_step: float | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    actors: Sequence[Actor] = ()
    lanes: Sequence[Lane] = ()
    rows_per_step: int = 1

    def __post_init__(self) -> None:
        if self.time_step is not None:
            positive("time_step", self.time_step)
        object.__setattr__(
            self, "rows_per_step", whole_number("rows_per_step", self.rows_per_step, 1, 10**6)
        )

    @property
    def ego(self) -> Actor | None:
        return next((actor for actor in self.actors if actor.is_ego), None)

    @property
    def length_unit(self) -> str:
        """That of the actors' positions: metres, unless their signals say otherwise."""
        sources = (each for actor in self.actors for each in (actor.x, actor.y))
        units = (self.unit_of(each) for each in sources if isinstance(each, str))
        return next(filter(None, units), "m")

    def unit_of(self, name: str) -> str:
        """A column such as `x[1]` has the unit of `x`."""
        return self.units.get(name) or self.units.get(name.partition("[")[0], "")

    def to_record(self) -> Tree:
        return asdict(self) | {"units": dict(self.units)}

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> Self:
        actors = [Actor(**actor) for actor in record["actors"]]
        lanes = [Lane(**lane) for lane in record["lanes"]]
        return cls(
            record["time_step"], record["units"], actors, lanes, record.get("rows_per_step", 1)
        )


def flat_signals(trace: Mapping[str, Any], leading_axes: int = 1) -> dict[str, Array]:
    """A trace's numbers, one a step: `body.x` for a nested signal, `x[1]` for a column of one.

        assert list(flat_signals({"body": {"x": np.zeros((30, 2))}})) == ["body.x[0]", "body.x[1]"]

    Args:
        leading_axes: Those that are no columns: 1 for an episode's steps, and 2 for a batch.
    """
    signals = {}
    for name, values in leaves({key: each for key, each in trace.items() if key != EVERY_ROW}):
        if values.dtype.kind == "U":
            continue
        for column in np.ndindex(values.shape[leading_axes:]):
            signals[name + "".join(f"[{i}]" for i in column)] = values[(..., *column)]
    return signals


def finer_signals(trace: Mapping[str, Any], leading_axes: int = 1) -> dict[str, Array]:
    """Those that have several rows a step, with one more axis for the rows."""
    return flat_signals(trace.get(EVERY_ROW, {}), leading_axes + 1)
