"""How an action's time is cut into an FMU's communication steps, and when the last one ends."""

import math
import sys
import warnings
from dataclasses import dataclass
from typing import Self

from ast_sampling import InputError

from ..adapter import number
from .description import Description

_MOST_STEPS = 1_000_000  # in one action
_LARGEST = sys.float_info.max


@dataclass(frozen=True)
class Clock:
    """An action lasts `steps_per_action` communication steps, each of `step` seconds."""

    start: float
    step: float
    steps_per_action: int
    given_stop: float | None

    @classmethod
    def of(
        cls,
        model: Description,
        time_step: float,
        communication_step: float | None,
        stop_time: float | None,
    ) -> Self:
        if communication_step is None:
            step = _own_step(model, time_step)
        else:
            step = number("communication_step", communication_step, 0, time_step)
            if not _is_multiple(time_step, step):
                raise InputError(
                    f"time_step, {time_step:g}, must be a multiple of communication_step, {step:g}"
                )
        if (count := round(time_step / step)) > _MOST_STEPS:
            raise InputError(
                f"an action of {time_step:g} s is {count:,} communication steps of {step:g} s, "
                f"and the limit is {_MOST_STEPS:,}"
            )
        if stop_time is not None:
            stop_time = number("stop_time", stop_time, model.start_time, _LARGEST)
        return cls(model.start_time, step, count, stop_time)

    def points(self, action: int) -> list[float]:
        """The times at which the communication steps of the action of this index start."""
        first = action * self.steps_per_action
        return [self.start + i * self.step for i in range(first, first + self.steps_per_action)]

    def stop(self, horizon: int | None) -> float | None:
        """The stop time for episodes of up to `horizon` actions."""
        if horizon is None:
            return self.given_stop
        steps = horizon * self.steps_per_action
        end = self.start + steps * self.step
        # An FMU must refuse to pass its stop time, and its own sum of steps may round upwards.
        is_exact = self.start % 1 == self.step % 1 == 0
        slack = 0 if is_exact else steps * math.ulp(abs(self.start) + abs(end))
        if self.given_stop is None or abs(end - self.given_stop) <= slack:
            return end + slack
        if self.given_stop < end:
            raise InputError(f"stop_time is {self.given_stop:g}, but an episode ends at {end:g} s")
        return self.given_stop


def _own_step(model: Description, time_step: float) -> float:
    """The communication step that the model description asks for."""
    own = model.internal_step or (None if model.takes_any_step else model.time_step)
    if not own:
        return time_step
    if _is_multiple(time_step, own):
        return time_step if model.takes_any_step else own
    misfit = (
        f"{model.file.name} steps by {own:g} s, and time_step, {time_step:g}, is no multiple of "
        "that, so its clock may differ from the trace's. Make it one, or set "
        f"communication_step = {time_step:g} if the FMU can take such a step"
    )
    if model.takes_any_step is False:
        raise InputError(misfit)
    warnings.warn(misfit, stacklevel=4)
    return time_step


def _is_multiple(whole: float, part: float) -> bool:
    ratio = whole / part if part > 0 else math.inf
    return math.isfinite(ratio) and math.isclose(ratio, round(ratio))
