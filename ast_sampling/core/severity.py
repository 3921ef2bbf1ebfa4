"""How bad a failure is: whom the ego hits, when, and at what speed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, Bools, Floats, Ints, Tree, map_tree
from .signals import Actor, Signals, finer_signals, flat_signals

IMPACT_SPEED = "impact_speed"
"""A simulator that has a signal of this name gives its own, and its actors are not asked."""

# In metres. A simulator's outlines are not quite rectangles, and it may part them as they touch.
_SLACK, _ROUNDING = 0.25, 1e-4
_HARDEST_BRAKING = 15.0  # m/s². A quicker loss of speed is the impact's own doing
_JUMP = 50.0  # m/s gained from one row to the next. That is a teleport, or a wrapping coordinate


class Contact(NamedTuple):
    """The ego's meeting with `other`. Times are in steps since the episode began.

    Attributes:
        begins, ends: The first stretch in which their outlines touch, as far as one row shows it.
        overlaps: If not, they only come as near as a simulator may take for a contact.
        ego_speed, other_speed, closing: In metres a step, or 0 with no pose before.
    """

    other: Actor
    begins: float
    ends: float
    overlaps: bool
    ego_speed: float
    other_speed: float
    closing: float

    @property
    def is_ego_faster(self) -> bool:
        return self.ego_speed > self.other_speed


def contact_of(trace: Tree, signals: Signals, failure_index: int) -> Contact | None:
    """That of one failure's last step. Of several, the fastest, as for `impact_speeds`."""
    if (ego := signals.ego) is None:
        return None
    traces = map_tree(lambda signal: np.asarray(signal)[None], trace)
    seconds = signals.time_step or 1.0
    step = _FailingSteps(traces, np.array([0]), np.array([failure_index]), seconds)
    others = [(other, step.poses(ego, other)) for other in signals.actors if other is not ego]
    others.sort(key=lambda each: -np.nan_to_num(_closing(ego, each[0], seconds, *each[1])[0]))
    for slack in (_ROUNDING, _SLACK):
        for other, poses in others:
            # One that has just appeared has no pose before.
            own, its = (np.where(np.isnan(it), np.roll(it, -1, axis=2), it) for it in poses)
            first, last = (each[0] for each in _touching(ego, other, own, its, slack))
            if (first <= last).any():
                row, rows = int((first <= last).argmax()), len(first)
                begins, ends = (failure_index + float(row + it[row]) / rows for it in (first, last))
                tracks = own[:2, 0], its[:2, 0], (its - own)[:2, 0]
                speeds = (rows * float(np.hypot(*np.diff(it))[row + 1]) for it in tracks)
                return Contact(other, begins, ends, slack == _ROUNDING, *speeds)
    return None


def impact_speed(trace: Tree, signals: Signals, failure_index: int) -> float:
    """That of one failure, from its trace of shape (steps, ...). See `impact_speeds`."""
    traces = map_tree(lambda signal: np.asarray(signal)[None], trace)
    return float(impact_speeds(traces, signals, np.array([failure_index]))[0])


def impact_speed_unit(signals: Signals) -> str:
    return signals.unit_of(IMPACT_SPEED) or f"{signals.length_unit}/s"


def impact_speeds(traces: Mapping[str, Any], signals: Signals, failure_indices: Ints) -> Floats:
    """(n,), from traces of shape (n, steps, ...): the relative speed in each failing step.

    Of several actors that the ego touches in that step, the fastest counts. It is NaN for a
    survivor, where no actor is touched, and where the trace cannot tell: with no ego or no time
    step, or in its first row, which has no pose before it.
    """
    speeds = np.full(len(failure_indices), np.nan)
    rows, ego = np.flatnonzero(failure_indices >= 0), signals.ego
    if not len(rows):
        return speeds
    steps = failure_indices[rows]
    if IMPACT_SPEED in traces:
        own = flat_signals({IMPACT_SPEED: traces[IMPACT_SPEED]}, leading_axes=2)
        for column in own.values():
            speeds[rows] = np.fmax(speeds[rows], np.abs(_at(column, rows, steps)))
    elif ego is not None and signals.time_step is not None:
        step = _FailingSteps(traces, rows, steps, signals.time_step)
        for other in signals.actors:
            if other is not ego:
                speed = _closing(ego, other, signals.time_step, *step.poses(ego, other))
                speeds[rows] = np.fmax(speeds[rows], speed)
    return speeds


def _at(signal: Array, rows: Ints, steps: Ints) -> Floats:
    """NaN before the first step, and beyond the end of a signal that is too short."""
    values = np.full((len(rows), *signal.shape[2:]), np.nan)
    has = (steps >= 0) & (steps < signal.shape[1])
    values[has] = signal[rows[has], steps[has]]
    return np.where(np.isinf(values), np.nan, values)


