"""The options that say how to read a log."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from ..core.flags import Flag
from ..core.options import Options, Positive


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


_Names = Annotated[tuple[str, ...] | None, BeforeValidator(_listed)]


class LogOptions(Options):
    columns: Annotated[
        _Names, Flag("NAME...", "each a heading, rate(NAME) or 'A - B'; NAME=... names it")
    ] = None
    time: Annotated[
        str | None, Flag("NAME", "the column of times, frames or dates; else a row is a step")
    ] = None
    group: Annotated[_Names, Flag("NAME...", "the columns that tell trips or tracks apart")] = None
    new_trip: Annotated[
        str | None, Flag("NAME", "a column that is 1 or true where a trip or a track starts")
    ] = None
    time_step: Annotated[
        Positive | None, Flag("S", "the problem's time step, in seconds (default: the log's own)")
    ] = None
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns", "min", "h", "d"] | None,
        Flag("UNIT", "s, ms, us, ns, min, h or d, if the time's heading does not say"),
    ] = None
    frame_rate: Annotated[
        Positive | None, Flag("HZ", "frames a second, if the time counts frames")
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Flag("ORDER", "dmy, mdy or ymd, for 01/02/03")
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, Flag("MARK", "the decimal mark, if the numbers do not show it")
    ] = None
    events: Annotated[bool, Flag(None, "each row is an event, and not a step in time")] = False

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.frame_rate and self.time_unit:
            raise ValueError("give frame_rate or time_unit, not both")
        for name in ("time", "time_step", "time_unit", "frame_rate", "date_order"):
            if self.events and getattr(self, name):
                raise ValueError(f"a table of events has no clock, so leave out {name}")
        for name in ("time_unit", "frame_rate", "date_order"):
            if getattr(self, name) and not self.time:
                raise ValueError(f"{name} describes a column of times. Name it with time")
        return self
