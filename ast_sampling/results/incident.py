"""What happened in a failing episode, in one sentence. It claims only what the trace shows."""

import math
from dataclasses import dataclass
from functools import cached_property

from ..core.severity import IMPACT_SPEED, Contact, contacts_of, impact_speed_unit
from ..core.signals import Actor, Signals
from ..core.wording import listed
from .run_data import Failure, RunData
from .scenario_files import signals_in

_LONG_STEP, _TICK = 0.1, 0.01  # seconds. Within a longer step, a contact is timed to the tick
_KMH = 3.6


def what_happened(failure: Failure, run: RunData) -> str:
    """As in "The car hits the pedestrian at 3.6 s, at 24 km/h."."""
    return str(Incident(failure, run))


@dataclass(frozen=True)
class Incident:
    """The end of a failing episode. `str(incident)` says it."""

    failure: Failure
    run: RunData

    @cached_property
    def own_signals(self) -> Signals | None:
        """None if the road and the actors' sizes may be other than the run's."""
        return signals_in(self.run, self.failure)

    @property
    def signals(self) -> Signals:
        return self.own_signals or self.run.signals

    @cached_property
    def _contacts(self) -> list[Contact]:
        return contacts_of(self.failure.trace, self.signals, self.failure.failure_index)

    @property
    def _nearest(self) -> Contact | None:
        return next(iter(self._contacts), None)

    @property
    def is_collision(self) -> bool:
        """A simulator that gives an impact speed decides. Otherwise the outlines must overlap."""
        failure, nearest = self.failure, self._nearest
        if IMPACT_SPEED in failure.trace or nearest is None:
            return (failure.impact_speed or 0) > 0
        return nearest.overlaps

    @property
    def contact(self) -> Contact | None:
        """None if it is no collision, or if the trace does not show with whom."""
        return self._nearest if self.is_collision else None

    @property
    def also_touched(self) -> list[Actor]:
        """Those that overlap the ego in the same step, beside that of `contact`."""
        return [it.other for it in self._contacts[1:] if it.overlaps] if self.contact else []

    @property
    def steps(self) -> float:
        """When it happens, in steps since the episode began."""
        end, time_step = self.failure.failure_index + 1, self.signals.time_step
        if self.contact is None or time_step is None or time_step <= _LONG_STEP:
            return end
        ticks = math.ceil(self.contact.begins * time_step / _TICK - 1e-9)
        return min(ticks * _TICK / time_step, end)

    @property
    def end(self) -> float:
        """That of the failing step: in seconds, or with no clock in steps."""
        return (self.failure.failure_index + 1) * (self.signals.time_step or 1)

    @property
    def is_within_its_step(self) -> bool:
        return not math.isclose(self.steps, self.failure.failure_index + 1)

    @property
    def moment(self) -> str:
        if self.signals.time_step is None:
            return f"step {self.steps:,}"
        return f"{self.steps * self.signals.time_step:g} s"

    def __str__(self) -> str:
        failure, ego = self.failure, self.signals.ego
        subject = "It" if ego is None else _named(ego, "The")
        broken = listed([f'"{name}"' for name in failure.violated]) if failure.violated else ""
        if self.is_collision:
            event = f"{subject} {self._collides()} at {self.moment}{self._speed()}"
            if others := [_named(each) for each in self.also_touched]:
                event += f", and touches {listed(others)} in the same step"
        elif failure.has_left_road:
            event = f"{subject} leaves the road at {self.moment}"
        elif broken:
            noun = "requirement" if len(failure.violated) == 1 else "requirements"
            return f"It breaks the {noun} {broken} at {self.moment}."
        else:
            near = ""
            if ego and self._nearest and not self._nearest.overlaps:
                near = f", with {_named(ego)} all but touching {_named(self._nearest.other)}"
            return f"The simulator reports a failure at {self.moment}{near}."
        return f"{event}, and breaks {broken}." if broken else f"{event}."

    def _collides(self) -> str:
        if (contact := self.contact) is None:
            return "has a collision"
        verb = "hits" if contact.is_ego_striking else "collides with"
        return f"{verb} {_named(contact.other)}"

    def _speed(self) -> str:
        speed, unit = self.failure.impact_speed, impact_speed_unit(self.signals)
        if not speed:
            return ""
        if unit != "m/s":
            return f", at an impact speed of {speed:.3g} {unit}"
        words = f"{_KMH * speed:,.0f} km/h" if _KMH * speed >= 10 else f"{_KMH * speed:.2g} km/h"
        # A bare speed reads as the ego's own.
        contact, time_step = self.contact, self.signals.time_step
        if (
            contact
            and time_step
            and math.isclose(contact.ego_speed / time_step, speed, rel_tol=0.05)
        ):
            return f", at {words}"
        return f", at a relative speed of {words}"


def _named(actor: Actor, article: str = "the") -> str:
    """A name with a capital, as a scenario file gives, takes no article."""
    return actor.name if actor.name[:1].isupper() else f"{article} {actor.name}"
