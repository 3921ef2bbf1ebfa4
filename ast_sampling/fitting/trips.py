"""Sorts a log's rows into trips, each in the order of its clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, Bools, Floats, Ints
from ..core.errors import InputError


@dataclass(frozen=True)
class LogRows:
    """Some rows of a log: the place of each in its columns, its trip and its time."""

    places: Ints
    trips: Ints
    times: Floats

    def __getitem__(self, index: Array) -> Self:
        return type(self)(self.places[index], self.trips[index], self.times[index])

    def __len__(self) -> int:
        return len(self.places)

    @property
    def is_first(self) -> Bools:
        """Of its trip."""
        return np.diff(self.trips, prepend=-1) != 0

    @property
    def intervals(self) -> Floats:
        """The time since the sample before, or NaN at the start of a trip."""
        return np.where(self.is_first, np.nan, np.diff(self.times, prepend=0))

    def split(self, starts_trip: Bools) -> Self:
        return type(self)(self.places, np.cumsum(self.is_first | starts_trip) - 1, self.times)


def note_rows(notes: list[str], what: str, rows: Ints) -> None:
    """Note `what`, if there are `rows` that it is true of."""
    if len(rows):
        where = "at" if len(rows) == 1 else "the first at"
        notes.append(f"{what}: {len(rows):,}, {where} row {rows.min()}.")


def grouped(labels: Sequence[Floats], times: Floats) -> LogRows:
    """The rows that have all their `labels`, with those of one trip together."""
    places = np.lexsort(labels[::-1]) if labels else np.arange(len(times))
    for each in labels:
        places = places[~np.isnan(each[places])]
    differs = np.zeros(len(places), bool)
    for each in labels:
        differs |= np.diff(each[places], prepend=-1) != 0
    # Trips keep the order of the log, however their labels are spelled.
    firsts = np.maximum.accumulate(np.where(differs, np.arange(len(places)), 0))
    samples = LogRows(places, places[firsts], times[places])
    return samples[np.argsort(samples.trips, kind="stable")]


def oldest_first(samples: LogRows, notes: list[str]) -> LogRows:
    intervals = samples.intervals
    if int(np.sum(intervals < 0)) <= max(1, 9 * int(np.sum(intervals > 0))):
        return samples
    notes.append("The rows run from the newest to the oldest, and are read in reverse.")
    return samples[np.lexsort((-samples.places, samples.trips))]


def in_order(samples: LogRows, values: Sequence[Floats], rows: Ints, notes: list[str]) -> LogRows:
    """With times that rise within each trip. `values` tell a repeated row from a rival."""
    intervals = samples.intervals
    if (is_back := intervals < 0).any():
        if is_back.sum() > max(2, 0.35 * np.sum(np.abs(intervals) > 0)):
            raise InputError(
                f"the time goes back in {is_back.sum():,} rows, first in row "
                f"{rows[samples.places[is_back]].min()}. Sort the rows, or give group"
            )
        # A row that was logged late is a step or two behind. A clock may restart after as few.
        usual = np.median(np.abs(intervals[np.abs(intervals) > 0]))
        first_times = samples.times[samples.is_first][np.cumsum(samples.is_first) - 1]
        restarts = is_back & ((intervals < -3.5 * usual) | (samples.times == first_times))
        note_rows(notes, "New trips where the clock goes back", rows[samples.places[restarts]])
        note_rows(
            notes, "Rows put back in order of time", rows[samples.places[is_back & ~restarts]]
        )
        samples = samples.split(restarts)
        samples = samples[np.lexsort((samples.times, samples.trips))]

    repeats = np.flatnonzero(samples.intervals == 0)
    later, earlier = samples.places[repeats], samples.places[repeats - 1]
    rivals = later[np.any([np.abs(each[later] - each[earlier]) > 0 for each in values], axis=0)]
    if len(rivals) > max(2, 0.1 * len(samples)):
        raise InputError(
            f"{len(rivals):,} rows have the time of the row before but other values, first row "
            f"{rows[rivals].min()}. If the log holds several tracks, name their column with group. "
            "If its clock is too coarse, leave out time and give time_step"
        )
    note_rows(notes, "Rows left out for repeating a time stamp", rows[later])
    # Of the rows on one stamp, the first that is complete stands.
    is_incomplete = np.any([~np.isfinite(each[samples.places]) for each in values], axis=0)
    is_repeat = samples.intervals == 0
    return samples[np.lexsort((is_incomplete, np.cumsum(~is_repeat)))][~is_repeat]
