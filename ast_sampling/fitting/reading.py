"""Reads logs as they come, into evenly sampled stretches with no gaps."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ..core.arrays import Bools, Floats, Ints
from ..core.disturbances.categorical import alphabetical
from ..core.errors import InputError
from .clocks import seconds
from .columns import Column, has_few_levels
from .expressions import Expression, parse, unknown_column
from .headings import common_unit, find
from .log import Log
from .log_options import LogOptions
from .log_sources import Source, digest, named_logs, opened
from .resampling import Timed, resample, settle_step
from .trips import LogRows, grouped, in_order, note_rows, oldest_first

__all__ = ["LogOptions", "read_log"]


@dataclass(frozen=True)
class _Part:
    """One of the logs, read but not yet resampled. Columns go by their place in its table."""

    source: tuple[str, str]
    channels: list[Expression]
    values: dict[int, Floats]
    categories: dict[int, tuple[str, ...]]
    rows: Ints
    is_complete: Bools
    samples: LogRows
    has_clock: bool
    notes: list[str]

    def categories_of(self, channel: int) -> tuple[str, ...]:
        return self.categories[self.channels[channel].columns[0]]


def read_log(logs: Any, options: LogOptions) -> Log:
    """One log or a list of them: files, tables or arrays. See docs/laws.md."""
    parts = []
    for name, log in named_logs(logs).items():
        with _blaming(name):
            parts.append(_read(name, log, options))
    if len({part.has_clock for part in parts}) > 1:
        raise InputError("some of the logs have a clock and some have none. Give time")
    if len({len(part.channels) for part in parts}) > 1:
        raise InputError("the logs have different numbers of columns. Name them with columns")

    with _blaming(parts[0].source[0] if len(parts) == 1 else "the logs"):
        if parts[0].has_clock:
            timed = [Timed.of(part.samples) for part in parts]
            step = settle_step(timed, options.time_step)
            picked = [
                resample(each, part.is_complete, step, part.rows, part.notes)
                for each, part in zip(timed, parts, strict=True)
            ]
            return _joined(parts, picked, step, options)
        picked = [_row_by_row(part, options) for part in parts]
        return _joined(parts, picked, options.time_step, options)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}") from None


def _read(name: str, log: Any, options: LogOptions) -> _Part:
    with opened(log, options) as source:
        time = None if options.events else source.clock
        if time is None and options.time:
            time = _place(options.time, source)
        flag = _place(options.new_trip, source) if options.new_trip else None
        groups = [_place(each, source) for each in options.group or ()]
        keys = [at for at in (time, flag, *groups) if at is not None]
        channels = _channels(source, options, keys)
        if any(each.reach for each in channels) and time is None and not options.time_step:
            remedy = "Events have none" if options.events else "Give time or time_step"
            raise InputError(f"a rate of change needs a time step. {remedy}")
        measured = sorted({at for each in channels for at in each.columns})
        columns = source.columns(sorted({*measured, *keys}))
    notes, rows, sha = source.notes, columns[measured[0]].rows, digest(log, columns)

    values, categories = {}, {}
    for at in measured:
        values[at], categories[at] = columns[at].values()
        if not np.isfinite(values[at]).any():
            raise InputError(f"the column {columns[at].heading.text!r} has no values")
        if categories[at] and any(each.operator and at in each.columns for each in channels):
            raise InputError(f"{columns[at].heading.text!r} holds text, so it has no differences")
    is_complete = np.all([np.isfinite(each) for each in values.values()], axis=0)

    times: Floats = np.zeros(len(rows))
    if time is not None:
        if source.clock is not None:  # the options describe the other logs' clocks
            options = LogOptions()
        times, note = seconds(columns[time], options, source.frame_rate)
        notes += [note] if note else []
    labels = [columns[at].labels()[0] for at in groups]
    is_placed = np.all([np.isfinite(each) for each in (times, *labels)], axis=0)
    if not (is_complete & is_placed).any():
        raise InputError("no row has a value in all the columns that were asked for")
    lacks_value = np.any([np.isnan(each) for each in values.values()], axis=0) | ~is_placed
    for at in measured:
        columns[at].refuse_bias(values[at], bool(categories[at]), is_complete)
    note_rows(notes, "Rows left out for a missing cell", rows[lacks_value])
    note_rows(notes, "Rows left out for an infinite value", rows[~is_complete & ~lacks_value])

    if time is None:
        times = _interruptions(rows, is_placed)
    samples = grouped(labels, times)
    if time is not None:
        samples = oldest_first(samples, notes)
    if flag is not None:
        samples = samples.split(_flags(columns[flag])[samples.places])
    if time is not None:
        samples = in_order(samples[is_placed[samples.places]], [*values.values()], rows, notes)
        # A slow channel beside quick ones is empty in most rows, and sets the rate.
        is_kept = is_complete[samples.places]
        if is_kept.sum() > 2 and np.sum(is_kept[1:] & is_kept[:-1]) < 0.05 * is_kept.sum():
            samples = samples[is_kept]
    has_clock = time is not None
    return _Part(
        (name, sha), channels, values, categories, rows, is_complete, samples, has_clock, notes
    )


def _place(name: str, source: Source) -> int:
    if (at := find(name, source.headings)) is None:
        raise unknown_column(name, source.headings)
    return at


def _channels(source: Source, options: LogOptions, keys: Sequence[int]) -> list[Expression]:
    headings, texts = source.headings, options.columns
    if not texts:
        places = source.unasked or [at for at, each in enumerate(headings) if each.text]
        texts = tuple(headings[at].text for at in places if at not in keys)
        if not texts or (len(texts) > 1 and not source.unasked):
            raise InputError(f"name the columns to fit, from: {', '.join(texts):.500}")
    channels: dict[str, Expression] = {}
    for text in texts:
        if (parsed := parse(text, headings)) is None:
            raise unknown_column(text, headings)
        given, expression = parsed
        name = given or (text if expression.name in channels else expression.name)
        if name in channels:
            raise InputError(f"two columns are called {name!r}. Name one, as in other={text}")
        channels[name] = replace(expression, name=name)
    return list(channels.values())


def _flags(column: Column) -> Bools:
    values, names = column.values()
    if {name.lower() for name in names} <= {"yes", "no"} and names:
        return np.isin(values, [at for at, name in enumerate(names) if name.lower() == "yes"])
    is_other = ~np.isnan(values) & (bool(names) | ((values != 0) & (values != 1)))
    if is_other.any():
        raise column.fault(int(is_other.argmax()), "which is not 0 or 1. Did you mean group?")
    return values == 1


def _interruptions(rows: Ints, is_placed: Bools) -> Floats:
    """A count that rises wherever a row is blank, a comment, or of no known trip."""
    spacing = np.diff(rows, prepend=rows[0])
    return np.cumsum(
        (spacing > spacing[1:].min(initial=len(rows) + rows[-1])) | ~is_placed, dtype=float
    )


def _row_by_row(part: _Part, options: LogOptions) -> tuple[LogRows, Bools]:
    """With no clock, each complete row is a step."""
    kept = np.flatnonzero(part.is_complete[part.samples.places])
    samples = part.samples[kept]
    if options.events:
        starts = np.ones(len(kept), bool)
        return samples if options.group or options.new_trip else samples.split(starts), starts
    is_gap = ~samples.is_first & ((np.diff(kept, prepend=-1) > 1) | (samples.intervals > 0))
    note_rows(part.notes, "Gaps, which no stretch crosses", part.rows[samples.places[is_gap]])
    times = np.arange(len(kept)) * (options.time_step or 1.0)
    return replace(samples, times=times), samples.is_first | is_gap


def _joined(
    parts: Sequence[_Part],
    picked: Sequence[tuple[LogRows, Bools]],
    step: float | None,
    options: LogOptions,
) -> Log:
    channels = parts[0].channels
    reach = max(each.reach for part in parts for each in part.channels)
    categories = {at: names for at in range(len(channels)) if (names := _categories(parts, at))}
    blocks, lengths, trips, first_trip = [], [], [], 0
    for part, (samples, starts) in zip(parts, picked, strict=True):
        firsts = np.flatnonzero(starts)
        counts = np.diff(firsts, append=len(starts))
        ahead = np.repeat(firsts + counts, counts) - np.arange(len(starts)) - 1
        columns = {at: each[samples.places] for at, each in part.values.items()}
        block = np.empty((int(np.sum(ahead >= reach)), len(channels)))
        for at, channel in enumerate(part.channels):
            values = channel.evaluate(columns, samples.times, ahead, step or 1)[ahead >= reach]
            if at in categories:
                places = np.array([*map(categories[at].index, part.categories_of(at))])
                values = places[values.astype(int)]
            block[:, at] = values
        is_long = counts > reach
        short = part.rows[samples.places[firsts[~is_long]]]
        note_rows(part.notes, "Stretches left out as too short for a rate of change", short)
        blocks.append(block)
        lengths.append(counts[is_long] - reach)
        trips.append(first_trip + samples.trips[firsts[is_long]])
        first_trip += len(part.rows)

    values, all_lengths = np.concatenate(blocks), np.concatenate(lengths)
    if not options.events and all_lengths.max(initial=0) + reach < max(2, reach + 1):
        raise InputError(
            "no stretch has enough steps in a row. Check time, group and time_step, or give events "
            "if each row is an event"
        )
    if not np.isfinite(values).all():
        raise InputError("the values are too large to take their differences")
    return Log(
        names=tuple(each.name for each in channels),
        units=tuple(_unit(parts, at) for at in range(len(channels))),
        values=values,
        lengths=all_lengths,
        trips=np.unique(np.concatenate(trips), return_inverse=True)[1],
        is_discrete=tuple(at in categories or has_few_levels(v) for at, v in enumerate(values.T)),
        categories=categories,
        time_step=step,
        sources=tuple(part.source for part in parts),
        notes=tuple(
            f"{part.source[0]}: {note}" if len(parts) > 1 else note
            for part in parts
            for note in part.notes
        ),
    )


def _categories(parts: Sequence[_Part], channel: int) -> tuple[str, ...]:
    """Those of all the logs, in order."""
    name = parts[0].channels[channel].name
    if len(kinds := {bool(part.categories_of(channel)): part.source[0] for part in parts}) > 1:
        raise InputError(f"{name!r} holds text in {kinds[True]} and numbers in {kinds[False]}")
    names = alphabetical(each for part in parts for each in part.categories_of(channel))
    spellings: dict[str, str] = {}
    for each in names:
        plain = unicodedata.normalize("NFKC", each).casefold().rstrip(".")
        if (other := spellings.setdefault(plain, each)) != each:
            raise InputError(
                f"{name!r} holds both {other!a} and {each!a}. Spell them alike, or apart"
            )
    return tuple(names)


def _unit(parts: Sequence[_Part], channel: int) -> str:
    what = repr(parts[0].channels[channel].name)
    units = (part.channels[channel].unit for part in parts)
    return reduce(lambda first, second: common_unit(first, second, what), units)
