"""Picks one logged sample for each time step.

Nothing is interpolated or averaged, since either would shrink noise and correlate it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, Bools, Floats, Ints
from ..core.errors import InputError
from .columns import Column, has_few_levels
from .trips import LogRows, note_rows

_SAME_RATE = 1.05  # steps within this factor are the same
_ENOUGH = 10  # intervals, to tell a trip's own rate by
_SLOW_SHARE = 0.1  # of the rows, which may be left out for being sampled too slowly


@dataclass(frozen=True)
class Timed:
    """Samples, with the usual step of each one's trip. It is NaN if no trip has two."""

    samples: LogRows
    usual: Floats

    @classmethod
    def of(cls, samples: LogRows) -> Self:
        intervals, trips = samples.intervals, np.cumsum(samples.is_first) - 1
        if np.isnan(intervals).all():
            return cls(samples, intervals)
        counts = np.bincount(trips) - 1
        middles = np.flatnonzero(samples.is_first) + np.maximum(counts - 1, 0) // 2
        usual = intervals[np.lexsort((intervals, trips))][middles]
        has_own = counts >= _ENOUGH
        usual[~has_own] = np.nanquantile(intervals, 0.5, method="lower")
        for _ in range(3):  # the median finds the gaps, and the mean of the rest is more exact
            is_plain = ~samples.is_first & ~_skips(intervals, usual[trips])
            counts = np.bincount(trips, is_plain)
            spans = np.bincount(trips, np.where(is_plain, intervals, 0))
            means = spans / np.maximum(counts, 1)
            has_own &= counts > 0
            usual = np.where(has_own, means, usual)
        # Trips that differ from the log's commonest rate only by their jitter share that rate.
        common = np.median(usual[trips])
        shares = ~has_own | (np.abs(spans - counts * common) <= common + 0.02 * spans)
        if len(shared := intervals[is_plain & shares[trips]]):
            usual[shares] = _rounded(shared.mean(), 3 * shared.std() / np.sqrt(len(shared)))
        return cls(samples, usual[trips])


def _skips(intervals: Floats, usual: Floats) -> Bools:
    """Whether each interval lacks a sample. After a stamp that is only late, time catches up."""
    excess = np.nan_to_num(intervals / usual - 1)
    weights = np.array([1, 2, 3, 4, 3, 2, 1]) / 4
    lasting = np.convolve(excess.clip(max=1.5), weights)[3:-3]
    return (excess > 1.5) | ((excess > 0.5) & (lasting > 0.5))


def _rounded(step: float, error: float) -> float:
    """The roundest number within the `error` of a measured step."""
    options = (float(f"{step:.{digits}g}") for digits in range(1, 18))
    return next(
        each for each in options if abs(each - step) <= np.clip(error, 1e-9 * step, 0.02 * step)
    )


def settle_step(logs: Sequence[Timed], asked: float | None) -> float:
    """The time step: as asked if the logs are that fine, or else the finest that they allow."""
    usual = np.concatenate([each.usual for each in logs])
    if np.isnan(usual).all():
        raise InputError("no trip has two rows. If each row is an event, give events")
    finest = float(np.nanquantile(usual, 1 - _SLOW_SHARE, method="higher"))
    if asked and asked * _SAME_RATE < finest:
        raise InputError(
            f"the log has a row every {finest:.4g} s, so a time_step of {asked:g} s would make up "
            f"data. Give {finest:.4g} or more"
        )
    return asked or finest


