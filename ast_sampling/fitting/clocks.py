"""A column of times, frames or dates, as seconds."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..problems.csv_files import is_number
from .columns import MISSING, Column
from .headings import Heading
from .log_options import LogOptions

_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600, "d": 86400}
_FINEST = 5e-4  # a smaller step may be a spreadsheet's, in days
_SPELLINGS = {
    "frames": "frames?(id|no|nr|num|number)?|samples?|steps?|ticks?|index|idx",
    "ms": "ms|msecs?|millis|millisec(ond)?s?",
    "us": "[uμ]s|usecs?|micros|microsec(ond)?s?",
    "ns": "ns|nsecs?|nanos|nanosec(ond)?s?",
    "s": "s|sec(ond)?s?",
    "min": "min(ute)?s?",
    "h": "h|hours?",
    "d": "d|days?",
}
_STAMP = re.compile(
    r"(?P<date>.*?)T?(?<![\d:])(?P<first>\d+):(?P<second>\d\d)(?::(?P<third>\d\d))?(?P<part>[.,]\d+)?"
    r"\s*(?:(?P<half>[AP])\.?M\.?)?\s*(?:Z|UTC|GMT)?\s*(?:(?P<zone>[-+]\d\d):?(?P<minutes>\d\d)?)?",
    re.IGNORECASE,
)
_CLEAR_DATES = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_DATES = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)
_LOOKS_LIKE_STAMP = re.compile(r"\d:\d\d|\d[-/. ]\w+[-/. ]\d|[a-z]{3} \d", re.IGNORECASE)


def seconds(column: Column, options: LogOptions, frame_rate: float | None) -> tuple[Floats, str]:
    """The times, NaN where missing, and a note or "". `frame_rate` is what the file states."""
    if column.kind in "mM":
        stamps = np.asarray(column.content)
        origin = stamps[np.argmax(~np.isnat(stamps))]
        return (stamps - origin) / np.timedelta64(1, "s"), ""
    if column.kind not in "biuf":
        first = next((cell for cell in column.cells() if cell not in MISSING), "")
        if _LOOKS_LIKE_STAMP.search(first) and not is_number(first):
            return _dates(column, options.date_order), ""
    if (times := column.numbers()) is None:
        raise column.fault(int(np.argmax(column.labels()[0] >= 0)), "which is no time or date")

    name, stated = column.heading.text, _unit_in(column.heading)
    given = "frames" if options.frame_rate else options.time_unit
    if given and stated and given != stated and stated != "frames":
        raise InputError(f"the heading {name!r} says {stated}, but the options say {given}")
    if (unit := given or stated) == "frames":
        if not (rate := options.frame_rate or frame_rate):
            raise InputError(f"{name!r} counts frames. Give frame_rate, the frames in a second")
        note = f"The frame rate, {rate:g} a second, is the one stated above the headings."
        return times / rate, "" if options.frame_rate else note
    if unit is None:
        _check_for_seconds(times[np.isfinite(times)], column.heading, options.time_step)
    return times * _SECONDS[unit or "s"], ""


def _unit_in(heading: Heading) -> str | None:
    """As in "t [ms]", "time_ms", "TimeUS" or "frame_id"."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-zµμ]+", heading.name)
    if words[1:] and words[-1].lower() in ("id", "no", "nr", "num", "number", "count"):
        words.pop()
    word = (heading.unit or "".join(words[-1:])).casefold()
    if not heading.unit and len(words) == 1 and len(word) == 1:
        return None
    return next((unit for unit, way in _SPELLINGS.items() if re.fullmatch(way, word)), None)


def _check_for_seconds(times: Floats, heading: Heading, time_step: float | None) -> None:
    """Refuse numbers with no known unit, unless they look like seconds and like nothing else."""
    intervals = np.abs(np.diff(times))
    if not intervals.any():
        return
    usual = np.median(intervals[intervals > 0])
    is_whole = np.all(times == np.round(times))
    is_confirmed = time_step is not None and abs(usual / time_step - 1) < 0.05
    if heading.unit or ((is_whole or not _FINEST < usual <= 2) and not is_confirmed):
        raise InputError(
            f"{heading.text!r} goes up by {usual:g} a row, which may be seconds, milliseconds or "
            "frames, or days. Give time_unit, such as s, ms or d, or frame_rate"
        )


def _dates(column: Column, order: str | None) -> Floats:
    cells = column.cells()
    dates: dict[str, int] = {}
    codes, clock = np.full(len(cells), -1), np.full(len(cells), np.nan)
    for at, cell in enumerate(cells):
        if cell not in MISSING:
            try:
                date, clock[at] = _date_and_clock(cell)
            except ValueError as error:
                raise column.fault(at, str(error)) from None
            codes[at] = dates.setdefault(date, len(dates))
    del cells

    is_dotted = all(date.count(".") == 2 and date[-3:-2] != "." for date in dates)
    orders = [order] if order else ["dmy"] if is_dotted else list(_DATES)
    calendars = np.array([[_day(date, each) for date in dates] for each in orders])
    if "" in dates and len(dates) > 1:
        raise column.fault(int(np.argmax(codes == dates[""])), "which lacks the others' date")
    is_whole = ~np.isnan(calendars).any(axis=1)
    if not is_whole.any():
        unread = np.isnan(calendars).argmax(axis=1).max()
        raise column.fault(int(np.argmax(codes == unread)), "which is no date like the others")
    times, *others = ((days - days[0])[codes] * 86400 + clock for days in calendars[is_whole])
    is_known = codes >= 0
    for other in others:
        # How long a pause of a day or more lasts does not matter, unless rows are days apart.
        ours, theirs = np.diff(times[is_known]), np.diff(other[is_known])
        pause = max(3600, 10 * float(np.median(np.abs(ours)))) if len(ours) else 0
        differs = np.abs(ours.clip(-pause, pause) - theirs.clip(-pause, pause)) > 1
        if differs.any():
            at = np.flatnonzero(is_known)[differs.argmax() + 1]
            raise column.fault(at, "where day and month could swap. Give date_order: dmy or mdy")
    return times


def _date_and_clock(cell: str) -> tuple[str, float]:
    """The date as it is written, and the seconds since its midnight, in UTC if it has a zone."""
    if not (match := _STAMP.fullmatch(cell)):
        if ":" in cell or not _LOOKS_LIKE_STAMP.search(cell):
            raise ValueError("which is no time or date. Write it like 2026-05-01 14:30:00.25")
        return cell, 0
    date, first, second, third, part, half, zone, zone_minutes = match.groups()
    if third is None and part:
        first, second, third = "0", first, second
    elif third is None and not (date or half):
        raise ValueError("which may be hours or minutes. Write hours, minutes and seconds")
    hours = int(first) % 12 + 12 * (half in "Pp") if half else int(first)
    minutes = 60 * hours + int(second)
    if zone:
        minutes -= 60 * int(zone) + int(zone[0] + (zone_minutes or "0"))
    return date.strip(" ,_"), 60 * minutes + int(third or 0) + (
        float(f".{part[1:]}") if part else 0
    )


def _day(date: str, order: str) -> float:
    if not date:
        return 0
    if elapsed := re.fullmatch(r"(\d+) days?", date):
        return int(elapsed[1])
    words = " ".join(re.findall(r"[^\W_]+", _WEEKDAY.sub("", date)))
    for form in (*_DATES[order], *_CLEAR_DATES):
        with suppress(ValueError):
            return datetime.strptime(words, form).toordinal()
    return np.nan