class _FailingSteps:
    """The rows of each failing step, after the two rows before it."""

    def __init__(
        self, traces: Mapping[str, Any], rows: Ints, steps: Ints, time_step: float
    ) -> None:
        self._coarse, self._fine = flat_signals(traces, 2), finer_signals(traces, 2)
        self._rows, self._steps, self._time_step = rows, steps, time_step

    def poses(self, ego: Actor, other: Actor) -> tuple[Floats, Floats]:
        """Each one's x, y and heading, (3, failures, rows). NaN where it has none.

        One that overlaps the ego at the start and still does, as a trailer may, has none.
        """
        own, its = self._poses_in(self._steps, ego, other)
        is_hitched = _overlap(ego, other, own[..., 0], its[..., 0])
        if is_hitched.any():
            first = self._poses_in(np.zeros_like(self._steps), ego, other)
            is_hitched &= _overlap(ego, other, *(each[..., -1] for each in first))
        return own, np.where(is_hitched[:, None], np.nan, its)

    def _poses_in(self, steps: Ints, *actors: Actor) -> list[Floats]:
        sources = (each for one in actors for each in (one.x, one.y, one.heading, one.present))
        names = {each for each in sources if isinstance(each, str)}
        rates = {self._fine[name].shape[2] if name in self._fine else 1 for name in names}
        rate = rates.pop() if len(rates) == 1 else 1
        blank = np.full((len(self._rows), rate + 3), np.nan)
        given = {name: self._window(name, steps, rate) for name in names & self._coarse.keys()}
        poses = (np.array(one.poses(dict.fromkeys(("", *names), blank) | given)) for one in actors)
        return [_without_jumps(each, self._time_step / rate)[..., 1:] for each in poses]

    def _window(self, name: str, steps: Ints, rate: int) -> Floats:
        """With a third row before, by which to tell a jump."""
        signal = self._fine[name] if rate > 1 else self._coarse[name][..., None]
        rows = [_at(signal, self._rows, steps - back) for back in (3, 2, 1, 0)]
        return np.hstack(rows)[:, -rate - 3 :]


def _without_jumps(poses: Floats, seconds: float) -> Floats:
    """As if it had come to where it lands at its earlier pace, and not through all in between."""
    moves = np.diff(poses[:2])
    jumps = np.diff(np.hypot(*moves)) > _JUMP * seconds
    for row in np.flatnonzero(jumps.any(axis=0)):
        shifts = np.where(jumps[:, row], moves[..., row + 1] - moves[..., row], 0)
        poses[:2, :, : row + 2] += shifts[..., None]
    return poses


def _overlap(ego: Actor, other: Actor, own: Floats, its: Floats) -> Bools:
    """At one pose of each, (3, failures)."""
    own, its = (each[..., None].repeat(3, axis=2) for each in (own, its))
    first, last = _touching(ego, other, own, its, -_ROUNDING)
    return (first <= last)[:, 0]


def _touching(
    ego: Actor, other: Actor, own: Floats, its: Floats, slack: float
) -> tuple[Floats, Floats]:
    """For each row: the first and last fraction of it in which they touch, if first <= last."""
    offsets = (its[0] - own[0]) + 1j * (its[1] - own[1])
    start, move = offsets[:, 1:-1], np.diff(offsets[:, 1:], axis=1)
    directions = np.exp(1j * own[2, :, 2:]), np.exp(1j * its[2, :, 2:])
    # Rectangles touch while they overlap on all four axes. Fast ones may do so between two rows.
    first, last = np.zeros(move.shape), np.ones(move.shape)
    for axis in (direction * turn for direction in directions for turn in (1, 1j)):
        reach = slack + sum(
            (actor.length * np.abs(turned.real) + actor.width * np.abs(turned.imag)) / 2
            for actor, turned in zip((ego, other), directions * axis.conj(), strict=True)
        )
        offset, drift = (start * axis.conj()).real, (move * axis.conj()).real
        drift = np.where(np.abs(drift) < 1e-12, 1e-12, drift)
        ends = (-reach - offset) / drift, (reach - offset) / drift
        first, last = np.maximum(first, np.minimum(*ends)), np.minimum(last, np.maximum(*ends))
    return first, last


def _closing(ego: Actor, other: Actor, time_step: float, own: Floats, its: Floats) -> Floats:
    """Their relative speed where they first touch in a step."""
    first, last = _touching(ego, other, own, its, _SLACK)
    touches, seconds = first <= last, time_step / first.shape[1]
    offsets = (its[0] - own[0]) + 1j * (its[1] - own[1])
    speeds, row = np.abs(np.diff(offsets, axis=1)) / seconds, touches.argmax(axis=1)
    before, during = (speeds[np.arange(len(first)), row + later] for later in (0, 1))
    # A simulator that stops them at contact shows only a part of that row's move.
    speed = np.where(before - during > _HARDEST_BRAKING * seconds, before, during)
    return np.where(touches.any(axis=1), speed, np.nan)