def resample(
    log: Timed, is_complete: Bools, step: float, rows: Ints, notes: list[str]
) -> tuple[LogRows, Bools]:
    """A sample for each step, and whether each starts a stretch."""
    is_slow = log.usual > step * _SAME_RATE
    what = f"Rows left out in trips with steps longer than {step:g} s"
    note_rows(notes, what, rows[log.samples.places[is_slow]])
    kept = np.flatnonzero(is_complete[log.samples.places] & ~is_slow)
    samples, usual = log.samples[kept], log.usual[kept]
    if not len(kept):
        return samples, np.zeros(0, bool)

    intervals = samples.intervals
    is_same_rate = ~(usual * _SAME_RATE < step)
    lacks_row = np.diff(kept, prepend=-1) > 1
    skips = _skips(log.samples.intervals, log.usual)[kept] | lacks_row
    is_gap = ~samples.is_first & skips & (is_same_rate | (intervals > 0.99 * step))
    note_rows(notes, "Gaps, which no stretch crosses", rows[samples.places[is_gap]])
    starts = samples.is_first | is_gap
    stretches = np.cumsum(starts) - 1

    # At the log's own rate each row is a step. A grid would drift against the stamps, and take
    # some rows twice and others never. But rows that come in a rush are not steps.
    excess = np.where(starts, 0, intervals / step - 1)
    is_rushed = np.bincount(stretches, np.convolve(excess, np.ones(16))[: len(excess)] < -6) > 0
    is_picked = is_same_rate & ~is_rushed[stretches]
    if not is_picked.all():
        is_picked |= _nearest_to_steps(samples.times, starts, usual, step)
        own = np.median(usual)
        notes.append(f"Rows come every {own:.4g} s. Each step of {step:g} s takes the nearest.")
    elif abs((own := np.median(usual)) / step - 1) > 0.01:
        notes.append(f"Rows come every {own:.4g} s, and each is taken for a step of {step:g} s.")
    return samples[is_picked], starts[is_picked]


def _nearest_to_steps(times: Floats, starts: Bools, usual: Floats, step: float) -> Bools:
    """Whether each sample is the nearest to a multiple of `step` from its stretch's start."""
    since = times - times[starts][np.cumsum(starts) - 1]
    is_last = np.append(starts[1:], True)
    # A sample is the nearest up to halfway to the next. The earlier wins a tie, despite rounding.
    reach = np.where(is_last, since + 0.49 * usual, 0.499 * since + 0.501 * np.roll(since, -1))
    return starts | (np.diff(np.floor(reach / step), prepend=0) > 0)


def on_one_clock(channels: Mapping[int, tuple[Floats, Column]]) -> tuple[Floats, dict[int, Array]]:
    """Channels with stamps of their own, at those of the slowest. What is lacking is masked."""
    steps, held = {}, set()
    for at, (times, column) in channels.items():
        intervals = np.diff(times)
        if np.any(intervals < 0):
            raise column.fault(int(np.argmax(intervals < 0)) + 1, "where its clock goes back")
        low, steps[at], high = (
            np.quantile(intervals, [0.25, 0.5, 0.75]) if intervals.any() else (0, 0, 0)
        )
        is_state = column.kind not in "iuf" or has_few_levels(np.asarray(column.content))
        if is_state and (len(intervals) < _ENOUGH or high > 2 * low):  # logged when it changes
            held.add(at)
    clock = channels[max(channels, key=lambda at: (at not in held, steps[at]))][0]

    contents: dict[int, Array] = {}
    places: Ints
    for at, (times, column) in channels.items():
        if np.array_equal(times, clock):
            places, is_lacking = np.arange(len(clock)), np.zeros(len(clock), bool)
        elif at in held or not steps[at]:
            places = np.searchsorted(times, clock, "right") - 1
            is_lacking = places < 0 if at in held else times[places] != clock
        else:
            places = _nearest(times, clock)
            # Stamps that lie halfway between the clock's must all fall to the same side.
            turns = np.exp(2j * np.pi * (times[places] - clock) / steps[at])
            places = _nearest(times, clock + np.angle(turns.mean()) / (2 * np.pi) * steps[at])
            is_lacking = np.abs(times[places] - clock) > steps[at]
            is_lacking |= np.diff(places, prepend=-1) == 0
        contents[at] = np.ma.array(np.asarray(column.content)[places], mask=is_lacking)
    return clock, contents


def _nearest(times: Floats, to: Floats) -> Ints:
    return np.searchsorted((times[1:] + times[:-1]) / 2, to)
