"""Takes an FMU through an episode, and records it so that it can be run again and compared."""

import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from ast_sampling import SimulatorError

from ..adapter import Floats
from .clock import Clock
from .description import Group, Variable
from .instance import Instance


class Reading(NamedTuple):
    """What an FMU shows after an action."""

    signals: Sequence[Any]
    distance: float = math.inf
    has_failed: bool = False
    has_ended: bool = False


class Start(NamedTuple):
    """All that an FMU is told in order to initialise."""

    values: Mapping[Variable, Sequence[Any]]
    stop_time: float | None


@dataclass
class Run:
    """An episode so far.

    Attributes:
        inputs: The values that each action set.
        readings: After initialising, and after each action. One is missing if the FMU erred.
        seconds: From when it `began` until its last reading, on the wall clock.
    """

    start: Start
    inputs: list[Sequence[Any]] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)
    seconds: float = 0.0

    @property
    def has_erred(self) -> bool:
        return len(self.readings) <= len(self.inputs)

    @property
    def has_stopped(self) -> bool:
        """Whether the FMU itself could not or would not go on."""
        return self.has_erred or self.readings[-1].has_ended

    def prefix(self, actions: int) -> Self:
        return type(self)(self.start, self.inputs[:actions], self.readings[: actions + 1])

    def extremes(self) -> Floats:
        """The greatest, and the negated least, of each value that it set or read."""
        start = [x for key, each in self.start.values.items() if key.is_number for x in each]
        tables = (
            [[len(self.inputs), *start]],
            self.inputs,
            [[*each.signals, *each[1:]] for each in self.readings],
        )
        arrays = [np.array(rows, float, ndmin=2) for rows in tables]
        return np.concatenate([np.fmax.reduce(x) for each in arrays for x in (each, -each)])

    def matches(self, other: Self) -> bool:
        """Whether it gave all the readings that `other` did."""
        mine, theirs = self.readings[: len(other.readings)], other.readings
        return mine == theirs or repr(mine) == repr(theirs)  # as text, NaN equals itself


class Wiring:
    """Which variables an action sets and which are read after it, and how long it lasts."""

    def __init__(
        self,
        name: str,
        clock: Clock,
        inputs: Group,
        signals: Group,
        verdict: Mapping[str, Variable],
    ) -> None:
        self._name, self._clock, self._inputs = name, clock, inputs
        self._verdict_fields, self._verdict = list(verdict), Group(verdict.values())
        self._everything = Group([*signals.variables, *verdict.values()])

    def initialise(self, instance: Instance, run: Run) -> None:
        instance.initialise(*run.start)
        run.readings.append(self._reading(instance.get(self._everything)))

    def act(self, instance: Instance, run: Run, inputs: Sequence[Any]) -> None:
        """Hold `inputs` for an action's time, or until the system fails or the FMU ends."""
        *earlier, final = self._clock.points(len(run.inputs))
        run.inputs.append(inputs)
        instance.set(self._inputs, inputs)
        least = math.inf
        for point in earlier:
            has_ended = instance.step(point, self._clock.step)
            _, least, has_failed, _ = self._reading(self._numbers(instance, self._verdict), least)
            if has_failed or has_ended:
                break
        else:
            has_ended = instance.step(final, self._clock.step)
        values = self._numbers(instance, self._everything)
        run.readings.append(self._reading(values, least, has_ended))
        run.seconds = time.perf_counter() - run.began

    def replay(self, instance: Instance, run: Run, after: int | None = None) -> Run:
        """What `instance` makes of the inputs of `run`: all, or those `after` so many actions."""
        again = Run(run.start) if after is None else run.prefix(after)
        with contextlib.suppress(SimulatorError):  # which shows as a missing reading
            if after is None:
                self.initialise(instance, again)
            while len(again.inputs) < len(run.inputs) and not again.has_stopped:
                self.act(instance, again, run.inputs[len(again.inputs)])
        return again

    def _numbers(self, instance: Instance, variables: Group) -> list[Any]:
        values = instance.get(variables)
        if any(value != value for value in values):  # a NaN flag would pass for a failure
            culprit = variables.owners[np.isnan(np.array(values, float)).argmax()]
            raise SimulatorError(f"{self._name} gave NaN for {culprit.name}")
        return values

    def _reading(
        self, values: list[Any], least: float = math.inf, has_ended: bool = False
    ) -> Reading:
        """`values` end with the verdict's. `least` is the least distance earlier in the action."""
        split = len(values) - len(self._verdict_fields)
        verdict = dict(zip(self._verdict_fields, values[split:], strict=True))
        distance = float(min(verdict.get("distance", least), least))
        has_failed = bool(verdict.get("failure", distance <= 0))
        return Reading(values[:split], distance, has_failed, has_ended)
