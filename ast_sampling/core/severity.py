"""How bad a failure is: whom the ego hits, when, and at what speed."""

from collections.abc import Iterator, Mapping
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
        ego_speed, closing: In metres a step, or 0 with no pose before.
        is_ego_striking: Whether it moves into the other faster than the other into it, across the
            edge on which they meet.
    """

    other: Actor
    begins: float
    ends: float
    overlaps: bool
    ego_speed: float
    closing: float
    is_ego_striking: bool


def contacts_of(trace: Tree, signals: Signals, failure_index: int) -> list[Contact]:
    """Those of one failure's last step. The first is the one that `impact_speeds` counts."""
    if (ego := signals.ego) is None:
        return []
    traces = map_tree(lambda signal: np.asarray(signal)[None], trace)
    seconds = signals.time_step or 1.0
    step = _FailingSteps(traces, np.array([0]), np.array([failure_index]), seconds)
    poses = [(other, step.poses(ego, other)) for other in signals.actors if other is not ego]
    found = []
    for slack in (_ROUNDING, _SLACK):
        for other, (own, its) in poses:
            if contact := _contact(ego, other, own, its, slack, failure_index):
                speed = np.nan_to_num(_closing(ego, other, seconds, own, its)[0])
                found.append(((-round(speed, 6), contact.begins, other.name), contact))
        if found:
            break
    return [contact for _, contact in sorted(found, key=lambda each: each[0])]


def _contact(
    ego: Actor, other: Actor, own: Floats, its: Floats, slack: float, failure_index: int
) -> Contact | None:
    # With no pose before, as in the first step, they are known to touch only at the row's end.
    is_new = np.isnan((own + its).sum(axis=0))[0, 1:-1]
    own, its = (np.where(np.isnan(it), np.roll(it, -1, axis=2), it) for it in (own, its))
    first, last = (each[0] for each in _touching(ego, other, own, its, slack))
    if not (first <= last).any():
        return None
    row, rows = int((first <= last).argmax()), len(first)
    shares = (1.0, 1.0) if is_new[row] else (first[row], last[row])
    begins, ends = (failure_index + float(row + share) / rows for share in shares)
    places = [(it[0] + 1j * it[1])[0, row + 1 : row + 3] for it in (own, its)]
    own_move, its_move = (complex(after - before) for before, after in places)
    offset = places[1][0] - places[0][0] + first[row] * (its_move - own_move)
    # They meet across the axis on which they overlap least.
    axes = _axes(ego, other, own[2, 0, row + 2], its[2, 0, row + 2])
    axis, _ = min(axes, key=lambda each: each[1] - abs((offset / each[0]).real))
    is_striking = (offset / axis).real * ((own_move + its_move) / axis).real > _ROUNDING**2
    speeds = rows * abs(own_move), rows * abs(its_move - own_move)
    return Contact(other, begins, ends, slack == _ROUNDING, *speeds, bool(is_striking))


def impact_speed(trace: Tree, signals: Signals, failure_index: int) -> float:
    """That of one failure, from its trace of shape (steps, ...). See `impact_speeds`."""
    traces = map_tree(lambda signal: np.asarray(signal)[None], trace)
    return float(impact_speeds(traces, signals, np.array([failure_index]))[0])


def impact_speed_unit(signals: Signals) -> str:
    return signals.unit_of(IMPACT_SPEED) or f"{signals.length_unit}/s"


def impact_speeds(traces: Mapping[str, Any], signals: Signals, failure_indices: Ints) -> Floats:
    """(n,), from traces of shape (n, steps, ...): the relative speed in each failing step.

    Of several actors that the ego touches in that step, the fastest counts, and one that only
    comes near counts if none overlaps. It is NaN for a survivor, where no actor is touched, and
    where the trace cannot tell: with no ego or no time step, or in its first row, which has no
    pose before it.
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
        near, struck = np.full((2, len(rows)), np.nan)
        for other in signals.actors:
            if other is ego:
                continue
            poses = step.poses(ego, other)
            if not np.isnan(speed := _closing(ego, other, signals.time_step, *poses)).all():
                overlaps = np.less_equal(*_touching(ego, other, *poses, _ROUNDING)).any(axis=1)
                near, struck = np.fmax((near, struck), (speed, np.where(overlaps, speed, np.nan)))
        speeds[rows] = np.where(np.isnan(struck), near, struck)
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


def _axes(ego: Actor, other: Actor, *headings: Floats) -> Iterator[tuple[Array, Floats]]:
    """The direction of each side, and how far apart their centres are on it when they touch."""
    directions = np.exp(1j * np.array(headings))
    for axis in (direction * turn for direction in directions for turn in (1, 1j)):
        own, its = (
            (actor.length * np.abs(turned.real) + actor.width * np.abs(turned.imag)) / 2
            for actor, turned in zip((ego, other), directions * axis.conj(), strict=True)
        )
        yield axis, own + its


def _touching(
    ego: Actor, other: Actor, own: Floats, its: Floats, slack: float
) -> tuple[Floats, Floats]:
    """For each row: the first and last fraction of it in which they touch, if first <= last."""
    offsets = (its[0] - own[0]) + 1j * (its[1] - own[1])
    start, move = offsets[:, 1:-1], np.diff(offsets[:, 1:], axis=1)
    # Rectangles touch while they overlap on all four axes. Fast ones may do so between two rows.
    first, last = np.zeros(move.shape), np.ones(move.shape)
    for axis, reach in _axes(ego, other, own[2, :, 2:], its[2, :, 2:]):
        offset, drift = (start * axis.conj()).real, (move * axis.conj()).real
        drift = np.where(np.abs(drift) < 1e-12, 1e-12, drift)
        ends = (-reach - slack - offset) / drift, (reach + slack - offset) / drift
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
